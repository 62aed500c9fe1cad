package differential_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

// stage is a scenario as it exists in the cluster. It can go back to the starting state.
type stage struct {
	*cluster
	*scenario
	// names has the latest object's name for each running pod.
	names map[*pod]string
}

// setUp creates the scenario's nodes and budgets.
func (c *cluster) setUp(t *testing.T, s *scenario) *stage {
	t.Helper()
	c.CreateNamespace(t, s.name)
	for _, n := range s.nodes {
		c.CreateNode(t, n.object(s.name))
	}
	for _, b := range s.budgets {
		_, err := c.Client.PolicyV1().PodDisruptionBudgets(s.name).Create(t.Context(), b.object(), metav1.CreateOptions{})
		must(t, err)
	}
	return &stage{cluster: c, scenario: s, names: map[*pod]string{}}
}

// tearDown keeps the cluster below the 100 nodes from which a scheduler looks only at a sample.
func (s *stage) tearDown(t *testing.T) {
	t.Helper()
	now, all := *metav1.NewDeleteOptions(0), metav1.ListOptions{}
	if s.reservation != nil {
		_, _ = s.berth.Unreserve(t.Context(), openapi.UnreserveRequest{ID: s.reservationID()}) // A preemptor may have ended it.
	}
	must(t, s.Client.PolicyV1().PodDisruptionBudgets(s.name).DeleteCollection(t.Context(), now, all))
	must(t, s.Client.CoreV1().Pods(s.name).DeleteCollection(t.Context(), now, all))
	must(t, s.Client.CoreV1().Nodes().DeleteCollection(t.Context(), now, metav1.ListOptions{LabelSelector: scenarioLabel + "=" + s.name}))
}

// pods returns the scenario's pod objects by name.
func (s *stage) pods(t *testing.T) map[string]*corev1.Pod {
	t.Helper()
	list, err := s.Client.CoreV1().Pods(s.name).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	byName := map[string]*corev1.Pod{}
	for i := range list.Items {
		byName[list.Items[i].Name] = &list.Items[i]
	}
	return byName
}

// evicted returns the running pods whose objects are gone or going.
func (s *stage) evicted(objects map[string]*corev1.Pod) []*pod {
	return slices.DeleteFunc(slices.Clone(s.running), func(p *pod) bool {
		object := objects[s.names[p]]
		return object != nil && object.DeletionTimestamp == nil
	})
}

// restore replaces the evicted pods, and waits until the pods and budgets are as the scenario says.
func (s *stage) restore(t *testing.T) {
	t.Helper()
	evicted := s.evicted(s.pods(t))
	// A status that is right for the starting state could otherwise be one from before the evictions.
	s.waitForBudgets(t, slices.DeleteFunc(slices.Clone(s.running), func(p *pod) bool { return slices.Contains(evicted, p) }))
	if len(evicted) == 0 {
		return
	}
	for _, p := range evicted {
		harness.Eventually(t, func() error {
			// Admission may not know a class yet that was created a moment ago.
			object, err := s.Client.CoreV1().Pods(s.name).Create(t.Context(), p.object(s.name), metav1.CreateOptions{})
			s.names[p] = object.Name
			return err
		})
	}
	harness.Eventually(t, func() error {
		objects := s.pods(t)
		for name, object := range objects {
			if object.Status.StartTime == nil || object.DeletionTimestamp != nil {
				return fmt.Errorf("the kubelet has not dealt with pod %s", name)
			}
		}
		if len(objects) != len(s.running) {
			return fmt.Errorf("the pods are %v, want %d", slices.Sorted(maps.Keys(objects)), len(s.running))
		}
		return nil
	})
	s.waitForBudgets(t, s.running)
}

// waitForBudgets waits until the disruption controller has counted just these pods.
func (s *stage) waitForBudgets(t *testing.T, pods []*pod) {
	t.Helper()
	budgets := s.Client.PolicyV1().PodDisruptionBudgets(s.name)
	for _, b := range s.budgets {
		selected, healthy := b.count(pods)
		harness.Eventually(t, func() error {
			object, err := budgets.Get(t.Context(), b.name, metav1.GetOptions{})
			must(t, err)
			status := object.Status
			if status.ObservedGeneration > 0 && int(status.ExpectedPods) == selected && int(status.CurrentHealthy) == healthy &&
				int(status.DisruptionsAllowed) == max(0, healthy-b.minAvailable) {
				return nil
			}
			// When a pod under several budgets changes, the controller counts only one of them again.
			nudge := fmt.Appendf(nil, `{"metadata":{"annotations":{"nudged":%q}}}`, object.ResourceVersion)
			_, err = budgets.Patch(t.Context(), b.name, types.MergePatchType, nudge, metav1.PatchOptions{})
			must(t, err)
			return fmt.Errorf("%s has %+v, want %d pods of which %d are healthy", b.name, status, selected, healthy)
		})
	}
}

// briefBerth waits until berth sees the starting state, and makes the scenario's reservation.
func (s *stage) briefBerth(t *testing.T) {
	t.Helper()
	for _, n := range s.nodes {
		harness.Eventually(t, func() error { return s.checkBerthSees(t, n) })
	}
	if len(s.budgets) > 0 {
		s.waitUntilBerthHasBudgets(t)
	}
	if r := s.reservation; r != nil {
		requests, err := fleet.ParseResources(r.request)
		must(t, err)
		request := openapi.ScheduleRequest{Advance: true, Lifetime: openapi.Lifetime{TTLSeconds: new(int32(3600))}}
		request.Targets = []string{r.node.name}
		request.Workload = &openapi.Workload{ID: s.reservationID(), Priority: r.priority, PreemptionPolicy: corev1.PreemptNever, Requests: requests}
		request.Workload.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		decision, err := s.berth.Schedule(t.Context(), request)
		must(t, err)
		if decision.Outcome != openapi.Scheduled && decision.Outcome != openapi.Unchanged {
			t.Fatalf("the advance reservation: %+v\n%v", decision, s.scenario)
		}
	}
}

func (s *stage) reservationID() openapi.ID {
	return openapi.ID{Namespace: s.name, Name: reservationName}
}

func (s *stage) checkBerthSees(t *testing.T, n *node) error {
	target, err := s.berth.Target(t.Context(), n.name)
	if err != nil {
		return err
	}
	seen, want := sets.New[string](), sets.New[string]()
	for _, running := range target.Running {
		// Until then, berth takes its creation for its start.
		if epoch.Sub(running.StartTime) < time.Minute {
			return fmt.Errorf("berth has not seen pod %s start", running.Name)
		}
		seen.Insert(running.Name)
	}
	for _, p := range s.running {
		if p.node == n && p.health != succeeded {
			want.Insert(s.names[p])
		}
	}
	if !seen.Equal(want) {
		return fmt.Errorf("berth sees %v on %s, want %v", sets.List(seen), n.name, sets.List(want))
	}
	return nil
}
