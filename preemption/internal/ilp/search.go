package ilp

import (
	"math"
	"slices"
)

const integralTolerance = 1e-6

// search is one branch and bound. It works on the variables that are not fixed
// and the rows that can still bind, with each variable shifted to start at 0.
type search struct {
	solver *solver
	// columns maps the search's variables to the problem's, whose lower bounds are origin.
	columns []int
	origin  []int64
	root    box
	rows    []Row
	cost    []int64
	// limit is the most that a solution may cost.
	limit   int64
	relaxed *simplex

	firstWillDo, found bool
}

func newSearch(s *solver, within box, objective []int64, limit int64) *search {
	s.budget.spend(len(objective))
	r := &search{solver: s, origin: slices.Clone(within.low), limit: limit - dot(objective, within.low)}
	for j := range within.low {
		if width := within.high[j] - within.low[j]; width > 0 {
			r.columns, r.root.high = append(r.columns, j), append(r.root.high, width)
		}
	}
	r.root.low, r.cost = make([]int64, len(r.columns)), r.restrict(objective)
	for _, row := range s.rows {
		if least, _ := row.span(within); least < row.Bound {
			r.rows = append(r.rows, Row{r.restrict(row.Coefficients), row.Bound - dot(row.Coefficients, within.low)})
		}
	}
	r.relaxed = newSimplex(r.rows, r.cost)
	return r
}

func (r *search) restrict(coefficients []int64) []int64 {
	kept := make([]int64, len(r.columns))
	for i, j := range r.columns {
		kept[i] = coefficients[j]
	}
	return kept
}

// narrow tightens the problem's box as far as the relaxation alone shows.
func (r *search) narrow(within box) {
	if b := r.root.clone(); r.relaxed.narrow(b, r.limit, r.solver.budget) {
		for i, j := range r.columns {
			within.low[j], within.high[j] = r.origin[j]+b.low[i], r.origin[j]+b.high[i]
		}
	}
}

// branch explores a box, which it consumes.
func (r *search) branch(b box) {
	for (!r.found || !r.firstWillDo) && r.relaxed.narrow(b, r.limit, r.solver.budget) {
		j, value := r.fractional(b)
		if j < 0 {
			if r.accept(b) {
				continue
			}
			// The relaxation is off by a rounding error, so split anywhere.
			j = firstOpen(b)
			if j < 0 {
				return
			}
			value = b.low[j] + (b.high[j]-b.low[j])/2
		}
		more := b.clone()
		if r.raise(more, j, value+1) {
			r.branch(more)
		}
		if !r.lower(b, j, value) {
			return
		}
	}
}

// fractional returns the variable of the relaxed solution that is furthest from an integer, and its floor.
func (r *search) fractional(b box) (column int, floor int64) {
	column, furthest := -1, integralTolerance
	for j, x := range r.relaxed.x[:len(r.columns)] {
		if distance := math.Abs(x - math.Round(x)); distance > furthest && x > float64(b.low[j]) && x < float64(b.high[j]) {
			column, floor, furthest = j, int64(x), distance
		}
	}
	return column, floor
}

func firstOpen(b box) int {
	for j := range b.low {
		if b.low[j] < b.high[j] {
			return j
		}
	}
	return -1
}

// accept keeps the rounded relaxed solution, if it is one.
func (r *search) accept(b box) bool {
	x := make([]int64, len(r.columns))
	for j := range x {
		x[j] = min(max(int64(math.Round(r.relaxed.x[j])), b.low[j]), b.high[j])
	}
	cost := dot(r.cost, x)
	if cost > r.limit || !satisfies(r.rows, x) {
		return false
	}
	r.solver.best, r.limit, r.found = slices.Clone(r.origin), cost-1, true
	for i, j := range r.columns {
		r.solver.best[j] += x[i]
	}
	return true
}

// raise demands at least value of a variable. Some best solution uses a variable
// only once all that dominate it are used up, so those are demanded too.
func (r *search) raise(b box, j int, value int64) (possible bool) {
	b.low[j] = value
	for i := range b.low {
		if r.dominates(i, j) {
			if b.high[i] < r.root.high[i] {
				return false
			}
			b.low[i] = b.high[i]
		}
	}
	return true
}

// lower allows at most value of a variable, and so none of those that it dominates.
func (r *search) lower(b box, j int, value int64) (possible bool) {
	b.high[j] = value
	for i := range b.low {
		if r.dominates(j, i) {
			if b.low[i] > 0 {
				return false
			}
			b.high[i] = 0
		}
	}
	return true
}

// dominates reports whether a unit of i can always stand in for a unit of j. Of twins, the first does.
func (r *search) dominates(i, j int) bool {
	if r.cost[i] > r.cost[j] {
		return false
	}
	better := i < j || r.cost[i] < r.cost[j]
	for _, row := range r.rows {
		if row.Coefficients[i] < row.Coefficients[j] {
			return false
		}
		better = better || row.Coefficients[i] > row.Coefficients[j]
	}
	return better
}
