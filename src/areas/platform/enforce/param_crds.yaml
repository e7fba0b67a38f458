# Once the API server restarts, a policy whose param kind is gone refuses every write that it matches. The params
# here are the policies themselves, so this ends with the one that needs the CRD.
matchConstraints:
  resourceRules:
    - apiGroups: [apiextensions.k8s.io]
      operations: [DELETE]
      resources: [customresourcedefinitions]
matchConditions:
  - name: of-tenure
    expression: "params.metadata.name.startsWith('tenure-')"
validations:
  - expression: >-
      params.spec.?paramKind.?kind.orValue('') != oldObject.spec.names.kind
      || !params.spec.paramKind.apiVersion.startsWith(oldObject.spec.group + '/')
    message: one of tenure's policies reads this kind, and would block writes without it; remove that policy first
    messageExpression: >-
      'policy ' + params.metadata.name + ' reads this kind, and would block writes without it; '
      + 'remove that policy first, or run tenure enforce uninstall'
  - expression: "params.metadata.name != 'tenure-enforcement-intact' || oldObject.spec.group != 'tenure.dev'"
    message: the team's records, operations or declarations would go with this CRD; run tenure enforce uninstall first
