package karmada

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/openapi"
)

// story feeds the watched state the events of one binding on one cluster, in an order that real watches give only by chance.
type story struct {
	*watchedState
	t  *testing.T
	id fleet.ID
}

func newStory(t *testing.T) *story {
	t.Helper()
	s := &story{watchedState: newWatchedState(time.Hour, time.Now, nil, func() {}), t: t}
	s.applyBindings(object.KindBinding, feed.Change[*binding]{Reset: true})
	s.summary(1, 0)
	return s
}

func (s *story) summary(version uint64, cpu int) {
	s.t.Helper()
	used, err := fleet.ParseResources(fmt.Sprint("cpu=", cpu))
	if err != nil {
		s.t.Fatal(err)
	}
	s.applyClusters(feed.Change[summary]{Put: []summary{{"c1", version, &fleet.Report{Used: used}}}})
}

// binding has replicas of so much CPU each, of which the cluster reports some created.
func (s *story) binding(version, replicas, cpu, created int) {
	s.t.Helper()
	b, err := openapi.DecodeKubernetes[object.Binding](fmt.Appendf(nil, `{"kind": "ResourceBinding", "metadata": {"name": "web", "resourceVersion": "%d"},
		"spec": {"replicas": 4, "clusters": [{"name": "c1", "replicas": %d}], "replicaRequirements": {"resourceRequest": {"cpu": %d}}},
		"status": {"aggregatedStatus": [{"clusterName": "c1", "status": {"updatedReplicas": %d}}]}}`, version, replicas, cpu, created))
	if err != nil {
		s.t.Fatal(err)
	}
	s.id = b.ID()
	s.applyBindings(object.KindBinding, feed.Change[*binding]{Put: []*binding{bindingOf(b)}})
}

func (s *story) wantHeld(want bool) {
	s.t.Helper()
	if got := s.usage["c1"][s.id].pending(); got != want {
		s.t.Fatalf("the pods are held: %t, want %t", got, want)
	}
}

func TestASummaryFromALaggingWatchIsNotLater(t *testing.T) {
	s := newStory(t)
	s.binding(2, 4, 1, 0)
	s.binding(4, 4, 1, 4)
	s.summary(3, 1)
	s.wantHeld(true)
	s.summary(5, 5)
	s.wantHeld(false)
}

func TestTheStatusOfAnEarlierStayIsIgnored(t *testing.T) {
	s := newStory(t)
	s.binding(2, 4, 1, 4)
	s.binding(3, 0, 1, 4)
	s.binding(4, 4, 1, 4)
	s.summary(5, 1)
	s.wantHeld(true)
	s.binding(6, 4, 1, 0)
	s.binding(7, 4, 1, 4)
	s.summary(8, 5)
	s.wantHeld(false)
}

func TestAnEndedHoldDoesNotPayForALaterResize(t *testing.T) {
	s := newStory(t)
	s.binding(2, 4, 2, 4)
	usage := s.usage["c1"][s.id]
	usage.takeInHold(&fleet.Reservation{Workload: *usage.binding.workload, Assignments: usage.binding.placed(), Write: &fleet.Write{}}, "c1", time.Time{}, true)
	s.summary(3, 8)
	s.wantHeld(false)
	s.binding(4, 4, 1, 4)
	s.binding(5, 4, 2, 4)
	usage.takeInHold(nil, "c1", time.Time{}, true)
	s.wantHeld(true)
}
