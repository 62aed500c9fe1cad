# Generated from deploy/chart by `make manifests`, with --namespace kube-system --set source=kubernetes,part=rbac,protectNodes=true
# What `berth serve --source kubernetes` may do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  # To wake, nominate, fence and spare a pod. This cannot change its spec.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # For the sizes of gangs. Without these, only a gang whose pods state its size starts whole.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  # To count devices. Without this berth works, but cannot reserve them.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims]
    verbs: [list, watch]
  # For the Reservation kind. Without these berth works, but leaves such objects unanswered.
  - apiGroups: [berth.dev]
    resources: [reservations]
    verbs: [list, watch]
  - apiGroups: [berth.dev]
    resources: [reservations/status]
    verbs: [patch]
  # To end the reservations of a deleted namespace, to count slots against quotas, and to read a
  # Reservation's priority. Without these berth works, but does none of that.
  - apiGroups: [""]
    resources: [namespaces, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  # Only for --protect-nodes, which annotates nodes. Leave it out if you do not use that flag.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  # For a victim that the Eviction API would refuse although berth may take it: one under
  # several budgets that all allow it, or one beyond its budget with --violate-budgets.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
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
  name: berth.kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth}
subjects:
  - {kind: ServiceAccount, namespace: "kube-system", name: berth}
