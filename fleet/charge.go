package fleet

import "slices"

// charge is what a hold costs its target, beyond what the report counts already.
//
// A workload is charged once, whether it is reserved, running or both. Say that it reserves 5 pods of
// 2 CPU. While none runs, 10 CPU are outstanding. Once the report shows 3 of them, it counts their 6
// CPU as used, so 6 are covered and 4 outstanding. The target has lost 10 either way.
//
// A report may include pods in its usage without naming them. For those, the caller says what the
// workload had when the hold began, which is the hold's base. With a base of 3 pods, 6 CPU are covered
// in the same way. The base and the running pods are the same pods, so the larger counts and not their
// sum.
type charge struct {
	// outstanding is what is reserved and not covered.
	outstanding Resources
	// covered is, per resource, the larger of the base and what is seen running.
	covered Resources
	// coveredPods are the base or the running pods, whichever are more.
	coveredPods []podBatch
}

// chargeOf works out a hold's charge. The other holds matter only to an advance reservation, whose
// slots are covered by their claimants: with 4 slots of 1 CPU, a claimant that runs 1 pod and another
// that holds 2, the advance reservation itself is charged 1 CPU.
func (s *reportState) chargeOf(h *hold, others *holdList) charge {
	seen := s.runningPodsOf(h.reservation, h.spec)
	// A nomination's room is not free yet, so a claimant that has yet to start cannot be in it.
	if h.reservation.Advance && h.reservation.State != Nominated {
		for other := range others.all() {
			if other.claims(h.workload()) {
				seen = append(seen, s.unreportedClaims(other)...)
			}
		}
	}
	base := batchesOf(h.Base)
	seenCost, seenCount := totalOf(seen)
	baseCost, baseCount := totalOf(base)

	c := charge{covered: seenCost.Max(baseCost), coveredPods: seen}
	if baseCount > seenCount {
		c.coveredPods = base
	}
	if !h.Landed {
		c.outstanding = h.spec.cost.Times(int64(h.Replicas)).Sub(c.covered).Sub(h.Lost).Sub(h.discount)
	}
	return c
}

// runningPodsOf returns the running pods that cover a reservation: its own and, for an advance
// reservation, its claimants'. Its own do not count if they are terminating, or on a node that it no
// longer selects, since their replacements need room too.
func (s *reportState) runningPodsOf(r *Reservation, spec *replicaSpec) []podBatch {
	var batches []podBatch
	for _, running := range s.runningNamed(r.Workload.Name) {
		if r.owns(running) && !running.Terminating && s.onSelectedNode(running, spec) {
			batches = append(batches, s.batchOf(running))
		}
	}
	if !r.Advance {
		return batches
	}
	for _, running := range s.claimants {
		if running.Claim == r.Workload.Name && running.Namespace == r.Workload.Namespace && !r.owns(running) {
			batches = append(batches, s.batchOf(running))
		}
	}
	return batches
}

// onSelectedNode reports whether running pods are on a node that a workload selects, or on none that is known.
func (s *reportState) onSelectedNode(r *Running, spec *replicaSpec) bool {
	i := s.nodeOf(r)
	return i == noNode || spec.selects(&s.nodes[i])
}

// unreportedClaims returns the pods of a claimant's hold that the report does not show as
// claimants: those that it does not show yet, and those whose claim it leaves out.
func (s *reportState) unreportedClaims(h *hold) []podBatch {
	var batches []podBatch
	for _, running := range s.runningNamed(h.workload().Name) {
		if running.Claim == "" && h.reservation.owns(running) {
			batches = append(batches, s.batchOf(running))
		}
	}
	for _, p := range outstandingPods(h, s.chargeOf(h, nil)) {
		batches = append(batches, podBatch{count: p.count, cost: p.cost, node: noNode})
	}
	return batches
}

// outstandingPods splits a hold's charge into the pods that need room on a node. Together
// they cost exactly what is outstanding.
//
// Say that the hold is for 3 pods of 2 CPU, and that one pod of 2 CPU and one of 1 CPU run.
// The first needs nothing. The second is being resized, and needs 1 CPU on its own node.
// The third is missing, and needs 2 CPU on any node.
func outstandingPods(h *hold, c charge) []podBatch {
	present := slices.Clone(c.coveredPods)
	missing := make([]int64, len(h.spec.components))
	for i, component := range h.spec.components {
		missing[i] = component.count * int64(h.Replicas)
		for j := range present {
			if present[j].cost.Equal(component.cost) {
				n := min(missing[i], present[j].count)
				missing[i] -= n
				present[j].count -= n
			}
		}
	}
	var batches []podBatch
	for i := range h.spec.components {
		component := &h.spec.components[i]
		for j := range present {
			if n := min(missing[i], present[j].count); n > 0 {
				missing[i] -= n
				present[j].count -= n
				increase := component.cost.Sub(present[j].cost)
				batches = append(batches, podBatch{count: n, cost: increase, node: present[j].node, hold: h, component: component})
			}
		}
		batches = append(batches, podBatch{count: missing[i], cost: component.cost, node: noNode, hold: h, component: component})
	}
	return limitCost(batches, c.outstanding)
}

// charge adds a hold's charge to the totals and quotas of a target that is still being built.
func (t *Target) charge(h *hold) {
	t.hasBorrowers = t.hasBorrowers || h.OnLoan
	if h.Landed {
		return
	}
	t.hasSlots = t.hasSlots || h.involvesSlots()
	c := t.state.chargeOf(h, t.holds)
	t.outstanding.accumulateNonZero(c.outstanding, 1)
	for i := range t.quotaCharge {
		if t.state.quotaApplies(i, h.workload()) {
			t.quotaCharge[i] = t.quotaCharge[i].Add(c.outstanding.restrictTo(t.state.quotaLeft[i]))
		}
	}
}

// refund takes a hold's charge back. The hold must not involve slots, since others' charges would change too.
func (t *Target) refund(h *hold) {
	paid := t.state.chargeOf(h, nil).outstanding
	t.outstanding = t.outstanding.Sub(paid).nonZero()
	for i := range t.quotaCharge {
		if t.state.quotaApplies(i, h.workload()) {
			t.quotaCharge[i] = t.quotaCharge[i].Sub(paid)
		}
	}
}

func (s *reportState) quotaApplies(quota int, w *Workload) bool {
	return s.report.Quotas[quota].Applies(w.Namespace, w.PriorityClassName)
}

// runsAllOf reports whether all of a hold is running already.
func (t *Target) runsAllOf(h *hold) bool {
	seen, _ := totalOf(t.state.runningPodsOf(h.reservation, h.spec))
	return seen.Covers(h.spec.cost.Times(int64(h.Replicas)))
}
