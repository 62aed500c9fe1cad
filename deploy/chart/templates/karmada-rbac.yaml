{{- if and (eq .Values.source "karmada") (eq .Values.part "rbac") -}}
# Apply to the Karmada API server: what `berth serve --source karmada` may do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "berth.name" . }}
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
  {{- range .Values.karmada.workloads }}
  - apiGroups: [{{ quote .group }}]
    resources: [{{ join ", " .resources }}]
    verbs: [list, watch]
  {{- end }}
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "berth.name" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "berth.name" . }}}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: {{ quote .Values.karmada.user }}}
---
{{ include "berth.reservationRoles" . }}
{{- end }}
