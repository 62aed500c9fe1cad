package engine

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

var promiseSeeds = flag.Int("promise-seeds", 20, "how many random histories the model of promised room is compared on")

// rareSeeds reach what few histories do, such as overlapping bookings of mixed priorities, overruns, and slots that move beside a booking.
var rareSeeds = []int{24, 27, 33, 52, 93, 100, 176, 192, 295, 331, 353, 365, 408, 858, 1002, 1071, 1432, 1508, 1888, 1989}

const (
	// A history has requests until lastRequest, and nothing is left to happen at lastSecond.
	lastRequest, lastSecond = 45, 100
	longestGrace            = 6
	// recallTime is ample to evict a borrower.
	recallTime = longestGrace + 6
)

// promiseModel judges a history by plain sums of CPUs. It takes from berth only where slots and pods were put.
type promiseModel struct {
	*timedCluster
	random *rand.Rand
	names  []string
	// gathers makes all work that waits gather.
	gathers bool
	// placed has the slots of each reservation on each node, with the step and the second since which it has had so many.
	placed map[[2]string]placedSlots
	// owedFor counts the seconds for which a claimant has waited beside an idle slot.
	owedFor map[string]int
}

type placedSlots struct{ count, cpu, step, second int }

func TestPromisesAgreeWithANaiveModel(t *testing.T) {
	if testing.Short() {
		t.Skip("a long test; `make test LONG=1` runs it")
	}
	f := newFixture(t, policy.AdvanceSlots())
	seeds := slices.Clone(rareSeeds)
	for seed := range *promiseSeeds {
		seeds = append(seeds, seed)
	}
	slices.Sort(seeds)
	for _, seed := range slices.Compact(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { playHistory(t, f, seed, false) })
	}
	for seed := range *promiseSeeds / 2 {
		t.Run(fmt.Sprint(seed, " gathering"), func(t *testing.T) { playHistory(t, f, seed, true) })
	}
}

func playHistory(t *testing.T, f *fixture, seed int, gathers bool) {
	t.Helper()
	random := rand.New(rand.NewPCG(uint64(seed), 16))
	sizes := make([]int, 1+random.IntN(2))
	for i := range sizes {
		sizes[i] = 4 + random.IntN(5)
	}
	m := &promiseModel{timedCluster: newTimedCluster(t, f, false, sizes...), random: random, gathers: gathers, owedFor: map[string]int{}}
	m.onEviction = m.checkVictim
	for m.second < lastSecond {
		if m.second < lastRequest && random.IntN(2) == 0 {
			m.request()
		}
		m.runUntil(m.second + 1)
		m.notePlacements()
		m.checkPromised()
		m.checkStarts()
		m.checkClaimants()
	}
	m.checkRest()
}

func (m *promiseModel) oneIn(n int) bool { return m.random.IntN(n) == 0 }

func (m *promiseModel) between(least, most int) int { return least + m.random.IntN(most-least+1) }

func (m *promiseModel) request() {
	if len(m.names) == 0 || m.oneIn(4) {
		m.requestSlots()
	} else {
		w := m.randomWork()
		w.gathers = m.gathers
		m.submit(w)
	}
	m.notePlacements()
}

func (m *promiseModel) requestSlots() {
	s := timedSlots{name: fmt.Sprint("r", m.second), count: m.between(1, 3), cpu: m.between(1, 2), priority: m.between(0, 3) / 2, lends: !m.oneIn(3)}
	s.askedAt, s.end = m.second, m.second+m.between(10, 50)
	if !m.oneIn(3) {
		s.start, s.lends = (m.second+m.between(5, 25))/5*5, m.oneIn(3) // Round times make bookings meet end to start.
		s.end = s.start + 5*m.between(1, 4)
	}
	fits, granted := m.fitsBesideOthers(s), m.ask(s)
	if granted && !fits || s.start > 0 && fits && !granted {
		m.fail(fmt.Sprintf("%s is granted: %t, and fits beside the others: %t", s.name, granted, fits))
	}
	if granted {
		m.names = append(m.names, s.name)
	}
	m.notePlacements()
	m.settle()
}

func (m *promiseModel) randomWork() timedWork {
	w := timedWork{name: fmt.Sprint("w", m.second), cpu: m.between(1, 3), priority: m.between(0, 3) / 2, preempts: m.oneIn(4), optsOut: m.oneIn(6)}
	w.grace = m.between(0, 2) * longestGrace / 2
	if m.oneIn(8) {
		w.minRuntime = m.between(3, 20)
	}
	if !m.oneIn(3) {
		w.lasts = m.between(3, 25)
	}
	if w.lasts > 0 && !m.oneIn(3) {
		w.runtime = w.lasts + m.between(0, 3)
		if m.oneIn(5) {
			w.lasts = 0
		}
	}
	if s := m.slots[m.names[m.random.IntN(len(m.names))]]; m.oneIn(2) && s.isLiveAt(m.second) {
		w.claim, w.cpu, w.priority = s.name, s.cpu, s.priority
	}
	return w
}

func (s timedSlots) isLiveAt(second int) bool { return s.start <= second && second < s.end }

func (m *promiseModel) notePlacements() {
	m.step++
	placed := map[[2]string]placedSlots{}
	for _, r := range m.records() {
		if !r.Advance || r.State == fleet.Nominated {
			continue
		}
		for _, a := range r.Assignments {
			key, count := [2]string{r.Workload.Name, a.Target}, int(a.Replicas)
			p, cpu := m.placed[key], count*m.slots[key[0]].cpu-int(a.Lost.Get(fleet.CPU)/1000)
			if cpu != p.cpu {
				m.note(fmt.Sprintf("%s has %d CPU on %s", key[0], cpu, key[1]))
			}
			if cpu > p.cpu {
				p.step, p.second = m.step, m.second
			}
			p.count, p.cpu = count, cpu
			placed[key] = p
		}
	}
	m.placed = placed
}

func (m *promiseModel) slotsOn(name, node string) placedSlots { return m.placed[[2]string{name, node}] }

func (m *promiseModel) promisedAt(node string, second int) (cpu int) {
	for _, name := range m.names {
		if m.slots[name].isLiveAt(second) {
			cpu += m.slotsOn(name, node).cpu
		}
	}
	return cpu
}

func (m *promiseModel) mostPromised(node string, from, until int) (cpu int) {
	for second := from; second < until; second++ {
		cpu = max(cpu, m.promisedAt(node, second))
	}
	return cpu
}

func (m *promiseModel) fitsBesideOthers(s timedSlots) bool {
	var count int
	for node, size := range m.sizes {
		count += (size - m.mostPromised(node, max(s.start, m.second), s.end)) / s.cpu
	}
	return count >= s.count
}

func (m *promiseModel) checkPromised() {
	for _, node := range m.nodes() {
		if promised := m.mostPromised(node, m.second, lastSecond); promised > m.sizes[node] {
			m.fail(fmt.Sprintf("%d CPU are promised on %s", promised, node))
		}
	}
}

func (w *timedWork) hasOverrunBy(second int) bool {
	return w.runtime > 0 && w.lasts == 0 && w.startedAt+w.runtime+w.grace <= second
}

// checkVictim allows a strictly lower priority to one that preempts, and to the owner of slots a borrower up to its priority.
func (m *promiseModel) checkVictim(w *timedWork, by *fleet.Reservation) {
	lender, isOwner := m.slots[by.Workload.Name]
	preempts := !isOwner && m.find(by.Workload.Name).preempts && w.priority < int(by.Workload.Priority)
	if by.Workload.Claim != "" {
		lender, isOwner = m.slots[by.Workload.Claim]
	}
	recalls := isOwner && w.priority <= lender.priority && (w.borrows || w.claim != "" && m.slots[w.claim].end <= lender.start || w.hasOverrunBy(m.second) && w.startedAt >= lender.askedAt)
	losesProtection := recalls && w.hasOverrunBy(m.second) || w.claim != "" && (recalls || w.borrows)
	switch {
	case !preempts && !recalls:
		m.fail(w.name + " is neither of a lower priority nor a borrower")
	case (w.optsOut || m.second < w.startedAt+w.minRuntime) && !losesProtection:
		m.fail(w.name + " is protected")
	}
}

// slotsFree returns how many of a reservation's slots on a node are its own to use, if only some of the work there counts.
// Older reservations come first, and borrowers may be in the slots that those lend.
func (m *promiseModel) slotsFree(s timedSlots, node string, counts func(*timedWork) bool) int {
	left, claimed := m.sizes[node], map[string]int{}
	var borrowed, lent int
	for _, w := range m.runningOn(node) {
		switch {
		case m.slots[w.claim].isLiveAt(m.second) && claimed[w.claim]+w.cpu <= m.slotsOn(w.claim, node).cpu:
			claimed[w.claim] += w.cpu
		case !counts(w), s.lends && w.startedAt >= s.start: // Once it has started, it lends.
		case w.borrows && m.lendsTo(w, node):
			borrowed += w.cpu
		default:
			left -= w.cpu
		}
	}
	for i, name := range m.names {
		other, all := m.slots[name], m.slotsOn(name, node).cpu
		switch {
		case name == s.name || !other.isLiveAt(m.second):
		case other.start > 0 && i > slices.Index(m.names, s.name):
			left -= claimed[name]
		case other.lends:
			left, lent = left-claimed[name], lent+all-claimed[name]
		default:
			left -= all
		}
	}
	return min(m.slotsOn(s.name, node).cpu, max(claimed[s.name], left-max(borrowed, lent))) / s.cpu
}

func (m *promiseModel) lendsTo(w *timedWork, node string) bool {
	return slices.ContainsFunc(m.names, func(name string) bool {
		s := m.slots[name]
		return s.lends && s.isLiveAt(m.second) && s.priority >= w.priority && m.slotsOn(name, node).cpu > 0
	})
}

// checkStarts looks at each booking at its start, and again once there has been time to evict what has overrun.
func (m *promiseModel) checkStarts() {
	for _, name := range m.names {
		s := m.slots[name]
		if s.start == 0 || !s.isLiveAt(m.second) || m.second != s.start && (s.lends || m.second != s.start+recallTime) {
			continue
		}
		if r := m.Latest().Reservation(jobID(name)); r == nil || r.State != fleet.Held {
			m.fail(name + " has not started")
		}
		for _, node := range m.nodes() {
			m.checkStartOn(s, node)
		}
	}
}

func (m *promiseModel) checkStartOn(s timedSlots, node string) {
	placed := m.slotsOn(s.name, node)
	isExcused := func(w *timedWork) bool {
		isProtected := w.optsOut || w.minRuntime > 0 || w.priority > s.priority
		switch {
		case w.preempts && w.priority > s.priority:
			return true
		case w.hasOverrunBy(m.second):
			return isProtected || w.startedAt < s.askedAt || !w.hasOverrunBy(m.second-recallTime) || placed.second+recallTime > m.second
		case w.claim != "": // A claimant cannot be refused its slots, and is expected to end when they expire.
			return isProtected || !w.borrows || m.slots[w.claim].end+recallTime > m.second
		}
		return w.step < placed.step && w.borrows && placed.second+recallTime > m.second
	}
	isLater := func(w *timedWork) bool { return w.step > placed.step && !isExcused(w) }
	all := m.slotsFree(s, node, func(*timedWork) bool { return true })

	// Borrowers must have been recalled. One that there was room for beside the booking can be up to its grace period
	// late, if that room has only just gone to a preemptor or to an older reservation's claimant, or to work that overruns.
	isSurprise := func(w *timedWork) bool {
		goesFirst := w.preempts && w.priority > s.priority || w.claim != "" && w.claim != s.name
		return goesFirst && w.startedAt+recallTime > m.second || w.hasOverrunBy(m.second) && !w.hasOverrunBy(m.second-recallTime)
	}
	canBeRecalled := func(w *timedWork) bool { return isLater(w) && w.borrows && w.priority <= s.priority }
	recalled := m.slotsFree(s, node, func(w *timedWork) bool { return !canBeRecalled(w) })
	// Nor is it evicted for slots that other work blocks anyway, and that work may end sooner than it has said.
	endedEarly := func(w *timedWork) bool {
		return w.node == node && w.stopping && !w.evicted && w.step < placed.step && w.goneAt+recallTime > m.second
	}
	if all < recalled && !slices.ContainsFunc(m.runningOn(node), isSurprise) && !slices.ContainsFunc(m.work, endedEarly) {
		m.fail(fmt.Sprintf("%s has %d slots free on %s, and would have %d without the borrowers", s.name, all, node, recalled))
	}

	// Other work must not have been let in, unless only what is excused makes it cost a slot.
	withoutLater := m.slotsFree(s, node, func(w *timedWork) bool { return !isLater(w) })
	withoutExcused := m.slotsFree(s, node, func(w *timedWork) bool { return !isExcused(w) && !canBeRecalled(w) })
	withoutBoth := m.slotsFree(s, node, func(w *timedWork) bool { return !isExcused(w) && !isLater(w) })
	if all < withoutLater && withoutExcused < withoutBoth {
		m.fail(fmt.Sprintf("%s has %d slots free on %s, and would have %d without the work that came after it", s.name, all, node, withoutLater))
	}
}

// checkClaimants sees that lending costs a claimant no more than the time that it takes to evict a borrower.
func (m *promiseModel) checkClaimants() {
	for _, w := range m.work {
		if w.node != "" || !m.isOwedASlot(w) {
			delete(m.owedFor, w.name)
			continue
		}
		m.owedFor[w.name]++
		if m.owedFor[w.name] > recallTime {
			m.fail(w.name + " does not get its slot")
		}
	}
}

func (m *promiseModel) isOwedASlot(claimant *timedWork) bool {
	s := m.slots[claimant.claim]
	if s.start > 0 || !s.isLiveAt(m.second) {
		return false
	}
	for node := range m.sizes {
		idle := m.slotsOn(s.name, node).cpu
		for _, w := range m.runningOn(node) {
			if w.claim == s.name {
				idle -= w.cpu
			}
		}
		if idle >= claimant.cpu {
			return true
		}
	}
	return false
}

// checkRest sees that no slots and no loans are left over.
func (m *promiseModel) checkRest() {
	for _, r := range m.records() {
		if r.Advance || r.Assignments[0].OnLoan && !m.gathers {
			m.fail(r.Workload.Name + " is left over")
		}
	}
}
