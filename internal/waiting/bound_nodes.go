package waiting

import (
	"slices"

	"github.com/berth/berth/fleet"
)

// A cluster's totals promise too much to a pod, which needs its room on one node that it may use. Twenty nodes with
// 4 CPU free each have 80 in all, and no room for a pod of 5. Free nodes are of no use either to a pod that selects a full pool.
// Thousands of such waiters would be tried after every release. So before a try, a target of several nodes is also
// counted node by node. That takes a look at each node, so waiters of one size class and the same node rules share the result.

// podDemand is a pod with its node rules, and with its requests rounded down as for its size class.
type podDemand struct {
	key podDemandKey
	// newcomer asks for such pods, and has nothing anywhere.
	newcomer *fleet.Ask
}

type podDemandKey struct {
	fingerprint string
	priority    int32
}

// nodeCounts is what has been worked out about the nodes of one version of a target.
type nodeCounts struct {
	pods map[podDemandKey]int64
	// cleared is the target as clearedFor returned it for clearedPriority. One is enough, since waiters come in order of priority.
	cleared         *fleet.Target
	clearedPriority int32
}

// nodesCouldTake reports whether the nodes of some targets could take so many of a waiter's replicas.
func (b *bound) nodesCouldTake(targets []*fleet.Target, s *status, needed int64) bool {
	// The pods of one replica can differ, and slots are all laid again when one is added. First-fit can then find room that a count does not.
	if s.demand.cost.Get(fleet.Pods) != 1 || s.Advance {
		return true
	}
	var total int64
	for _, t := range targets {
		room := b.roomOf(t)
		replicas := room.replicasOf(s.demand)
		if replicas > 0 && room.canCountNodes(s.demand.key.priority) {
			replicas = min(replicas, room.podsOnNodes(s.podDemand()))
		}
		total += replicas
		if total >= needed {
			return true
		}
	}
	return false
}

// canCountNodes leaves out a target whose nodes have resources that they do not list, and free room that a waiter may borrow from a promise.
func (r *reclaimable) canCountNodes(priority int32) bool {
	report := r.target.Report()
	return len(report.Nodes) > 1 && len(report.Uncounted) == 0 && (priority != neverPreempts || !r.target.HasPromises())
}

func (s *status) podDemand() *podDemand {
	if s.pod != nil {
		return s.pod
	}
	rounded := &fleet.Workload{Components: slices.Clone(s.Workload.Components)}
	for i := range rounded.Components {
		c := &rounded.Components[i]
		c.Name, c.Requests = "", roundedDown(c.Requests)
	}
	s.pod = &podDemand{podDemandKey{rounded.Fingerprint(), s.demand.key.priority}, emptyFleet.Ask(rounded, false)}
	return s.pod
}

// podsOnNodes returns how many such pods the nodes could take at most.
func (r *reclaimable) podsOnNodes(pod *podDemand) int64 {
	counts := &r.onNodes
	if known, found := counts.pods[pod.key]; found {
		return known
	}
	t := r.target
	if priority := pod.key.priority; priority != neverPreempts {
		if counts.cleared == nil || counts.clearedPriority != priority {
			counts.cleared, counts.clearedPriority = clearedFor(t.Report(), priority), priority
		}
		t = counts.cleared
	}
	if counts.pods == nil {
		counts.pods = map[podDemandKey]int64{}
	}
	counts.pods[pod.key] = int64(pod.newcomer.Room(t).Capacity)
	return counts.pods[pod.key]
}

// clearedFor returns a target with a report's nodes, and with only the pods that a preemptor of some priority cannot evict.
// It leaves out the holds and all other usage, since those can move to another node or leave with a victim.
func clearedFor(report *fleet.Report, priority int32) *fleet.Target {
	cleared := &fleet.Report{Headroom: report.Headroom, Nodes: slices.Clone(report.Nodes)}
	for i := range cleared.Nodes {
		cleared.Nodes[i].Used = fleet.Resources{}
	}
	for _, r := range report.Running {
		if r.Priority >= priority && !r.Terminating {
			cleared.Running = append(cleared.Running, r)
		}
	}
	const name = "cleared"
	draft := emptyFleet.Edit()
	draft.SetReport(name, cleared)
	return draft.Snapshot().Target(name)
}
