package engine

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// maxListed is how many targets an explanation lists per cause, and how many holders per target.
const maxListed = 10

// figure matches a number that stands alone, as opposed to one in a name such as "h100".
var figure = regexp.MustCompile(`(^| )\d[\d.]*[A-Za-z]{0,2}\b`)

// Explanation is what a cycle would decide, with its grounds.
type Explanation struct {
	Decision
	// Cycle has been scored.
	Cycle *policy.Cycle
	// Best are the highest ranked of the targets that pass.
	Best          []*policy.Candidate
	FeasibleCount int
	Refusals      []Refusal
	Preemption    string
	// Term is the one of the ordered affinities that the placement used.
	Term          string
	QueuePosition int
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

// Explain decides on the mirror, and stores nothing.
func (e *Engine) Explain(ctx context.Context, req Request) (*Explanation, error) {
	view, err := e.View(ctx)
	if err != nil {
		return nil, err
	}
	plan, err := e.Plan(ctx, view.Snapshot, req)
	if err != nil {
		return nil, err
	}
	// Placing scores only where it has to, and may narrow the cycle to one affinity.
	profile, cycle, err := e.begin(view.Snapshot, req, "targets[%d]")
	if err != nil {
		return nil, err
	}
	if err := profile.Filter(cycle); err != nil {
		return nil, err
	}
	if err := profile.Score(cycle); err != nil {
		return nil, err
	}
	x := &Explanation{Decision: plan.Decision(), Cycle: cycle, Preemption: plan.whyPreempt(), Term: plan.placement.Term}
	if x.Outcome == Unschedulable {
		x.Reason = cmp.Or(plan.placement.Refusal, x.Reason) // the rest of it is in Preemption
	}
	if entry := view.Entry(req.Workload.ID); entry != nil {
		x.QueuePosition = slices.Index(view.Queue(), entry) + 1
	}
	if plan.places() && !plan.books && view.HasPromises() {
		now := plan.cycle.Now
		x.Assignments = withLoansOf(plan.cycle.Ask.Reserve(x.Assignments, now, req.expiry(now)), x.Assignments)
	}
	x.EstimatedStart = EstimatedStart(view.Snapshot, req.Workload.ID)
	x.Refusals = refusalsOf(cycle, x.Rejected)
	x.Best = slices.DeleteFunc(slices.Clone(cycle.Feasible()), func(c *policy.Candidate) bool {
		_, leftOut := slices.BinarySearchFunc(x.Rejected, c.Target.Name(), func(r policy.Rejection, name string) int {
			return cmp.Compare(r.Target, name)
		})
		return leftOut
	})
	slices.SortStableFunc(x.Best, func(a, b *policy.Candidate) int { return cmp.Compare(b.Score, a.Score) })
	x.FeasibleCount, x.Best = len(x.Best), x.Best[:min(len(x.Best), maxListed)]
	return x, nil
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
func refusalsOf(cycle *policy.Cycle, rejected []policy.Rejection) []Refusal {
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
		refusals[i].Nearest = nearest[:min(len(nearest), maxListed)]
	}
	slices.SortStableFunc(refusals, func(a, b Refusal) int { return cmp.Compare(b.Count, a.Count) })
	return refusals
}

// missingFor returns what a target lacks for one replica, or for all of them if it was left out for taking only some.
func missingFor(cycle *policy.Cycle, r policy.Rejection) fleet.Resources {
	candidate := cycle.Candidate(r.Target)
	if candidate == nil || !r.AboutRoom() {
		return fleet.Resources{}
	}
	replicas := cycle.Workload.Replicas
	if _, filtered := candidate.Rejection(); filtered {
		replicas = 1
	}
	return cycle.Ask.Missing(candidate.Target, replicas)
}

// Holders returns the newest of the other workloads' reservations that still cost room on a target,
// and then the soonest of the bookings and gatherings that the workload would run into.
func (x *Explanation) Holders(target string) (holders []*fleet.Reservation) {
	t := x.Cycle.Snapshot.Target(target)
	if t == nil {
		return nil
	}
	for r := range t.Reservations() {
		if _, seen := t.Sees(r); seen || r.On(target).Landed || r.Workload.Matches(x.Cycle.Workload.ID) {
			continue
		}
		holders = append(holders, r)
		if len(holders) == maxListed {
			break
		}
	}
	future := slices.DeleteFunc(slices.Clone(t.Calendar()), func(r *fleet.Reservation) bool { return !x.runsInto(r) })
	slices.SortFunc(future, func(a, b *fleet.Reservation) int {
		return cmp.Or(a.StartsAt.Compare(b.StartsAt), a.Workload.Compare(b.Workload.ID))
	})
	return append(holders, future[:min(len(future), maxListed-len(holders))]...)
}

// runsInto reports whether a booking or a gathering is another's, and may need its room before the workload has ended.
func (x *Explanation) runsInto(r *fleet.Reservation) bool {
	w := x.Cycle.Workload
	if r.Workload.Matches(w.ID) || slices.ContainsFunc(r.For, w.Matches) {
		return false
	}
	end := x.Cycle.Now.Add(time.Duration(int64(w.MaxRuntimeSeconds)+int64(w.GraceSeconds)) * time.Second)
	return w.MaxRuntimeSeconds == 0 || r.StartsAt.IsZero() || end.After(r.StartsAt)
}

// Pending returns the request of a workload that waits. An empty kind matches any.
func (e *Engine) Pending(ctx context.Context, id fleet.ID) (Request, error) {
	view, err := e.View(ctx)
	if err != nil {
		return Request{}, err
	}
	if e.source != nil {
		if req, found, err := e.source.Pending(ctx, id); found || err != nil {
			return req, err
		}
	}
	for _, entry := range view.Queue() {
		if Names(id, entry.Workload.ID) {
			return requestOf(view.Snapshot, entry), nil
		}
	}
	for r := range view.Nominations() {
		if Names(id, r.Workload.ID) {
			w := r.Workload
			req := Request{Workload: &w, Advance: r.Advance, Profile: cmp.Or(r.Terms, &fleet.Terms{}).Profile, Targets: []string{}}
			// A nomination does not keep its candidates, and no other target is known to be allowed.
			for _, a := range r.Assignments {
				if view.Target(a.Target) != nil {
					req.Targets = append(req.Targets, a.Target)
				}
			}
			return req, nil
		}
	}
	// A Reservation object that waits is known to every replica by the room that is gathered for it.
	for _, r := range view.Gatherings() {
		if Names(id, r.For[0]) {
			w := r.Workload
			w.ID = r.For[0]
			return Request{Workload: &w, Advance: true}, nil
		}
	}
	for r := range view.Named(id.Namespace, id.Name) {
		if Names(id, r.Workload.ID) {
			return Request{}, fmt.Errorf("%w: %s is not waiting; it has a reservation", ErrNotFound, r.Workload.ID)
		}
	}
	return Request{}, fmt.Errorf("%w: no %s named %s/%s is waiting to be placed", ErrNotFound, cmp.Or(id.Kind, "workload"), id.Namespace, id.Name)
}

// Names reports whether a reference, whose kind and UID may be empty, means a workload.
func Names(reference, id fleet.ID) bool {
	reference.Kind = cmp.Or(reference.Kind, id.Kind)
	return reference.Matches(id)
}
