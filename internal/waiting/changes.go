package waiting

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
)

// change is what has happened to the fleet between two calls of Observe.
type change struct {
	earlier, now *fleet.Snapshot
	// loosened are the targets that may have more room to give, sorted by name.
	loosened []*fleet.Target
	// freed leaves out those where only nominations were added. Otherwise each of 200
	// preemptors on one cluster would have all the earlier ones tried again.
	freed []*fleet.Target
	// withNewVictims names the targets where a new or changed nomination has victims, even if the nomination takes no room on them.
	withNewVictims []string
	// changed also has those that have only gained holds, and the earlier state of all these and of those that have gone.
	changed []*fleet.Target
	// eligibilityChanged says that a target has gone, or may now pass or fail other filters.
	eligibilityChanged bool
	// peerGroups returns the affinity groups with a member on one of the changed targets.
	peerGroups func() sets.Set[string]
}

// Observe makes Ready the waiters whose time has come, and those that the changes since
// the last call may help. The snapshot is kept, so it must be immutable.
func (l *List) Observe(snapshot *fleet.Snapshot, now time.Time) {
	for s := range l.active {
		if !s.until.IsZero() && !now.Before(s.until) {
			l.putRoomBack(s)
			s.timeOut(now)
		}
		if s.state == Nominated && nominationHasFailed(snapshot, s.Workload.ID) {
			s.reconsider(nil)
		}
		if s.waitsOnlyForRoom() {
			l.deactivate(s)
		}
	}
	earlier, putBack := l.seen, l.putBack
	l.seen, l.putBack = snapshot, nil
	l.bound.observed = snapshot
	if earlier == nil || len(l.inOrder) == 0 {
		return
	}
	c := l.changeSince(earlier, putBack)
	if len(c.changed)+len(c.loosened) == 0 {
		return
	}
	if c.eligibilityChanged {
		clear(l.bound.targets) // Otherwise it would keep the targets that have gone.
	}
	l.bound.forget(c.withNewVictims)
	l.bound.loosen(c.loosened)
	for s := range l.active {
		if promising, helps := c.helps(s); helps {
			s.reconsider(promising)
		}
	}
	for _, class := range l.bound.classes {
		l.reconsiderInactive(class, c)
	}
	l.noticeOwnRoom(c)
}

// nominationHasFailed reports whether a nomination has ended, or one of its targets has gone.
func nominationHasFailed(snapshot *fleet.Snapshot, nominee fleet.ID) bool {
	r := snapshot.Nomination(nominee)
	return r == nil || slices.ContainsFunc(r.Assignments, func(a fleet.Assignment) bool { return snapshot.Target(a.Target) == nil })
}

func (l *List) changeSince(earlier *fleet.Snapshot, names []string) change {
	now := l.seen
	before := earlier.ChangedSince(now)
	c := change{earlier: earlier, now: now, changed: append(now.ChangedSince(earlier), before...)}
	c.peerGroups = sync.OnceValue(func() sets.Set[string] { return affinityGroupsOn(c.changed) })
	for _, was := range before {
		is := now.Target(was.Name())
		c.eligibilityChanged = c.eligibilityChanged || is == nil || !sameEligibility(was.Report(), is.Report())
		// The holds of a transaction that was not stored vanish without having been released.
		if is != nil && !was.Free().Covers(is.Free()) {
			names = append(names, is.Name())
		}
	}
	c.loosened, c.freed = withNamed(now, now.LoosenedSince(earlier), names), withNamed(now, now.FreedSince(earlier), names)
	c.withNewVictims = targetsWithNewVictims(earlier, now)
	if l.bound.hasPreemptors() && len(c.loosened) < len(now.Targets()) {
		c.loosened = withNamed(now, c.loosened, append(c.targetsThatShareProtection(), c.withNewVictims...))
	}
	return c
}

func targetsWithNewVictims(earlier, now *fleet.Snapshot) []string {
	names := sets.New[string]()
	for r := range now.Nominations() {
		if earlier.Nomination(r.Workload.ID) == r {
			continue
		}
		for _, v := range r.Victims {
			names.Insert(v.Target)
		}
	}
	return names.UnsortedList()
}

// withNamed returns some of a snapshot's targets together with those of some names, sorted by name.
func withNamed(snapshot *fleet.Snapshot, targets []*fleet.Target, names []string) []*fleet.Target {
	if len(names) == 0 {
		return targets
	}
	names = slices.Clone(names)
	for _, t := range targets {
		names = append(names, t.Name())
	}
	targets, _ = snapshot.Select(names)
	return targets
}

func sameEligibility(a, b *fleet.Report) bool {
	return a == b || a.Deleting == b.Deleting && maps.Equal(a.Labels, b.Labels) && reflect.DeepEqual(a.Taints, b.Taints) && reflect.DeepEqual(a.APIs, b.APIs)
}

func affinityGroupsOn(targets []*fleet.Target) sets.Set[string] {
	groups := sets.New[string]()
	for _, t := range targets {
		for r := range t.Reservations() {
			groups.Insert(r.Workload.Groups.Affinity)
		}
		for _, running := range t.Report().Running {
			groups.Insert(running.Groups.Affinity)
		}
	}
	return groups
}

// helps reports whether the change is a reason to try a waiter again. promising is nil
// unless only room on those targets could be what it needs.
func (c change) helps(s *status) (promising []*fleet.Target, helps bool) {
	switch {
	case s.state == Nominated:
		// Only free room is a reason to give up its victims. noticeOwnRoom covers the targets of its nomination.
		return nil, slices.ContainsFunc(s.among(c.freed), func(t *fleet.Target) bool { return t.Free().Covers(s.demand.cost.Min(t.Allocatable())) })
	case s.dependsOnOthers && c.opensOtherTargets(s.Workload):
		return nil, true
	case s.unbounded && s.Preempts:
		return nil, len(s.among(c.loosened)) > 0
	case s.unbounded:
		return nil, len(s.among(c.freed)) > 0
	case s.demand.class.most() < s.replicas, s.demand.most() < s.replicas:
		return nil, false
	}
	promising = s.among(s.demand.promisingTargets())
	return promising, len(promising) > 0
}

// dependsOnOthers reports whether a change on one target can open another to the waiter.
func (w *Waiter) dependsOnOthers() bool {
	return w.Workload.Groups.Affinity != "" || w.Workload.Claim != "" || dividesByRule(w.Workload)
}

// dividesByRule reports whether a workload's placement depends on which targets are eligible, as with weights or a spread.
func dividesByRule(w *fleet.Workload) bool {
	return w.Topology.Required != "" || w.Placement.ReplicaScheduling != nil || len(w.Placement.SpreadConstraints) > 0 || len(w.Placement.ClusterAffinities) > 0
}

// opensOtherTargets covers a target that drops out of a workload's division, a peer that it
// must be near and that comes or goes, and a change to the reservation that it claims.
func (c change) opensOtherTargets(w *fleet.Workload) bool {
	if c.eligibilityChanged || w.Groups.Affinity != "" && c.peerGroups().Has(w.Groups.Affinity) {
		return true
	}
	if w.Claim == "" {
		return false
	}
	claimed := c.now.Advance(w.Namespace, w.Claim)
	return claimed != c.earlier.Advance(w.Namespace, w.Claim) || slices.ContainsFunc(c.changed, func(t *fleet.Target) bool { return claimed.On(t.Name()) != nil })
}

// among returns those of the targets that the waiter may use.
func (w *Waiter) among(targets []*fleet.Target) (usable []*fleet.Target) {
	if w.Targets == nil {
		return targets
	}
	for _, t := range targets {
		if w.mayUse(t.Name()) {
			usable = append(usable, t)
		}
	}
	return usable
}

// noticeOwnRoom covers the room that is a waiter's own, and so does not show as free: that
// of its nomination, and that of its pods where a report now names them.
func (l *List) noticeOwnRoom(c change) {
	reconsider := func(id fleet.ID) {
		for _, s := range l.byName[nameOf(id)] {
			l.reconsider(s, nil)
		}
	}
	freed := make(map[string]bool, len(c.freed))
	for _, t := range c.freed {
		freed[t.Name()] = true
		if was := c.earlier.Target(t.Name()); was == nil || was.Report() != t.Report() {
			for _, running := range t.Report().Running {
				reconsider(running.ID)
			}
		}
	}
	for r := range l.seen.Nominations() {
		isNew := c.earlier.Nomination(r.Workload.ID) != r
		if isNew || slices.ContainsFunc(r.Assignments, func(a fleet.Assignment) bool { return freed[a.Target] }) {
			reconsider(r.Workload.ID)
		}
	}
}
