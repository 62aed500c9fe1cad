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
	// WhyNoVictims is set if it is berth, and not the owner, that has made the request's preemption policy Never.
	WhyNoVictims string
	// Notes say what else helps to read the answer, such as why a reservation that was granted asks for room.
	Notes []string
	// CannotAsk says that its workload has only an ID, as when its spec is invalid. No cycle is run for it.
	CannotAsk bool
}

// Pending finds the workload that waits under the first of some references that names one. An empty kind matches any.
func (e *Engine) Pending(ctx context.Context, references []fleet.ID) (Pending, error) {
	view, err := e.View(ctx)
	if err != nil {
		return Pending{}, err
	}
	for _, id := range slices.Concat(references, asGangs(references)) {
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

// asGangs returns the gangs that references without a kind may mean. They are tried last, since a gang often has the name of its reservation.
func asGangs(references []fleet.ID) (gangs []fleet.ID) {
	for _, id := range references {
		if id.Kind == "" {
			id.Kind = fleet.KindGang
			gangs = append(gangs, id)
		}
	}
	return gangs
}

func (e *Engine) pendingInLedger(view *reservation.View, id fleet.ID) (Pending, bool) {
	for _, entry := range view.Queue() {
		if Names(id, entry.Workload.ID) {
			return Pending{Request: requestOf(view.Snapshot, entry), WaitsFor: waitsOfVictim(view.Snapshot, entry, e.now())}, true
		}
	}
	for r := range view.Named(id.Namespace, id.Name) {
		// A nomination that repairs slots is explained with the reservation that it repairs.
		if Names(id, r.Workload.ID) && r.State == fleet.Nominated && !r.Repairs {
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
		switch {
		case !Names(id, r.Workload.ID):
		case r.State == fleet.Booked:
			return e.pendingBooking(view.Snapshot, r), true
		case keepsItselfWhole(r):
			if status := e.SlotStatus(view.Snapshot, r); status.Usable() < status.Size {
				return e.pendingRepair(view.Snapshot, r, status), true
			}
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
	// A Job is not known by its name, although its pods may well wait.
	if e.source != nil && !e.source.Owns(asked.Kind) {
		return text + "; for a Job or a Deployment, name one of its pods, or its binding on Karmada"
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
