package fleet

import (
	"cmp"
	"iter"
	"slices"
)

// Target is a place to run, with the room that its report and its reservations
// leave. It is immutable.
type Target struct {
	name string
	room Resources
	glance
	real Resources // room without headroom

	site  *site
	holds *holdList
	// epoch stays the same while the target only gains plain holds.
	epoch *byte

	outstanding Resources
	firm        func() *Target // the target without headroom, if it has any
	quotaCharge []Resources    // outstanding, per quota
	nodeRoom    []Resources    // only where the site spans nodes
	unplaced    Resources      // outstanding that no node can take
	stranded    seating        // the last of it
	crowded     bool           // plain first-fit left a hold out
}

// holdList is a persistent list, newest first, so that a grant shares the holds before it.
type holdList struct {
	hold  *hold
	older *holdList
}

func (l *holdList) all() iter.Seq[*hold] {
	return func(yield func(*hold) bool) {
		for at := l; at != nil; at = at.older {
			if !yield(at.hold) {
				return
			}
		}
	}
}

// Name returns the target's name.
func (t *Target) Name() string { return t.name }

// Report returns what the source last saw.
func (t *Target) Report() *Report { return t.site.report }

// Allocatable returns the target's capacity.
func (t *Target) Allocatable() Resources { return t.allocatable }

// Occupied returns the larger of the reported usage and the sum of what runs.
func (t *Target) Occupied() Resources { return t.site.occupied.within(t.site.allocatable) }

// Outstanding returns what is reserved and not yet in the report.
func (t *Target) Outstanding() Resources { return t.outstanding.within(t.site.allocatable) }

// Nominated returns the part of [Target.Outstanding] that is promised to nominees.
func (t *Target) Nominated() (nominated Resources) {
	for h := range t.holds.all() {
		if h.reservation.State == Nominated {
			nominated = nominated.Add(t.site.chargeOf(h, t.holds).outstanding)
		}
	}
	if nominated.IsZero() {
		return nominated
	}
	return nominated.within(t.site.allocatable)
}

// Free returns the room that is left, without headroom.
func (t *Target) Free() Resources { return t.real.within(t.site.allocatable) }

// FreeOf returns the room that is left of one resource.
func (t *Target) FreeOf(resource string) int64 { return t.real.Get(resource) }

// HasTerminating reports whether some of what runs is on its way out.
func (t *Target) HasTerminating() bool { return t.site.terminating }

// Reservations yields the reservations with an assignment here, newest first.
func (t *Target) Reservations() iter.Seq[*Reservation] {
	return func(yield func(*Reservation) bool) {
		for h := range t.holds.all() {
			if !yield(h.reservation) {
				return
			}
		}
	}
}

// Sees reports whether the report names some of a reservation's workload, and
// whether it shows all that is reserved here.
func (t *Target) Sees(r *Reservation) (some, all bool) {
	if !slices.ContainsFunc(t.site.named(r.Workload.Name), r.owns) {
		return false, false
	}
	return true, t.shows(holderOf(r).on(t.name))
}

func compareHolds(a, b *hold) int {
	if a.Order != b.Order {
		return cmp.Compare(a.Order, b.Order)
	}
	return a.workload().Compare(b.workload().ID)
}

// derive builds a target from scratch. It sorts holds in place.
func derive(name string, s *site, holds []*hold) *Target {
	slices.SortFunc(holds, compareHolds)
	t := &Target{name: name, site: s, epoch: new(byte), quotaCharge: make([]Resources, len(s.quotas))}
	links := make([]holdList, len(holds))
	for i, h := range holds {
		links[i] = holdList{h, t.holds}
		t.holds = &links[i]
	}
	for _, h := range holds {
		t.charge(h)
	}
	t.finish()
	if s.spansNodes() {
		t.layOut(holds)
	}
	return t
}

// with returns the target with more holds. Newer holds do not move older ones,
// so a plain grant costs the same however many came before it.
func (t *Target) with(added ...*hold) *Target {
	slices.SortFunc(added, compareHolds)
	if t.movedBy(added) {
		return derive(t.name, t.site, append(t.holdsExcept(nil), added...))
	}
	next := *t
	next.outstanding, next.unplaced = t.outstanding.clone(), t.unplaced.clone()
	next.quotaCharge, next.nodeRoom = slices.Clone(t.quotaCharge), slices.Clone(t.nodeRoom)
	var kinds podKinds
	if len(added) > 1 && t.site.spansNodes() {
		kinds = podKinds{}
	}
	for _, h := range added {
		next.holds = &holdList{h, next.holds}
		next.charge(h)
		if t.site.spansNodes() {
			for _, p := range next.piecesToLay(h) {
				next.lay(p, nil, kinds)
			}
		}
		if h.reservation.State == Nominated {
			next.epoch = new(byte) // its victims may free more than it takes
		}
	}
	next.finish()
	return &next
}

// movedBy reports whether adding sorted holds changes what the others cost, or where they lie.
func (t *Target) movedBy(added []*hold) bool {
	if len(added) > 0 && t.holds != nil && compareHolds(t.holds.hold, added[0]) > 0 {
		return true
	}
	return t.sharesSlots(added...)
}

// sharesSlots reports whether any of some new holds claims the slots of another hold, new or
// old, or has slots that another claims.
func (t *Target) sharesSlots(added ...*hold) bool {
	if !slices.ContainsFunc(added, (*hold).entangled) {
		return false
	}
	all := append(t.holdsExcept(nil), added...)
	for i, slots := range all {
		if !slots.reservation.Advance {
			continue
		}
		claimants := added
		if i >= len(all)-len(added) {
			claimants = all
		}
		if slices.ContainsFunc(claimants, func(h *hold) bool { return h.claims(slots.workload()) }) {
			return true
		}
	}
	return false
}

// without returns the target as if a reservation had nothing here.
func (t *Target) without(r *Reservation) *Target {
	if r.On(t.name) == nil {
		return t
	}
	return t.dropping(map[*Reservation]bool{r: true})
}

// dropping returns the target without the holds of some reservations. Where that
// leaves the others' charges as they are, it takes theirs back and shares the older holds.
func (t *Target) dropping(dropped map[*Reservation]bool) *Target {
	var newer, gone []*hold
	older := t.holds
	for ; older != nil && len(gone) < len(dropped); older = older.older {
		if h := older.hold; dropped[h.reservation] {
			gone = append(gone, h)
		} else {
			newer = append(newer, h)
		}
	}
	if t.site.spansNodes() || t.outstanding.saturated() || slices.ContainsFunc(gone, (*hold).entangled) {
		return derive(t.name, t.site, t.holdsExcept(func(h *hold) bool { return dropped[h.reservation] }))
	}
	next := *t
	next.holds, next.epoch, next.quotaCharge = older, new(byte), slices.Clone(t.quotaCharge)
	// Links that shared an array would keep all of it alive, after each later release.
	for _, h := range slices.Backward(newer) {
		next.holds = &holdList{h, next.holds}
	}
	for _, h := range gone {
		next.refund(h)
	}
	next.finish()
	return &next
}

// holdsExcept returns the holds, oldest first, less those that drop picks.
func (t *Target) holdsExcept(drop func(*hold) bool) []*hold {
	var holds []*hold
	for h := range t.holds.all() {
		if drop == nil || !drop(h) {
			holds = append(holds, h)
		}
	}
	slices.Reverse(holds)
	return holds
}

// charge books a hold on the totals and quotas of a target that is still being built.
func (t *Target) charge(h *hold) {
	if h.Landed {
		return
	}
	c := t.site.chargeOf(h, t.holds)
	t.outstanding.accumulateNonZero(c.outstanding, 1)
	for i := range t.quotaCharge {
		if t.site.limits(i, h.workload()) {
			t.quotaCharge[i] = t.quotaCharge[i].Add(c.outstanding.within(t.site.quotas[i]))
		}
	}
}

// refund undoes the charge of a hold that is not entangled.
func (t *Target) refund(h *hold) {
	paid := t.site.chargeOf(h, nil).outstanding
	t.outstanding = t.outstanding.Sub(paid).positive()
	for i := range t.quotaCharge {
		if t.site.limits(i, h.workload()) {
			t.quotaCharge[i] = t.quotaCharge[i].Sub(paid)
		}
	}
}

func (s *site) limits(quota int, w *Workload) bool {
	return s.report.Quotas[quota].Applies(w.Namespace, w.PriorityClassName)
}
