package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/recheck"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// Gang is workloads that get their room together. After each transaction, all its parts are granted,
// or all are nominated, or none has anything.
type Gang struct {
	// Parts has a request for each size of pod, the hardest to place first. They have the same topology.
	Parts []Request
	// Standing are the reservations and nominations that the gang has, for these parts or for earlier ones.
	Standing []*fleet.Reservation
	// SlotsUntil is when the reservations expire.
	SlotsUntil time.Time
}

// PlaceGang reserves for a gang, or nominates it, or ends what it has. Its reservations are placed afresh, so they can move.
// It returns Scheduled, Preempting or Unschedulable.
func (e *Engine) PlaceGang(ctx context.Context, snapshot *fleet.Snapshot, g Gang) (Decision, error) {
	obsolete, draft := g.obsolete(), snapshot.Edit()
	for _, r := range obsolete {
		deleteFrom(draft, r)
	}
	plans, err := e.planGang(ctx, draft.Snapshot(), g.Parts)
	if err != nil {
		return Decision{}, err
	}
	if last := plans[len(plans)-1]; !last.places() && !last.preempts() {
		return last.refusal(), e.EndAll(ctx, g.Standing, "the gang has no room")
	}

	decision, store := Decision{Outcome: Scheduled}, e.grantPlacement
	if slices.ContainsFunc(plans, func(p *Plan) bool { return !p.places() }) {
		decision.Outcome, store = Preempting, e.nominate
		for _, plan := range plans {
			decision.RetryAt = waiting.Earliest(decision.RetryAt, plan.proposal.RetryAt)
			plan.nominateWithoutVictims()
			// The best victims for each part in turn need not be the best for all of them.
			plan.proposal.Optimal = plan.proposal.Optimal && len(g.Parts) == 1
		}
		plans = slices.DeleteFunc(plans, func(p *Plan) bool { return p.proposal.Stands })
	}
	if len(plans)+len(obsolete) == 0 {
		return decision, nil
	}
	err = e.updateBehindQueue(ctx, g.Parts[0], behindHigherPriorities, func(tx *reservation.Tx) error {
		if err := e.endAll(ctx, tx, obsolete, "placed again"); err != nil {
			return err
		}
		for _, plan := range plans {
			if !e.stillHolds(plan, tx.View().Snapshot) {
				return waiting.ErrStale
			}
			stored := *plan
			stored.request.Targets = nil // The request is never repeated from the ledger, and the list can be long.
			if decision.Outcome == Scheduled {
				stored.request.TTL = g.SlotsUntil.Sub(plan.cycle.Now)
			}
			if _, err := store(ctx, tx, &stored); err != nil {
				return err
			}
		}
		return nil
	})
	if veto, vetoed := errors.AsType[*refusalError](err); vetoed {
		return Decision{Outcome: Unschedulable, Reason: veto.Error()}, e.EndAll(ctx, g.Standing, "the gang has no room")
	}
	return decision, err
}

// obsolete returns all that a new plan replaces, whatever it is: the reservations, and the nominations of parts that have gone.
func (g Gang) obsolete() []*fleet.Reservation {
	return slices.DeleteFunc(slices.Clone(g.Standing), func(r *fleet.Reservation) bool {
		return r.State == fleet.Nominated && slices.ContainsFunc(g.Parts, func(part Request) bool { return part.Workload.ID == r.Workload.ID })
	})
}

func deleteFrom(draft *fleet.Draft, r *fleet.Reservation) {
	if r.State == fleet.Nominated {
		draft.DeleteNomination(r.Workload.ID)
	} else {
		draft.Delete(r.Workload.ID)
	}
}

// planGang returns a plan for each part, or ends with that of a part which has no room. It evicts for none if all fit somewhere.
func (e *Engine) planGang(ctx context.Context, snapshot *fleet.Snapshot, parts []Request) ([]*Plan, error) {
	if len(parts) > 1 {
		plans, err := e.planInSomeOrder(ctx, snapshot, parts, e.planWithoutVictims)
		if err != nil || plans[len(plans)-1].places() {
			return plans, err
		}
	}
	return e.planInSomeOrder(ctx, snapshot, parts, e.Plan)
}

// planInSomeOrder lets a part that has found no room go first in the next try. A launcher that
// may use only one node would otherwise lose it to the workers, which can go anywhere.
func (e *Engine) planInSomeOrder(ctx context.Context, snapshot *fleet.Snapshot, parts []Request, plan planner) ([]*Plan, error) {
	for tries := len(parts); ; tries-- {
		plans, err := e.planInOneDomain(ctx, snapshot, parts, plan)
		last := len(plans) - 1
		if err != nil || len(plans[last].assignments()) > 0 || last == 0 || tries == 1 {
			return plans, err
		}
		parts = slices.Concat(parts[last:last+1], parts[:last], parts[last+1:])
	}
}

type planner func(context.Context, *fleet.Snapshot, Request) (*Plan, error)

// planInOneDomain plans each part on the fleet as those before it leave it. The first chooses the
// domain of the required topology. If another has no room there, the first chooses again among the rest.
func (e *Engine) planInOneDomain(ctx context.Context, snapshot *fleet.Snapshot, parts []Request, plan planner) ([]*Plan, error) {
	label, first := parts[0].Workload.Topology.Required, parts[0]
	// furthest is the last try in which a later part had no room. That part is then the one to go first.
	var furthest []*Plan
	for {
		made, err := plan(ctx, snapshot, first)
		if err != nil {
			return nil, err
		}
		plans := []*Plan{made}
		if len(made.assignments()) == 0 && furthest != nil {
			return furthest, nil
		}
		if len(parts) == 1 || len(made.assignments()) == 0 {
			return plans, nil
		}
		value := snapshot.Target(made.assignments()[0].Target).Report().Labels[label]
		inDomain := func(t *fleet.Target) bool { return t.Report().Labels[label] == value }
		for _, part := range parts[1:] {
			if len(made.assignments()) == 0 {
				break
			}
			part.Targets = targetsWhere(snapshot, part.Targets, inDomain)
			made, err = plan(ctx, made.result(), part)
			if err != nil {
				return nil, err
			}
			plans = append(plans, made)
		}
		if len(made.assignments()) > 0 || label == "" {
			return plans, nil
		}
		furthest = plans
		first.Targets = targetsWhere(snapshot, first.Targets, func(t *fleet.Target) bool { return !inDomain(t) })
	}
}

// targetsWhere narrows a request's targets, where nil means all. The result is never nil.
func targetsWhere(snapshot *fleet.Snapshot, among []string, keep func(*fleet.Target) bool) []string {
	targets, names := snapshot.Targets(), []string{}
	if among != nil {
		targets, _ = snapshot.Select(among)
	}
	for _, t := range targets {
		if keep(t) {
			names = append(names, t.Name())
		}
	}
	return names
}

// assignments returns where the plan puts its workload, with or without victims, or nil.
func (p *Plan) assignments() []fleet.Assignment {
	if p.places() {
		return p.placement.Assignments
	}
	return p.proposal.Assignments
}

// result returns the plan's snapshot as it would be with the plan stored.
func (p *Plan) result() *fleet.Snapshot {
	if p.proposal.Stands {
		return p.basis
	}
	draft, now := p.basis.Edit(), p.cycle.Now
	r := p.basis.Ask(p.request.Workload, p.request.Advance).Nominate(p.assignments(), p.proposal.Victims, now, now.Add(p.request.lifetime()))
	r.Victims = nil
	for _, v := range p.proposal.Victims {
		switch v.Fate {
		case fleet.CancelAdvance:
			draft.Delete(v.ID)
		case fleet.CancelNomination:
			draft.DeleteNomination(v.ID)
		case fleet.Evict, fleet.Leaving:
			r.Victims = append(r.Victims, v)
		}
	}
	draft.Put(r)
	return draft.Snapshot()
}

// nominateWithoutVictims makes a part that fits keep its room by a nomination, while other parts wait for their victims.
func (p *Plan) nominateWithoutVictims() {
	if !p.places() {
		return
	}
	p.proposal.Assignments = p.placement.Assignments
	own := p.cycle.Ask.Nomination()
	lacksRoom := func(a fleet.Assignment) bool {
		candidate := p.cycle.Candidate(a.Target)
		return candidate == nil || !candidate.Eligible() || candidate.Room.Total() < a.Replicas
	}
	p.proposal.Stands = own != nil && own.Workload.Fingerprint() == p.request.Workload.Fingerprint() &&
		!slices.ContainsFunc(own.Assignments, lacksRoom) && sameReplicas(own.Assignments, p.placement.Assignments)
}

// EndAll ends reservations and nominations together. If one has changed since the caller saw it, it ends none, and returns [waiting.ErrStale].
func (e *Engine) EndAll(ctx context.Context, seen []*fleet.Reservation, cause string) error {
	if len(seen) == 0 {
		return nil
	}
	return e.ledger.Update(ctx, func(tx *reservation.Tx) error { return e.endAll(ctx, tx, seen, cause) })
}

func (e *Engine) endAll(ctx context.Context, tx *reservation.Tx, seen []*fleet.Reservation, cause string) error {
	for _, was := range seen {
		current := tx.Records().Reservation(was.Workload.ID)
		unchanged := current == was
		if was.State == fleet.Nominated {
			current = tx.Records().Nomination(was.Workload.ID)
			unchanged = recheck.SameNomination(current, was)
		}
		if !unchanged {
			return waiting.ErrStale
		}
		e.end(ctx, tx, current, cause)
	}
	return nil
}
