package objects

import (
	"time"

	"github.com/berth/berth/fleet"
)

// Before its start, a booking shares a quota only with the reservations that overlap it, since it is not known which pods
// will exist then. On a quota of 8 GPUs, 6 can be booked for Monday and 6 for Tuesday, but not 6 more for both days.

// reservedPeriod is what a reservation counts against a quota from its start to its end.
type reservedPeriod struct {
	Slots
	amount fleet.Resources
}

func (s Slots) includes(moment time.Time) bool {
	return !moment.Before(s.StartsAt) && (s.ExpiresAt.IsZero() || moment.Before(s.ExpiresAt))
}

// addSlots counts a reservation in place of any earlier one of that name.
func (q *resourceQuota) addSlots(name string, slots Slots, amount fleet.Resources) {
	q.periods[name] = reservedPeriod{slots, amount}
	delete(q.slots, name)
	if !slots.isBooking {
		q.slots[name] = amount
	}
}

// peakBeside returns the most that the other reservations have at one time during the period of a named one.
func (q *resourceQuota) peakBeside(name string, during Slots) fleet.Resources {
	peak := q.reservedBeside(name, during.StartsAt)
	for _, other := range q.periods {
		if during.includes(other.StartsAt) {
			peak = peak.Max(q.reservedBeside(name, other.StartsAt))
		}
	}
	return peak
}

func (q *resourceQuota) reservedBeside(name string, moment time.Time) (total fleet.Resources) {
	for otherName, other := range q.periods {
		if otherName != name && other.includes(moment) {
			total = total.Add(other.amount)
		}
	}
	return total
}

// periodRefusal says by how much a reservation would break the quota at some time before it ends, or is empty. Only growth is refused.
func (q *resourceQuota) periodRefusal(name string, slots Slots, amount fleet.Resources) string {
	reserved := q.peakBeside(name, slots)
	left, had := q.hard.Sub(reserved), q.periods[name].amount
	return q.refusal(amount, left, reserved, func(resource string) bool { return amount.Get(resource) <= had.Get(resource) })
}
