{{- /*
The definition of the Reservation kind. It is a template, and not in crds/, because Helm never upgrades
what is there, and would install it whatever the source. Its annotation helm.sh/resource-policy keeps it
through an uninstall, which would otherwise delete every Reservation.

A cluster has only one such definition, and Helm refuses to take over an object that is not the release's
own. So a release leaves alone one that kubectl or another release has installed.

After `helm upgrade --reuse-values` from an older chart, reservationKind is absent. That counts as true.
*/}}
{{- $install := eq .Values.part "crds" }}
{{- if and (eq .Values.part "release") (eq .Values.source "kubernetes") (ne (toString .Values.reservationKind) "false") }}
  {{- $existing := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "reservations.berth.dev" }}
  {{- $ownerName := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $existing }}
  {{- $ownerNamespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $existing }}
  {{- $install = or (empty $existing) (and (eq $ownerName .Release.Name) (eq $ownerNamespace .Release.Namespace)) }}
{{- end }}
{{- if $install }}
{{ .Files.Get "files/reservations.yaml" }}
{{- end }}
