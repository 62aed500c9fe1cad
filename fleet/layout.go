package fleet

import "slices"

// maxLayouts bounds the attempts to find all holds a place on the nodes.
const maxLayouts = 4

// seating is some of a piece's pods on one node, or on none.
type seating struct {
	pods
	of *piece
}

// layOut puts the holds on the nodes, first-fit in commit order.
//
// A release can make first-fit strand a hold that had a place before, by moving an
// older one onto its node. Such holds then go first. If no order is found that
// seats them, the nodes that they may come to need take nothing new.
func (t *Target) layOut(holds []*hold) []seating {
	var pieces []*piece
	for _, h := range seatClaimants(holds) {
		pieces = append(pieces, t.piecesToLay(h)...)
	}
	order := pieces
	for range maxLayouts {
		seatings, crowdedOut := t.layAll(order)
		if len(crowdedOut) == 0 {
			return seatings
		}
		t.crowded = true
		order = moveToFront(order, crowdedOut)
	}
	seatings, crowdedOut := t.layAll(pieces)
	t.freeze(crowdedOut, seatings)
	return seatings
}

// moveToFront returns the pieces with some of them first. Those are in the order of all.
func moveToFront(all, some []*piece) []*piece {
	moved := append(make([]*piece, 0, len(all)), some...)
	for _, p := range all {
		if len(some) > 0 && some[0] == p {
			some = some[1:]
		} else {
			moved = append(moved, p)
		}
	}
	return moved
}

// seatClaimants moves claimants up to their slots' place in the order. Left at the
// end, they would find that the holds in between had moved onto the slots' nodes.
func seatClaimants(holds []*hold) []*hold {
	for seat := 0; seat < len(holds); seat++ {
		slots := holds[seat]
		for i := seat + 1; slots.reservation.Advance && i < len(holds); i++ {
			if h := holds[i]; h.claims(slots.workload()) {
				copy(holds[seat+1:i+1], holds[seat:i])
				holds[seat] = h
				seat++
			}
		}
	}
	return holds
}

func (t *Target) piecesToLay(h *hold) []*piece {
	var pieces []*piece
	if h.Seats != nil && t.site.spansNodes() {
		for _, seat := range h.Seats {
			if i := t.site.nodeNamed(seat.Node); i != noNode {
				pieces = append(pieces, &piece{pods: pods{1, seat.Cost, i}, hold: h})
			}
		}
		return pieces
	}
	for _, p := range piecesOf(h, t.site.chargeOf(h, t.holds)) {
		pieces = append(pieces, &p)
	}
	return pieces
}

// layAll starts from the report. It returns the pieces that other holds kept out.
func (t *Target) layAll(pieces []*piece) (seatings []seating, crowdedOut []*piece) {
	t.nodeRoom, t.unplaced = make([]Resources, len(t.site.nodes)), Resources{}
	for i := range t.site.nodes {
		t.nodeRoom[i] = t.site.nodes[i].free
	}
	kinds := podKinds{}
	for _, p := range pieces {
		seatings = t.lay(p, seatings, kinds)
		last := seatings[len(seatings)-1]
		if last.node == noNode && t.fitsAlone(p, last.cost, kinds) > p.count-last.count {
			crowdedOut = append(crowdedOut, p)
		}
	}
	return seatings, crowdedOut
}

// fitsAlone returns how many of a piece's pods the nodes would take at a cost, if there were no holds.
func (t *Target) fitsAlone(p *piece, cost Resources, kinds podKinds) (count int64) {
	kind := kinds.find(p.part, cost)
	if kind != nil && kind.fitsAlone >= 0 {
		return kind.fitsAlone
	}
	for i := range t.site.nodes {
		if n := &t.site.nodes[i]; p.suits(n) {
			count = add(count, n.free.holds(cost))
		}
	}
	if kind != nil {
		kind.fitsAlone = count
	}
	return count
}

func (p *piece) suits(n *node) bool { return n.capacity.Covers(p.part.cost) && p.part.admits(n) }

// lay puts a piece on nodes, first-fit, and appends where. A pod that outgrows its
// own node needs its whole size on another.
func (t *Target) lay(p *piece, seatings []seating, kinds podKinds) []seating {
	if p.part == nil { // a nomination's seat, which is taken although its victims are still there
		t.nodeRoom[p.node] = t.nodeRoom[p.node].Sub(p.cost)
		return append(seatings, seating{p.pods, p})
	}
	left := p.pods
	take := func(node int) {
		if count := min(left.count, t.nodeRoom[node].holds(left.cost)); count > 0 {
			t.nodeRoom[node] = t.nodeRoom[node].Sub(left.cost.Times(count))
			left.count -= count
			seatings = append(seatings, seating{pods{count, left.cost, node}, p})
		}
	}
	if p.node != noNode {
		take(p.node)
		left.cost, left.node = p.part.cost, noNode
	}
	kind := kinds.find(p.part, left.cost)
	if kind == nil {
		kind = &podKind{}
	}
	for i := kind.firstNode; i < len(t.nodeRoom) && left.count > 0; i++ {
		kind.firstNode = i
		if t.nodeRoom[i].Covers(left.cost) && p.suits(&t.site.nodes[i]) {
			take(i)
		}
	}
	if left.count > 0 {
		t.unplaced.accumulate(left.cost, left.count)
		t.stranded = seating{left, p}
		seatings = append(seatings, t.stranded)
	}
	return seatings
}

// freeze closes the nodes that pieces could use, and in turn those that the pieces
// which they would displace could use.
func (t *Target) freeze(pieces []*piece, seatings []seating) {
	frozen, moved := make([]bool, len(t.nodeRoom)), map[*piece]bool{}
	for len(pieces) > 0 {
		pieces = distinct(pieces)
		for i := range t.site.nodes {
			n := &t.site.nodes[i]
			if !frozen[i] && slices.ContainsFunc(pieces, func(p *piece) bool { return n.free.Covers(p.cost) && p.suits(n) }) {
				frozen[i], t.nodeRoom[i] = true, Resources{}
			}
		}
		pieces = nil
		for _, s := range seatings {
			if s.node != noNode && frozen[s.node] && s.of.part != nil && !moved[s.of] {
				moved[s.of], pieces = true, append(pieces, s.of)
			}
		}
	}
}
