package fleet

import "slices"

// freedRoom is what a target is no longer charged once some victims have left.
type freedRoom struct {
	total Resources
	// onNode has what is no longer occupied, by the index of the node.
	onNode map[int]Resources
}

// holdsByName indexes a target's holds by the name of their workload.
type holdsByName map[string][]*hold

func (t *Target) holdsByName() holdsByName {
	index := holdsByName{}
	for _, h := range t.holdsExcept(nil) {
		index[h.workload().Name] = append(index[h.workload().Name], h)
	}
	return index
}

// freedBy returns what victims free, in time that follows their number. A nominee needs this for each of
// the other nominations. If each derived the target again, 200 nominees on one cluster would hold the committer for ten seconds.
func (t *Target) freedBy(victims []Victim, index holdsByName) freedRoom {
	victims = t.victimsInOrder(victims)
	var names []string
	for _, v := range victims {
		names = append(names, v.Name)
	}
	slices.Sort(names)
	var holds []*hold
	var running []*Running
	for _, name := range slices.Compact(names) {
		holds, running = append(holds, index[name]...), append(running, t.state.runningNamed(name)...)
	}
	// A claimant's departure changes what its slots are charged too.
	if slices.ContainsFunc(holds, (*hold).involvesSlots) || slices.ContainsFunc(running, func(r *Running) bool { return r.Claim != "" }) {
		return t.freedIn(t.Without(victims))
	}
	rm := removal{state: t.state, holds: slices.Clone(holds), podsGone: map[*Running]int32{}}
	rm.removeAll(victims)
	occupied, onNode := rm.occupiedAfterwards()

	// The charge of these holds depends on no other running entries than those of the same names.
	afterwards := reportState{report: t.state.report, nodes: t.state.nodes, running: rm.remaining(running)}
	chargedBefore := t.state.occupied.Add(t.state.outstandingOf(holds))
	chargedAfterwards := occupied.Add(afterwards.outstandingOf(rm.holds))
	return freedRoom{chargedBefore.Sub(chargedAfterwards), onNode}
}

// freedIn compares the target with a version of it that victims have left.
func (t *Target) freedIn(vacated *Target) freedRoom {
	freed := freedRoom{t.totalCharged().Sub(vacated.totalCharged()), map[int]Resources{}}
	for n := range t.state.report.Nodes {
		if room := t.state.nodes[n].occupied.Sub(vacated.state.nodes[n].occupied).nonZero(); !room.IsZero() {
			freed.onNode[n] = room
		}
	}
	return freed
}

// totalCharged is all that is charged, even beyond the capacity.
func (t *Target) totalCharged() Resources { return t.state.occupied.Add(t.inUse()) }

// outstandingOf adds up the charges of holds that involve no slots. It skips those that are nil.
func (s *reportState) outstandingOf(holds []*hold) (sum Resources) {
	for _, h := range holds {
		if h != nil && !h.Landed {
			sum.accumulate(s.chargeOf(h, nil).outstanding, 1)
		}
	}
	return sum
}

// usageDrop is by how much a removal lowers the two measures of what is occupied, of which the larger counts.
type usageDrop struct{ used, running Resources }

// occupiedAfterwards returns what [removal.result] would find occupied in all, and what is freed on each node that loses pods.
func (rm *removal) occupiedAfterwards() (occupied Resources, freedOnNode map[int]Resources) {
	s := rm.state
	var total usageDrop
	drops := map[int]usageDrop{}
	note := func(r *Running, used, running Resources) {
		total = usageDrop{total.used.Add(used), total.running.Add(running)}
		if n := s.nodeOf(r); n != noNode {
			drops[n] = usageDrop{drops[n].used.Add(used), drops[n].running.Add(running)}
		}
	}
	for r, count := range rm.podsGone {
		cost := podCost(r.Requests).Times(int64(count))
		note(r, cost, cost)
	}
	for _, r := range rm.unnamed {
		note(r, podCost(r.Requests), Resources{})
	}

	onNodes, freedOnNode := s.occupiedOnNodes, make(map[int]Resources, len(drops))
	for i, drop := range drops {
		n := &s.nodes[i]
		freedOnNode[i] = n.occupied.Sub(n.Used.Sub(drop.used).Max(n.runningSum.Sub(drop.running)))
		onNodes = onNodes.Sub(freedOnNode[i])
	}
	return s.report.Used.Sub(total.used).Max(s.runningSum.Sub(total.running)).Max(onNodes), freedOnNode
}
