# One system of a tenant: its namespace, its reconciler and its source.
apiVersion: v1
kind: Namespace
metadata:
  name: $NAME
  labels:
    $LABEL: $TENANT # decides who may change the namespace
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: $TENANT
  namespace: $NAME
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: $TENANT-reconciler
  namespace: $NAME
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
  - kind: ServiceAccount
    name: $TENANT
    namespace: $NAME
  - kind: Group
    name: $TENANT-team
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: platform
  namespace: $NAME
spec:
  interval: 1m
  url: $URL
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: apps
  namespace: $NAME
spec:
  interval: 10m
  path: ./apps/$NAME
  prune: true
  serviceAccountName: $TENANT
  sourceRef:
    kind: GitRepository
    name: platform
