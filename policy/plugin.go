// Package policy decides where a workload may go and where it should.
//
// A [Profile] runs plugins over one [Cycle]. A plugin implements any of the
// hook interfaces, which run in this order:
//
//	PreFilter → Filter → PreScore → Score → Normalize → (division) → Reserve
//	                                          no room ↘ PostFilter   ↘ Unreserve, if not granted
//
// Plugins are shared by concurrent cycles, so whatever belongs to one cycle goes
// into its state (see [StateKey]). Cycles that reserve run one at a time, and may
// be repeated after a conflict: a plugin must be quick and must not block.
//
// PostFilter is the exception. It runs outside the commit, and may be slow if it calls
// [Cycle.Checkpoint] every few milliseconds. The search for victims runs PreFilter and
// Filter again, in new cycles, on the fleet as it would be without them. So a filter
// must read the fleet from its cycle and its candidate, and have no side effects.
//
// The Reserve hooks also run for a nomination: on the fleet as it will be without the
// victims, before anyone is evicted, and followed at once by Unreserve. They run again
// when the nominated workload is granted its room.
//
// A target that does not suit is a [Verdict]. An error is a fault, and fails the request.
package policy

import (
	"errors"
	"time"

	"github.com/berth/berth/fleet"
)

// MaxScore is the best score. The worst is 0.
const MaxScore = 100

// ErrSkip is how a plugin stands aside for one cycle. From PreFilter it skips the
// plugin's Filter, and from PreScore it leaves the plugin out of the scores.
var ErrSkip = errors.New("the plugin has nothing to say")

// Plugin is anything that takes part in a cycle.
type Plugin interface {
	// Name is how profiles, rejections and scores refer to the plugin.
	Name() string
}

// PreFilterPlugin prepares once per cycle what later hooks read.
type PreFilterPlugin interface {
	Plugin
	PreFilter(c *Cycle) error
}

// FilterPlugin rules targets out.
type FilterPlugin interface {
	Plugin
	Filter(c *Cycle, candidate *Candidate) (Verdict, error)
}

// PostFilterPlugin runs when the workload cannot be placed. The first to
// propose assignments ends the search. It may return nil if it has nothing to say.
type PostFilterPlugin interface {
	Plugin
	PostFilter(c *Cycle) (*Proposal, error)
}

// PreScorePlugin prepares once per cycle, with the feasible targets known.
type PreScorePlugin interface {
	Plugin
	PreScore(c *Cycle) error
}

// ScorePlugin ranks the feasible targets. Scores lie between 0 and [MaxScore],
// at the latest after Normalize.
type ScorePlugin interface {
	Plugin
	Score(c *Cycle, candidate *Candidate) (int64, error)
}

// Normalizer is a ScorePlugin that rescales its scores once all are known.
// They are in the order of [Cycle.Feasible].
type Normalizer interface {
	ScorePlugin
	Normalize(c *Cycle, scores []int64) error
}

// ReservePlugin has the last word before a grant. If the grant then does not
// happen, Unreserve is called on each plugin whose Reserve was, in reverse order.
type ReservePlugin interface {
	Plugin
	Reserve(c *Cycle, assignments []fleet.Assignment) (Verdict, error)
	Unreserve(c *Cycle, assignments []fleet.Assignment)
}

// Verdict is a plugin's objection. The zero value has none.
type Verdict struct {
	// Reason is shown to users. kube-scheduler retries a pod whenever the text
	// changes, so it must not hold figures that move.
	Reason string
	// Resolvable says that evicting other workloads could cure it. Preemption then looks
	// for victims on the target without which the filter passes.
	Resolvable bool
}

// Rejects reports whether there is an objection.
func (v Verdict) Rejects() bool { return v.Reason != "" }

// Rejection is a verdict with its origin.
type Rejection struct {
	// Target is empty where the objection is to the whole placement.
	Target string
	Plugin string
	Verdict
}

// Proposal is a way to place a workload by evicting others, or why there is none.
type Proposal struct {
	Assignments []fleet.Assignment
	Victims     []fleet.Victim
	// Optimal says that no better set of victims exists or, in a refusal, that none does.
	Optimal bool
	// Stands says that this is the workload's nomination, which is still good.
	Stands bool

	// Refusal says why there are no assignments.
	Refusal string
	// RetryAt is when time alone may change the proposal, or zero.
	RetryAt time.Time
}

// Eviction is what the caller knows about victims, beyond the snapshot.
type Eviction struct {
	// Exempt names tenants that must not be victims. It may be nil.
	Exempt func(*fleet.Tenant) bool
	// Required lists, per target, the workloads that must go whatever the room. If
	// it is not nil, the workload is placed whole on one target.
	Required map[string][]fleet.ID
	// Critical says that opt-outs, workloads' own minimum runtimes and gangs give way if nothing else helps.
	Critical bool
	// Recall is set where borrowers may sit in room that is the workload's own.
	Recall *Recall
}

// Recall lets a workload take its room back, whatever its preemptionPolicy. It is tried before any other preemption.
type Recall struct {
	// Targets are where the room is, sorted.
	Targets []string
	// Priority is the lender's. Borrowers up to and including it can be evicted.
	Priority int32
	// BookedAt is when a booking was made, or zero. Work that was let in since, and runs beyond its declared runtime, is a borrower.
	BookedAt time.Time
	// By, unless it is zero, spares those whose grace periods would not be over by then.
	By time.Time
}
