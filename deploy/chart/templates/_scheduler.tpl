{{/* Takes the root, and berth's URL. */}}
{{- define "berth.extenders" -}}
{{- $scheduler := (first .).Values.scheduler -}}
{{- /* A release that has profiles of its own may rely on their scores. */ -}}
{{- $scoreAllPods := ternary $scheduler.scoreAllPods (not (empty (first .).Values.profiles)) (kindIs "bool" $scheduler.scoreAllPods) -}}
{{- with $scheduler.percentageOfNodesToScore -}}
percentageOfNodesToScore: {{ int . }}
{{ end -}}
extenders:
  - {{ include "berth.extenderAddress" . | indent 4 | trim }}
    filterVerb: filter
    # Without it, the scheduler evicts for room that berth may then refuse.
    preemptVerb: preempt
    # Bind is the atomic step: berth reserves the room, then binds the pod.
    bindVerb: bind
    # With true, the scheduler would bind a pod that berth has refused.
    ignorable: false
{{- if not $scheduler.devicePodsOnly }}
    {{- if $scoreAllPods }}
    prioritizeVerb: prioritize
    weight: 1
    {{- end }}
  # Scores are asked for only where they keep devices from being wasted.
  - {{ include "berth.extenderAddress" . | indent 4 | trim }}
{{- end }}
    prioritizeVerb: {{ if $scheduler.devices }}prioritize{{ else }}prioritize?devicesOnly=true{{ end }}
    # With less, the scheduler's own scores would spread small pods over all nodes.
    weight: 10
    {{- with $scheduler.devices }}
    # This entry is called only for pods that ask for one of these. Add your own devices.
    managedResources:
      {{- range . }}
      - name: {{ . }}
      {{- end }}
    {{- end }}
{{- end }}

{{/* How the scheduler reaches berth. Takes the root, and berth's URL. */}}
{{- define "berth.extenderAddress" -}}
urlPrefix: {{ last . }}/extender
# berth watches the nodes, so their names are enough. Node objects are many times slower.
nodeCacheCapable: true
{{- if hasPrefix "https:" (last .) }}
enableHTTPS: true
tlsConfig:
  serverName: {{ include "berth.host" (first .) }}
  caFile: /etc/kubernetes/berth/ca.crt
  certFile: /etc/kubernetes/berth/tls.crt
  keyFile: /etc/kubernetes/berth/tls.key
{{- end }}
{{- end }}

{{/* Takes the root and a component: scheduler, or bootstrap, which has no extender. */}}
{{- define "berth.schedulerConfig" -}}
{{- $root := first . }}
{{- $name := printf "%s-%s" (include "berth.name" $root) (last .) -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceNamespace: {{ quote $root.Release.Namespace }}
  resourceName: {{ $name }}
profiles:
{{- if eq (last .) "bootstrap" }}
  - schedulerName: {{ $name }}
{{- else }}
  - schedulerName: {{ quote $root.Values.scheduler.name }}
{{ include "berth.extenders" (list $root (printf "https://%s:8888" (include "berth.host" $root))) }}
{{- end }}
{{- end }}

{{/* A scheduler's identity, rights and configuration. Takes the root and a component. */}}
{{- define "berth.schedulerAccount" -}}
{{- $root := first . }}
{{- $name := printf "%s-%s" (include "berth.name" $root) (last .) }}
{{- $subjects := list (dict "kind" "ServiceAccount" "namespace" $root.Release.Namespace "name" $name) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}:{{ . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ . }}"}
subjects:
  {{- toYaml $subjects | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
rules:
  # system:kube-scheduler may create any lease, but renew only the default scheduler's.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  {{- toYaml $subjects | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "berth.schedulerConfig" . | nindent 4 }}
{{- end }}

{{/* Takes the root, and a node to run on, which makes it a bootstrap scheduler. */}}
{{- define "berth.schedulerDeployment" -}}
{{- $root := first . }}
{{- $node := last . }}
{{- $component := ternary "scheduler" "bootstrap" (empty $node) }}
{{- $name := printf "%s-%s" (include "berth.name" $root) $component }}
{{- $shared := list $root $component }}
{{- $own := ternary $shared (list $root (printf "bootstrap-%.8s" (sha256sum $node))) (empty $node) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" $own | nindent 2 }}
spec:
  replicas: {{ if $node }}1{{ else }}{{ int $root.Values.scheduler.replicas }}{{ end }}
  selector:
    matchLabels:
      {{- include "berth.labels" $own | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.labels" $own | nindent 8 }}
        berth.dev/preemptible: "false"
        {{- if not $node }}
        berth.dev/client: "true"
        {{- end }}
      annotations:
        checksum/config: {{ include "berth.schedulerConfig" $shared | sha256sum | quote }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "berth.pod" $root | nindent 6 }}
      {{- if $node }}
      nodeName: {{ quote $node }}
      {{- else }}
      {{- include "berth.placement" $root | nindent 6 }}
      {{- include "berth.spreading" $own | nindent 6 }}
      {{- end }}
      containers:
        - name: kube-scheduler
          image: {{ quote $root.Values.scheduler.image }}
          command: [kube-scheduler]
          args:
            - --config=/etc/kubernetes/scheduler/config.yaml
            # Spares it a role in kube-system. Its metrics then take tokens only.
            - --authentication-skip-lookup=true
          ports:
            - {name: https, containerPort: 10259}
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            initialDelaySeconds: 15
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
          resources:
            {{- toYaml $root.Values.scheduler.resources | nindent 12 }}
          {{- include "berth.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/kubernetes/scheduler, readOnly: true}
            {{- if not $node }}
            - {name: tls, mountPath: /etc/kubernetes/berth, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        {{- if not $node }}
        - name: tls
          secret: {secretName: {{ $name }}}
        {{- end }}
{{- end }}
