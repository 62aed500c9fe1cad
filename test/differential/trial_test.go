package differential_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

func (s *stage) submit(t *testing.T, p *pod, scheduler string) *corev1.Pod {
	t.Helper()
	object := p.object(s.name)
	object.Spec.SchedulerName = scheduler
	return s.CreatePod(t, object)
}

// observe returns what has become of a pod so far. refused says that the scheduler has
// found it no node, and has nominated none either.
func (s *stage) observe(t *testing.T, object *corev1.Pod) (o outcome, refused bool) {
	t.Helper()
	objects := s.pods(t)
	object, o.victims = objects[object.Name], s.evicted(objects)
	if i := slices.IndexFunc(s.nodes, func(n *node) bool { return n.name == object.Spec.NodeName }); i >= 0 {
		o.node = s.nodes[i]
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			o.status, refused = condition.Message, object.Status.NominatedNodeName == ""
		}
	}
	return o, refused
}

// tryStock gives a pod to the stock scheduler, and waits until that has bound it or given up.
func (s *stage) tryStock(t *testing.T, p *pod) (o outcome) {
	t.Helper()
	s.restore(t)
	object := s.submit(t, p, stockScheduler)
	harness.Eventually(t, func() error {
		var refused bool
		o, refused = s.observe(t, object)
		if o.node == nil && !refused {
			return fmt.Errorf("the stock scheduler has not decided on %v: %v\n%v", p, o, s.scenario)
		}
		return nil
	})
	s.RemovePod(t, object)
	return o
}

// tryBerth gives a pod to the scheduler with berth, and waits until the verdict is final or patience has run out.
func (s *stage) tryBerth(t *testing.T, p *pod, stock outcome, patience time.Duration) (o outcome) {
	t.Helper()
	s.restore(t)
	s.briefBerth(t)
	object := s.submit(t, p, berthScheduler)
	var final bool
	harness.Eventually(t, func() error {
		o, final = s.observeBerth(t, p, object, stock)
		if o.node == nil && o.status == "" {
			return fmt.Errorf("the scheduler with berth has not tried %v\n%v", p, s.scenario)
		}
		return nil
	})
	// Running out of patience is a verdict here, which harness.Eventually would make a failure.
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; !final && time.Now().Before(deadline); pause = min(2*pause, 200*time.Millisecond) {
		time.Sleep(pause)
		o, final = s.observeBerth(t, p, object, stock)
	}
	s.RemovePod(t, object)
	harness.Eventually(t, func() error {
		if s.berthHoldsRoomForPod(t) {
			return errors.New("berth holds room for a pod that is gone")
		}
		return nil
	})
	return o
}

// observeBerth is observe with berth's Events. final says that waiting would not change the verdict.
func (s *stage) observeBerth(t *testing.T, p *pod, object *corev1.Pod, stock outcome) (o outcome, final bool) {
	t.Helper()
	o, refused := s.observe(t, object)
	v, _ := s.judge(p, stock, o)
	if !v.keepsPromise() {
		o.events = s.berthEventsOn(t, object)
		v, _ = s.judge(p, stock, o)
	}
	if o.node == nil {
		return o, v == excused && refused && !s.berthHoldsRoomForPod(t)
	}
	// An Event may follow the bind, and so may the eviction of a gang's members on other nodes.
	mayMend := v == unexplained || slices.Contains(s.protectionsAgainst(o.victims), gangKey)
	return o, v.keepsPromise() || !mayMend
}

// berthHoldsRoomForPod reports whether a pod of the scenario has a hold or a nomination.
func (s *stage) berthHoldsRoomForPod(t *testing.T) bool {
	t.Helper()
	list, err := s.berth.Reservations(t.Context(), openapi.ReservationFilter{Namespace: s.name, Kind: "Pod"}, openapi.Page{})
	must(t, err)
	return len(list.Items) > 0
}
