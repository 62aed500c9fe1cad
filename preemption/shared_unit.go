package preemption

import (
	"slices"

	"github.com/berth/berth/fleet"
)

// sharedUnit is a whole group that frees room in several bins of a seating.
type sharedUnit struct {
	whole evictionChoice
	bins  []int
	// shares has what each of those bins is charged. The bins of one solution are never charged more than the unit costs.
	shares []cost
}

// binKey is a bin's target and node. The node is empty for a whole target.
type binKey struct{ target, node string }

// sharedUnitOf returns nil unless a choice is a whole group that frees room in several of the bins.
func (t *seating) sharedUnitOf(choice *evictionChoice) *sharedUnit {
	if !choice.whole() || len(choice.victims) == 1 && len(choice.victims[0].Stakes) <= 1 {
		return nil
	}
	if unit, known := t.sharedUnits[choice.key]; known {
		return unit
	}
	unit := &sharedUnit{whole: *choice}
	for _, v := range choice.victims {
		uncharged := v.count // A pod that is being resized has two stakes.
		for i, stake := range v.Stakes {
			if bin, isBin := t.binOf(v.target, stake.Node); isBin {
				pods := min(uncharged, stake.Count)
				unit.charge(bin, t.harmOf(evictionUnit{victims: []victimPods{{v.locatedTenant, &v.Stakes[i], pods}}}))
				uncharged -= pods
			}
		}
	}
	if len(unit.bins) < 2 {
		unit = nil
	} else {
		unit.shareTheRest(min(len(unit.bins), t.need))
	}
	t.sharedUnits[choice.key] = unit
	return unit
}

func (t *seating) binOf(target *fleet.Target, node string) (bin int, isBin bool) {
	if t.binAt == nil {
		t.binAt = map[binKey]int{}
		for i, b := range t.bins {
			t.binAt[binKey{b.target.Name(), b.nodeName()}] = i
		}
	}
	bin, isBin = t.binAt[binKey{target.Name(), node}]
	if !isBin {
		bin, isBin = t.binAt[binKey{target.Name(), ""}]
	}
	return bin, isBin
}

// charge adds the cost of some of the unit's pods to the bin that they are in.
func (u *sharedUnit) charge(bin int, pods cost) {
	i := slices.Index(u.bins, bin)
	if i < 0 {
		i, u.bins, u.shares = len(u.bins), append(u.bins, bin), append(u.shares, cost{names: u.whole.cost.names})
	}
	u.shares[i].add(pods, 1)
}

// shareTheRest raises the shares by what no number of users among the bins would pay for.
//
// Say that a gang has 2 pods on each of 4 nodes, and that 2 seats are needed. Two nodes at most will want it gone,
// and their own pods come to 4. The other 4 are split between them, so each node is charged 4.
func (u *sharedUnit) shareTheRest(users int) {
	rest := func(amountOf func(cost) int64) int64 {
		amounts := make([]int64, len(u.shares))
		for i, share := range u.shares {
			amounts[i] = amountOf(share)
		}
		slices.Sort(amounts)
		left := amountOf(u.whole.cost)
		for _, amount := range amounts[len(amounts)-users:] {
			left -= amount
		}
		return max(0, left) / int64(users)
	}
	more := cost{work: rest(func(c cost) int64 { return c.work })}
	for _, l := range u.whole.cost.byPriority {
		more.addReplicas(l.priority, rest(func(c cost) int64 { return c.replicasAt(l.priority) }))
	}
	for i := range u.shares {
		share := &u.shares[i]
		share.add(more, 1)
		share.byPriority = slices.DeleteFunc(share.byPriority, func(l priorityCount) bool { return l.replicas == 0 })
	}
}
