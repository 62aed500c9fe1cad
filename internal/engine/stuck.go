package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
)

// searchAllCandidates adds a proposal to a plan that does not place its workload. It counts on the
// room of stuck pods only if there is no other. See [waiting.Patience].
func (e *Engine) searchAllCandidates(unplaced *Plan, req Request) (*Plan, error) {
	patience := waiting.Patience{Now: unplaced.cycle.Now, Lifetime: req.lifetime()}
	plan, err := e.searchAroundStuckPods(unplaced.basis, req, patience)
	if err != nil {
		return unplaced, err
	}
	if plan == nil {
		plan = unplaced
		plan.proposal, err = plan.profile.PostFilter(plan.cycle)
	}
	if plan.preempts() {
		plan.proposal.RetryAt = patience.NextStuckOn(plan.basis, plan.proposal.Assignments)
	}
	return plan, err
}

// searchAroundStuckPods returns a plan that works even if the stuck pods stay. It returns nil if
// there is no such plan, or no stuck pod.
func (e *Engine) searchAroundStuckPods(snapshot *fleet.Snapshot, req Request, patience waiting.Patience) (plan *Plan, err error) {
	staying, stuck := patience.WithStuckPodsStaying(snapshot)
	if len(stuck) == 0 {
		return plan, nil
	}
	// A pod that has to go whatever the room, as when it holds a host port, rules its target out.
	req.Targets = slices.DeleteFunc(slices.Clone(req.Targets), func(target string) bool {
		return slices.ContainsFunc(req.Eviction.Required[target], func(id fleet.ID) bool { return slices.ContainsFunc(stuck[target], id.Matches) })
	})
	if plan, err = e.place(staying, req); err != nil {
		return nil, err
	}
	plan.proposal, err = plan.profile.PostFilter(plan.cycle)
	if err != nil || !plan.preempts() {
		return nil, err
	}
	plan.basis, plan.avoidsStuckPods = snapshot, true
	return plan, nil
}

// StuckPodsOn returns the workloads that have a stuck pod on the targets of a nomination.
func (e *Engine) StuckPodsOn(snapshot *fleet.Snapshot, nomination *fleet.Reservation) []fleet.ID {
	return waiting.Patience{Now: e.now(), Lifetime: lifetimeOf(nomination.Terms)}.StuckOn(snapshot, nomination.Assignments)
}

// withGraceEnds returns a pushed report in which the terminating entries have a GraceEndsAt. Callers do not
// state a grace period, so it is when an entry was first reported as terminating. earlier may be nil.
//
// The time starts again for an entry that has grown. Say that one pod of a workload has been terminating
// for an hour, and that three more are evicted. If all four were stuck at once, further victims would follow.
func withGraceEnds(report *fleet.Report, earlier *fleet.Target, now time.Time) *fleet.Report {
	if !slices.ContainsFunc(report.Running, func(r *fleet.Running) bool { return r.Terminating }) {
		return report
	}
	type entryKey struct {
		id      fleet.ID
		node    string
		started int64
	}
	keyOf := func(r *fleet.Running) entryKey { return entryKey{r.ID, r.Node, r.StartTime.Unix()} }
	known, added := map[entryKey]time.Time{}, map[entryKey]int64{}
	if earlier != nil {
		for _, r := range earlier.Report().Running {
			if r.Terminating {
				known[keyOf(r)] = r.GraceEndsAt
				added[keyOf(r)] -= int64(r.Replicas)
			}
		}
	}
	for _, r := range report.Running {
		if r.Terminating {
			added[keyOf(r)] += int64(r.Replicas)
		}
	}
	maps.DeleteFunc(known, func(key entryKey, _ time.Time) bool { return added[key] > 0 })
	stamped := *report
	stamped.Running = slices.Clone(report.Running)
	for i, r := range report.Running {
		if r.Terminating && r.GraceEndsAt.IsZero() {
			stamped.Running[i] = new(*r)
			stamped.Running[i].GraceEndsAt = waiting.Earliest(known[keyOf(r)], now)
		}
	}
	return &stamped
}
