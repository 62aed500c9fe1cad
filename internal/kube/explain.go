package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/reservation"
)

// Pending implements [engine.Source].
func (s *Source) Pending(_ context.Context, id fleet.ID) (engine.Pending, bool, error) {
	id.Kind = cmp.Or(id.Kind, KindPod)
	p, _ := s.cluster.pod(id)
	if p == nil || !p.waits() {
		return engine.Pending{}, false, nil
	}
	view := s.engine.Latest()
	req, withGang := s.pendingWithGang(view.Snapshot, p)
	if !withGang {
		req = engine.Request{Workload: s.withDevices(p.pending, p.claims)}
	}
	pending := engine.Pending{Request: req}
	if p.gated {
		pending.WaitsFor = append(pending.WaitsFor, "it has a scheduling gate, and no scheduler looks at it until that is removed")
	}
	if p.unschedulable && !p.rejected {
		pending.IfItFits = "berth sees room for it, but the scheduler found no node on its last try; kubectl describe pod names the scheduler's rule"
	}
	if s.admissionOf(view.Snapshot, p).held {
		s.addWaitOfGang(&pending, view, p.member.gang)
	}
	return pending, true, nil
}

// addWaitOfGang says what a gang that has yet to start waits for. The request covers only the members of one shape, so it may fit while the gang does not.
func (s *Source) addWaitOfGang(pending *engine.Pending, view *reservation.View, id gangID) {
	now := s.engine.Now()
	g := s.stateOf(view, id, standingOfGangs(view.Snapshot, id.Namespace)[id], time.Time{}, now)
	restsUntil := lastTimeout(g.pending).Add(s.gangTimeout)
	var wait string
	switch {
	case g.isInvalid:
		wait = "cannot start: " + g.fault
	case g.fault != "":
		wait = "waits, since " + g.fault
	case g.lacksMembers():
		wait = fmt.Sprintf("has %d of its %d members, and takes no room until all exist", len(g.pending), g.size)
	case len(g.parts) == 0 && now.Before(restsUntil):
		wait = "was not bound in time, and rests until " + restsUntil.UTC().Format(time.RFC3339)
	case slices.ContainsFunc(g.standing, func(r *fleet.Reservation) bool { return r.State == fleet.Nominated }):
		pending.IfItFits = fmt.Sprintf("its gang %s waits for its victims to leave", id.Name)
		return
	case g.step == wakeMembers || len(g.parts) == 0:
		return
	default:
		wait = "waits until there is room for all of " + g.describeNeeds(view.Snapshot)
	}
	pending.WaitsFor = append(pending.WaitsFor, fmt.Sprintf("its gang %s %s", id.Name, wait))
}
