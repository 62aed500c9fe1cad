package engine

import (
	"context"
	"reflect"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/recheck"
	"github.com/berth/berth/policy"
)

// stillHolds reports whether a plan that was made on an earlier snapshot may be stored on this one.
//
// It does not ask whether the plan is still the best, only whether what it relies on is still so.
// A plan to evict two pods from node a survives a thousand grants on other nodes. It is stale
// if a grant takes the room on a that it counted on, if one of the two has gained a protection or
// been chosen by another preemptor, or if their disruption budget has been spent.
func (e *Engine) stillHolds(plan *Plan, now *fleet.Snapshot) bool {
	then, id := plan.basis, plan.request.Workload.ID
	switch {
	case then.Reservation(id) != now.Reservation(id), !recheck.SameNomination(then.Nomination(id), now.Nomination(id)):
		return false
	case plan.books:
		return !plan.places() || now.Check(plan.booking(e.now())) == nil
	case plan.places():
		return e.roomRemains(plan, now, now, plan.placement.Assignments)
	case !plan.preempts() || plan.proposal.Stands:
		return true
	}
	return recheck.Victims(then, now, plan.proposal.Victims) &&
		e.roomRemains(plan, now, recheck.Future(now, id, plan.proposal), plan.proposal.Assignments)
}

// withFewerVictims returns the plan with only some of its victims, unless a filter needs the others gone.
func (e *Engine) withFewerVictims(plan *Plan, victims []fleet.Victim, now *fleet.Snapshot) *Plan {
	spared := *plan
	spared.proposal.Victims, spared.proposal.Optimal = victims, false
	if reflect.DeepEqual(victims, plan.proposal.Victims) || !e.stillHolds(&spared, now) {
		return plan
	}
	return &spared
}

// maySpareVictims is false for a plan that does not count on all terminating pods to leave, or on all free room.
// A victim is given back on the assumption that both hold.
func (p *Plan) maySpareVictims() bool { return !p.avoidsStuckPods && !p.assumesLessRoom }

func (p *Plan) preemption() recheck.Preemption {
	return recheck.Preemption{
		Proposal: p.proposal, Then: p.basis, Workload: p.request.Workload, Advance: p.request.Advance, Required: p.request.Eviction.Required,
		Now: p.cycle.Now, ExpiresAt: p.request.expiry(p.cycle.Now),
	}
}

// repair returns a stale plan with new victims in the place of those that have changed, or nil if that fails.
//
// A search for 300 victims takes seconds, and in a busy cluster one of them ends meanwhile every
// time. Searching again from nothing would never succeed, while a repair takes milliseconds.
func (e *Engine) repair(ctx context.Context, stale *Plan) (*Plan, error) {
	now := e.Latest().Snapshot
	plan, err := e.Plan(ctx, stale.preemption().HeadStart(now), stale.request)
	if err != nil || !plan.preempts() {
		return nil, err
	}
	plan.basis, plan.slow, plan.proposal.Optimal = now, true, false
	if !plan.maySpareVictims() {
		return plan, nil
	}
	search := e.searches.Join(ctx)
	defer search.Leave()
	victims, err := plan.preemption().SpareAfterRepair(stale.preemption(), search.Checkpoint)
	if err != nil {
		return nil, err
	}
	return e.withFewerVictims(plan, victims, now), nil
}

// roomRemains reports whether the assignments pass the filters in future, which is now without
// the plan's victims, and whether the targets that have changed still have room for them.
func (e *Engine) roomRemains(plan *Plan, now, future *fleet.Snapshot, assignments []fleet.Assignment) bool {
	cycle, err := e.cycleOn(future, plan, assignments)
	if err != nil || refusedByRule(cycle, assignments) != nil {
		return false
	}
	return !slices.ContainsFunc(assignments, func(a fleet.Assignment) bool {
		changed := now.Target(a.Target) != plan.basis.Target(a.Target)
		return changed && a.Replicas > cycle.Candidate(a.Target).Room.Total()
	})
}

// cycleOn filters only the targets that a plan has chosen.
func (e *Engine) cycleOn(snapshot *fleet.Snapshot, plan *Plan, assignments []fleet.Assignment) (*policy.Cycle, error) {
	req := plan.request
	req.Targets = targetsOf(assignments)
	profile, cycle, err := e.begin(snapshot, req, "targets[%d]")
	if err != nil {
		return nil, err
	}
	return cycle, profile.Filter(cycle)
}
