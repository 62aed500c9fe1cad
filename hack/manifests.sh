#!/usr/bin/env bash
# Usage: manifests.sh [--check]
# Generates the plain manifests from the chart. With --check, fails if they differ from it.
set -euo pipefail
cd "$(dirname "$0")/.."

helm=$(hack/helm-path.sh)
mode=${1:-} status=0

# Usage: generate FILE NAMESPACE VALUES
generate() {
  local file=deploy/$1 content
  content=$(
    echo "# Generated from deploy/chart by \`make manifests\`, with --namespace $2 --set $3"
    "$helm" template berth deploy/chart --namespace "$2" --set "$3" | sed '1d; /^# Source: /d; /^$/d'
  )
  if [[ $mode != --check ]]; then
    mkdir -p "$(dirname "$file")"
    echo "$content" >"$file"
  elif ! diff -u "$file" - <<<"$content"; then
    echo "$file differs from the chart. Edit deploy/chart, then run \`make manifests\`." >&2
    status=1
  fi
}

# cert-manager issues the certificates, so that these hold no key.
generate manifests/api.yaml berth-system source=api,certificates.mode=cert-manager
generate manifests/kubernetes.yaml berth-system source=kubernetes,certificates.mode=cert-manager
generate manifests/karmada.yaml karmada-system source=karmada,certificates.mode=cert-manager,karmada.kubeconfig.secret=berth-kubeconfig

# The end-to-end tests load these.
generate kube-scheduler/rbac.yaml kube-system source=kubernetes,part=rbac
generate kube-scheduler/config.yaml kube-system source=kubernetes,part=scheduler-config,url=http://127.0.0.1:8888
for part in rbac member-rbac webhooks; do
  generate "karmada/$part.yaml" karmada-system "source=karmada,part=$part"
done
exit "$status"
