// Package ilp solves small integer programs with ranked objectives, by branch and bound.
//
// Floating point only steers the search and proposes bounds. Every solution is
// checked in integers, and every bound against a margin far above rounding error,
// so a proof of optimality does not depend on the simplex being accurate.
package ilp

import (
	"math"
	"math/bits"
	"slices"
)

// Problem asks for integers 0 ≤ x ≤ Upper that satisfy every row.
//
// The best solution minimises each objective in turn. Among equals, it has the
// most of the first variable, then of the second, and so on.
type Problem struct {
	Upper []int64
	Rows  []Row
	// Objectives have no negative coefficient. There is at least one.
	Objectives [][]int64
}

// Row is the constraint Coefficients · x ≥ Bound. Sums saturate, so a row whose
// terms could overflow must not mix signs.
type Row struct {
	Coefficients []int64
	Bound        int64
}

// Budget counts the steps that are left. A step is one look at one variable.
type Budget struct {
	Steps int64
	// Stop, unless it is nil, is asked every few thousand steps. If it returns true, no steps are left.
	Stop func() bool

	sinceStop int
}

// stopInterval is how many steps lie between two calls of [Budget.Stop].
const stopInterval = 4096

// spend takes steps from the budget, and reports whether it had them.
func (b *Budget) spend(steps int) bool {
	b.Steps -= int64(steps)
	b.sinceStop += steps
	if b.sinceStop >= stopInterval && b.Stop != nil {
		b.sinceStop = 0
		if b.Stop() {
			b.Steps = -1
		}
	}
	return !b.overdrawn()
}

func (b *Budget) overdrawn() bool { return b.Steps < 0 }

// Feasible reports whether x satisfies every row.
func (p *Problem) Feasible(x []int64) bool { return satisfies(p.Rows, x) }

// Deficit returns by how much x falls short of the row.
func (r Row) Deficit(x []int64) int64 { return max(0, r.Bound-dot(r.Coefficients, x)) }

// Shed sets variables of x to 0, in the given order, wherever the rows still hold.
// The rows have no negative coefficient.
func (p *Problem) Shed(x []int64, order []int) {
	surplus := make([]int64, len(p.Rows))
	for i, row := range p.Rows {
		surplus[i] = dot(row.Coefficients, x) - row.Bound
	}
variables:
	for _, j := range order {
		for i, row := range p.Rows {
			if addProduct(0, row.Coefficients[j], x[j]) > surplus[i] {
				continue variables
			}
		}
		for i, row := range p.Rows {
			surplus[i] -= row.Coefficients[j] * x[j]
		}
		x[j] = 0
	}
}

// Solve improves on start, which is a solution or nil. It returns the best
// solution found, or nil, and whether there is provably no better one.
func (p *Problem) Solve(start []int64, budget *Budget) (best []int64, proved bool) {
	s := &solver{rows: slices.Clone(p.Rows), box: box{make([]int64, len(p.Upper)), slices.Clone(p.Upper)}, best: start, budget: budget}
	for _, objective := range p.Objectives {
		limit := int64(math.MaxInt64)
		if s.best != nil {
			limit = dot(objective, s.best) - 1
		}
		s.search(s.box, objective, limit, false)
		if s.best == nil || budget.overdrawn() {
			return s.best, !budget.overdrawn()
		}
		s.rows = append(s.rows, atMost(objective, dot(objective, s.best)))
		s.propagate()
	}
	s.breakTies(p.Objectives[len(p.Objectives)-1])
	return s.best, !budget.overdrawn()
}

type solver struct {
	rows   []Row
	box    box
	best   []int64
	budget *Budget
}

// box bounds each variable.
type box struct{ low, high []int64 }

func (b box) clone() box { return box{slices.Clone(b.low), slices.Clone(b.high)} }

// breakTies raises each variable in turn as far as the optimum allows.
func (s *solver) breakTies(objective []int64) {
	optimum := dot(objective, s.best)
	newSearch(s, s.box, objective, optimum).narrow(s.box)
	for i := range s.best {
		if s.budget.overdrawn() {
			return
		}
		for s.best[i] < s.box.high[i] && !s.budget.overdrawn() {
			trial := s.box.clone()
			trial.low[i] = s.best[i] + (s.box.high[i]-s.best[i]+1)/2
			if !s.search(trial, objective, optimum, true) {
				s.box.high[i] = trial.low[i] - 1
			}
		}
		if s.best[i] > s.box.low[i] {
			s.box.low[i] = s.best[i]
			s.propagate()
		}
	}
}

// search looks within a box for solutions that cost at most limit, and reports whether it found one.
func (s *solver) search(within box, objective []int64, limit int64, firstWillDo bool) bool {
	if dot(objective, within.low) > limit {
		return false
	}
	search := newSearch(s, within, objective, limit)
	search.firstWillDo = firstWillDo
	search.branch(search.root.clone())
	return search.found
}

// propagate lowers the upper bounds that a row cannot afford.
func (s *solver) propagate() {
	s.budget.spend(len(s.best))
	for _, row := range s.rows {
		_, most := row.span(s.box)
		for j, c := range row.Coefficients {
			if c < 0 {
				s.box.high[j] = min(s.box.high[j], s.box.low[j]+(most-row.Bound)/-c)
			}
		}
	}
}

// span returns the least and the most that a row can add up to within a box.
func (r Row) span(b box) (least, most int64) {
	for j, c := range r.Coefficients {
		low, high := b.low[j], b.high[j]
		if c < 0 {
			low, high = high, low
		}
		least, most = addProduct(least, c, low), addProduct(most, c, high)
	}
	return least, most
}

func atMost(coefficients []int64, limit int64) Row {
	row := Row{make([]int64, len(coefficients)), -limit}
	for j, c := range coefficients {
		row.Coefficients[j] = -c
	}
	return row
}

func satisfies(rows []Row, x []int64) bool {
	return !slices.ContainsFunc(rows, func(r Row) bool { return dot(r.Coefficients, x) < r.Bound })
}

func dot(coefficients, x []int64) (sum int64) {
	for j, c := range coefficients {
		sum = addProduct(sum, c, x[j])
	}
	return sum
}

// addProduct returns sum + c × x for x ≥ 0, saturating at ±2^62.
func addProduct(sum, c, x int64) int64 {
	const limit = 1 << 62
	high, low := bits.Mul64(uint64(max(c, -c)), uint64(x))
	product := int64(limit)
	if high == 0 && low < limit {
		product = int64(low)
	}
	if c < 0 {
		return max(sum, product-limit) - product
	}
	return min(sum, limit-product) + product
}
