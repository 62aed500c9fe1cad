package fleet

import (
	"cmp"
	"slices"
	"time"
)

// calendar is the bookings and the gathered room of one target. It is immutable, and nil if there are none.
// It is kept apart from the holds, so that a thousand bookings cost nothing to whoever looks at what is held.
type calendar struct {
	// entries are in order of their start.
	entries []*hold
	// moments has what is promised at each start. Between two starts it can only become less.
	moments []moment
}

type moment struct {
	at       time.Time
	promises []promise
}

// unknownStart stands for the start of a waiter that has no estimate. Nothing will have ended by then.
var unknownStart = time.Unix(0, 0)

func startOf(h *hold) time.Time { return cmp.Or(h.reservation.StartsAt, unknownStart) }

func (h *hold) room() Resources { return h.spec.cost.Times(int64(h.Replicas)) }

// newCalendar sorts entries in place.
func newCalendar(entries []*hold) *calendar {
	if len(entries) == 0 {
		return nil
	}
	slices.SortFunc(entries, func(a, b *hold) int {
		return cmp.Or(startOf(a).Compare(startOf(b)), a.workload().Compare(b.workload().ID))
	})
	ending := slices.DeleteFunc(slices.Clone(entries), func(h *hold) bool { return h.reservation.ExpiresAt.IsZero() })
	slices.SortFunc(ending, func(a, b *hold) int { return a.reservation.ExpiresAt.Compare(b.reservation.ExpiresAt) })

	c := &calendar{entries: entries}
	var live []promise
	roomOf := func(h *hold) *Resources {
		class := h.reservation.promiseClass()
		i := slices.IndexFunc(live, func(p promise) bool { return p.promiseClass == class })
		if i < 0 {
			i, live = len(live), append(live, promise{promiseClass: class})
		}
		return &live[i].room
	}
	for i, h := range entries {
		started := roomOf(h)
		*started = started.Add(h.room())
		at := startOf(h)
		if i+1 < len(entries) && startOf(entries[i+1]).Equal(at) {
			continue
		}
		for ; len(ending) > 0 && ending[0].reservation.Expired(at); ending = ending[1:] {
			ended := roomOf(ending[0])
			*ended = ended.Sub(ending[0].room()).nonZero()
		}
		live = slices.DeleteFunc(live, func(p promise) bool { return p.room.IsZero() })
		c.moments = append(c.moments, moment{at, slices.Clone(live)})
	}
	return c
}

func (c *calendar) momentsOrNone() []moment {
	if c == nil {
		return nil
	}
	return c.moments
}

// entriesExcept returns a copy of the entries, less those that drop picks.
func (c *calendar) entriesExcept(drop func(*Reservation) bool) (kept []*hold) {
	if c == nil {
		return nil
	}
	for _, h := range c.entries {
		if !drop(h.reservation) {
			kept = append(kept, h)
		}
	}
	return kept
}

// withCalendar returns the state with another calendar.
func (s *reportState) withCalendar(c *calendar) *reportState {
	if s.calendar == c {
		return s
	}
	next := *s
	next.calendar = c
	if s.withoutHeadroom != nil {
		next.withoutHeadroom = s.withoutHeadroom.withCalendar(c)
	}
	return &next
}

// withoutEntries returns the target without the bookings and gatherings that drop picks.
func (t *Target) withoutEntries(drop func(*Reservation) bool) *Target {
	return deriveTarget(t.name, t.state.withCalendar(newCalendar(t.state.calendar.entriesExcept(drop))), t.holdsExcept(nil))
}

// Calendar returns the bookings and the gatherings that have room here, in order of their start.
func (t *Target) Calendar() (future []*Reservation) {
	for _, h := range t.state.calendar.entriesExcept(func(*Reservation) bool { return false }) {
		future = append(future, h.reservation)
	}
	return future
}

// Gatherings returns the room that is gathered for waiters.
func (s *Snapshot) Gatherings() []*Reservation { return s.gatherings }

// ownFuture returns a workload's booking and what is gathered for it. Neither stands in its own way.
// Nor does room that the next waiter has begun to gather where the workload is nominated already.
func (s *Snapshot) ownFuture(id ID, standing *Reservation) (own []*Reservation) {
	if standing != nil && standing.IsFuture() {
		own = append(own, standing)
	}
	if len(s.gatherings) == 0 {
		return own
	}
	nomination := s.Nomination(id)
	for _, r := range s.gatherings {
		if slices.ContainsFunc(r.For, id.Matches) || sharesATarget(r, nomination) {
			own = append(own, r)
		}
	}
	return own
}

func sharesATarget(r, other *Reservation) bool {
	return other != nil && slices.ContainsFunc(other.Assignments, func(a Assignment) bool { return r.On(a.Target) != nil })
}

// withoutOwn returns the target without some of [Snapshot.ownFuture].
func (t *Target) withoutOwn(own []*Reservation) *Target {
	if !slices.ContainsFunc(own, func(r *Reservation) bool { return r.On(t.name) != nil }) {
		return t
	}
	return t.withoutEntries(func(r *Reservation) bool { return slices.Contains(own, r) })
}
