# What the API server makes of a manifest before admission policies see it. A shape is a kind, or a part of one.
#
#   field: VALUE      the field gets this value where it is absent
#   field: "?"        it gets a value that cannot be told here
#   field: "!"        it is dropped where it is false, 0 or ""
#   field: $Shape     the field, or each of its items, has that shape; with $$, it is always there
#   ...: Shape        all of that shape's fields too
#
# From k8s.io/api's types, their defaults.go, and the admission plugins that are on by default.
Pod: {spec: $$AdmittedPodSpec, status: "?"}
PodTemplate: {template: $$Template}
ReplicationController: {spec: $$Replicated, metadata: $$InheritedLabels}
Deployment.apps: {spec: $$DeploymentSpec}
ReplicaSet.apps: {spec: $$Replicated}
StatefulSet.apps: {spec: $$StatefulSetSpec}
DaemonSet.apps: {spec: $$DaemonSetSpec}
Job.batch: {spec: $$JobSpec, metadata: $$InheritedLabels}
CronJob.batch: {spec: $$CronJobSpec}
Service: {spec: $$ServiceSpec}
Secret: {type: Opaque}
Namespace: {spec: {finalizers: [kubernetes]}, status: {phase: Active}}
PersistentVolumeClaim: {spec: $$ClaimSpec}
PersistentVolume: {spec: $$VolumeSpec}
Endpoints: {subsets: $Subset}
EndpointSlice.discovery.k8s.io: {ports: $Port}
RoleBinding.rbac.authorization.k8s.io: {...: Binding}
ClusterRoleBinding.rbac.authorization.k8s.io: {...: Binding}
NetworkPolicy.networking.k8s.io: {spec: $$NetworkPolicySpec}
Ingress.networking.k8s.io: {spec: $$IngressSpec}
HorizontalPodAutoscaler.autoscaling: {spec: $$AutoscalerSpec}
StorageClass.storage.k8s.io: {reclaimPolicy: Delete, volumeBindingMode: Immediate}
LimitRange: {spec: $$LimitRangeSpec}

InheritedLabels: {labels: "?"}
Replicated: {replicas: 1, minReadySeconds: "!", template: $$Template}
DeploymentSpec: {...: Replicated, paused: "!", strategy: $$Strategy, revisionHistoryLimit: 10, progressDeadlineSeconds: 600}
StatefulSetSpec: {...: Replicated, updateStrategy: $$Strategy, revisionHistoryLimit: 10, podManagementPolicy: OrderedReady,
  persistentVolumeClaimRetentionPolicy: $$Retention, volumeClaimTemplates: $PersistentVolumeClaim}
DaemonSetSpec: {template: $$Template, updateStrategy: $$Strategy, revisionHistoryLimit: 10}
Strategy: {type: RollingUpdate, rollingUpdate: $RollingUpdate}
RollingUpdate: {maxUnavailable: "?", maxSurge: "?", partition: "?"}
Retention: {whenDeleted: Retain, whenScaled: Retain}
JobSpec: {template: $$Template, parallelism: 1, completions: "?", backoffLimit: "?", completionMode: NonIndexed,
  suspend: false, manualSelector: false, podReplacementPolicy: "?", selector: "?"}
CronJobSpec: {jobTemplate: $$JobTemplate, concurrencyPolicy: Allow, suspend: false, successfulJobsHistoryLimit: 3,
  failedJobsHistoryLimit: 1}
JobTemplate: {metadata: {}, spec: $$TemplatedJobSpec}
TemplatedJobSpec: {template: $$Template}
Template: {metadata: {}, spec: $$PodSpec}

PodSpec: {containers: $Container, initContainers: $Container, ephemeralContainers: $Container, volumes: $Volume,
  restartPolicy: Always, dnsPolicy: ClusterFirst, schedulerName: default-scheduler, securityContext: {},
  terminationGracePeriodSeconds: 30, hostNetwork: "!", hostPID: "!", hostIPC: "!", nodeName: "!", priorityClassName: "!",
  serviceAccountName: "!"}
AdmittedPodSpec: {...: PodSpec, serviceAccountName: default, enableServiceLinks: true, priority: "?",
  preemptionPolicy: "?", imagePullSecrets: "?"}
Container: {imagePullPolicy: "?", terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File,
  resources: {}, ports: $Port, env: $Variable, volumeMounts: $Mount, livenessProbe: $Probe, readinessProbe: $Probe,
  startupProbe: $Probe, stdin: "!", tty: "!"}
Port: {protocol: TCP, hostPort: "!"}
Variable: {value: "!"}
Mount: {readOnly: "!", subPath: "!"}
Probe: {timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3, initialDelaySeconds: "!",
  httpGet: $HttpGet}
HttpGet: {path: /, scheme: HTTP}
Volume: {hostPath: $HostPath, secret: $Files, configMap: $Files, downwardAPI: $Files, projected: $Files}
HostPath: {type: ""}
Files: {defaultMode: 420}

ServiceSpec: {type: ClusterIP, sessionAffinity: None, ports: $ServicePort, clusterIP: "?", clusterIPs: "?", ipFamilies: "?",
  ipFamilyPolicy: "?", internalTrafficPolicy: "?", externalTrafficPolicy: "?", allocateLoadBalancerNodePorts: "?"}
ServicePort: {protocol: TCP, targetPort: "?", nodePort: "?"}
Subset: {ports: $Port}
ClaimSpec: {volumeMode: Filesystem, storageClassName: "?"}
VolumeSpec: {volumeMode: Filesystem, persistentVolumeReclaimPolicy: Retain}
Binding: {roleRef: $RoleRef, subjects: $Subject}
RoleRef: {apiGroup: rbac.authorization.k8s.io}
Subject: {apiGroup: "?"}
NetworkPolicySpec: {podSelector: {}, policyTypes: "?", ingress: $Subset, egress: $Subset}
IngressSpec: {ingressClassName: "?"}
AutoscalerSpec: {minReplicas: 1, metrics: "?"}
LimitRangeSpec: {limits: $Limit}
Limit: {default: "?", defaultRequest: "?"}
