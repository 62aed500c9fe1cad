package waiting

import (
	"iter"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
)

// List is the waiters in their order, each with its state. The zero value is empty. It is
// not safe for concurrent use.
type List struct {
	inOrder []*status
	// byName finds waiters without their UID. A name can be both in the queue and in a source.
	byName map[fleet.ID][]*status
	// active has all but the waiters that are kept with their size class. See active.go.
	active sets.Set[*status]
	bound  bound
	// seen is the fleet at the last call of Observe.
	seen *fleet.Snapshot
	// putBack names the targets where room has been set aside for a woken waiter, and no longer is.
	putBack []string
}

// IgnoreOptOutsFrom says from which priority up a waiter can evict workloads that have opted out. It is called before any use.
func (l *List) IgnoreOptOutsFrom(priority int32) { l.bound.optOutCeiling = &priority }

func nameOf(id fleet.ID) fleet.ID {
	id.UID = ""
	return id
}

func (l *List) find(w *Waiter) *status {
	namesakes := l.byName[nameOf(w.Workload.ID)]
	return namesakes[slices.IndexFunc(namesakes, func(s *status) bool { return s.Waiter == w })]
}

// replace takes some waiters out, and puts others in. One that comes back asking for the
// same keeps its back-off, so that a scheduler which keeps refusing it is not flooded.
func (l *List) replace(gone, added []*Waiter, now time.Time) {
	if l.byName == nil {
		l.byName, l.active = map[fleet.ID][]*status{}, sets.New[*status]()
	}
	arrivals := map[fleet.ID]*status{}
	for _, w := range added {
		arrivals[w.Workload.ID] = l.add(w, now)
	}
	for _, w := range gone {
		s := l.find(w)
		l.remove(s)
		if next := arrivals[w.Workload.ID]; next != nil && next.Workload.Fingerprint() == w.Workload.Fingerprint() {
			next.inherit(s.history, now)
		}
	}
}

func (l *List) add(w *Waiter, now time.Time) *status {
	s := &status{Waiter: w, demand: l.bound.add(w), replicas: int64(w.Workload.Replicas), dependsOnOthers: w.dependsOnOthers()}
	name := nameOf(w.Workload.ID)
	if now.Before(w.NotBefore) {
		s.backOff(w.NotBefore)
	}
	l.inOrder = slices.Insert(l.inOrder, l.position(w), s)
	l.byName[name] = append(l.byName[name], s)
	l.active.Insert(s)
	return s
}

func (l *List) remove(s *status) {
	if s.state == Trying {
		s.cancel()
	}
	l.putRoomBack(s)
	l.active.Delete(s)
	s.demand.class.inactive.Delete(s)
	l.bound.remove(s.demand)
	at := l.position(s.Waiter)
	at += slices.Index(l.inOrder[at:], s)
	l.inOrder = slices.Delete(l.inOrder, at, at+1)
	name := nameOf(s.Workload.ID)
	l.byName[name] = slices.DeleteFunc(l.byName[name], func(o *status) bool { return o == s })
	if len(l.byName[name]) == 0 {
		delete(l.byName, name)
	}
}

// position returns how many waiters are ahead of one.
func (l *List) position(w *Waiter) int {
	at, _ := slices.BinarySearchFunc(l.inOrder, w, func(s *status, w *Waiter) int { return s.compare(w) })
	return at
}

func (l *List) putRoomBack(s *status) {
	for _, a := range s.setAside {
		l.putBack = append(l.putBack, a.Target)
	}
}

// AnyAhead reports whether any waiter comes before a place in the list.
func (l *List) AnyAhead(place *Waiter) bool { return l.position(place) > 0 }

// Ahead yields, in order, the Ready waiters before a place in the list.
func (l *List) Ahead(place *Waiter) iter.Seq[*Waiter] {
	return func(yield func(*Waiter) bool) {
		if !l.anyReady() {
			return
		}
		for _, s := range l.inOrder[:l.position(place)] {
			if s.state == Ready && !yield(s.Waiter) {
				return
			}
		}
	}
}

// Gatherers returns, in order, the waiters that gather and have been found to have neither room nor victims.
// One whose first try is still under way counts if room is gathered for it already, as after a change of leader.
func (l *List) Gatherers() (gatherers []*Waiter) {
	for _, s := range l.inOrder {
		isItsOwn := func(r *fleet.Reservation) bool { return slices.ContainsFunc(r.For, s.Workload.Matches) }
		if s.Gathers != nil && (s.lacksRoom || s.state == Trying && slices.ContainsFunc(l.seen.Gatherings(), isItsOwn)) {
			gatherers = append(gatherers, s.Waiter)
		}
	}
	return gatherers
}

// TryNow calls try for a Ready waiter, unless it is paused or the bound rules it out, and blocks
// it if it does not fit. One that fits stays Ready, in case its grant is not stored.
func (l *List) TryNow(w *Waiter, snapshot *fleet.Snapshot, try func() (fits bool)) {
	s := l.find(w)
	worthTrying := l.screen(s, snapshot, snapshot)
	if !worthTrying {
		return
	}
	if fits := try(); !fits {
		s.enter(Blocked, time.Time{})
	}
}

// next returns when time alone gives the list work, or zero.
func (l *List) next() (next time.Time) {
	for s := range l.active {
		next = Earliest(next, s.until)
	}
	return next
}

// Follower keeps a list in step with one origin of waiters, such as the queue. Each key
// stands for one waiter, and a waiter is replaced when its key is. The zero value is ready to use.
type Follower[Key comparable] struct {
	keys    []Key
	waiters map[Key]*Waiter
}

// Follow makes the list hold the waiters of these keys. If the keys keep their order
// between calls, the cost follows the size of the change.
func (f *Follower[Key]) Follow(list *List, keys []Key, now time.Time, waiterOf func(Key) *Waiter) {
	was, is := differingMiddle(f.keys, keys)
	if len(was)+len(is) == 0 {
		return
	}
	if f.waiters == nil {
		f.waiters = map[Key]*Waiter{}
	}
	var gone, added []*Waiter
	stays := make(map[Key]bool, len(is))
	for _, key := range is {
		stays[key] = true
		if f.waiters[key] == nil {
			f.waiters[key] = waiterOf(key)
			added = append(added, f.waiters[key])
		}
	}
	for _, key := range was {
		if !stays[key] {
			gone = append(gone, f.waiters[key])
			delete(f.waiters, key)
		}
	}
	f.keys = append(f.keys[:0], keys...)
	list.replace(gone, added, now)
}

// differingMiddle drops what two slices have in common at their start and at their end.
func differingMiddle[Key comparable](a, b []Key) (restOfA, restOfB []Key) {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return a, b
}
