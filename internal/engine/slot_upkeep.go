package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/reservation"
)

// upkeepStep changes a reservation in a way that needs no placement. It returns nil if there is nothing to do.
type upkeepStep func(*fleet.Snapshot, *fleet.Reservation) (*fleet.Reservation, Notice)

// newSlotUpkeep returns the job that looks at each advance reservation whenever its targets or its claimants change.
func (e *Engine) newSlotUpkeep() func(context.Context, *reservation.View) (time.Time, error) {
	var changes SlotChanges
	steps := []upkeepStep{e.followClaimants, forgetGoneTargets, regainLostRoom}
	return func(ctx context.Context, view *reservation.View) (_ time.Time, failed error) {
		changed := changes.Advance(view.Snapshot)
		for r := range view.Advances("") {
			if keepsItselfWhole(r) && changed(r) && !r.Expired(e.now()) {
				failed = cmp.Or(failed, e.keepUp(ctx, view.Snapshot, r, steps))
			}
			if r.Repairs && view.Reservation(r.Workload.ID) == nil {
				failed = cmp.Or(failed, e.EndNomination(ctx, r, "the reservation has ended"))
			}
		}
		if failed != nil {
			changes = SlotChanges{}
		}
		return time.Time{}, failed
	}
}

// keepUp takes the first step that has something to do. That changes the reservation, so the next pass takes the next.
func (e *Engine) keepUp(ctx context.Context, snapshot *fleet.Snapshot, r *fleet.Reservation, steps []upkeepStep) error {
	for _, step := range steps {
		if next, _ := step(snapshot, r); next != nil {
			return e.updateBehindQueue(ctx, Request{Workload: &r.Workload}, behindHigherPriorities, func(tx *reservation.Tx) error {
				return e.storeUpkeep(tx, r.Workload.ID, step)
			})
		}
	}
	if stranded := e.SlotStatus(snapshot, r).Stranded; len(stranded) > 0 {
		e.tellNow(r, Notice{Reason: "SlotsStranded", Message: DescribeStranded(stranded) + ". Each moves as soon as there is room", Warning: true, Lasts: true})
	}
	return nil
}

// storeUpkeep takes a step on the reservation as it is by now.
func (e *Engine) storeUpkeep(tx *reservation.Tx, id fleet.ID, step upkeepStep) error {
	view := tx.View()
	r := view.Reservation(id)
	if !keepsItselfWhole(r) {
		return nil
	}
	next, notice := step(view.Snapshot, r)
	if next == nil {
		return nil
	}
	if err := cmp.Or(checkTargetWatches(view, next), view.Check(next)); err != nil {
		return err
	}
	tx.Put(next)
	e.tell(tx, r, notice)
	return nil
}

// forgetGoneTargets makes the slots on targets that no longer exist missing.
func forgetGoneTargets(snapshot *fleet.Snapshot, r *fleet.Reservation) (*fleet.Reservation, Notice) {
	next := r
	for _, a := range r.Assignments {
		if snapshot.Target(a.Target) == nil {
			next = next.WithSlotsMissing(a.Target, a.Replicas)
		}
	}
	if next == r {
		return nil, Notice{}
	}
	return next, Notice{Reason: "SlotsLost", Warning: true, Message: "Lost " + describeSlots(surplus(r, next)) + ", which no longer exists"}
}

// regainLostRoom takes back what preemptors have taken from slots, as far as it has come free.
func regainLostRoom(snapshot *fleet.Snapshot, r *fleet.Reservation) (*fleet.Reservation, Notice) {
	next := r
	for _, a := range r.Assignments {
		// While a claimant that is to be evicted still runs, its room looks like the reservation's own.
		t := snapshot.Target(a.Target)
		if a.Lost.IsZero() || t == nil || hasNominations(t) {
			continue
		}
		stillLost := a.Lost.Sub(t.Free())
		stillLost = stillLost.Without(func(name string) bool { return stillLost.Get(name) == 0 })
		for _, lost := range []fleet.Resources{{}, stillLost} {
			regained := a
			regained.Lost = lost
			if !lost.Equal(a.Lost) && fits(snapshot, r, regained) {
				next = withAssignment(next, regained)
				break
			}
		}
	}
	if next == r {
		return nil, Notice{}
	}
	return next, moveNotice(r, next, "")
}

func hasNominations(t *fleet.Target) bool {
	for r := range t.Reservations() {
		if r.State == fleet.Nominated {
			return true
		}
	}
	return false
}

// fits reports whether a reservation could have an assignment, whatever it has elsewhere.
func fits(snapshot *fleet.Snapshot, r *fleet.Reservation, a fleet.Assignment) bool {
	alone := *r
	alone.Assignments = []fleet.Assignment{a}
	return snapshot.Check(&alone) == nil
}

// followClaimants moves unclaimed slots to the claimants that run outside the slots.
//
// Say that a Deployment's pod fills the only slot, on n1, and is rolled. Its successor has to start on n2. Once the
// old pod is leaving, the slot moves to n2. That takes no room there, and gives n1 back to everybody else.
func (e *Engine) followClaimants(snapshot *fleet.Snapshot, r *fleet.Reservation) (*fleet.Reservation, Notice) {
	w := &r.Workload
	// Where the targets depend on each other, moving one slot could break the placement's rules.
	if w.Placement.Division() == fleet.Duplicated || len(w.Placement.SpreadConstraints) > 0 || snapshot.Nomination(w.ID) != nil {
		return nil, Notice{}
	}
	slotsLacking := func(t *fleet.Target) int32 {
		use := t.SlotsOf(w.ID)
		return r.SlotsFilledBy(use.Claimants) - use.Held
	}
	var destinations []*fleet.Target
	for _, t := range snapshot.Targets() {
		if len(t.Slots()) > 0 && slotsLacking(t) > 0 && mayMoveTo(snapshot, r, t) {
			destinations = append(destinations, t)
		}
	}
	if len(destinations) == 0 {
		return nil, Notice{}
	}
	next, objections, donors := r, e.objections(snapshot, r, destinations), e.unclaimedSlots(snapshot, r)
	for _, t := range destinations {
		if objections[t.Name()] != "" {
			continue
		}
		moving := min(slotsLacking(t), withoutSlots(next, donors).Missing)
		// The last claimant may fill only a part of its slot, and the rest of that slot may not fit.
		for _, slots := range []int32{moving, moving - 1} {
			if slots <= 0 {
				break
			}
			wanted := []fleet.Assignment{{Target: t.Name(), Replicas: t.SlotsOf(w.ID).Held + slots}}
			if a := snapshot.Ask(w, true).Reserve(wanted, r.CreatedAt, r.ExpiresAt).Assignments[0]; fits(snapshot, r, a) {
				next, donors = giveUp(next, donors, slots-next.Missing)
				next = withAssignment(next, a)
				next.Missing -= slots
				break
			}
		}
	}
	if next == r {
		return nil, Notice{}
	}
	return next, moveNotice(r, next, "where claimants run")
}

// mayMoveTo reports whether a target is among those that the request named, and within its required topology.
func mayMoveTo(snapshot *fleet.Snapshot, r *fleet.Reservation, t *fleet.Target) bool {
	if r.Terms != nil && r.Terms.Targets != nil && !slices.Contains(r.Terms.Targets, t.Name()) {
		return false
	}
	label := r.Workload.Topology.Required
	if label == "" {
		return true
	}
	// With no slot left, the reservation has no domain yet. A placement chooses one.
	return slices.ContainsFunc(r.Assignments, func(a fleet.Assignment) bool {
		held := snapshot.Target(a.Target)
		return held != nil && held.Report().Labels[label] == t.Report().Labels[label]
	})
}

// unclaimedSlots returns the slots that can move: the stranded ones, then the idle ones.
func (e *Engine) unclaimedSlots(snapshot *fleet.Snapshot, r *fleet.Reservation) []Stranded {
	unclaimed := e.SlotStatus(snapshot, r).Stranded
	for _, a := range withoutSlots(r, unclaimed).Assignments {
		if idle := a.Replicas - snapshot.Target(a.Target).SlotsOf(r.Workload.ID).Claimed; idle > 0 {
			unclaimed = append(unclaimed, Stranded{Target: a.Target, Slots: idle})
		}
	}
	return unclaimed
}

// giveUp makes a number of the first donors missing, and returns the others.
func giveUp(r *fleet.Reservation, donors []Stranded, slots int32) (*fleet.Reservation, []Stranded) {
	donors = slices.Clone(donors)
	for i := range donors {
		if taken := min(slots, donors[i].Slots); taken > 0 {
			r = r.WithSlotsMissing(donors[i].Target, taken)
			donors[i].Slots -= taken
			slots -= taken
		}
	}
	return r, slices.DeleteFunc(donors, func(s Stranded) bool { return s.Slots == 0 })
}
