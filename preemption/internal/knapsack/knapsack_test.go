package knapsack

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func sum(a, b []int64) []int64 { return []int64{a[0] + b[0], a[1] + b[1]} }

// leastCost tries every way to pick. It returns nil if none has enough seats.
func leastCost(bins [][]Option, need int) []int64 {
	if need <= 0 {
		return []int64{0, 0}
	}
	if len(bins) == 0 {
		return nil
	}
	least := leastCost(bins[1:], need)
	for _, option := range bins[0] {
		rest := leastCost(bins[1:], need-option.Seats)
		if rest != nil && (least == nil || slices.Compare(sum(rest, option.Cost), least) < 0) {
			least = sum(rest, option.Cost)
		}
	}
	return least
}

func TestSolveAgreesWithTryingEverything(t *testing.T) {
	solved := 0
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 1))
		bins, need := make([][]Option, random.IntN(6)), 1+random.IntN(9)
		for i := range bins {
			for range random.IntN(4) {
				bins[i] = append(bins[i], Option{1 + random.IntN(4), []int64{random.Int64N(3), random.Int64N(9)}})
			}
		}
		picks, want := Solve(bins, need, func() bool { return false }), leastCost(bins, need)
		seats, cost := 0, []int64{0, 0}
		for i, pick := range picks {
			if pick != None {
				seats, cost = seats+bins[i][pick].Seats, sum(cost, bins[i][pick].Cost)
			}
		}
		if (picks == nil) != (want == nil) || picks != nil && (seats < need || !slices.Equal(cost, want)) {
			t.Fatalf("seed %d: %v gives %d of %d seats for %v, want %v", seed, picks, seats, need, cost, want)
		}
		solved += min(1, len(picks))
	}
	if solved < 500 || solved > 1500 {
		t.Errorf("%d of the problems have a solution, so one outcome is hardly tested", solved)
	}
}
