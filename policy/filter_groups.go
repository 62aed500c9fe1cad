package policy

import "github.com/berth/berth/fleet"

// workloadAffinity keeps a workload on the targets that all placed members of its
// affinity group are on. Reservations count, so a burst cannot split a group.
func workloadAffinity() Plugin {
	return groupFilter{
		name: "workload-affinity", key: NewStateKey[peerCount]("affinity peers"),
		group:  func(g fleet.Groups) string { return g.Affinity },
		allows: func(here, all int) bool { return here == all },
		reason: "a workload of the same affinity group is not on the target",
	}
}

// workloadAntiAffinity keeps a workload off the targets that any member of its
// anti-affinity group is on. Reservations count.
func workloadAntiAffinity() Plugin {
	return groupFilter{
		name: "workload-anti-affinity", key: NewStateKey[peerCount]("anti-affinity peers"),
		group:  func(g fleet.Groups) string { return g.AntiAffinity },
		allows: func(here, _ int) bool { return here == 0 },
		reason: "a workload of the same anti-affinity group is on the target",
	}
}

// groupFilter judges a target by how many of the other workloads in an affinity or anti-affinity group are on it.
type groupFilter struct {
	name, reason string
	key          *StateKey[peerCount]
	group        func(fleet.Groups) string
	allows       func(here, all int) bool
}

type peerCount struct {
	all      int
	byTarget map[string]int
}

func (p groupFilter) Name() string { return p.name }

func (p groupFilter) PreFilter(c *Cycle) error {
	own := p.group(c.Workload.Groups)
	if own == "" {
		return ErrSkip
	}
	found := c.Snapshot.Peers(c.Workload.ID, func(g fleet.Groups) bool { return p.group(g) == own })
	count := peerCount{len(found), map[string]int{}}
	for _, targets := range found {
		for _, target := range targets {
			count.byTarget[target]++
		}
	}
	p.key.Set(c, count)
	return nil
}

// Filter lets a workload stay where it is, as Karmada does.
func (p groupFilter) Filter(c *Cycle, candidate *Candidate) (Verdict, error) {
	if count, _ := p.key.Get(c); !candidate.Room.Present && !p.allows(count.byTarget[candidate.Target.Name()], count.all) {
		return Verdict{Reason: p.reason}, nil
	}
	return Verdict{}, nil
}
