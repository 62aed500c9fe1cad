package recheck

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// suspects are the victims that a change is likely to have made needless. To try a victim takes a look at every pod
// of its target, so for 800 victims on one cluster it matters which come first.
//
// A victim is a suspect if its node has more room than the earlier plan counted on, or if its target can take more replicas
// than it is assigned. Say that a pod ends on n1, so that a replica fits there. The target has one replica in excess, and
// the first victim that is tried, on n7, is given back. No replica fits on n7 now, so the other victims there are suspects.
type suspects struct {
	nodes sets.Set[targetNode]
	// excess is the replicas that each target can take beyond those that it is assigned.
	excess map[string]int32
	// nodesOf has the nodes of each victim.
	nodesOf map[victimOnTarget][]targetNode
}

// targetNode is a node of a target. A target that does not span nodes counts as one node without a name.
type targetNode struct{ target, node string }

type victimOnTarget struct {
	fleet.ID
	target string
}

func (s suspects) include(v fleet.Victim) bool {
	return s.excess[v.Target] > 0 || slices.ContainsFunc(s.nodesOf[victimOnTarget{v.ID, v.Target}], s.nodes.Has)
}

func (s suspects) addNodesOf(v fleet.Victim) {
	s.nodes.Insert(s.nodesOf[victimOnTarget{v.ID, v.Target}]...)
}

// findSuspects compares the room that the victims leave on the candidates' targets with what an earlier plan's left.
func (s *sparing) findSuspects(earlier Preemption, candidates []fleet.Victim) suspects {
	found := suspects{nodes: sets.New[targetNode](), excess: map[string]int32{}, nodesOf: map[victimOnTarget][]targetNode{}}
	earlierBase := Future(earlier.Then, s.Workload.ID, policy.Proposal{Assignments: earlier.Assignments})
	earlierVictims := map[string][]fleet.Victim{}
	for _, v := range earlier.Victims {
		earlierVictims[v.Target] = append(earlierVictims[v.Target], v)
	}
	affected := affectedBy(s.Then, candidates)
	for name := range affected.targets {
		t := s.base.Target(name)
		for _, tenant := range affected.on(t) {
			victim := victimOnTarget{tenant.ID, name}
			found.nodesOf[victim] = append(found.nodesOf[victim], nodesOf(tenant, t)...)
		}
		vacated := s.vacated(name)
		found.excess[name] = s.excessOn(vacated)
		var countedOn map[string]fleet.Resources
		if was := earlierBase.Target(name); was != nil {
			countedOn = roomByNode(was.Without(earlierVictims[name]))
		}
		for node, room := range roomByNode(vacated) {
			if !countedOn[node].Covers(room) {
				found.nodes.Insert(targetNode{name, node})
			}
		}
	}
	return found
}

func nodesOf(tenant fleet.Tenant, t *fleet.Target) (nodes []targetNode) {
	if !t.SpansNodes() {
		return []targetNode{{target: t.Name()}}
	}
	for _, stake := range tenant.Stakes {
		nodes = append(nodes, targetNode{t.Name(), stake.Node})
	}
	return nodes
}

func roomByNode(t *fleet.Target) map[string]fleet.Resources {
	if !t.SpansNodes() {
		return map[string]fleet.Resources{"": t.Free()}
	}
	return maps.Collect(t.RoomByNode())
}
