package engine

import (
	"testing"
	"time"

	"github.com/berth/berth/fleet"
)

func TestOnlyAProvedRefusalIsOptimal(t *testing.T) {
	f := newFixture(t, licence{1, new(0)})
	f.report("a", 2, pod("v", 0, 1, fleet.Protection{}), pod("stays", 50, 1, fleet.Protection{}))
	if !f.expect("Unschedulable", job("huge", 10, 2)).Optimal {
		t.Error("a refusal for lack of room is not proved")
	}
	if f.expect("Unschedulable", job("urgent", 10, 1)).Optimal {
		t.Error("a hook has objected to one set of victims, and that is called a proof")
	}
	f.expect("Queued", queued(job("waits", 10, 2)))
	polled, err := standingOf(f.Latest(), jobID("waits"))
	must(t, err)
	if polled.Optimal {
		t.Error("a poll of the queue makes no search, and is called a proof")
	}
}

func TestAGangOfSeveralSizesHasNoProof(t *testing.T) {
	f := newFixture(t)
	f.report("a", 3, pod("v", 0, 2, fleet.Protection{}), pod("w", 0, 1, fleet.Protection{}))
	gang := Gang{Parts: []Request{job("workers", 10, 2), job("launcher", 10, 1)}, SlotsUntil: f.now.Add(time.Minute)}
	_, err := f.PlaceGang(t.Context(), f.Latest().Snapshot, gang)
	must(t, err)
	for _, part := range gang.Parts {
		if nomination := f.Latest().Nomination(part.Workload.ID); nomination == nil || nomination.Optimal {
			t.Errorf("the nomination of %s is missing, or is called optimal", part.Workload.Name)
		}
	}
}
