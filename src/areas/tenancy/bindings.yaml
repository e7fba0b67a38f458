# A right across the whole cluster tells the platform's people and controllers from a tenant's, who have none.
matchConstraints:
  resourceRules:
    - apiGroups: [rbac.authorization.k8s.io]
      operations: [CREATE, UPDATE, DELETE]
      resources: [rolebindings]
matchConditions:
  - name: not-the-platform
    expression: "!authorizer.group('rbac.authorization.k8s.io').resource('rolebindings').check('delete').allowed()"
variables:
  - name: before
    expression: "oldObject == null ? [] : oldObject.?subjects.orValue([]).filter(s, s.kind == 'Group').map(s, s.name)"
  - name: after
    expression: "object == null ? [] : object.?subjects.orValue([]).filter(s, s.kind == 'Group').map(s, s.name)"
validations:
  - expression: >-
      [object, oldObject].all(it, it == null || (!it.metadata.?name.orValue('').startsWith('tenure:')
      && it.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') != 'tenure'))
    message: bindings with tenure's name or label are tenure's; ask an admin for tenure tenant members
  - expression: >-
      !($LABEL in namespaceObject.metadata.?labels.orValue({}))
      || variables.after.all(group, !(group in $EVERYONE) || group in variables.before)
    message: this group holds everyone, so the access could never be taken away; bind people by name, or ask an admin
