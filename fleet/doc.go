// Package fleet holds berth's vocabulary and the arithmetic of what fits where.
//
// A [Report] says what a source last saw on a target, and a [Reservation] what
// a [Workload] was promised. A [Snapshot] joins the two: it derives each
// [Target]'s free room once, and again only when that target changes. An [Ask]
// measures one workload against a snapshot, and [Snapshot.Check] decides
// whether a reservation may be granted.
//
// The package has no clock and does no I/O. Values that are handed to a
// snapshot, or read from one, are shared and must not be modified.
//
// # Words
//
// A hold is what a reservation keeps on one target. The part of it that the report does not
// show yet is outstanding. A nomination is a reservation that keeps room for a preemptor,
// the nominee, until its victims have left; a mark is one of those victims, with the
// nomination. An advance reservation holds slots, and the workloads that use them are its
// claimants. A tenant is a workload with all that it runs and holds on one target.
//
// # Map
//
//	What is stored      workload.go, placement.go, report.go, quota.go, reservation.go, victim.go, budget.go
//	Amounts             resources.go, quantity.go
//	Snapshots           snapshot.go reads one, draft.go makes the next; groups.go finds affinity peers
//	A report's room     report_state.go, with headroom.go and models.go
//	A hold's cost       hold.go, charge.go, pods.go, replica_spec.go
//	A target's room     target.go, derive.go, target_cache.go; on nodes: layout.go, pod_kind.go
//	Slots               slots.go
//	What fits           ask.go, room.go, reserve.go, check.go
//	For preemption      tenant.go, shortage.go, without.go, freed.go, nominee.go
//
// A plugin needs [Snapshot], [Target], [Workload], [Room] and [Resources]. The types that
// are marked as low-level serve berth's own ledger and its search for victims.
package fleet
