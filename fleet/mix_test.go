package fleet

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
)

// recount is the mix of a snapshot, counted from scratch.
func recount(s *Snapshot) (counts mixCounts) {
	for _, t := range s.Targets() {
		addCount(&counts.capacity, "example.com/gpu", t.Allocatable().Get("example.com/gpu"))
		for _, r := range t.Report().Running {
			counts.addPods(r.Requests, int64(r.Replicas))
		}
	}
	for r := range s.Reservations(ID{}) {
		for _, a := range r.Assignments {
			if !a.Landed {
				counts.addPods(r.Workload.Components[0].Requests, int64(a.Replicas))
			}
		}
	}
	return counts
}

func TestTheMixFollowsEveryEdit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	someSize := func() Resources {
		return Resources{}.With(CPU, random.Int64N(2)).With("example.com/gpu", random.Int64N(3))
	}
	snapshot := NewSnapshot()
	for step := range 2000 {
		earlier, draft := snapshot, snapshot.Edit()
		for range 1 + random.IntN(4) {
			target, id := fmt.Sprint("t", random.IntN(3)), ID{Name: fmt.Sprint("w", random.IntN(4))}
			switch random.IntN(6) {
			case 0:
				draft.SetReport(target, nil)
			case 1:
				draft.SetReport(target, &Report{Allocatable: someSize(), Running: []*Running{{ID: id, Replicas: 2, Requests: someSize()}}})
			case 2:
				draft.Delete(id)
			case 3:
				draft.Snapshot()
			default:
				draft.Put(&Reservation{
					Workload: Workload{ID: id, Components: []Component{{Replicas: 1, Requests: someSize()}}}, State: Held,
					Assignments: []Assignment{{Target: target, Replicas: 3, Landed: random.IntN(3) == 0}},
				})
			}
		}
		snapshot = draft.Snapshot()
		for _, s := range []*Snapshot{earlier, snapshot} {
			if want := recount(s); !maps.Equal(s.mix.pods, want.pods) || !maps.Equal(s.mix.capacity, want.capacity) {
				t.Fatalf("step %d: the mix is %v, want %v", step, s.mix.mixCounts, want)
			}
		}
	}
}

func TestALargeSizeIsKeptAmongManySmallOnes(t *testing.T) {
	var counts mixCounts
	addCount(&counts.capacity, "example.com/gpu", 1000)
	for cpu := range int64(4 * maxSizes) {
		counts.addPods(Resources{}.With(CPU, cpu).With("example.com/gpu", 1), 3)
	}
	counts.addPods(Resources{}.With(CPU, 90_000).With("example.com/gpu", 8), 1)
	kept := map[int64]int{}
	for _, group := range counts.deviceMixes()[0].groups {
		kept[group.largest.devices] = len(group.sizes)
	}
	// Each count has one size that the mix always has.
	if want := map[int64]int{1: maxSizes, 2: 1, 4: 1, 8: 2}; !maps.Equal(kept, want) {
		t.Errorf("the sizes per count of devices are %v, want %v", kept, want)
	}
}
