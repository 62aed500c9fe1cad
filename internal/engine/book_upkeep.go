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
	// A booking is looked at ten times in the time that it has left, within these bounds, and sooner if one of its targets changes. See hurryLooks.
	minBookingRest = time.Second
	maxBookingRest = time.Hour
	// shortBookingRest is the most for one that has lost slots, since a newer booking could take the room that comes up. A new target ends it.
	shortBookingRest = 10 * time.Second
	// bookingPassLimit bounds the time that one pass spends on such looks, so that a start never waits behind thousands.
	bookingPassLimit = 100 * time.Millisecond
)

// bookingUpkeep is the job that takes each booking to its start. It moves the slots to better targets
// while there is time, recalls the borrowers in time for their grace periods, and then starts it.
// Whatever is still in the way after that is a matter for the repair of slots.
type bookingUpkeep struct {
	*Engine
	looks map[fleet.ID]bookingLook
	// graces has, for each version of a target, how long its tenants take to stop.
	graces map[*fleet.Target][]grace
	// seen is the fleet of the last pass. No booking is due before dueAt, unless that changes.
	seen  *fleet.Snapshot
	dueAt time.Time
}

type bookingLook struct {
	// lastAt is when it was last looked at, and againAt when the next look is due. Both are zero for a new booking.
	lastAt, againAt time.Time
	// isShort says that it had lost slots, when the fleet had fleetSize targets.
	isShort   bool
	fleetSize int
	// recallAt is when to look for victims again, once the time for that has come.
	recallAt time.Time
}

type grace struct {
	seconds, priority int32
	borrows           bool
}

func (u *bookingUpkeep) pass(ctx context.Context, view *reservation.View) (next time.Time, failed error) {
	if !view.HasPromises() {
		u.looks, u.graces, u.seen = nil, nil, nil
		return next, nil
	}
	changesMatter := u.followChanges(view.Snapshot)
	if !changesMatter && u.now().Before(u.dueAt) {
		return u.dueAt, nil
	}
	now, looks, graces := u.now(), map[fleet.ID]bookingLook{}, map[*fleet.Target][]grace{}
	var starting, recalling, moving []*fleet.Reservation
	for r := range view.Advances("") {
		if r.State != fleet.Booked || r.Expired(now) {
			continue
		}
		look := u.looks[r.Workload.ID]
		if look.againAt.IsZero() || look.isShort && look.fleetSize != len(view.Targets()) {
			look.againAt = now
		}
		lead := u.leadOf(view.Snapshot, r, graces)
		recallAt := latest(look.recallAt, r.StartsAt.Add(-lead))
		if !now.Before(r.StartsAt) {
			starting, next = append(starting, r), now
			continue
		}
		if !now.Before(look.againAt) {
			moving = append(moving, r)
		}
		if !now.Before(recallAt) {
			recalling, look.recallAt = append(recalling, r), now.Add(minBookingRest)
			recallAt = look.recallAt
		}
		looks[r.Workload.ID] = look
		next = waiting.Earliest(next, waiting.Earliest(r.StartsAt, waiting.Earliest(recallAt, look.againAt)))
	}
	u.looks, u.graces = looks, graces

	slices.SortStableFunc(starting, func(a, b *fleet.Reservation) int {
		return cmp.Or(a.StartsAt.Compare(b.StartsAt), a.CreatedAt.Compare(b.CreatedAt))
	})
	failed = inChunks(ctx, u.Engine, starting, func(tx *reservation.Tx, r *fleet.Reservation) { u.start(ctx, tx, r) })
	// The look that has been due longest goes first, so that no booking starves while others keep changing.
	slices.SortFunc(moving, func(a, b *fleet.Reservation) int {
		return cmp.Or(looks[a.Workload.ID].againAt.Compare(looks[b.Workload.ID].againAt), a.StartsAt.Compare(b.StartsAt))
	})
	for began := time.Now(); len(moving) > 0 && time.Since(began) < bookingPassLimit; moving = moving[1:] {
		r, look := moving[0], looks[moving[0].Workload.ID]
		snapshot, rest := u.Latest().Snapshot, min(max(r.StartsAt.Sub(now)/10, minBookingRest), maxBookingRest)
		status := u.BookingStatus(snapshot, r)
		look.isShort, look.fleetSize = status.Booked < status.Size, len(view.Targets())
		if look.isShort {
			rest = min(rest, shortBookingRest)
		}
		look.lastAt, look.againAt = now, now.Add(rest)
		looks[r.Workload.ID] = look
		failed = cmp.Or(failed, u.move(ctx, snapshot, r, status))
	}
	// Moves come first, since they may spare an eviction. The time limit bounds how long they hold up the recalls.
	for _, r := range recalling {
		failed = cmp.Or(failed, u.recall(ctx, u.Latest().Snapshot, r))
	}
	u.dueAt = next
	if failed != nil {
		u.dueAt = now
	}
	return next, failed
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
	u.tell(tx, r, grantNotice(r))
}

// requestOfBooking returns the request that would book it again.
func requestOfBooking(snapshot *fleet.Snapshot, r *fleet.Reservation) Request {
	req := requestOf(snapshot, &reservation.Entry{Workload: r.Workload, Advance: true, Terms: *cmp.Or(r.Terms, &fleet.Terms{})})
	req.StartsAt, req.expiresAt, req.repairs = r.StartsAt, &r.ExpiresAt, true
	return req
}

// move books other targets, if those give the booking more slots, or more that nothing is in the way of.
func (u *bookingUpkeep) move(ctx context.Context, snapshot *fleet.Snapshot, r *fleet.Reservation, status BookingStatus) error {
	// Once it has begun to evict, it moves only to replace slots that it has lost.
	if status.Clear == status.Size || status.Booked == status.Size && snapshot.Nomination(r.Workload.ID) != nil {
		return nil
	}
	req := requestOfBooking(snapshot, r)
	plan, err := u.planWithoutVictims(ctx, snapshot, req)
	if err == nil && !plan.places() && plan.placement.Missing < req.Workload.Replicas && r.Workload.Gang == "" {
		req.Workload.Replicas -= plan.placement.Missing
		plan, err = u.planWithoutVictims(ctx, snapshot, req)
	}
	if err != nil || !plan.places() || !plan.books {
		return err
	}
	moved := r.Clone()
	moved.Assignments = plan.booking(u.now()).Assignments
	moved.Missing = max(0, r.SlotCount()-replicasOf(moved.Assignments))
	if better := u.BookingStatus(snapshot, moved); cmp.Or(cmp.Compare(better.Booked, status.Booked), cmp.Compare(better.Clear, status.Clear)) <= 0 {
		return nil
	}
	return u.update(ctx, func(tx *reservation.Tx) error {
		if view := tx.View(); view.Reservation(r.Workload.ID) == r && view.Check(moved) == nil {
			tx.Put(moved)
			u.tell(tx, moved, moveNotice(r, moved, "which are more likely to be free at the start"))
		}
		return nil
	})
}
