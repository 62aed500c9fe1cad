package waiting

import (
	"context"

	"github.com/berth/berth/fleet"
)

// The cheap estimate in bound.go takes nearly every pod of a lower priority for a possible victim. Only a search finds out
// that they are protected after all: by a budget, a gang or a minimum runtime. Such a preemptor must not cost a search of
// the whole fleet after every release. So it first searches only the targets that may have gained room, for one replica.
//
// Say that a pod ends on one of 5,000 nodes, and that the budget of the other pods there allows no
// eviction. One node is searched, and the waiter stays Blocked.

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
