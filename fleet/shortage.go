package fleet

import (
	"cmp"
	"slices"
)

// Shortage is what must be freed on a target before replicas fit there.
type Shortage struct {
	Total Resources
	// Quotas follow the report's.
	Quotas []Resources
	// Stranded is how many pods find no node. Each of them takes PodCost, and
	// could go to any of Nodes.
	Stranded int64
	PodCost  Resources
	Nodes    []NodeRoom
	// Exact says that nothing less than this, on one of the nodes, can be enough.
	// That is not known where several pods are stranded, or holds could move.
	Exact bool
}

// NodeRoom is what a node has left, or by how much it is over.
type NodeRoom struct {
	Name       string
	Free, Over Resources
}

// Lacks returns what must be freed on the node for one more pod.
func (n NodeRoom) Lacks(cost Resources) Resources { return lacking(cost, n.Free, n.Over) }

// lacking returns by how much need exceeds what is free, counting what is over already.
func lacking(need, free, over Resources) Resources {
	short := need.Sub(free).positive()
	return short.Add(over.within(short))
}

// Shortage measures what stands between the workload and a total of replicas on a target.
func (a *Ask) Shortage(t *Target, replicas int32) Shortage {
	t = t.promoting(a.nomination)
	rest := t.without(a.standing.reservation)
	h := a.hold(t.name, replicas)
	after := rest.with(h)

	growth := after.outstanding.Sub(t.outstanding)
	s := Shortage{Total: lacking(growth, t.room, t.outstanding.Sub(t.site.free).Add(t.site.over)), Exact: true}
	for i, left := range t.site.quotas {
		before := t.quotaBaseline(i, rest)
		growth := after.quotaCharge[i].Sub(before)
		s.Quotas = append(s.Quotas, lacking(growth, left.Sub(before), before.Sub(left).Add(t.site.quotaOver[i])))
	}
	if s.Exact = !t.site.modelled; !t.site.spansNodes() || t.site.modelled {
		return s
	}
	s.Exact = rest.outstanding.positive().IsZero() && len(a.shape.parts) == 1
	if p := after.stranded; !t.unplaced.Covers(after.unplaced) {
		s.Stranded, s.PodCost, s.Exact = p.count, p.cost, s.Exact && p.count == 1 && p.of.node == noNode
		for i := range t.site.nodes {
			if n := &t.site.nodes[i]; p.of.suits(n) {
				s.Nodes = append(s.Nodes, NodeRoom{n.Name, after.nodeRoom[i], n.occupied.Sub(n.capacity)})
			}
		}
	}
	return s
}

// Lacking returns no more than [Shortage.Total], at little cost.
func (a *Ask) Lacking(t *Target, replicas int32) Resources {
	if t.holds != nil || len(a.assigned) > 0 || a.draft.Advance || a.runsOn(t) {
		return Resources{}
	}
	return a.shape.cost.Times(int64(replicas)).Sub(t.room).positive()
}

// Missing sums up a [Shortage] for people: the most that the total or a quota lacks and,
// if no replica fits, that the nearest node lacks for a pod.
func (a *Ask) Missing(t *Target, replicas int32) Resources {
	s := a.Shortage(t, replicas)
	missing := s.Total
	for _, quota := range s.Quotas {
		missing = missing.Max(quota)
	}
	if !t.site.spansNodes() || t.site.modelled || a.Room(t).Capacity > 0 {
		return missing
	}
	t = t.promoting(a.nomination)
	for i := range a.shape.parts {
		var lacks []Resources
		for j := range t.site.nodes {
			if p, n := &a.shape.parts[i], &t.site.nodes[j]; p.admits(n) {
				lacks = append(lacks, lacking(p.cost, t.nodeRoom[j], n.occupied.Sub(n.capacity)))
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
			replicas = max(replicas, float64(amount)/float64(max(1, a.shape.cost.Get(name))))
		}
		return replicas
	}
	return cmp.Compare(gap(x), gap(y))
}
