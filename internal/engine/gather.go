package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// A large waiter can wait for ever while small work takes each GPU that comes free. So the first waiter that gathers is
// promised the room of a few targets. That is a booking whose start is only an estimate, and that evicts nobody.
// The waiter is granted like any other, there or wherever it fits first.

// DefaultGatherTimeout is how long a waiter without an estimated start gathers while none of the room comes free.
const DefaultGatherTimeout = 30 * time.Minute

const (
	// minGatherRest is the least time between two plans for one waiter. A slow plan is followed by ten times its length.
	minGatherRest = 250 * time.Millisecond
	// hopelessRest follows a plan that has found no targets even on the emptied fleet.
	hopelessRest = 10 * time.Second
)

// gatherUpkeep is the job that keeps the gatherings in the ledger to what the waiting loop's waiters call for.
type gatherUpkeep struct {
	*Engine
	states map[fleet.ID]*gatherState
}

// gatherState is what the leader remembers of a waiter. Losing it only gives the waiter more time.
type gatherState struct {
	waiter *waiting.Waiter
	// wanted is what was planned on the snapshot basis. It is not planned again before planAt.
	wanted []*fleet.Reservation
	basis  *fleet.Snapshot
	planAt time.Time
	// leastMissing is the least that it has lacked on its targets since progressAt.
	leastMissing fleet.Resources
	progressAt   time.Time
	// restsUntil is set once it has let the room go.
	restsUntil time.Time
}

// gathererList is what a pass of the waiting loop has found, with the view that it began on.
type gathererList struct {
	waiters []*waiting.Waiter
	view    *reservation.View
}

// isCurrent reports whether the loop knows where a waiter stands. One that was granted or withdrawn stays in the list until the next pass.
func (l *gathererList) isCurrent(view *reservation.View, id fleet.ID) bool {
	return view.Entry(id) == l.view.Entry(id) && view.Reservation(id) == l.view.Reservation(id) && view.Nomination(id) == l.view.Nomination(id)
}

// publishGatherers hands the waiting loop's gatherers to the job.
func (e *Engine) publishGatherers(list *waiting.List, view *reservation.View, leading bool) {
	if !leading {
		e.gatherers.Store(nil)
		return
	}
	gatherers := &gathererList{list.Gatherers(), view}
	old := e.gatherers.Swap(gatherers)
	if old == nil || !slices.Equal(old.waiters, gatherers.waiters) {
		e.Notify()
	}
}

// partOf returns a request as a waiter gathers for it.
func partOf(req Request) waiting.Part {
	part := waiting.Part{Workload: req.Workload, Advance: req.Advance, Targets: req.Targets, Profile: req.Profile}
	if req.Object != nil || !req.StartsAt.IsZero() {
		part.ExpiresAt = req.expiry(req.StartsAt)
	} else {
		part.Lasts = req.lifetime()
	}
	return part
}

// Gathering makes a waiter keep room for some requests as it comes free.
func (e *Engine) Gathering(w *waiting.Waiter, parts ...Request) {
	for _, req := range parts {
		req.Workload = e.Counted(req.Workload)
		w.Gathers = append(w.Gathers, partOf(req))
	}
}

func (u *gatherUpkeep) pass(ctx context.Context, view *reservation.View) (next time.Time, failed error) {
	gatherers := u.gatherers.Load()
	if gatherers == nil || len(gatherers.waiters)+len(view.Gatherings()) == 0 {
		u.states = nil
		return next, nil
	}
	var wanted []*fleet.Reservation
	states := map[fleet.ID]*gatherState{}
	for _, w := range gatherers.waiters {
		id := w.Gathers[0].Workload.ID
		state := cmp.Or(u.states[id], &gatherState{})
		states[id] = state
		if u.isBehind(view.Snapshot, w, wanted) {
			*state = gatherState{restsUntil: state.restsUntil}
			continue
		}
		due, err := u.refresh(ctx, view.Snapshot, w, state)
		if err != nil {
			failed = cmp.Or(failed, err) // The other waiters go on.
			continue
		}
		wanted, next = append(wanted, state.wanted...), waiting.Earliest(next, due)
	}
	u.states = states
	if slices.ContainsFunc(wanted, func(r *fleet.Reservation) bool { return !gatherers.isCurrent(view, r.For[0]) }) {
		next = waiting.Earliest(next, u.now().Add(minGatherRest))
	}
	return next, cmp.Or(u.store(ctx, view.Snapshot, gatherers, wanted), failed)
}

// isBehind reports whether an earlier waiter gathers on a target that this one could use. It then waits its turn, so
// that a line of large waiters does not keep the whole fleet idle. A waiter for other kinds of nodes gathers on those.
func (u *gatherUpkeep) isBehind(snapshot *fleet.Snapshot, w *waiting.Waiter, ahead []*fleet.Reservation) bool {
	var names []string
	for _, r := range ahead {
		names = append(names, targetsOf(r.Assignments)...)
	}
	return len(names) > 0 && slices.ContainsFunc(w.Gathers, func(part waiting.Part) bool {
		targets, _ := snapshot.Select(names)
		targets = slices.DeleteFunc(targets, func(t *fleet.Target) bool { return part.Targets != nil && !slices.Contains(part.Targets, t.Name()) })
		return u.allows(snapshot, Request{Workload: part.Workload, Advance: part.Advance, Profile: part.Profile}, targets, true)
	})
}

// refresh brings what a waiter wants up to date, and returns when time alone may change it.
func (u *gatherUpkeep) refresh(ctx context.Context, snapshot *fleet.Snapshot, w *waiting.Waiter, state *gatherState) (due time.Time, err error) {
	now := u.now()
	if now.Before(state.restsUntil) {
		return state.restsUntil, nil
	}
	estimate := time.Time{}
	if len(state.wanted) > 0 {
		estimate = state.wanted[0].StartsAt
	}
	isOutdated := state.basis == nil || len(snapshot.ChangedSince(state.basis))+len(state.basis.ChangedSince(snapshot)) > 0 ||
		!estimate.IsZero() && !now.Before(estimate)
	switch {
	case state.waiter != w || isOutdated && !now.Before(state.planAt):
		state.wanted, err = u.planGathering(ctx, snapshot, w.Gathers)
		if err != nil {
			return due, err
		}
		state.waiter, state.basis, state.planAt = w, snapshot, now.Add(max(minGatherRest, 10*u.now().Sub(now)))
		if len(state.wanted) == 0 {
			state.planAt = latest(state.planAt, now.Add(hopelessRest))
		}
	case isOutdated:
		due = state.planAt
	}
	if len(state.wanted) == 0 {
		return due, nil
	}
	state.noteProgress(snapshot, now)
	givesUpAt := latest(state.progressAt.Add(u.gatherTimeout), state.wanted[0].StartsAt)
	if !now.Before(givesUpAt) {
		*state = gatherState{restsUntil: now.Add(u.gatherTimeout)}
		return state.restsUntil, nil
	}
	return waiting.Earliest(due, waiting.Earliest(givesUpAt, state.wanted[0].StartsAt)), nil
}

// noteProgress counts as progress that the waiter lacks less than ever, or has an estimated start ahead of it.
func (s *gatherState) noteProgress(snapshot *fleet.Snapshot, now time.Time) {
	var missing fleet.Resources
	for _, r := range s.wanted {
		asked := r.Workload
		asked.ID = r.For[0]
		ask := snapshot.Ask(&asked, false)
		for _, a := range r.Assignments {
			if t := snapshot.Target(a.Target); t != nil {
				missing = missing.Add(ask.Missing(t, a.Replicas))
			}
		}
	}
	// An estimate that is lost no longer counts, so the timeout runs from now.
	if s.progressAt.IsZero() || s.progressAt.After(now) {
		s.leastMissing, s.progressAt = missing, now
	}
	if !missing.Covers(s.leastMissing) || s.wanted[0].StartsAt.After(now) {
		s.leastMissing, s.progressAt = s.leastMissing.Min(missing), latest(now, s.wanted[0].StartsAt)
	}
}

// store makes the ledger have just these gatherings.
func (u *gatherUpkeep) store(ctx context.Context, snapshot *fleet.Snapshot, gatherers *gathererList, wanted []*fleet.Reservation) error {
	isStored := func(s *fleet.Snapshot, r *fleet.Reservation) bool {
		return sameGathering(s.Reservation(r.Workload.ID), r)
	}
	if len(wanted) == len(snapshot.Gatherings()) && !slices.ContainsFunc(wanted, func(r *fleet.Reservation) bool { return !isStored(snapshot, r) }) {
		return nil
	}
	return u.update(ctx, func(tx *reservation.Tx) error {
		for _, old := range tx.Records().Gatherings() {
			if !slices.ContainsFunc(wanted, func(r *fleet.Reservation) bool { return r.Workload.ID == old.Workload.ID }) {
				tx.Delete(old)
			}
		}
		for _, r := range wanted {
			if view := tx.Records(); !isStored(view.Snapshot, r) && gatherers.isCurrent(view, r.For[0]) {
				tx.Put(r)
			}
		}
		return nil
	})
}

func sameGathering(stored, r *fleet.Reservation) bool {
	return stored != nil && stored.StartsAt.Equal(r.StartsAt) && slices.Equal(stored.For, r.For) &&
		stored.Workload.Fingerprint() == r.Workload.Fingerprint() && sameReplicas(stored.Assignments, r.Assignments)
}

// GatheringFor returns the room that is gathered for a workload, or nil. Its StartsAt is the estimated start, if there is one.
func GatheringFor(snapshot *fleet.Snapshot, id fleet.ID) *fleet.Reservation {
	for _, r := range snapshot.Gatherings() {
		if slices.ContainsFunc(r.For, id.Matches) {
			return r
		}
	}
	return nil
}

// EstimatedStart returns when a workload that waits will start, or zero unless that follows from what is declared.
func EstimatedStart(snapshot *fleet.Snapshot, id fleet.ID) time.Time {
	if r := GatheringFor(snapshot, id); r != nil {
		return r.StartsAt
	}
	return time.Time{}
}

// firstEstimate is for the answer that queues a workload, which is sent before the job has gathered anything
// for it. It is zero if another waiter gathers, or may do so first, since only the job knows their order.
func (e *Engine) firstEstimate(ctx context.Context, req Request) time.Time {
	view := e.Latest()
	for _, entry := range view.Queue() {
		if entry.Terms.Gather && !entry.Workload.Matches(req.Workload.ID) {
			return time.Time{}
		}
	}
	if len(view.Gatherings()) > 0 {
		return EstimatedStart(view.Snapshot, req.Workload.ID)
	}
	var waiter waiting.Waiter
	e.Gathering(&waiter, req)
	// The workload is queued whether or not this works.
	planned, err := e.planGathering(ctx, view.Snapshot, waiter.Gathers)
	if err != nil || len(planned) == 0 {
		return time.Time{}
	}
	return planned[0].StartsAt
}

// endGathering is for a workload that has its room, or no longer waits.
func endGathering(tx *reservation.Tx, id fleet.ID) {
	for _, r := range tx.Records().Gatherings() {
		if r.Workload.Name == id.Name && slices.ContainsFunc(r.For, id.Matches) {
			tx.Delete(r)
		}
	}
}
