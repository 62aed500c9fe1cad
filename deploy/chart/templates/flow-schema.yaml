{{- /* An upgrade with --reuse-values from a chart without this value leaves it unset, which counts as true. */}}
{{- if and (eq .Values.source "kubernetes") (eq .Values.part "release") (ne (toString .Values.flowSchema) "false") }}
{{- $name := include "berth.name" . }}
{{- $accounts := list $name }}
{{- if .Values.scheduler.enabled }}
{{- $accounts = append $accounts (printf "%s-scheduler" $name) }}
{{- end }}
{{- if .Values.scheduler.bootstrapNodes }}
{{- $accounts = append $accounts (printf "%s-bootstrap" $name) }}
{{- end -}}
# berth binds pods for kube-scheduler, so its calls get the same API priority.
# Outside kube-system they would otherwise share workload-low with every other service account.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- /* No namespace has a dot in its name, so releases in different namespaces never share this one. */}}
  name: {{ $name }}.{{ .Release.Namespace }}
  labels:
    {{- include "berth.labels" (list . "server") | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: workload-high}
  # These two are as in the built-in FlowSchema kube-scheduler.
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        {{- range $accounts }}
        - kind: ServiceAccount
          serviceAccount: {namespace: {{ quote $.Release.Namespace }}, name: {{ . }}}
        {{- end }}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {verbs: ["*"], nonResourceURLs: ["*"]}
{{- end }}
