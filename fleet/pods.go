package fleet

// podBatch is a number of like pods: running ones, a hold's base, or those that a hold
// still waits for. [Share] is its stored form, and [Stake] the one that a [Tenant] shows.
type podBatch struct {
	count int64
	// cost is what each pod is charged. For a pod that is being resized, that is the increase.
	cost Resources
	// node is an index into the target's nodes, or noNode.
	node int

	// hold and component say whose the pods are, if they are outstanding. A nomination's
	// [Seat] is a batch of one, without a component.
	hold      *hold
	component *componentSpec
	// source is set once the pods are laid on a node, or have found none. It is the batch that they were split from.
	source *podBatch
}

// canUse reports whether a node is large enough for one of the pods, and meets their node rules.
func (p *podBatch) canUse(n *node) bool {
	return n.capacity.Covers(p.component.cost) && p.component.admits(n)
}

// split returns some of a batch's pods, as they are charged on a node.
func (p *podBatch) split(count int64, cost Resources, node int) podBatch {
	return podBatch{count: count, cost: cost, node: node, hold: p.hold, component: p.component, source: p}
}

func (s *reportState) batchOf(r *Running) podBatch {
	return podBatch{count: int64(r.Replicas), cost: podCost(r.Requests), node: s.nodeOf(r)}
}

func batchesOf(shares []Share) []podBatch {
	var batches []podBatch
	for _, s := range shares {
		batches = append(batches, podBatch{count: s.Replicas, cost: s.Cost, node: noNode})
	}
	return batches
}

func totalOf(batches []podBatch) (cost Resources, count int64) {
	for i := range batches {
		cost.accumulate(batches[i].cost, batches[i].count)
		count += batches[i].count
	}
	return cost, count
}

// limitCost trims batches so that together they cost no more than a limit. With a limit
// of 5 CPU, four pods of 2 CPU become two of 2 CPU and one of 1 CPU.
func limitCost(batches []podBatch, limit Resources) []podBatch {
	var limited []podBatch
	limit = limit.clone()
	for _, p := range batches {
		for left := p.count; left > 0; left -= p.count {
			if !limit.Covers(p.cost) {
				p.cost = p.cost.Min(limit)
			}
			p.cost = p.cost.nonZero()
			if p.cost.IsZero() {
				break
			}
			p.count = min(left, limit.fitCount(p.cost))
			limit.deduct(p.cost, p.count)
			limited = append(limited, p)
		}
	}
	return limited
}

// limitShares lowers a base that exceeds what is reserved. A workload that had 4 pods and
// shrinks to 2 has given 2 back, and needs room for them if it grows again.
func limitShares(base []Share, reserved Resources) []Share {
	var limited []Share
	for _, p := range limitCost(batchesOf(base), reserved) {
		limited = append(limited, Share{p.count, p.cost})
	}
	return limited
}
