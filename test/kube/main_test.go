// Package kube_test runs the berth binary against a real kube-apiserver and real kube-schedulers.
package kube_test

import (
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/test/internal/harness"
)

// berthUser is the subject of deploy/kube-scheduler/rbac.yaml.
const berthUser = harness.BerthUser

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// runScenarios runs each scenario as a subtest of its name. They take turns on
// one API server, which is slow to start, and each finds it empty.
func runScenarios(t *testing.T, scenarios ...func(*testing.T, *cluster)) {
	t.Helper()
	api := harness.StartAPIServer(t)
	api.ApplyShippedRBAC(t)
	c := &cluster{api}
	runEach(t, c, c.empty, scenarios...)
}

// runEach runs each scenario as a subtest of its name, after a reset of the cluster.
func runEach[Cluster any](t *testing.T, c Cluster, reset func(*testing.T), scenarios ...func(*testing.T, Cluster)) {
	t.Helper()
	for _, scenario := range scenarios {
		name := runtime.FuncForPC(reflect.ValueOf(scenario).Pointer()).Name()
		t.Run(name[strings.LastIndex(name, ".")+1:], func(t *testing.T) {
			reset(t)
			scenario(t, c)
		})
	}
}

func (c *cluster) empty(t *testing.T) {
	t.Helper()
	core, now := c.Client.CoreV1(), *metav1.NewDeleteOptions(0)
	must(t, core.Pods(metav1.NamespaceDefault).DeleteCollection(t.Context(), now, metav1.ListOptions{}))
	must(t, core.Nodes().DeleteCollection(t.Context(), now, metav1.ListOptions{}))
	must(t, c.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).DeleteCollection(t.Context(), now, metav1.ListOptions{}))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
