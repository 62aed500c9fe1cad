package handlers_test

import (
	"encoding/json"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/engine"
)

func newDefaultAPI(t *testing.T) *api {
	t.Helper()
	profiles, err := config.Profiles(config.Options{})
	must(t, err)
	return newAPIWith(t, profiles[engine.DefaultProfile])
}

// leaderFor returns the node that leads all others by 5 for a pod of one GPU, or "" if no node is scored.
func leaderFor(t *testing.T, a *api, spec corev1.PodSpec, nodes ...string) (leader string) {
	t.Helper()
	spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"example.com/gpu": resource.MustParse("1")}}}}
	body, err := json.Marshal(extenderv1.ExtenderArgs{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: spec}, NodeNames: &nodes})
	must(t, err)
	scores := read[extenderv1.HostPriorityList](a.call("POST /extender/prioritize?devicesOnly=true", string(body)).is(200))
	for _, s := range scores {
		if s.Score == 10 && leader == "" {
			leader = s.Host
		} else if s.Score > 5 {
			t.Fatalf("no node leads by 5: %v", scores)
		}
	}
	return leader
}

func TestOneNodeLeadsForADevicePodWithinItsPreferences(t *testing.T) {
	a := newDefaultAPI(t)
	put := func(name string, gpus int, more string) {
		a.put(name, fmt.Sprintf(`{"allocatable": {"example.com/gpu": %d} %s}`, gpus, more))
	}
	put("draining", 1, `, "taints": [{"key": "soon-gone", "effect": "PreferNoSchedule"}]`)
	put("fast-odd", 3, `, "labels": {"speed": "fast"}`)
	put("fast-whole", 8, `, "labels": {"speed": "fast"}`)
	put("odd-1", 1, "")
	put("odd-2", 1, "")
	nodes := []string{"odd-2", "odd-1", "fast-whole", "fast-odd", "draining"}
	fast := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "speed", Operator: corev1.NodeSelectorOpExists}}}
	for _, tc := range []struct {
		spec corev1.PodSpec
		want string
	}{
		{corev1.PodSpec{}, "odd-1"},
		{corev1.PodSpec{Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}, "draining"},
		{corev1.PodSpec{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 1, Preference: fast}},
		}}}, "fast-odd"},
		{corev1.PodSpec{Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1}},
		}}}, ""},
		{corev1.PodSpec{TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: corev1.ScheduleAnyway}}}, ""},
		{corev1.PodSpec{TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: corev1.DoNotSchedule}}}, "odd-1"},
	} {
		same(t, leaderFor(t, a, tc.spec, nodes...), tc.want)
	}
}

func TestRoomIsKeptForTheSizesInTheQueue(t *testing.T) {
	a := newDefaultAPI(t)
	a.put("four", `{"allocatable": {"example.com/gpu": 4}}`)
	a.put("three", `{"allocatable": {"example.com/gpu": 3}}`)
	same(t, leaderFor(t, a, corev1.PodSpec{}, "four", "three"), "three")
	a.call("POST /v1/schedule", `{"wait": true, "workload": {"name": "threes", "replicas": 20, "requests": {"example.com/gpu": 3}}}`).is(200)
	same(t, leaderFor(t, a, corev1.PodSpec{}, "four", "three"), "four")
	a.call("POST /v1/unreserve", `{"name": "threes"}`).is(200)
	same(t, leaderFor(t, a, corev1.PodSpec{}, "four", "three"), "three")
}

func TestDevicesOnlyLeavesOtherPodsWithoutScores(t *testing.T) {
	a := newAPI(t)
	a.put("a", `{"allocatable": {"cpu": 8}}`)
	args := extenderArgs(t, extenderv1.ExtenderArgs{NodeNames: &[]string{"a"}})
	a.call("POST /extender/prioritize?devicesOnly=true", args).equals(`[]`)
	a.call("POST /extender/prioritize?devicesOnly=false", args).equals(`[{"Host": "a", "Score": 9}]`)
	a.call("POST /extender/prioritize?devicesOnly=yes", args).problem(400, "devicesOnly: must be true or false")
}
