package ilp

import (
	"cmp"
	"math"
	"slices"
)

const (
	tolerance = 1e-9
	// safety is the relative margin on a bound, some thousand times the rounding error.
	safety = 1e-12
	// maxPivots ends a relaxation that cycles. Its bound is valid all the same.
	maxPivots = 60
	// refreshAfter bounds the drift of the tableau.
	refreshAfter = 500
)

// simplex is a dense dual simplex for: minimise c·x, with A·x − s = b, s ≥ 0 and
// x in a box. Since x is boxed, a basis stays dual feasible whatever the box, so
// one tableau serves the whole search tree.
type simplex struct {
	a         [][]float64 // each row scaled to a largest coefficient of 1
	b, c      []float64
	costScale float64

	tableau [][]float64 // per row: the variables, the slacks, the right-hand side
	reduced []float64
	basis   []int
	isBasic []bool
	atHigh  []bool
	pivots  int
	// x is the last solution: the variables, then the slacks.
	x []float64

	breakpoints []breakpoint
	prices      []float64
}

type breakpoint struct {
	column      int
	ratio, rate float64
}

func newSimplex(rows []Row, cost []int64) *simplex {
	s := &simplex{prices: make([]float64, len(cost))}
	s.c, s.costScale = scaled(cost)
	width := len(cost) + len(rows)
	for _, row := range rows {
		a, scale := scaled(row.Coefficients)
		s.a, s.b = append(s.a, a), append(s.b, float64(row.Bound)/scale)
		s.tableau = append(s.tableau, make([]float64, width+1))
	}
	s.reduced, s.x = make([]float64, width), make([]float64, width)
	s.basis, s.isBasic, s.atHigh = make([]int, len(rows)), make([]bool, width), make([]bool, width)
	s.reset()
	return s
}

func scaled(values []int64) (result []float64, scale float64) {
	result, scale = make([]float64, len(values)), 1
	for _, v := range values {
		scale = max(scale, math.Abs(float64(v)))
	}
	for j, v := range values {
		result[j] = float64(v) / scale
	}
	return result, scale
}

// reset returns to the basis of slacks.
func (s *simplex) reset() {
	n := len(s.c)
	clear(s.reduced)
	clear(s.isBasic)
	clear(s.atHigh)
	copy(s.reduced, s.c)
	for i, row := range s.tableau {
		clear(row)
		for j, a := range s.a[i] {
			row[j] = -a
		}
		row[n+i], row[len(row)-1] = 1, -s.b[i]
		s.basis[i], s.isBasic[n+i] = n+i, true
	}
	s.pivots = 0
}

// narrow solves the relaxation within a box, and shrinks the box to what can cost
// at most limit. It reports false if nothing can, or the budget is spent.
func (s *simplex) narrow(b box, limit int64, budget *Budget) bool {
	if s.pivots > refreshAfter {
		s.reset()
	}
	n := len(s.c)
	for range maxPivots {
		if !budget.spend((n + len(s.b)) * (1 + len(s.b)/8)) {
			return false
		}
		row, excess := s.locate(b)
		if row < 0 {
			break
		}
		column := s.entering(b, row, excess)
		if column < 0 {
			if s.bound(b, s.tableau[row][n:], -math.Copysign(1, excess), 0) > 0 {
				return false
			}
			break
		}
		s.atHigh[s.basis[row]] = excess > 0
		s.pivot(row, column)
	}

	slack := float64(limit)/s.costScale*(1+safety) - s.bound(b, s.reduced[n:], 1, 1)
	if limit < 0 || slack < 0 {
		return false
	}
	for j, price := range s.prices {
		if reach := slack / math.Abs(price) * (1 + tolerance); reach < float64(b.high[j]-b.low[j]) {
			if price > 0 {
				b.high[j] = b.low[j] + int64(reach)
			} else {
				b.low[j] = b.high[j] - int64(reach)
			}
		}
	}
	return true
}

// bound returns a lower bound on weight × c·x over the solutions in a box. By weak
// duality it holds for any multipliers; with weight 0, above 0 means no solution.
// It leaves each variable's reduced cost in s.prices.
func (s *simplex) bound(b box, multipliers []float64, sign, weight float64) float64 {
	var sum, magnitude float64
	for j, c := range s.c {
		s.prices[j] = weight * c
		magnitude += s.prices[j] * float64(b.high[j])
	}
	for i, row := range s.a {
		y := sign * multipliers[i]
		if y <= 0 || math.IsNaN(y) {
			continue
		}
		sum, magnitude = sum+y*s.b[i], magnitude+y*math.Abs(s.b[i])
		for j, a := range row {
			s.prices[j] -= y * a
			magnitude += y * math.Abs(a) * float64(b.high[j])
		}
	}
	for j, price := range s.prices {
		sum += min(price*float64(b.low[j]), price*float64(b.high[j]))
	}
	return sum - safety*magnitude
}

func (s *simplex) limits(b box, j int) (low, high float64) {
	if j >= len(s.c) {
		return 0, math.Inf(1)
	}
	return float64(b.low[j]), float64(b.high[j])
}

// locate computes the basis's solution. It returns the row whose variable lies
// furthest outside its limits, and by how much, or −1.
func (s *simplex) locate(b box) (worst int, excess float64) {
	clear(s.x)
	for j := range s.c {
		if math.Abs(s.reduced[j]) > tolerance {
			s.atHigh[j] = s.reduced[j] < 0
		}
		switch {
		case s.isBasic[j]:
		case s.atHigh[j]:
			s.x[j] = float64(b.high[j])
		default:
			s.x[j] = float64(b.low[j])
		}
	}
	worst = -1
	for i, row := range s.tableau {
		value := row[len(row)-1]
		for j := range s.c {
			value -= row[j] * s.x[j] // 0 for the other rows' variables, and so far for this one's
		}
		s.x[s.basis[i]] = value
		low, high := s.limits(b, s.basis[i])
		if outside := value - min(max(value, low), high); math.Abs(outside) > max(tolerance, math.Abs(excess)) {
			worst, excess = i, outside
		}
	}
	return worst, excess
}

// entering picks the variable that repairs a row, or −1. Cheaper ones that cannot
// repair it alone are flipped to their other limit on the way.
func (s *simplex) entering(b box, row int, excess float64) int {
	s.breakpoints = s.breakpoints[:0]
	for j, t := range s.tableau[row][:len(s.x)] {
		rate := t * math.Copysign(1, excess)
		if s.atHigh[j] {
			rate = -rate
		}
		if low, high := s.limits(b, j); rate > tolerance && !s.isBasic[j] && low < high {
			s.breakpoints = append(s.breakpoints, breakpoint{j, math.Abs(s.reduced[j]) / rate, rate})
		}
	}
	slices.SortFunc(s.breakpoints, func(p, q breakpoint) int {
		return cmp.Or(cmp.Compare(p.ratio, q.ratio), cmp.Compare(q.rate, p.rate), p.column-q.column)
	})
	left := math.Abs(excess)
	for k, p := range s.breakpoints {
		low, high := s.limits(b, p.column)
		left -= p.rate * (high - low)
		if left <= tolerance {
			for _, passed := range s.breakpoints[:k] {
				s.atHigh[passed.column] = !s.atHigh[passed.column]
			}
			return p.column
		}
	}
	return -1
}

func (s *simplex) pivot(row, column int) {
	lead := s.tableau[row]
	divisor := lead[column]
	for j := range lead {
		lead[j] /= divisor
	}
	eliminate := func(other []float64) {
		if factor := other[column]; factor != 0 {
			for j := range other {
				other[j] -= factor * lead[j]
			}
		}
	}
	for i, other := range s.tableau {
		if i != row {
			eliminate(other)
		}
	}
	eliminate(s.reduced)
	s.isBasic[s.basis[row]], s.isBasic[column], s.basis[row] = false, true, column
	s.pivots++
}
