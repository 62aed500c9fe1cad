package recheck

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
)

// suspects are the victims that a change is likely to have made needless. To try a victim takes a look at every pod
// of its target, so for 800 victims on one cluster it matters which come first.
//
// A victim is a suspect if the room on its node is not what the earlier plan counted on, or if its target has more replicas
// in excess than it had then. Say that a pod ends on n1, so that a replica fits there. The target has one in excess, and
// the first victim that is tried, on n7, is given back. No replica fits on n7 now, so the other victims there are suspects.
// They would be too if a new pod had taken the replica's room on n7.
type suspects struct {
	nodes sets.Set[targetNode]
	// excess is the replicas that each target can take beyond those that it is assigned. earlierExcess is that of the earlier plan.
	excess, earlierExcess map[string]int32
	victimNodes           map[victimOnTarget][]targetNode
}

// targetNode is a node of a target. A target that does not span nodes counts as one node without a name.
type targetNode struct{ target, node string }

type victimOnTarget struct {
	fleet.ID
	target string
}

func (s suspects) contains(v fleet.Victim) bool {
	return s.excess[v.Target] > s.earlierExcess[v.Target] || slices.ContainsFunc(s.victimNodes[victimOnTarget{v.ID, v.Target}], s.nodes.Has)
}

func (s suspects) addNodesOf(v fleet.Victim) {
	s.nodes.Insert(s.victimNodes[victimOnTarget{v.ID, v.Target}]...)
}

// findSuspects compares the room that the victims leave on the candidates' targets with what an earlier plan's left.
func (s *sparing) findSuspects(earlier Preemption, candidates []fleet.Victim) suspects {
	found := suspects{
		nodes: sets.New[targetNode](), excess: map[string]int32{}, earlierExcess: map[string]int32{}, victimNodes: map[victimOnTarget][]targetNode{},
	}
	affected, then := affectedBy(s.Then, candidates), earlier.roomIn(earlier.Then)
	for name := range affected.targets {
		t := s.base.Target(name)
		if t == nil {
			continue // A repair can take over the victim of a nomination from a target that has gone.
		}
		for _, tenant := range affected.on(t) {
			victim := victimOnTarget{tenant.ID, name}
			found.victimNodes[victim] = append(found.victimNodes[victim], nodesOf(tenant, t)...)
		}
		var countedOn map[string]fleet.Resources
		if then.base.Target(name) != nil {
			vacatedThen := then.vacated(name)
			countedOn, found.earlierExcess[name] = roomByNode(vacatedThen), max(0, then.excessOn(vacatedThen))
		}
		vacated := s.vacated(name)
		found.excess[name] = s.excessOn(vacated)
		for node, room := range roomByNode(vacated) {
			if !countedOn[node].Equal(room) {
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
