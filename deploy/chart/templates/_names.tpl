{{- define "berth.name" -}}
{{ .Release.Name }}{{ if not (contains "berth" .Release.Name) }}-berth{{ end }}
{{- end }}

{{- define "berth.host" -}}
{{ include "berth.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Where callers reach berth. */}}
{{- define "berth.url" -}}
{{ .Values.url | default (printf "https://%s:8888" (include "berth.host" .)) }}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "berth.labels" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes the root and a component, which ends the name of all but the server's objects. */}}
{{- define "berth.metadata" -}}
name: {{ include "berth.name" (first .) }}{{ if ne (last .) "server" }}-{{ last . }}{{ end }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "berth.labels" . | nindent 2 }}
{{- end }}

{{/* Each client certificate, with its role. Helm cannot set an organisation, so roles go by common name. */}}
{{- define "berth.clients" -}}
admin: admin
reader: read
scheduler: schedule
{{- if eq .Values.source "karmada" }}
apiserver: schedule
{{- end }}
{{- end }}

{{/* Not empty if an autoscaler owns the number of replicas. */}}
{{- define "berth.autoscaled" -}}
{{- if kindIs "bool" .Values.autoscaling.enabled }}
{{- if .Values.autoscaling.enabled }}true{{ end }}
{{- else if and .Values.etcd.endpoints (kindIs "invalid" .Values.replicas) }}true{{ end }}
{{- end }}

{{/*
Takes the root, a kind of RBAC object without a namespace, and a name. It is not empty if the cluster has such an
object from kubectl or from another release. Helm refuses to take those over.
*/}}
{{- define "berth.belongsToAnother" -}}
{{- $root := first . }}
{{- with lookup "rbac.authorization.k8s.io/v1" (index . 1) "" (last .) }}
{{- $ownerName := dig "metadata" "annotations" "meta.helm.sh/release-name" "" . }}
{{- $ownerNamespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" . }}
{{- if or (ne $ownerName $root.Release.Name) (ne $ownerNamespace $root.Release.Namespace) }}true{{ end }}
{{- end }}
{{- end }}
