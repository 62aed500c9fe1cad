package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/berth/berth/fleet"
)

// MaxWeight is the highest weight of a score plugin.
const MaxWeight = 100

// Profile is an ordered set of plugins. It is safe for concurrent use.
type Profile struct {
	preFilters  []PreFilterPlugin
	filters     []FilterPlugin
	postFilters []PostFilterPlugin
	preScores   []PreScorePlugin
	scorers     []scorer
	reservers   []ReservePlugin
	roomiest    bool
}

type scorer struct {
	ScorePlugin
	weight int64
}

// Member is a plugin within a profile.
type Member struct {
	Plugin Plugin
	// Weight applies to score plugins, from 1 to [MaxWeight]. 0 means 1.
	Weight int64
}

// NewProfile makes a profile that runs each hook in the order of the members.
// [Capacity] must be among them, since the other steps read what it measures.
func NewProfile(members ...Member) (*Profile, error) {
	p := &Profile{}
	var names []string
	for _, m := range members {
		name := m.Plugin.Name()
		if slices.Contains(names, name) {
			return nil, fmt.Errorf("plugin %q is listed twice", name)
		}
		if err := p.add(m); err != nil {
			return nil, fmt.Errorf("plugin %q: %w", name, err)
		}
		names = append(names, name)
	}
	measurer := slices.IndexFunc(p.preFilters, func(plugin PreFilterPlugin) bool { return plugin.Name() == capacityName })
	if measurer < 0 {
		return nil, fmt.Errorf("plugin %q is required", capacityName)
	}
	// It goes first, so that every other PreFilter can read the room too.
	first := p.preFilters[measurer]
	p.preFilters = slices.Insert(slices.Delete(p.preFilters, measurer, measurer+1), 0, first)
	return p, nil
}

// PreferringRoom returns a profile that, like Karmada, aggregates replicas on the
// roomiest target rather than on the best-scored one that takes them all.
func (p *Profile) PreferringRoom() *Profile {
	roomiest := *p
	roomiest.roomiest = true
	return &roomiest
}

func (p *Profile) add(m Member) error {
	plugin, scores := m.Plugin.(ScorePlugin)
	switch {
	case m.Weight < 0 || m.Weight > MaxWeight:
		return fmt.Errorf("weight %d is not between 1 and %d", m.Weight, MaxWeight)
	case m.Weight != 0 && !scores:
		return errors.New("it has a weight, but does not score")
	case scores:
		p.scorers = append(p.scorers, scorer{plugin, max(1, m.Weight)})
	}
	hooked := []bool{
		scores, enlist(&p.preFilters, m.Plugin), enlist(&p.filters, m.Plugin), enlist(&p.postFilters, m.Plugin),
		enlist(&p.preScores, m.Plugin), enlist(&p.reservers, m.Plugin),
	}
	if !slices.Contains(hooked, true) {
		return errors.New("it implements no hook")
	}
	return nil
}

func enlist[Hook Plugin](hooks *[]Hook, plugin Plugin) bool {
	hook, implements := plugin.(Hook)
	if implements {
		*hooks = append(*hooks, hook)
	}
	return implements
}

func fault(plugin Plugin, hook string, err error) error {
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
			return fault(plugin, "PreFilter", err)
		}
	}
	for _, plugin := range timed(c, "Filter", filters) {
		if err := judge(c, plugin); err != nil {
			return fault(plugin, "Filter", err)
		}
	}
	c.feasible = make([]*Candidate, 0, len(c.Candidates))
	for i := range c.Candidates {
		if candidate := &c.Candidates[i]; candidate.objection == nil {
			candidate.rank = int32(len(c.feasible))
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
		Eviction: c.Eviction, WithinTerm: c.WithinTerm, Checkpoint: c.Checkpoint,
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

// judge runs one filter. A candidate keeps the first objection that is a rule. Only if
// there is none does a shortage stand, so that it means that nothing but room is in the way.
func judge(c *Cycle, plugin FilterPlugin) error {
	isRule := !aboutRoom(plugin.Name())
	c.objections = c.objections[:0]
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
		if verdict.Rejects() && (isRule || candidate.objection == nil || !verdict.Resolvable) {
			c.object(candidate, plugin, verdict)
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
			return fault(plugin, "PreScore", err)
		}
	}
	n := len(c.feasible)
	c.scores = make([]int64, len(c.scorers)*n)
	var totalWeight int64
	for i, s := range timed(c, "Score", c.scorers) {
		if err := s.run(c, c.scores[i*n:(i+1)*n]); err != nil {
			return fault(s, "Score", err)
		}
		totalWeight += s.weight
	}
	for rank, candidate := range c.feasible {
		var points int64
		for i, s := range c.scorers {
			points += s.weight * c.scores[i*n+rank]
		}
		candidate.points, candidate.Score = int32(points), points/max(1, totalWeight)
	}
	return c.stopErr
}

func (s scorer) run(c *Cycle, scores []int64) (err error) {
	for i, candidate := range c.feasible {
		if err := c.checkpointAt(i); err != nil {
			return err
		}
		if scores[i], err = s.Score(c, candidate); err != nil {
			return err
		}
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
	last := Proposal{Refusal: "preemption is off"}
	for _, plugin := range timed(c, "PostFilter", p.postFilters) {
		proposal, err := plugin.PostFilter(c)
		switch {
		case c.stopErr != nil:
			return Proposal{}, c.stopErr
		case err != nil:
			return Proposal{}, fault(plugin, "PostFilter", err)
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
			return Rejection{}, undo, fault(plugin, "Reserve", err)
		}
		if verdict.Rejects() {
			return Rejection{Plugin: plugin.Name(), Verdict: verdict}, undo, nil
		}
	}
	return Rejection{}, undo, nil
}
