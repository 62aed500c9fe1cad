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
  # The kinds whose berth.dev/ labels and annotations count. Of a custom kind, berth asks only for the metadata.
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
  # For the Reservation kind. Without these berth works, but leaves such objects unanswered.
  - apiGroups: [berth.dev]
    resources: [reservations]
    verbs: [list, watch]
  - apiGroups: [berth.dev]
    resources: [reservations/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# Whoever has the role view, edit or admin in a namespace may read its Reservations.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-reservation-viewer
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [berth.dev]
    resources: [reservations, reservations/status, reservations/scale]
    verbs: [get, list, watch]
---
# Bind this to a team with a RoleBinding in its namespace. It is no part of edit or admin, since a
# Reservation keeps room from everyone else: an administrator decides who may make one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-reservation-editor
rules:
  - apiGroups: [berth.dev]
    resources: [reservations]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [berth.dev]
    resources: [reservations/scale]
    verbs: [get, update, patch]
  - apiGroups: [berth.dev]
    resources: [reservations/status]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "berth"}
