# Deleting a CRD removes its objects without asking admission about each. A collection delete has no
# request name, so resourceNames would let it through.
matchConstraints:
  resourceRules:
    - apiGroups: [apiextensions.k8s.io]
      operations: [UPDATE, DELETE]
      resources: [customresourcedefinitions]
matchConditions:
  - name: of-a-generated-kind
    expression: "oldObject.metadata.name in $CRDS"
validations:
  - expression: "object != null"
    message: >-
      deleting this CRD uninstalls every application in every child cluster; delete the Subscriptions first, then break
      glass
