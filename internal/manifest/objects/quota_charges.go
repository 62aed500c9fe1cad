package objects

import (
	"cmp"
	"maps"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/quota"
)

// Admit says why workloads that start together may not start, or is empty. The cause is an API server's
// refusal of their pods, or a quota. It changes nothing: [Charge] does, once they have room.
func Admit(together []Pending) (refusal string) {
	trials := map[*resourceQuota]*resourceQuota{}
	for _, p := range together {
		refusal = cmp.Or(refusal, p.Refusal)
		for _, c := range p.charges {
			if trials[c.quota] == nil {
				trials[c.quota] = c.quota.clone()
			}
			refusal = cmp.Or(refusal, trials[c.quota].tryCharge(p, c.perPod))
		}
	}
	return refusal
}

// Charge counts a workload that has got its room against its quotas.
func Charge(p Pending) {
	for _, c := range p.charges {
		c.quota.add(p, c.perPod)
	}
}

func (q *resourceQuota) clone() *resourceQuota {
	copied := *q
	copied.slots = maps.Clone(q.slots)
	copied.claimed = maps.Clone(q.claimed)
	copied.periods = maps.Clone(q.periods)
	return &copied
}

func (q *resourceQuota) add(p Pending, perPod fleet.Resources) {
	w := p.Workload
	// The replicas that a binding has on its clusters are counted already.
	amount := perPod.Times(int64(max(0, w.Replicas-replicasIn(w.Assigned))))
	if p.Slots != nil {
		q.addSlots(w.Name, *p.Slots, amount)
		return
	}
	q.addBound(w.Claim, amount)
	if p.admitted {
		q.waiting = q.waiting.Sub(amount)
	}
}

func (q *resourceQuota) addBound(claim string, amount fleet.Resources) {
	q.bound = q.bound.Add(amount)
	if claim != "" {
		q.claimed[claim] = q.claimed[claim].Add(amount)
	}
}

// unclaimed returns what the slots add to the usage. A claimant and its slot count once.
func (q *resourceQuota) unclaimed() (total fleet.Resources) {
	for name, slots := range q.slots {
		total = total.Add(slots.Sub(q.claimed[name]))
	}
	return total
}

// tryCharge adds a workload to the usage, and says by how much that breaks the quota, or is empty.
func (q *resourceQuota) tryCharge(p Pending, perPod fleet.Resources) string {
	// A pod that is admitted already does not compete with the others that are, and only slots can keep it waiting.
	usage := func() fleet.Resources {
		if p.admitted {
			return q.bound.Add(q.unclaimed())
		}
		return q.bound.Add(q.unclaimed()).Add(q.waiting)
	}
	var later string
	if p.Slots != nil {
		later = q.periodRefusal(p.Workload.Name, *p.Slots, perPod.Times(int64(p.Workload.Replicas)))
	}
	before, reserved := usage(), q.unclaimed()
	q.add(p, perPod)
	isAdmitted := func(name string) bool { return p.admitted && reserved.Get(name) == 0 }
	return cmp.Or(q.refusal(usage().Sub(before), q.hard.Sub(before), reserved, isAdmitted), later)
}

// refusal says of which resources more is needed than is left, or is empty. It passes over those that are exempt.
func (q *resourceQuota) refusal(needed, left, reserved fleet.Resources, isExempt func(resource string) bool) string {
	suffices := func(name string) bool { return needed.Get(name) <= left.Get(name) || isExempt(name) }
	if needed.Without(suffices).IsZero() {
		return ""
	}
	exceeded := quota.ExceededError{Quota: q.name, Needed: needed.Without(suffices), Left: left.Without(suffices), Reserved: reserved.Without(suffices)}
	return exceeded.Error()
}
