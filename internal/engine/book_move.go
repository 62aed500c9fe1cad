package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// takeEarlyLooks looks at the bookings whose own nodes or records have changed.
func (u *bookingUpkeep) takeEarlyLooks(now time.Time) {
	u.earlyLooks.serve(now, func(id fleet.ID) bool {
		snapshot := u.Latest().Snapshot
		if r := bookingIn(snapshot, id, now); r != nil {
			u.look(snapshot, r, now)
		}
		return false
	})
}

// serveSearches searches for better targets for the bookings that are due in the queue. A search that moves
// a booking is exempt from the rate limit, so that the bookings of a hundred drained nodes move at full speed.
func (u *bookingUpkeep) serveSearches(ctx context.Context, now time.Time) (failed error) {
	u.searches.serve(now, func(id fleet.ID) bool {
		hasMoved, err := u.lookAndSearch(ctx, id, now)
		failed = cmp.Or(failed, err)
		return hasMoved
	})
	return failed
}

// takeRegularLooks is not rate-limited, so a booking whose start is near never waits behind the queues.
func (u *bookingUpkeep) takeRegularLooks(ctx context.Context, bookings []*fleet.Reservation, now time.Time) (failed error) {
	// The look that has been due longest goes first, so that no booking starves.
	slices.SortFunc(bookings, func(a, b *fleet.Reservation) int {
		return cmp.Or(u.looks[a.Workload.ID].againAt.Compare(u.looks[b.Workload.ID].againAt), a.StartsAt.Compare(b.StartsAt), a.CreatedAt.Compare(b.CreatedAt))
	})
	began := time.Now()
	for _, r := range bookings {
		look := u.looks[r.Workload.ID]
		look.againAt = nextRegularLook(r, now)
		u.looks[r.Workload.ID] = look
		_, err := u.lookAndSearch(ctx, r.Workload.ID, now)
		failed = cmp.Or(failed, err)
		if time.Since(began) >= bookingPassLimit {
			break
		}
	}
	return failed
}

func nextRegularLook(r *fleet.Reservation, now time.Time) time.Time {
	return now.Add(min(max(r.StartsAt.Sub(now)/10, minBookingRest), maxBookingRest))
}

// bookingIn returns nil if the booking has gone, or if its start has come.
func bookingIn(snapshot *fleet.Snapshot, id fleet.ID, now time.Time) *fleet.Reservation {
	r := snapshot.Reservation(id)
	if r == nil || r.State != fleet.Booked || !now.Before(r.StartsAt) {
		return nil
	}
	return r
}

// look works out a booking's status, tells its owner of any change, and queues a search if other targets might be better.
func (u *bookingUpkeep) look(snapshot *fleet.Snapshot, r *fleet.Reservation, now time.Time) BookingStatus {
	id, status := r.Workload.ID, u.BookingStatus(snapshot, r)
	look := u.looks[id]
	u.tellBookingStatus(r, look.status, status)
	look.booking, look.status, look.lastAt = r, status, now
	// The start may have been brought forward since the regular look was set.
	if sooner := nextRegularLook(r, now); sooner.Before(look.againAt) {
		look.againAt, u.dueAt = sooner, waiting.Earliest(u.dueAt, sooner)
	}
	u.looks[id] = look
	u.earlyLooks.remove(id)
	if status.Clear == status.Size {
		u.searches.remove(id)
	} else {
		u.searches.add(r, now, status.searchHeadStart())
	}
	return status
}

// lookAndSearch moves a booking if it needs better targets, and there are some. If it stays, it waits in the queue for a node to change.
func (u *bookingUpkeep) lookAndSearch(ctx context.Context, id fleet.ID, now time.Time) (hasMoved bool, err error) {
	snapshot := u.Latest().Snapshot
	r := bookingIn(snapshot, id, now)
	if r == nil {
		return false, nil
	}
	status := u.look(snapshot, r, now)
	if status.Clear == status.Size {
		return false, nil
	}
	hasMoved, err = u.move(ctx, snapshot, r, status)
	var retryAt time.Time
	if status.hasLostSlots() || err != nil {
		retryAt = now.Add(lostSlotsRetry)
	}
	u.searches.remove(id)
	u.searches.add(r, retryAt, status.searchHeadStart())
	if errors.Is(err, waiting.ErrStale) {
		return false, nil
	}
	return hasMoved, err
}

// requestOfBooking returns the request that would book it again.
func requestOfBooking(snapshot *fleet.Snapshot, r *fleet.Reservation) Request {
	req := requestOf(snapshot, &reservation.Entry{Workload: r.Workload, Advance: true, Terms: *cmp.Or(r.Terms, &fleet.Terms{})})
	req.StartsAt, req.expiresAt, req.repairs = r.StartsAt, &r.ExpiresAt, true
	return req
}

// move books other targets, if those give the booking more slots, or more that nothing is in the way of.
// It fails with [waiting.ErrStale] if the booking has changed during the search, or the room has been taken.
func (u *bookingUpkeep) move(ctx context.Context, snapshot *fleet.Snapshot, r *fleet.Reservation, status BookingStatus) (hasMoved bool, err error) {
	// Once it has begun to evict, it moves only to replace slots that it has lost.
	if !status.hasLostSlots() && snapshot.Nomination(r.Workload.ID) != nil {
		return false, nil
	}
	req := requestOfBooking(snapshot, r)
	plan, err := u.planWithoutVictims(ctx, snapshot, req)
	if err == nil && !plan.places() && plan.placement.Missing < req.Workload.Replicas && r.Workload.Gang == "" {
		req.Workload.Replicas -= plan.placement.Missing
		plan, err = u.planWithoutVictims(ctx, snapshot, req)
	}
	if err != nil || !plan.places() || !plan.books {
		return false, err
	}
	moved := r.Clone()
	moved.Assignments = plan.booking(u.now()).Assignments
	moved.Missing = max(0, r.SlotCount()-replicasOf(moved.Assignments))
	if better := u.BookingStatus(snapshot, moved); cmp.Or(cmp.Compare(better.Booked, status.Booked), cmp.Compare(better.Clear, status.Clear)) <= 0 {
		return false, nil
	}
	err = u.update(ctx, func(tx *reservation.Tx) error {
		if view := tx.View(); view.Reservation(r.Workload.ID) != r || view.Check(moved) != nil {
			return waiting.ErrStale
		}
		tx.Put(moved)
		u.tell(tx, moved, moveNotice(r, moved, whyBookingMoved(status, surplus(r, moved))))
		return nil
	})
	return err == nil, err
}
