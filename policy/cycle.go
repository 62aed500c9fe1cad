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
	profile    *Profile
	advance    bool
	roomiest   bool
	objections []*objection
	feasible   []*Candidate
	scorers    []scorer
	scores     []int64 // per scorer, per feasible candidate
	state      []stateEntry
	// These are noted while the room is measured, so that two rules need not read every target again.
	noneTainted, noneDeleting bool
}

// Candidate is a target within a cycle.
type Candidate struct {
	Target *fleet.Target
	// Room is measured once, by the capacity plugin's PreFilter.
	Room fleet.Room
	// Score is the weighted mean of the plugins' scores, once they have run.
	Score int64

	// objection is nil if there is none. Candidates that have the same one share it.
	objection *objection
	// points is the weighted sum, which ranks more finely than Score.
	points int32
	// rank is the position among the feasible candidates.
	rank int32
}

type objection struct {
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
	}
	if c.timer == nil {
		c.timer = noTimer{}
	}
	for i, t := range in.Targets {
		c.Candidates[i].Target = t
	}
	return c
}

// Checkpoint returns an error once nobody wants the cycle's answer any more. Work
// that can take longer than a few milliseconds calls it as it goes, and returns that
// error. It may pause the cycle, so that other searches get their turn on the CPU.
//
// The first error ends the cycle: every later call returns it again, and so do the
// [Profile]'s Filter, Score, Place, PlaceFiltered and PostFilter, even if a plugin
// dropped it. Like the rest of a cycle, it is not safe for concurrent use.
func (c *Cycle) Checkpoint() error {
	if c.stopErr == nil && c.checkpoint != nil {
		c.stopErr = c.checkpoint()
	}
	return c.stopErr
}

// checkpointInterval is how many cheap steps, such as filtering one target, lie between
// two checkpoints. A checkpoint costs about as much as one such step.
const checkpointInterval = 64

// checkpointAt is Checkpoint for a loop of cheap steps, which are counted from 0.
func (c *Cycle) checkpointAt(step int) error {
	if step%checkpointInterval != checkpointInterval-1 {
		return nil
	}
	return c.Checkpoint()
}

// checkpointOn is Checkpoint for a step that may read every node of a target.
func (c *Cycle) checkpointOn(t *fleet.Target) error {
	if !t.SpansNodes() {
		return nil
	}
	return c.Checkpoint()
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
	if c.objection == nil {
		return Rejection{}, false
	}
	return Rejection{c.Target.Name(), c.objection.plugin, c.objection.Verdict}, true
}

// Eligible reports whether nothing but room speaks against the candidate.
func (c *Candidate) Eligible() bool { return c.objection == nil || aboutRoom(c.objection.plugin) }

// PluginScores returns a feasible candidate's score from each plugin, before weighting.
func (c *Cycle) PluginScores(candidate *Candidate) map[string]int64 {
	scores := make(map[string]int64, len(c.scorers))
	for i, s := range c.scorers {
		scores[s.Name()] = c.scores[i*len(c.feasible)+int(candidate.rank)]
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

func (c *Cycle) object(candidate *Candidate, plugin Plugin, verdict Verdict) {
	// A plugin has few distinct objections, unless it puts figures into them.
	const remembered = 8
	made := objection{plugin.Name(), verdict}
	for _, known := range c.objections {
		if *known == made {
			candidate.objection = known
			return
		}
	}
	if candidate.objection = new(made); len(c.objections) < remembered {
		c.objections = append(c.objections, candidate.objection)
	}
}
