# Generated from deploy/chart by `make manifests`, with --namespace karmada-system --set source=karmada,part=rbac
# Apply to the Karmada API server: what `berth serve --source karmada` may do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth
rules:
  - apiGroups: [cluster.karmada.io]
    resources: [clusters]
    verbs: [list, watch]
  # Patches fence a write, evict a victim, wake a binding and try a placement as a dry run.
  - apiGroups: [work.karmada.io]
    resources: [resourcebindings, clusterresourcebindings]
    verbs: [list, watch, patch]
  - apiGroups: [policy.karmada.io]
    resources: [propagationpolicies, clusterpropagationpolicies]
    verbs: [get, list, watch]
  - apiGroups: [policy.karmada.io]
    resources: [federatedresourcequotas]
    verbs: [list, watch]
  # The kinds whose berth.dev/ labels and annotations count. berth asks only for their metadata.
  - apiGroups: ["apps"]
    resources: [deployments, statefulsets, replicasets]
    verbs: [list, watch]
  - apiGroups: ["batch"]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "berth"}
