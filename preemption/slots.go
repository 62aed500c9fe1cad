package preemption

import (
	"slices"

	"github.com/berth/berth/fleet"
)

// The slots of an advance reservation are victims one by one. An unclaimed slot counts as one replica at
// the reservation's priority. A claimant frees nothing by leaving, since its slot stays. So it is a victim
// together with the room that it had in the slots, and the two count as one replica.
//
// Say that 8 slots of one GPU fill a node, that 7 are claimed, and that a preemptor needs 2 GPUs. The
// victims are the youngest claimant, and the reservation with a [fleet.Victim.Room] of 2 GPUs.

// protectAsClaimant gives a claimant the protection of its advance reservation, where that is stronger.
func (s *search) protectAsClaimant(m *locatedTenant) {
	if m.Claim == "" || m.Borrows || m.Reservation != nil && (m.Reservation.Advance || m.Reservation.State == fleet.Nominated) {
		return
	}
	claimed := s.cycle.Snapshot.Advance(m.Namespace, m.Claim)
	if claimed == nil || claimed.IsFuture() {
		return
	}
	m.Priority = max(m.Priority, claimed.Workload.Priority)
	if claimed.On(m.target.Name()) != nil {
		m.inSlotsOf, m.NeverEvict = claimed, m.NeverEvict || claimed.Workload.NeverEvict
	}
}

// hasIndependentSlots reports whether the tenant is an advance reservation that is not a gang's.
func (m *locatedTenant) hasIndependentSlots() bool {
	return m.fate == fleet.CancelAdvance && m.Gang == "" && m.Kind != fleet.KindGang
}

// countUnclaimedSlots makes the tenant an elastic one that can lose every slot that has unclaimed room.
func (m *locatedTenant) countUnclaimedSlots() {
	m.Pods, m.MinReplicas = 0, new(int32(0))
	for _, stake := range m.Stakes {
		m.Pods += stake.Count
	}
}

// room returns what the pods free.
func (v victimPods) room() (room fleet.Resources) {
	if v.stake != nil {
		return v.stake.Cost.Times(v.count)
	}
	for _, stake := range v.Stakes {
		room = room.Add(stake.Cost.Times(stake.Count))
	}
	return room
}

// withSlotRoom adds to the victims the room that a reservation loses with some pods, if it loses any.
func withSlotRoom(victims []fleet.Victim, pods victimPods) []fleet.Victim {
	slots := pods.inSlotsOf
	if pods.hasIndependentSlots() {
		slots = pods.Reservation
	}
	if slots == nil {
		return victims
	}
	id, target := slots.Workload.ID, pods.target.Name()
	i := slices.IndexFunc(victims, func(v fleet.Victim) bool { return v.Fate == fleet.CancelAdvance && v.ID == id && v.Target == target })
	switch {
	case i < 0:
		i, victims = len(victims), append(victims, fleet.Victim{ID: id, Fate: fleet.CancelAdvance, Target: target, Priority: slots.Workload.Priority})
	case victims[i].Room.IsZero():
		return victims // It goes whole, with its gang.
	}
	v, held := &victims[i], slots.On(target).Replicas
	v.Room = v.Room.Add(pods.room())
	v.Replicas = min(held, clamp(int64(v.Replicas)+pods.count))
	v.Keep = held - v.Replicas
	return victims
}
