package ilp

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// rank turns a solution into a vector that sorts in the order of the problem.
func rank(p *Problem, x []int64) (r []int64) {
	for _, objective := range p.Objectives {
		r = append(r, dot(objective, x))
	}
	for _, value := range x {
		r = append(r, -value)
	}
	return r
}

func bruteForce(p *Problem, x []int64, best []int64) []int64 {
	if len(x) == len(p.Upper) {
		if p.Feasible(x) && (best == nil || slices.Compare(rank(p, x), rank(p, best)) < 0) {
			return slices.Clone(x)
		}
		return best
	}
	for value := range p.Upper[len(x)] + 1 {
		best = bruteForce(p, append(x, value), best)
	}
	return best
}

// randomProblem has many ties, and amounts where a single unit in 2^40 decides.
func randomProblem(random *rand.Rand) *Problem {
	n := 1 + random.IntN(8)
	vector := func(draw func() int64) (v []int64) {
		for range n {
			v = append(v, draw())
		}
		return v
	}
	p := &Problem{Upper: vector(func() int64 { return 1 + random.Int64N(3)*random.Int64N(2) })}
	for range 1 + random.IntN(3) {
		unit := int64(1) << (20 * random.IntN(3))
		amounts := vector(func() int64 { return random.Int64N(6) * unit })
		p.Rows = append(p.Rows, Row{amounts, random.Int64N(3*int64(n))*unit + random.Int64N(2)})
	}
	for range random.IntN(3) {
		p.Rows = append(p.Rows, Row{vector(func() int64 { return random.Int64N(4) - 2 }), -random.Int64N(5)})
	}
	for range 1 + random.IntN(3) {
		unit := int64(1) << (25 * random.IntN(2))
		p.Objectives = append(p.Objectives, vector(func() int64 { return random.Int64N(3)*unit + random.Int64N(2) }))
	}
	return p
}

func TestSolveAgreesWithBruteForce(t *testing.T) {
	random, solvable := rand.New(rand.NewPCG(1, 2)), 0
	for range 3000 {
		p, budget := randomProblem(random), Budget{Steps: 1e7}
		want := bruteForce(p, nil, nil)
		if got, proved := p.Solve(nil, &budget); !proved || !slices.Equal(got, want) {
			t.Fatalf("%+v: got %v (proved: %v), want %v", p, got, proved, want)
		}
		if want != nil {
			solvable++
		}
	}
	if solvable < 1000 {
		t.Errorf("only %d problems had a solution", solvable)
	}
}

func TestASpentBudgetProvesNothingAndLosesNothing(t *testing.T) {
	random, cutShort := rand.New(rand.NewPCG(3, 4)), 0
	for range 2000 {
		p, budget := randomProblem(random), Budget{Steps: int64(random.IntN(150))}
		if !p.Feasible(p.Upper) {
			continue
		}
		got, proved := p.Solve(p.Upper, &budget)
		if !p.Feasible(got) || slices.Compare(rank(p, got)[:len(p.Objectives)], rank(p, p.Upper)[:len(p.Objectives)]) > 0 {
			t.Fatalf("%+v: %v is not a solution as good as the start", p, got)
		}
		if !proved {
			cutShort++
		} else if want := bruteForce(p, nil, nil); !slices.Equal(got, want) {
			t.Fatalf("%+v: %v was called best, but %v is", p, got, want)
		}
	}
	if cutShort == 0 {
		t.Error("the budget never ran out")
	}
}

func TestStopEndsTheSearchWithoutAProof(t *testing.T) {
	// No even amounts add up to an odd one, which branching takes very long to show.
	p := &Problem{Upper: slices.Repeat([]int64{1}, 60), Objectives: [][]int64{make([]int64, 60)}}
	for i := range p.Upper {
		p.Objectives[0][i] = 2 * int64(1000+i*i)
	}
	p.Rows = []Row{{p.Objectives[0], 100_001}, atMost(p.Objectives[0], 100_001)}
	calls := 0
	budget := Budget{Steps: 1e7, Stop: func() bool {
		calls++
		return calls == 3
	}}
	if _, proved := p.Solve(nil, &budget); proved || calls != 3 {
		t.Errorf("proved: %v after %d calls of Stop; want no proof after 3", proved, calls)
	}
}
