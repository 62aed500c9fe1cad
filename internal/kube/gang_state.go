package kube

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// gangStep is what is to be done for a gang.
type gangStep int

const (
	doNothing gangStep = iota
	// findRoom reserves its slots, or chooses victims.
	findRoom
	// wakeMembers sends the members to their slots.
	wakeMembers
	// giveBack ends what it has and no longer needs.
	giveBack
	// timeOut does that too, for a gang that was not bound in time, and has it rest.
	timeOut
)

// gangState is a gang with what the ledger has for it, and the step that follows from both.
type gangState struct {
	*gang
	step     gangStep
	parts    []*gangPart
	requests []engine.Request
	standing []*fleet.Reservation
	// shortSince is since when it has needed slots without a break and without victims to wait for, or zero if it needs none.
	shortSince time.Time
	// due is when time alone changes the step, or zero.
	due time.Time
}

// standingOfGangs returns the reservations and nominations of the gangs of a namespace, or of all.
func standingOfGangs(snapshot *fleet.Snapshot, namespace string) map[gangID][]*fleet.Reservation {
	standing := map[gangID][]*fleet.Reservation{}
	for r := range snapshot.Reservations(fleet.ID{Namespace: namespace}) {
		if namespace != "" && r.Workload.Namespace != namespace {
			break
		}
		if isGangSlots(r.Workload.ID) {
			standing[gangOfSlots(r.Workload.ID)] = append(standing[gangOfSlots(r.Workload.ID)], r)
		}
	}
	return standing
}

func (s *Source) stateOf(view *reservation.View, id gangID, standing []*fleet.Reservation, shortSince, now time.Time) *gangState {
	g := &gangState{gang: s.cluster.gang(view.Snapshot, id), standing: standing}
	g.parts = g.gang.parts(!s.timedOutLately(g.gang, now))
	resting := now.Before(s.restsUntil(g.gang, now))
	if len(g.parts) == 0 || resting {
		g.parts = nil
		// A bind that is under way may yet return its slot.
		binding := slices.ContainsFunc(g.placed, func(p *pod) bool { return holdsASlot(view.Reservation(p.running.ID)) })
		if len(standing) > 0 && !binding {
			g.step = giveBack
		}
		return g
	}
	for _, part := range g.parts {
		g.requests = append(g.requests, s.requestOf(view, g.gang, part))
	}
	g.shortSince = shortSince
	if slices.ContainsFunc(standing, func(r *fleet.Reservation) bool { return r.State == fleet.Nominated }) {
		g.shortSince = now // To time out while its victims leave would have evicted them for nothing.
	}
	g.due = waiting.Earliest(g.slotsTimeOutAt(), s.partlyBoundUntil(g, now))
	switch {
	case !g.due.IsZero() && !now.Before(g.due):
		g.step = timeOut
	case g.hasItsSlots(view, now):
		g.step = wakeMembers
	default:
		g.step = findRoom
	}
	return g
}

// requestOf returns the request for a part's slots.
func (s *Source) requestOf(view *reservation.View, g *gang, part *gangPart) engine.Request {
	// Victims are chosen only for pods that exist, and whose scheduler has asked berth about them. It always does if evictions would help.
	said, nomination := view.PreemptCalls()[part.id], view.Nomination(part.id)
	mayPreempt := (said != nil || nomination != nil) && int32(len(part.pending)) >= part.slots && !s.timedOutLately(g, s.engine.Now())
	// Slots that claim those of an advance reservation are an ordinary hold.
	w := s.workloadOf(g, part, mayPreempt)
	w.GoesFirst = len(g.placed) > 0 // The room of a gang that runs in part is of no use until it is whole.
	req := engine.Request{Workload: w, Advance: w.Claim == "", TTL: s.nominationTTL}

	said = cmp.Or(said, &reservation.PreemptCall{})
	value, inDomain := g.domain(view.Snapshot)
	onSchedulersWord := needsSchedulersWord(view.Snapshot, part.like)
	if inDomain || onSchedulersWord || len(said.Refused) > 0 {
		req.Targets = []string{}
		for _, t := range view.Targets() {
			suits := !onSchedulersWord || slices.Contains(said.Suitable, t.Name()) || nomination.On(t.Name()) != nil
			if suits && !slices.Contains(said.Refused, t.Name()) && (!inDomain || t.Report().Labels[g.Topology.Required] == value) {
				req.Targets = append(req.Targets, t.Name())
			}
		}
	}
	needed := sets.New[fleet.ID]()
	if t := part.like.constraints; t != nil && len(t.affinity) > 0 {
		for _, other := range s.cluster.selected(t.affinity) {
			needed.Insert(other.running.ID)
		}
	}
	for _, p := range slices.Concat(g.placed, g.bypassed) {
		needed.Insert(p.running.ID)
	}
	req.Eviction.Exempt = func(t *fleet.Tenant) bool { return needed.Has(t.ID) }
	return req
}

// hasItsSlots reports whether the gang has just the slots that it needs, on nodes that can still take its members.
func (g *gangState) hasItsSlots(view *reservation.View, now time.Time) bool {
	for i, req := range g.requests {
		slots, refused := view.Reservation(req.Workload.ID), refusedNodes(view, g.parts[i], now)
		if slots == nil {
			return false
		}
		ask, count := view.Ask(req.Workload, req.Advance), int32(0)
		for _, a := range slots.Assignments {
			if node := view.Target(a.Target); node == nil || !ask.Admitted(node) || slices.Contains(refused, a.Target) {
				return false
			}
			count += a.Replicas
		}
		if count != req.Workload.Replicas {
			return false
		}
	}
	holdingRoom := slices.DeleteFunc(slices.Clone(g.standing), func(r *fleet.Reservation) bool { return len(r.Assignments) == 0 })
	return len(holdingRoom) == len(g.requests)
}

// refusedNodes returns the nodes whose slots the scheduler will not use. A refusal counts once the scheduler
// has had time to catch up, and a member's status shows that it was not just waiting for its gang.
func refusedNodes(view *reservation.View, part *gangPart, now time.Time) []string {
	said := view.PreemptCalls()[part.id]
	if said == nil || now.Sub(said.AskedAt) < schedulerLag || !slices.ContainsFunc(part.pending, func(p *pod) bool { return p.member.refusedByScheduler }) {
		return nil
	}
	return said.Refused
}
