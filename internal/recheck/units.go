package recheck

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
)

// affected is the workloads that a preemption touches. Gangs go by namespace and name.
type affected struct {
	targets          sets.Set[string]
	workloads, gangs sets.Set[fleet.ID]
	// names are those of the workloads, sorted. A report may list a workload without the UID that its reservation has.
	names []string
}

func affectedBy(snapshot *fleet.Snapshot, victims []fleet.Victim) affected {
	a := affected{targets: sets.New[string](), workloads: sets.New[fleet.ID](), gangs: sets.New[fleet.ID]()}
	for _, v := range victims {
		if v.Fate != fleet.Leaving {
			a.targets.Insert(v.Target)
			a.workloads.Insert(v.ID)
			a.names = append(a.names, v.Name)
		}
	}
	slices.Sort(a.names)
	a.names = slices.Compact(a.names)
	for name := range a.targets {
		for _, tenant := range a.on(snapshot.Target(name)) {
			if tenant.Gang != "" {
				a.gangs.Insert(fleet.ID{Namespace: tenant.Namespace, Name: tenant.Gang})
			}
		}
	}
	return a
}

// on returns the affected tenants of a target, which may be nil.
func (a affected) on(t *fleet.Target) (tenants []fleet.Tenant) {
	if t == nil {
		return nil
	}
	for _, tenant := range t.TenantsNamed(a.namesOn(t)) {
		if a.workloads.Has(tenant.ID) || a.gangs.Has(fleet.ID{Namespace: tenant.Namespace, Name: tenant.Gang}) {
			tenants = append(tenants, tenant)
		}
	}
	return tenants
}

// namesOn returns the sorted names to look up on a target: those of the affected workloads, and of the members of their gangs.
//
// A plan can have a few victims among the 100,000 pods of a cluster, or a thousand victims on as many nodes. So it
// goes through the shorter of the two lists. Only the target can say who is in a gang.
func (a affected) namesOn(t *fleet.Target) []string {
	if len(a.gangs) == 0 && len(a.names) <= len(t.Report().Running) {
		return a.names
	}
	names := sets.New[string]()
	noteIfAffected := func(id fleet.ID, gang string) {
		_, isAffected := slices.BinarySearch(a.names, id.Name)
		if isAffected || gang != "" && a.gangs.Has(fleet.ID{Namespace: id.Namespace, Name: gang}) {
			names.Insert(id.Name)
		}
	}
	for _, r := range t.Report().Running {
		noteIfAffected(r.ID, r.Gang)
	}
	for r := range t.Reservations() {
		noteIfAffected(r.Workload.ID, r.Workload.Gang)
	}
	return sets.List(names)
}

// unitOf names what a tenant is evicted together with: its gang, or only itself.
func unitOf(tenant fleet.Tenant) fleet.ID {
	if tenant.Gang != "" {
		return fleet.ID{Namespace: tenant.Namespace, Name: tenant.Gang}
	}
	return tenant.ID
}

// byUnit groups the affected tenants of a target, which may be nil.
func (a affected) byUnit(t *fleet.Target) map[fleet.ID][]fleet.Tenant {
	tenants := map[fleet.ID][]fleet.Tenant{}
	for _, tenant := range a.on(t) {
		unit := unitOf(tenant)
		tenants[unit] = append(tenants[unit], tenant)
	}
	return tenants
}

// unitsOf returns the unit of each victim.
func unitsOf(snapshot *fleet.Snapshot, victims []fleet.Victim) map[fleet.ID]fleet.ID {
	units, affected := map[fleet.ID]fleet.ID{}, affectedBy(snapshot, victims)
	for _, v := range victims {
		units[v.ID] = v.ID
	}
	for name := range affected.targets {
		for _, tenant := range affected.on(snapshot.Target(name)) {
			units[tenant.ID] = unitOf(tenant)
		}
	}
	return units
}
