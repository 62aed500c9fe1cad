package fleet

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Promised room belongs to someone who does not use it yet, and others may use it meanwhile. It has three origins:
//
//	the idle slots of a reservation that lends   promised now, for as long as it lasts
//	a booking                                    promised from its start to its expiry
//	room that is gathered for a waiter           promised from the waiter's estimated start
//
// Each promise must be kept at its moment, out of the room that nothing uses now and the room of the work that
// will be gone by then. Work is gone if its declared runtime is over, or if it is a borrower, which can be evicted.
// What is left to find out of the unused room is the promise's gap. A target is charged its largest gap.
//
// Say that a node of 8 GPUs is booked whole for Tuesday. A job of 2 ends on Monday, and a borrower has 3.
// The gap is 8 − 2 − 3 = 3, and that is all the unused room, so a newcomer finds none. But one that ends by
// Tuesday, or can borrow, would narrow the gap by as much as it takes. It is not charged that gap, and finds 3.
//
// So two things always hold. What is in use fits the target, and so does what is promised, beside all that will stay.

// RecallMargin is the time that berth allows itself, beyond a grace period, to evict a borrower before a booking starts.
const RecallMargin = 5 * time.Second

// recallsNobody is below every priority.
const recallsNobody = math.MinInt64

// promise is room that is promised at one moment, to owners that are alike.
type promise struct {
	promiseClass
	room Resources
}

// promiseClass says who has to make way for a promise, and for whom it makes way.
type promiseClass struct {
	// origin is Booked or Gathering, or Held for idle slots.
	origin   State
	priority int32
	// recalls is the highest priority of a borrower that its owner may evict.
	recalls int64
}

// gap is the unused room that must stay so for the promises of one moment. There is one for each
// priority that they can recall, since a borrower is of no help to a promise that cannot evict it.
type gap struct {
	// at is zero for now.
	at      time.Time
	recalls int64
	// priority is the highest among its bookings and gatherings. isBooked says that there is a booking among them.
	priority int32
	isBooked bool
	// room is what is promised, less what has ended by then and what can be recalled.
	room, promised, ended Resources
}

// promises is what the promises on one target come to.
type promises struct {
	// gaps are in order of time.
	gaps []gap
	// inUse is the part of the target's outstanding room that is not promised, and unused the room that nothing uses.
	inUse, unused Resources
	// These let a borrower pass all gaps without a look at each: the lowest recalls, and the first start of a booking.
	leastRecalls int64
	firstStart   time.Time
	// The gaps count on borrowers to be recalled, and on the others to end. After trustedUntil, it
	// is too late to recall one of the former for the first booking, or one of the latter is overdue.
	borrowers, ending []leaver
	trustedUntil      time.Time
}

// lends reports whether others may use the reservation's idle slots.
func (r *Reservation) lends() bool { return r.Lend && r.State != Nominated && !r.IsFuture() }

// KeepsSlots reports whether it is an advance reservation that somebody has asked for, and not one that berth keeps for a gang.
func (r *Reservation) KeepsSlots() bool { return r.Advance && r.Workload.Kind != KindGang }

// IsFuture reports whether the reservation only promises room, and holds none yet.
func (r *Reservation) IsFuture() bool { return r.State == Booked || r.State == Gathering }

func (r *Reservation) promiseClass() promiseClass {
	w := &r.Workload
	class := promiseClass{origin: Held, priority: w.Priority, recalls: int64(w.Priority)}
	if r.IsFuture() {
		class.origin = r.State
	}
	if r.State == Gathering {
		class.recalls = recallsNobody
		if w.preempts() {
			class.recalls = int64(w.Priority) - 1
		}
	}
	return class
}

// chargePromises replaces the charge for idle slots that are lent with the largest gap. The holds must be charged already.
func (t *Target) chargePromises() {
	lenders := t.holdsExcept(func(h *hold) bool { return !h.reservation.lends() })
	if len(lenders) == 0 && t.state.calendar == nil {
		return
	}
	idle := make([]promise, len(lenders))
	p := &promises{inUse: t.outstanding, leastRecalls: math.MaxInt64}
	for i, h := range lenders {
		idle[i] = promise{h.reservation.promiseClass(), t.state.chargeOf(h, t.holds).outstanding}
		p.inUse = p.inUse.Sub(idle[i].room)
	}
	p.unused = t.state.free.Sub(p.inUse)

	leavers := t.leavers()
	p.borrowers, p.ending = leavers.borrowers, leavers.ending
	p.addGaps(time.Time{}, idle, &leavers)
	for _, m := range t.state.calendar.momentsOrNone() {
		live := slices.Clone(m.promises)
		for i, h := range lenders {
			if !h.reservation.Expired(m.at) {
				live = append(live, idle[i])
			}
		}
		p.addGaps(m.at, live, &leavers)
	}
	p.trustedUntil = p.firstStart
	for _, borrower := range p.borrowers {
		p.trustedUntil = earlier(p.trustedUntil, borrower.lastRecallFor(p.firstStart))
	}
	if len(p.ending) > 0 {
		p.trustedUntil = earlier(p.trustedUntil, p.ending[0].endsAt)
	}
	t.promises, t.outstanding = p, p.inUse.Add(p.largestGap(&borrowing{}))
}

// addGaps adds the gaps of a moment. Moments must come in order.
func (p *promises) addGaps(at time.Time, live []promise, leavers *leavers) {
	live = slices.Clone(live)
	levelBookings(live)
	slices.SortFunc(live, func(a, b promise) int { return cmp.Compare(a.recalls, b.recalls) })
	g, promised, isFuture := gap{at: at, priority: math.MinInt32}, Resources{}, false
	for i, next := range live {
		promised = promised.Add(next.room)
		if next.origin != Held {
			g.priority, g.isBooked, isFuture = max(g.priority, next.priority), g.isBooked || next.origin == Booked, true
		}
		// Idle slots alone have their largest gap now.
		if i+1 < len(live) && live[i+1].recalls == next.recalls || !at.IsZero() && !isFuture {
			continue
		}
		g.recalls, g.promised, g.ended = next.recalls, promised, leavers.endedBy(at)
		g.room = p.roomAsOf(&g, time.Time{})
		p.gaps, p.leastRecalls = append(p.gaps, g), min(p.leastRecalls, g.recalls)
		if g.isBooked && p.firstStart.IsZero() {
			p.firstStart = at
		}
	}
}

// levelBookings lets the bookings of one moment recall only what all of them can. Each evicts just what is in
// its own way, so the one that starts last finds the borrowers that the others have left, and must be able to evict them.
func levelBookings(live []promise) {
	least := int64(math.MaxInt64)
	for _, p := range live {
		if p.origin == Booked {
			least = min(least, p.recalls)
		}
	}
	for i := range live {
		if live[i].origin == Booked {
			live[i].recalls = least
		}
	}
}

// largestGap returns the unused room that a workload has to leave alone.
func (p *promises) largestGap(b *borrowing) (largest Resources) {
	if b.canBeRecalled(p.leastRecalls, time.Time{}) && b.canBeRecalled(p.leastRecalls, p.firstStart) {
		return largest
	}
	for i := range p.gaps {
		g := &p.gaps[i]
		if b.endsBy(g.at) {
			break
		}
		if b.passes(g) {
			continue
		}
		room := g.room
		if g.isBooked && p.isLateAt(b.now) {
			room = p.roomAsOf(g, b.now)
		}
		if !largest.Covers(room) {
			largest = largest.Max(room)
		}
	}
	return largest
}

// isLateAt reports whether the gaps of bookings may be larger by now than they were worked out to be.
func (p *promises) isLateAt(now time.Time) bool {
	return !p.firstStart.IsZero() && now.After(p.trustedUntil)
}

// roomAsOf works out a gap. With a time for now, it counts only on the evictions that can still be done in time, and
// not on work that has overrun. Say that a borrower needs 10 minutes to stop, and was spared since the
// booking has enough room beside it. In the last 10 minutes, nobody may take that other room.
func (p *promises) roomAsOf(g *gap, now time.Time) Resources {
	canBeRecalled := func(l leaver) bool {
		isInTime := func(from time.Time) bool { return from.IsZero() || !g.isBooked || !from.After(l.lastRecallFor(g.at)) }
		return int64(l.priority) <= g.recalls && isInTime(now) && isInTime(l.protectedUntil)
	}
	gone := g.ended.clone()
	for _, b := range p.borrowers {
		if canBeRecalled(b) || endsBy(b.endsAt, g.at) && !endsBy(b.endsAt, now) {
			gone.accumulate(b.room, 1)
		}
	}
	for i := 0; i < len(p.ending) && endsBy(p.ending[i].endsAt, now); i++ {
		gone = gone.Sub(p.ending[i].room)
	}
	return g.promised.Sub(gone).nonZero()
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// changeRoomFor reports whether a workload finds other room than the target's own.
func (p *promises) changeRoomFor(b *borrowing) bool {
	return p != nil && (*b != borrowing{now: b.now} || p.isLateAt(b.now))
}

// roomFor returns the target's room for a workload that may use promised room.
func (p *promises) roomFor(b *borrowing) Resources {
	if largest := p.largestGap(b); !largest.IsZero() {
		return p.unused.Sub(largest)
	}
	return p.unused
}

// HasPromises reports whether any of the target's room is promised: lent, booked or gathered.
func (t *Target) HasPromises() bool { return t.promises != nil }

// Promised returns the part of the room that nothing uses now, and that is not free because it is promised.
func (t *Target) Promised() Resources {
	if t.promises == nil {
		return Resources{}
	}
	return t.promises.unused.Sub(t.room).restrictTo(t.state.allocatable)
}

// Reserved returns what is outstanding, with promises counted only as far as they keep room unused now.
// A full target that is booked for next week is not overcommitted.
func (t *Target) Reserved() Resources {
	if t.promises == nil {
		return t.Outstanding()
	}
	return t.promises.inUse.Add(t.Promised()).restrictTo(t.state.allocatable)
}

// inUse returns what is outstanding, apart from promises.
func (t *Target) inUse() Resources {
	if t.promises == nil {
		return t.outstanding
	}
	return t.promises.inUse
}

// HasPromises reports whether any reservation lends, is booked or gathers.
func (s *Snapshot) HasPromises() bool { return s.promiseCount > 0 }
