#!/usr/bin/env bash
# Usage: manifests.sh [--check]
# Generates the definition of the Reservation kind from its Go types, and the plain manifests from the chart.
# With --check, fails if the files differ from that.
set -euo pipefail
cd "$(dirname "$0")/.."

helm=$(hack/helm-path.sh)
mode=${1:-} status=0

# Usage: emit FILE CONTENT
emit() {
  local file=deploy/$1
  if [[ $mode != --check ]]; then
    mkdir -p "$(dirname "$file")"
    echo "$2" >"$file"
  elif ! diff -u "$file" - <<<"$2"; then
    echo "$file is out of date. Edit deploy/chart or internal/apis, then run \`make manifests\`." >&2
    status=1
  fi
}

# Usage: generate FILE NAMESPACE VALUES
generate() {
  local content
  content=$(
    echo "# Generated from deploy/chart by \`make manifests\`, with --namespace $2 --set $3"
    "$helm" template berth deploy/chart --namespace "$2" --set "$3" | sed '1d; /^# Source: /d; /^$/d'
  )
  emit "$1" "$content"
}

# `go tool -n` builds the tool in its own module and prints its path, so that it can run in this one.
controller_gen=$(go -C hack/tools tool -n controller-gen)
definition=$(
  echo "# Generated from internal/apis/v1alpha1 by \`make manifests\`."
  "$controller_gen" crd paths=./internal/apis/... output:stdout | sed '1d'
)
emit crds/reservations.yaml "$definition"
# A chart can read only files in its own folder.
emit chart/files/reservations.yaml "$definition"

# cert-manager issues the certificates, so that these hold no key.
generate manifests/api.yaml berth-system source=api,certificates.mode=cert-manager
# The kind is left out, so that `kubectl delete -f` on this file does not delete every Reservation.
generate manifests/kubernetes.yaml berth-system source=kubernetes,certificates.mode=cert-manager,reservationKind=false
generate manifests/karmada.yaml karmada-system source=karmada,certificates.mode=cert-manager,karmada.kubeconfig.secret=berth-kubeconfig

# The end-to-end tests load these.
generate kube-scheduler/rbac.yaml kube-system source=kubernetes,part=rbac,protectNodes=true
generate kube-scheduler/config.yaml kube-system source=kubernetes,part=scheduler-config,url=http://127.0.0.1:8888
generate kube-scheduler/config-device-pods.yaml kube-system source=kubernetes,part=scheduler-config,url=http://127.0.0.1:8888,scheduler.devicePodsOnly=true
for part in rbac member-rbac webhooks; do
  generate "karmada/$part.yaml" karmada-system "source=karmada,part=$part"
done
exit "$status"
