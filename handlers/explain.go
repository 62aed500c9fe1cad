package handlers

import (
	"cmp"
	"context"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/reference"
	"github.com/berth/berth/openapi"
)

// defaultListed is how many targets an explanation lists per cause, and how many holders per target.
const defaultListed = 10

// These are the states of a holder that has no outstanding reservation.
const (
	stateRunning     fleet.State = "Running"
	stateTerminating fleet.State = "Terminating"
)

func (s *server) explain(ctx context.Context, in *openapi.ExplainRequest) (*openapi.Explanation, error) {
	pending, err := s.pendingOf(ctx, in)
	if err != nil {
		return nil, err
	}
	limit := defaultListed
	if in.Limit != nil {
		limit = int(*in.Limit)
	}
	x, err := s.engine.Explain(ctx, pending, limit)
	if err != nil {
		return nil, err
	}
	x.Rejected = nil // Refusals has them, grouped by cause
	out := &openapi.Explanation{
		Workload: openapi.ID(pending.Workload.ID), Decision: *decisionOf(x.Decision), QueuePosition: x.QueuePosition,
		Candidates: len(x.Cycle.Candidates), FeasibleCount: x.FeasibleCount, Preemption: x.Preemption, Term: x.Term,
		EstimatedStart: x.EstimatedStart, WaitsFor: x.WaitsFor, Notes: x.Notes,
	}
	for _, c := range x.Best {
		prospect := openapi.Prospect{
			Score:             openapi.Score{Target: c.Target.Name(), Score: c.Score, Plugins: x.Cycle.PluginScores(c)},
			AvailableReplicas: c.Room.Available(),
		}
		if !x.HasRoom {
			shortfall := x.ShortfallOn(prospect.Target)
			prospect.Missing, prospect.Unnamed = shortfall.Missing, shortfall.Unnamed
			prospect.HeldBy, prospect.HolderCount = holdersOf(shortfall, limit), len(shortfall.Holders)
			prospect.QuotaBound = c.Room.Quota < c.Room.Capacity
		}
		out.Feasible = append(out.Feasible, prospect)
	}
	for _, r := range x.Refusals {
		refusal := openapi.Refusal{Plugin: r.Plugin, Cause: r.Cause, Resolvable: r.Resolvable, Count: r.Count}
		for _, near := range r.Nearest {
			refused := openapi.Refused{Target: near.Target, Reason: near.Reason, Missing: near.Missing}
			if near.AboutRoom() {
				shortfall := x.ShortfallOn(near.Target)
				refused.HeldBy, refused.HolderCount, refused.Unnamed = holdersOf(shortfall, limit), len(shortfall.Holders), shortfall.Unnamed
			}
			refusal.Targets = append(refusal.Targets, refused)
		}
		out.Refusals = append(out.Refusals, refusal)
	}
	return out, nil
}

func (s *server) pendingOf(ctx context.Context, in *openapi.ExplainRequest) (pending engine.Pending, err error) {
	if in.Pending == nil {
		pending.Request, err = requestOf(in.Subject, in.Targets)
		return pending, err
	}
	pending, err = s.engine.Pending(ctx, reference.Readings(*in.Pending))
	if err != nil {
		return pending, err
	}
	w := *pending.Workload
	w.PreemptionPolicy = cmp.Or(in.PreemptionPolicy, w.PreemptionPolicy)
	pending.Workload, pending.Profile = &w, cmp.Or(in.Profile, pending.Profile)
	if in.Targets != nil {
		pending.Targets = in.Targets
	}
	return pending, nil
}

func holdersOf(shortfall engine.Shortfall, limit int) (holders []openapi.Holder) {
	for _, h := range shortfall.Holders[:min(len(shortfall.Holders), limit)] {
		holder := openapi.Holder{ID: openapi.ID(h.ID), State: stateRunning, Replicas: h.Replicas, Holds: &h.Holds}
		switch r := h.Reservation; {
		case h.Terminating:
			holder.State = stateTerminating
		case r != nil && r.IsFuture():
			holder.State, holder.Lend, holder.StartTime = r.State, r.Lend, r.StartsAt
		case r != nil:
			holder.State, holder.Lend = r.State, r.Lend
		}
		holders = append(holders, holder)
	}
	return holders
}
