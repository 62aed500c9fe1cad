// Package preemption finds the fewest victims that let a workload run. It is
// pure: it proposes, and the caller stores the nomination and evicts.
//
// A victim has a strictly lower priority than the preemptor. Of two sets of
// victims, the better one has:
//
//  1. fewer disruptions beyond a budget, where those are allowed at all;
//  2. fewer replicas at the highest priority, then at the next, and so on down;
//  3. less work lost, that is, younger replicas;
//  4. the lower names.
//
// On one node, or one target known by totals, the search is exact. Over several it
// is greedy, and leaves no victim in the set that could be spared.
package preemption

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/policy"
)

// DefaultSteps is enough to prove the best set among some hundreds of workloads.
const DefaultSteps = 5_000_000

// Options tune the search. The zero value is the default.
type Options struct {
	// ViolateBudgets lets victims exceed a disruption budget when nothing else helps.
	ViolateBudgets bool
	// MinRuntime protects every workload for this long after it started.
	MinRuntime time.Duration
	// Steps bounds the exact search of one cycle. When they are spent, the best
	// set so far is used, and is not called optimal.
	Steps int64
}

// New returns the PostFilter plugin that preempts.
func New(options Options) policy.PostFilterPlugin {
	options.Steps = cmp.Or(options.Steps, DefaultSteps)
	return plugin{options}
}

type plugin struct{ Options }

func (plugin) Name() string { return "preemption" }

func (p plugin) PostFilter(c *policy.Cycle) (*policy.Proposal, error) {
	if c.Workload.PreemptionPolicy != corev1.PreemptLowerPriority {
		return &policy.Proposal{Refusal: "its preemptionPolicy is Never"}, nil
	}
	s := newSearch(c, p.Options, false)
	proposal := s.run()
	// Asking the filters about every plan is slow, and most have no view on evictions. So unless
	// one has said that it has, they are asked about the result, and the search is repeated if they object.
	if !s.rechecks && !s.passesRecheck(proposal) && !s.stopped() {
		s = newSearch(c, p.Options, true)
		proposal = s.run()
	}
	// A search that is stopped leaves its loops early, so what it found then means nothing.
	if err := cmp.Or(c.Checkpoint(), s.filterErr); err != nil {
		return nil, err
	}
	return proposal, nil
}

func (s *search) run() *policy.Proposal {
	if len(s.candidates) == 0 {
		return &policy.Proposal{Refusal: "preemption would not help on any target"}
	}
	if nomination := s.cycle.Ask.Nomination(); nomination != nil && s.stillGood(nomination) {
		return &policy.Proposal{Assignments: nomination.Assignments, Victims: nomination.Victims, Optimal: nomination.Optimal, Stands: true}
	}
	found := s.find()
	if found == nil {
		return &policy.Proposal{Refusal: s.refusal(), RetryAt: s.retryAt}
	}
	return s.propose(s.spare(found))
}
