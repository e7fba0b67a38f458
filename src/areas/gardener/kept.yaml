# A restriction may change its form, from legacy to native, as long as one of the two stays.
matchConstraints:
  resourceRules:
    - apiGroups: [core.gardener.cloud]
      operations: [UPDATE]
      resources: [shoots, shoots/binding]
variables:
  - name: dropped
    expression: "$HAD.filter(name, !(name in $KEPT))"
validations:
  - expression: "size(variables.dropped) == 0"
    message: dropping an access restriction takes break-glass, with tenure shoot unrestrict
    messageExpression: "'dropping ' + variables.dropped[0] + ' takes break-glass, with tenure shoot unrestrict'"
