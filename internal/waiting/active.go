package waiting

import (
	"math"

	"github.com/berth/berth/fleet"
)

// A change to the fleet must not cost a look at each of 10,000 waiters, since the committer observes
// it before every request. Most waiters of a stuck queue are Blocked until there is room for their size, and nothing else
// can end that. They are kept with their size class, and are read only after a change that gives the class enough room.
// All the others, and every advance reservation, are active, and are read at every change.

// waitsOnlyForRoom reports whether only more room, as its class sees it, can make a waiter Ready.
// An advance reservation is left out, since a count of nodes does not bound its slots.
func (s *status) waitsOnlyForRoom() bool {
	return s.state == Blocked && s.until.IsZero() && !s.dependsOnOthers && !s.unbounded && !s.Advance
}

// deactivate moves a waiter that waits only for room to its class.
func (l *List) deactivate(s *status) {
	l.active.Delete(s)
	s.demand.class.inactive.Insert(s)
	s.demand.class.fewestReplicas = min(s.demand.class.fewestReplicas, s.replicas)
}

// reconsider is [status.reconsider] for a waiter that may not be active.
func (l *List) reconsider(s *status, promising []*fleet.Target) {
	s.demand.class.inactive.Delete(s)
	l.active.Insert(s)
	s.reconsider(promising)
}

// reconsiderInactive makes Ready the inactive waiters of a class that a change may help.
func (l *List) reconsiderInactive(class *sizeClass, c change) {
	if len(class.loosened) == 0 || class.most() < class.fewestReplicas || !class.someNodeCouldTake() {
		return
	}
	class.fewestReplicas = math.MaxInt64
	for s := range class.inactive {
		if promising, helps := c.helps(s); helps {
			l.reconsider(s, promising)
		} else {
			class.fewestReplicas = min(class.fewestReplicas, s.replicas)
		}
	}
}

// anyReady reports whether some waiter is Ready.
func (l *List) anyReady() bool {
	for s := range l.active {
		if s.state == Ready {
			return true
		}
	}
	return false
}
