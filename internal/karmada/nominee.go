package karmada

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
)

const (
	// nomineeCheckEvery is how often a nominee's placement is rehearsed.
	nomineeCheckEvery = 2 * time.Second
	// refusalPatience is how long a nominee keeps its room while its placement is refused.
	refusalPatience = 5 * time.Second
	// schedulerPatience is how long a nominee keeps room that has come free. The scheduler needs a new summary to see it.
	schedulerPatience = time.Minute
)

// nominee is what the tries of one waiter remember of its nomination. A restart only starts these short waits again.
type nominee struct {
	nominatedAt time.Time
	// refusedSince is since when its placement has been refused, and fitsSince since when its room has been free.
	refusedSince, fitsSince time.Time
}

// holdsSince returns when a condition that is looked at again and again began to hold, or zero if it does not.
func holdsSince(began time.Time, holds bool, now time.Time) time.Time {
	if !holds {
		return time.Time{}
	}
	return waiting.Earliest(began, now)
}

// takeInCheck notes what stands in the nomination's way now, and reports whether it is to end.
func (n *nominee) takeInCheck(nominatedAt time.Time, refused, fits bool, now time.Time) (failed bool) {
	if !n.nominatedAt.Equal(nominatedAt) {
		*n = nominee{nominatedAt: nominatedAt}
	}
	n.refusedSince, n.fitsSince = holdsSince(n.refusedSince, refused, now), holdsSince(n.fitsSince, fits, now)
	return refused && now.Sub(n.refusedSince) >= refusalPatience || fits && now.Sub(n.fitsSince) >= schedulerPatience
}

// checkNominee ends a nomination whose write cannot land, and otherwise makes sure that its evictions are on record.
func (s *Source) checkNominee(ctx context.Context, b *binding, standing *fleet.Reservation, n *nominee, fits bool, now time.Time) (ended bool, err error) {
	// A rehearsal without a verdict, as when another webhook is down, means that the scheduler's write would fail too.
	refusal, err := s.refusalAfterEvictions(ctx, b, standing.Assignments, standing.Victims)
	var cause string
	switch {
	case refusal != nil:
		cause = refusal.message
	case fits && err != nil:
		cause = err.Error()
	case fits && b.foreignDenial() != "":
		cause = b.foreignDenial()
	case fits && b.restsAfterFence(now):
		cause = "its placement was admitted by berth, and never stored"
	}
	failed := n.takeInCheck(standing.CreatedAt, cause != "", fits, now)
	if failed {
		if cause == "" {
			cause = fmt.Sprintf("its room has been free for %s, and the scheduler has not placed it", schedulerPatience)
		}
		return true, s.giveUp(ctx, b, standing, cause, now)
	}
	until := standing.CreatedAt.Add(nominationPatience).Truncate(time.Second)
	if evictsAnyone(standing.Victims) && b.evictsUntil().Before(until) && standing.Workload.Version <= b.workload.Version && b.asksAsNominated(standing) {
		return false, s.setEvictsUntil(ctx, b, until)
	}
	return false, nil
}

// asksAsNominated reports whether the binding still needs what it was nominated for.
func (b *binding) asksAsNominated(standing *fleet.Reservation) bool {
	was, is := standing.Workload, *b.workload
	was.PreemptionPolicy, was.Protection, was.Runtime = is.PreemptionPolicy, is.Protection, is.Runtime
	return was.Fingerprint() == is.Fingerprint()
}

// giveUp ends a nomination. If it had victims, the request is first barred from having more.
func (s *Source) giveUp(ctx context.Context, b *binding, standing *fleet.Reservation, cause string, now time.Time) error {
	barred := evictsAnyone(standing.Victims) && b.asksAsNominated(standing)
	if barred {
		if err := s.setEvictsUntil(ctx, b, now); err != nil {
			return err
		}
	}
	s.warn(b, "PreemptionFailed", endedMessage(cause, barred))
	return s.engine.EndNomination(ctx, standing, cause)
}

// endedMessage tells why a nomination has ended. The cause may quote a webhook, full stop included.
func endedMessage(cause string, barred bool) string {
	message := "Its nomination has ended: " + strings.TrimSuffix(cause, ".")
	if barred {
		message += ". " + noSecondSet
	}
	return message
}
