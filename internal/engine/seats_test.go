package engine

import (
	"fmt"
	"testing"

	"github.com/berth/berth/fleet"
)

func TestReservationsThatStayAreNotMovedOntoTheClearedNodes(t *testing.T) {
	f := newFixture(t)
	_, err := f.PutTarget(t.Context(), "a", &fleet.Report{Nodes: []fleet.Node{{Name: "n1", Allocatable: cpus(8)}, {Name: "n2", Allocatable: cpus(8)}}})
	must(t, err)
	for i := range 16 {
		slot := job(fmt.Sprint("slot-", i), 0, 1)
		slot.Advance, slot.Workload.OnPreemption = true, fleet.Drop
		f.expect("Scheduled a", slot)
	}
	large := job("large", 10, 6)
	large.Workload.Replicas = 2
	decision, err := f.Schedule(t.Context(), large)
	must(t, err)
	if decision.Outcome != Scheduled || len(decision.Victims) != 12 || f.Latest().ReservationCount() != 5 {
		t.Errorf("%s, with %d victims and %d reservations left; want Scheduled, 12 and 5", decision.Outcome, len(decision.Victims), f.Latest().ReservationCount())
	}
	f.expect("Unschedulable", job("more", 0, 1))
}
