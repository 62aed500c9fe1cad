package handlers

import (
	"cmp"
	"context"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/openapi"
)

func (s *server) explain(ctx context.Context, in *openapi.ExplainRequest) (*openapi.Explanation, error) {
	req, err := s.explainRequestOf(ctx, in)
	if err != nil {
		return nil, err
	}
	x, err := s.engine.Explain(ctx, req)
	if err != nil {
		return nil, err
	}
	x.Rejected = nil // Refusals has them, grouped by cause
	out := &openapi.Explanation{
		Workload: openapi.ID(req.Workload.ID), Decision: *decisionOf(x.Decision), QueuePosition: x.QueuePosition,
		Candidates: len(x.Cycle.Candidates), FeasibleCount: x.FeasibleCount, Preemption: x.Preemption, Term: x.Term,
		EstimatedStart: x.EstimatedStart,
	}
	for _, c := range x.Best {
		prospect := openapi.Prospect{
			Score:             openapi.Score{Target: c.Target.Name(), Score: c.Score, Plugins: x.Cycle.PluginScores(c)},
			AvailableReplicas: c.Room.Available(),
		}
		if x.Outcome != engine.Fits {
			prospect.HeldBy, prospect.Missing = holdersOf(x, prospect.Target), x.Cycle.Ask.Missing(c.Target, req.Workload.Replicas)
			prospect.QuotaBound = c.Room.Quota < c.Room.Capacity
		}
		out.Feasible = append(out.Feasible, prospect)
	}
	for _, r := range x.Refusals {
		refusal := openapi.Refusal{Plugin: r.Plugin, Cause: r.Cause, Resolvable: r.Resolvable, Count: r.Count}
		for _, near := range r.Nearest {
			refused := openapi.Refused{Target: near.Target, Reason: near.Reason, Missing: near.Missing}
			if near.AboutRoom() {
				refused.HeldBy = holdersOf(x, near.Target)
			}
			refusal.Targets = append(refusal.Targets, refused)
		}
		out.Refusals = append(out.Refusals, refusal)
	}
	return out, nil
}

func (s *server) explainRequestOf(ctx context.Context, in *openapi.ExplainRequest) (engine.Request, error) {
	if in.Pending == nil {
		return requestOf(in.Subject, in.Targets)
	}
	id := in.Pending.ToFleet()
	id.Kind = in.Pending.Kind
	req, err := s.engine.Pending(ctx, id)
	if err != nil {
		return req, err
	}
	w := *req.Workload
	w.PreemptionPolicy = cmp.Or(in.PreemptionPolicy, w.PreemptionPolicy)
	req.Workload, req.Profile = &w, cmp.Or(in.Profile, req.Profile)
	if in.Targets != nil {
		req.Targets = in.Targets
	}
	return req, nil
}

func holdersOf(x *engine.Explanation, target string) (holders []openapi.Holder) {
	for _, r := range x.Holders(target) {
		holder := openapi.Holder{ID: openapi.ID(r.Workload.ID), State: r.State, Replicas: r.On(target).Replicas, Lend: r.Lend}
		if r.IsFuture() {
			holder.StartTime = r.StartsAt
		}
		if r.State == fleet.Gathering {
			holder.ID = openapi.ID(r.For[0]) // Users know the waiter, and not berth's record for it.
		}
		holders = append(holders, holder)
	}
	return holders
}
