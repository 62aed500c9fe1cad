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
	// summaryLag is how long it may take a summary to show that pods have started or ended.
	summaryLag = 2 * summaryPeriod
)

// bindingUsage follows one binding's pods into, and out of, one cluster's summary.
//
// A summary gives only totals, every 10 s or so, and does not say whose pods it counts. So berth
// infers it. Say a binding is placed with 4 pods: they are wanted, and a hold in the ledger pays for them.
// When the binding's status reports 3 pods on the cluster, those are created. The next summary after that
// must count them, so they are included, and the hold pays only for the fourth. If the binding then
// shrinks to 1, two pods are leaving until the summary falls by as much.
type bindingUsage struct {
	binding *binding
	// placed is what spec.clusters has there, and wanted the part of it that has not finished.
	placed, wanted, included shares
	// status is the last that the cluster reported. It is kept through a failed apply, which reports none.
	status clusterStatus
	// since is when wanted last rose, or its pods were last known to be kept from starting.
	since time.Time
	// resumedAt is when this process saw the workload resumed there, or zero.
	resumedAt time.Time
	// staleStatus is the text of the cluster's status when placed last rose, which says nothing of the rise.
	staleStatus string
	// resizedAfter is the object's generation on the cluster when its pods last grew, until a status shows the new ones.
	resizedAfter int64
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
	// leaving is what was included and then removed or ended, and may be in the summary until leavesBy.
	leaving  shares
	leavesBy time.Time
	// draining are the pods under graceful eviction. They are no longer placed, and not leaving yet.
	draining shares
	// abandoned is what was held when it was taken out of the placement and left running. No hold pays for
	// it any more, so it is charged on top of the summary until abandonedUntil.
	abandoned      fleet.Resources
	abandonedUntil time.Time
}

func (u *bindingUsage) pending() bool { return !u.included.covers(u.wanted) }
func (u *bindingUsage) settled() bool {
	return !u.pending() && len(u.leaving) == 0 && u.abandoned.IsZero()
}
func (u *bindingUsage) over() bool { return u.settled() && len(u.placed) == 0 && len(u.draining) == 0 }

// reportInputs is what a cluster's report depends on, as long as the binding asks for the same.
type reportInputs struct {
	wanted, included, draining int64
	// suspended counts because the pods that a member shows are not included while it is set.
	suspended bool
}

func (u *bindingUsage) reportInputs() reportInputs {
	return reportInputs{u.wanted.pods(), u.included.pods(), u.draining.pods(), u.status.suspended}
}

// keptFromStarting reports whether the wanted pods are known not to come for now, so that the time
// which passes is no sign that they are in the summary.
func (u *bindingUsage) keptFromStarting() bool { return u.status.suspended || u.status.applyFailed }

// takeInBinding takes in a new version of the binding, which places some pods on the cluster and drains others
// from it. textBefore is that of the cluster's status in the version before.
func (u *bindingUsage) takeInBinding(b *binding, cluster string, placed, draining shares, textBefore string, now time.Time) {
	u.binding = b
	wasSuspended := u.status.suspended
	u.takeInStatus(cluster, placed, textBefore)
	if wasSuspended && !u.status.suspended {
		u.resumedAt = now
	}
	wanted := u.status.stillNeeded(placed)
	if u.statusIsStale() && !u.status.finished {
		wanted = placed
	}
	if !u.wanted.covers(wanted) {
		u.since, u.risen = now, fleet.Resources{}
	}
	u.noteDepartures(placed, wanted, draining, now)
	u.placed, u.wanted, u.draining = placed, wanted, u.status.stillNeeded(draining)
	u.included, u.held = u.included.within(wanted), u.held.within(wanted)
	if u.status.suspended {
		u.included, u.held = nil, nil
	}

	var created shares
	if !u.statusIsStale() {
		created = u.status.createdOf(wanted)
	}
	if !u.created.covers(created) {
		u.createdAt, u.createdVersion = now, b.workload.Version
	}
	u.created = created
}

// takeInStatus reads the cluster's status, and follows whether it can speak of the pods that are placed now.
func (u *bindingUsage) takeInStatus(cluster string, placed shares, textBefore string) {
	isNew := len(u.placed) == 0 && len(placed) > 0
	status := u.binding.statusOn(cluster)
	if status.applyFailed && !isNew {
		status = u.status
		status.applyFailed = true
	}
	u.status = status

	switch {
	case isNew: // A status can outlast the pods of an earlier placement there.
		u.staleStatus, u.resizedAfter = textBefore, 0
	case !u.placed.covers(placed):
		u.staleStatus = status.text
	}
	if status.text != u.staleStatus {
		u.staleStatus = "" // a rollout may end with the status that it began with
	}

	// After a resize, the old pods go on changing the status, and the new generation shows in it before
	// any pod does. Only another generation whose counts are its own tells of the new pods.
	showsNewPods := status.generation > 0 && status.generation != u.resizedAfter &&
		(!status.mayPredateTemplate || status.created < placed.pods())
	switch {
	case placed.hasLargerPodsThan(u.placed):
		u.resizedAfter = status.generation
	case showsNewPods:
		u.resizedAfter = 0
	}
}

func (u *bindingUsage) statusIsStale() bool { return u.staleStatus != "" || u.resizedAfter > 0 }

// noteDepartures decides what becomes of the pods that a new version of the binding no longer wants.
func (u *bindingUsage) noteDepartures(placed, wanted, draining shares, now time.Time) {
	staysBehind := len(placed) == 0 && (len(draining) > 0 || u.binding.keepsPodsWhenRemoved())
	switch {
	case staysBehind:
		if unseen := u.wanted.cost().Sub(u.included.cost()); u.pending() && !u.status.suspended {
			u.abandoned, u.abandonedUntil = unseen, now.Add(summaryLag)
		}
	case len(placed) == 0:
		u.leave(slices.Concat(u.included, u.draining), now.Add(leavingTimeout))
	case u.status.suspended:
		u.leave(u.included, now.Add(leavingTimeout))
	case len(wanted) > 0 && len(wanted) != len(u.included): // Its components have changed.
	case placed.covers(u.placed): // The pods have ended by themselves, and only the summary is behind.
		u.leave(u.included.beyond(wanted), now.Add(summaryLag))
	default:
		u.leave(u.included.beyond(wanted), now.Add(leavingTimeout))
	}
}

func (u *bindingUsage) leave(pods shares, by time.Time) {
	if pods.pods() == 0 {
		return
	}
	u.leaving = append(u.leaving, pods...)
	if by.After(u.leavesBy) {
		u.leavesBy = by
	}
}

// include counts pods as being in the summary. It never counts fewer than before.
func (u *bindingUsage) include(pods shares) (changed bool) {
	pods = pods.within(u.wanted)
	if u.status.suspended || u.included.covers(pods) || !pods.covers(u.included) {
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
	if u.pending() && u.keptFromStarting() {
		if !now.Before(u.since.Add(ttl / 2)) {
			u.since = now
		}
		next = waiting.Earliest(next, u.since.Add(ttl/2))
	}
	if at := u.since.Add(ttl); u.pending() && now.Before(at) {
		next = waiting.Earliest(next, at)
	} else if u.pending() {
		u.included, changed = u.wanted, true
	}
	if len(u.leaving) > 0 && now.Before(u.leavesBy) {
		next = waiting.Earliest(next, u.leavesBy)
	} else if len(u.leaving) > 0 {
		u.leaving, changed = nil, true
	}
	if !u.abandoned.IsZero() && now.Before(u.abandonedUntil) {
		next = waiting.Earliest(next, u.abandonedUntil)
	} else if !u.abandoned.IsZero() {
		u.abandoned, changed = fleet.Resources{}, true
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

// entry describes some of the binding's pods for a report.
func (u *bindingUsage) entry(replicas int64, requests fleet.Resources) *fleet.Running {
	w := u.binding.workload
	entry := &fleet.Running{
		ID: w.ID, Priority: w.Priority, PriorityClassName: w.PriorityClassName, Claim: w.Claim, Groups: w.Groups, Protection: w.Protection,
		Replicas: int32(min(replicas, fleet.Unlimited)), Requests: requests, StartTime: u.startedAt(), Runtime: w.Runtime,
	}
	// berth evicts by lowering spec.clusters, which does nothing to pods that are not in it.
	if len(u.draining) > 0 {
		entry.NeverEvict, entry.Static = true, true
	}
	return entry
}
