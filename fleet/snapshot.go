package fleet

import (
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/btree"
)

// Snapshot is an immutable view of reports and reservations. It shares all that
// did not change with the snapshot that it was made from.
type Snapshot struct {
	targets []*Target // sorted by name
	// index finds a target's position. It is shared until a target comes or goes.
	index *nameIndex
	// unreported keeps the holds on targets that have no report, in case one comes.
	unreported   map[string]*Target
	reservations *btree.BTreeG[*Reservation]
	nominations  *btree.BTreeG[*Reservation] // those of them that are nominations
	grouped      *btree.BTreeG[*Reservation] // those in an affinity or anti-affinity group
	advances     *btree.BTreeG[*Reservation] // those that are advance reservations, or their nominations
	marks        *btree.BTreeG[Mark]
	budgets      *budgets
	mix          *sizeMix
	// gatherings is never changed in place. promiseCount counts them, the bookings and the reservations that lend.
	gatherings   []*Reservation
	promiseCount int
	// copying serializes Edit, since copying a B-tree writes to the original. Readers never touch what it writes.
	copying   *sync.Mutex
	nextOrder int64
}

type nameIndex struct {
	build     sync.Once
	positions map[string]int32
}

// positionsOf maps names to positions. It copies the names into one string, so that lookups stay in
// the CPU's cache.
func positionsOf(targets []*Target) map[string]int32 {
	var names strings.Builder
	for _, t := range targets {
		names.WriteString(t.name)
	}
	positions, rest := make(map[string]int32, len(targets)), names.String()
	for i, t := range targets {
		positions[rest[:len(t.name)]], rest = int32(i), rest[len(t.name):]
	}
	return positions
}

// NewSnapshot returns a snapshot of an empty fleet.
func NewSnapshot() *Snapshot {
	options := btree.Options{NoLocks: true}
	less := func(a, b *Reservation) bool {
		if c := a.Workload.Compare(b.Workload.ID); c != 0 {
			return c < 0
		}
		return a.State == Nominated && b.State != Nominated
	}
	return &Snapshot{
		index:        &nameIndex{},
		reservations: btree.NewBTreeGOptions(less, options),
		nominations:  btree.NewBTreeGOptions(less, options),
		grouped:      btree.NewBTreeGOptions(less, options),
		advances:     btree.NewBTreeGOptions(less, options),
		marks:        btree.NewBTreeGOptions(func(a, b Mark) bool { return compareMarks(a, b) < 0 }, options),
		budgets:      &budgets{},
		mix:          newSizeMix(mixCounts{}),
		copying:      &sync.Mutex{},
		nextOrder:    1,
	}
}

// Targets returns every target, sorted by name.
func (s *Snapshot) Targets() []*Target { return s.targets }

// Target returns the target of that name, or nil.
func (s *Snapshot) Target(name string) *Target {
	if i, found := s.position(name); found {
		return s.targets[i]
	}
	return nil
}

func (s *Snapshot) position(name string) (int, bool) {
	return slices.BinarySearchFunc(s.targets, name, func(t *Target, name string) int { return strings.Compare(t.name, name) })
}

// Select returns the named targets, sorted by name and each once, and the names
// that it does not know.
func (s *Snapshot) Select(names []string) (targets []*Target, unknown []string) {
	s.index.build.Do(func() { s.index.positions = positionsOf(s.targets) })
	chosen := make([]bool, len(s.targets))
	for _, name := range names {
		if i, found := s.index.positions[name]; found {
			chosen[i] = true
		} else {
			unknown = append(unknown, name)
		}
	}
	targets = make([]*Target, 0, len(names)-len(unknown))
	for i, t := range s.targets {
		if chosen[i] {
			targets = append(targets, t)
		}
	}
	return targets, unknown
}

// ChangedSince returns the targets that are new, or whose report or reservations differ.
func (s *Snapshot) ChangedSince(earlier *Snapshot) []*Target {
	return s.differing(earlier, func(was, is *Target) bool { return was != is })
}

// LoosenedSince returns the targets where a workload that could not be placed, even
// by preemption, may be now. Those that have only gained holds are not among them.
func (s *Snapshot) LoosenedSince(earlier *Snapshot) []*Target {
	if s.budgets != earlier.budgets {
		return s.targets
	}
	return s.differing(earlier, func(was, is *Target) bool { return was.generation != is.generation })
}

// FreedSince is [Snapshot.LoosenedSince] without the targets that have only gained nominations. A search
// can count on the victims of those, but no room is free yet.
func (s *Snapshot) FreedSince(earlier *Snapshot) []*Target {
	if s.budgets != earlier.budgets {
		return s.targets
	}
	return s.differing(earlier, func(was, is *Target) bool { return was.freedGeneration != is.freedGeneration })
}

func (s *Snapshot) differing(earlier *Snapshot, differs func(was, is *Target) bool) []*Target {
	var targets []*Target
	for i, t := range s.targets {
		if i < len(earlier.targets) && earlier.targets[i] == t {
			continue
		}
		if was := earlier.Target(t.name); was == nil || differs(was, t) {
			targets = append(targets, t)
		}
	}
	return targets
}

// Reservations yields the reservations from an ID on, in the order of [ID.Compare].
// A workload's nomination comes before its granted reservation.
func (s *Snapshot) Reservations(from ID) iter.Seq[*Reservation] {
	return func(yield func(*Reservation) bool) { s.reservations.Ascend(keyOf(from, Nominated), yield) }
}

// Nominations yields the nominations, in the order of [ID.Compare].
func (s *Snapshot) Nominations() iter.Seq[*Reservation] {
	return func(yield func(*Reservation) bool) { s.nominations.Scan(yield) }
}

// Advances yields the advance reservations and their nominations, of one namespace or, if that is empty, of all.
func (s *Snapshot) Advances(namespace string) iter.Seq[*Reservation] {
	return func(yield func(*Reservation) bool) {
		if s.advances.Len() == 0 {
			return
		}
		s.advances.Ascend(keyOf(ID{Namespace: namespace}, Nominated), func(r *Reservation) bool {
			return (namespace == "" || r.Workload.Namespace == namespace) && yield(r)
		})
	}
}

func keyOf(id ID, state State) *Reservation {
	return &Reservation{Workload: Workload{ID: id}, State: state}
}

// ReservationCount returns the number of reservations.
func (s *Snapshot) ReservationCount() int { return s.reservations.Len() }

// Named yields the reservations of every kind and UID that have a name.
func (s *Snapshot) Named(namespace, name string) iter.Seq[*Reservation] {
	return func(yield func(*Reservation) bool) {
		for r := range s.Reservations(ID{Namespace: namespace, Name: name}) {
			if r.Workload.Namespace != namespace || r.Workload.Name != name || !yield(r) {
				return
			}
		}
	}
}

// Reservation returns a workload's granted reservation, or nil. Where an ID without
// a UID matches several, it returns the newest.
func (s *Snapshot) Reservation(id ID) *Reservation { return s.find(id, false) }

// Nomination returns a workload's nomination, or nil.
func (s *Snapshot) Nomination(id ID) *Reservation {
	if s.nominations.Len() == 0 {
		return nil
	}
	return s.find(id, true)
}

func (s *Snapshot) find(id ID, nominated bool) *Reservation {
	var found *Reservation
	for r := range s.Named(id.Namespace, id.Name) {
		if (r.State == Nominated) != nominated {
			continue
		}
		if r.Workload.ID == id {
			return r
		}
		if r.Workload.Matches(id) && (found == nil || r.CreatedAt.After(found.CreatedAt)) {
			found = r
		}
	}
	return found
}

// Advance returns the advance reservation of that name, or nil. It may be a booking that has not started.
func (s *Snapshot) Advance(namespace, name string) *Reservation {
	for r := range s.Named(namespace, name) {
		if r.Advance && r.State != Nominated {
			return r
		}
	}
	return nil
}
