# The server has stamped a new object before it asks this policy, so for a creation there is a clock. Readers stop at
# the first record that is old by its name, and find break-glass by its label, so both must be true.
matchConstraints:
  resourceRules:
    - apiGroups: [tenure.dev]
      operations: [CREATE, UPDATE, DELETE]
      resources: [auditrecords]
variables:
  - name: is_new
    expression: "request.operation == 'CREATE'"
  - name: sent
    expression: "int(object.metadata.?labels[?'tenure.dev/sent'].orValue('0'))"
validations:
  - expression: "variables.is_new || request.operation == 'DELETE' && request.userInfo.username == $CONTROLLER"
    message: audit records are never changed, and only tenure's controller prunes them
  - expression: "!variables.is_new || object.spec.?author.orValue('') == request.userInfo.username"
    message: an audit record must be in its author's own name
  - expression: >-
      !variables.is_new || !has(object.metadata.ownerReferences) && !has(object.metadata.finalizers)
      && object.metadata.name.startsWith(string(9999999999 - variables.sent) + '-')
      && ('tenure.dev/break-glass' in object.metadata.?labels.orValue({})) == (object.spec.?record.?breakGlass.orValue(null) != null)
    message: an audit record must be named and labelled as tenure does it, and have no owner or finalizer
  - expression: >-
      !variables.is_new || [int(timestamp(object.metadata.creationTimestamp)) - variables.sent].all(skew, skew < 86400 && skew > -86400)
    message: the sender's clock is more than a day from the server's
