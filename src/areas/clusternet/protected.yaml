# Controllers are exempt by identity, on UPDATE too: a live parent's children go in three of the four
# legitimate cascades, and orphaning rewrites owner references. Finalizers and status stay editable.
matchConstraints:
  resourceRules:
    - apiGroups: [apps.clusternet.io]
      operations: [UPDATE, DELETE]
      resources: [bases, descriptions, helmreleases, feedinventories, localizations]
matchConditions:
  - name: not-a-controller
    expression: "!(request.userInfo.username in $CONTROLLERS)"
  - name: generated
    expression: >-
      request.resource.resource != 'localizations'
      || oldObject.metadata.?labels[?'clusternet.io/created-by'].orValue('')
      in ['clusternet-controller-manager', 'clusternet-hub']
variables:
  - name: before
    expression: "oldObject.metadata.?labels.orValue({})"
  - name: after
    expression: "object == null ? variables.before : object.metadata.?labels.orValue({})"
validations:
  - expression: "object != null"
    message: Clusternet generated this, and deleting it uninstalls the application; change its Subscription instead
    messageExpression: >-
      'Clusternet generated this, and deleting it uninstalls the application; change its Subscription instead'
      + (!('apps.clusternet.io/subs.uid' in variables.before) ? '' :
      ' (in namespace ' + variables.before[?'apps.clusternet.io/subs.namespace'].orValue('?')
      + ', UID ' + variables.before['apps.clusternet.io/subs.uid'] + ')')
  - expression: "object == null || object.?spec.orValue({}) == oldObject.?spec.orValue({})"
    message: editing a generated spec can uninstall the application; change its Subscription instead
  - expression: >-
      object == null || object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([])
    message: only Clusternet changes a generated object's owner
  - expression: >-
      variables.before.all(k, !k.contains('clusternet.io/')
      || (k in variables.after && variables.after[k] == variables.before[k]))
      && variables.after.all(k, !k.contains('clusternet.io/') || k in variables.before)
    message: Clusternet's labels tie a generated object to its Subscription, so only Clusternet changes them
