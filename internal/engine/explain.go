package engine

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

// figure matches a number that stands alone, as opposed to one in a name such as "h100".
var figure = regexp.MustCompile(`(^| )\d[\d.]*[A-Za-z]{0,2}\b`)

// Explanation is what a cycle would decide, with its grounds.
type Explanation struct {
	Decision
	// Cycle has been scored. It has no candidates if the workload cannot ask for room.
	Cycle *policy.Cycle
	// Best are the highest ranked of the targets that pass.
	Best          []*policy.Candidate
	FeasibleCount int
	Refusals      []Refusal
	Preemption    string
	// Term is the one of the ordered affinities that the placement used.
	Term          string
	QueuePosition int
	// HasRoom says that the cycle found room, although the workload may wait for something else.
	HasRoom bool
	// WaitsFor is what it waits for besides room, and Notes is what else its owner should know, such as a mistake in its request.
	WaitsFor, Notes []string
}

// Refusal is the targets that one plugin refuses for one cause.
type Refusal struct {
	Plugin, Cause string
	Resolvable    bool
	Count         int
	Nearest       []Refused
}

// Refused is a target that a workload cannot use.
type Refused struct {
	policy.Rejection
	Missing fleet.Resources
}

// Explain decides on the mirror, and stores nothing. It lists up to limit targets per cause.
func (e *Engine) Explain(ctx context.Context, pending Pending, limit int) (*Explanation, error) {
	view, err := e.View(ctx)
	if err != nil {
		return nil, err
	}
	x := &Explanation{Decision: Decision{Outcome: Queued}, Cycle: &policy.Cycle{}}
	if !pending.CannotAsk {
		x, err = e.explainCycle(ctx, view, pending.Request, limit)
		if err != nil {
			return nil, err
		}
	}
	id := pending.Workload.ID
	x.QueuePosition = e.queuePosition(view, id)
	x.EstimatedStart = EstimatedStart(view.Snapshot, id)
	x.Notes = slices.Concat(pending.Notes, x.Notes)
	if pending.WhyNoVictims != "" && x.Outcome == Unschedulable && pending.Workload.PreemptionPolicy == corev1.PreemptNever {
		x.Preemption = pending.WhyNoVictims
	}
	x.addWaits(pending)
	return x, nil
}

// addWaits keeps an explanation from promising a start, or victims, to a workload that waits for something other than room.
func (x *Explanation) addWaits(pending Pending) {
	x.WaitsFor = pending.WaitsFor
	if len(x.WaitsFor) == 0 && x.Outcome == Fits && pending.IfItFits != "" {
		x.WaitsFor = []string{pending.IfItFits}
	}
	if len(x.WaitsFor) == 0 || x.Outcome == Unschedulable {
		return
	}
	x.Outcome, x.Reason, x.Assignments, x.Victims = Queued, strings.Join(x.WaitsFor, "; "), nil, nil
	x.Preemption = "any victims are chosen later, since it waits for something other than room"
}

func (e *Engine) explainCycle(ctx context.Context, view *reservation.View, req Request, limit int) (*Explanation, error) {
	plan, err := e.Plan(ctx, view.Snapshot, req)
	if err != nil {
		return nil, err
	}
	cycle, err := e.scoredCycle(view.Snapshot, req, plan)
	if err != nil {
		return nil, err
	}
	x := &Explanation{Decision: plan.Decision(), Cycle: cycle, Preemption: plan.whyPreempt(), Term: plan.placement.Term, Notes: notesOn(cycle)}
	x.HasRoom = x.Outcome == Fits
	if x.Outcome == Unschedulable {
		x.Reason = cmp.Or(plan.placement.Refusal, x.Reason) // the rest of it is in Preemption
		x.Notes = append(x.Notes, e.notesOnRefusal(req, cycle)...)
	}
	if plan.places() && !plan.books && view.HasPromises() {
		now := plan.cycle.Now
		x.Assignments = withLoansOf(plan.cycle.Ask.Reserve(x.Assignments, now, req.expiry(now)), x.Assignments)
	}
	x.Refusals = refusalsOf(cycle, x.Rejected, limit)
	x.Best = slices.DeleteFunc(slices.Clone(cycle.Feasible()), func(c *policy.Candidate) bool {
		_, leftOut := slices.BinarySearchFunc(x.Rejected, c.Target.Name(), func(r policy.Rejection, name string) int {
			return cmp.Compare(r.Target, name)
		})
		return leftOut
	})
	slices.SortStableFunc(x.Best, func(a, b *policy.Candidate) int { return cmp.Compare(b.Score, a.Score) })
	x.FeasibleCount, x.Best = len(x.Best), x.Best[:min(len(x.Best), limit)]
	return x, nil
}

// scoredCycle runs a plan's cycle again, since placing scores only where it has to, and may narrow the cycle to one affinity.
func (e *Engine) scoredCycle(snapshot *fleet.Snapshot, req Request, plan *Plan) (*policy.Cycle, error) {
	switch {
	case plan.books:
		snapshot, req.at = plan.cycle.Snapshot, plan.cycle.Now // What runs today is not in a booking's way.
	case plan.usable != nil:
		snapshot = snapshotWith(snapshot, plan.usable) // Stranded slots must not count as room that the reservation has.
	}
	profile, cycle, err := e.begin(snapshot, req, "targets[%d]")
	if err != nil {
		return nil, err
	}
	if err := profile.Filter(cycle); err != nil {
		return nil, err
	}
	return cycle, profile.Score(cycle)
}

func (p *Plan) whyPreempt() string {
	switch {
	case p.fits():
		return "nobody has to go, since the workload fits"
	case !p.preempts():
		return p.proposal.Refusal
	case p.proposal.Stands:
		return "the workload is nominated, and waits for its victims to leave"
	case p.proposal.Optimal:
		return "these victims make room, and no better set exists"
	}
	return "these victims make room; the search ended before it could rule out a better set"
}

// refusalsOf groups the rejections that differ at most in their figures.
func refusalsOf(cycle *policy.Cycle, rejected []policy.Rejection, limit int) []Refusal {
	type cause struct {
		plugin, pattern string
		resolvable      bool
	}
	var refusals []Refusal
	index := map[cause]int{}
	for _, r := range rejected {
		key := cause{r.Plugin, figure.ReplaceAllString(r.Reason, "${1}N"), r.Resolvable}
		i, known := index[key]
		if !known {
			i, index[key] = len(refusals), len(refusals)
			refusals = append(refusals, Refusal{Plugin: r.Plugin, Cause: r.Reason, Resolvable: r.Resolvable})
		}
		group := &refusals[i]
		group.Count++
		if group.Cause != r.Reason {
			group.Cause = key.pattern
		}
		group.Nearest = append(group.Nearest, Refused{r, missingFor(cycle, r)})
	}
	for i := range refusals {
		nearest := refusals[i].Nearest
		slices.SortStableFunc(nearest, func(a, b Refused) int { return cycle.Ask.CompareMissing(a.Missing, b.Missing) })
		refusals[i].Nearest = nearest[:min(len(nearest), limit)]
	}
	slices.SortStableFunc(refusals, func(a, b Refusal) int { return cmp.Compare(b.Count, a.Count) })
	return refusals
}

// missingFor returns what a target lacks, if that is why it was refused.
func missingFor(cycle *policy.Cycle, r policy.Rejection) fleet.Resources {
	candidate := cycle.Candidate(r.Target)
	if candidate == nil || !r.AboutRoom() {
		return fleet.Resources{}
	}
	return missingOn(cycle, candidate)
}
