package preemption

import (
	"cmp"
	"slices"

	"github.com/berth/berth/preemption/internal/ilp"
	"github.com/berth/berth/preemption/internal/knapsack"
)

// A seating finds the best victims for a number of like seats over many bins.
//
// If no victim matters to two bins, each bin has a best cost for 1, 2, 3… seats, and the best way to
// add those up is a knapsack. Say that 2 seats are needed. Node a has one for three pods of priority 0.
// Node b has one for three of priority 0, and two for those and three of priority 90. The knapsack takes one from each.
//
// Solving each of 5,000 bins would be slow, so the knapsack starts from lower bounds. Only the options
// that it takes are worked out further, and then it chooses again, until all that it takes are solved.
// Gangs and allowances do tie bins together. branch.go deals with those.

const (
	// maxSeats is the most that one seating is asked for, since the knapsack's table grows with it.
	maxSeats = 4096
	// maxTableWork and maxBoundWork limit the options of a seating. Beyond them it skips some numbers of seats, and proves nothing.
	maxTableWork = 40_000_000
	maxBoundWork = 4_000_000
	// seatingStepsPerStep scales [Options.Steps], which is meant for one target, to all seatings of a cycle.
	seatingStepsPerStep = 10
	// stepsToFindAny is how much longer a seating that has no solution yet goes on, once its steps are spent.
	stepsToFindAny = 30_000_000
	// stepsPerChoice is about what it costs to set a choice up, in the integer program's steps.
	stepsPerChoice = 40
)

// seating is one such problem, and the best solution so far.
type seating struct {
	*search
	plan *plan
	bins []*bin
	need int
	// stride is 1 if every number of seats is considered.
	stride int
	// binAt finds a bin by its target and node, and sharedUnits has nil for a unit that concerns one bin only.
	binAt       map[binKey]int
	sharedUnits map[groupKey]*sharedUnit

	// toBeat is the cost, with the plan's own victims, that a solution must be below. It may be nil.
	toBeat *cost
	best   seatingResult
	proved bool
}

// seatingResult is victims, and the seats that they make.
type seatingResult struct {
	units []evictionUnit
	taken []takenOption
}

// takenOption is an option that the knapsack takes, with the index of its bin.
type takenOption struct {
	bin int
	seatOption
}

// seat returns the best victims for a number of seats, if they do less harm than toBeat. The result has no
// seats if it finds none. proved says that nothing better exists.
func (s *search) seat(p *plan, bins []*bin, need int, toBeat *cost) (result seatingResult, proved bool) {
	t := &seating{search: s, plan: p, bins: bins, need: need, toBeat: toBeat, sharedUnits: map[groupKey]*sharedUnit{}, proved: true}
	root := &branch{options: make([][]seatOption, len(bins)), taken: s.budgetUses(p.units...)}
	t.startOptions(root)
	t.explore(root)
	return t.best, t.proved && t.stride == 1
}

// startOptions gives each bin its first lower bounds.
func (t *seating) startOptions(root *branch) {
	running, most := make([]evictables, len(t.bins)), make([]int, len(t.bins))
	var options, boundWork int
	for i, b := range t.bins {
		if t.stopped() {
			return
		}
		running[i] = t.runningAmong(b.running, anyPriority, evictables{})
		if b.hasHolds {
			running[i] = evictablesOf(t.choicesIn(root, i), b.target.Name(), b.nodeName())
		}
		most[i] = b.mostSeats(running[i], t.need)
		options, boundWork = options+most[i], boundWork+most[i]*len(running[i].list)
	}
	tableWork := min(options, t.need*t.need/2) * t.need
	t.stride = 1 + max(tableWork/maxTableWork, boundWork/maxBoundWork)
	t.seatingSteps += int64(boundWork / t.stride * 4)
	for i, b := range t.bins {
		if t.stopped() {
			return
		}
		root.options[i] = b.optionsFor(running[i], fromRunning, most[i], t.stride)
	}
}

func (t *seating) stepsLeft() int64 { return t.Steps*seatingStepsPerStep - t.seatingSteps }

// givesUp reports whether the seating must end, and if so notes that it has proved nothing.
func (t *seating) givesUp() bool {
	spent := t.stepsLeft() <= 0 && t.best.taken != nil || t.stepsLeft() < -stepsToFindAny || t.stopped()
	t.proved = t.proved && !spent
	return spent
}

// relax returns the best options of a branch as if its bins were independent, and a cost that no
// solution in the branch is below. It returns no options if none can beat the best so far.
func (t *seating) relax(b *branch) (taken []takenOption, bound cost) {
	for ahead := 0; !t.givesUp(); ahead = max(1, 2*ahead) {
		taken = t.choose(b, func(optionRef) bool { return true })
		bound = t.boundOf(b, taken)
		if taken == nil || t.toBeat != nil && bound.compareHarm(*t.toBeat) >= 0 {
			return nil, bound
		}
		open := slices.DeleteFunc(slices.Clone(taken), func(o takenOption) bool { return t.isSettled(b, o) })
		if len(open) == 0 {
			return taken, bound
		}
		if t.stepsLeft() <= 0 {
			if known := t.choose(b, func(ref optionRef) bool { return t.isSettled(b, ref.taken()) }); known != nil {
				t.proved = false
				return known, bound
			}
		}
		for _, o := range append(open, t.runnersUp(b, open, ahead/2)...) {
			t.refine(b, o)
		}
	}
	return nil, bound
}

// runnersUp returns, for each open option, a number of the next best with as many seats. Where bounds are
// poor, working out more of those with each round keeps the rounds few.
func (t *seating) runnersUp(b *branch, open []takenOption, each int) (more []takenOption) {
	if each == 0 {
		return nil
	}
	places := make([]int, t.need+1)
	for _, o := range open {
		places[o.seats] += each
	}
	for _, ref := range t.cheapest(b, places, func(ref optionRef) bool { return !t.isSettled(b, ref.taken()) }) {
		more = append(more, ref.taken())
	}
	return more
}

// optionRef is an option of a bin, without a copy of it.
type optionRef struct {
	bin    int
	option *seatOption
}

func (r optionRef) taken() takenOption { return takenOption{r.bin, *r.option} }

func (r optionRef) compare(o optionRef) int {
	if order := r.option.cost.compare(o.option.cost); order != 0 {
		return order
	}
	return cmp.Compare(r.bin, o.bin)
}

// cheapest returns the cheapest usable options of each number of seats, as many as that has places.
func (t *seating) cheapest(b *branch, places []int, usable func(optionRef) bool) []optionRef {
	// Sorting all would be slow. A list is cut back whenever it has doubled, and its last is then the one to beat.
	lists, last := make([][]optionRef, len(places)), make([]optionRef, len(places))
	cutBack := func(seats int) {
		slices.SortFunc(lists[seats], optionRef.compare)
		lists[seats] = lists[seats][:min(len(lists[seats]), places[seats])]
	}
	for i, options := range b.options {
		for j := range options {
			ref, seats := optionRef{i, &options[j]}, options[j].seats
			if places[seats] == 0 || last[seats].option != nil && ref.compare(last[seats]) > 0 || !usable(ref) {
				continue
			}
			lists[seats] = append(lists[seats], ref)
			t.seatingSteps += 10
			if len(lists[seats]) == 2*places[seats] {
				cutBack(seats)
				last[seats] = lists[seats][places[seats]-1]
			}
		}
		t.seatingSteps += int64(1 + 2*len(options))
	}
	for seats := range lists {
		cutBack(seats)
	}
	return slices.Concat(lists...)
}

// choose solves the knapsack over the usable options, or returns nil if they have too few seats.
//
// Beside an option of k seats, a solution needs at most need−k other bins. So one of the need−k+1 cheapest
// such options is always free to take its place, and the rest can be left out.
func (t *seating) choose(b *branch, usable func(optionRef) bool) (taken []takenOption) {
	places := make([]int, t.need+1)
	for seats := range places {
		places[seats] = t.need - seats + 1
	}
	refs := t.cheapest(b, places, usable)
	slices.SortStableFunc(refs, func(x, y optionRef) int { return cmp.Compare(x.bin, y.bin) })
	var all cost
	for _, ref := range refs {
		all.add(ref.option.cost, 1)
	}
	var bins [][]knapsack.Option
	var starts []int // of each bin's options in refs
	for i, ref := range refs {
		if i == 0 || refs[i-1].bin != ref.bin {
			bins, starts = append(bins, nil), append(starts, i)
		}
		bins[len(bins)-1] = append(bins[len(bins)-1], knapsack.Option{Seats: ref.option.seats, Cost: ref.option.cost.vector(all.byPriority)})
	}
	t.seatingSteps += int64(len(refs) * (20 + t.need/4))
	for i, index := range knapsack.Solve(bins, t.need, t.stopped) {
		if index != knapsack.None {
			taken = append(taken, refs[starts[i]+index].taken())
		}
	}
	return taken
}

// isSettled reports whether an option's victims are known, and cost what they did, under a branch's limits.
// A branch only ever takes freedom away, so they are then still the best.
func (t *seating) isSettled(b *branch, o takenOption) bool {
	if o.stage != solved || slices.ContainsFunc(o.picks, func(p pick) bool { return b.keeps(p.shared) }) {
		return false
	}
	excess, permitted := t.limitsIn(b, o.bin).excessOf(o.picks)
	return permitted && excess == o.cost.violations
}

// refine works an option out one step further, or two if the first does not raise its cost.
func (t *seating) refine(b *branch, o takenOption) {
	if o.stage == fromRunning && indexOfSeats(b.options[o.bin], o.seats) >= 0 {
		t.tighten(b, o.bin)
	}
	i := indexOfSeats(b.options[o.bin], o.seats)
	if i < 0 || t.stopped() || b.options[o.bin][i].cost.compareHarm(o.cost) > 0 || t.isSettled(b, takenOption{o.bin, b.options[o.bin][i]}) {
		return
	}
	options := slices.Clone(b.options[o.bin])
	if option, possible := t.solveOption(b, o.bin, o.seats); possible {
		options[i] = option
	} else {
		options = options[:i] // More seats cannot be had either.
	}
	b.options[o.bin] = options
}

func indexOfSeats(options []seatOption, seats int) int {
	return slices.IndexFunc(options, func(o seatOption) bool { return o.seats == seats })
}

// tighten raises the bounds of a bin's options from its choices, unless that has been done.
func (t *seating) tighten(b *branch, i int) {
	known := b.options[i]
	if !slices.ContainsFunc(known, func(o seatOption) bool { return o.stage == fromRunning }) {
		return
	}
	options := t.boundsFromChoices(b, i, known[len(known)-1].seats)
	for j, o := range options {
		if at := indexOfSeats(known, o.seats); at >= 0 && known[at].cost.compareHarm(o.cost) > 0 {
			options[j].cost = known[at].cost
		}
	}
	b.options[i] = options
}

// boundsFromChoices returns a bin's options, of at most so many seats, with lower bounds from its choices.
func (t *seating) boundsFromChoices(b *branch, i, most int) []seatOption {
	in, choices := t.bins[i], t.choicesIn(b, i)
	e := evictablesOf(choices, in.target.Name(), in.nodeName())
	options := in.optionsFor(e, fromChoices, in.mostSeats(e, most), t.stride)
	t.seatingSteps += int64(len(choices) * (stepsPerChoice + 4*len(options)))
	return options
}

// solveOption finds the best victims for a number of seats in one bin.
func (t *seating) solveOption(b *branch, i, seats int) (option seatOption, possible bool) {
	option = seatOption{seats: seats, stage: solved}
	in, choices, limits := t.bins[i], t.choicesIn(b, i), t.limitsIn(b, i)
	needs := in.needs(seats)
	if len(needs) == 0 {
		return option, true
	}
	t.seatingSteps += int64(len(choices)*stepsPerChoice + 500)
	problem := t.newProblem(in.target, choices, needs, nil, limits)
	if problem == nil {
		return option, false
	}
	allowed := min(t.Steps, max(0, t.stepsLeft()))
	steps := ilp.Budget{Steps: allowed, Stop: t.stopped}
	picks, proved := t.solve(problem, &steps)
	t.seatingSteps += max(0, allowed-steps.Steps)
	t.proved = t.proved && proved
	option.picks = picks
	for _, p := range picks {
		option.cost.add(p.cost, p.count)
		option.cost.names = append(option.cost.names, p.cost.names...)
	}
	option.cost.sortNames()
	option.cost.violations, _ = limits.excessOf(picks)
	return option, len(picks) > 0
}
