package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/policy"
)

// distantStart is how far off an estimate can be before work that declares no end is the better bet.
const distantStart = 24 * time.Hour

// planGathering chooses the targets on which a waiter gathers, and returns a record for each of its parts.
//
// If enough work has declared its end, they are the targets on which the waiter fits soonest, and that is its estimated
// start. Otherwise they are the fewest on which it would fit if they were emptied, and among those the emptiest now.
// It returns nil for a waiter that would not fit even so, or that a quota keeps waiting.
func (e *Engine) planGathering(ctx context.Context, snapshot *fleet.Snapshot, parts []waiting.Part) ([]*fleet.Reservation, error) {
	now, first := e.now(), parts[0].Workload
	for _, part := range parts {
		if e.CheckQuotas(snapshot, part.Workload, part.Advance, part.Workload.Replicas) != nil {
			return nil, nil //nolint:nilerr // To be over a quota is an answer, and no failure.
		}
	}
	if claimed := snapshot.Advance(first.Namespace, first.Claim); first.Claim != "" && claimed != nil && claimed.IsFuture() {
		return nil, nil // It waits for its booking to start.
	}
	var failed error
	planOn := func(view *fleet.Snapshot, at time.Time) []*Plan {
		plans, err := e.planInSomeOrder(ctx, view, requestsAt(snapshot, parts, at), e.plannerOnFewest(snapshot))
		if _, invalid := errors.AsType[*InvalidError](err); !invalid {
			failed = cmp.Or(failed, err)
		}
		if err != nil || !plans[len(plans)-1].places() {
			return nil
		}
		return plans
	}
	foreseen := func(at time.Time) []*Plan {
		return planOn(snapshot.Foreseen(fleet.Window{From: at, Owner: first.ID}, func(n *fleet.Tenant) bool { return e.mayPreempt(first, n) }), at)
	}

	// What comes free is of no use to a waiter that would run into a booking, until that booking has begun.
	emptiedUntil := func(until time.Time) []*Plan {
		return planOn(snapshot.Emptied(fleet.Window{From: now, Until: until, Owner: first.ID}), now)
	}
	onEmptied := emptiedUntil(time.Time{})
	if onEmptied == nil && emptiedUntil(now.Add(time.Nanosecond)) != nil {
		return nil, failed
	}

	ends := declaredEnds(snapshot, now)
	soonest := sort.Search(len(ends), func(i int) bool { return foreseen(ends[i]) != nil })
	if horizon := now.Add(distantStart); soonest < len(ends) && ends[soonest].After(horizon) {
		window := fleet.Window{From: now, Owner: first.ID}
		mayEndSooner := func(n *fleet.Tenant) bool { return n.EndsBy(horizon) || n.EndsAt.IsZero() && isOrdinaryWork(n) }
		if plans := planOn(snapshot.Foreseen(window, mayEndSooner), now); plans != nil {
			return gatheringsOf(snapshot, plans, time.Time{}, now), failed
		}
	}
	if soonest == len(ends) {
		return gatheringsOf(snapshot, onEmptied, time.Time{}, now), failed
	}
	plans, estimate := foreseen(ends[soonest]), ends[soonest]
	if !estimate.After(now) || countsOnOverruns(snapshot, plans, now) {
		estimate = time.Time{}
	}
	return gatheringsOf(snapshot, plans, estimate, now), failed
}

func requestsAt(snapshot *fleet.Snapshot, parts []waiting.Part, at time.Time) []Request {
	requests := make([]Request, len(parts))
	for i, part := range parts {
		targets := slices.DeleteFunc(slices.Clone(part.Targets), func(name string) bool { return snapshot.Target(name) == nil })
		requests[i] = Request{Workload: part.Workload, Advance: part.Advance, Targets: targets, Profile: part.Profile, TTL: part.Lasts, at: at}
		if part.Lasts == 0 {
			requests[i].expiresAt = &part.ExpiresAt
		}
	}
	return requests
}

// isOrdinaryWork is false for what belongs to its node, or to a reservation.
func isOrdinaryWork(n *fleet.Tenant) bool {
	return !n.Static && !n.Pinned && !n.InSlots && (n.Reservation == nil || !n.Reservation.KeepsSlots())
}

// mayPreempt reports whether a tenant will not keep a waiter from starting, since it can be a victim then.
func (e *Engine) mayPreempt(w *fleet.Workload, n *fleet.Tenant) bool {
	isProtected := n.NeverEvict || n.Static || n.InSlots || len(n.Budgets) > 0 || n.MinRuntimeSeconds > 0
	return e.Preempts() && w.PreemptionPolicy == corev1.PreemptLowerPriority && n.Priority < w.Priority && !isProtected
}

// declaredEnds returns the times at which room comes free, in order. An end that has passed counts as now.
func declaredEnds(snapshot *fleet.Snapshot, now time.Time) (ends []time.Time) {
	for _, t := range snapshot.Targets() {
		for _, n := range t.Tenants() {
			if !n.EndsAt.IsZero() {
				ends = append(ends, latest(n.EndsAt, now))
			}
		}
		for _, r := range t.Calendar() {
			if !r.ExpiresAt.IsZero() {
				ends = append(ends, r.ExpiresAt)
			}
		}
	}
	slices.SortFunc(ends, time.Time.Compare)
	return slices.CompactFunc(ends, time.Time.Equal)
}

// countsOnOverruns reports whether work on the planned targets has run beyond its declared end. Nothing says when it will leave.
func countsOnOverruns(snapshot *fleet.Snapshot, plans []*Plan, now time.Time) bool {
	return slices.ContainsFunc(plans, func(p *Plan) bool {
		return slices.ContainsFunc(p.placement.Assignments, func(a fleet.Assignment) bool {
			return slices.ContainsFunc(snapshot.Target(a.Target).Tenants(), func(n fleet.Tenant) bool { return n.EndsBy(now) })
		})
	})
}

// plannerOnFewest places on the targets of a view that take most replicas. Among equals it takes those that lack least at present.
func (e *Engine) plannerOnFewest(present *fleet.Snapshot) planner {
	return func(ctx context.Context, view *fleet.Snapshot, req Request) (*Plan, error) {
		search := e.searches.Join(ctx)
		defer search.Leave()
		req.checkpoint = search.Checkpoint
		profile, cycle, err := e.begin(view, req, "targets[%d]")
		if err != nil {
			return nil, err
		}
		plan := &Plan{request: req, profile: profile, basis: view, cycle: cycle}
		plan.placement, err = profile.Place(cycle)
		if err != nil || !plan.places() {
			return plan, err
		}
		ask, missing := present.Ask(req.Workload, req.Advance), map[*policy.Candidate]fleet.Resources{}
		takes := func(c *policy.Candidate) int32 { return min(c.Room.Total(), req.Workload.Replicas) }
		for _, c := range cycle.Feasible() {
			missing[c] = ask.Missing(present.Target(c.Target.Name()), takes(c))
		}
		bestFirst := func(a, b *policy.Candidate) int {
			return cmp.Or(cmp.Compare(takes(b), takes(a)), ask.CompareMissing(missing[a], missing[b]))
		}
		rank := rankDomains(cycle, ask, bestFirst, missing)
		plan.placement = placeOnLeast(cycle, func(*policy.Candidate) int32 { return 0 }, func(a, b *policy.Candidate) int {
			return cmp.Or(cmp.Compare(rank[a], rank[b]), bestFirst(a, b))
		})
		return plan, cycle.Checkpoint()
	}
}

// rankDomains gives each candidate the rank of its domain of the required topology, such as its rack. First is the domain in
// which the workload needs fewest targets, and among equals the one where those lack least. Without a topology all ranks are 0.
func rankDomains(cycle *policy.Cycle, ask *fleet.Ask, bestFirst func(a, b *policy.Candidate) int, missing map[*policy.Candidate]fleet.Resources) map[*policy.Candidate]int {
	label := cycle.Workload.Topology.Required
	if label == "" {
		return nil
	}
	type domain struct {
		candidates []*policy.Candidate
		// The workload would use the domain's best candidates, until they take all its replicas. These are
		// how many that is, the replicas that they take when empty, and what must come free on them.
		targets int
		room    int64
		missing fleet.Resources
	}
	var domains []*domain
	byValue := map[string]*domain{}
	for _, c := range slices.SortedStableFunc(slices.Values(cycle.Feasible()), bestFirst) {
		value := c.Target.Report().Labels[label]
		d := byValue[value]
		if d == nil {
			d = &domain{}
			byValue[value] = d
			domains = append(domains, d)
		}
		d.candidates = append(d.candidates, c)
		if d.room < int64(cycle.Workload.Replicas) {
			d.targets++
			d.room += int64(c.Room.Total())
			d.missing = d.missing.Add(missing[c])
		}
	}
	slices.SortStableFunc(domains, func(a, b *domain) int {
		return cmp.Or(cmp.Compare(a.targets, b.targets), ask.CompareMissing(a.missing, b.missing))
	})
	rank := map[*policy.Candidate]int{}
	for i, d := range domains {
		for _, c := range d.candidates {
			rank[c] = i
		}
	}
	return rank
}

// gatheringsOf leaves out the replicas that a waiter holds already, as a reservation does that is to grow.
func gatheringsOf(snapshot *fleet.Snapshot, plans []*Plan, estimate, now time.Time) (gatherings []*fleet.Reservation) {
	var all []fleet.ID
	for _, plan := range plans {
		all = append(all, plan.request.Workload.ID)
	}
	for i, plan := range plans {
		w := plan.request.Workload
		r := &fleet.Reservation{Workload: *w, State: fleet.Gathering, CreatedAt: now, StartsAt: estimate, For: slices.Concat(all[i:], all[:i])}
		// The waiter's kind takes the place of a UID, since waiters of two kinds can have one name.
		r.Workload.ID = fleet.ID{Kind: fleet.KindGathering, Namespace: w.Namespace, Name: w.Name, UID: w.Kind}
		r.Workload.Groups, r.Workload.Claim, r.Workload.Version, r.Workload.Assigned = fleet.Groups{}, "", 0, nil
		standing := snapshot.Reservation(w.ID)
		if standing == nil || standing.IsFuture() {
			standing = &fleet.Reservation{}
		}
		for _, a := range surplus(&fleet.Reservation{Assignments: plan.placement.Assignments}, standing) {
			r.Assignments = append(r.Assignments, fleet.Assignment{Target: a.Target, Replicas: a.Replicas})
		}
		if len(r.Assignments) > 0 {
			gatherings = append(gatherings, r)
		}
	}
	return gatherings
}
