package preemption

import (
	"maps"
	"math"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/preemption/internal/ilp"
)

// maxEffort bounds the greedy parts of a search, in workloads looked at, as Steps bounds the exact ones.
const maxEffort = 20_000_000

// search is one cycle's look for victims.
type search struct {
	Options
	cycle *policy.Cycle
	// candidates are those where nothing is in the way that evictions cannot change.
	candidates []*policy.Candidate
	leaving
	gangHomes func() map[groupKey][]string
	spent     func() map[fleet.BudgetID]int32

	// rechecks is set if the filters are asked about every plan, and not only about the result.
	rechecks          bool
	curedByDepartures []*policy.Candidate
	// neededByFilter are the groups without which a filter rejects their target.
	neededByFilter map[groupKey]bool
	// filterErr is the fault of a filter that was asked again. It stops the search.
	filterErr error

	steps  ilp.Budget
	effort int64
	// ceiling is the highest priority that is taken.
	ceiling int32
	// unproved is set once any part of the search has not been exact.
	unproved  bool
	obstacles obstacles
	retryAt   time.Time
}

// obstacles are the protections that the search ran into.
type obstacles uint8

const (
	optedOut obstacles = 1 << iota
	tooYoung
	overBudget
)

func newSearch(c *policy.Cycle, options Options, rechecks bool) *search {
	s := &search{
		Options: options, cycle: c, steps: ilp.Budget{Steps: options.Steps}, ceiling: math.MaxInt32,
		rechecks: rechecks, neededByFilter: map[groupKey]bool{},
		gangHomes: sync.OnceValue(func() map[groupKey][]string { return findGangs(c) }),
		spent:     sync.OnceValue(c.Snapshot.Spent),
	}
	s.steps.Stop = s.stopped
	for i := range c.Candidates {
		candidate := &c.Candidates[i]
		rejection, rejected := candidate.Rejection()
		switch {
		case !rejected, rejection.AboutRoom() && rejection.Resolvable:
			s.candidates = append(s.candidates, candidate)
		case needsCure(candidate) && c.Workload.Replicas > 0:
			s.candidates, s.rechecks = append(s.candidates, candidate), true
		}
	}
	s.assumeLeaving()
	if s.rechecks {
		s.findCuredByDepartures()
	}
	return s
}

// stopped passes a checkpoint, and reports whether the cycle was stopped. Every loop that
// can run long asks it, and leaves with whatever it has: PostFilter discards the result.
func (s *search) stopped() bool { return s.filterErr != nil || s.cycle.Checkpoint() != nil }

func (s *search) exhausted() bool { return s.stopped() || s.effort > maxEffort }

func (s *search) refusal() string {
	if s.exhausted() {
		return "the search for victims reached its limit"
	}
	var kept []string
	for bit, text := range []string{"have opted out", "are within their minimum runtime", "are limited by a disruption budget"} {
		if s.obstacles&(1<<bit) != 0 {
			kept = append(kept, text)
		}
	}
	if len(kept) == 0 {
		return "evicting workloads of lower priority would not be enough"
	}
	return "evicting workloads of lower priority would not be enough, since some " + strings.Join(kept, " or ")
}

// place divides the workload's replicas over the room that a plan leaves.
func (s *search) place(p *plan) policy.Placement {
	if p.only != nil {
		if s.room(p, p.only).Total() < s.cycle.Workload.Replicas || s.rechecks && !s.passesFilters(p, p.only) {
			return policy.Placement{Refusal: "no room"}
		}
		return policy.Placement{Assignments: []fleet.Assignment{{Target: p.only.Target.Name(), Replicas: s.cycle.Workload.Replicas}}}
	}
	rooms := maps.Clone(s.baseRooms)
	maps.Copy(rooms, p.rooms)
	if s.rechecks {
		return s.placeRechecked(p, rooms)
	}
	s.effort += int64(len(s.cycle.Candidates))
	return s.cycle.PlaceWith(rooms)
}

func (s *search) suffices(p *plan) bool { return s.place(p).Refusal == "" }

// find returns a plan that places the whole workload, or nil.
func (s *search) find() *plan {
	none := emptyPlan()
	if s.cycle.Eviction.Required != nil {
		return s.onOne(none, policy.Placement{Whole: true})
	}
	short := s.place(none)
	if short.Refusal == "" {
		return none // those that are leaving free enough
	}
	if found := s.onOne(none, short); found != nil {
		// Replicas that are spread might have done less harm.
		s.unproved = s.unproved || len(s.candidates) > 1 && (short.Missing > 1 && !short.Whole || s.cycle.Constrained())
		return found
	}
	s.unproved = true
	return s.onSeveral(none)
}

// wanted returns the fewest replicas on a candidate that could complete a placement.
func (s *search) wanted(p *plan, c *policy.Candidate, short policy.Placement) int32 {
	all := s.cycle.Workload.Replicas
	if short.Whole {
		return all
	}
	return int32(min(int64(all), int64(s.usableRoom(p, c))+int64(max(1, short.Missing))))
}

// completing returns the fewest replicas on a candidate, from least up, with which
// the workload is placed, or false if no number does it.
func (s *search) completing(p *plan, c *policy.Candidate, least int32) (int32, bool) {
	trial := *p
	trial.rooms, trial.assumedCured = maps.Clone(p.rooms), c
	with := func(extra int) bool {
		room := s.room(p, c)
		room.Capacity, room.Quota = least+int32(extra), fleet.Unlimited
		trial.rooms[c] = room
		return s.suffices(&trial)
	}
	span := int(s.cycle.Workload.Replicas - least)
	if with(0) {
		return least, true
	}
	if span <= 0 || !with(span) {
		return s.cycle.Workload.Replicas, false
	}
	return least + int32(sort.Search(span, with)), true
}

// onOne returns the best plan that clears room on a single candidate, or nil. It
// looks at candidates in the order of a lower bound on their cost, and stops when
// that exceeds the best so far.
func (s *search) onOne(none *plan, short policy.Placement) *plan {
	var best *plan
	var bestCost cost
	for _, o := range s.prospects(none, short) {
		if s.stopped() || best != nil && o.bound.compareHarm(bestCost) > 0 {
			break
		}
		if best != nil && s.losesTie(none, o, bestCost) {
			continue
		}
		p := s.clearAlone(none, o)
		if p == nil {
			continue
		}
		s.unproved = s.unproved || !p.proved
		c := s.costOf(p.takes...)
		if best != nil && c.compare(bestCost) >= 0 {
			continue
		}
		if !s.suffices(p) { // a spread or a weight asks more of this candidate
			replicas, completes := s.completing(none, o.Candidate, o.replicas)
			if o.replicas = replicas; !completes {
				continue
			}
			if p = s.clearAlone(none, o); p == nil || !s.suffices(p) {
				continue
			}
			c = s.costOf(p.takes...)
		}
		if best == nil || c.compare(bestCost) < 0 {
			best, bestCost = p, c
		}
	}
	return best
}

func (s *search) clearAlone(none *plan, o prospect) *plan {
	start := *none
	if s.cycle.Eviction.Required != nil {
		start.only = o.Candidate
	}
	return s.clear(&start, o.Candidate, o.replicas)
}

// onSeveral clears room on as many candidates as it takes, with victims of as low
// a priority as it can. It returns nil unless the whole workload is then placed.
func (s *search) onSeveral(none *plan) *plan {
	if len(s.candidates) < 2 || s.cycle.Workload.Replicas < 2 && !s.cycle.Constrained() {
		return nil
	}
	seen := map[int32]bool{}
	for _, c := range s.candidates {
		if s.stopped() {
			return nil
		}
		for _, m := range s.membersOn(s.base(c.Target.Name())) {
			if !s.protected(&m) {
				seen[m.Priority] = true
			}
		}
	}
	priorities := slices.Sorted(maps.Keys(seen))
	defer func() { s.ceiling = math.MaxInt32 }()

	best := s.fill(none)
	for low, high := 0, len(priorities)-1; best != nil && low < high; {
		middle := (low + high) / 2
		s.ceiling = priorities[middle]
		if p := s.fill(emptyPlan()); p != nil {
			best, high = p, middle
		} else {
			low = middle + 1
		}
	}
	return best
}

// fill takes the candidates where a replica is cheapest first, and clears what it can on each.
func (s *search) fill(p *plan) *plan {
	short := s.place(p)
	for _, o := range s.prospects(p, policy.Placement{Missing: 1, Whole: short.Whole}) {
		if s.stopped() {
			return nil
		}
		replicas, _ := s.completing(p, o.Candidate, s.wanted(p, o.Candidate, short))
		next := s.clear(p, o.Candidate, replicas)
		if next == nil && !short.Whole {
			next = s.most(p, o.Candidate, s.usableRoom(p, o.Candidate)+1, replicas-1)
		}
		if next == nil {
			continue
		}
		if p, short = next, s.place(next); short.Refusal == "" {
			return p
		}
	}
	return nil
}

// most returns the plan that clears room for the most replicas between low and high, or nil.
func (s *search) most(p *plan, c *policy.Candidate, low, high int32) (best *plan) {
	for low <= high {
		middle := low + (high-low)/2
		if next := s.clear(p, c, middle); next != nil {
			best, low = next, middle+1
		} else {
			high = middle - 1
		}
	}
	return best
}
