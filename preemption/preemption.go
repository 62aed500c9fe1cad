// Package preemption finds the fewest victims that let a workload run. It is
// pure: it proposes, and the caller stores the nomination and evicts.
//
// A victim has a strictly lower priority than the preemptor, unless it is a borrower
// (recall.go). Of two sets of victims, the better one has:
//
//  1. fewer disruptions beyond a budget, where those are allowed at all;
//  2. fewer replicas at the highest priority, then at the next, and so on down;
//  3. fewer replicas that can run on no other node;
//  4. less work lost, that is, younger replicas;
//  5. the lower names or, over several nodes, the fewer nodes.
//
// The search is exact as far as its steps allow, and says whether it has a proof. Without
// one, it still leaves no victim in the set that could be spared.
//
// # How a search runs
//
//  1. It starts from the fleet without what is leaving anyway (departures.go). If the
//     workload's nomination still fits there, that is the answer (search.go).
//  2. It looks for room within each domain, such as a rack (domains.go): on one target, in
//     the order of a lower bound (rank.go, lower_bound.go), or over many nodes (seating.go, bin.go,
//     branch.go, shared_unit.go). If a rule of the placement asks for more than room, it
//     lets the placement choose the targets (follow_placement.go).
//  3. On a target, it lists what may be evicted, and what goes together (protection.go,
//     group.go, slots.go, unit.go, choice.go). An integer program picks the cheapest set that frees enough
//     (make_room.go, problem.go, allowance.go, budget.go, cost.go). If a filter rejects the
//     target and says that eviction could help, its victims are found first (cure.go).
//  4. It gives back needless victims (trim.go), adds the departures that the workload
//     depends on (propose.go), and asks the filters about the result (recheck.go).
//
// The steps hand on a plan (plan.go): the victims so far, and the fleet without them.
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
	preempts := c.Workload.PreemptionPolicy == corev1.PreemptLowerPriority
	if c.Eviction.Recall == nil {
		return p.preempt(c, preempts)
	}
	recalled, err := p.recall(c)
	if err != nil || len(recalled.Assignments) > 0 || !preempts {
		return recalled, err
	}
	proposal, err := p.preempt(c, preempts)
	if err == nil && proposal.RetryAt.IsZero() {
		proposal.RetryAt = recalled.RetryAt
	}
	return proposal, err
}

func (p plugin) preempt(c *policy.Cycle, preempts bool) (*policy.Proposal, error) {
	if !preempts {
		return &policy.Proposal{Refusal: "its preemptionPolicy is Never", Optimal: true}, nil
	}
	proposal, err := p.propose(c, searchMode{})
	if err != nil || len(proposal.Assignments) > 0 || !c.Eviction.Critical {
		return proposal, err
	}
	// The later searches disregard minimum runtimes, so only the first knows when an exemption ends with one.
	retryAt := proposal.RetryAt
	for _, mode := range []searchMode{{overridesOptOuts: true}, {overridesOptOuts: true, splitsGangs: true}} {
		proposal, err = p.propose(c, mode)
		if err != nil || len(proposal.Assignments) > 0 {
			return proposal, err
		}
	}
	if !retryAt.IsZero() && (proposal.RetryAt.IsZero() || retryAt.Before(proposal.RetryAt)) {
		proposal.RetryAt = retryAt
	}
	return proposal, nil
}

func (p plugin) propose(c *policy.Cycle, mode searchMode) (*policy.Proposal, error) {
	s := newSearch(c, p.Options, mode)
	proposal := s.run()
	// Asking the filters about every plan is slow, and most have no view on evictions. So unless
	// one has said that it has, they are asked about the result, and the search is repeated if they object.
	if !s.rechecks && !s.passesRecheck(proposal) && !s.stopped() {
		mode.rechecks = true
		s = newSearch(c, p.Options, mode)
		proposal = s.run()
	}
	// A search that is stopped leaves its loops early, so what it found then means nothing.
	if err := cmp.Or(c.Checkpoint(), s.filterErr); err != nil {
		return nil, err
	}
	return proposal, nil
}
