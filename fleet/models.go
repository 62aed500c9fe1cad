package fleet

import (
	"math"
	"slices"
)

// maxModelNodes bounds what a report's counts can make berth allocate.
const maxModelNodes = 20_000

// addModels adds a stand-in node for each node that the resource models count. Stand-ins limit only
// the resources that their model lists, and accept any node rules. None has more free than the whole
// target.
func (s *reportState) addModels() {
	for _, model := range s.report.Models {
		n := node{Node: &Node{}, capacity: s.allocatable.asCapacity(), free: model.Free.withDefaults(s.free).Min(s.free)}
		for range min(int(model.Nodes), maxModelNodes-len(s.nodes)) {
			s.nodes, s.modelled = append(s.nodes, n), true
		}
	}
}

// withoutModels returns the state by totals alone, since resource models cannot say where evicted pods free room.
func (s *reportState) withoutModels() *reportState {
	if !s.modelled {
		return s
	}
	report := *s.report
	report.Models = nil
	return newReportState(&report).withCalendar(s.calendar)
}

// modelMisfit returns an error only if the models prove that a workload's new pods find no nodes.
//
// What a model's nodes have free is a lower bound. An empty node of 4 CPU and 14Gi falls in the grade
// from 1 CPU and 4Gi, because it is below the 16Gi of the next, which starts at 2 CPU. A division by
// room goes by that lower bound, as Karmada's does. Any other placement was not chosen by it, and is
// refused only by the upper bound: the node has less than 2 CPU or less than 16Gi. So it may take a pod
// of 2 CPU, and cannot take one of 2 CPU and 16Gi.
func (t *Target) modelMisfit(after *Target, spec *replicaSpec) *MisfitError {
	for _, c := range spec.components {
		most := t.state.mostPodsOnModels(c.cost)
		if after.outstanding.Get(Pods) <= most {
			continue
		}
		if excess := after.outstandingPodsOfAtLeast(c.cost) - max(most, t.outstandingPodsOfAtLeast(c.cost)); excess > 0 {
			return &MisfitError{t.name, LimitNodes, c.cost.Times(excess)}
		}
	}
	return nil
}

// modelsAllowAny is a cheap test that [Target.modelMisfit] objects to no number of replicas up to limit.
func (t *Target) modelsAllowAny(spec *replicaSpec, limit int32) bool {
	pods := add(t.outstanding.Get(Pods), multiply(spec.cost.Get(Pods), int64(limit)))
	return !slices.ContainsFunc(spec.components, func(c componentSpec) bool { return t.state.mostPodsOnModels(c.cost) < pods })
}

// mostPodsOnModels returns a number of pods of a cost that the modelled nodes, and the headroom, cannot exceed.
func (s *reportState) mostPodsOnModels(cost Resources) (most int64) {
	if s.withoutHeadroom != nil {
		most = s.report.Headroom.asCapacity().fitCount(cost)
	}
	for _, model := range s.report.Models {
		if model.Below.IsZero() {
			return math.MaxInt64
		}
		// It is not known which resource keeps a node in its grade, so the most generous one counts.
		var perNode int64
		for _, bound := range model.Below.amounts {
			need := cost.get(bound.key)
			if need == 0 {
				return math.MaxInt64
			}
			perNode = max(perNode, (bound.value-1)/need)
		}
		most = add(most, multiply(perNode, int64(model.Nodes)))
	}
	return most
}

// outstandingPodsOfAtLeast counts the held pods that take at least a cost each.
func (t *Target) outstandingPodsOfAtLeast(cost Resources) (count int64) {
	for h := range t.holds.all() {
		for _, p := range t.podsToLay(h) {
			if p.cost.Covers(cost) {
				count = add(count, p.count)
			}
		}
	}
	return count
}
