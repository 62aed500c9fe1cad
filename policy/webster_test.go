package policy

import (
	"math/big"
	"testing"

	"pgregory.net/rapid"
)

// oneByOne is Webster's method as it is defined, in exact arithmetic.
func oneByOne(targets []weightedTarget, replicas int32, reversed bool) []int32 {
	won := make([]int32, len(targets))
	quotient := func(i int) *big.Rat { return big.NewRat(targets[i].weight, 2*int64(won[i])+1) }
	for range replicas {
		best := -1
		for i := range targets {
			if won[i] == targets[i].limit {
				continue
			}
			if best < 0 {
				best = i
			} else if c := quotient(i).Cmp(quotient(best)); c > 0 || c == 0 && (won[i] < won[best] || won[i] == won[best] && reversed) {
				best = i
			}
		}
		if best >= 0 {
			won[best]++
		}
	}
	return won
}

func givenTo(targets []weightedTarget) []int32 {
	won := make([]int32, len(targets))
	for _, p := range targets {
		won[p.index] = p.given
	}
	return won
}

func TestApportionAgreesWithOneByOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		targets := make([]weightedTarget, rapid.IntRange(0, 7).Draw(t, "targets"))
		for i := range targets {
			targets[i] = weightedTarget{
				targetOption: &targetOption{index: int32(i)},
				weight:       rapid.OneOf(rapid.Int64Range(1, 9), rapid.Int64Range(1, 1<<31)).Draw(t, "weight"),
				limit:        rapid.Int32Range(1, 60).Draw(t, "most"),
			}
		}
		replicas, reversed := rapid.Int32Range(0, 120).Draw(t, "replicas"), rapid.Bool().Draw(t, "reversed")
		want := oneByOne(targets, replicas, reversed)
		apportion(targets, replicas, reversed)
		wantEqual(t, givenTo(targets), want)
	})
}

func TestApportionTakesTheLargestCounts(t *testing.T) {
	const most = 1<<31 - 1
	targets := []weightedTarget{{&targetOption{index: 0}, 1 << 62, 0, 7}, {&targetOption{index: 1}, 1, 0, most}, {&targetOption{index: 2}, 3, 0, most}}
	apportion(targets, most, false)
	wantEqual(t, givenTo(targets), []int32{7, (most - 7) / 4, (most - 7) / 4 * 3})
}
