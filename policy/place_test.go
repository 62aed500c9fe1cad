package policy

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth/berth/fleet"
)

func TestAggregatedDivisionKeepsItsInvariants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.Int32Range(0, 8), 1, 5).Draw(t, "sizes")
		w, scaling := workload("w", rapid.Int32Range(0, 25).Draw(t, "replicas"), "cpu=1"), rapid.Bool().Draw(t, "scaling")
		all := reports{}
		var room, had int32
		var standing []fleet.Assignment
		for i, size := range sizes {
			all[fmt.Sprint(i)], room = totals(fmt.Sprint("cpu=", size), ""), room+size
			if has := rapid.Int32Range(0, size).Draw(t, "has"); scaling && has > 0 {
				standing, had = append(standing, fleet.Assignment{Target: fmt.Sprint(i), Replicas: has}), had+has
			}
		}
		s := all.snapshot()
		if had > 0 {
			s = holding(s, w, false, standing...)
		}

		c := cycleOf(s, w)
		placement := must(everyPlugin(Capacity()).Place(c))
		if refused := placement.Refusal != ""; refused != (w.Replicas > room) || refused && len(placement.Assignments) > 0 {
			t.Fatalf("%d replicas on room for %d: %+v", w.Replicas, room, placement)
		} else if refused {
			return
		}

		r := c.Ask.Reserve(placement.Assignments, time.Time{}, time.Time{})
		if err := s.Check(r); err != nil {
			t.Fatalf("%v does not fit: %v", r.Assignments, err)
		}
		var sum int32
		for _, a := range r.Assignments {
			sum += a.Replicas
		}
		if sum != w.Replicas {
			t.Fatalf("%v does not add up to %d", r.Assignments, w.Replicas)
		}
		for _, was := range standing {
			if is := r.On(was.Target); w.Replicas >= had && (is == nil || is.Replicas < was.Replicas) {
				t.Fatalf("a scale-up from %v to %v takes replicas away", standing, r.Assignments)
			}
		}
		if fewest := fewestTargets(sizes, w.Replicas); had == 0 && len(r.Assignments) != fewest {
			t.Fatalf("%v, where %d targets would do", r.Assignments, fewest)
		}
	})
}

func fewestTargets(sizes []int32, replicas int32) (count int) {
	for _, size := range slices.Backward(slices.Sorted(slices.Values(sizes))) {
		if replicas > 0 {
			replicas, count = replicas-size, count+1
		}
	}
	return count
}

func TestDynamicWeightNeedsNoRanking(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all, w := reports{}, workload("w", rapid.Int32Range(0, 40).Draw(t, "replicas"), "cpu=1")
		w.Placement.ReplicaScheduling = &fleet.ReplicaScheduling{WeightPreference: &fleet.WeightPreference{DynamicWeight: "AvailableReplicas"}}
		for i, size := range rapid.SliceOfN(rapid.Int32Range(0, 8), 1, 20).Draw(t, "sizes") {
			all[fmt.Sprint(i)] = totals(fmt.Sprint("cpu=", size), "")
			w.Assigned = append(w.Assigned, fleet.Assignment{Target: fmt.Sprint(i), Replicas: rapid.Int32Range(0, 2).Draw(t, "has")})
		}
		c := cycleOf(all.snapshot(), w)
		unranked := must(everyPlugin(Capacity()).Place(c))
		options, _ := c.optionsIn(&affinityTerm{}, assumptions{}, false)
		slices.SortFunc(options, compareOptions)
		wantEqual(t, unranked.Assignments, c.divide(options).Assignments)
	})
}
