package fleet

import (
	"cmp"
	"slices"
)

// Shortage is what must be freed on a target before replicas fit there.
//
// It is low-level: the search for victims starts from it. [Ask.Missing] sums it up.
type Shortage struct {
	Total Resources
	// Quotas has what each of the report's quotas lacks, in their order.
	Quotas []Resources
	// Stranded is how many pods find no node. Each of them takes PodCost, and
	// could go to any of Nodes.
	Stranded int64
	PodCost  Resources
	Nodes    []NodeRoom
	// Exact says that nothing less than this, with room for each stranded pod on one of the nodes,
	// can be enough. That is not known where the pods differ, or holds could move.
	Exact bool
}

// NodeRoom is what a node has left, or by how much it is over. It is low-level, as a part of [Shortage].
type NodeRoom struct {
	Name       string
	Free, Over Resources
}

// Lacks returns what must be freed on the node for one more pod.
func (n NodeRoom) Lacks(cost Resources) Resources { return shortfall(cost, n.Free, n.Over) }

// shortfall returns what must be freed to meet a need. A node that is 1 CPU over its capacity must
// lose 3 to take a pod of 2.
func shortfall(need, free, over Resources) Resources {
	short := need.Sub(free).nonZero()
	return short.Add(over.restrictTo(short))
}

// Shortage measures what stands between the workload and a total of replicas on a target.
func (a *Ask) Shortage(t *Target, replicas int32) Shortage {
	t = a.ownViewOf(t)
	rest := t.without(a.standing.reservation)
	h := a.holdOn(t.name, replicas)
	t, after := t.openTo(&a.borrowing), rest.with(h).openTo(&a.borrowing)

	growth := after.outstanding.Sub(t.outstanding)
	s := Shortage{Total: shortfall(growth, t.room, t.outstanding.Sub(t.state.free).Add(t.state.overCapacity))}
	s.Total = s.Total.Max(t.useShortfall(after, a.claimed.reservation))
	for i, left := range t.state.quotaLeft {
		var growth Resources
		before := t.quotaCharge[i]
		if t.state.quotaApplies(i, h.workload()) {
			growth = after.quotaCharge[i].Sub(before)
		}
		s.Quotas = append(s.Quotas, shortfall(growth, left.Sub(before), before.Sub(left).Add(t.state.quotaOver[i])))
	}
	s.Exact = !t.state.modelled
	if !t.state.spansNodes() || t.state.modelled {
		return s
	}
	s.Exact = rest.outstanding.nonZero().IsZero() && len(a.spec.components) == 1
	if t.unplaced.Covers(after.unplaced) {
		return s
	}
	stranded := after.lastUnplaced
	s.Stranded, s.PodCost = stranded.count, stranded.cost
	s.Exact = s.Exact && stranded.source.node == noNode
	for i := range t.state.nodes {
		if n := &t.state.nodes[i]; stranded.canUse(n) {
			s.Nodes = append(s.Nodes, NodeRoom{n.Name, after.nodeRoom[i], n.occupied.Sub(n.capacity)})
		}
	}
	return s
}

// Lacking is a cheap lower bound on [Shortage.Total]. It is empty where the target has holds, or the
// workload has pods there.
func (a *Ask) Lacking(t *Target, replicas int32) Resources {
	if t.holds != nil || t.promises != nil || len(a.assigned) > 0 || a.proposed.Advance || a.runsOn(t) {
		return Resources{}
	}
	return a.spec.cost.Times(int64(replicas)).Sub(t.room).nonZero()
}

// Missing sums up a [Shortage] for people: the most that the total or a quota lacks and,
// if no replica fits, that the nearest node lacks for a pod.
func (a *Ask) Missing(t *Target, replicas int32) Resources {
	s := a.Shortage(t, replicas)
	missing := a.missingRoom(t, s)
	for _, quota := range s.Quotas {
		missing = missing.Max(quota)
	}
	return missing
}

// missingRoom is [Ask.Missing] without the quotas.
func (a *Ask) missingRoom(t *Target, s Shortage) Resources {
	missing := s.Total
	if !t.state.spansNodes() || t.state.modelled || a.Room(t).Capacity > 0 {
		return missing
	}
	t = a.ownViewOf(t)
	for i := range a.spec.components {
		var lacks []Resources
		for j := range t.state.nodes {
			if c, n := &a.spec.components[i], &t.state.nodes[j]; c.admits(n) {
				lacks = append(lacks, shortfall(c.cost, t.nodeRoom[j], n.occupied.Sub(n.capacity)))
			}
		}
		if len(lacks) > 0 {
			missing = missing.Max(slices.MinFunc(lacks, a.CompareMissing))
		}
	}
	return missing
}

// CompareMissing orders shortfalls by the resource that is furthest off, measured in replicas.
func (a *Ask) CompareMissing(x, y Resources) int {
	gap := func(missing Resources) (replicas float64) {
		for name, amount := range missing.All() {
			replicas = max(replicas, float64(amount)/float64(max(1, a.spec.cost.Get(name))))
		}
		return replicas
	}
	return cmp.Compare(gap(x), gap(y))
}
