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
				trial := *c.quota
				trial.slots, trial.claimed = maps.Clone(trial.slots), maps.Clone(trial.claimed)
				trials[c.quota] = &trial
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

func (q *resourceQuota) add(p Pending, perPod fleet.Resources) {
	w := p.Workload
	amount := perPod.Times(int64(w.Replicas))
	if p.Slots != nil {
		q.slots[w.Name] = amount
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
	before, reserved := usage(), q.unclaimed()
	q.add(p, perPod)
	needed, left := usage().Sub(before), q.hard.Sub(before)
	suffices := func(name string) bool {
		return needed.Get(name) <= left.Get(name) || p.admitted && reserved.Get(name) == 0
	}
	if needed.Without(suffices).IsZero() {
		return ""
	}
	exceeded := quota.ExceededError{Quota: "ResourceQuota " + q.Name, Needed: needed.Without(suffices), Left: left.Without(suffices), Reserved: reserved.Without(suffices)}
	return exceeded.Error()
}
