// Package knapsack solves the multiple-choice knapsack: it takes at most one option from each
// bin, so that their seats add up to enough, at the least cost.
package knapsack

import "slices"

// None is the pick of a bin from which no option is taken.
const None = -1

// Option is a number of seats, at least one, and what they cost. Costs are added element by
// element, and compared in order. All have the same length.
type Option struct {
	Seats int
	Cost  []int64
}

// Solve returns the index of the option to take from each bin, or nil if all together have too few
// seats. Among equal costs, earlier bins are used. It also returns nil once stop returns true.
//
// Say that 2 seats are needed. Bin a has one for 3, and bin b has one for 4 and two for 6. After a, the
// cheapest ways to 0, 1 and 2 seats cost 0, 3 and nothing finite. With b they cost 0, 3 and the less of 3+4 and 0+6.
func Solve(bins [][]Option, need int, stop func() bool) []int {
	// cheapest[n] is the least cost of n seats or more from the bins so far, up to the most that they have.
	var cheapest [][]int64
	// taken[i][n] is the option of bin i that gave cheapest[n], once bin i had been looked at.
	taken := make([][]int32, len(bins))
	for i, options := range bins {
		if stop() {
			return nil
		}
		if len(options) == 0 {
			continue
		}
		if cheapest == nil {
			cheapest = [][]int64{make([]int64, len(options[0].Cost))}
		}
		cheapest, taken[i] = extend(cheapest, options, need)
	}
	if len(cheapest) <= need {
		return nil
	}
	picks := slices.Repeat([]int{None}, len(bins))
	for i, seats := len(bins)-1, need; seats > 0; i-- {
		if taken[i] != nil && taken[i][seats] != None {
			picks[i] = int(taken[i][seats])
			seats -= bins[i][picks[i]].Seats
		}
	}
	return picks
}

// extend takes in one more bin. It goes from the most seats down, so that no cost builds on one that has this bin already.
func extend(cheapest [][]int64, options []Option, need int) (extended [][]int64, taken []int32) {
	had := len(cheapest) - 1
	largest := slices.MaxFunc(options, func(a, b Option) int { return a.Seats - b.Seats })
	cheapest = append(cheapest, make([][]int64, min(need-had, largest.Seats))...)
	taken = slices.Repeat([]int32{None}, len(cheapest))
	for seats := len(cheapest) - 1; seats > 0; seats-- {
		for i, option := range options {
			rest := max(0, seats-option.Seats)
			if rest > had || cheapest[seats] != nil && !sumIsLess(cheapest[rest], option.Cost, cheapest[seats]) {
				continue
			}
			if cheapest[seats] == nil {
				cheapest[seats] = make([]int64, len(option.Cost))
			}
			for j, amount := range option.Cost {
				cheapest[seats][j] = cheapest[rest][j] + amount
			}
			taken[seats] = int32(i)
		}
	}
	return cheapest, taken
}

func sumIsLess(a, b, than []int64) bool {
	for i, limit := range than {
		if sum := a[i] + b[i]; sum != limit {
			return sum < limit
		}
	}
	return false
}
