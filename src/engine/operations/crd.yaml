apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: operations.tenure.dev
  labels:
    app.kubernetes.io/managed-by: tenure
    tenure.dev/part: enforcement
spec:
  group: tenure.dev
  # No binding inside a namespace reaches a cluster-scoped object, so tenants cannot write it.
  scope: Cluster
  names: {kind: Operation, plural: operations}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Title, type: string, jsonPath: .spec.title}
        - {name: User, type: string, jsonPath: .spec.user}
        - {name: Phase, type: string, jsonPath: .spec.phase}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: An unfinished operation of tenure's, for colleagues to see and resume.
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
          required: [spec]
