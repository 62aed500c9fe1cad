package waiting

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
)

// A cluster's totals promise too much to a pod, which needs its room on one node that it may use. Twenty nodes with
// 4 CPU free each have 80 in all, and no room for a pod of 5. Free nodes are of no use either to a pod that selects a full pool.
// Thousands of such waiters would be tried after every release. So a target of several nodes is also counted node by node, twice.
// After a change it is counted for each size class, with no node rules, and that spares a look at the class's waiters. Before a try it is
// counted with the waiter's own rules. Waiters of one size class and the same rules share that result, since it takes a look at each node.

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

// someNodeCouldTake reports whether a replica could find a node on one of the targets that have just loosened for the class.
func (c *sizeClass) someNodeCouldTake() bool {
	return !c.isOnePod() || slices.ContainsFunc(c.loosened, func(room *reclaimable) bool {
		return !room.canCountNodes(c.key.priority) || room.podsOnNodes(c.podDemand()) > 0
	})
}

func (d *demand) isOnePod() bool { return d.cost.Get(fleet.Pods) == 1 }

// nodesCouldTake reports whether the nodes of some targets could take so many of a waiter's replicas.
func (b *bound) nodesCouldTake(targets []*fleet.Target, s *status, needed int64) bool {
	// The pods of one replica can differ, and slots are all laid again when one is added. First-fit can then find room that a count does not.
	if !s.demand.isOnePod() || s.Advance {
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
	rounded := slices.Clone(s.Workload.Components)
	for i := range rounded {
		rounded[i].Name, rounded[i].Requests = "", roundedDown(rounded[i].Requests)
	}
	s.pod = newPodDemand(rounded, s.demand.key.priority)
	return s.pod
}

func (c *sizeClass) podDemand() *podDemand {
	if c.pod == nil {
		anyNode := fleet.NodeRules{Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}
		c.pod = newPodDemand([]fleet.Component{{Replicas: 1, Requests: c.cost, NodeRules: anyNode}}, c.key.priority)
	}
	return c.pod
}

func newPodDemand(components []fleet.Component, priority int32) *podDemand {
	w := &fleet.Workload{Components: components}
	return &podDemand{podDemandKey{w.Fingerprint(), priority}, emptyFleet.Ask(w, false)}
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
