package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Draft makes a new snapshot from an old one. It records changes without judging
// them, and derives each changed target once, when the result is next read.
// It is not safe for concurrent use.
//
// It is low-level: the ledger and the watches make snapshots with it, and so can a plugin's test.
type Draft struct {
	next    Snapshot
	pending map[string]*targetChange
	// mixChange is what has happened to the mix of sizes since the result was last read.
	mixChange mixCounts
}

// targetChange is what has happened to one target since it was last derived.
type targetChange struct {
	state *reportState // nil when the report stays
	added []*hold
	// booked and unbooked are the changes to its calendar.
	booked   map[*Reservation]*hold
	unbooked map[*Reservation]bool
	dropped  map[*Reservation]bool
	// voidBefore has, for a reservation that was dropped after holds were added, how many had
	// been added by then. Its holds among those are void; a later one means that it was put back.
	voidBefore map[*Reservation]int
}

// noReport is the state of a target that has holds but no report.
var noReport = newReportState(&Report{})

func (t *Target) isReported() bool { return t.state.report != noReport.report }

// Edit starts a draft. The snapshot itself does not change.
func (s *Snapshot) Edit() *Draft {
	s.copying.Lock()
	defer s.copying.Unlock()
	return &Draft{
		next: Snapshot{
			targets:      slices.Clone(s.targets),
			index:        s.index,
			unreported:   maps.Clone(s.unreported),
			reservations: s.reservations.Copy(),
			nominations:  s.nominations.Copy(),
			grouped:      s.grouped.Copy(),
			advances:     s.advances.Copy(),
			marks:        s.marks.Copy(),
			budgets:      s.budgets,
			mix:          s.mix,
			gatherings:   s.gatherings,
			promiseCount: s.promiseCount,
			copying:      &sync.Mutex{},
			nextOrder:    s.nextOrder,
		},
		pending: map[string]*targetChange{},
	}
}

// SetReport replaces a target's report, and returns the old one. A nil report
// removes the target; its reservations stay, and count again if it returns.
func (d *Draft) SetReport(target string, report *Report) (old *Report) {
	next := noReport
	if report != nil {
		next = newReportState(report) // first, so that a malformed report's panic changes nothing
	}
	c := d.changeOf(target)
	was := cmp.Or(c.state, noReport)
	if t := d.next.Target(target); c.state == nil && t != nil {
		was = t.state
	}
	c.state = next
	d.mixChange.addReport(was, -1)
	d.mixChange.addReport(next, 1)
	if was == noReport {
		return nil
	}
	return was.report
}

// Put stores a reservation, and returns the one that it replaced: the nomination,
// or else the granted reservation, with exactly its ID.
func (d *Draft) Put(r *Reservation) (old *Reservation) {
	old, _ = d.next.reservations.Set(r)
	if old != nil {
		d.drop(old)
	}
	d.mixChange.addReservation(r, 1)
	if r.Workload.Groups != (Groups{}) {
		d.next.grouped.Set(r)
	}
	if r.Advance {
		d.next.advances.Set(r)
	}
	if r.State == Nominated {
		d.next.nominations.Set(r)
		for i := range r.Victims {
			d.next.marks.Set(Mark{&r.Victims[i], r})
		}
	}
	if r.lends() || r.IsFuture() {
		d.next.promiseCount++
	}
	if r.State == Gathering {
		d.next.gatherings = append(slices.Clip(d.next.gatherings), r)
	}
	spec := specOf(&r.Workload)
	for i := range r.Assignments {
		a := &r.Assignments[i]
		d.changeOf(a.Target).noteAdded(&hold{Assignment: a, reservation: r, spec: spec})
		d.next.nextOrder = max(d.next.nextOrder, a.Order+1)
	}
	return old
}

// Delete removes and returns the granted reservation with exactly that ID, if there is one.
func (d *Draft) Delete(id ID) (old *Reservation) { return d.delete(keyOf(id, Held)) }

// DeleteNomination is Delete for a nomination.
func (d *Draft) DeleteNomination(id ID) (old *Reservation) { return d.delete(keyOf(id, Nominated)) }

func (d *Draft) delete(key *Reservation) (old *Reservation) {
	old, _ = d.next.reservations.Delete(key)
	if old != nil {
		d.drop(old)
	}
	return old
}

func (d *Draft) drop(r *Reservation) {
	d.mixChange.addReservation(r, -1)
	d.next.grouped.Delete(r)
	if r.lends() || r.IsFuture() {
		d.next.promiseCount--
	}
	if r.State == Gathering {
		d.next.gatherings = slices.DeleteFunc(slices.Clone(d.next.gatherings), func(o *Reservation) bool { return o == r })
	}
	if r.Advance {
		d.next.advances.Delete(r)
	}
	if r.State == Nominated {
		d.next.nominations.Delete(r)
		for i := range r.Victims {
			d.next.marks.Delete(Mark{&r.Victims[i], r})
			// The victim may stay after all, or come back, which can matter on a target with no assignment.
			d.changeOf(r.Victims[i].Target).noteDropped(r)
		}
	}
	for _, a := range r.Assignments {
		d.changeOf(a.Target).noteDropped(r)
	}
}

func (c *targetChange) noteAdded(h *hold) {
	if !h.reservation.IsFuture() {
		c.added = append(c.added, h)
		return
	}
	if c.booked == nil {
		c.booked = map[*Reservation]*hold{}
	}
	c.booked[h.reservation] = h
}

func (c *targetChange) noteUnbooked(r *Reservation) {
	if c.unbooked == nil {
		c.unbooked = map[*Reservation]bool{}
	}
	c.unbooked[r] = true
	delete(c.booked, r)
}

// calendarAfter returns a target's calendar with the change.
func (c *targetChange) calendarAfter(old *calendar) *calendar {
	if c.booked == nil && c.unbooked == nil {
		return old
	}
	return newCalendar(slices.AppendSeq(old.entriesExcept(func(r *Reservation) bool { return c.unbooked[r] }), maps.Values(c.booked)))
}

func (c *targetChange) noteDropped(r *Reservation) {
	if r.IsFuture() {
		c.noteUnbooked(r)
		return
	}
	if c.dropped == nil {
		c.dropped = map[*Reservation]bool{}
	}
	c.dropped[r] = true
	if len(c.added) == 0 {
		return
	}
	if c.voidBefore == nil {
		c.voidBefore = map[*Reservation]int{}
	}
	c.voidBefore[r] = len(c.added)
}

// removeVoid takes out the holds that were added and then dropped.
func (c *targetChange) removeVoid() {
	kept := c.added[:0]
	for i, h := range c.added {
		if i >= c.voidBefore[h.reservation] {
			kept = append(kept, h)
		}
	}
	c.added, c.voidBefore = kept, nil
}

func (d *Draft) changeOf(target string) *targetChange {
	c := d.pending[target]
	if c == nil {
		c = &targetChange{}
		d.pending[target] = c
	}
	return c
}

// Snapshot returns the result so far. It is immutable once the draft is no
// longer changed. Until then its reservations follow each change at once, and its
// targets follow only when Snapshot is called again.
func (d *Draft) Snapshot() *Snapshot {
	s := &d.next
	s.mix = s.mix.with(d.mixChange)
	d.mixChange = mixCounts{}
	if len(d.pending) == 0 {
		return s
	}
	var arrived []*Target
	departed := false
	// Targets are derived in order of name, so that they lie in memory in the order that a cycle reads them.
	for _, name := range slices.Sorted(maps.Keys(d.pending)) {
		i, listed := s.position(name)
		t := s.unreported[name]
		if listed {
			t = s.targets[i]
		}
		t = d.pending[name].apply(name, t)
		d.trackUnreported(t)
		if listed {
			s.targets[i] = t
			departed = departed || !t.isReported()
		} else if t.isReported() {
			arrived = append(arrived, t)
		}
	}
	clear(d.pending)
	if departed || len(arrived) > 0 {
		s.targets = mergeTargets(slices.DeleteFunc(s.targets, func(t *Target) bool { return !t.isReported() }), arrived)
		s.index = &nameIndex{}
	}
	return s
}

// trackUnreported keeps a target that has holds and no report, and forgets any other.
func (d *Draft) trackUnreported(t *Target) {
	if t.isReported() || t.holds == nil && t.state.calendar == nil {
		delete(d.next.unreported, t.name)
		return
	}
	if d.next.unreported == nil {
		d.next.unreported = map[string]*Target{}
	}
	d.next.unreported[t.name] = t
}

// apply returns the target after the change. It builds on the old one where it can, which is nil for a new target.
func (c *targetChange) apply(name string, t *Target) *Target {
	if t == nil {
		t = &Target{name: name, state: noReport}
	}
	c.removeVoid()
	calendar := c.calendarAfter(t.state.calendar)
	if c.state == nil && calendar == t.state.calendar && (c.dropped == nil || !t.state.spansNodes()) {
		if c.dropped != nil {
			t = t.withoutReservations(c.dropped)
		}
		// If plain first-fit leaves a hold out, the layout must not depend on the order of the
		// edits, since each berth replica sees them in other batches. So it is derived from scratch.
		if next := t.with(c.added...); !next.reordered && next.unplaced.IsZero() {
			return next
		}
	}
	if c.state == nil {
		c.state = t.state
	}
	kept := t.holdsExcept(func(h *hold) bool { return c.dropped[h.reservation] })
	return deriveTarget(name, c.state.withCalendar(calendar), append(kept, c.added...))
}

// mergeTargets joins two sorted lists.
func mergeTargets(sorted, arrived []*Target) []*Target {
	byName := func(a, b *Target) int { return strings.Compare(a.name, b.name) }
	merged := make([]*Target, 0, len(sorted)+len(arrived))
	for _, t := range arrived {
		i, _ := slices.BinarySearchFunc(sorted, t, byName)
		merged, sorted = append(append(merged, sorted[:i]...), t), sorted[i:]
	}
	return append(merged, sorted...)
}
