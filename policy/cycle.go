package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/fleet"
)

// Cycle is one workload's pass over one snapshot.
type Cycle struct {
	Snapshot *fleet.Snapshot
	Workload *fleet.Workload
	// Ask is the workload as the snapshot knows it.
	Ask *fleet.Ask
	Now time.Time
	// Candidates are the targets under consideration, sorted by name.
	Candidates []Candidate
	Eviction   Eviction
	WithinTerm bool

	checkpoint func() error
	// stopErr is the error that Checkpoint has returned, if any.
	stopErr error
	timer   Timer
	// profile is the one that filtered the cycle.
	profile        *Profile
	advance        bool
	unsteered      bool
	borrows        bool
	expiresAt      time.Time
	preferRoom     bool
	sharedVerdicts []*pluginVerdict
	feasible       []*Candidate
	scorers        []scorer
	scores         []int64 // per scorer, per feasible candidate
	state          []stateEntry
	// These are noted while the room is measured, so that two filters can be skipped without reading every
	// target again.
	noneTainted, noneDeleting bool
}

// Candidate is a target within a cycle.
type Candidate struct {
	Target *fleet.Target
	// Room is measured once, by the capacity plugin's PreFilter.
	Room fleet.Room
	// Score is the weighted mean of the plugins' scores, once they have run.
	Score int64

	// rejection is nil if the candidate passed. Candidates that got the same verdict share it.
	rejection *pluginVerdict
	// weightedScore is the weighted sum, which ranks more finely than Score.
	weightedScore int32
	// feasibleIndex is the position among the feasible candidates.
	feasibleIndex int32
}

// pluginVerdict is a verdict with the plugin that gave it.
type pluginVerdict struct {
	plugin string
	Verdict
}

// Input is what a cycle starts from.
type Input struct {
	Snapshot *fleet.Snapshot
	Workload *fleet.Workload
	// Targets are the snapshot's targets to consider, sorted by name.
	Targets []*fleet.Target
	// Advance asks for slots that other workloads will claim.
	Advance  bool
	Now      time.Time
	Eviction Eviction
	// WithinTerm keeps the workload to the one of its ordered affinities that it names.
	WithinTerm bool
	// Unsteered lets a workload that claims an advance reservation go where that has no free slot.
	Unsteered bool
	// Borrows counts the room that is lent, booked or gathered, as far as the workload may use it.
	Borrows bool
	// ExpiresAt is when the slots that Advance asks for would end, or zero.
	ExpiresAt time.Time
	// Timer may be nil.
	Timer Timer
	// Checkpoint is what [Cycle.Checkpoint] calls. It may be nil.
	Checkpoint func() error
}

// NewCycle starts a cycle. No plugin has run yet.
func NewCycle(in Input) *Cycle {
	c := &Cycle{
		Snapshot:   in.Snapshot,
		Workload:   in.Workload,
		Ask:        in.Snapshot.Ask(in.Workload, in.Advance),
		Now:        in.Now,
		Eviction:   in.Eviction,
		WithinTerm: in.WithinTerm,
		Candidates: make([]Candidate, len(in.Targets)),
		timer:      in.Timer,
		checkpoint: in.Checkpoint,
		advance:    in.Advance,
		unsteered:  in.Unsteered,
		borrows:    in.Borrows,
		expiresAt:  in.ExpiresAt,
	}
	if in.Borrows {
		c.Ask = c.Ask.Borrowing(in.Now, in.ExpiresAt)
	} else if in.Snapshot.HasPromises() {
		c.Ask = c.Ask.At(in.Now)
	}
	if c.timer == nil {
		c.timer = noTimer{}
	}
	for i, t := range in.Targets {
		c.Candidates[i].Target = t
	}
	return c
}

// Feasible returns the candidates that passed the filters, sorted by name.
func (c *Cycle) Feasible() []*Candidate { return c.feasible }

// Rejected returns the objections to the other candidates, sorted by target.
func (c *Cycle) Rejected() []Rejection {
	rejected := make([]Rejection, 0, len(c.Candidates)-len(c.feasible))
	for i := range c.Candidates {
		if rejection, found := c.Candidates[i].Rejection(); found {
			rejected = append(rejected, rejection)
		}
	}
	return rejected
}

// Rejection returns the objection to the candidate, if there is one.
func (c *Candidate) Rejection() (Rejection, bool) {
	if c.rejection == nil {
		return Rejection{}, false
	}
	return Rejection{c.Target.Name(), c.rejection.plugin, c.rejection.Verdict}, true
}

// Eligible reports whether nothing but room speaks against the candidate.
func (c *Candidate) Eligible() bool { return c.rejection == nil || aboutRoom(c.rejection.plugin) }

// PluginScores returns a feasible candidate's score from each plugin, before weighting.
func (c *Cycle) PluginScores(candidate *Candidate) map[string]int64 {
	scores := make(map[string]int64, len(c.scorers))
	for i, s := range c.scorers {
		scores[s.Name()] = c.scores[i*len(c.feasible)+int(candidate.feasibleIndex)]
	}
	return scores
}

// Candidate returns the candidate of that name, or nil.
func (c *Cycle) Candidate(name string) *Candidate {
	i, found := slices.BinarySearchFunc(c.Candidates, name, func(candidate Candidate, name string) int {
		return strings.Compare(candidate.Target.Name(), name)
	})
	if !found {
		return nil
	}
	return &c.Candidates[i]
}

// roomOn measures a target only if it is not a candidate, and so was not measured yet.
func (c *Cycle) roomOn(t *fleet.Target) fleet.Room {
	if candidate := c.Candidate(t.Name()); candidate != nil {
		return candidate.Room
	}
	return c.Ask.Room(t)
}

// reject records a verdict. Equal ones are stored once, so that rejecting 5,000 targets does not
// allocate 5,000 times.
func (c *Cycle) reject(candidate *Candidate, plugin Plugin, verdict Verdict) {
	// A plugin has few distinct verdicts, unless it puts figures into them.
	const remembered = 8
	made := pluginVerdict{plugin.Name(), verdict}
	for _, known := range c.sharedVerdicts {
		if *known == made {
			candidate.rejection = known
			return
		}
	}
	candidate.rejection = new(made)
	if len(c.sharedVerdicts) < remembered {
		c.sharedVerdicts = append(c.sharedVerdicts, candidate.rejection)
	}
}
