{{- if and (eq .Values.source "kubernetes") (has .Values.part (list "release" "rbac")) -}}
{{- /* Where a name is taken, the namespace is added. The plain binding always has it, so that it cannot replace a release's. */}}
{{- $role := include "berth.name" . }}
{{- $binding := $role }}
{{- $qualified := printf "%s.%s" $role .Release.Namespace }}
{{- if or (eq .Values.part "rbac") (include "berth.belongsToAnother" (list . "ClusterRoleBinding" $binding)) }}
{{- $binding = $qualified }}
{{- end }}
{{- if include "berth.belongsToAnother" (list . "ClusterRole" $role) }}
{{- $role = printf "%s.release" $qualified }}
{{- $binding = $role }}
{{- end -}}
# What `berth serve --source kubernetes` may do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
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
  {{- if .Values.protectNodes }}
  # Only for --protect-nodes, which annotates nodes. Leave it out if you do not use that flag.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
  - apiGroups: [""]
    resources: [{{ if .Values.preemption }}pods/eviction, {{ end }}events]
    verbs: [create]
  {{- if .Values.preemption }}
  # For a victim that the Eviction API would refuse although berth may take it: one under
  # several budgets that all allow it, or one beyond its budget with --violate-budgets.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $binding }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: {{ include "berth.name" . }}}
{{- if not (include "berth.belongsToAnother" (list . "ClusterRole" (printf "%s-reservation-editor" (include "berth.name" .)))) }}
---
{{ include "berth.reservationRoles" . }}
{{- end }}
{{- end }}
