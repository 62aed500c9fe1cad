package fleet

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// Draft makes a new snapshot from an old one. It records changes without judging
// them, and derives each changed target once, when the result is next read.
// It is not safe for concurrent use.
type Draft struct {
	next    Snapshot
	pending map[string]*change
}

// change is what has happened to one target since it was last derived.
type change struct {
	site    *site // nil when the report stays
	added   []*hold
	dropped map[*Reservation]bool
	// voidBefore has, for a reservation that was dropped after holds were added, how many had
	// been added by then. Its holds among those are void; a later one means that it was put back.
	voidBefore map[*Reservation]int
}

// vacancy is the site of a target that has holds but no report.
var vacancy = newSite(&Report{})

// Edit starts a draft. The snapshot itself does not change.
func (s *Snapshot) Edit() *Draft {
	s.copying.Lock()
	defer s.copying.Unlock()
	return &Draft{
		next: Snapshot{
			targets:      slices.Clone(s.targets),
			index:        s.index,
			vacant:       maps.Clone(s.vacant),
			reservations: s.reservations.Copy(),
			nominations:  s.nominations.Copy(),
			grouped:      s.grouped.Copy(),
			marks:        s.marks.Copy(),
			budgets:      s.budgets,
			copying:      &sync.Mutex{},
			nextOrder:    s.nextOrder,
		},
		pending: map[string]*change{},
	}
}

// SetReport replaces a target's report, and returns the old one. A nil report
// removes the target; its reservations stay, and count again if it returns.
func (d *Draft) SetReport(target string, report *Report) (old *Report) {
	next := vacancy
	if report != nil {
		next = newSite(report) // first, so that a malformed report's panic changes nothing
	}
	c := d.changeOf(target)
	if t := d.next.Target(target); c.site == nil && t != nil {
		old = t.site.report
	} else if c.site != nil && c.site != vacancy {
		old = c.site.report
	}
	c.site = next
	return old
}

// Put stores a reservation, and returns the one that it replaced: the nomination,
// or else the granted reservation, with exactly its ID.
func (d *Draft) Put(r *Reservation) (old *Reservation) {
	if old, _ = d.next.reservations.Set(r); old != nil {
		d.drop(old)
	}
	if r.Workload.Groups != (Groups{}) {
		d.next.grouped.Set(r)
	}
	if r.State == Nominated {
		d.next.nominations.Set(r)
		for i := range r.Victims {
			d.next.marks.Set(Mark{&r.Victims[i], r})
		}
	}
	shape := shapeOf(&r.Workload)
	for i := range r.Assignments {
		a := &r.Assignments[i]
		c := d.changeOf(a.Target)
		c.added = append(c.added, &hold{Assignment: a, reservation: r, shape: shape})
		d.next.nextOrder = max(d.next.nextOrder, a.Order+1)
	}
	return old
}

// Delete removes and returns the granted reservation with exactly that ID, if there is one.
func (d *Draft) Delete(id ID) (old *Reservation) { return d.delete(keyOf(id, Held)) }

// DeleteNomination is Delete for a nomination.
func (d *Draft) DeleteNomination(id ID) (old *Reservation) { return d.delete(keyOf(id, Nominated)) }

func (d *Draft) delete(key *Reservation) (old *Reservation) {
	if old, _ = d.next.reservations.Delete(key); old != nil {
		d.drop(old)
	}
	return old
}

func (d *Draft) drop(r *Reservation) {
	d.next.grouped.Delete(r)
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

func (c *change) noteDropped(r *Reservation) {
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
func (c *change) removeVoid() {
	kept := c.added[:0]
	for i, h := range c.added {
		if i >= c.voidBefore[h.reservation] {
			kept = append(kept, h)
		}
	}
	c.added, c.voidBefore = kept, nil
}

func (d *Draft) changeOf(target string) *change {
	c := d.pending[target]
	if c == nil {
		c = &change{}
		d.pending[target] = c
	}
	return c
}

// Snapshot returns the result so far. It is immutable once the draft is no
// longer changed. Until then its reservations follow each change at once, and its
// targets follow only when Snapshot is called again.
func (d *Draft) Snapshot() *Snapshot {
	s := &d.next
	if len(d.pending) == 0 {
		return s
	}
	var arrived []*Target
	departed := false
	// In order of name, targets lie in memory as a cycle reads them.
	for _, name := range slices.Sorted(maps.Keys(d.pending)) {
		i, listed := s.position(name)
		t := s.vacant[name]
		if listed {
			t = s.targets[i]
		}
		t = d.pending[name].apply(name, t)
		d.fileVacant(t)
		if listed {
			s.targets[i], departed = t, departed || t.site == vacancy
		} else if t.site != vacancy {
			arrived = append(arrived, t)
		}
	}
	clear(d.pending)
	if departed || len(arrived) > 0 {
		s.targets = merge(slices.DeleteFunc(s.targets, func(t *Target) bool { return t.site == vacancy }), arrived)
		s.index = &nameIndex{}
	}
	return s
}

func (d *Draft) fileVacant(t *Target) {
	if t.site != vacancy || t.holds == nil {
		delete(d.next.vacant, t.name)
		return
	}
	if d.next.vacant == nil {
		d.next.vacant = map[string]*Target{}
	}
	d.next.vacant[t.name] = t
}

func (c *change) apply(name string, t *Target) *Target {
	if t == nil {
		t = &Target{name: name, site: vacancy}
	}
	c.removeVoid()
	if c.site == nil && (c.dropped == nil || !t.site.spansNodes()) {
		if c.dropped != nil {
			t = t.dropping(c.dropped)
		}
		// Where the nodes are crowded, every replica must arrive at the same layout.
		if next := t.with(c.added...); !next.crowded && next.unplaced.IsZero() {
			return next
		}
	}
	if c.site == nil {
		c.site = t.site
	}
	kept := t.holdsExcept(func(h *hold) bool { return c.dropped[h.reservation] })
	return derive(name, c.site, append(kept, c.added...))
}

// merge joins two sorted lists.
func merge(sorted, arrived []*Target) []*Target {
	byName := func(a, b *Target) int { return strings.Compare(a.name, b.name) }
	merged := make([]*Target, 0, len(sorted)+len(arrived))
	for _, t := range arrived {
		i, _ := slices.BinarySearchFunc(sorted, t, byName)
		merged, sorted = append(append(merged, sorted[:i]...), t), sorted[i:]
	}
	return append(merged, sorted...)
}
