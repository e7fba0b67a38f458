# The server runs this once per seed. Until a migration has left its old seed, the shoot is judged on both.
matchConstraints:
  resourceRules:
    - apiGroups: [core.gardener.cloud]
      operations: [CREATE, UPDATE]
      resources: [shoots, shoots/binding]
matchConditions:
  - name: on-this-seed
    expression: "params.metadata.name in $SEEDS"
variables:
  - name: lacking
    expression: "$WANTED.filter(name, !(name in $SEED_OFFERS))"
  - name: arriving
    expression: >-
      oldObject == null
      || (object.?spec.?seedName.orValue('') == params.metadata.name
      && oldObject.?spec.?seedName.orValue('') != params.metadata.name)
  - name: added
    expression: "oldObject == null ? [] : variables.lacking.filter(name, !(name in $HAD))"
validations:
  - expression: "!variables.arriving || size(variables.lacking) == 0"
    message: the seed does not offer the shoot's access restrictions; tenure shoot targets lists those that do
    messageExpression: >-
      'needs ' + variables.lacking[0] + '; seed ' + params.metadata.name + ' does not offer it'
      + (oldObject == null ? '' : '. tenure shoot targets lists the seeds that do')
  - expression: "size(variables.added) == 0"
    message: the shoot's seed does not offer this restriction; migrate the control plane first
    messageExpression: >-
      'seed ' + params.metadata.name + ' does not offer ' + variables.added[0]
      + '; migrate the control plane first, with tenure shoot migrate'
