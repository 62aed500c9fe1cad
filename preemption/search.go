package preemption

import (
	"sync"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/preemption/internal/ilp"
)

// maxEffort bounds the parts of a search that prove nothing, in workloads looked at, as Steps bounds the exact ones.
const maxEffort = 20_000_000

// search is the state of one cycle's search for victims.
type search struct {
	Options
	cycle *policy.Cycle
	// candidates are those where nothing is in the way that evictions cannot change.
	candidates []*policy.Candidate
	departureState
	// gangTargets and spent read the whole snapshot, so they are worked out on first use.
	gangTargets func() map[groupKey][]string
	spent       func() map[fleet.BudgetID]int32

	searchMode
	curedByDepartures []*policy.Candidate
	// neededByFilter are the groups without which a filter rejects their target.
	neededByFilter map[groupKey]bool
	// filterErr is the fault of a filter that was asked again. It stops the search.
	filterErr error

	// steps is what the integer programs have left, and effort what the parts that prove nothing have used.
	steps  ilp.Budget
	effort int64
	// seatingSteps is what the seatings have used.
	seatingSteps int64

	// tenants has those of each target that has been looked at, and budgetLimits what each budget was last seen to allow.
	tenants      map[*fleet.Target][]locatedTenant
	budgetLimits map[fleet.BudgetID]int64
	// roomAtStart is the replicas that fit on all candidates once the departures have left.
	roomAtStart int64

	// roomIsNotEnough is set once the best victims for some room have turned out not to place the workload.
	roomIsNotEnough bool
	// unproved is set once any part of the search has not been exact.
	unproved  bool
	obstacles obstacles
	retryAt   time.Time
}

// searchMode is how a search differs from the first one of its cycle.
type searchMode struct {
	// rechecks is set if the filters are asked about every plan, and not only about the result.
	rechecks bool
	// These are set, one after the other, for a critical workload that has found no victims without them.
	overridesOptOuts, splitsGangs bool
	// recall is set while only borrowers are victims.
	recall *policy.Recall
}

func newSearch(c *policy.Cycle, options Options, mode searchMode) *search {
	s := &search{
		Options: options, cycle: c, steps: ilp.Budget{Steps: options.Steps},
		searchMode: mode, neededByFilter: map[groupKey]bool{},
		tenants: map[*fleet.Target][]locatedTenant{}, budgetLimits: map[fleet.BudgetID]int64{},
		gangTargets: sync.OnceValue(func() map[groupKey][]string { return findGangs(c) }),
		spent:       sync.OnceValue(c.Snapshot.Spent),
	}
	s.steps.Stop = s.stopped
	for i := range c.Candidates {
		if candidate := &c.Candidates[i]; s.mayHelp(candidate) {
			s.candidates, s.rechecks = append(s.candidates, candidate), s.rechecks || needsCure(candidate)
		}
	}
	s.collectDepartures()
	for i := range c.Candidates {
		s.roomAtStart += int64(s.room(&plan{}, &c.Candidates[i]).Total())
	}
	if s.rechecks {
		s.findCuredByDepartures()
	}
	return s
}

// mayHelp reports whether nothing is in the way on a candidate that evictions cannot change.
func (s *search) mayHelp(c *policy.Candidate) bool {
	rejection, rejected := c.Rejection()
	return !rejected || rejection.AboutRoom() && rejection.Resolvable || needsCure(c) && s.cycle.Workload.Replicas > 0
}

// stopped passes a checkpoint, and reports whether the cycle was stopped. Every loop that
// can run long asks it, and leaves with whatever it has: PostFilter discards the result.
func (s *search) stopped() bool { return s.filterErr != nil || s.cycle.Checkpoint() != nil }

// exhausted reports whether the search is stopped, or has used up its effort.
func (s *search) exhausted() bool { return s.stopped() || s.effort > maxEffort }

// run returns the workload's nomination if that is still good, else new victims, else a refusal.
func (s *search) run() *policy.Proposal {
	if len(s.candidates) == 0 {
		return &policy.Proposal{Refusal: "preemption would not help on any target", Optimal: true}
	}
	if nomination := s.cycle.Ask.Nomination(); nomination != nil && s.nominationStands(nomination) {
		return &policy.Proposal{Assignments: nomination.Assignments, Victims: nomination.Victims, Optimal: nomination.Optimal, Stands: true}
	}
	found := s.find()
	if found == nil {
		return &policy.Proposal{Refusal: s.refusal(), Optimal: !s.unproved && !s.exhausted(), RetryAt: s.retryAt}
	}
	return s.propose(s.removeNeedlessVictims(found))
}

// nominationStands reports whether the workload's nomination is for what it asks now, and will fit.
func (s *search) nominationStands(own *fleet.Reservation) bool {
	empty := emptyPlan()
	if own.Workload.Fingerprint() != s.cycle.Workload.Fingerprint() {
		return false
	}
	for _, a := range own.Assignments {
		c := s.cycle.Candidate(a.Target)
		if s.stopped() || c == nil || !c.Eligible() && !needsCure(c) {
			return false
		}
		if s.room(empty, c).Total() < a.Replicas || len(s.requiredRemaining(empty, a.Target)) > 0 {
			return false
		}
	}
	return !s.rechecks || len(s.rejectedUnder(empty, targetsOf(own.Assignments)...)) == 0
}
