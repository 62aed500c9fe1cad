package preemption

import (
	"maps"
	"slices"

	"github.com/berth/berth/fleet"
)

// Two things tie a seating's bins together, and the knapsack sees neither in full. Where its answer
// is wrong because of one, the search splits the problem in two branches that both rule that answer out.
// The knapsack's cost is a lower bound for a branch, so most are never looked into.
//
// A gang frees room in several bins, and is paid for once. Each bin is charged a share. Say that a gang of 6
// pods is on 3 nodes: a node that wants it gone is charged 2. If only one does, 4 are unpaid. In one branch the
// gang is then evicted, and free for all three. In the other it stays.
//
// An allowance is spent by all bins. Each is only held to all of it. Say that a budget allows 3, and that two
// nodes take 2 each. In one branch 2 are reserved for the first node, which leaves 1 for the others. In the
// other, the first node may take 1 at most.

// branch is a part of a seating's solutions.
type branch struct {
	// options has a list per bin. Branches share the lists, so a list is replaced and never changed.
	options [][]seatOption
	// evicted says which shared units are decided, and how.
	evicted map[*sharedUnit]bool
	// paid is the cost of those that are evicted.
	paid cost
	// taken is what the plan, those units and the reservations use of each allowance.
	taken allowanceUses
	// reserved and caps are by bin.
	reserved, caps map[int]allowanceUses
	// minimised is set in the one branch that looks for the least use of some budgets.
	minimised allowanceUses
	depth     int
}

func (b *branch) keeps(unit *sharedUnit) bool {
	evicted, decided := b.evicted[unit]
	return decided && !evicted
}

func (b *branch) child() *branch {
	child := *b
	child.options, child.taken, child.depth = slices.Clone(b.options), slices.Clone(b.taken), b.depth+1
	child.evicted, child.reserved, child.caps = map[*sharedUnit]bool{}, map[int]allowanceUses{}, map[int]allowanceUses{}
	maps.Copy(child.evicted, b.evicted)
	maps.Copy(child.reserved, b.reserved)
	maps.Copy(child.caps, b.caps)
	return &child
}

// explore looks for a better solution in a branch.
func (t *seating) explore(b *branch) {
	taken, bound := t.relax(b)
	if taken == nil {
		return
	}
	exceeded := t.consider(taken)
	isBeaten := func() bool { return t.toBeat != nil && bound.compareHarm(*t.toBeat) >= 0 }
	if b.depth == 0 && len(exceeded) > 0 && !isBeaten() {
		budgetsBound, possible := t.spendLeast(b, exceeded)
		if !possible {
			return
		}
		if budgetsBound.compareHarm(bound) > 0 {
			bound = budgetsBound
		}
	}
	if isBeaten() {
		return
	}
	children := t.splitOnSharedUnit(b, taken)
	if children == nil {
		children = t.splitOnAllowance(b, taken, exceeded)
	}
	t.proved = t.proved && children != nil
	for _, child := range children {
		if !isBeaten() {
			t.explore(child())
		}
	}
}

// consider keeps the victims of some options if they are a solution, and the best so far. It returns the allowances that they exceed.
func (t *seating) consider(taken []takenOption) (exceeded allowanceUses) {
	var picks []pick
	for _, o := range taken {
		picks = append(picks, o.picks...)
	}
	units := unitsOf(picks)
	all := slices.Concat(t.plan.units, units)
	t.seatingSteps += int64(len(all) * stepsPerChoice)

	uses, before := t.budgetUses(all...), t.budgetUses(t.plan.units...)
	for _, use := range usesOf(picks, (*evictionChoice).isLocal) {
		goesWhole := func(u evictionUnit) bool { return u.key == use.elastic && u.whole() }
		if !use.isBudget() && !slices.ContainsFunc(units, goesWhole) {
			uses = append(uses, use)
		}
	}
	exceeded = slices.DeleteFunc(uses, func(use allowanceUse) bool { return use.pods <= max(use.limit, before.podsOf(use.allowance)) })
	if slices.ContainsFunc(exceeded, allowanceUse.isBudget) {
		t.obstacles |= overBudget
	}
	permitted := !slices.ContainsFunc(exceeded, func(use allowanceUse) bool { return !t.ViolateBudgets || !use.isBudget() })
	if c := t.costOf(all...); permitted && (t.toBeat == nil || c.compareHarm(*t.toBeat) < 0) {
		t.best, t.toBeat = seatingResult{units, taken}, &c
	}
	return exceeded
}

// spendLeast finds the victims that take the least from some budgets. If even they take too much, there is no
// solution, which branching would be slow to show. If not, they are a solution to start from.
func (t *seating) spendLeast(root *branch, exceeded allowanceUses) (bound cost, possible bool) {
	b := root.child()
	b.minimised = slices.DeleteFunc(slices.Clone(exceeded), func(use allowanceUse) bool { return !use.isBudget() })
	if len(b.minimised) == 0 {
		return cost{}, true
	}
	for i := range b.options {
		if t.stopped() {
			return cost{}, false
		}
		b.options[i] = t.withLeastSpending(t.bins[i], b.options[i], b.minimised)
	}
	// Its costs count every pod of these budgets as a violation, so those that the budgets allow are added to the cost to beat.
	var allowed int64
	for _, use := range b.minimised {
		allowed += max(0, use.limit-root.taken.podsOf(use.allowance))
	}
	toBeat := t.toBeat
	t.toBeat = nil
	if !t.ViolateBudgets {
		t.toBeat = &cost{violations: allowed + 1}
	}
	taken, bound := t.relax(b)
	t.toBeat = toBeat
	if taken == nil {
		return cost{}, !t.proved
	}
	t.consider(taken)
	if bound.violations <= allowed {
		return cost{}, true
	}
	bound.violations -= allowed
	return bound, true
}

// withLeastSpending returns a bin's options as lower bounds, which count as violations the fewest pods that must go from some budgets.
func (t *seating) withLeastSpending(in *bin, options []seatOption, budgets allowanceUses) []seatOption {
	covered := evictables{list: make([]evictable, 0, len(in.running))}
	for _, r := range in.running {
		if r.Priority < t.cycle.Workload.Priority {
			pods := evictable{count: int64(r.Replicas), frees: &r.Requests}
			for _, name := range r.Budgets {
				pods.replicas += oneIf(budgets.podsOf(allowance{budget: fleet.BudgetID{Namespace: r.Namespace, Name: name}}) > 0)
			}
			covered.list, covered.firstName = append(covered.list, pods), &r.ID
		}
	}
	options = slices.Clone(options)
	for i := range options {
		o := &options[i]
		if !in.hasHolds {
			lacking := in.lacking(o.seats)
			// A solved cost is the least harm only for its own violations. With more of those, the harm can be less.
			if o.stage == solved {
				o.cost, _ = t.runningAmong(in.running, anyPriority, evictables{}).lowerBound(lacking)
			}
			least, _ := covered.lowerBound(lacking)
			o.cost.violations = least.replicasAt(0)
		}
		o.stage = fromRunning
	}
	t.seatingSteps += int64(len(covered.list) * len(options))
	return options
}

// splitOnSharedUnit returns the two branches for the undecided unit that some options evict and leave the most unpaid, or nil if there is none.
func (t *seating) splitOnSharedUnit(b *branch, taken []takenOption) []func() *branch {
	unpaid := map[*sharedUnit]cost{}
	var undecided []*sharedUnit
	for _, o := range taken {
		for _, p := range o.picks {
			if _, decided := b.evicted[p.shared]; p.shared == nil || decided {
				continue
			}
			rest, known := unpaid[p.shared]
			if !known {
				rest.add(p.shared.whole.cost, 1)
				undecided = append(undecided, p.shared)
			}
			rest.add(p.cost, -1)
			rest.byPriority = slices.DeleteFunc(rest.byPriority, func(l priorityCount) bool { return l.replicas == 0 })
			unpaid[p.shared] = rest
		}
	}
	if len(undecided) == 0 {
		return nil
	}
	unit := slices.MaxFunc(undecided, func(x, y *sharedUnit) int { return unpaid[x].compareHarm(unpaid[y]) })
	evict := func() *branch {
		child := b.child()
		child.evicted[unit], child.taken, child.paid = true, child.taken.plus(unit.whole.uses, 1), cost{}
		child.paid.add(b.paid, 1)
		child.paid.add(unit.whole.cost, 1)
		for _, i := range unit.bins { // Their seats have become cheaper.
			child.options[i] = t.boundsFromChoices(child, i, t.need)
		}
		return child
	}
	keep := func() *branch {
		child := b.child()
		child.evicted[unit] = false
		return child
	}
	if 2*unpaid[unit].top().replicas > unit.whole.cost.top().replicas { // Few bins want it, so it is likely to stay.
		return []func() *branch{keep, evict}
	}
	return []func() *branch{evict, keep}
}

// splitOnAllowance returns the two branches for a bin that uses more of an exceeded allowance than is reserved for it, or nil if there is none.
func (t *seating) splitOnAllowance(b *branch, taken []takenOption, exceeded allowanceUses) []func() *branch {
	for _, over := range exceeded {
		for _, o := range taken {
			used := usesOf(o.picks, (*evictionChoice).isLocal).podsOf(over.allowance)
			more := allowanceUses{{over.allowance, used - b.reserved[o.bin].podsOf(over.allowance), over.limit}}
			if more[0].pods <= 0 {
				continue
			}
			reserve := func() *branch {
				child := b.child()
				child.taken, child.reserved[o.bin] = child.taken.plus(more, 1), slices.Clone(b.reserved[o.bin]).plus(more, 1)
				if t.ViolateBudgets { // The violations that were the bin's are now the branch's.
					child.options[o.bin] = t.boundsFromChoices(child, o.bin, t.need)
				}
				return child
			}
			limit := func() *branch {
				child := b.child()
				child.caps[o.bin] = append(slices.Clone(b.caps[o.bin]), allowanceUse{over.allowance, used - 1, over.limit})
				return child
			}
			return []func() *branch{reserve, limit}
		}
	}
	return nil
}

// boundOf returns the least that a branch costs if it takes some options.
func (t *seating) boundOf(b *branch, taken []takenOption) cost {
	bound := t.harmOf(t.plan.units...)
	bound.add(b.paid, 1)
	for _, o := range taken {
		bound.add(o.cost, 1)
		bound.violations += o.cost.violations
	}
	for _, use := range b.taken {
		if use.isBudget() {
			bound.violations += max(0, use.pods-use.limit)
		}
	}
	return bound
}

func (t *seating) limitsIn(b *branch, bin int) allowanceLimits {
	return allowanceLimits{taken: b.taken, reserved: b.reserved[bin], caps: b.caps[bin], violable: t.ViolateBudgets, minimised: b.minimised}
}

// choicesIn returns a bin's choices at the prices of a branch.
func (t *seating) choicesIn(b *branch, bin int) []evictionChoice {
	choices := t.bins[bin].choices()
	if t.need == 1 || !slices.ContainsFunc(choices, func(c evictionChoice) bool { return t.sharedUnitOf(&c) != nil }) {
		return choices
	}
	priced, limits := make([]evictionChoice, 0, len(choices)), t.limitsIn(b, bin)
	for i, choice := range choices {
		choice.shared = t.sharedUnitOf(&choices[i])
		switch {
		case choice.shared == nil:
		case b.keeps(choice.shared):
			continue
		case b.evicted[choice.shared]:
			priced = slices.DeleteFunc(priced, func(part evictionChoice) bool { return part.key == choice.key })
			choice.cost, choice.uses = cost{names: choice.cost.names}, nil
		default:
			choice.cost = choice.shared.shares[slices.Index(choice.shared.bins, bin)]
			// Violations are a cost, which every bin would count again.
			choice.uses = slices.DeleteFunc(slices.Clone(choice.uses), func(use allowanceUse) bool { return limits.mayExceed(use.allowance) })
		}
		priced = append(priced, choice)
	}
	return priced
}
