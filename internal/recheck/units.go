package recheck

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
)

// affected is the workloads that a preemption touches. Gangs go by namespace and name.
type affected struct {
	targets          sets.Set[string]
	workloads, gangs sets.Set[fleet.ID]
}

func affectedBy(snapshot *fleet.Snapshot, victims []fleet.Victim) affected {
	a := affected{sets.New[string](), sets.New[fleet.ID](), sets.New[fleet.ID]()}
	for _, v := range victims {
		if v.Fate != fleet.Leaving {
			a.targets.Insert(v.Target)
			a.workloads.Insert(v.ID)
		}
	}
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

// namesOn returns, sorted, the names of the affected workloads, and of whatever on a target is in one of their gangs.
func (a affected) namesOn(t *fleet.Target) []string {
	names := sets.New[string]()
	for id := range a.workloads {
		names.Insert(id.Name)
	}
	if len(a.gangs) == 0 {
		return sets.List(names)
	}
	noteIfInGang := func(id fleet.ID, gang string) {
		if gang != "" && a.gangs.Has(fleet.ID{Namespace: id.Namespace, Name: gang}) {
			names.Insert(id.Name)
		}
	}
	for _, r := range t.Report().Running {
		noteIfInGang(r.ID, r.Gang)
	}
	for r := range t.Reservations() {
		noteIfInGang(r.Workload.ID, r.Workload.Gang)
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
