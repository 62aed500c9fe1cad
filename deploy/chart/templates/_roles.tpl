{{/* The roles of those who use the Reservation kind. They go to the API server that has the kind. */}}
{{- define "berth.reservationRoles" -}}
# Whoever has the role view, edit or admin in a namespace may read its Reservations.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "berth.name" . }}-reservation-viewer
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
  name: {{ include "berth.name" . }}-reservation-editor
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
{{- end }}
