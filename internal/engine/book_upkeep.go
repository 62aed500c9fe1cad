package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/recheck"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

const (
	// A booking is looked at ten times in the time that it has left, within these bounds, and whenever one of its targets comes, goes or is tainted.
	minBookingRest = time.Second
	maxBookingRest = time.Hour
	// bookingPassBudget bounds the time that one pass spends on such looks, so that a start never waits behind thousands.
	bookingPassBudget = 100 * time.Millisecond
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
	againAt time.Time
	// open counts its targets that existed and had no taint.
	open int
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
		lead, open := u.inspect(view.Snapshot, r, graces)
		if open != look.open {
			look.againAt, look.open = now, open
		}
		recallAt := latest(look.recallAt, r.StartsAt.Add(-lead))
		switch {
		case !now.Before(r.StartsAt):
			starting = append(starting, r)
		case !now.Before(look.againAt):
			moving = append(moving, r)
		case !now.Before(recallAt):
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
	for _, r := range recalling {
		failed = cmp.Or(failed, u.recall(ctx, u.Latest().Snapshot, r))
	}
	slices.SortFunc(moving, func(a, b *fleet.Reservation) int { return a.StartsAt.Compare(b.StartsAt) })
	for began := time.Now(); len(moving) > 0 && time.Since(began) < bookingPassBudget; moving = moving[1:] {
		r, look := moving[0], looks[moving[0].Workload.ID]
		look.againAt = now.Add(min(max(r.StartsAt.Sub(now)/10, minBookingRest), maxBookingRest))
		looks[r.Workload.ID] = look
		failed = cmp.Or(failed, u.move(ctx, u.Latest().Snapshot, r))
	}
	u.dueAt = next
	if failed != nil {
		u.seen = nil
	}
	return next, failed
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// inspect returns how long before its start a booking must begin to evict, and how many of its targets are open.
func (u *bookingUpkeep) inspect(snapshot *fleet.Snapshot, r *fleet.Reservation, graces map[*fleet.Target][]grace) (lead time.Duration, open int) {
	var longest int32
	w := &r.Workload
	for _, a := range r.Assignments {
		t := snapshot.Target(a.Target)
		if t == nil {
			continue
		}
		if !t.Tainted() {
			open++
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
	return time.Duration(longest)*time.Second + fleet.RecallMargin, open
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
func (u *bookingUpkeep) move(ctx context.Context, snapshot *fleet.Snapshot, r *fleet.Reservation) error {
	status := u.BookingStatus(snapshot, r)
	if status.Clear == status.Size || snapshot.Nomination(r.Workload.ID) != nil {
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

// recall nominates a booking for the victims that have to leave before its start. The nomination has no replicas, since the booking has the room.
func (u *bookingUpkeep) recall(ctx context.Context, snapshot *fleet.Snapshot, r *fleet.Reservation) error {
	var victims []fleet.Victim
	future := snapshot.AtStartOf(r, u.now())
	for _, a := range r.Assignments {
		more, err := u.victimsOn(ctx, future, r, a)
		if err != nil {
			return err
		}
		victims, future = append(victims, more...), future.Without(more)
	}
	if len(victims) == 0 {
		return nil
	}
	return u.update(ctx, func(tx *reservation.Tx) error {
		view, now := tx.View(), u.now()
		if view.Reservation(r.Workload.ID) != r || !recheck.Victims(snapshot, view.Snapshot, victims) {
			return nil // The next look chooses again.
		}
		nomination := &fleet.Reservation{
			Workload: r.Workload, State: fleet.Nominated, Advance: true, Repairs: true, Object: r.Object,
			CreatedAt: now, ExpiresAt: r.StartsAt.Add(DefaultTTL),
		}
		for _, a := range r.Assignments {
			nomination.Assignments = append(nomination.Assignments, fleet.Assignment{Target: a.Target})
		}
		if earlier := view.Nomination(r.Workload.ID); earlier != nil {
			nomination.Victims = slices.Clone(earlier.Victims)
		}
		plan := &Plan{request: Request{Workload: &r.Workload}}
		plan.proposal.Assignments, plan.proposal.Victims = r.Assignments, victims
		spendBudgets(tx, victims, now)
		u.logPreemption(ctx, tx, plan)
		nomination.Victims = append(nomination.Victims, u.cancelReservations(ctx, tx, plan)...)
		tx.Put(nomination)
		u.tell(tx, r, preemptionNotice(&fleet.Reservation{Assignments: r.Assignments, Victims: victims}))
		return nil
	})
}

// victimsOn returns the new victims for a booking's slots on one target: for all of them, or else for those that borrowers alone are in the way of.
func (u *bookingUpkeep) victimsOn(ctx context.Context, future *fleet.Snapshot, r *fleet.Reservation, a fleet.Assignment) ([]fleet.Victim, error) {
	t := future.Target(a.Target)
	if t == nil {
		return nil, nil
	}
	// The booking has its targets, so its rules for choosing them have nothing to say.
	w := r.Workload
	w.Placement, w.Topology, w.Groups = fleet.Placement{ClusterTolerations: w.Placement.ClusterTolerations}, fleet.Topology{}, fleet.Groups{}
	canBeRecalled := func(n *fleet.Tenant) bool {
		return makesWayFor(n, &w) || n.Terminating || n.HasOverrun(u.now()) && !n.InSlots && n.Priority <= w.Priority
	}
	withoutBorrowers := future.Ask(&w, true).Room(t.Foreseen(fleet.Window{}, canBeRecalled)).Total()
	for _, replicas := range slices.Compact([]int32{a.Replicas, min(a.Replicas, withoutBorrowers)}) {
		w.Replicas = replicas
		plan, err := u.planRecall(ctx, future, r, Request{Workload: &w, Advance: true, Targets: []string{a.Target}, Profile: profileOf(r)})
		if _, invalid := errors.AsType[*InvalidError](err); invalid {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		if plan.places() || plan.preempts() {
			return slices.DeleteFunc(slices.Clone(plan.proposal.Victims), func(v fleet.Victim) bool { return v.Fate == fleet.Leaving }), nil
		}
	}
	return nil, nil
}

// planRecall prefers the borrowers that can be gone by the start, although slower ones may have a lower priority.
func (u *bookingUpkeep) planRecall(ctx context.Context, future *fleet.Snapshot, r *fleet.Reservation, req Request) (*Plan, error) {
	inTime, asBorrowersOnly := req, *req.Workload
	asBorrowersOnly.PreemptionPolicy = corev1.PreemptNever
	inTime.Workload, inTime.Eviction.Recall = &asBorrowersOnly, recallOf(r, req.Targets)
	inTime.Eviction.Recall.By = r.StartsAt
	plan, err := u.Plan(ctx, future, inTime)
	if err != nil || plan.places() || plan.preempts() {
		return plan, err
	}
	req.Eviction.Recall = recallOf(r, req.Targets)
	return u.Plan(ctx, future, req)
}
