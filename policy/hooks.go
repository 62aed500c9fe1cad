package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/berth/berth/fleet"
)

func hookError(plugin Plugin, hook string, err error) error {
	return fmt.Errorf("plugin %s: %s: %w", plugin.Name(), hook, err)
}

// Filter runs the PreFilter and Filter hooks.
func (p *Profile) Filter(c *Cycle) error {
	c.profile = p
	filters := slices.Clone(p.filters)
	for _, plugin := range timed(c, "PreFilter", p.preFilters) {
		if err := plugin.PreFilter(c); errors.Is(err, ErrSkip) {
			filters = slices.DeleteFunc(filters, func(f FilterPlugin) bool { return f.Name() == plugin.Name() })
		} else if err != nil {
			return hookError(plugin, "PreFilter", err)
		}
	}
	for _, plugin := range timed(c, "Filter", filters) {
		if err := runFilter(c, plugin); err != nil {
			return hookError(plugin, "Filter", err)
		}
	}
	c.feasible = make([]*Candidate, 0, len(c.Candidates))
	for i := range c.Candidates {
		if candidate := &c.Candidates[i]; candidate.rejection == nil {
			candidate.feasibleIndex = int32(len(c.feasible))
			c.feasible = append(c.feasible, candidate)
		}
	}
	return c.stopErr
}

// FilterOn runs the cycle's PreFilter and Filter hooks again on another snapshot, such as
// the fleet without some victims. It returns a new cycle, with its own state, whose
// candidates are the named targets. c must have been through [Profile.Filter].
func (c *Cycle) FilterOn(snapshot *fleet.Snapshot, targets []string) (*Cycle, error) {
	if c.profile == nil {
		return nil, errors.New("the cycle has not been filtered")
	}
	in := Input{
		Snapshot: snapshot, Workload: c.Workload, Advance: c.advance, Now: c.Now,
		Eviction: c.Eviction, WithinTerm: c.WithinTerm, Checkpoint: c.Checkpoint, Borrows: c.borrows, ExpiresAt: c.expiresAt,
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(targets))) {
		if t := snapshot.Target(name); t != nil {
			in.Targets = append(in.Targets, t)
		}
	}
	again := NewCycle(in)
	if err := c.profile.Filter(again); err != nil {
		return nil, err
	}
	return again, nil
}

// runFilter runs one filter over the candidates that are still eligible.
//
// A rejection for lack of room (by capacity or quota) is provisional: later filters still run, and a
// rejection by any other replaces it and is final. So a candidate that ends up rejected for room has
// passed all the others, and preemption only needs to make room there.
func runFilter(c *Cycle, plugin FilterPlugin) error {
	isRule := !aboutRoom(plugin.Name())
	c.sharedVerdicts = c.sharedVerdicts[:0]
	for i := range c.Candidates {
		if err := c.checkpointAt(i); err != nil {
			return err
		}
		candidate := &c.Candidates[i]
		if !candidate.Eligible() {
			continue
		}
		verdict, err := plugin.Filter(c, candidate)
		if err != nil {
			return err
		}
		if verdict.Rejects() && (isRule || candidate.rejection == nil || !verdict.Resolvable) {
			c.reject(candidate, plugin, verdict)
		}
	}
	return nil
}

// Score runs the PreScore, Score and Normalize hooks over the feasible candidates.
func (p *Profile) Score(c *Cycle) error {
	c.scorers = p.scorers
	for _, plugin := range timed(c, "PreScore", p.preScores) {
		if err := plugin.PreScore(c); errors.Is(err, ErrSkip) {
			c.scorers = slices.DeleteFunc(slices.Clone(c.scorers), func(s scorer) bool { return s.Name() == plugin.Name() })
		} else if err != nil {
			return hookError(plugin, "PreScore", err)
		}
	}
	n := len(c.feasible)
	c.scores = make([]int64, len(c.scorers)*n)
	var totalWeight int64
	for i, s := range timed(c, "Score", c.scorers) {
		if err := s.run(c, c.scores[i*n:(i+1)*n]); err != nil {
			return hookError(s, "Score", err)
		}
		totalWeight += s.weight
	}
	for rank, candidate := range c.feasible {
		var weighted int64
		for i, s := range c.scorers {
			weighted += s.weight * c.scores[i*n+rank]
		}
		candidate.weightedScore, candidate.Score = int32(weighted), weighted/max(1, totalWeight)
	}
	return c.stopErr
}

func (s scorer) run(c *Cycle, scores []int64) error {
	for i, candidate := range c.feasible {
		if err := c.checkpointAt(i); err != nil {
			return err
		}
		score, err := s.Score(c, candidate)
		if err != nil {
			return err
		}
		scores[i] = score
	}
	if normalizer, ok := s.ScorePlugin.(Normalizer); ok {
		if err := normalizer.Normalize(c, scores); err != nil {
			return err
		}
	}
	for i, score := range scores {
		if score < 0 || score > MaxScore {
			return fmt.Errorf("score %d for target %q is not between 0 and %d", score, c.feasible[i].Target.Name(), MaxScore)
		}
	}
	return nil
}

// PostFilter runs the PostFilter hooks until one proposes assignments. If none
// does, it returns the last refusal.
func (p *Profile) PostFilter(c *Cycle) (Proposal, error) {
	if c.stopErr != nil {
		return Proposal{}, c.stopErr
	}
	last := Proposal{Refusal: "preemption is off", Optimal: true}
	for _, plugin := range timed(c, "PostFilter", p.postFilters) {
		proposal, err := plugin.PostFilter(c)
		switch {
		case c.stopErr != nil:
			return Proposal{}, c.stopErr
		case err != nil:
			return Proposal{}, hookError(plugin, "PostFilter", err)
		case proposal == nil:
		case len(proposal.Assignments) > 0:
			return *proposal, nil
		default:
			last = *proposal
		}
	}
	return last, nil
}

// HasPostFilter reports whether any plugin can propose victims.
func (p *Profile) HasPostFilter() bool { return len(p.postFilters) > 0 }

// Reserve runs the Reserve hooks until one objects. Unless the grant then
// happens, the caller must call undo, which is never nil.
func (p *Profile) Reserve(c *Cycle, assignments []fleet.Assignment) (veto Rejection, undo func(), err error) {
	called := 0
	undo = func() {
		for _, plugin := range slices.Backward(p.reservers[:called]) {
			plugin.Unreserve(c, assignments)
		}
	}
	for _, plugin := range timed(c, "Reserve", p.reservers) {
		called++
		verdict, err := plugin.Reserve(c, assignments)
		if err != nil {
			return Rejection{}, undo, hookError(plugin, "Reserve", err)
		}
		if verdict.Rejects() {
			return Rejection{Plugin: plugin.Name(), Verdict: verdict}, undo, nil
		}
	}
	return Rejection{}, undo, nil
}
