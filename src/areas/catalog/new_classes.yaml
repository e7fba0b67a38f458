# A class that is missing from every lookup table passes the main policy, which spares undeclared brokers.
# This one runs once per class, and refuses a declared broker's that were not there, by that name, at the last sync.
matchConstraints:
  resourceRules:
    - apiGroups: [servicecatalog.k8s.io]
      operations: [CREATE, UPDATE]
      resources: [serviceinstances]
matchConditions:
  - name: not-yet-judged
    expression: >-
      params.spec.clusterServiceBrokerName in $JUDGED
      && !((params.metadata.name + '/' + params.spec.externalName) in $JUDGED[params.spec.clusterServiceBrokerName])
validations:
  - expression: >-
      $REFERENCES.all(r, (oldObject != null && r in $OLD_REFERENCES)
      || r[1] != (r[0] == 'names' ? params.spec.externalName
      : r[0] == 'ids' ? params.spec.externalID : params.metadata.name))
    message: this class is new or renamed since the broker's PlanVisibility was synced; try again shortly
