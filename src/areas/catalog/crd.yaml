apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: planvisibilities.tenure.dev
  labels:
    app.kubernetes.io/managed-by: tenure
    tenure.dev/part: enforcement
spec:
  group: tenure.dev
  scope: Cluster
  names: {kind: PlanVisibility, plural: planvisibilities}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Delivery, type: string, jsonPath: .spec.delivery}
        - {name: Ready, type: string, jsonPath: ".status.conditions[0].status"}
        - {name: Reason, type: string, jsonPath: ".status.conditions[0].reason"}
      schema:
        openAPIV3Schema:
          description: Who gets which plan of the ClusterServiceBroker of the same name.
          type: object
          properties:
            # Unknown fields are kept, and then reported. Pruning a misspelt `namespaces` would open the broker to all.
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                delivery: {type: string, enum: [Admission, Brokers]}
                credentials: {type: string, enum: [Copy, PerNamespace]}
                catalogRestrictions:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    # A list without a value would otherwise be dropped, and with it the limit.
                    namespaces: {type: array, nullable: true, items: {type: string}}
                    tenants: {type: array, nullable: true, items: {type: string}}
                    serviceClass: {type: array, items: {type: string}}
                    servicePlan: {type: array, items: {type: string}}
                    grantedPlans: {type: array, items: {type: string}}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-map-type: atomic
          required: [spec]
