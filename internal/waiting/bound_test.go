package waiting

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/berth/berth/fleet"
)

// The sizes here share classes: 33 to 40 CPU all round down to the same. No waiter that fits may be left
// Blocked, and none may be tried while no node has room for four fifths of one of its replicas.
func TestTheBoundAgreesWithLookingAtEveryWaiter(t *testing.T) {
	names := []string{"a", "b", "c"}
	for seed := range uint64(300) {
		random, w := rand.New(rand.NewPCG(seed, 0)), newWorld()
		actors := map[string]actor{}
		for i := range 60 {
			var s step
			someone := fmt.Sprint("w", random.IntN(i+1))
			switch random.IntN(6) {
			case 0, 1:
				a := actor{Name: fmt.Sprint("w", i), CPU: 28 + random.IntN(14), Replicas: 1 + random.Int32N(3), Priority: random.Int32N(2)}
				if random.IntN(3) == 0 {
					a.Helper = 1 + random.IntN(45)
				}
				actors[a.Name], s.Wait = a, []actor{a}
			case 2, 3:
				report := &fleet.Report{}
				for n := range 1 + random.IntN(3) {
					capacity := actor{CPU: 25 + random.IntN(60)}.workload().Components[0].Requests
					report.Nodes = append(report.Nodes, fleet.Node{Name: fmt.Sprint(n), Allocatable: capacity})
				}
				s.Targets = map[string]*fleet.Report{names[random.IntN(len(names))]: report}
			case 4:
				s.Release = []string{someone}
			case 5:
				s.Leave = []string{someone}
			}
			w.run(t.Context(), s)

			for name := range w.waiters {
				if mostOnOneTarget(w.snapshot, actors[name]) >= actors[name].Replicas {
					t.Fatalf("seed %d, step %d: %+v fits, and still waits", seed, i, actors[name])
				}
			}
			for _, name := range w.tried {
				smaller := actor{CPU: actors[name].CPU * 4 / 5}
				if w.waiters[name] != nil && len(w.tried) == 1 && mostOnOneTarget(w.snapshot, smaller) == 0 {
					t.Fatalf("seed %d, step %d: %+v was tried, although nothing near its size fits", seed, i, actors[name])
				}
			}
		}
	}
}

func mostOnOneTarget(snapshot *fleet.Snapshot, a actor) (replicas int32) {
	for _, t := range snapshot.Targets() {
		replicas = max(replicas, snapshot.Ask(a.workload(), false).Room(t).Total())
	}
	return replicas
}

func TestAReleaseReadsNoWaiterOfAClassThatItCannotHelp(t *testing.T) {
	w := newWorld()
	capacity := actor{CPU: 100}.workload().Components[0].Requests
	first := step{Targets: map[string]*fleet.Report{"a": {Allocatable: capacity}}, Hold: []actor{{Name: "small", Targets: []string{"a"}}}}
	for i := range 100 {
		first.Wait = append(first.Wait, actor{Name: fmt.Sprint("too-large-", i), CPU: 1000 + i}, actor{Name: fmt.Sprint("too-many-", i), CPU: 1 + i, Replicas: 1000})
	}
	w.run(t.Context(), first)
	w.run(t.Context(), step{Release: []string{"small"}})

	if len(w.loop.active) > 0 {
		t.Errorf("%d waiters are read at every change", len(w.loop.active))
	}
	for _, d := range w.loop.bound.demands {
		if d.gainedWhenListed > 0 {
			t.Errorf("the freed target was measured for %s", d.cost)
		}
	}
}

func TestAReleaseReadsNoWaiterOfAClassThatNoNodeCanTake(t *testing.T) {
	for _, preempts := range []bool{false, true} {
		w, report := newWorld(), &fleet.Report{}
		for n := range 20 {
			report.Nodes = append(report.Nodes, fleet.Node{Name: fmt.Sprint(n), Allocatable: actor{CPU: 4}.workload().Components[0].Requests})
		}
		first := step{Targets: map[string]*fleet.Report{"a": report}, Hold: []actor{{Name: "small", Targets: []string{"a"}}}}
		for i := range 50 {
			first.Wait = append(first.Wait, actor{Name: fmt.Sprint("too-large-", i), CPU: 5 + i, Priority: int32(i % 3), Preempts: preempts})
		}
		w.run(t.Context(), first)
		w.run(t.Context(), step{Release: []string{"small"}})

		if len(w.loop.active) > 0 {
			t.Errorf("with preempts=%t, %d waiters were read", preempts, len(w.loop.active))
		}
	}
}

// Those counts take a look at every pod, and holds do not change them.
func TestTheNodesAreCountedOnceForPreemptorsWhileTheReportStands(t *testing.T) {
	w, capacity := newWorld(), actor{CPU: 4}.workload().Components[0].Requests
	w.run(t.Context(), step{
		Targets: map[string]*fleet.Report{"a": {Nodes: []fleet.Node{{Name: "1", Allocatable: capacity}, {Name: "2", Allocatable: capacity}}}},
		Hold:    []actor{{Name: "small", Targets: []string{"a"}}},
		Wait:    []actor{{Name: "too-large", CPU: 5, Priority: 10, Preempts: true}},
	})
	before := w.loop.bound.targets["a"].countsAfterEvictions
	w.run(t.Context(), step{Release: []string{"small"}})

	if before == nil || w.loop.bound.targets["a"].countsAfterEvictions != before {
		t.Error("the counts did not outlast a release")
	}
}
