// Package quota counts the slots of advance reservations against the quotas of a whole namespace. It is pure.
//
// An API server counts pods against a quota, and knows nothing of slots. So berth adds the room of the slots
// that no claimant stands for. Say that a quota of 16 GPUs has 6 used, of which 2 are claimants of a reservation
// of 8. The namespace then counts 6 + (8 − 2) = 12, and may reserve or run 4 more.
package quota

import (
	"fmt"

	"github.com/berth/berth/fleet"
)

// Namespace is the quotas of one namespace, with what is needed to tell how much of their usage is claimants'.
type Namespace struct {
	Name   string
	Quotas []Quota
	// Users are those among all that the quotas count which claim a reservation, or wait.
	Users []User
}

// Quota is one limit on a namespace.
type Quota struct {
	// Name includes the kind, as in "ResourceQuota gpus".
	Name string
	// Hard is the limit.
	Hard fleet.Resources
	// Left is the limit less the usage, for the resources that have a limit.
	Left fleet.Resources
	// Applies reports whether a priority class is within the quota's scope.
	Applies func(priorityClassName string) bool
}

// User is a workload that is part of the quotas' usage.
type User struct {
	ID                       fleet.ID
	Claim, PriorityClassName string
	Cost                     fleet.Resources
	// Waits says that it has no node yet.
	Waits bool
}

// ExceededError says by how much a request is over a quota.
type ExceededError struct {
	Quota        string
	Needed, Left fleet.Resources
	// Reserved is what other reservations count against the quota.
	Reserved fleet.Resources
}

func (e *ExceededError) Error() string {
	text := fmt.Sprintf("it needs %s of %s, which has %s left", e.Needed, e.Quota, e.Left)
	if e.Reserved.Equal(fleet.Resources{}) {
		return text
	}
	return fmt.Sprintf("%s beside the %s of unclaimed slots", text, e.Reserved)
}

// CheckSlots returns an [*ExceededError] if an advance reservation may not have so many slots. Only growth can be refused.
func (n Namespace) CheckSlots(snapshot *fleet.Snapshot, w *fleet.Workload, slots int32) error {
	for _, q := range n.Quotas {
		if !q.Applies(w.PriorityClassName) {
			continue
		}
		claimed := n.claimed(q, func(User) bool { return true })
		unclaimed := n.unclaimed(snapshot, q, claimed)
		needed, had := costOf(w, slots).Sub(claimed[w.Name]), unclaimed[w.Name]
		delete(unclaimed, w.Name)
		grows := func(resource string) bool { return needed.Get(resource) > had.Get(resource) }
		if err := exceeds(q.Name, needed, q.Left, sum(unclaimed), grows); err != nil {
			return err
		}
	}
	return nil
}

// CheckPods returns an [*ExceededError] if pods may not be bound, because unclaimed slots have the rest of a quota.
// The API server has admitted them, so nothing else is a reason to refuse them.
func (n Namespace) CheckPods(snapshot *fleet.Snapshot, w *fleet.Workload, replicas int32) error {
	isBound := func(u User) bool { return !u.Waits || u.ID != w.ID && snapshot.Reservation(u.ID) != nil }
	for _, q := range n.Quotas {
		if !q.Applies(w.PriorityClassName) {
			continue
		}
		// Pods that wait are left out, or 9 pods that wait for the last 8 GPUs would all be refused.
		var waiting fleet.Resources
		for _, u := range n.Users {
			if q.Applies(u.PriorityClassName) && !isBound(u) {
				waiting = waiting.Add(u.Cost)
			}
		}
		unclaimed := n.unclaimed(snapshot, q, n.claimed(q, isBound))
		needed, reserved := costOf(w, replicas).Sub(unclaimed[w.Claim]), sum(unclaimed)
		isReserved := func(resource string) bool { return reserved.Get(resource) > 0 }
		left := q.Left.Add(waiting.Without(func(resource string) bool { return !limits(q.Left, resource) }))
		if err := exceeds(q.Name, needed, left, reserved, isReserved); err != nil {
			return err
		}
	}
	return nil
}

// claimed adds up some of the users within a quota's scope, by the name that they claim.
func (n Namespace) claimed(q Quota, counts func(User) bool) map[string]fleet.Resources {
	claimed := map[string]fleet.Resources{}
	for _, u := range n.Users {
		if u.Claim != "" && q.Applies(u.PriorityClassName) && counts(u) {
			claimed[u.Claim] = claimed[u.Claim].Add(u.Cost)
		}
	}
	return claimed
}

// unclaimed returns what each reservation adds to a quota's usage. Missing slots count, so that they can come back.
// A gang's do not, since its pods exist, and nor do a booking's.
func (n Namespace) unclaimed(snapshot *fleet.Snapshot, q Quota, claimed map[string]fleet.Resources) map[string]fleet.Resources {
	unclaimed := map[string]fleet.Resources{}
	for r := range snapshot.Advances(n.Name) {
		if w := &r.Workload; w.Kind != fleet.KindGang && !r.IsFuture() && q.Applies(w.PriorityClassName) {
			// A nomination has the totals that its reservation is to have.
			unclaimed[w.Name] = unclaimed[w.Name].Max(costOf(w, r.SlotCount()).Sub(claimed[w.Name]))
		}
	}
	return unclaimed
}

func costOf(w *fleet.Workload, replicas int32) (cost fleet.Resources) {
	for _, share := range w.Shares(replicas) {
		cost = cost.Add(share.Cost.Times(share.Replicas))
	}
	return cost
}

func sum(amounts map[string]fleet.Resources) (total fleet.Resources) {
	for _, amount := range amounts {
		total = total.Add(amount)
	}
	return total
}

func limits(left fleet.Resources, resource string) bool {
	_, listed := left.Lookup(resource)
	return listed
}

// exceeds compares the resources that a quota limits and that matter.
func exceeds(quota string, needed, left, reserved fleet.Resources, matters func(resource string) bool) error {
	left = left.Sub(reserved)
	suffices := func(resource string) bool {
		return !limits(left, resource) || !matters(resource) || needed.Get(resource) <= left.Get(resource)
	}
	if needed.Without(suffices).IsZero() {
		return nil
	}
	return &ExceededError{Quota: quota, Needed: needed.Without(suffices), Left: left.Without(suffices), Reserved: reserved.Without(suffices)}
}
