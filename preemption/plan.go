package preemption

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// A cut is some pods of one member.
type cut struct {
	*member
	// stake is the one that the pods come from. It is nil when all go.
	stake *fleet.Stake
	pods  int64
}

// A take is the cuts that happen together: a whole group, or replicas of an elastic one.
type take struct {
	key  groupKey
	cuts []cut
	// floor is the fewest pods that the group can live with.
	floor int64
}

func (t take) whole() bool { return t.cuts[0].stake == nil }

// plan is a set of victims, with the fleet as it would be without them. Its takes never change.
type plan struct {
	takes []take
	// proved says that the takes are the best for the room that was asked of them.
	proved bool
	// only is the candidate that must take the whole workload, if there is one.
	only *policy.Candidate
	// cured are the rejected candidates that the takes were chosen to make the filters accept.
	cured []*policy.Candidate
	// assumedCured counts as accepted, in a plan that only asks how much room it would need.
	assumedCured *policy.Candidate

	futures map[string]*fleet.Target
	rooms   map[*policy.Candidate]fleet.Room
	groups  map[groupKey]*group
}

func emptyPlan() *plan {
	return &plan{proved: true, futures: map[string]*fleet.Target{}, rooms: map[*policy.Candidate]fleet.Room{}, groups: map[groupKey]*group{}}
}

// future returns a target as it will be under a plan, or nil if there is none of that name.
func (s *search) future(p *plan, name string) *fleet.Target {
	if t := p.futures[name]; t != nil {
		return t
	}
	return s.base(name)
}

// futureOf is future without a search by name, where nothing leaves the candidate.
func (s *search) futureOf(p *plan, c *policy.Candidate) *fleet.Target {
	if name := c.Target.Name(); p.futures[name] != nil || s.losesAny(c.Target) {
		return s.future(p, name)
	}
	return c.Target
}

func (s *search) room(p *plan, c *policy.Candidate) fleet.Room {
	if room, changed := p.rooms[c]; changed {
		return room
	}
	if room, changed := s.baseRooms[c]; changed {
		return room
	}
	return c.Room
}

// revised returns a plan with other takes, which differ from p's only in changed.
func (s *search) revised(p *plan, takes, changed []take) *plan {
	next := &plan{
		takes: takes, proved: p.proved, only: p.only, cured: p.cured,
		futures: maps.Clone(p.futures), rooms: maps.Clone(p.rooms), groups: map[groupKey]*group{},
	}
	victims, done := victimsOf(takes), map[string]bool{}
	for _, t := range changed {
		for _, c := range t.cuts {
			name := c.target.Name()
			if done[name] {
				continue
			}
			if s.stopped() {
				return next
			}
			done[name], next.futures[name] = true, s.base(name).Without(victims)
			s.effort += int64(len(c.target.Report().Running) + len(victims))
			if candidate := s.cycle.Candidate(name); candidate != nil {
				next.rooms[candidate] = s.cycle.Ask.Room(next.futures[name])
			}
		}
	}
	return next
}

// extended returns a plan with more takes. A group that now goes whole absorbs
// the replicas that were taken from it before, so that it cannot be spared in part.
func (s *search) extended(p *plan, more []take) *plan {
	takes := slices.Clone(p.takes)
	for _, t := range more {
		if t.whole() {
			t.cuts = slices.Clone(t.cuts)
			takes = slices.DeleteFunc(takes, func(earlier take) bool {
				if earlier.key == t.key {
					t.cuts = append(t.cuts, earlier.cuts...)
				}
				return earlier.key == t.key
			})
		}
		takes = append(takes, t)
	}
	return s.revised(p, takes, more)
}

// victimsOf turns takes into one victim per workload and target, or per node where only some pods go.
func victimsOf(takes []take) []fleet.Victim {
	type tenancy struct {
		id     fleet.ID
		target string
		fate   fleet.Fate
	}
	var order []tenancy
	cuts := map[tenancy][]cut{}
	for _, t := range takes {
		for _, c := range t.cuts {
			key := tenancy{c.ID, c.target.Name(), c.fate}
			if cuts[key] == nil {
				order = append(order, key)
			}
			cuts[key] = append(cuts[key], c)
		}
	}
	var victims []fleet.Victim
	for _, key := range order {
		victims = appendVictims(victims, cuts[key])
	}
	return victims
}

func appendVictims(victims []fleet.Victim, cuts []cut) []fleet.Victim {
	// A later cut saw the member without the pods of the earlier ones.
	var had, taken int64
	byNode := map[string]int64{}
	for _, c := range cuts {
		had, taken = max(had, c.Pods+c.lost), taken+c.pods
		if c.stake != nil {
			byNode[c.stake.Node] += c.pods
		}
	}
	m := cuts[0].member
	victim := fleet.Victim{ID: m.ID, Fate: m.fate, Target: m.target.Name(), Priority: m.Priority, Replicas: clamp(had), Budgets: m.Budgets}
	if taken >= had {
		return append(victims, victim)
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		victim.Node, victim.Replicas, victim.Keep = node, clamp(byNode[node]), clamp(had-taken)
		victims = append(victims, victim)
	}
	return victims
}

func clamp(n int64) int32 { return int32(min(n, fleet.Unlimited)) }

// lostBy returns how many pods a plan takes from a member already.
func (p *plan) lostBy(m *member) (pods int64) {
	for _, t := range p.takes {
		for _, c := range t.cuts {
			if c.ID == m.ID && c.fate == m.fate && c.target.Name() == m.target.Name() {
				pods += c.pods
			}
		}
	}
	return pods
}

// disruptions adds up what takes cost each budget.
type disruptions map[fleet.BudgetID]disruption

type disruption struct {
	pods int64
	// allowed is what the budget has left, by the strictest of the targets concerned.
	allowed int64
}

func (s *search) disruptionsOf(takes ...take) (used disruptions) {
	for _, t := range takes {
		for _, c := range t.cuts {
			for _, name := range c.Budgets {
				if used == nil {
					used = disruptions{}
				}
				id := fleet.BudgetID{Namespace: c.Namespace, Name: name}
				allowed := int64(s.cycle.Snapshot.Budget(c.target, id).DisruptionsAllowed) - int64(s.spent()[id])
				used.add(id, disruption{c.pods, max(0, allowed)})
			}
		}
	}
	return used
}

func (used disruptions) add(id fleet.BudgetID, d disruption) {
	if before, known := used[id]; known {
		d = disruption{before.pods + d.pods, min(before.allowed, d.allowed)}
	}
	used[id] = d
}

func (s *search) costOf(takes ...take) cost {
	var total cost
	for _, t := range takes {
		for _, c := range t.cuts {
			total.count(c.Priority, c.pods)
			total.work += s.workOf(c)
			total.names = append(total.names, c.ID)
		}
	}
	slices.SortFunc(total.names, fleet.ID.Compare)
	for _, d := range s.disruptionsOf(takes...) {
		total.violations += max(0, d.pods-d.allowed)
	}
	return total
}

func (s *search) workOf(c cut) (work int64) {
	if c.stake != nil {
		return c.pods * s.age(c.stake.StartTime)
	}
	for _, stake := range c.Stakes {
		work += stake.Count * s.age(stake.StartTime)
	}
	return work
}

// age is in seconds, and within a range that keeps sums of it from overflowing.
// What has not started, or does not say when it did, has lost nothing.
func (s *search) age(started time.Time) int64 {
	const oldest = 1 << 32
	if started.IsZero() {
		return 0
	}
	return min(max(0, s.cycle.Now.Unix()-started.Unix()), oldest)
}

// byImportance orders takes as add-back reprieves them: the costliest first.
func (s *search) byImportance(takes []take) {
	type ranked struct {
		take
		cost cost
	}
	all := make([]ranked, len(takes))
	for i, t := range takes {
		if s.stopped() {
			return
		}
		all[i] = ranked{t, s.costOf(t)}
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Compare(0, a.cost.compare(b.cost)) })
	for i := range all {
		takes[i] = all[i].take
	}
}
