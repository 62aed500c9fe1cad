package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

func (e *Engine) profile(name string) (*policy.Profile, error) {
	profile, found := e.profiles[cmp.Or(name, DefaultProfile)]
	if !found {
		choices := strings.Join(slices.Sorted(maps.Keys(e.profiles)), ", ")
		return nil, &InvalidError{"profile", fmt.Sprintf("%q is not one of %s", name, choices)}
	}
	return profile, nil
}

// begin starts a cycle. field is where the request named its targets, for the error about an unknown one.
func (e *Engine) begin(snapshot *fleet.Snapshot, req Request, field string) (*policy.Profile, *policy.Cycle, error) {
	profile, err := e.profile(req.Profile)
	if err != nil {
		return nil, nil, err
	}
	targets := snapshot.Targets()
	if req.Targets != nil {
		var unknown []string
		targets, unknown = snapshot.Select(req.Targets)
		if len(unknown) > 0 {
			return nil, nil, &InvalidError{
				fmt.Sprintf(field, slices.Index(req.Targets, unknown[0])), fmt.Sprintf("target %q does not exist", unknown[0]),
			}
		}
	}
	return profile, e.newCycle(snapshot, req, targets), nil
}

func (e *Engine) newCycle(snapshot *fleet.Snapshot, req Request, targets []*fleet.Target) *policy.Cycle {
	eviction := req.Eviction
	eviction.Critical = e.IsCritical(req.Workload)
	if e.source != nil {
		eviction.Exempt = func(t *fleet.Tenant) bool {
			return !e.source.CanEvict(t) || req.Eviction.Exempt != nil && req.Eviction.Exempt(t)
		}
	}
	now := cmp.Or(req.at, e.now())
	cycle := policy.NewCycle(policy.Input{
		Snapshot: snapshot, Workload: e.Counted(req.Workload), Targets: targets, Advance: req.Advance, Now: now, Eviction: eviction,
		WithinTerm: req.WithinTerm, Unsteered: req.Unsteered, Timer: e.metrics.cycleTimer(), Checkpoint: req.checkpoint,
		Borrows: snapshot.HasPromises() && !req.freeOnly, ExpiresAt: req.expiry(now),
	})
	cycle.Eviction.Recall = cmp.Or(eviction.Recall, recallFor(cycle.Ask))
	return cycle
}

// Filter runs the filters on the mirror.
func (e *Engine) Filter(ctx context.Context, req Request) (*policy.Cycle, error) {
	view, err := e.View(ctx)
	if err != nil {
		return nil, err
	}
	return filterFreeRoomFirst(view.Snapshot, req, func(req Request) (*policy.Cycle, error) {
		profile, cycle, err := e.begin(view.Snapshot, req, "targets[%d]")
		if err != nil {
			return nil, err
		}
		return cycle, profile.Filter(cycle)
	})
}

// FilterAmong runs the default profile's filters on some targets of a snapshot. They must be sorted by name.
func (e *Engine) FilterAmong(snapshot *fleet.Snapshot, req Request, targets []*fleet.Target) (*policy.Cycle, error) {
	return filterFreeRoomFirst(snapshot, req, func(req Request) (*policy.Cycle, error) {
		cycle := e.newCycle(snapshot, req, targets)
		return cycle, e.profiles[DefaultProfile].Filter(cycle)
	})
}

// Score scores a cycle that a profile has filtered.
func (e *Engine) Score(profile string, cycle *policy.Cycle) error {
	return e.profiles[cmp.Or(profile, DefaultProfile)].Score(cycle)
}

// IsCritical reports whether a workload has reached the protection ceiling.
func (e *Engine) IsCritical(w *fleet.Workload) bool { return w.Priority >= e.protectionCeiling }
