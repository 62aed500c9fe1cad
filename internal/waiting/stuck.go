package waiting

import (
	"math"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
)

// A terminating pod may never go: its node has died, a volume will not unmount, or nobody removes
// its finalizer. It is stuck once a nomination's lifetime has passed since its grace period ended.
//
// Say that a pod with 30 s of grace is evicted at 12:00:00, for a nomination that lasts 5 minutes.
// Until 12:05:30 every plan counts its room as coming free. After that, a plan is first sought
// as if it stayed, and counts on it only if there is no other.

// stuckKind replaces the kind of a stuck pod, so that it is no longer any workload's pod or any nomination's victim.
const stuckKind = "(stuck)"

// Stuck lists the workloads that have stuck pods, by target.
type Stuck map[string][]fleet.ID

// Patience says when terminating pods are stuck.
type Patience struct {
	Now time.Time
	// Lifetime is that of the preemptor's nomination.
	Lifetime time.Duration
}

// stuckAt returns when pods become stuck, or zero if they never do.
func (p Patience) stuckAt(r *fleet.Running) time.Time {
	if !r.Terminating || r.GraceEndsAt.IsZero() {
		return time.Time{}
	}
	return r.GraceEndsAt.Add(p.Lifetime)
}

func (p Patience) isStuck(r *fleet.Running) bool {
	at := p.stuckAt(r)
	return !at.IsZero() && !p.Now.Before(at)
}

// WithStuckPodsStaying returns the fleet in which the stuck pods run on, and cannot be evicted.
// If there are none, that is the snapshot itself.
func (p Patience) WithStuckPodsStaying(snapshot *fleet.Snapshot) (*fleet.Snapshot, Stuck) {
	reports, stuck := map[string]*fleet.Report{}, Stuck{}
	for _, t := range snapshot.Targets() {
		if !p.hasStuckPods(t) {
			continue
		}
		report := *t.Report()
		report.Running = slices.Clone(report.Running)
		for i, r := range report.Running {
			if p.isStuck(r) {
				stuck[t.Name()] = append(stuck[t.Name()], r.ID)
				report.Running[i] = staying(*r)
			}
		}
		reports[t.Name()] = &report
	}
	if len(reports) == 0 {
		return snapshot, nil
	}
	draft := snapshot.Edit()
	for name, report := range reports {
		draft.SetReport(name, report)
	}
	return draft.Snapshot(), stuck
}

func staying(r fleet.Running) *fleet.Running {
	r.Kind, r.Priority, r.Terminating, r.Protection = stuckKind, math.MaxInt32, false, fleet.Protection{}
	return &r
}

func (p Patience) hasStuckPods(t *fleet.Target) bool {
	return t != nil && t.HasTerminating() && slices.ContainsFunc(t.Report().Running, p.isStuck)
}

// StuckOn returns the workloads that have a stuck pod on the assigned targets.
func (p Patience) StuckOn(snapshot *fleet.Snapshot, assignments []fleet.Assignment) (stuck []fleet.ID) {
	for _, a := range assignments {
		if t := snapshot.Target(a.Target); p.hasStuckPods(t) {
			for _, r := range t.Report().Running {
				if p.isStuck(r) {
					stuck = append(stuck, r.ID)
				}
			}
		}
	}
	return stuck
}

// NextStuckOn returns when the next terminating pod on the assigned targets becomes stuck, or zero.
func (p Patience) NextStuckOn(snapshot *fleet.Snapshot, assignments []fleet.Assignment) (next time.Time) {
	for _, a := range assignments {
		t := snapshot.Target(a.Target)
		if t == nil || !t.HasTerminating() {
			continue
		}
		for _, r := range t.Report().Running {
			if at := p.stuckAt(r); at.After(p.Now) {
				next = Earliest(next, at)
			}
		}
	}
	return next
}
