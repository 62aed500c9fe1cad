package fleet

import "slices"

// forNominee returns the target as the owner of a nomination on it sees it: without that nomination,
// and with the other nominations charged only what their own victims will not free. Anyone else sees
// the target as it is.
//
// Say that a full target of 8 CPU runs v1 and v2, of 4 CPU each. A is nominated for 4 CPU in place of
// v1, and B for 4 in place of v2. Then v1 leaves. To a newcomer, the 4 free CPU are promised, twice
// over. A's own promise does not count against A, and B's is covered by the 4 CPU that v2 still
// occupies. So A sees 4 CPU free, and need not wait for v2. B sees none, since A's victim has gone and
// A is charged in full.
func (t *Target) forNominee(own *Reservation) *Target {
	if own.On(t.name) == nil {
		return t
	}
	t = t.discountTerminatingVictims(own)
	holds := withoutNominationsBeingWritten(t.holdsExcept(func(h *hold) bool { return h.reservation == own }))
	left, index := leftoverRoom{onNode: map[string]Resources{}}, t.holdsByName()
	for i, h := range holds {
		if h.reservation.State == Nominated {
			holds[i] = t.netOfVictims(h, t.freedBy(h.reservation.Victims, index), &left)
		}
	}
	view := deriveTarget(t.name, t.state.withoutModels(), holds)
	view.layAroundSeats(own.On(t.name).Seats)
	return view
}

// withoutNominationsBeingWritten leaves out each nomination whose room an open write of the same workload holds already.
//
// A nomination outlasts its workload's bind until the watch shows it, in case the API server refuses the bind.
// If both were charged, another nominee on the node would find its own room taken, and would evict one more pod.
func withoutNominationsBeingWritten(holds []*hold) []*hold {
	written := map[ID]Resources{}
	for _, h := range holds {
		if write := h.reservation.Write; h.reservation.State != Nominated && write != nil && write.Attempts > 0 {
			written[h.workload().ID] = h.room()
		}
	}
	return slices.DeleteFunc(holds, func(h *hold) bool {
		room, isBeingWritten := written[h.workload().ID]
		return isBeingWritten && h.reservation.State == Nominated && room.Covers(h.room())
	})
}

// discountTerminatingVictims stops charging the victims of other nominations twice. Say that a hold of
// 4 pods is marked to keep 1, and 3 are terminating. Normally those are charged, and the hold is
// charged for 3 replacements too. A victim gets no replacements, so its hold is discounted by the 3.
func (t *Target) discountTerminatingVictims(own *Reservation) *Target {
	if !t.state.terminating {
		return t
	}
	holds := t.holdsExcept(nil)
	var victims []Victim
	for _, h := range holds {
		if h.reservation != own {
			victims = append(victims, h.reservation.VictimsOn(t.name)...)
		}
	}
	for i, h := range holds {
		keep := h.Replicas
		for _, v := range victims {
			if v.Fate == Evict && h.reservation.State != Nominated && h.workload().Matches(v.ID) {
				keep = min(keep, v.Keep)
			}
		}
		if keep == h.Replicas {
			continue
		}
		var terminating Resources
		for _, r := range t.state.runningNamed(h.workload().Name) {
			if r.Terminating && h.reservation.owns(r) {
				terminating.accumulate(podCost(r.Requests), int64(r.Replicas))
			}
		}
		holds[i] = new(*h)
		holds[i].discount = terminating.Min(h.spec.cost.Times(int64(h.Replicas - keep)))
	}
	return deriveTarget(t.name, t.state, holds)
}

// leftoverRoom is what the victims of the nominations so far will free beyond what those nominations need.
type leftoverRoom struct {
	total  Resources
	onNode map[string]Resources
}

// netOfVictims returns a nomination's hold, discounted by the room that its victims still occupy and
// by the room that it has borrowed. It is called in commit order, and keeps left up to date.
//
// Say that A needs 2 CPU and evicts a pod of 6, which leaves 4 over. B needs 3 and evicts nobody: it
// has borrowed 3 of those 4 ([Assignment.Borrowed]). While the pod is there, a third nominee sees both
// A and B covered by it. Once it has gone nothing is left over, and both are charged in full. Seats
// are discounted in the same way, node by node.
func (t *Target) netOfVictims(h *hold, freed freedRoom, left *leftoverRoom) *hold {
	borrowed := h.Borrowed.Min(left.total)
	left.total = left.total.Sub(borrowed).Add(freed.total.Sub(t.state.chargeOf(h, t.holds).outstanding))

	net, assignment := *h, *h.Assignment
	net.Assignment, net.discount = &assignment, freed.total.Add(borrowed)
	assignment.Seats = slices.Clone(h.Seats)
	seated := map[int]Resources{}
	for i, seat := range h.Seats {
		if n := t.state.nodeNamed(seat.Node); n != noNode {
			cost := seat.Cost.Sub(freed.onNode[n].Sub(seated[n]))
			lent := cost.Min(left.onNode[seat.Node])
			assignment.Seats[i].Cost, seated[n] = cost.Sub(lent), seated[n].Add(seat.Cost)
			left.onNode[seat.Node] = left.onNode[seat.Node].Sub(lent)
		}
	}
	if t.state.spansNodes() && !t.state.modelled {
		for n, room := range freed.onNode {
			name := t.state.nodes[n].Name
			left.onNode[name] = left.onNode[name].Add(room.Sub(seated[n]))
		}
	}
	return &net
}

// layAroundSeats lays the holds that have no seats again: around the seats of the other nominations
// and, if they all find a place, around the nominee's own too. Plain first-fit would move them onto
// the nodes that were cleared for it.
func (t *Target) layAroundSeats(own []Seat) {
	unseated := t.holdsExcept(func(h *hold) bool { return h.Seats != nil || h.Landed })
	if !t.state.spansNodes() || len(unseated) == 0 {
		return
	}
	var others []Seat
	for h := range t.holds.all() {
		others = append(others, h.Seats...)
	}
	before := t.state.withSeatsTaken(others)
	for _, after := range []*reportState{before.withSeatsTaken(own), before} {
		trial := Target{name: t.name, state: after, holds: t.holds}
		trial.layHolds(unseated)
		if !trial.unplaced.IsZero() {
			continue
		}
		for i, room := range trial.nodeRoom {
			t.nodeRoom[i] = room.Add(before.nodes[i].free.Sub(after.nodes[i].free))
		}
		t.unplaced = Resources{}
		return
	}
}

// withSeatsTaken returns a copy in which the seats are taken out of the nodes' free room.
func (s *reportState) withSeatsTaken(seats []Seat) *reportState {
	seated := *s
	seated.nodes = slices.Clone(s.nodes)
	for _, seat := range seats {
		if i := s.nodeNamed(seat.Node); i != noNode {
			seated.nodes[i].free = seated.nodes[i].free.Sub(seat.Cost)
		}
	}
	return &seated
}
