package handlers

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/openapi"
	"github.com/berth/berth/policy"
)

func (s *server) filter(ctx context.Context, in *openapi.Question) (*openapi.FilterResult, error) {
	req, err := requestOf(in.Subject, in.Targets)
	if err != nil {
		return nil, err
	}
	cycle, err := s.engine.Filter(ctx, req)
	if err != nil {
		return nil, err
	}
	result := &openapi.FilterResult{Rejected: rejectionsOf(cycle.Rejected())}
	for _, c := range cycle.Feasible() {
		result.Feasible = append(result.Feasible, openapi.Feasible{Target: c.Target.Name(), AvailableReplicas: c.Room.Available()})
	}
	return result, nil
}

func (s *server) score(ctx context.Context, in *openapi.Question) (*openapi.ScoreResult, error) {
	req, err := requestOf(in.Subject, in.Targets)
	if err != nil {
		return nil, err
	}
	cycle, err := s.engine.Filter(ctx, req)
	if err == nil {
		err = s.engine.Score(req.Profile, cycle)
	}
	if err != nil {
		return nil, err
	}
	scores := make([]openapi.Score, len(cycle.Feasible()))
	for i, c := range cycle.Feasible() {
		scores[i] = openapi.Score{Target: c.Target.Name(), Score: c.Score, Plugins: cycle.PluginScores(c)}
	}
	slices.SortFunc(scores, func(a, b openapi.Score) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Target, b.Target))
	})
	return &openapi.ScoreResult{Scores: scores}, nil
}

func (s *server) schedule(ctx context.Context, in *openapi.ScheduleRequest) (*openapi.Decision, error) {
	req, err := requestOf(in.Subject, in.Targets)
	if err != nil {
		return nil, err
	}
	req.DryRun, req.TTL, req.Advance, req.Wait = in.DryRun, in.TTL(), in.Advance, in.Wait
	req.StartsAt, req.Lend, req.Gather = in.StartTime.UTC(), in.Lend, in.Gather
	decision, err := s.engine.Schedule(ctx, req)
	if err != nil {
		return nil, err
	}
	return decisionOf(decision), nil
}

func (s *server) postFilter(ctx context.Context, in *openapi.PostFilterRequest) (*openapi.Decision, error) {
	req, err := requestOf(in.Subject, in.Targets)
	if err != nil {
		return nil, err
	}
	req.DryRun, req.TTL = in.DryRun, in.TTL()
	decision, err := s.engine.PostFilter(ctx, req)
	if err != nil {
		return nil, err
	}
	return decisionOf(decision), nil
}

func decisionOf(d engine.Decision) *openapi.Decision {
	decision := &openapi.Decision{
		Outcome:        openapi.Outcome(d.Outcome),
		Assignments:    openapi.AssignmentsOf(d.Assignments),
		Victims:        openapi.VictimsOf(d.Victims),
		Optimal:        d.Optimal,
		Rejected:       rejectionsOf(d.Rejected),
		Reason:         d.Reason,
		EstimatedStart: d.EstimatedStart,
	}
	if d.Reservation != nil {
		decision.ExpiresAt = d.Reservation.ExpiresAt
	}
	return decision
}

func rejectionsOf(rejected []policy.Rejection) []openapi.Rejection {
	out := make([]openapi.Rejection, len(rejected))
	for i, r := range rejected {
		out[i] = openapi.Rejection{Target: r.Target, Plugin: r.Plugin, Reason: r.Reason, Resolvable: r.Resolvable}
	}
	return out
}
