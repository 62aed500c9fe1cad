package karmada

import (
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
)

const (
	// summaryPeriod is how often Karmada recomputes a cluster's summary, by default.
	summaryPeriod = 10 * time.Second
	// leavingTimeout is how long removed replicas are expected to leave the summary.
	leavingTimeout = 2 * time.Minute
)

// shares are the pods of a binding on a cluster, by component.
type shares []fleet.Share

func (s shares) cost() (total fleet.Resources) {
	for _, share := range s {
		total = total.Add(share.Cost.Times(share.Replicas))
	}
	return total
}

func (s shares) pods() (count int64) {
	for _, share := range s {
		count += share.Replicas
	}
	return count
}

func (s shares) covers(o shares) bool { return s.cost().Covers(o.cost()) }

// within returns the part of s that limit has too.
func (s shares) within(limit shares) shares {
	if s.covers(limit) {
		return limit
	}
	if len(s) != len(limit) {
		return nil
	}
	part := slices.Clone(s)
	for i := range part {
		part[i] = fleet.Share{Replicas: min(s[i].Replicas, limit[i].Replicas), Cost: s[i].Cost.Min(limit[i].Cost)}
	}
	return part
}

// beyond returns the pods that s has more than o.
func (s shares) beyond(o shares) (rest shares) {
	for i, share := range s {
		if len(o) == len(s) {
			share.Replicas -= o[i].Replicas
		}
		if share.Replicas > 0 {
			rest = append(rest, share)
		}
	}
	return rest
}

// bindingUsage follows one binding's pods into, and out of, one cluster's summary.
//
// A summary gives only totals, every 10 s or so, and does not say whose pods it counts. So berth
// infers it. Say a binding is placed with 4 pods: they are wanted, and a hold in the ledger pays for them.
// When the binding's status reports 3 pods on the cluster, those are created. The next summary after that
// must count them, so they are included, and the hold pays only for the fourth. If the binding then
// shrinks to 1, two pods are leaving until the summary falls by as much.
type bindingUsage struct {
	binding          *binding
	wanted, included shares
	// since is when wanted last rose, and staleStatus the cluster's status then, which says nothing of the rise.
	since       time.Time
	staleStatus string
	// risen is by how much the summary has grown since.
	risen fleet.Resources
	// created waits for a later summary, since createdAt, when the binding was at createdVersion.
	created        shares
	createdAt      time.Time
	createdVersion uint64
	// unrecorded is set where the pods were found at start-up, and the ledger had nothing on them.
	unrecorded bool
	// seenOnNodes is set while a member's watch shows the pods, so that a summary says nothing new of them.
	seenOnNodes bool
	// held is what the ledger was last seen to hold. When that hold ends, another replica has included it.
	held shares
	// leaving is what was included and then removed, and may be in the summary still.
	leaving shares
	leftAt  time.Time
}

func (u *bindingUsage) pending() bool { return !u.included.covers(u.wanted) }
func (u *bindingUsage) over() bool    { return len(u.wanted) == 0 && len(u.leaving) == 0 }

// takeInBinding takes in a new version of the binding, in which the cluster's status went from was to is.
func (u *bindingUsage) takeInBinding(b *binding, wanted shares, was, is clusterStatus, now time.Time) {
	if !u.wanted.covers(wanted) {
		// A status can outlast the pods of an earlier placement there.
		u.since, u.risen, u.staleStatus = now, fleet.Resources{}, was.text
		if len(u.wanted) > 0 {
			u.staleStatus = is.text
		}
	}
	if is.text != u.staleStatus {
		u.staleStatus = "" // a rollout may end with the status that it began with
	}
	if left := u.included.beyond(wanted); len(left) > 0 && !is.finished && (len(wanted) == 0 || len(wanted) == len(u.included)) {
		u.leaving, u.leftAt = append(u.leaving, left...), now
	}
	u.binding, u.wanted, u.included, u.held = b, wanted, u.included.within(wanted), u.held.within(wanted)

	created := u.createdBy(is)
	if !u.created.covers(created) {
		u.createdAt, u.createdVersion = now, b.workload.Version
	}
	u.created = created
}

func (u *bindingUsage) createdBy(is clusterStatus) shares {
	switch {
	case len(u.wanted) == 0 || is.text == u.staleStatus:
		return nil
	case is.counted && len(u.wanted) == 1:
		return shares{{Replicas: max(0, min(is.created, u.wanted[0].Replicas)), Cost: u.wanted[0].Cost}}
	case is.healthy:
		return u.wanted
	}
	return nil
}

// include counts pods as being in the summary. It never counts fewer than before.
func (u *bindingUsage) include(pods shares) (changed bool) {
	pods = pods.within(u.wanted)
	if u.included.covers(pods) || !pods.covers(u.included) {
		return false
	}
	u.included = pods
	return true
}

// takeInSummary takes in a changed summary. It is later than the status if it both came later and has
// the higher version: a watch can lag, and Clusters may be kept in another etcd than bindings.
// The first that berth sees has only its version to go by, which is not enough to end a hold.
func (u *bindingUsage) takeInSummary(before fleet.Resources, c summary, first bool) {
	if (!first || u.unrecorded) && !u.seenOnNodes && c.version > u.createdVersion {
		u.include(u.created)
	}
	u.risen, u.unrecorded = u.risen.Add(c.report.Used.Sub(before)), false
}

// probablyIncluded reports whether the summary seems to have come before the status. An idle cluster then sends no later one.
func (u *bindingUsage) probablyIncluded() bool {
	return !u.seenOnNodes && !u.included.covers(u.created) && podsIn(u.risen, u.created.cost().Sub(u.included.cost())) > 0
}

// takeInTime applies the rules that time drives. It returns when it next has work, or zero.
func (u *bindingUsage) takeInTime(now time.Time, ttl time.Duration) (changed bool, next time.Time) {
	if at := u.createdAt.Add(summaryPeriod); u.probablyIncluded() && now.Before(at) {
		next = at
	} else if u.probablyIncluded() {
		changed = u.include(u.created)
	}
	if at := u.since.Add(ttl); u.pending() && now.Before(at) {
		next = waiting.Earliest(next, at)
	} else if u.pending() {
		u.included, changed = u.wanted, true
	}
	if at := u.leftAt.Add(leavingTimeout); len(u.leaving) > 0 && now.Before(at) {
		next = waiting.Earliest(next, at)
	} else if len(u.leaving) > 0 {
		u.leaving, changed = nil, true
	}
	return changed, next
}

// dropLeaving forgets the leaving pods that a fall in the summary accounts for, and returns the rest of the fall.
func (u *bindingUsage) dropLeaving(fall fleet.Resources) fleet.Resources {
	for i := range u.leaving {
		gone := min(u.leaving[i].Replicas, podsIn(fall, u.leaving[i].Cost))
		u.leaving[i].Replicas -= gone
		fall = fall.Sub(u.leaving[i].Cost.Times(gone))
	}
	u.leaving = slices.DeleteFunc(u.leaving, func(share fleet.Share) bool { return share.Replicas == 0 })
	return fall
}

// podsIn returns how many pods of a cost an amount makes up. Pod slots are left out, as not every summary counts them.
func podsIn(amount, cost fleet.Resources) int64 {
	count := int64(fleet.Unlimited)
	for resource, each := range cost.All() {
		if each > 0 && resource != fleet.Pods {
			count = min(count, amount.Get(resource)/each)
		}
	}
	return count
}

// entry describes some of the binding's pods for a report.
func (u *bindingUsage) entry(replicas int64, requests fleet.Resources) *fleet.Running {
	w := u.binding.workload
	return &fleet.Running{
		ID: w.ID, Priority: w.Priority, PriorityClassName: w.PriorityClassName, Claim: w.Claim, Groups: w.Groups, Protection: w.Protection,
		Replicas: int32(min(replicas, fleet.Unlimited)), Requests: requests, StartTime: u.binding.placedAt().UTC(),
	}
}
