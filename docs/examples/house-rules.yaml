apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: claims-are-kept
  annotations:
    tenure.dev/summary: no PersistentVolumeClaim is deleted unless it is labelled disposable
    tenure.dev/remedy: Back the data up, then label the claim disposable=true.
    tenure.dev/break-glass: allowed
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [persistentvolumeclaims]}
  validations:
    - expression: "oldObject.metadata.?labels.?disposable.orValue('') == 'true'"
      message: its data would be lost
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: claims-are-kept
spec:
  policyName: claims-are-kept
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: two-replicas
  annotations:
    tenure.dev/summary: every Deployment has at least two replicas
    tenure.dev/remedy: Raise spec.replicas in Git.
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}
  validations:
    - expression: object.spec.?replicas.orValue(1) >= 2
      message: one replica cannot survive a node's loss
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: two-replicas
spec:
  policyName: two-replicas
  validationActions: [Warn]
