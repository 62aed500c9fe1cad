source: kubernetes
image: {repository: example/berth, tag: "1.0"}
imagePullSecrets: [{name: pull}]
violateBudgets: true
protectNodes: true
ignoredResources: [example.com/*, other.example/dongle]
extraArgs: [--log-level=debug]
profiles: [{name: packed, extends: default}]
etcd:
  endpoints: ["https://etcd-0:2379", "https://etcd-1:2379"]
  prefix: "/a: b/"
  caSecret: etcd-ca
  clientSecret: etcd-client
certificates: {dnsNames: [berth.example], ipAddresses: [10.0.0.88]}
tokenSecret: tokens
service: {type: NodePort, clusterIP: 10.0.0.88}
networkPolicy:
  from: [{ipBlock: {cidr: 10.1.0.0/16}}]
  egress: [{ports: [{port: 443}]}]
scheduler: {enabled: true, image: kube-scheduler, bootstrapNodes: [n1, n2]}
priorityClassName: system-cluster-critical
podAnnotations: {team: "1"}
nodeSelector: {pool: system}
tolerations: [{operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: fast, operator: Exists}]}}
