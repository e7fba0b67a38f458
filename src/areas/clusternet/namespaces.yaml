# The namespace controller may delete anything, so the namespace's own deletion is the last chance to say no. Its
# params are the Descriptions inside it.
matchConstraints:
  resourceRules:
    - apiGroups: [""]
      operations: [DELETE]
      resources: [namespaces]
matchConditions:
  - name: inside-it
    expression: "params.metadata.namespace == oldObject.metadata.name && !has(oldObject.metadata.deletionTimestamp)"
validations:
  - expression: "has(params.metadata.deletionTimestamp)"
    message: >-
      this namespace holds what Clusternet generated for a cluster, and deleting it uninstalls the applications there;
      to deregister the cluster, delete its ManagedCluster and wait until its Descriptions are gone
