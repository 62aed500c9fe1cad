package fleet

import (
	"iter"
	"slices"
)

// Target is a place to run, with the room that its report and its reservations
// leave. It is immutable.
type Target struct {
	name string
	// room is what is free after all holds, headroom included.
	room Resources
	// promises is nil unless some room is promised. outstanding then includes the largest gap, in place of idle slots that are lent.
	// A cycle reads it of every target, so it lies beside the cache. At the end of the struct it would cost another trip to memory.
	promises *promises
	targetCache
	realRoom Resources // room without headroom

	state *reportState
	holds *holdList
	// generation is compared by address. It stays the same while the target only gains granted holds,
	// which cannot help a waiting workload. See [Snapshot.LoosenedSince].
	generation *byte
	// freedGeneration also stays the same while it gains nominations. See [Snapshot.FreedSince].
	freedGeneration *byte

	outstanding  Resources
	variants     *targetVariants // nil for most targets
	quotaCharge  []Resources     // outstanding, per quota
	nodeRoom     []Resources     // what each node has left, if the target spans nodes
	unplaced     Resources       // outstanding that no node can take
	lastUnplaced *podBatch       // the last pods that found no node, if unplaced has any
	reordered    bool            // set if first-fit in commit order crowded a hold out
	hasSlots     bool            // set if a hold is an advance reservation's or a claimant's
	hasBorrowers bool            // set if a hold is on loan
	// slots works out [Target.Slots] on first use. It is nil where there are neither slots nor claimants.
	slots func() []SlotUse
}

// targetVariants are other readings of a target, each worked out on first use. Any may be nil.
type targetVariants struct {
	// withoutHeadroom is the target without its headroom.
	withoutHeadroom func() *Target
	// withHoldsInPlace is for a target that victims have left. See [Target.withHoldsAsOn].
	withHoldsInPlace func() *Target
	// origin is the target before any of those victims left.
	origin *Target
}

func (t *Target) variantsOrNone() targetVariants {
	if t.variants == nil {
		return targetVariants{}
	}
	return *t.variants
}

// Name returns the target's name.
func (t *Target) Name() string { return t.name }

// Report returns what the source last saw.
func (t *Target) Report() *Report { return t.state.report }

// Allocatable returns the target's capacity.
func (t *Target) Allocatable() Resources { return t.allocatable }

// Occupied returns the larger of the reported usage and the sum of what runs.
func (t *Target) Occupied() Resources { return t.state.occupied.restrictTo(t.state.allocatable) }

// Outstanding returns what is reserved and not yet in the report.
// It leaves out what is only promised.
func (t *Target) Outstanding() Resources { return t.inUse().restrictTo(t.state.allocatable) }

// Nominated returns the part of [Target.Outstanding] that is promised to nominees.
func (t *Target) Nominated() (nominated Resources) {
	for h := range t.holds.all() {
		if h.reservation.State == Nominated {
			nominated = nominated.Add(t.state.chargeOf(h, t.holds).outstanding)
		}
	}
	if nominated.IsZero() {
		return nominated
	}
	return nominated.restrictTo(t.state.allocatable)
}

// Free returns the room that is left, without headroom.
func (t *Target) Free() Resources { return t.realRoom.restrictTo(t.state.allocatable) }

// FreeOf returns the room that is left of one resource.
func (t *Target) FreeOf(resource string) int64 { return t.realRoom.Get(resource) }

// RoomByNode yields the name of each node, with what it has left. It yields nothing unless [Target.SpansNodes].
// It is low-level, and includes the nodes that stand in for headroom and for resource models.
func (t *Target) RoomByNode() iter.Seq2[string, Resources] {
	return func(yield func(string, Resources) bool) {
		for i, room := range t.nodeRoom {
			if !yield(t.state.nodes[i].Name, room) {
				return
			}
		}
	}
}

// HasTerminating reports whether some of what runs is on its way out.
func (t *Target) HasTerminating() bool { return t.state.terminating }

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
	if !slices.ContainsFunc(t.state.runningNamed(r.Workload.Name), r.owns) {
		return false, false
	}
	return true, t.runsAllOf(compileReservation(r).holdOn(t.name))
}

// Tainted reports whether the target, or any of its nodes, has a taint.
func (t *Target) Tainted() bool { return t.tainted }

// SpansNodes reports whether the target has several nodes, listed or modelled.
// Measuring its room then takes time in proportion to their number.
func (t *Target) SpansNodes() bool { return t.multiNode }

// Deleting reports whether the target is being deleted.
func (t *Target) Deleting() bool { return t.deleting }
