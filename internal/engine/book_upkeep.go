package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

const (
	// A booking has a regular look ten times in the time that it has left, within these bounds.
	minBookingRest = time.Second
	maxBookingRest = time.Hour
	// lostSlotsRetry is how often a booking that has lost slots searches for room although no node has changed.
	// It then finds the room that other reservations have given up.
	lostSlotsRetry = 10 * time.Second
	// clusterBookingRest is the least time between two looks because a target of several nodes has changed.
	clusterBookingRest = 10 * time.Second
	// bookingPassLimit bounds the time that one pass spends on each kind of look, so that a start never waits behind thousands.
	bookingPassLimit = 100 * time.Millisecond
)

// bookingUpkeep is the job that takes each booking to its start. It moves the slots to better targets
// while there is time, recalls the borrowers in time for their grace periods, and then starts it.
// Whatever is still in the way after that is a matter for the repair of slots.
//
// A look works out a booking's status on its own targets, which takes about 1 ms. A search plans it again on
// all targets, which takes about 0.1 s on 1,000 nodes. Each booking has both regularly, and sooner when nodes change.
type bookingUpkeep struct {
	*Engine
	looks map[fleet.ID]bookingLook
	// earlyLooks has the bookings whose own nodes or records have changed since their last look.
	earlyLooks bookingQueue
	// searches has the bookings that have lost slots, or have something in their way. A change of any node wakes them.
	searches bookingQueue
	// graces has, for each version of a target, how long its tenants take to stop.
	graces map[*fleet.Target][]grace
	// seen is the fleet of the last pass. No start, recall or regular look is due before dueAt, unless that changes.
	seen  *fleet.Snapshot
	dueAt time.Time
}

type bookingLook struct {
	// booking is the record that was last looked at, and status is what that look found.
	booking *fleet.Reservation
	status  BookingStatus
	// lastAt is when it was last looked at, and againAt when the next regular look is due. Both are zero for a new booking.
	lastAt, againAt time.Time
	// recallAt is when to look for victims again, once the time for that has come.
	recallAt time.Time
}

type grace struct {
	seconds, priority int32
	borrows           bool
}

// dueBookings are the bookings whose time has come for each step.
type dueBookings struct{ start, look, recall []*fleet.Reservation }

func (u *bookingUpkeep) pass(ctx context.Context, view *reservation.View) (next time.Time, failed error) {
	if !view.HasPromises() {
		*u = bookingUpkeep{Engine: u.Engine}
		return next, nil
	}
	now := u.now()
	u.followNodes(view.Snapshot, now)
	changesMatter := u.followBookings(view.Snapshot)
	u.seen = view.Snapshot
	var due dueBookings
	if changesMatter || !now.Before(u.dueAt) {
		due = u.findDue(view.Snapshot, now)
	}

	failed = u.startAll(ctx, due.start)
	u.takeEarlyLooks(now)
	// The queue goes before the regular looks, since it gives a node that has come free to the oldest booking.
	failed = cmp.Or(failed, u.serveSearches(ctx, now))
	failed = cmp.Or(failed, u.takeRegularLooks(ctx, due.look, now))
	// Moves come first, since they may spare an eviction. The time limit bounds how long they hold up the recalls.
	for _, r := range due.recall {
		failed = cmp.Or(failed, u.recall(ctx, u.Latest().Snapshot, r))
	}
	if failed != nil {
		u.dueAt = now
	}
	return waiting.Earliest(u.dueAt, waiting.Earliest(u.earlyLooks.nextAt(), u.searches.nextAt())), failed
}

// findDue walks over all bookings, and sets dueAt to when that is next needed.
func (u *bookingUpkeep) findDue(snapshot *fleet.Snapshot, now time.Time) (due dueBookings) {
	looks, graces := map[fleet.ID]bookingLook{}, map[*fleet.Target][]grace{}
	var next time.Time
	for r := range snapshot.Advances("") {
		if r.State != fleet.Booked || r.Expired(now) {
			continue
		}
		if !now.Before(r.StartsAt) {
			due.start, next = append(due.start, r), now
			continue
		}
		look := u.looks[r.Workload.ID]
		look.againAt = cmp.Or(look.againAt, now)
		if !now.Before(look.againAt) {
			due.look = append(due.look, r)
		} else if look.booking != r {
			u.earlyLooks.add(r, now, 0)
		}
		lead := u.leadOf(snapshot, r, graces)
		recallAt := latest(look.recallAt, r.StartsAt.Add(-lead))
		if !now.Before(recallAt) {
			due.recall, look.recallAt = append(due.recall, r), now.Add(minBookingRest)
			recallAt = look.recallAt
		}
		looks[r.Workload.ID] = look
		next = waiting.Earliest(next, waiting.Earliest(r.StartsAt, waiting.Earliest(recallAt, look.againAt)))
	}
	u.looks, u.graces, u.dueAt = looks, graces, next
	for id := range u.searches.entries {
		if _, isBooked := looks[id]; !isBooked {
			u.searches.remove(id)
		}
	}
	return due
}

func (u *bookingUpkeep) startAll(ctx context.Context, bookings []*fleet.Reservation) error {
	slices.SortStableFunc(bookings, func(a, b *fleet.Reservation) int {
		return cmp.Or(a.StartsAt.Compare(b.StartsAt), a.CreatedAt.Compare(b.CreatedAt))
	})
	return inChunks(ctx, u.Engine, bookings, func(tx *reservation.Tx, r *fleet.Reservation) { u.start(ctx, tx, r) })
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// leadOf returns how long before its start a booking must begin to evict.
func (u *bookingUpkeep) leadOf(snapshot *fleet.Snapshot, r *fleet.Reservation, graces map[*fleet.Target][]grace) time.Duration {
	var longest int32
	w := &r.Workload
	for _, a := range r.Assignments {
		t := snapshot.Target(a.Target)
		if t == nil {
			continue
		}
		if _, known := graces[t]; !known {
			graces[t] = u.gracesOn(t)
		}
		for _, g := range graces[t] {
			if g.borrows && g.priority <= w.Priority || w.PreemptionPolicy == corev1.PreemptLowerPriority && g.priority < w.Priority {
				longest = max(longest, g.seconds)
			}
		}
	}
	return time.Duration(longest)*time.Second + fleet.RecallMargin
}

func (u *bookingUpkeep) gracesOn(t *fleet.Target) (graces []grace) {
	if known, found := u.graces[t]; found {
		return known
	}
	for _, n := range t.Tenants() {
		// A claimant may be a borrower once its reservation has expired, and work with a declared end once it has overrun.
		if g := (grace{n.GraceSeconds, n.Priority, n.Borrows || n.InSlots || !n.EndsAt.IsZero()}); !n.Terminating && !slices.Contains(graces, g) {
			graces = append(graces, g)
		}
	}
	return graces
}

// start turns a booking into an advance reservation. Reservations that end at that moment go in the same step.
func (u *bookingUpkeep) start(ctx context.Context, tx *reservation.Tx, booking *fleet.Reservation) {
	view := tx.Records()
	if view.Reservation(booking.Workload.ID) != booking {
		return
	}
	targets, _ := view.Select(targetsOf(booking.Assignments))
	for _, t := range targets {
		for r := range t.Reservations() {
			if r.KeepsSlots() && r.Expired(u.now()) && tx.Records().Reservation(r.Workload.ID) == r {
				u.end(ctx, tx, r, "expired")
			}
		}
	}
	r := tx.Records().Started(booking)
	tx.Put(r)
	// Measuring the slots within the transaction would work out a target's room again for each booking that starts on it.
	tx.OnCommit(func() { u.tellNow(r, u.startNotice(u.Latest().Snapshot, r)) })
}
