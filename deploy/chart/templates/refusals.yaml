{{- /* Values that contradict each other. values.schema.json checks each by itself. */}}
{{- $v := .Values }}
{{- if not $v.etcd.endpoints }}
  {{- if or (gt (int $v.replicas) 1) $v.autoscaling.enabled }}
    {{- fail "the embedded store serves one replica: several replicas, or autoscaling, need etcd.endpoints" }}
  {{- end }}
  {{- if or $v.etcd.prefix $v.etcd.caSecret $v.etcd.clientSecret }}
    {{- fail "etcd.prefix, etcd.caSecret and etcd.clientSecret need etcd.endpoints" }}
  {{- end }}
{{- else if $v.persistence.existingClaim }}
  {{- fail "persistence.existingClaim and etcd.endpoints exclude each other" }}
{{- end }}
{{- if and $v.autoscaling.enabled (not (kindIs "invalid" $v.replicas)) }}
  {{- fail "replicas and autoscaling.enabled exclude each other" }}
{{- end }}
{{- if gt (int $v.autoscaling.minReplicas) (int $v.autoscaling.maxReplicas) }}
  {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" }}
{{- end }}

{{- if and (eq $v.source "karmada") (eq $v.part "release") (not $v.karmada.kubeconfig.secret) }}
  {{- fail "source karmada needs karmada.kubeconfig.secret" }}
{{- end }}
{{- if and (ne $v.source "karmada") (or $v.karmada.kubeconfig.secret $v.karmada.members (has $v.part (list "webhooks" "member-rbac"))) }}
  {{- fail "karmada.kubeconfig, karmada.members and the parts webhooks and member-rbac need source karmada" }}
{{- end }}
{{- if and (eq $v.source "api") (has $v.part (list "rbac" "crds")) }}
  {{- fail (printf "source api calls no API server, so it has no part %s" $v.part) }}
{{- end }}
{{- if and $v.scheduler.devicePodsOnly (not $v.scheduler.devices) }}
  {{- fail "scheduler.devicePodsOnly needs the names of the devices in scheduler.devices" }}
{{- end }}
{{- if and $v.protectNodes (ne $v.source "kubernetes") }}
  {{- fail "protectNodes needs source kubernetes" }}
{{- end }}
{{- if and (hasPrefix "http:" $v.url) (ne $v.part "scheduler-config") }}
  {{- fail "url must be https, except for the part scheduler-config" }}
{{- end }}

{{- if or $v.scheduler.enabled $v.scheduler.bootstrapNodes }}
  {{- if ne $v.source "kubernetes" }}
    {{- fail "scheduler.enabled and scheduler.bootstrapNodes need source kubernetes" }}
  {{- end }}
  {{- if and (eq $v.part "release") (not $v.scheduler.image) }}
    {{- fail "set scheduler.image to the kube-scheduler image of your cluster's version" }}
  {{- end }}
{{- end }}
{{- if has $v.scheduler.name (list "default-scheduler" (printf "%s-bootstrap" (include "berth.name" .))) }}
  {{- fail "scheduler.name is that of a scheduler of berth's own pods, which must not depend on berth" }}
{{- end }}

{{- range $v.extraArgs }}
  {{- $flag := first (splitList "=" .) }}
  {{- if regexMatch "^--(listen|source|data-dir|etcd-.*|tls-.*|client-ca-file|token-file|kubeconfig|member|config|preemption|violate-budgets|protect-nodes|drain-delay)$" $flag }}
    {{- fail (printf "extraArgs: the chart sets %s, along with what depends on it" $flag) }}
  {{- end }}
{{- end }}
