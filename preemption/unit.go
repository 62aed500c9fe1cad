package preemption

import (
	"iter"
	"maps"
	"slices"

	"github.com/berth/berth/fleet"
)

// victimPods is some or all of one tenant's pods.
type victimPods struct {
	*locatedTenant
	// stake is the tenant's set of like pods that they come from. It is nil when all its pods go.
	stake *fleet.Stake
	count int64
}

// evictionUnit is pods that are evicted together, or not at all: a whole group, such as a gang on
// three targets, or some like pods of an elastic one.
type evictionUnit struct {
	key     groupKey
	victims []victimPods
	// minPods is the fewest pods that the group can live with.
	minPods int64
}

// whole reports whether the unit is all of its group.
func (u evictionUnit) whole() bool { return u.victims[0].stake == nil }

// stakesOn yields the pods of the unit on a target, each with their number.
func (u evictionUnit) stakesOn(target string) iter.Seq2[*fleet.Stake, int64] {
	return func(yield func(*fleet.Stake, int64) bool) {
		for _, v := range u.victims {
			if v.target.Name() != target {
				continue
			}
			for i := range v.Stakes {
				stake, count := &v.Stakes[i], v.Stakes[i].Count
				if v.stake != nil {
					count = v.count * oneIf(v.stake == stake)
				}
				if count > 0 && !yield(stake, count) {
					return
				}
			}
		}
	}
}

// freedOn returns the room that the unit frees on a target or, if one is named, on one of its nodes.
func (u evictionUnit) freedOn(target, node string) *fleet.Resources {
	freed := &nothing
	for stake, count := range u.stakesOn(target) {
		switch {
		case node != "" && stake.Node != node:
		case freed == &nothing && count == 1:
			freed = &stake.Cost
		default:
			freed = new(freed.Add(stake.Cost.Times(count)))
		}
	}
	return freed
}

var nothing fleet.Resources

// victimsOf turns units into one victim per workload and target, or per node where only some pods go.
func victimsOf(units []evictionUnit) []fleet.Victim {
	type victimKey struct {
		id     fleet.ID
		target string
		fate   fleet.Fate
	}
	var order []victimKey
	pods := map[victimKey][]victimPods{}
	for _, u := range units {
		for _, v := range u.victims {
			if v.hasIndependentSlots() {
				continue
			}
			key := victimKey{v.ID, v.target.Name(), v.fate}
			if pods[key] == nil {
				order = append(order, key)
			}
			pods[key] = append(pods[key], v)
		}
	}
	var victims []fleet.Victim
	for _, key := range order {
		victims = appendVictims(victims, pods[key])
	}
	for _, u := range units {
		for _, v := range u.victims {
			victims = withSlotRoom(victims, v)
		}
	}
	return victims
}

// appendVictims appends the victims for all the pods that one tenant loses.
func appendVictims(victims []fleet.Victim, pods []victimPods) []fleet.Victim {
	// Pods that were chosen in a later round saw the tenant without those of the earlier rounds.
	var had, taken int64
	byNode := map[string]int64{}
	for _, v := range pods {
		had, taken = max(had, v.Pods+v.alreadyTaken), taken+v.count
		if v.stake != nil {
			byNode[v.stake.Node] += v.count
		}
	}
	m := pods[0].locatedTenant
	victim := fleet.Victim{ID: m.ID, Fate: m.fate, Target: m.target.Name(), Priority: m.Priority, Replicas: clamp(had), Budgets: m.Budgets}
	if taken >= had {
		return append(victims, victim)
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		victim.Node, victim.Replicas, victim.Keep = node, clamp(byNode[node]), clamp(had-taken)
		victims = append(victims, victim)
	}
	return victims
}

func clamp(n int64) int32 { return int32(min(n, fleet.Unlimited)) }
