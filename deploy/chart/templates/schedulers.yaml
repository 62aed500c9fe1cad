{{- if eq .Values.part "release" }}
{{- if .Values.scheduler.enabled }}
---
{{ include "berth.schedulerAccount" (list . "scheduler") }}
---
{{ include "berth.schedulerDeployment" (list . "") }}
---
{{ include "berth.disruptionBudget" (list . "scheduler") }}
{{- end }}
{{- with .Values.scheduler.bootstrapNodes }}
---
{{ include "berth.schedulerAccount" (list $ "bootstrap") }}
{{- range . }}
---
{{ include "berth.schedulerDeployment" (list $ .) }}
{{- end }}
{{- end }}
{{- else if eq .Values.part "scheduler-config" -}}
# For kube-scheduler --config. docs/kube-scheduler.md explains the choices.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
leaderElection:
  leaderElect: true
profiles:
  - schedulerName: default-scheduler
{{ include "berth.extenders" (list . (include "berth.url" .)) }}
{{- end }}
