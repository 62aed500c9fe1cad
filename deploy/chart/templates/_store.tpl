{{/* persistence.size as a quantity. Helm reads a plain number as a float, and would print it with an exponent. */}}
{{- define "berth.volumeSize" -}}
{{- $size := .Values.persistence.size }}
{{- if kindIs "string" $size }}{{ $size }}{{ else }}{{ int64 $size }}{{ end }}
{{- end }}

{{/* Takes a Kubernetes quantity of bytes, such as 1.5Gi, 2G or 1e9, and gives whole MiB, up to 1 TiB. */}}
{{- define "berth.mebibytes" -}}
{{- $binary := dict "Ki" 0x1p10 "Mi" 0x1p20 "Gi" 0x1p30 "Ti" 0x1p40 "Pi" 0x1p50 "Ei" 0x1p60 }}
{{- $decimal := dict "n" 1e-9 "u" 1e-6 "m" 1e-3 "" 1.0 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "E" 1e18 }}
{{- $suffix := regexFind "[A-Za-z]+$" . }}
{{- $bytes := mulf (trimSuffix $suffix . | float64) (get (merge $binary $decimal) $suffix) }}
{{- div (minf $bytes 0x1p40 | int64) 1048576 }}
{{- end }}

{{/*
The embedded store's quota in MiB, or nothing where berth's default is to stay.

Beside its database the store always needs three log segments of 61 MiB, 32 MiB allocated ahead and 70 MiB free,
which is rounded up to 320 MiB. The database gets half of the rest. The other half is for the file system's own
records, and for the log, which large reports make longer. So 4Gi gives (4096 - 320) / 2 = 1888.
berth never defragments the database, and etcd's snapshots hold no copy of it.
*/}}
{{- define "berth.storeQuotaMiB" -}}
{{- $fixed := 320 }}
{{- $leastQuota := 64 }}
{{- $mostQuota := 8192 }}
{{- $existing := .Values.persistence.existingClaim }}
{{- $claim := lookup "v1" "PersistentVolumeClaim" .Release.Namespace ($existing | default (include "berth.name" .)) }}
{{- $size := include "berth.volumeSize" . }}
{{- if $existing }}
  {{- $requested := dig "spec" "resources" "requests" "storage" "0" $claim }}
  {{- $size = dig "status" "capacity" "storage" $requested $claim }}
{{- end }}
{{- $quota := div (sub (include "berth.mebibytes" $size) $fixed) 2 }}
{{- if ge $quota $leastQuota }}
  {{- min $quota $mostQuota }}
{{- else if not (or $existing $claim) }}
  {{- /* A volume that exists is not refused: it may be unable to grow, and its release must still be able to upgrade. */}}
  {{- $least := add $fixed (mul 2 $leastQuota) }}
  {{- fail (printf "persistence.size is %s, and the embedded store needs at least %dMi. To keep a smaller volume that exists, name it in persistence.existingClaim" $size $least) }}
{{- end }}
{{- end }}
