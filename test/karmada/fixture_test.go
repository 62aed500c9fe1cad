// Package karmada_test runs the berth binary as the webhooks of a real kube-apiserver that
// serves Karmada's kinds. With BERTH_KARMADA_DIR, the real scheduler runs in place of the driver.
package karmada_test

import (
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

const berthUser = karmada.BerthUser

var (
	clusters        = karmada.Clusters
	bindings        = karmada.Bindings
	clusterBindings = karmada.ClusterBindings
	policies        = karmada.Policies
	clusterPolicies = karmada.ClusterPolicies
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// plane is a Karmada control plane without its controllers: the tests write what those would.
type plane struct{ *karmada.Plane }

// runScenarios runs each scenario as a subtest of its name. They take turns on
// one API server, which is slow to start, and each finds it empty and without webhooks.
func runScenarios(t *testing.T, scenarios ...func(*testing.T, *plane)) {
	t.Helper()
	startPlane(t).runScenarios(t, scenarios...)
}

func (p *plane) runScenarios(t *testing.T, scenarios ...func(*testing.T, *plane)) {
	t.Helper()
	for _, scenario := range scenarios {
		name := runtime.FuncForPC(reflect.ValueOf(scenario).Pointer()).Name()
		p.run(t, name[strings.LastIndex(name, ".")+1:], scenario)
	}
}

// run runs a subtest on the emptied plane.
func (p *plane) run(t *testing.T, name string, scenario func(*testing.T, *plane)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		p.empty(t)
		scenario(t, p)
	})
}

func startPlane(t *testing.T) *plane {
	t.Helper()
	p := karmada.StartAPIServer(t)
	applyFile(t, p.APIServer, "deploy/karmada/rbac.yaml")
	return &plane{p}
}

func (p *plane) empty(t *testing.T) {
	t.Helper()
	p.removeWebhooks(t)
	now, all := *metav1.NewDeleteOptions(0), metav1.ListOptions{}
	for _, resource := range []schema.GroupVersionResource{bindings, policies} {
		must(t, p.Dynamic.Resource(resource).Namespace(metav1.NamespaceDefault).DeleteCollection(t.Context(), now, all))
	}
	for _, resource := range []schema.GroupVersionResource{clusterBindings, clusterPolicies, clusters} {
		must(t, p.Dynamic.Resource(resource).DeleteCollection(t.Context(), now, all))
	}
	must(t, p.Client.CoreV1().Events(metav1.NamespaceDefault).DeleteCollection(t.Context(), now, all))
	must(t, p.Client.SchedulingV1().PriorityClasses().DeleteCollection(t.Context(), now, metav1.ListOptions{
		FieldSelector: "metadata.name!=system-cluster-critical,metadata.name!=system-node-critical",
	}))
}

// applyFile creates the objects of a file, named from the repository's root.
func applyFile(t *testing.T, api *harness.APIServer, name string) {
	t.Helper()
	karmada.Create(t, api, karmada.ReadObjects(t, harness.RepoPath(t, name))...)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
