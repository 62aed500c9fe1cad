package fleet

import "hash/maphash"

// glance is what a cycle reads of nearly every target, copied into the target
// itself. Over thousands of targets, each pointer followed costs more than all the arithmetic.
type glance struct {
	traits
	// inlineRoom and inlineTotal back the room and the capacity, unless they list more than a node with GPUs does.
	inlineRoom  [inlineResources]amount
	names       nameFilter
	allocatable Resources
	inlineTotal [inlineResources]amount
}

const inlineResources = 7

// traits sum up a site.
type traits struct {
	// plain says that only totals limit the room: no quota, no headroom, at most one node.
	plain bool
	// tainted is set for a taint on the target or on any node.
	tainted, deleting bool
	// multiNode is set where pods must be laid on nodes one by one.
	multiNode bool
}

func (s *site) summarise() {
	s.multiNode = s.spansNodes()
	s.plain = len(s.quotas) == 0 && s.firm == nil && !s.spansNodes()
	s.tainted, s.deleting = len(s.report.Taints) > 0, s.report.Deleting
	for i := range s.nodes {
		s.tainted = s.tainted || len(s.nodes[i].Taints) > 0
	}
	for _, r := range s.running {
		s.names.add(hashOf(r.Name))
	}
}

// keepAtHand fills in the glance of a target that is otherwise complete.
func (t *Target) keepAtHand() {
	t.traits, t.names = t.site.traits, t.site.names
	t.room = Resources{append(t.inlineRoom[:0], t.room.amounts...)}
	t.allocatable = Resources{append(t.inlineTotal[:0], t.site.allocatable.amounts...)}
	if t.site.firm == nil {
		t.real = t.room
	}
}

// Tainted reports whether the target, or any of its nodes, has a taint.
func (t *Target) Tainted() bool { return t.tainted }

// SpansNodes reports whether the target has several nodes, listed or modelled.
// Measuring its room then takes time in proportion to their number.
func (t *Target) SpansNodes() bool { return t.multiNode }

// Deleting reports whether the target is being deleted.
func (t *Target) Deleting() bool { return t.deleting }

// nameFilter is a Bloom filter of the names that run on a target. Its seed is
// random, which changes how soon a name is ruled out, and never the answer.
type nameFilter [8]uint64

var nameSeed = maphash.MakeSeed()

func hashOf(name string) uint64 { return maphash.String(nameSeed, name) }

func maskOf(hash uint64) uint64 { return 1<<(hash>>8%64) | 1<<(hash>>16%64) | 1<<(hash>>24%64) }

func (f *nameFilter) add(hash uint64) { f[hash%8] |= maskOf(hash) }

func (f *nameFilter) mayHave(hash uint64) bool { return f[hash%8]&maskOf(hash) == maskOf(hash) }

// quickRoom answers for a workload that the snapshot knows nothing of, on a plain
// target that cannot be running it.
func (a *Ask) quickRoom(t *Target) (room Room, answered bool) {
	if !a.stranger || !t.plain || t.names.mayHave(a.nameHash) {
		return room, false
	}
	if room.Quota = Unlimited; a.Admitted(t) {
		room.Capacity = clampReplicas(t.room.holds(a.shape.cost))
	}
	return room, true
}
