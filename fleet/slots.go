package fleet

import (
	"cmp"
	"math"
	"slices"
)

// SlotUse is how one advance reservation stands on one target, once the pods that are leaving have left.
//
// Say that it holds 4 slots of 2 GPUs on a node, that one claimant runs there, and that a preemptor
// has taken 1 GPU. One slot is claimed, one is short, and the other two are idle.
//
// It is low-level: berth moves slots by it, and reports it.
type SlotUse struct {
	Namespace, Name string
	// Held is the reservation's slots here. It is 0 where only its claimants are.
	Held int32
	// Claimed are those of which claimants use any part.
	Claimed int32
	// Short are unclaimed slots that could not take a claimant: room is missing, or no node accepts them.
	Short int32
	// Lent are unclaimed slots of which borrowers use any part, and LentRoom is that part.
	Lent     int32
	LentRoom Resources
	// Claimants is the room that its claimants take here, within the slots or beyond.
	Claimants Resources
}

// Slots returns the use of each advance reservation that has slots or claimants on the target.
func (t *Target) Slots() []SlotUse {
	if t.slots == nil {
		return nil
	}
	return t.slots()
}

// SlotsOf returns the use of one advance reservation on the target.
func (t *Target) SlotsOf(id ID) SlotUse {
	uses := t.Slots()
	if i, found := slices.BinarySearchFunc(uses, SlotUse{Namespace: id.Namespace, Name: id.Name}, compareSlotUses); found {
		return uses[i]
	}
	return SlotUse{Namespace: id.Namespace, Name: id.Name}
}

func compareSlotUses(a, b SlotUse) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func (t *Target) measureSlots() []SlotUse {
	t = t.withSlotsOnly()
	claimants, uses := t.claimantsRoom(), []SlotUse(nil)
	advances := t.holdsExcept(func(h *hold) bool { return !h.reservation.Advance })
	// Where pods have bypassed berth and taken room, the lowest priority lacks it, and among equals the newest.
	slices.SortFunc(advances, func(a, b *hold) int {
		return cmp.Or(cmp.Compare(a.workload().Priority, b.workload().Priority), compareHolds(b, a))
	})
	// Borrowers do not make idle slots short, since a claimant gets those back.
	lent, excess := map[*Reservation]Resources{}, Resources{}
	for _, h := range t.holdsExcept(nil) {
		excess = excess.Add(t.state.chargeOf(h, t.holds).outstanding)
	}
	excess = excess.Sub(t.state.free)
	for _, loan := range t.Loans() {
		lent[loan.Lender], excess = lent[loan.Lender].Add(loan.Room), excess.Sub(loan.Room)
	}
	notYetFree := t.bookedRoomNotYetFree()
	for _, room := range notYetFree {
		excess = excess.Sub(room)
	}
	withoutNode := t.slotsWithoutNode(advances)
	for _, h := range advances {
		w, cost := h.workload(), h.spec.cost
		name := ID{Namespace: w.Namespace, Name: w.Name}
		use := SlotUse{Namespace: w.Namespace, Name: w.Name, Held: h.Replicas, Claimants: claimants[name]}
		delete(claimants, name)
		use.Claimed = min(use.Held, slotsTouchedBy(use.Claimants.Without(isPodsUnlessAlone(cost)), cost))

		unclaimed := cost.Times(int64(use.Held)).Sub(use.Claimants)
		taken := excess.Min(unclaimed.Sub(h.Lost).Sub(lent[h.reservation]).Sub(notYetFree[h.reservation]))
		excess, taken = excess.Sub(taken), taken.Add(notYetFree[h.reservation])
		use.Short = min(use.Held-use.Claimed, max(slotsTouchedBy(h.Lost.Add(taken), cost), withoutNode[h]))
		use.LentRoom = lent[h.reservation]
		use.Lent = min(use.Held-use.Claimed-use.Short, slotsTouchedBy(use.LentRoom.Without(isPodsUnlessAlone(cost)), cost))
		uses = append(uses, use)
	}
	for name, room := range claimants {
		uses = append(uses, SlotUse{Namespace: name.Namespace, Name: name.Name, Claimants: room})
	}
	slices.SortFunc(uses, compareSlotUses)
	return uses
}

// withSlotsOnly returns the target without the pods that are leaving, and with no holds but slots, their claimants' and borrowers'.
// The others were granted beside the slots, and a report may count them a second time for a moment.
func (t *Target) withSlotsOnly() *Target {
	var leaving []Victim
	for h := range t.holds.all() {
		leaving = append(leaving, h.reservation.VictimsOn(t.name)...)
	}
	for _, r := range t.state.running {
		if r.Terminating {
			leaving = append(leaving, Victim{ID: r.ID, Fate: Leaving, Target: t.name, Replicas: Unlimited})
		}
	}
	vacated := t.Without(leaving)
	return deriveTarget(t.name, vacated.state, vacated.holdsExcept(func(h *hold) bool {
		return h.reservation.State == Nominated || !h.involvesSlots() && !h.OnLoan
	}))
}

// claimantsRoom adds up the claimants, by the namespace and name that they claim.
func (t *Target) claimantsRoom() map[ID]Resources {
	room := map[ID]Resources{}
	note := func(namespace, name string, batches ...podBatch) {
		cost, _ := totalOf(batches)
		room[ID{Namespace: namespace, Name: name}] = room[ID{Namespace: namespace, Name: name}].Add(cost)
	}
	for _, r := range t.state.claimants {
		note(r.Namespace, r.Claim, t.state.batchOf(r))
	}
	for h := range t.holds.all() {
		if w := h.workload(); h.reservation.Advance {
			own := slices.DeleteFunc(slices.Clone(t.state.runningNamed(w.Name)), func(r *Running) bool { return !h.reservation.owns(r) || r.Claim != "" })
			note(w.Namespace, w.Name, podBatch{count: 1, cost: CostOf(own...)})
		} else {
			note(w.Namespace, w.Claim, t.state.unreportedClaims(h)...)
		}
	}
	return room
}

// slotsWithoutNode counts, for each hold, the slots that no node accepts or has room for.
func (t *Target) slotsWithoutNode(advances []*hold) map[*hold]int32 {
	counts := map[*hold]int32{}
	for _, h := range advances {
		if !h.spec.findsNodes(t.state.nodes, (*componentSpec).admits) {
			counts[h] = h.Replicas
		}
	}
	if t.unplaced.IsZero() || t.state.modelled {
		return counts
	}
	for h, stakes := range t.outstandingStakes(t.holdsExcept(nil)) {
		var unplaced Resources
		for _, stake := range stakes {
			if stake.Node == "" {
				unplaced.accumulate(stake.Cost, stake.Count)
			}
		}
		counts[h] = max(counts[h], slotsTouchedBy(unplaced, h.spec.cost))
	}
	return counts
}

// isPodsUnlessAlone picks the pod count, unless a slot has nothing else. Eight small claimants can share one large slot.
func isPodsUnlessAlone(slot Resources) func(name string) bool {
	alone := len(slot.nonZero().amounts) <= 1
	return func(name string) bool { return name == Pods && !alone }
}

// slotsTouchedBy returns how many slots it takes to have some room, going by the resource that takes most.
func slotsTouchedBy(room, slot Resources) (slots int32) {
	for _, a := range slot.nonZero().amounts {
		slots = max(slots, slotsFor(room.get(a.key), a.value))
	}
	return slots
}

func slotsFor(amount, perSlot int64) int32 {
	if amount == 0 {
		return 0
	}
	return clampReplicas((amount-1)/perSlot + 1)
}

// SlotsFilledBy returns how many of the reservation's slots some claimants' room calls for, going by the
// resource that takes fewest. So a launcher without GPUs calls for no slot that has one.
func (r *Reservation) SlotsFilledBy(claimants Resources) int32 {
	slot, slots := r.SlotCost(), int32(math.MaxInt32)
	for _, a := range slot.Without(isPodsUnlessAlone(slot)).nonZero().amounts {
		slots = min(slots, slotsFor(claimants.get(a.key), a.value))
	}
	return slots
}

// SlotCost returns the room of one replica, its pod slots included.
func (r *Reservation) SlotCost() (cost Resources) {
	for _, c := range r.Workload.Components {
		cost.accumulate(podCost(c.Requests), int64(c.Replicas))
	}
	return cost
}

// SlotCount returns how many slots an advance reservation has when it is whole.
func (r *Reservation) SlotCount() int32 {
	count := int64(r.Missing)
	for _, a := range r.Assignments {
		count += int64(a.Replicas)
	}
	return clampReplicas(count)
}

// WithRoomLost returns the advance reservation without some of its room on a target. Slots with nothing left become missing.
func (r *Reservation) WithRoomLost(target string, room Resources) *Reservation {
	next, slot := r.Clone(), r.SlotCost()
	a := next.On(target)
	a.Lost = a.Lost.Add(room).Min(slot.Times(int64(a.Replicas))).nonZero()
	return next.WithSlotsMissing(target, clampReplicas(a.Lost.fitCount(slot.Without(isPodsUnlessAlone(slot)))))
}

// WithSlotsMissing returns the advance reservation with up to so many slots fewer on a target, the short ones first.
func (r *Reservation) WithSlotsMissing(target string, slots int32) *Reservation {
	next := r.Clone()
	a := next.On(target)
	slots = min(slots, a.Replicas)
	a.Replicas -= slots
	a.Lost = a.Lost.Sub(r.SlotCost().Times(int64(slots))).nonZero()
	next.Missing += slots
	next.Assignments = slices.DeleteFunc(next.Assignments, func(a Assignment) bool { return a.Target == target && a.Replicas == 0 })
	return next
}
