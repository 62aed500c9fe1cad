package waiting

import (
	"slices"

	"github.com/berth/berth/fleet"
)

// A cluster's totals promise too much to a pod, which needs its room on one node that it may use. Twenty nodes with
// 4 CPU free each have 80 in all, and no room for a pod of 5. Free nodes are of no use either to a pod that selects a full pool.
// Thousands of such waiters would be tried after every release. So a target of several nodes is also judged by its nodes, in two steps.
// After a change, a size class is passed over if no node has that much of some resource. Before a try, the nodes are counted one by one,
// under the waiter's node rules. Waiters of one size class and the same rules share that count.

// maxKeptCounts bounds the counts that are kept for a target whose report stands while waiters come and go.
const maxKeptCounts = 10_000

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

// nodeCounts is what has been worked out about the nodes of a target.
type nodeCounts struct {
	pods map[podDemandKey]int64
	// largest has the result of [fleet.Target.LargestNodeRoom] for each priority.
	largest map[int32]fleet.Resources
	// cleared is the target as clearedFor returned it for clearedPriority. Only one is kept, since it is as large
	// as the report, and waiters are tried in order of priority.
	cleared         *fleet.Target
	clearedPriority int32
}

// someNodeCouldTake reports whether a replica might find a node on one of the targets that have just loosened for the class.
func (c *sizeClass) someNodeCouldTake() bool {
	return !c.isOnePod() || slices.ContainsFunc(c.loosened, func(room *reclaimable) bool {
		return !room.canCountNodes(c.key.priority) || room.largestNodeRoom(c.key.priority).Covers(c.cost)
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
	counts := r.nodeCountsFor(pod.key.priority)
	if _, known := counts.pods[pod.key]; !known {
		counts.pods[pod.key] = int64(pod.newcomer.Room(r.nodesFor(pod.key.priority)).Capacity)
	}
	return counts.pods[pod.key]
}

func (r *reclaimable) largestNodeRoom(priority int32) fleet.Resources {
	counts := r.nodeCountsFor(priority)
	if _, known := counts.largest[priority]; !known {
		counts.largest[priority] = r.nodesFor(priority).LargestNodeRoom()
	}
	return counts.largest[priority]
}

func (r *reclaimable) nodeCountsFor(priority int32) *nodeCounts {
	if priority == neverPreempts {
		r.freeNodes = keptOrNew(r.freeNodes)
		return r.freeNodes
	}
	r.clearedNodes = keptOrNew(r.clearedNodes)
	return r.clearedNodes
}

func keptOrNew(counts *nodeCounts) *nodeCounts {
	if counts != nil && len(counts.pods)+len(counts.largest) <= maxKeptCounts {
		return counts
	}
	return &nodeCounts{pods: map[podDemandKey]int64{}, largest: map[int32]fleet.Resources{}}
}

// nodesFor returns a target whose nodes have all the room that a waiter of some priority could get.
func (r *reclaimable) nodesFor(priority int32) *fleet.Target {
	if priority == neverPreempts {
		return r.target
	}
	counts := r.nodeCountsFor(priority)
	if counts.cleared == nil || counts.clearedPriority != priority {
		counts.cleared, counts.clearedPriority = clearedFor(r.target.Report(), priority), priority
	}
	return counts.cleared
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
