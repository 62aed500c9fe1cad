// Package simulate places the pending workloads of some files with the real
// engine, on a ledger that lasts for one run. It plays the part of the
// clusters: victims leave as soon as they are named.
package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/devices"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/manifest/objects"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

// Config is how a run decides.
type Config struct {
	Profiles map[string]*policy.Profile
	// Profile is that of every workload. Without it, each has the default of its kind.
	Profile string
	// Ignored are left out of every request.
	Ignored engine.IgnoredResources
	// Now is the time of the whole run, so nothing expires during it.
	Now time.Time
	// Progress is called after each decision.
	Progress func(done, all int)
}

// Run decides on what is pending, highest priority first, and equals in their given order. It uses up the quotas of the set.
func Run(ctx context.Context, config Config, set *objects.Set) (result *Result, err error) {
	dir, err := os.MkdirTemp("", "berth-simulate-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	ledger, err := reservation.Open(ctx, reservation.Config{DataDir: dir})
	if err != nil {
		return nil, err
	}
	defer ledger.Close()

	s := &simulation{Config: config, evicted: map[workloadOnTarget]int32{}, engine: engine.New(engine.Config{
		Ledger: ledger, Profiles: config.Profiles, Now: func() time.Time { return config.Now }, RecordLimit: math.MaxInt,
		Ignored: config.Ignored, Counter: deviceCounter{set.Names},
	})}
	s.engine.Observe(reservation.Observation{Reports: set.Reports, Budgets: set.Budgets})
	if err := s.restore(ctx, ledger, set); err != nil {
		return nil, err
	}
	return s.run(ctx, set.Pending)
}

// deviceCounter counts the devices in the files.
type deviceCounter struct{ *devices.Names }

// DevicesIn implements [engine.DeviceCounter]. A controller stands for its pods here.
func (c deviceCounter) DevicesIn(id fleet.ID, requests, allocatable fleet.Resources) fleet.Resources {
	if id.Kind != "Pod" && !objects.MakesPods(id.Kind) {
		return fleet.Resources{}
	}
	return c.FromDRA(requests, allocatable)
}

type simulation struct {
	Config
	engine *engine.Engine
	// evicted holds the replicas that each victim was left with.
	evicted map[workloadOnTarget]int32
}

// workloadOnTarget is a workload on a target.
type workloadOnTarget struct{ kind, namespace, name, target string }

func keyOf(id fleet.ID, target string) workloadOnTarget {
	return workloadOnTarget{id.Kind, id.Namespace, id.Name, target}
}

func (s *simulation) run(ctx context.Context, pending []objects.Pending) (*Result, error) {
	before, result := s.engine.Latest().Snapshot, &Result{Decisions: make([]Decision, 0, len(pending))}
	for _, turn := range turnsOf(pending) {
		decisions, err := s.decide(ctx, turn)
		if ctx.Err() != nil {
			return nil, fmt.Errorf("stopped after %d of %d workloads: %w", len(result.Decisions), len(pending), context.Cause(ctx))
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", turn[0].Workload.ID, err)
		}
		for i, p := range turn {
			if decisions[i].Outcome != engine.Unschedulable {
				objects.Charge(p.PlacedOn(decisions[i].Assignments))
			}
			result.Decisions = append(result.Decisions, decisionOf(p, decisions[i]))
		}
		s.Progress(len(result.Decisions), len(pending))
	}
	result.Targets = usageOf(before, s.engine.Latest().Snapshot)
	return result, nil
}

// decide returns a decision for each of the workloads that start together.
func (s *simulation) decide(ctx context.Context, turn []objects.Pending) ([]engine.Decision, error) {
	// An API server refuses a pod before any scheduler sees it, so nobody is evicted for such a pod.
	refusal, err := s.admit(ctx, turn)
	if err != nil {
		return nil, err
	}
	if refusal != "" {
		return refuseAll(turn, "admission", "not admitted", refusal), nil
	}
	if i := slices.IndexFunc(turn, func(p objects.Pending) bool { return p.GangFault != "" }); i >= 0 {
		return refuseAll(turn, "gang", "gang cannot start", turn[i].GangFault), nil
	}
	batches := s.batchesOf(turn)
	decisions, err := s.placeTogether(ctx, batches)
	if err != nil {
		return nil, err
	}
	byWorkload := make([]engine.Decision, len(turn))
	for i, b := range batches {
		b.share(decisions[i], byWorkload)
	}
	return byWorkload, nil
}

// admit says why an API server would refuse the workloads, or is empty.
func (s *simulation) admit(ctx context.Context, turn []objects.Pending) (refusal string, err error) {
	refusal = objects.Admit(turn)
	// Only a binding depends on its placement, and that has a turn to itself.
	first := turn[0]
	if refusal != "" || !first.DependsOnPlacement() {
		return refusal, nil
	}
	trial := s.requestOf(first)
	trial.DryRun = true
	decision, err := s.engine.Schedule(ctx, trial)
	if err != nil {
		return "", err
	}
	return objects.Admit([]objects.Pending{first.PlacedOn(decision.Assignments)}), nil
}

// refuseAll returns the decisions of workloads that no target is asked about.
func refuseAll(turn []objects.Pending, plugin, objection, reason string) []engine.Decision {
	rejection := policy.Rejection{Plugin: plugin, Verdict: policy.Verdict{Reason: objection}}
	refused := engine.Decision{Outcome: engine.Unschedulable, Optimal: true, Reason: reason, Rejected: []policy.Rejection{rejection}}
	return slices.Repeat([]engine.Decision{refused}, len(turn))
}

// placeTogether returns a decision for each batch. Either all of them get room or none does.
func (s *simulation) placeTogether(ctx context.Context, batches []*batch) ([]engine.Decision, error) {
	requests := make([]engine.Request, len(batches))
	for i, b := range batches {
		requests[i] = b.request
	}
	if len(requests) > 1 {
		return s.placeGang(ctx, requests)
	}
	decision, err := s.place(ctx, requests[0])
	return []engine.Decision{decision}, err
}

func (s *simulation) requestOf(p objects.Pending) engine.Request {
	w := *p.Workload
	// What a workload says that it has may have been taken from it earlier in the run.
	w.Assigned = nil
	for _, a := range p.Workload.Assigned {
		left, evicted := s.evicted[keyOf(w.ID, a.Target)]
		if evicted {
			a = fleet.Assignment{Target: a.Target, Replicas: min(a.Replicas, left)}
		}
		if !evicted || left > 0 {
			w.Assigned = append(w.Assigned, a)
		}
	}
	req := engine.Request{Workload: s.engine.Counted(&w), Profile: s.Profile, Targets: p.Targets}
	if slots := p.Slots; slots != nil {
		req.Advance, req.StartsAt, req.Lend = true, slots.StartsAt, slots.Lend
		req.Object = &engine.ObjectRequest{ObjectVersion: fleet.ObjectVersion{Generation: 1}, ExpiresAt: slots.ExpiresAt}
	}
	if p.Subject.Workload == nil {
		req.Profile = cmp.Or(req.Profile, engine.KarmadaProfile)
	}
	return req
}

// place leaves a workload holding its room, unless there is none to be had.
func (s *simulation) place(ctx context.Context, req engine.Request) (engine.Decision, error) {
	decision, err := s.engine.Schedule(ctx, req)
	if err != nil || decision.Outcome != engine.Preempting {
		return decision, err
	}
	if err := s.evict(ctx, decision.Victims); err != nil {
		return decision, err
	}
	return s.takeNominatedRoom(ctx, req, decision)
}

// takeNominatedRoom grants a workload the room that its victims have left.
func (s *simulation) takeNominatedRoom(ctx context.Context, req engine.Request, decision engine.Decision) (engine.Decision, error) {
	if req.Advance {
		// Only a whole cycle stores the terms of slots, such as whether they are lent.
		granted, err := s.engine.Schedule(ctx, req)
		if granted.Outcome == engine.Unschedulable {
			decision.Outcome, decision.Reason = granted.Outcome, "refused after its victims had left: "+granted.Reason
		}
		decision.Assignments = granted.Assignments
		return decision, err
	}
	_, err := s.engine.Reserve(ctx, req, decision.Assignments)
	if objection, vetoed := engine.Rejection(err); vetoed {
		// A Reserve hook that passed the nomination may still change its mind at the grant.
		decision.Outcome, decision.Assignments, decision.Reason = engine.Unschedulable, nil, "refused after its victims had left: "+err.Error()
		decision.Rejected = append(decision.Rejected, objection)
		_, err = s.engine.Unreserve(ctx, req.Workload.ID, nil)
	}
	return decision, err
}
