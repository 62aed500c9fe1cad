package karmada_test

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

// addCluster stores an idle, ready cluster with these amounts, such as "cpu=10", and room for 1,000 pods.
func (p *plane) addCluster(t *testing.T, name string, allocatable ...string) {
	t.Helper()
	object := karmada.ParseObject(t, `{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, spec: {syncMode: Push}}`)
	object.SetName(name)
	_, err := p.Dynamic.Resource(clusters).Create(t.Context(), object, metav1.CreateOptions{})
	must(t, err)
	p.patchCluster(t, name, []byte(`{"status": {
		"conditions": [{"type": "Ready", "status": "True", "reason": "ClusterReady", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}],
		"apiEnablements": [{"groupVersion": "apps/v1", "resources": [{"name": "deployments", "kind": "Deployment"}]}]}}`))
	p.putSummary(t, name, karmada.Summary{Allocatable: harness.Resources(append([]string{"pods=1000"}, allocatable...)...)})
}

// summarise writes what a cluster's pods request, such as "cpu=5".
func (p *plane) summarise(t *testing.T, name string, allocated ...string) {
	t.Helper()
	p.putSummary(t, name, karmada.Summary{Allocated: harness.Resources(allocated...)})
}

func (p *plane) putSummary(t *testing.T, name string, s karmada.Summary) {
	t.Helper()
	p.patchCluster(t, name, fmt.Appendf(nil, `{"status": {"resourceSummary": %s}}`, karmada.Marshal(s)))
}

func (p *plane) patchCluster(t *testing.T, name string, status []byte) {
	t.Helper()
	_, err := p.Dynamic.Resource(clusters).Patch(t.Context(), name, types.MergePatchType, status, metav1.PatchOptions{}, "status")
	must(t, err)
}
