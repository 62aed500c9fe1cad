package fleet

import (
	"slices"
	"sync"
)

// deriveTarget builds a target from scratch. It sorts holds in place.
func deriveTarget(name string, s *reportState, holds []*hold) *Target {
	slices.SortFunc(holds, compareHolds)
	t := &Target{name: name, state: s, generation: new(byte), freedGeneration: new(byte), quotaCharge: make([]Resources, len(s.quotaLeft))}
	links := make([]holdList, len(holds))
	for i, h := range holds {
		links[i] = holdList{h, t.holds}
		t.holds = &links[i]
	}
	for _, h := range holds {
		t.charge(h)
	}
	t.chargePromises()
	t.deriveRoom()
	if s.spansNodes() {
		t.layHolds(holds)
	}
	return t
}

// with returns the target with more holds. Newer holds normally do not move older ones, so only the
// new ones are charged and laid, and a grant costs the same however many came before it.
func (t *Target) with(added ...*hold) *Target {
	slices.SortFunc(added, compareHolds)
	if t.movedBy(added) {
		return deriveTarget(t.name, t.state, append(t.holdsExcept(nil), added...))
	}
	next := *t
	next.outstanding, next.unplaced = t.outstanding.clone(), t.unplaced.clone()
	next.quotaCharge, next.nodeRoom = slices.Clone(t.quotaCharge), slices.Clone(t.nodeRoom)
	var kinds podKinds
	if len(added) > 1 && t.state.spansNodes() {
		kinds = podKinds{}
	}
	for _, h := range added {
		next.holds = &holdList{h, next.holds}
		next.charge(h)
		if t.state.spansNodes() {
			for _, p := range next.podsToLay(h) {
				next.layPods(p, nil, kinds)
			}
		}
		if h.reservation.State == Nominated {
			next.generation = new(byte) // its victims may free more than it takes
		}
		if h.reservation.State == Nominated && t.state.terminating {
			next.freedGeneration = new(byte) // Other nominees may gain room at once. See [Target.discountTerminatingVictims].
		}
	}
	next.deriveRoom()
	return &next
}

// movedBy reports whether adding sorted holds changes what the others cost, or where they lie.
func (t *Target) movedBy(added []*hold) bool {
	if len(added) > 0 && t.holds != nil && compareHolds(t.holds.hold, added[0]) > 0 {
		return true
	}
	if len(added) > 0 && t.promises != nil || slices.ContainsFunc(added, func(h *hold) bool { return h.reservation.lends() }) {
		return true
	}
	return t.sharesSlots(added...)
}

// sharesSlots reports whether any of some new holds claims the slots of another hold, new or
// old, or has slots that another claims.
func (t *Target) sharesSlots(added ...*hold) bool {
	if !slices.ContainsFunc(added, (*hold).involvesSlots) {
		return false
	}
	all := append(t.holdsExcept(nil), added...)
	for i, slots := range all {
		if !slots.reservation.Advance {
			continue
		}
		claimants := added
		if i >= len(all)-len(added) {
			claimants = all
		}
		if slices.ContainsFunc(claimants, func(h *hold) bool { return h.claims(slots.workload()) }) {
			return true
		}
	}
	return false
}

// without returns the target as if a reservation had nothing here.
func (t *Target) without(r *Reservation) *Target {
	if r.On(t.name) == nil {
		return t
	}
	return t.withoutReservations(map[*Reservation]bool{r: true})
}

// withoutReservations returns the target without the holds of some reservations. If that cannot change
// where the others lie or what they cost, it only refunds these, and shares the older holds. Otherwise
// it derives the target from scratch.
func (t *Target) withoutReservations(dropped map[*Reservation]bool) *Target {
	var newer, gone []*hold
	older := t.holds
	for ; older != nil && len(gone) < len(dropped); older = older.older {
		if h := older.hold; dropped[h.reservation] {
			gone = append(gone, h)
		} else {
			newer = append(newer, h)
		}
	}
	if t.state.spansNodes() || t.promises != nil || t.hasBorrowers || t.outstanding.saturated() || slices.ContainsFunc(gone, (*hold).involvesSlots) {
		return deriveTarget(t.name, t.state, t.holdsExcept(func(h *hold) bool { return dropped[h.reservation] }))
	}
	next := *t
	next.holds, next.quotaCharge = older, slices.Clone(t.quotaCharge)
	next.generation, next.freedGeneration = new(byte), new(byte)
	// Each link is allocated alone. In one array, a single surviving link would keep all the others alive.
	for _, h := range slices.Backward(newer) {
		next.holds = &holdList{h, next.holds}
	}
	for _, h := range gone {
		next.refund(h)
	}
	next.deriveRoom()
	return &next
}

// holdsExcept returns the holds, oldest first, less those that drop picks.
func (t *Target) holdsExcept(drop func(*hold) bool) []*hold {
	var holds []*hold
	for h := range t.holds.all() {
		if drop == nil || !drop(h) {
			holds = append(holds, h)
		}
	}
	slices.Reverse(holds)
	return holds
}

// deriveRoom works out a target's room, once all its holds are charged.
func (t *Target) deriveRoom() {
	t.room = t.state.free.Sub(t.outstanding)
	t.realRoom, t.variants = t.room, nil
	if t.state.withoutHeadroom != nil {
		t.realRoom = t.state.withoutHeadroom.free.Sub(t.outstanding)
		t.variants = &targetVariants{withoutHeadroom: sync.OnceValue(func() *Target {
			return deriveTarget(t.name, t.state.withoutHeadroom, t.holdsExcept(nil))
		})}
	}
	if t.hasSlots || len(t.state.claimants) > 0 {
		t.slots = sync.OnceValue(t.measureSlots)
	}
	t.fillCache()
}
