# What tenure's controller puts into a tenant's namespace beside bindings. Asking a broker to relist stays open.
matchConstraints:
  objectSelector:
    matchLabels: {app.kubernetes.io/managed-by: tenure}
  resourceRules:
    - apiGroups: [""]
      operations: [CREATE, UPDATE, DELETE]
      resources: [secrets, configmaps]
    - apiGroups: [servicecatalog.k8s.io]
      operations: [CREATE, UPDATE, DELETE]
      resources: [servicebrokers]
matchConditions:
  - name: managed
    expression: >-
      [object, oldObject].exists(it, it != null
      && it.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'tenure')
  - name: not-the-platform
    expression: >-
      !authorizer.group(request.resource.group).resource(request.resource.resource)
      .check(request.operation == 'DELETE' ? 'delete' : 'update').allowed()
validations:
  - expression: >-
      object != null && oldObject != null && has(object.spec)
      && object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({})
      && object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([])
      && object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([])
      && object.spec.all(k, k == 'relistRequests' || (k in oldObject.spec && object.spec[k] == oldObject.spec[k]))
      && oldObject.spec.all(k, k in object.spec)
    message: tenure keeps this object in place; ask an admin to change the PlanVisibility
