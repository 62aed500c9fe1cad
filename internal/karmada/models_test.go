package karmada

import (
	"testing"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
)

func cpus(n int64) fleet.Resources { return fleet.Resources{}.With(fleet.CPU, n*1000) }

func TestModelsHideRoomThatTheyRoundDown(t *testing.T) {
	s := newStory(t)
	s.summaries["c1"] = &fleet.Report{Models: []fleet.Model{{Nodes: 2, Free: cpus(2)}}}
	for cpu, want := range map[int]bool{2: false, 3: true} {
		b := bindingWith(t, "Deployment", 1, cpu, `"clusters": []`, "")
		if got := s.modelsHideRoom(b, []fleet.Assignment{{Target: "c1", Replicas: 2}}); got != want {
			t.Errorf("the models hide the room for 2 pods of %d CPU: %t, want %t", cpu, got, want)
		}
	}
}

func TestWithoutNodesOnlyRoomInLargeEnoughPiecesCounts(t *testing.T) {
	for _, row := range []struct {
		name                                        string
		free, victimCPU, evicted, podCPU, podsAsked int32
		scattered                                   bool
	}{
		{"pods of the same size", 0, 1, 4, 1, 4, false},
		{"larger victims", 0, 3, 2, 1, 6, false},
		{"smaller victims", 0, 1, 6, 3, 2, true},
		{"so many small victims that some node has room", 0, 1, 9, 3, 1, false},
		{"free room that the models do not show", 2, 1, 2, 1, 4, true},
		{"enough victims without that room", 2, 1, 4, 1, 4, false},
	} {
		t.Run(row.name, func(t *testing.T) {
			victim := fleet.ID{Name: "victim"}
			draft := fleet.NewSnapshot().Edit()
			running := (12 - row.free) / row.victimCPU
			draft.SetReport("c1", &fleet.Report{
				Allocatable: cpus(12), Models: []fleet.Model{{Nodes: 3, Free: cpus(0)}},
				Running: []*fleet.Running{{ID: victim, Replicas: running, Requests: cpus(int64(row.victimCPU))}},
			})
			snapshot := draft.Snapshot()
			scattered := scatteredRoom(snapshot, bindingWith(t, "Deployment", 1, int(row.podCPU), `"clusters": []`, ""), engine.Decision{
				Assignments: []fleet.Assignment{{Target: "c1", Replicas: row.podsAsked}},
				Victims:     []fleet.Victim{{ID: victim, Fate: fleet.Evict, Target: "c1", Replicas: row.evicted, Keep: running - row.evicted}},
			})
			if got := !scattered.IsZero(); got != row.scattered {
				t.Errorf("the room may be scattered: %t, want %t", got, row.scattered)
			}
			if left := withoutScatteredRoom(snapshot, scattered).Target("c1").FreeOf(fleet.CPU); row.scattered && left > 0 {
				t.Errorf("%dm CPU are still counted on", left)
			}
		})
	}
}
