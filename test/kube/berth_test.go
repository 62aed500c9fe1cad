package kube_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/test/internal/harness"
)

// berth is a running berth, called as a scheduler or an operator would.
type berth struct{ *harness.Berth }

func startBerth(t *testing.T, kubeconfig string, flags []string) *berth {
	t.Helper()
	// So long that no test passes because a hold ran out.
	common := []string{"--source", "kubernetes", "--kubeconfig", kubeconfig, "--fence-after", "10m"}
	return &berth{harness.StartBerth(t, append(common, flags...)...)}
}

func (b *berth) filter(t *testing.T, pod *corev1.Pod, nodes ...string) (result extenderv1.ExtenderFilterResult) {
	t.Helper()
	args := extenderv1.ExtenderArgs{Pod: pod, NodeNames: &nodes}
	b.Call(t, http.MethodPost, "/extender/filter", args).Want(t, http.StatusOK).Decode(t, &result)
	return result
}

// checkFit returns nil if the filter passes the node, or rejects it, as wanted. A fault is neither.
func (b *berth) checkFit(t *testing.T, pod *corev1.Pod, node string, want bool) error {
	t.Helper()
	result := b.filter(t, pod, node)
	passed := result.NodeNames != nil && slices.Contains(*result.NodeNames, node)
	rejected := result.FailedAndUnresolvableNodes[node] != ""
	if result.Error != "" || passed != want || rejected == want {
		return fmt.Errorf("filter of %s on %s: passed %t, want %t: %+v", pod.Name, node, passed, want, result)
	}
	return nil
}

// checkFree returns nil if exactly that much of a resource, such as "cpu=2", is free on a node.
func (b *berth) checkFree(t *testing.T, node, amount string) error {
	t.Helper()
	resp := b.Call(t, http.MethodGet, "/v1/targets/"+node, nil)
	if resp.Status != http.StatusOK {
		return fmt.Errorf("target %s: %v", node, resp)
	}
	var target struct{ Free corev1.ResourceList }
	resp.Decode(t, &target)
	for name, want := range harness.Resources(amount) {
		if got := target.Free[name]; got.Cmp(want) != 0 {
			return fmt.Errorf("%s has %s %s free, want %s", node, &got, name, &want)
		}
	}
	return nil
}

func (b *berth) waitFree(t *testing.T, node, amount string) {
	t.Helper()
	harness.Eventually(t, func() error { return b.checkFree(t, node, amount) })
}

func bindArgs(pod *corev1.Pod, node string) extenderv1.ExtenderBindingArgs {
	return extenderv1.ExtenderBindingArgs{PodNamespace: pod.Namespace, PodName: pod.Name, PodUID: pod.UID, Node: node}
}

// bind returns the text of the error, which is empty on success.
func (b *berth) bind(t *testing.T, pod *corev1.Pod, node string) string {
	t.Helper()
	var result extenderv1.ExtenderBindingResult
	b.Call(t, http.MethodPost, "/extender/bind", bindArgs(pod, node)).Want(t, http.StatusOK).Decode(t, &result)
	return result.Error
}

func (b *berth) wantBound(t *testing.T, pod *corev1.Pod, node string) {
	t.Helper()
	if text := b.bind(t, pod, node); text != "" {
		t.Fatalf("bind of %s to %s: %s", pod.Name, node, text)
	}
}

// wantNoRoom checks that both filter and bind refuse a pod for lack of a resource.
func (b *berth) wantNoRoom(t *testing.T, pod *corev1.Pod, node, resource string) {
	t.Helper()
	must(t, b.checkFit(t, pod, node, false))
	if text := b.bind(t, pod, node); !strings.Contains(text, resource) {
		t.Fatalf("bind of %s to %s answered %q, want a lack of %s", pod.Name, node, text, resource)
	}
}

// slots asks for an advance reservation.
type slots struct {
	Workload struct {
		Namespace        string                  `json:"namespace,omitempty"`
		Name             string                  `json:"name"`
		Priority         int                     `json:"priority,omitempty"`
		PreemptionPolicy corev1.PreemptionPolicy `json:"preemptionPolicy,omitempty"`
		Replicas         int                     `json:"replicas"`
		Requests         corev1.ResourceList     `json:"requests"`
	} `json:"workload"`
	Targets    []string `json:"targets,omitempty"`
	TTLSeconds int      `json:"ttlSeconds,omitempty"`
	Advance    bool     `json:"advance"`
}

func slotsFor(name string, replicas int, request string, nodes ...string) slots {
	s := slots{Targets: nodes, Advance: true}
	s.Workload.Name, s.Workload.Replicas, s.Workload.Requests = name, replicas, harness.Resources(request)
	return s
}

func (b *berth) reserve(t *testing.T, s slots) {
	t.Helper()
	var decision struct{ Outcome string }
	resp := b.Call(t, http.MethodPost, "/v1/schedule", s).Want(t, http.StatusOK)
	if resp.Decode(t, &decision); decision.Outcome != "Scheduled" {
		t.Fatalf("advance reservation %s: %v", s.Workload.Name, resp)
	}
}

func (b *berth) unreserve(t *testing.T, name string) {
	t.Helper()
	b.Call(t, http.MethodPost, "/v1/unreserve", map[string]string{"namespace": "default", "name": name}).Want(t, http.StatusOK)
}

// hold identifies a reservation.
type hold struct{ Kind, Name, UID string }

func holdOf(pod *corev1.Pod) hold { return hold{"Pod", pod.Name, string(pod.UID)} }

func advanceHold(name string) hold { return hold{Kind: "Workload", Name: name} }

// checkHolds returns nil if the ledger has just these reservations.
func (b *berth) checkHolds(t *testing.T, want ...hold) error {
	t.Helper()
	var list struct{ Items []hold }
	b.Call(t, http.MethodGet, "/v1/reservations", nil).Want(t, http.StatusOK).Decode(t, &list)
	if len(list.Items) != len(want) || slices.ContainsFunc(want, func(h hold) bool { return !slices.Contains(list.Items, h) }) {
		return fmt.Errorf("the reservations are %v, want %v", list.Items, want)
	}
	return nil
}

func (b *berth) waitHolds(t *testing.T, want ...hold) {
	t.Helper()
	harness.Eventually(t, func() error { return b.checkHolds(t, want...) })
}

// calls returns how often an extender verb was called since berth started.
func (b *berth) calls(t *testing.T, verb string) (calls int) {
	t.Helper()
	for line := range strings.Lines(string(b.Call(t, http.MethodGet, "/metrics", nil).Want(t, http.StatusOK).Body)) {
		if strings.HasPrefix(line, "berth_http_requests_total{") && strings.Contains(line, "/extender/"+verb+`"`) {
			n, err := strconv.Atoi(strings.TrimSpace(line[strings.LastIndex(line, " "):]))
			must(t, err)
			calls += n
		}
	}
	return calls
}
