package fleet

import "slices"

// maxLayouts bounds the attempts to find all holds a place on the nodes.
const maxLayouts = 4

// layHolds decides on which nodes the outstanding pods are counted, and returns them by node. berth
// does not bind these pods, but totals alone would promise room that no single node has.
//
// The holds go in commit order, and each pod to the first node by name that has room and meets its
// node rules. Say that n1 has 10 CPU free and n2 has 2. A hold of 1 CPU goes to n1, which leaves room
// for three pods of 3 CPU. With 2 CPU held it leaves room for two.
//
// A release can make first-fit leave out a hold that had a place. Say that n1 and n2 have 4 CPU each,
// and that a takes 2 on n1. Then b, of 4 CPU, goes to n2, and c, of 2 CPU and only for n1, joins a.
// Once a is released, b moves to n1 and crowds c out. So pods that were crowded out go first in the
// next attempt. If no attempt finds all a place, the nodes that they may come to need are closed to
// new grants.
func (t *Target) layHolds(holds []*hold) []podBatch {
	var batches []*podBatch
	for _, h := range moveClaimantsToSlots(holds) {
		batches = append(batches, t.podsToLay(h)...)
	}
	order := batches
	for range maxLayouts {
		laid, crowdedOut := t.layInOrder(order)
		if len(crowdedOut) == 0 {
			return laid
		}
		t.reordered = true
		order = moveToFront(order, crowdedOut)
	}
	laid, crowdedOut := t.layInOrder(batches)
	t.closeNodes(crowdedOut, laid)
	return laid
}

// moveToFront returns all the batches, with some of them first. Those must be in the order that they have in all.
func moveToFront(all, some []*podBatch) []*podBatch {
	moved := append(make([]*podBatch, 0, len(all)), some...)
	for _, p := range all {
		if len(some) > 0 && some[0] == p {
			some = some[1:]
		} else {
			moved = append(moved, p)
		}
	}
	return moved
}

// moveClaimantsToSlots moves each claimant up to just before the advance reservation that it claims. A
// claim shrinks that reservation's charge. If the claimant stayed last, the holds in between would
// move onto the slots' nodes and take its room.
func moveClaimantsToSlots(holds []*hold) []*hold {
	for at := 0; at < len(holds); at++ {
		slots := holds[at]
		for i := at + 1; slots.reservation.Advance && i < len(holds); i++ {
			if h := holds[i]; h.claims(slots.workload()) {
				copy(holds[at+1:i+1], holds[at:i])
				holds[at] = h
				at++
			}
		}
	}
	return holds
}

// podsToLay returns what a hold needs on the nodes: a nomination's seats, or else its outstanding pods.
func (t *Target) podsToLay(h *hold) []*podBatch {
	var batches []*podBatch
	if t.hasBorrowers && h.reservation.lends() && t.state.spansNodes() {
		return nil // Borrowers sit on the nodes that its idle slots would have, so those are kept by totals alone.
	}
	if h.Seats != nil && t.state.spansNodes() {
		for _, seat := range h.Seats {
			if i := t.state.nodeNamed(seat.Node); i != noNode {
				batches = append(batches, &podBatch{count: 1, cost: seat.Cost, node: i, hold: h})
			}
		}
		return batches
	}
	outstanding := outstandingPods(h, t.state.chargeOf(h, t.holds))
	for i := range outstanding {
		batches = append(batches, &outstanding[i])
	}
	return batches
}

// layInOrder lays batches on the nodes as the report has them. It also returns those that were crowded
// out: they would have found more room without the other holds.
func (t *Target) layInOrder(batches []*podBatch) (laid []podBatch, crowdedOut []*podBatch) {
	t.nodeRoom, t.unplaced = make([]Resources, len(t.state.nodes)), Resources{}
	for i := range t.state.nodes {
		t.nodeRoom[i] = t.state.nodes[i].free
	}
	laid = make([]podBatch, 0, len(batches))
	kinds := podKinds{}
	for _, p := range batches {
		laid = t.layPods(p, laid, kinds)
		last := laid[len(laid)-1]
		if last.node == noNode && t.fitsAlone(p, last.cost, kinds) > p.count-last.count {
			crowdedOut = append(crowdedOut, p)
		}
	}
	return laid, crowdedOut
}

// fitsAlone returns how many of a batch's pods the nodes would take at a cost, if there were no holds.
func (t *Target) fitsAlone(p *podBatch, cost Resources, kinds podKinds) (count int64) {
	kind := kinds.find(p.component, cost)
	if kind != nil && kind.fitsAlone >= 0 {
		return kind.fitsAlone
	}
	for i := range t.state.nodes {
		if n := &t.state.nodes[i]; p.canUse(n) {
			count = add(count, n.free.fitCount(cost))
		}
	}
	if kind != nil {
		kind.fitsAlone = count
	}
	return count
}

// layPods takes a batch's room from the nodes, first-fit, and appends the parts to laid. Pods that
// find no node come last. A resized pod tries its own node first, and needs its whole size on any
// other.
func (t *Target) layPods(p *podBatch, laid []podBatch, kinds podKinds) []podBatch {
	if p.component == nil { // a nomination's seat, which is taken although its victims are still there
		t.nodeRoom[p.node] = t.nodeRoom[p.node].Sub(p.cost)
		return append(laid, p.split(p.count, p.cost, p.node))
	}
	left := p.split(p.count, p.cost, p.node)
	layOn := func(node int) {
		if count := min(left.count, t.nodeRoom[node].fitCount(left.cost)); count > 0 {
			t.nodeRoom[node] = t.nodeRoom[node].Sub(left.cost.Times(count))
			left.count -= count
			laid = append(laid, p.split(count, left.cost, node))
		}
	}
	if p.node != noNode {
		layOn(p.node)
		left.cost, left.node = p.component.cost, noNode
	}
	kind := kinds.find(p.component, left.cost)
	if kind == nil {
		kind = &podKind{}
	}
	for i := kind.firstNode; i < len(t.nodeRoom) && left.count > 0; i++ {
		kind.firstNode = i
		if t.nodeRoom[i].Covers(left.cost) && p.canUse(&t.state.nodes[i]) {
			layOn(i)
		}
	}
	if left.count > 0 {
		t.unplaced.accumulate(left.cost, left.count)
		t.lastUnplaced = new(left)
		laid = append(laid, left)
	}
	return laid
}

// closeNodes leaves no room on the nodes that some crowded-out pods could use. They may displace the
// pods that are laid there, so the nodes that those could use are closed in turn.
func (t *Target) closeNodes(batches []*podBatch, laid []podBatch) {
	closed, moved := make([]bool, len(t.nodeRoom)), map[*podBatch]bool{}
	for len(batches) > 0 {
		batches = distinct(batches)
		for i := range t.state.nodes {
			n := &t.state.nodes[i]
			if !closed[i] && slices.ContainsFunc(batches, func(p *podBatch) bool { return n.free.Covers(p.cost) && p.canUse(n) }) {
				closed[i], t.nodeRoom[i] = true, Resources{}
			}
		}
		batches = nil
		for _, s := range laid {
			if s.node != noNode && closed[s.node] && s.component != nil && !moved[s.source] {
				moved[s.source], batches = true, append(batches, s.source)
			}
		}
	}
}

// withHoldsAsOn returns the target with its holds on the nodes where they lay on an earlier version of it, as far as they fit there.
//
// Say that two nodes of 8 GPUs hold 16 reservations of one each, and that 6 on each node are victims. First-fit would
// gather the other 4 on the first node, which then has no room for a pod of 6. Left in place, they leave room for one
// on each. A nomination keeps those nodes as its seats, so a preemptor may count on either layout.
func (t *Target) withHoldsAsOn(earlier *Target) *Target {
	replay, wasLaid := *earlier, map[*Reservation][]podBatch{}
	for _, p := range replay.layHolds(earlier.holdsExcept(nil)) {
		wasLaid[p.hold.reservation] = append(wasLaid[p.hold.reservation], p)
	}
	var inPlace, others []*podBatch
	for _, h := range t.holdsExcept(nil) {
		for _, p := range t.podsToLay(h) {
			for i := range wasLaid[h.reservation] {
				if was := &wasLaid[h.reservation][i]; p.node == noNode && was.node != noNode && was.component == p.component && was.cost.Equal(p.cost) {
					stays := *p
					stays.count, stays.node = min(p.count, was.count), was.node
					p.count, was.count, inPlace = p.count-stays.count, was.count-stays.count, append(inPlace, &stays)
				}
			}
			others = append(others, p)
		}
	}
	next := *t
	next.variants = nil
	next.layInOrder(slices.DeleteFunc(append(inPlace, others...), func(p *podBatch) bool { return p.count == 0 }))
	if !next.unplaced.IsZero() { // Those pods may come to need any of the room.
		return deriveTarget(t.name, t.state, t.holdsExcept(nil))
	}
	return &next
}
