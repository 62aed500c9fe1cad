#!/usr/bin/env bash
# Runs `go test` with the given arguments, and with the Kubernetes control
# plane and the other programs that tests use, if they can be had.
set -euo pipefail
cd "$(dirname "$0")/.."

kubernetes_version=1.34.3
advice="Install micromamba or conda, or set KUBEBUILDER_ASSETS to a folder with kube-apiserver, kube-controller-manager and kube-scheduler $kubernetes_version, HELM to the path of helm, and PROMTOOL to that of promtool."

if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
  for program in kube-apiserver kube-controller-manager kube-scheduler; do
    if [[ ! -x $KUBEBUILDER_ASSETS/$program ]]; then
      echo "KUBEBUILDER_ASSETS ($KUBEBUILDER_ASSETS) has no $program." >&2
      exit 1
    fi
  done
  # Each package's tests run in their own folder.
  KUBEBUILDER_ASSETS=$(cd "$KUBEBUILDER_ASSETS" && pwd)
elif ! KUBEBUILDER_ASSETS=$(hack/conda-install.sh kubernetes-server "$kubernetes_version") && [[ ${CI:-} == true ]]; then
  echo "No test may be skipped under CI=true. $advice" >&2
  exit 1
fi

# Without these, the tests of the chart and of the alerts are skipped, or fail under CI=true.
HELM=$(hack/helm-path.sh) || true
PROMTOOL=$(hack/promtool-path.sh) || true

# The manual's commands use these.
while read -r program package version; do
  if ! command -v "$program" >/dev/null && dir=$(hack/conda-install.sh "$package" "$version" </dev/null); then
    PATH=$PATH:$dir
  fi
done <<EOF
kubectl kubernetes-client $kubernetes_version
etcdctl etcd 3.4.16
jq jq 1.8.2
openssl openssl 4.0.1
EOF

BERTH_SKIPPED_TESTS=$(mktemp)
trap 'rm -f "$BERTH_SKIPPED_TESTS"' EXIT
export KUBEBUILDER_ASSETS HELM PROMTOOL BERTH_SKIPPED_TESTS

# Go's test cache cannot see the binaries that the tests run, hence -count=1.
# `make vet` runs all of vet.
status=0
go test -count=1 -vet=off -timeout 25m "$@" || status=$?

if [[ -s $BERTH_SKIPPED_TESTS ]]; then
  {
    echo "Skipped for want of a program:"
    sort -u "$BERTH_SKIPPED_TESTS" | sed 's/^/  /'
    echo "$advice"
  } >&2
fi
exit "$status"
