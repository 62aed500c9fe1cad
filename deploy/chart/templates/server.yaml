{{- if eq .Values.part "release" }}
{{- $v := .Values }}
{{- $name := include "berth.name" . }}
{{- $server := list . "server" }}
{{- /* Each Secret by the folder of /etc/berth that it is mounted on. */}}
{{- $secrets := dict "tls" (printf "%s-tls" $name) "tokens" $v.tokenSecret "etcd-ca" $v.etcd.caSecret "etcd-client" $v.etcd.clientSecret "karmada" $v.karmada.kubeconfig.secret }}
{{- range $i, $member := $v.karmada.members }}
{{- $_ := set $secrets (printf "member-%d" $i) $member.secret }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" $server | nindent 2 }}
{{- with $v.profiles }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" $server | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml (dict "profiles" .) | nindent 4 }}
{{- end }}
{{- if not (or $v.etcd.endpoints $v.persistence.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "berth.metadata" $server | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $v.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ include "berth.volumeSize" . | quote }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" $server | nindent 2 }}
spec:
  {{- if not (kindIs "invalid" $v.replicas) }}
  replicas: {{ int $v.replicas }}
  {{- else if not (include "berth.autoscaled" .) }}
  replicas: {{ if $v.etcd.endpoints }}2{{ else }}1{{ end }}
  {{- end }}
  strategy:
    {{- if $v.etcd.endpoints }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    # Not a StatefulSet: scaled by hand, that would put two stores behind one Service.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "berth.labels" $server | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.labels" $server | nindent 8 }}
        berth.dev/preemptible: "false"
      annotations:
        # Profiles are read only at start-up.
        checksum/profiles: {{ toJson $v.profiles | sha256sum | quote }}
        {{- with $v.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: {{ eq $v.source "kubernetes" }}
      # The drain delay, and 20 s for the requests under way.
      terminationGracePeriodSeconds: 30
      {{- include "berth.pod" . | nindent 6 }}
      {{- include "berth.placement" . | nindent 6 }}
      {{- if $v.etcd.endpoints }}
      {{- include "berth.spreading" $server | nindent 6 }}
      {{- end }}
      containers:
        - name: berth
          image: {{ printf "%s:%s" $v.image.repository $v.image.tag | quote }}
          imagePullPolicy: {{ $v.image.pullPolicy }}
          args:
            - serve
            - --listen=:8888
            - --source={{ $v.source }}
            - --tls-cert-file=/etc/berth/tls/tls.crt
            - --tls-key-file=/etc/berth/tls/tls.key
            - --client-ca-file=/etc/berth/tls/ca.crt
            {{- range $client, $role := include "berth.clients" . | fromYaml }}
            - --client-role=berth-{{ $client }}={{ $role }}
            {{- end }}
            {{- if $v.tokenSecret }}
            - --token-file=/etc/berth/tokens/tokens.csv
            {{- end }}
            {{- if $v.etcd.endpoints }}
            - {{ printf "--etcd-endpoints=%s" (join "," $v.etcd.endpoints) | quote }}
            - --drain-delay=5s
            {{- else }}
            - --data-dir=/var/lib/berth/store
            {{- with include "berth.storeQuotaMiB" . }}
            - --store-quota-mib={{ . }}
            {{- end }}
            {{- end }}
            {{- with $v.etcd.prefix }}
            - {{ printf "--etcd-prefix=%s" . | quote }}
            {{- end }}
            {{- if $v.etcd.caSecret }}
            - --etcd-ca-file=/etc/berth/etcd-ca/ca.crt
            {{- end }}
            {{- if $v.etcd.clientSecret }}
            - --etcd-cert-file=/etc/berth/etcd-client/tls.crt
            - --etcd-key-file=/etc/berth/etcd-client/tls.key
            {{- end }}
            {{- if eq $v.source "karmada" }}
            - {{ printf "--kubeconfig=/etc/berth/karmada/%s" $v.karmada.kubeconfig.key | quote }}
            {{- end }}
            {{- range $i, $member := $v.karmada.members }}
            - {{ printf "--member=%s=/etc/berth/member-%d/%s" .name $i (.key | default "kubeconfig") | quote }}
            {{- end }}
            {{- if $v.profiles }}
            - --config=/etc/berth/profiles/config.yaml
            {{- end }}
            - --preemption={{ $v.preemption }}
            - --violate-budgets={{ $v.violateBudgets }}
            {{- if $v.protectNodes }}
            - --protect-nodes
            {{- end }}
            {{- with $v.ignoredResources }}
            - {{ printf "--ignored-resources=%s" (join "," .) | quote }}
            {{- end }}
            {{- range $v.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 8888}
          # berth answers nothing until its store is open.
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            {{- toYaml $v.resources | nindent 12 }}
          {{- include "berth.containerSecurity" . | nindent 10 }}
          volumeMounts:
            {{- range $folder, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $folder }}, mountPath: /etc/berth/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- if $v.profiles }}
            - {name: profiles, mountPath: /etc/berth/profiles, readOnly: true}
            {{- end }}
            {{- if not $v.etcd.endpoints }}
            - {name: data, mountPath: /var/lib/berth}
            {{- end }}
      volumes:
        {{- range $folder, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $folder }}
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
        {{- end }}
        {{- if $v.profiles }}
        - name: profiles
          configMap: {name: {{ $name }}}
        {{- end }}
        {{- if not $v.etcd.endpoints }}
        - name: data
          persistentVolumeClaim: {claimName: {{ $v.persistence.existingClaim | default $name | quote }}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" $server | nindent 2 }}
spec:
  type: {{ $v.service.type }}
  {{- with $v.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    {{- include "berth.labels" $server | nindent 4 }}
  ports:
    - {name: https, port: 8888, targetPort: https}
{{- if $v.etcd.endpoints }}
---
{{ include "berth.disruptionBudget" $server }}
{{- end }}
{{- if include "berth.autoscaled" . }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "berth.metadata" $server | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ int $v.autoscaling.minReplicas }}
  maxReplicas: {{ int $v.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int $v.autoscaling.targetCPUUtilization }}}
{{- end }}
{{- end }}
