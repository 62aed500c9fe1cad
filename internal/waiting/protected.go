package waiting

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
)

// The cheap estimate in bound.go takes nearly every pod of a lower priority for a possible victim. Only a search finds out
// that they are protected after all: by a budget, a gang or a minimum runtime. Two rules keep such a preemptor
// from costing a search of the whole fleet after every release, and from missing its chance.
//
// After a change it first searches only the targets that may have gained room, for one replica. Say that a pod ends on one
// of 5,000 nodes, and that the budget of the other pods there allows no eviction. One node is searched, and the waiter stays Blocked.
//
// Gangs and budgets span targets, so a change to those can help somewhere else. Say that a gang's launcher has opted out,
// and ends on a small node. That node is of no use to the waiter, but the gang's workers can now be evicted. So such a change
// is followed by a full try. Since gangs come and go all the time, that is no sooner than maxRetryDelay after the last try.

// nextTry returns the function for the try of a Ready waiter.
func (s *status) nextTry(snapshot *fleet.Snapshot) func(context.Context, Attempt) (Result, error) {
	if !s.canSearchChangedTargetsFirst(snapshot) {
		return s.Try
	}
	promising, retryAt := s.promising, s.until
	return func(ctx context.Context, attempt Attempt) (Result, error) {
		cannotFit, protectedUntil := s.CannotFitOn(ctx, attempt.Snapshot, promising)
		if cannotFit {
			return Result{State: Blocked, Proved: true, RetryAt: Earliest(retryAt, protectedUntil)}, nil
		}
		return s.Try(ctx, attempt)
	}
}

func (s *status) canSearchChangedTargetsFirst(snapshot *fleet.Snapshot) bool {
	// The other targets must be known to be of no use still. With a spread, a topology, a peer or a claim, a change on one can open another.
	if s.CannotFitOn == nil || s.promising == nil || s.unproved || s.dependsOnOthers {
		return false
	}
	usable := len(snapshot.Targets())
	if s.Targets != nil {
		usable = len(s.Targets)
	}
	// If more than half of the targets have changed, a search of them all costs hardly more.
	return 2*len(s.promising) <= usable
}

// noteTry records that a try begins.
func (l *List) noteTry(s *status, now time.Time) {
	if s.Preempts {
		l.lastTriedAt[s] = now
	}
}

// scheduleFullTries gives each preemptor that has been tried a time for another try, if a gang has changed or a budget allows more.
func (l *List) scheduleFullTries(earlier, now *fleet.Snapshot) {
	if len(l.lastTriedAt) == 0 || earlier == now || !spendingHasFallen(earlier, now) && !gangsHaveChanged(earlier, now) {
		return
	}
	for s, triedAt := range l.lastTriedAt {
		l.activate(s)
		s.retryBy(triedAt.Add(maxRetryDelay))
	}
	clear(l.lastTriedAt)
}

// spendingHasFallen reports whether nominations have given back some of a budget.
func spendingHasFallen(earlier, now *fleet.Snapshot) bool {
	spent := now.Spent()
	for budget, spentEarlier := range earlier.Spent() {
		if spent[budget] < spentEarlier {
			return true
		}
	}
	return false
}

// gangsHaveChanged reports whether a member of any gang has come, gone or changed.
func gangsHaveChanged(earlier, now *fleet.Snapshot) bool {
	differs := func(t *fleet.Target) bool {
		return !reflect.DeepEqual(gangMembersOn(earlier.Target(t.Name())), gangMembersOn(now.Target(t.Name())))
	}
	return slices.ContainsFunc(now.ChangedSince(earlier), differs) || slices.ContainsFunc(earlier.ChangedSince(now), differs)
}

type gangMembers struct {
	running  []*fleet.Running
	reserved []*fleet.Reservation
}

// gangMembersOn takes a target that may be nil.
func gangMembersOn(t *fleet.Target) (members gangMembers) {
	if t == nil {
		return members
	}
	for _, r := range t.Report().Running {
		if r.Gang != "" {
			members.running = append(members.running, r)
		}
	}
	for r := range t.Reservations() {
		if r.Workload.Gang != "" {
			members.reserved = append(members.reserved, r)
		}
	}
	return members
}
