# README.md describes each value.
source: api
part: release

image:
  repository: berth
  tag: local
  pullPolicy: IfNotPresent
imagePullSecrets: []

profiles: []
preemption: true
violateBudgets: false
protectNodes: false
reservationKind: true
ignoredResources: []
extraArgs: []
flowSchema: true

persistence:
  size: 4Gi
  storageClass: ""
  existingClaim: ""

etcd:
  endpoints: []
  prefix: ""
  caSecret: ""
  clientSecret: ""

replicas: null
autoscaling:
  enabled: null
  minReplicas: 2
  maxReplicas: 6
  targetCPUUtilization: 70

certificates:
  mode: generated
  days: 3650
  dnsNames: []
  ipAddresses: []
tokenSecret: ""

service:
  type: ClusterIP
  clusterIP: ""
url: ""

networkPolicy:
  enabled: true
  from: []
  egress: []

karmada:
  kubeconfig:
    secret: ""
    key: kubeconfig
  members: []
  user: berth
  workloads:
    - {group: apps, resources: [deployments, statefulsets, replicasets]}
    - {group: batch, resources: [jobs]}
    - {group: "", resources: [pods]}
  caBundle: ""

scheduler:
  enabled: false
  image: ""
  name: berth
  replicas: 2
  bootstrapNodes: []
  devices: [nvidia.com/gpu, amd.com/gpu, gpu.intel.com/i915, habana.ai/gaudi, google.com/tpu, aws.amazon.com/neuron]
  devicePodsOnly: false
  scoreAllPods: null
  percentageOfNodesToScore: 0
  resources:
    requests: {cpu: 100m, memory: 128Mi}

resources:
  requests: {cpu: 500m, memory: 256Mi}
priorityClassName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
