package policy

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth/berth/fleet"
)

var schedulings = map[fleet.Division]*fleet.ReplicaScheduling{
	fleet.Aggregated:      {Preference: "Aggregated"},
	fleet.Duplicated:      {Type: "Duplicated"},
	fleet.ByDynamicWeight: {WeightPreference: &fleet.WeightPreference{DynamicWeight: "AvailableReplicas"}},
	fleet.ByStaticWeight: {WeightPreference: &fleet.WeightPreference{StaticWeightList: []fleet.StaticWeight{
		{Weight: 1}, {TargetCluster: named("0", "3"), Weight: 4}, {TargetCluster: named("1", "3"), Weight: 2},
	}}},
}

func named(names ...string) fleet.ClusterAffinity { return fleet.ClusterAffinity{ClusterNames: names} }

// placing has the plugins that shape a placement, and scores that vary with room.
func placing() *Profile {
	return profileOf(clusterAffinity{}, spreadProperties(), Capacity(), Quota(), LeastAllocated(), AvailableReplicas(), locality{})
}

func locate(t *rapid.T, r *fleet.Report) *fleet.Report {
	name := rapid.SampledFrom([]string{"a", "b", "c", "d"})
	r.Region, r.Provider, r.Labels = name.Draw(t, "region"), name.Draw(t, "provider"), map[string]string{"rack": name.Draw(t, "rack")}
	r.Zones = rapid.SliceOfN(name, 1, 2).Draw(t, "zones")
	return r
}

func drawReport(t *rapid.T) *fleet.Report {
	cpu := func(most int) fleet.Resources {
		return res(fmt.Sprint("cpu=", most-rapid.IntRange(0, most).Draw(t, "cpu")))
	}
	r := &fleet.Report{Allocatable: cpu(24)}
	switch rapid.IntRange(0, 4).Draw(t, "form") {
	case 2:
		r = &fleet.Report{Nodes: []fleet.Node{{Name: "1", Allocatable: cpu(9)}, {Name: "2", Allocatable: cpu(9)}}}
	case 3:
		r.Models = []fleet.Model{{Nodes: 2, Free: cpu(3)}, {Nodes: 1, Free: cpu(9)}}
	case 4:
		r.Quotas = []fleet.Quota{{Namespace: "ml", Hard: cpu(12)}}
	}
	if rapid.IntRange(0, 2).Draw(t, "elastic") == 2 {
		r.Headroom = cpu(12)
	}
	return locate(t, r)
}

// trial is a workload in a random fleet, where it may have been placed before at another size.
type trial struct {
	profile  *Profile
	reports  reports
	workload fleet.Workload
	standing *fleet.Reservation
}

func drawTrial(t *rapid.T) *trial {
	tr := &trial{profile: placing(), reports: reports{}}
	if rapid.Bool().Draw(t, "roomiest") {
		tr.profile = profileOf(clusterAffinity{}, Capacity(), Quota(), locality{}).PreferringRoom()
	}
	for i := range 6 - rapid.IntRange(0, 5).Draw(t, "absent") {
		tr.reports[fmt.Sprint(i)] = drawReport(t)
	}
	replicas := rapid.Int32Range(0, 24)
	w := workload("w", replicas.Draw(t, "before"), rapid.SampledFrom([]string{"cpu=1", "cpu=2"}).Draw(t, "requests"))
	w.Resource.UID = rapid.SampledFrom([]string{"a", "b"}).Draw(t, "uid")
	w.Placement.ReplicaScheduling = schedulings[rapid.SampledFrom(slices.Sorted(maps.Keys(schedulings))).Draw(t, "division")]
	switch rapid.IntRange(0, 5).Draw(t, "shape") {
	case 4:
		w.Components = append(w.Components, fleet.Component{Replicas: 2, Requests: res("cpu=1")})
	case 5:
		w.Components, w.Replicas, replicas = nil, 0, rapid.Just[int32](0)
	}
	if rapid.IntRange(0, 2).Draw(t, "spread") == 2 {
		w.Placement.SpreadConstraints = drawSpread(t)
	}
	if rapid.IntRange(0, 2).Draw(t, "terms") == 2 {
		w.Placement.ClusterAffinities = []fleet.AffinityTerm{
			{
				NamedAffinity:      fleet.NamedAffinity{AffinityName: "first", ClusterAffinity: named("0", "1")},
				OverflowAffinities: []fleet.NamedAffinity{{ClusterAffinity: named("2")}},
			},
			{NamedAffinity: fleet.NamedAffinity{AffinityName: "second", ClusterAffinity: named("2", "3", "4", "5")}},
		}
	}
	tr.workload = *w
	if c, before := tr.place(); before.Refusal == "" && rapid.IntRange(0, 3).Draw(t, "first") < 3 {
		tr.standing = c.Ask.Reserve(before.Assignments, time.Time{}, time.Time{})
		tr.standing.Workload.Term = before.Term
		tr.reports[fmt.Sprint(rapid.IntRange(0, 5).Draw(t, "changed"))] = drawReport(t)
		if rapid.IntRange(0, 3).Draw(t, "fresh") == 3 {
			tr.workload.Rescheduling.TriggeredAt = time.Unix(1, 0)
		}
	}
	tr.workload.Replicas = replicas.Draw(t, "after")
	return tr
}

func (tr *trial) snapshot() *fleet.Snapshot {
	draft := tr.reports.snapshot().Edit()
	if tr.standing != nil {
		draft.Put(tr.standing)
	}
	return draft.Snapshot()
}

func (tr *trial) place() (*Cycle, Placement) {
	c := cycleOf(tr.snapshot(), &tr.workload)
	return c, must(tr.profile.Place(c))
}

func (tr *trial) check(assignments []fleet.Assignment) error {
	s := tr.snapshot()
	return s.Check(s.Ask(&tr.workload, false).Reserve(assignments, time.Time{}, time.Time{}))
}

func (tr *trial) unconstrained() bool {
	return tr.workload.Placement.ClusterAffinities == nil && tr.workload.Placement.SpreadConstraints == nil
}

func replicasOf(assignments []fleet.Assignment) (by map[string]int32, sum int32) {
	by = map[string]int32{}
	for _, a := range assignments {
		by[a.Target], sum = a.Replicas, sum+a.Replicas
	}
	return by, sum
}

func TestReplicasAddUpAndFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tr := drawTrial(t)
		c, placement := tr.place()
		wanted, duplicated := tr.workload.Replicas, c.division() == fleet.Duplicated
		if placement.Refusal != "" {
			var room int32
			for _, candidate := range c.Candidates {
				room += min(wanted, candidate.Room.Total())
			}
			if len(placement.Assignments) > 0 || tr.unconstrained() && !duplicated && room >= wanted {
				t.Fatalf("%d replicas on room for %d: %+v", wanted, room, placement)
			}
			return
		}
		if err := tr.check(placement.Assignments); err != nil {
			t.Fatalf("%v does not fit: %v", placement.Assignments, err)
		}
		by, sum := replicasOf(placement.Assignments)
		wantEqual(t, len(by), len(placement.Assignments))
		wantEqual(t, len(by) > 0, wanted > 0 || tr.workload.HasNoReplicas())
		if !duplicated {
			wantEqual(t, sum, wanted)
			return
		}
		for _, replicas := range by {
			wantEqual(t, replicas, wanted)
		}
	})
}

func TestInputOrderDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tr := drawTrial(t)
		_, want := tr.place()
		for _, r := range tr.reports { // a map, so the order of the targets changes too
			slices.Reverse(r.Zones)
			slices.Reverse(r.Nodes)
		}
		p := &tr.workload.Placement
		p.SpreadConstraints = rapid.Permutation(p.SpreadConstraints).Draw(t, "constraints")
		if p.Division() == fleet.ByStaticWeight {
			weights := rapid.Permutation(p.ReplicaScheduling.WeightPreference.StaticWeightList).Draw(t, "weights")
			p.ReplicaScheduling = &fleet.ReplicaScheduling{WeightPreference: &fleet.WeightPreference{StaticWeightList: weights}}
		}
		_, got := tr.place()
		wantEqual(t, got.Assignments, want.Assignments)
	})
}

// Ordered affinities are left out: as in Karmada, replicas return from an overflow when they can.
func TestScaleUpTakesNoReplicaFromASelectedTarget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tr := drawTrial(t)
		w := &tr.workload
		if tr.standing == nil || w.HasNoReplicas() {
			return
		}
		had, sum := replicasOf(tr.standing.Assignments)
		w.Placement.ReplicaScheduling = schedulings[rapid.SampledFrom([]fleet.Division{fleet.Aggregated, fleet.ByDynamicWeight}).Draw(t, "now")]
		w.Replicas, w.Placement.ClusterAffinities, w.Rescheduling = sum+w.Replicas/2, nil, fleet.Rescheduling{}
		c, placement := tr.place()
		if placement.Refusal != "" {
			return
		}
		options, _ := c.optionsIn(&affinityTerm{}, assumptions{}, false)
		selected, _ := c.selectAmong(options)
		if roomOf(selected) < int64(w.Replicas) {
			options, _ = c.optionsIn(&affinityTerm{}, assumptions{}, true)
			selected, _ = c.selectAmong(options)
		}
		has, _ := replicasOf(placement.Assignments)
		for _, o := range selected {
			if name := o.Target.Name(); has[name] < had[name] {
				t.Fatalf("from %v to %v", had, has)
			}
		}
	})
}

func TestDuplicatedNeverDropsATargetForLackOfRoom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tr := drawTrial(t)
		tr.workload.Placement = fleet.Placement{ReplicaScheduling: schedulings[fleet.Duplicated]}
		c, placement := tr.place()
		has, _ := replicasOf(placement.Assignments)
		for _, candidate := range c.Candidates {
			name, room := candidate.Target.Name(), candidate.Room
			if _, placed := has[name]; placed || placement.Refusal != "" || tr.workload.Replicas == 0 {
				continue
			}
			isNamed := slices.ContainsFunc(append(c.Rejected(), placement.LeftOut...), func(r Rejection) bool { return r.Target == name })
			if room.Has > 0 || room.Total() >= tr.workload.Replicas || !isNamed {
				t.Fatalf("%s, with %+v, is missing from %+v", name, room, placement)
			}
		}
	})
}

func TestHeadroomIsUsedOnlyAfterRealRoom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tr := drawTrial(t)
		tr.standing = nil
		c, placement := tr.place()
		for _, r := range tr.reports {
			r.Headroom = fleet.Resources{}
		}
		firm, without := tr.place()
		if without.Refusal == "" {
			gains := c.division() == fleet.Duplicated && len(placement.Assignments) > len(without.Assignments)
			if err := tr.check(placement.Assignments); placement.Refusal != "" || err != nil && !gains {
				t.Fatalf("got %+v (%v), where %v needs no headroom", placement, err, without.Assignments)
			}
		} else if placement.Refusal == "" && tr.unconstrained() && c.division() != fleet.Duplicated {
			has, _ := replicasOf(placement.Assignments)
			for _, candidate := range firm.Candidates {
				if has[candidate.Target.Name()] < candidate.Room.Total() {
					t.Fatalf("%v leaves real room on %s", has, candidate.Target.Name())
				}
			}
		}
	})
}
