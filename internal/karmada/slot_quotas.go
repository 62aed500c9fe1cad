package karmada

import (
	"maps"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/internal/quota"
)

// Karmada knows nothing of slots, so berth counts them against the FederatedResourceQuotas itself. With a
// quota of 8 CPU and a reservation of 6, claimants may place 8, and the other bindings together only 2.
//
// The usage is added up from the bindings and the ledger, and not read from status.overallUsed. Karmada's webhook
// adds a write there while berth's is still judging it, and does not say which part is claimants'.
//
// The committer calls all of this, so it takes no lock of the watched state.

// quotaUsers are what the bindings of a namespace count against its quotas.
type quotaUsers map[fleet.ID]quota.User

// QuotasOf implements [engine.QuotaReader].
func (s *Source) QuotasOf(namespace string) quota.Namespace {
	if !s.quotas.existIn(namespace) {
		return quota.Namespace{Name: namespace}
	}
	return s.quotas.usedBy(namespace, s.quotaUsersIn(s.engine.Latest().Snapshot, namespace, anyPriority))
}

// quotaUsersIn counts each binding with the most of what it has stored, what is held for its
// write, which the watch may not show yet, and what it is nominated for, from a priority up.
func (s *Source) quotaUsersIn(snapshot *fleet.Snapshot, namespace string, nomineesFrom int32) quotaUsers {
	users := quotaUsers{}
	for _, h := range s.origins.heirsIn(namespace) {
		b := h.inForce
		users[b.id()] = quota.User{ID: b.id(), Claim: b.workload.Claim, Cost: b.quotaUsage(b.placed())}
	}
	for r := range snapshot.Reservations(fleet.ID{Namespace: namespace}) {
		w := &r.Workload
		if w.Namespace != namespace {
			break
		}
		isNominee := r.State == fleet.Nominated && w.Priority >= nomineesFrom
		if w.Kind != object.KindBinding || r.Advance || r.Write == nil && !isNominee {
			continue
		}
		user, watched := users[w.ID]
		if !watched {
			user = quota.User{ID: w.ID, Claim: w.Claim}
		}
		user.Cost = user.Cost.Max(costOfAssignments(r))
		users[w.ID] = user
	}
	return users
}

func costOfAssignments(r *fleet.Reservation) (cost fleet.Resources) {
	for _, a := range r.Assignments {
		cost = cost.Add(shares(r.Workload.Shares(a.Replicas)).cost())
	}
	return cost
}

// usedBy returns what some users leave of a namespace's quotas.
func (q *quotas) usedBy(namespace string, users quotaUsers) quota.Namespace {
	counted := quota.Namespace{Name: namespace, Users: slices.Collect(maps.Values(users))}
	var used fleet.Resources
	for _, user := range users {
		used = used.Add(user.Cost)
	}
	q.mu.RLock()
	defer q.mu.RUnlock()
	for _, name := range slices.Sorted(maps.Keys(q.byNamespace[namespace])) {
		// Karmada does not count pods, and its quotas have no scopes.
		limits := q.byNamespace[namespace][name].limits.Without(func(resource string) bool { return resource == fleet.Pods })
		counted.Quotas = append(counted.Quotas, quota.Quota{
			Name: "FederatedResourceQuota " + name, Hard: limits, Left: limits.Sub(used), Applies: func(string) bool { return true },
		})
	}
	return counted
}

// reservedQuotaRefusal returns why a stored binding, changed to b, may not have a placement: it would use quota
// that unclaimed slots hold. It is nil if the binding may. The bindings in evictions count with what those leave them.
func (s *Source) reservedQuotaRefusal(snapshot *fleet.Snapshot, stored, b *binding, after []fleet.Assignment, evictions []eviction) *refusalError {
	id := b.id()
	if id.Kind != object.KindBinding || !s.quotas.existIn(id.Namespace) || !hasSlotsIn(snapshot, id.Namespace) {
		return nil
	}
	nomineesFrom := b.workload.Priority
	if snapshot.Nomination(id) != nil {
		nomineesFrom = noPriority // It was admitted with the others counted, so it does not wait for those that came later.
	}
	users := s.quotaUsersIn(snapshot, id.Namespace, nomineesFrom)
	for _, e := range evictions {
		if victim := e.victim; b.sharesQuota(victim.id()) {
			users[victim.id()] = quota.User{ID: victim.id(), Claim: victim.workload.Claim, Cost: e.quotaUsageLeft()}
		}
	}
	var before fleet.Resources
	if stored != nil {
		before = stored.quotaUsage(stored.placed())
	}
	usage := b.quotaUsage(after)
	users[id] = quota.User{ID: id, Claim: b.workload.Claim, Cost: before}
	growth := &fleet.Workload{ID: id, Claim: b.workload.Claim, Components: []fleet.Component{{Replicas: 1, Requests: usage.Sub(before)}}}
	if exceeded := s.quotas.usedBy(id.Namespace, users).CheckPods(snapshot, growth, 1); exceeded != nil {
		return &refusalError{"QuotaReserved", "it waits for its namespace's quota: " + exceeded.Error() + ". Let it claim a reservation, or shrink one"}
	}
	return nil
}

func hasSlotsIn(snapshot *fleet.Snapshot, namespace string) bool {
	for range snapshot.Advances(namespace) {
		return true
	}
	return false
}
