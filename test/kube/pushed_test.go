package kube_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/test/internal/harness"
)

func TestPreemptOnPushedTargets(t *testing.T) {
	harness.Long(t)
	b := harness.StartBerth(t)
	b.Call(t, http.MethodPut, "/v1/targets/n1", json.RawMessage(`{"allocatable": {"cpu": "4"}, "running": [
		{"name": "large", "uid": "large", "replicas": 1, "requests": {"cpu": "2"}},
		{"name": "a", "uid": "a", "replicas": 1, "requests": {"cpu": "1"}},
		{"name": "b", "uid": "b", "replicas": 1, "requests": {"cpu": "1"}}]}`))
	on := func(uids ...string) map[string]*extenderv1.MetaVictims {
		victims := &extenderv1.MetaVictims{}
		for _, uid := range uids {
			victims.Pods = append(victims.Pods, &extenderv1.MetaPod{UID: uid})
		}
		return map[string]*extenderv1.MetaVictims{"n1": victims}
	}
	plain, declined := func(*corev1.Pod) {}, map[string]*extenderv1.MetaVictims{}
	for name, tc := range map[string]struct {
		trait       trait
		named, want map[string]*extenderv1.MetaVictims
	}{
		"fewer":     {plain, on("a", "b"), on("large")},
		"host-port": {hostPort, on("a", "b"), on("a", "b")},
		"unknown":   {plain, on("a", "stranger"), declined},
		"empty":     {plain, on(), declined},
	} {
		pod := harness.Pod(name, "cpu=2")
		pod.UID, pod.Spec.Priority = types.UID(name), new(int32(urgentPriority))
		tc.trait(pod)
		var result extenderv1.ExtenderPreemptionResult
		args := extenderv1.ExtenderPreemptionArgs{Pod: pod, NodeNameToMetaVictims: tc.named}
		b.Call(t, http.MethodPost, "/extender/preempt", args).Want(t, http.StatusOK).Decode(t, &result)
		if diff := cmp.Diff(tc.want, result.NodeNameToMetaVictims); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		b.Call(t, http.MethodPost, "/v1/unreserve", map[string]string{"kind": "Pod", "namespace": "default", "name": name}).Want(t, http.StatusOK)
	}
}
