package waiting

import (
	"context"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
)

// The bound takes nearly every pod of a lower priority for a possible victim. Only a search finds out that they are
// protected after all: by a budget, a gang or a minimum runtime. Two rules keep such a preemptor from costing
// a search of the fleet after every release, and from missing its chance.
//
// After a change it first searches only the targets that have loosened, for one replica. Say that a pod ends on one of
// 5,000 nodes, and that a spent budget covers the other pods there. One node is searched, and the waiter stays Blocked.
//
// Gangs and budgets span targets, so a change to those can help somewhere else. Say that a gang's launcher has opted out,
// and ends on a small node. That node is of no use to the waiter, but the gang's workers can now be evicted. So such a change
// is followed by a whole try. Since gangs come and go all the time, that is no sooner than maxRetryDelay after the last try.

// nextTry returns the function for the try of a Ready waiter.
func (s *status) nextTry(snapshot *fleet.Snapshot) func(context.Context, Attempt) (Result, error) {
	promising, retryAt := s.promising, s.until
	usable := len(snapshot.Targets())
	if s.Targets != nil {
		usable = len(s.Targets)
	}
	// With a spread or a peer, the targets cannot be judged apart. With most of them, it would save nothing.
	if s.SearchOn == nil || promising == nil || s.dependsOnOthers || 2*len(promising) > usable {
		return s.Try
	}
	return func(ctx context.Context, attempt Attempt) (Result, error) {
		hopeless, protectedUntil := s.SearchOn(ctx, attempt.Snapshot, promising)
		if hopeless {
			return Result{State: Blocked, RetryAt: Earliest(retryAt, protectedUntil)}, nil
		}
		return s.Try(ctx, attempt)
	}
}

// retryPreemptors schedules a whole try for each preemptor that has had a try, if the change touches a gang or a budget.
func (l *List) retryPreemptors(c change) {
	if len(l.lastSearch) == 0 || !slices.ContainsFunc(c.changed, sharesProtection) {
		return
	}
	for s, searchedAt := range l.lastSearch {
		l.activate(s)
		s.retryBy(searchedAt.Add(maxRetryDelay))
	}
	clear(l.lastSearch)
}

// sharesProtection reports whether a target has a member of a gang, or a nomination that spends a budget.
func sharesProtection(t *fleet.Target) bool {
	spendsBudget := func(v fleet.Victim) bool { return len(v.Budgets) > 0 }
	for r := range t.Reservations() {
		if r.Workload.Gang != "" || slices.ContainsFunc(r.Victims, spendsBudget) {
			return true
		}
	}
	return slices.ContainsFunc(t.Report().Running, func(r *fleet.Running) bool { return r.Gang != "" })
}

// noteSearch records that a preemptor's try begins.
func (l *List) noteSearch(s *status, now time.Time) {
	if s.Preempts {
		l.lastSearch[s] = now
	}
}
