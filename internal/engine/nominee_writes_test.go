package engine

import (
	"fmt"
	"testing"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/reservation"
)

// A nomination stands beside the hold of its pod's bind until that has landed.
func TestANomineeEvictsNobodyElseWhileAnotherIsBeingBound(t *testing.T) {
	f := newFixture(t)
	var running []*fleet.Running
	for i := range 3 {
		running = append(running, pod(fmt.Sprint("low-", i), 0, 1, fleet.Protection{}))
	}
	f.report("a", 3, running...)
	first, second := job("first", 10, 1), job("second", 10, 1)
	f.expect("Preempting a -low-0", first)
	f.expect("Preempting a -low-1", second)
	f.report("a", 3, running[2])

	must(t, f.ledger.Update(t.Context(), func(tx *reservation.Tx) error {
		hold := tx.View().Ask(first.Workload, false).Reserve(on("a"), f.now, f.now.Add(first.lifetime()))
		hold.Write = &fleet.Write{ResourceVersion: 1, Attempts: 1}
		return tx.Grant(hold)
	}))
	if !f.isNominated("first") {
		t.Fatal("the nomination has ended before its bind has landed")
	}

	f.expect("Scheduled a", second)
	f.expect("Unschedulable", job("newcomer", 0, 1))
}
