package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// Pending is a workload to explain: its request, and what keeps it from starting that a cycle cannot see.
type Pending struct {
	Request
	// WaitsFor has a clause for each thing that it waits for whatever room there is, such as the rest of its gang.
	WaitsFor []string
	// IfItFits says why it has not started, in case the cycle finds room for it. It may be empty.
	IfItFits string
	// CannotAsk says that its workload has only an ID, as when its spec is invalid. No cycle is run for it.
	CannotAsk bool
}

// Pending finds the workload that waits under the first of some references that names one. An empty kind matches any.
func (e *Engine) Pending(ctx context.Context, references []fleet.ID) (Pending, error) {
	view, err := e.View(ctx)
	if err != nil {
		return Pending{}, err
	}
	for _, id := range references {
		if e.source != nil {
			if pending, found, err := e.source.Pending(ctx, id); found || err != nil {
				return pending, err
			}
		}
		if e.controller != nil {
			if pending, found := e.controller.Pending(view, id); found {
				return pending, nil
			}
		}
		if pending, found := e.pendingInLedger(view, id); found {
			return pending, nil
		}
	}
	return Pending{}, fmt.Errorf("%w: %s", ErrNotFound, e.whyNotPending(view, references))
}

func (e *Engine) pendingInLedger(view *reservation.View, id fleet.ID) (Pending, bool) {
	for _, entry := range view.Queue() {
		if Names(id, entry.Workload.ID) {
			return Pending{Request: requestOf(view.Snapshot, entry), WaitsFor: waitsOfVictim(view.Snapshot, entry, e.now())}, true
		}
	}
	for r := range view.Nominations() {
		if Names(id, r.Workload.ID) {
			// A nomination does not keep its candidates, and no other target is known to be allowed.
			return Pending{Request: requestOnOwnTargets(view.Snapshot, r)}, true
		}
	}
	// A gang is known by the room that is gathered for it.
	for _, r := range view.Gatherings() {
		if Names(id, r.For[0]) {
			w := r.Workload
			w.ID = r.For[0]
			return Pending{Request: Request{Workload: &w, Advance: true}}, true
		}
	}
	for r := range view.Named(id.Namespace, id.Name) {
		if Names(id, r.Workload.ID) && (r.State == fleet.Booked || r.Missing > 0) {
			return pendingSlots(view.Snapshot, r), true
		}
	}
	return Pending{}, false
}

func requestOnOwnTargets(snapshot *fleet.Snapshot, r *fleet.Reservation) Request {
	req := Request{Workload: new(r.Workload), Advance: r.Advance, Profile: cmp.Or(r.Terms, &fleet.Terms{}).Profile, Targets: []string{}}
	for _, a := range r.Assignments {
		if snapshot.Target(a.Target) != nil {
			req.Targets = append(req.Targets, a.Target)
		}
	}
	return req
}

// pendingSlots is for an advance reservation that has been granted, and waits for its start or for slots that it has lost.
func pendingSlots(snapshot *fleet.Snapshot, r *fleet.Reservation) Pending {
	p := Pending{Request: requestOnOwnTargets(snapshot, r)}
	p.Lend, p.expiresAt = r.Lend, new(r.ExpiresAt)
	if r.State == fleet.Booked {
		p.StartsAt = r.StartsAt
		p.WaitsFor = append(p.WaitsFor, "it is booked, and starts at "+r.StartsAt.UTC().Format(time.RFC3339))
	}
	if r.Missing > 0 {
		p.Targets = slices.DeleteFunc(slices.Clone(cmp.Or(r.Terms, &fleet.Terms{}).Targets), func(name string) bool { return snapshot.Target(name) == nil })
		p.WaitsFor = append(p.WaitsFor, fmt.Sprintf("it has lost %d of its %d slots, and asks for them again", r.Missing, r.SlotCount()))
	}
	return p
}

// waitsOfVictim says why the queue does not try an entry yet. It is empty for one that was never preempted.
func waitsOfVictim(snapshot *fleet.Snapshot, entry *reservation.Entry, now time.Time) (waits []string) {
	preemptor := entry.PreemptedBy
	if marks := snapshot.MarksOn(entry.Workload.ID); len(marks) > 0 {
		preemptor = &marks[0].By.Workload.ID
	}
	switch {
	case !waiting.IsBeingPreempted(snapshot, entry):
	case snapshot.Nomination(*preemptor) != nil:
		waits = append(waits, fmt.Sprintf("it was preempted by %s, and is not tried until that has its room", preemptor))
	default:
		waits = append(waits, fmt.Sprintf("it was preempted by %s, and is not tried until its own pods are gone", preemptor))
	}
	if now.Before(entry.NotBefore) {
		waits = append(waits, "it backs off after a preemption until "+entry.NotBefore.UTC().Format(time.RFC3339))
	}
	return waits
}

// whyNotPending says what has become of the workload that some references mean, or names one that the caller may have meant.
func (e *Engine) whyNotPending(view *reservation.View, references []fleet.ID) string {
	for _, id := range references {
		for r := range view.Named(id.Namespace, id.Name) {
			if Names(id, r.Workload.ID) {
				return fmt.Sprintf("%s is not waiting; it has a reservation", r.Workload.ID)
			}
		}
		for _, t := range view.Targets() {
			running := t.Report().Running
			if i := slices.IndexFunc(running, func(r *fleet.Running) bool { return Names(id, r.ID) }); i >= 0 {
				return fmt.Sprintf("%s is not waiting; it runs on %s", running[i].ID, t.Name())
			}
		}
	}
	asked := references[0]
	text := fmt.Sprintf("no %s named %s/%s is waiting to be placed", cmp.Or(asked.Kind, "workload"), asked.Namespace, asked.Name)
	for _, waiter := range e.Queue(view) {
		if slices.ContainsFunc(references, func(id fleet.ID) bool { return strings.EqualFold(id.Name, waiter.Workload.Name) }) {
			return fmt.Sprintf("%s; did you mean %s?", text, waiter.Workload.ID)
		}
	}
	return text
}

// Names reports whether a reference means a workload. Its UID may be empty, and its kind empty or in another case.
func Names(reference, id fleet.ID) bool {
	if reference.Name != id.Name {
		return false
	}
	if reference.Kind == "" || strings.EqualFold(reference.Kind, id.Kind) {
		reference.Kind = id.Kind
	}
	return reference.Matches(id)
}
