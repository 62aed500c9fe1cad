package waiting

import (
	"reflect"
	"slices"

	"github.com/berth/berth/fleet"
)

// A cluster's totals promise too much to a pod, which needs its room on one node that it may use. Twenty nodes with
// 4 CPU free each have 80 in all, and no room for a pod of 5. Free nodes are of no use either to a pod that selects a full pool.
// Thousands of such waiters would be tried after every release. So a target of several nodes is also judged by its nodes, in two steps.
// After a change, the waiters of about one size (a [sizeClass]) are passed over if they need more of some resource than any node has left.
// Before a try, the nodes are counted one by one,
// under the waiter's node rules. Waiters of one size class and the same rules share that count.

// maxKeptCounts bounds the counts that are kept for a target whose report stands while waiters come and go.
const maxKeptCounts = 10_000

// podDemand is what one component of a waiter asks of the nodes.
type podDemand struct {
	// cost is that of one pod. key and newcomer have the pod's node rules, and its requests rounded down as for a size class.
	cost fleet.Resources
	key  podDemandKey
	// newcomer asks for such pods, and has nothing anywhere.
	newcomer *fleet.Ask
	// perReplica is how many pods of a replica need at least that room on those nodes. For a leader of 6 CPU
	// with two workers of 7, it is 3 in the leader's demand and 2 in the workers'.
	perReplica int64
}

type podDemandKey struct {
	fingerprint string
	priority    int32
}

// nodeCounts is what has been worked out about the nodes of a target.
type nodeCounts struct {
	pods map[podDemandKey]int64
	// largest has the results of largestNodeRoom.
	largest map[int32]fleet.Resources
	// cleared is the target as clearedFor returned it for clearedPriority. Only one is kept, since it is as large
	// as the report, and waiters are tried in order of priority.
	cleared         *fleet.Target
	clearedPriority int32
}

// someNodeCouldTake reports whether a replica might find a node on one of the targets that have just loosened for the class.
func (c *sizeClass) someNodeCouldTake() bool {
	isOnePod := c.cost.Get(fleet.Pods) == 1
	return !isOnePod || slices.ContainsFunc(c.loosened, func(room *reclaimable) bool {
		return !room.canCountNodes(c.key.priority) || room.largestNodeRoom(c.key.priority).Covers(c.cost)
	})
}

// nodesCouldTake reports whether the nodes of some targets could take so many of a waiter's replicas.
func (b *bound) nodesCouldTake(targets []*fleet.Target, s *status, needed int64) bool {
	// Slots are all laid again when one is added. First-fit can then find room that a count does not.
	if s.Advance {
		return true
	}
	var total int64
	for _, t := range targets {
		room := b.roomOf(t)
		replicas := room.replicasOf(s.demand)
		if replicas > 0 && room.canCountNodes(s.demand.key.priority) {
			replicas = min(replicas, room.replicasOnNodes(s.podDemands()))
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

// podDemands returns a demand for each of the waiter's components that has pods.
func (s *status) podDemands() []*podDemand {
	if s.pods != nil {
		return s.pods
	}
	components, shares := s.Workload.Components, s.Workload.Shares(1)
	for i, c := range components {
		if c.Replicas == 0 {
			continue
		}
		rounded := &fleet.Workload{Components: []fleet.Component{{Replicas: 1, Requests: roundedDown(c.Requests), NodeRules: c.NodeRules}}}
		pod := &podDemand{cost: shares[i].Cost, key: podDemandKey{rounded.Fingerprint(), s.demand.key.priority}, newcomer: emptyFleet.Ask(rounded, false)}
		for _, other := range components {
			if other.Requests.Covers(rounded.Components[0].Requests) && reflect.DeepEqual(other.NodeRules, c.NodeRules) {
				pod.perReplica += int64(other.Replicas)
			}
		}
		s.pods = append(s.pods, pod)
	}
	return s.pods
}

// replicasOnNodes returns how many replicas the nodes could take at most.
func (r *reclaimable) replicasOnNodes(pods []*podDemand) int64 {
	replicas := int64(fleet.Unlimited)
	for _, pod := range pods {
		if !r.largestNodeRoom(pod.key.priority).Covers(pod.cost) {
			return 0
		}
		replicas = min(replicas, r.podsOnNodes(pod)/pod.perReplica)
	}
	return replicas
}

// podsOnNodes returns how many such pods the nodes could take at most.
func (r *reclaimable) podsOnNodes(pod *podDemand) int64 {
	counts := r.nodeCountsFor(pod.key.priority)
	if _, known := counts.pods[pod.key]; !known {
		counts.pods[pod.key] = int64(pod.newcomer.Room(r.nodesFor(pod.key.priority)).Capacity)
	}
	return counts.pods[pod.key]
}

// largestNodeRoom returns, for each resource, the most that a waiter of some priority could get on any one node.
func (r *reclaimable) largestNodeRoom(priority int32) fleet.Resources {
	counts := r.nodeCountsFor(priority)
	largest, known := counts.largest[priority]
	if known {
		return largest
	}
	for _, room := range r.nodesFor(priority).RoomByNode() {
		if !largest.Covers(room) {
			largest = largest.Max(room)
		}
	}
	counts.largest[priority] = largest
	return largest
}

// nodeCountsFor returns the counts that waiters of some priority share. Those that do not preempt have the priority neverPreempts.
func (r *reclaimable) nodeCountsFor(priority int32) *nodeCounts {
	if priority == neverPreempts {
		r.countsAsIs = keptOrNew(r.countsAsIs)
		return r.countsAsIs
	}
	r.countsAfterEvictions = keptOrNew(r.countsAfterEvictions)
	return r.countsAfterEvictions
}

// keptOrNew returns the counts, or empty ones if there are none yet or too many to keep.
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
		counts.cleared, counts.clearedPriority = r.clearedFor(priority), priority
	}
	return counts.cleared
}

// clearedFor returns a target with the same nodes, and with only the pods that stay and that a preemptor of some priority cannot evict.
// It leaves out the holds and all other usage, since those can move to another node or leave with a victim.
func (r *reclaimable) clearedFor(priority int32) *fleet.Target {
	report := r.target.Report()
	cleared := &fleet.Report{Headroom: report.Headroom, Nodes: slices.Clone(report.Nodes)}
	for i := range cleared.Nodes {
		cleared.Nodes[i].Used = fleet.Resources{}
	}
	for _, running := range report.Running {
		if running.Priority >= priority && !running.Terminating && !r.isVictim(running.ID) {
			cleared.Running = append(cleared.Running, running)
		}
	}
	const name = "cleared"
	draft := emptyFleet.Edit()
	draft.SetReport(name, cleared)
	return draft.Snapshot().Target(name)
}
