# Whoever can patch the object may remove a ruling, which lets nothing through.
matchConstraints:
  resourceRules:
    - apiGroups: [tenure.dev]
      operations: [CREATE, UPDATE, DELETE]
      resources: [approvalledgers]
variables:
  - name: before
    expression: "oldObject == null ? {} : oldObject.spec.?rulings.orValue({})"
  - name: after
    expression: "object == null ? {} : object.spec.?rulings.orValue({})"
  - name: new
    expression: >-
      variables.after.filter(id, !(id in variables.before) || variables.before[id] != variables.after[id])
      .map(id, variables.after[id])
validations:
  - expression: "object != null && object.metadata.name == 'tenure'"
    message: a cluster has one ApprovalLedger, named tenure, and it stays; to do without it, run tenure enforce install --approval none
  - expression: "variables.new.all(ruling, ruling.by == request.userInfo.username)"
    message: a plan is approved or rejected in the caller's own name
  - expression: "variables.new.all(ruling, !ruling.approved || ruling.to != ruling.by)"
    message: nobody approves their own plan
  - expression: >-
      object == null || oldObject != null && object.spec.?mode.orValue('') == oldObject.spec.?mode.orValue('')
      || authorizer.group('admissionregistration.k8s.io').resource('validatingadmissionpolicybindings').check('delete').allowed()
    message: only someone who could remove the policies switches approval on or off
