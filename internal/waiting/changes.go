package waiting

import (
	"slices"
	"time"

	"github.com/berth/berth/fleet"
)

// change is what has happened to the fleet between two calls of Observe.
type change struct {
	// loosened are the targets that may have more room to give, sorted by name.
	loosened []*fleet.Target
	// changed also has those that have only gained holds.
	changed []*fleet.Target
}

// Observe makes Ready the waiters whose time has come, and those that the changes since
// the last call may help. The snapshot is kept, so it must be immutable.
func (l *List) Observe(snapshot *fleet.Snapshot, now time.Time) {
	for _, s := range l.inOrder {
		if !s.until.IsZero() && !now.Before(s.until) {
			l.unbook(s)
			s.timeOut(now)
		}
		if s.state == Nominated && nominationHasFailed(snapshot, s.Workload.ID) {
			s.reconsider(nil)
		}
	}
	earlier, unbooked := l.seen, l.unbooked
	l.seen, l.unbooked = snapshot, nil
	if earlier == nil || len(l.inOrder) == 0 {
		return
	}
	c := l.changeSince(earlier, unbooked)
	if len(c.changed)+len(c.loosened) == 0 {
		return
	}
	l.bound.loosen(c.loosened)
	for _, s := range l.inOrder {
		if opened, helps := c.helps(s); helps {
			s.reconsider(opened)
		}
	}
	l.noticeOwnRoom(earlier, c)
}

// nominationHasFailed reports whether a nomination has ended, or one of its targets has gone.
func nominationHasFailed(snapshot *fleet.Snapshot, nominee fleet.ID) bool {
	r := snapshot.Nomination(nominee)
	return r == nil || slices.ContainsFunc(r.Assignments, func(a fleet.Assignment) bool { return snapshot.Target(a.Target) == nil })
}

func (l *List) changeSince(earlier *fleet.Snapshot, unbooked []string) change {
	snapshot := l.seen
	c := change{changed: snapshot.ChangedSince(earlier)}
	if slices.ContainsFunc(earlier.ChangedSince(snapshot), func(t *fleet.Target) bool { return snapshot.Target(t.Name()) == nil }) {
		// When a target goes, weights and spreads are shared out anew among the others.
		clear(l.bound.targets)
		c.loosened = snapshot.Targets()
		return c
	}
	names := unbooked
	for _, t := range snapshot.LoosenedSince(earlier) {
		names = append(names, t.Name())
	}
	for _, t := range c.changed {
		// The holds of a transaction that was not stored vanish without having been released.
		if was := earlier.Target(t.Name()); was != nil && !was.Free().Covers(t.Free()) {
			names = append(names, t.Name())
		}
	}
	if len(names) > 0 {
		c.loosened, _ = snapshot.Select(names)
	}
	return c
}

// helps reports whether the change is a reason to try a waiter again. opened is nil
// unless only room on those targets could be what it needs.
func (c change) helps(s *status) (opened []*fleet.Target, helps bool) {
	switch {
	case s.state == Nominated:
		// Its own targets are for noticeOwnRoom. It leaves its victims only for room that is free.
		return nil, slices.ContainsFunc(s.among(c.loosened), func(t *fleet.Target) bool { return t.Free().Covers(s.demand.cost.Min(t.Allocatable())) })
	case s.dependsOnOthers:
		return nil, true
	case s.unbounded:
		return nil, len(s.among(c.loosened)) > 0
	case s.demand.most < s.replicas:
		return nil, false
	}
	if len(s.demand.opened) > 0 {
		opened = s.among(s.demand.opened)
	}
	return opened, len(opened) > 0
}

// dependsOnOthers reports whether a change on one target can open another to the waiter:
// a peer that it must be near comes or goes, or the reservation that it claims does.
func (w *Waiter) dependsOnOthers() bool {
	return w.Workload.Groups.Affinity != "" || w.Workload.Claim != ""
}

// among returns those of the targets that the waiter may use.
func (w *Waiter) among(targets []*fleet.Target) (usable []*fleet.Target) {
	if w.Targets == nil {
		return targets
	}
	for _, t := range targets {
		if _, listed := slices.BinarySearch(w.Targets, t.Name()); listed {
			usable = append(usable, t)
		}
	}
	return usable
}

// noticeOwnRoom covers the room that is a waiter's own, and so does not show as free: that
// of its nomination, and that of its pods where a report now names them.
func (l *List) noticeOwnRoom(earlier *fleet.Snapshot, c change) {
	reconsider := func(id fleet.ID) {
		for _, s := range l.byName[nameOf(id)] {
			s.reconsider(nil)
		}
	}
	loosened := make(map[string]bool, len(c.loosened))
	for _, t := range c.loosened {
		loosened[t.Name()] = true
		if was := earlier.Target(t.Name()); was == nil || was.Report() != t.Report() {
			for _, running := range t.Report().Running {
				reconsider(running.ID)
			}
		}
	}
	for r := range l.seen.Nominations() {
		if slices.ContainsFunc(r.Assignments, func(a fleet.Assignment) bool { return loosened[a.Target] }) {
			reconsider(r.Workload.ID)
		}
	}
}
