package policy

import (
	"errors"
	"fmt"
	"testing"

	"github.com/berth/berth/fleet"
)

// checkpointsOf counts the checkpoints of a placement.
func checkpointsOf(all reports, w *fleet.Workload) (calls int) {
	s := all.snapshot()
	must(profileOf(Capacity()).Place(NewCycle(Input{Snapshot: s, Workload: w, Targets: s.Targets(), Checkpoint: func() error {
		calls++
		return nil
	}})))
	return calls
}

func TestCheckpointsFollowTheWork(t *testing.T) {
	plain, multiNode := reports{}, reports{}
	for i := range 640 {
		r := totals("cpu=4", "")
		r.Region, r.Zones = fmt.Sprint(i%50), []string{fmt.Sprint(i % 150)}
		plain[fmt.Sprint(i)] = r
		multiNode[fmt.Sprint(i)] = &fleet.Report{Nodes: []fleet.Node{{Name: "a", Allocatable: res("cpu=2")}, {Name: "b", Allocatable: res("cpu=2")}}}
	}
	regions := fleet.SpreadConstraint{SpreadByField: fleet.FieldRegion, MinGroups: 10, MaxGroups: 25}
	for _, c := range []struct {
		name        string
		targets     reports
		spread      []fleet.SpreadConstraint
		least, most int
	}{
		{"few for plain targets", plain, nil, 20, 40},
		{"one for each target with nodes", multiNode, nil, 640, 700},
		{"in the choice of groups", plain, []fleet.SpreadConstraint{regions, {MinGroups: 300}}, 50, 20_000},
		{"in the spread search", plain, []fleet.SpreadConstraint{regions, {SpreadByField: fleet.FieldZone, MaxGroups: 5}}, 1000, 2000},
	} {
		w := workload("w", 1, "cpu=1")
		w.Placement.SpreadConstraints = c.spread
		if calls := checkpointsOf(c.targets, w); calls < c.least || calls > c.most {
			t.Errorf("%s: %d checkpoints, want %d to %d", c.name, calls, c.least, c.most)
		}
	}
}

// careless drops the error of its checkpoint, and proposes all the same.
type careless struct{}

func (careless) Name() string { return "careless" }

func (careless) PostFilter(c *Cycle) (*Proposal, error) {
	_ = c.Checkpoint()
	return &Proposal{Assignments: []fleet.Assignment{{Target: "a", Replicas: 1}}}, nil
}

func TestAStoppedCycleFailsEvenIfAPluginDropsTheError(t *testing.T) {
	c := simpleCycle()
	c.checkpoint = func() error { return errBroken }
	if proposal, err := profileOf(Capacity(), careless{}).PostFilter(c); !errors.Is(err, errBroken) || proposal.Assignments != nil {
		t.Errorf("got %+v, %v; want only the checkpoint's error", proposal, err)
	}
}
