package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/recheck"
	"github.com/berth/berth/reservation"
)

// recall nominates a booking for the victims that have to leave before its start. The nomination has no replicas, since the booking has the room.
func (u *bookingUpkeep) recall(ctx context.Context, snapshot *fleet.Snapshot, r *fleet.Reservation) error {
	if snapshot.Reservation(r.Workload.ID) != r {
		return nil // It has just moved, and the next look is at its new targets.
	}
	var victims []fleet.Victim
	future := snapshot.AtStartOf(r, u.now())
	for _, a := range r.Assignments {
		more, err := u.victimsOn(ctx, future, r, a)
		if err != nil {
			return err
		}
		victims, future = append(victims, more...), future.Without(more)
	}
	victims = victimsDueBy(snapshot, victims, r.StartsAt.Sub(u.now())-fleet.RecallMargin)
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

// victimsDueBy keeps the victims that need all the time that is left. Each runs for as long as its own grace period
// allows. Evicted sooner, its replacement would be let in as a borrower, and be evicted in its turn. A gang goes as one.
func victimsDueBy(snapshot *fleet.Snapshot, victims []fleet.Victim, left time.Duration) []fleet.Victim {
	type unit struct {
		id   fleet.ID
		gang string
	}
	units, due := map[fleet.ID]unit{}, map[unit]bool{}
	tenants := map[string][]fleet.Tenant{}
	for _, v := range victims {
		if t := snapshot.Target(v.Target); t != nil && tenants[v.Target] == nil {
			tenants[v.Target] = t.Tenants()
		}
		units[v.ID] = unit{id: v.ID}
		mustGo := left <= 0
		for _, n := range tenants[v.Target] {
			if !n.Matches(v.ID) {
				continue
			}
			mustGo = mustGo || graceOf(&n) >= left
			if n.Gang != "" {
				units[v.ID] = unit{fleet.ID{Namespace: n.Namespace}, n.Gang}
			}
		}
		due[units[v.ID]] = due[units[v.ID]] || mustGo
	}
	return slices.DeleteFunc(victims, func(v fleet.Victim) bool { return !due[units[v.ID]] })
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
	canBeRecalled := func(n *fleet.Tenant) bool { return n.Terminating || mayRecall(r, n, u.now()) }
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
