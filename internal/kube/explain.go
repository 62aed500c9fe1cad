package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/reservation"
)

// Pending implements [engine.Source]. A gang is explained by its oldest member that waits.
func (s *Source) Pending(_ context.Context, id fleet.ID) (engine.Pending, bool, error) {
	view := s.engine.Latest()
	p := s.podMeantBy(view.Snapshot, id)
	if p == nil || !p.waits() {
		return engine.Pending{}, false, nil
	}
	req, withGang := s.pendingWithGang(view.Snapshot, p)
	if !withGang {
		req = engine.Request{Workload: s.withDevices(p.pending, p.claims)}
	}
	pending := engine.Pending{Request: req}
	if withGang && p.pending.PreemptionPolicy != corev1.PreemptNever {
		pending.WhyNoVictims = s.whyGangEvictsNobody(view.Snapshot, p)
	}
	if p.gated {
		pending.WaitsFor = append(pending.WaitsFor, "it has a scheduling gate, and no scheduler looks at it until that is removed")
	}
	switch {
	case p.unschedulable && !p.rejected:
		pending.IfItFits = "berth sees room for it, but the scheduler found no node on its last try; kubectl describe pod names the scheduler's rule"
	case !p.unschedulable && view.Reservation(p.running.ID) == nil:
		pending.IfItFits = "berth sees room for it, but no scheduler has decided on it yet; check that the one in its spec.schedulerName is running"
	}
	if s.admissionOf(view.Snapshot, p).held {
		s.addWaitOfGang(&pending, view, p.member.gang)
	}
	return pending, true, nil
}

// podMeantBy returns the pod that a reference names, or the oldest pending member of the gangs that it means, or nil.
func (s *Source) podMeantBy(snapshot *fleet.Snapshot, reference fleet.ID) *pod {
	if reference.Kind != fleet.KindGang {
		reference.Kind = cmp.Or(reference.Kind, KindPod)
		p, _ := s.cluster.pod(reference)
		return p
	}
	var oldest *pod
	for _, id := range s.cluster.gangIDs() {
		if !meansGang(reference, id) {
			continue
		}
		pending := s.cluster.gang(snapshot, id).pending
		switch {
		case len(pending) == 0:
		case id.Name == plainName(reference.Name):
			return pending[0] // The gang "train" itself comes before an older "train.v2".
		case oldest == nil || compareMembers(pending[0], oldest) < 0:
			oldest = pending[0]
		}
	}
	return oldest
}

// meansGang accepts each name under which a user meets a gang. For a Job's, those are its label's
// value "train", the gang's own name "train.9da6cebc", and that of its slots, "train.9da6cebc:50e329a4".
func meansGang(reference fleet.ID, id gangID) bool {
	name := plainName(reference.Name)
	return id == gangOfSlots(reference) || id.Namespace == reference.Namespace && (id.Name == name || strings.HasPrefix(id.Name, name+"."))
}

// whyGangEvictsNobody says why [Source.requestOf] forbids preemption to a gang whose pods allow it, in case it does.
func (s *Source) whyGangEvictsNobody(snapshot *fleet.Snapshot, member *pod) string {
	if s.timedOutLately(s.cluster.gangOf(snapshot, member), s.engine.Now()) {
		return fmt.Sprintf("its gang has timed out, and evicts nobody for %s after that", timeoutsWithoutVictims*s.gangTimeout)
	}
	return "its gang evicts nobody until the scheduler has found that evictions would make room for a member"
}

// addWaitOfGang says what a gang that has yet to start waits for. The request covers only the members of one shape, so it may fit while the gang does not.
func (s *Source) addWaitOfGang(pending *engine.Pending, view *reservation.View, id gangID) {
	now := s.engine.Now()
	g := s.stateOf(view, id, standingOfGangs(view.Snapshot, id.Namespace)[id], time.Time{}, now)
	restsUntil := s.restsUntil(g.gang, now)
	wait := g.describeObstacle()
	switch {
	case wait != "":
	case len(g.parts) == 0 && now.Before(restsUntil):
		wait = "was not bound in time, and rests until " + restsUntil.UTC().Format(time.RFC3339)
	case slices.ContainsFunc(g.standing, func(r *fleet.Reservation) bool { return r.State == fleet.Nominated }):
		pending.IfItFits = fmt.Sprintf("its gang %s waits for its victims to leave", id.Name)
		return
	case g.step == wakeMembers || len(g.parts) == 0:
		return
	default:
		wait = g.describeWaitForRoom(view.Snapshot)
	}
	pending.WaitsFor = append(pending.WaitsFor, fmt.Sprintf("its gang %s %s", id.Name, wait))
}
