// Package deploy_test renders the chart, installs it on a real kube-apiserver, and runs what its pods would.
package deploy_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/berth/berth/test/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// helm runs a command on the chart.
func helm(t *testing.T, args ...string) (string, error) {
	t.Helper()
	return runHelm(t, append(args, harness.RepoPath(t, "deploy/chart"))...)
}

// runHelm never lets helm see the user's own cluster.
func runHelm(t *testing.T, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), harness.Helm(t), args...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + filepath.Join(t.TempDir(), "none")}
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("helm: %w\n%s%s", err, out, &complaints)
	}
	return string(out), nil
}

func render(t *testing.T, namespace string, flags ...string) []*unstructured.Unstructured {
	t.Helper()
	out, err := helm(t, append([]string{"template", "berth", "--namespace", namespace}, flags...)...)
	must(t, err)
	return parse(t, out)
}

func parse(t *testing.T, manifest string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		content, err := yaml.YAMLToJSONStrict([]byte(document))
		must(t, err)
		object := new(unstructured.Unstructured)
		must(t, object.UnmarshalJSON(content))
		objects = append(objects, object)
	}
	return objects
}

func typed[T any](t *testing.T, object *unstructured.Unstructured) *T {
	t.Helper()
	result := new(T)
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, result))
	return result
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRefusals(t *testing.T) {
	for _, tc := range []struct{ values, want string }{
		{"replicas=2", "the embedded store serves one replica"},
		{"autoscaling.enabled=true", "the embedded store serves one replica"},
		{"etcd.caSecret=ca", "need etcd.endpoints"},
		{"etcd.endpoints={etcd:2379}", "/etcd/endpoints/0"},
		{"etcd.endpoints={http://etcd},persistence.existingClaim=old", "existingClaim and etcd.endpoints exclude"},
		{"etcd.endpoints={http://etcd},replicas=3,autoscaling.enabled=true", "replicas and autoscaling.enabled exclude"},
		{"autoscaling.minReplicas=9", "is above"},
		{"source=nomad", "/source"},
		{"replicaCount=1", "replicaCount"},
		{"source=karmada", "needs karmada.kubeconfig.secret"},
		{"part=webhooks", "need source karmada"},
		{"part=rbac", "has no part rbac"},
		{"part=crds", "has no part crds"},
		{"protectNodes=true", "protectNodes needs source kubernetes"},
		{"source=kubernetes,extraArgs={--protect-nodes}", "the chart sets --protect-nodes"},
		{"source=karmada,part=webhooks,url=http://berth", "url must be https"},
		{"scheduler.enabled=true", "need source kubernetes"},
		{"source=kubernetes,scheduler.enabled=true", "set scheduler.image"},
		{"source=kubernetes,scheduler.bootstrapNodes={n1}", "set scheduler.image"},
		{"scheduler.name=default-scheduler", "must not depend on berth"},
		{"scheduler.devices={gpu}", "/scheduler/devices/0"},
		{"scheduler.devices=null,scheduler.devicePodsOnly=true", "needs the names of the devices"},
		{"persistence.size=447Mi", "needs at least 448Mi"},
		{"persistence.size=448M", "needs at least 448Mi"},
		{"persistence.size=4", "needs at least 448Mi"},
		{"persistence.size=500m", "needs at least 448Mi"},
		{"persistence.size=4GB", "/persistence/size"},
		{"extraArgs={--violate-budgets}", "the chart sets --violate-budgets"},
	} {
		t.Run(tc.values, func(t *testing.T) {
			if _, err := helm(t, "template", "berth", "--set", tc.values); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want a refusal with %q", err, tc.want)
			}
		})
	}
}

func TestRightsToRemovePodsFollowTheValues(t *testing.T) {
	for _, tc := range []struct {
		values        string
		evict, delete bool
	}{
		{"preemption=false,violateBudgets=true", false, false},
		{"preemption=true", true, true},
		{"violateBudgets=true", true, true},
	} {
		rules := typed[rbacv1.ClusterRole](t, render(t, "default", "--set", "source=kubernetes,part=rbac,"+tc.values)[0]).Rules
		may := func(verb, resource string) bool {
			return slices.ContainsFunc(rules, func(r rbacv1.PolicyRule) bool {
				return slices.Contains(r.Verbs, verb) && slices.Contains(r.Resources, resource)
			})
		}
		if may("create", "pods/eviction") != tc.evict || may("delete", "pods") != tc.delete {
			t.Errorf("with %s the rules are %v, want evict %t and delete %t", tc.values, rules, tc.evict, tc.delete)
		}
	}
}

func TestProtectNodesSetsTheFlagAndGivesTheRight(t *testing.T) {
	for _, want := range []bool{false, true} {
		var hasFlag, mayPatch bool
		for _, object := range render(t, "default", "--set", fmt.Sprintf("source=kubernetes,protectNodes=%t", want)) {
			switch object.GetKind() {
			case "Deployment":
				hasFlag = slices.Contains(podOf(typed[appsv1.Deployment](t, object)).Spec.Containers[0].Args, "--protect-nodes")
			case "ClusterRole":
				mayPatch = mayPatch || slices.ContainsFunc(typed[rbacv1.ClusterRole](t, object).Rules, func(r rbacv1.PolicyRule) bool {
					return slices.Contains(r.Verbs, "patch") && slices.Contains(r.Resources, "nodes")
				})
			}
		}
		if hasFlag != want || mayPatch != want {
			t.Errorf("with protectNodes=%t, berth has the flag: %t, and may patch nodes: %t", want, hasFlag, mayPatch)
		}
	}
}

func TestWhichPodsAreScoredFollowsTheValues(t *testing.T) {
	for values, want := range map[string]string{
		"source=kubernetes":                                         " 0, prioritize 10,",
		"profiles[0].name=default":                                  "prioritize 1, prioritize 10,",
		"profiles[0].name=default,scheduler.scoreAllPods=false":     " 0, prioritize 10,",
		"scheduler.scoreAllPods=true":                               "prioritize 1, prioritize 10,",
		"scheduler.scoreAllPods=true,scheduler.devicePodsOnly=true": "prioritize 10,",
	} {
		config := harness.RenderSchedulerConfig(t, "--set", values+",scheduler.percentageOfNodesToScore=100")
		var entries []string
		for _, extender := range config.Extenders {
			entries = append(entries, fmt.Sprintf("%s %d,", extender.PrioritizeVerb, extender.Weight))
		}
		if got := strings.Join(entries, " "); got != want || *config.PercentageOfNodesToScore != 100 {
			t.Errorf("with %s the entries are %q, want %q, for %d%% of the nodes", values, got, want, *config.PercentageOfNodesToScore)
		}
	}
}
