package kube

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/events"
	"github.com/berth/berth/policy"
)

// berth overrules the scheduler only for something that an operator or a tenant has asked for. Wherever it
// does, an Event on the pending pod names that thing. The text that the scheduler is sent cannot, since it
// has to stay constant.
const (
	reasonRoomReserved     = "RoomReserved"
	reasonVictimsProtected = "VictimsProtected"
	reasonEvictionRefused  = "EvictionRefused"
	reasonUnknownResource  = "UnknownResource"
	reasonVictimStuck      = "VictimStuck"
)

func (s *Source) warn(pod fleet.ID, reason, message string) {
	s.events.AddLimited(events.Warning("v1", pod, s.engine.Now(), reason, message))
}

// explainRejection is for a pod that the scheduler would have bound, and that passed berth's filter on no node.
func (s *Source) explainRejection(cycle *policy.Cycle) {
	if unknown := unknownResources(cycle.Snapshot, requestsOf(cycle.Workload)); len(unknown) > 0 {
		s.warn(cycle.Workload.ID, reasonUnknownResource, fmt.Sprintf(
			"No node lists %s. If the scheduler is set to ignore it, give it to berth's --ignored-resources too", events.Abridge(unknown)))
		return
	}
	holders := sets.New[string]()
	for i := range cycle.Candidates {
		candidate := &cycle.Candidates[i]
		if rejection, _ := candidate.Rejection(); rejection.AboutRoom() {
			holders.Insert(HoldersOn(candidate.Target, cycle.Workload, cycle.Ask.Missing(candidate.Target, 1))...)
		}
	}
	if len(holders) > 0 {
		s.warnOfHolders(cycle.Workload.ID, holders)
		s.explainNoVictims(cycle)
	}
	// A claimant whose slots are lent takes them back, and hears of that instead.
	if claimed := cycle.Ask.Claimed(); claimed != nil && len(holders) == 0 && len(cycle.Ask.LentSlots()) == 0 {
		s.warnOfClaim(cycle.Workload.ID, claimed)
	}
}

func (s *Source) warnOfClaim(pod fleet.ID, claimed *fleet.Reservation) {
	s.warn(pod, reasonRoomReserved, fmt.Sprintf("The pod claims %s, whose free slots are on nodes that the scheduler did not offer", describeHolder(claimed)))
}

// unknownResources returns the requested resources that no node lists or leaves uncounted.
func unknownResources(snapshot *fleet.Snapshot, requests fleet.Resources) (unknown []string) {
	for name, amount := range requests.All() {
		knows := func(node *fleet.Target) bool {
			_, listed := node.Allocatable().Lookup(name)
			return listed || slices.Contains(node.Report().Uncounted, name)
		}
		if amount > 0 && !slices.ContainsFunc(snapshot.Targets(), knows) {
			unknown = append(unknown, name)
		}
	}
	return unknown
}

func (s *Source) warnOfHolders(pod fleet.ID, holders sets.Set[string]) {
	if len(holders) > 0 {
		s.warn(pod, reasonRoomReserved, "Room that this pod could use is held by "+events.Abridge(sets.List(holders)))
	}
}

// HoldersOn describes the reservations on a node that hold some of what a pod is missing there. It leaves
// out binds that are under way, which the scheduler is about to see for itself.
func HoldersOn(node *fleet.Target, w *fleet.Workload, missing fleet.Resources) (holders []string) {
	for r := range node.Reservations() {
		isOwn := r.Workload.Matches(w.ID) || r.Advance && r.Workload.Name == w.Claim && r.Workload.Namespace == w.Namespace
		holdsMissing := slices.ContainsFunc(r.Workload.Shares(1), func(pods fleet.Share) bool { return !missing.Sub(pods.Cost).Equal(missing) })
		if r.Write == nil && !r.Landed() && !isOwn && holdsMissing {
			holders = append(holders, describeHolder(r))
		}
	}
	// Of many bookings, the first that has some of what is missing is the one to name.
	for _, r := range node.Calendar() {
		if !missing.Sub(r.SlotCost()).Equal(missing) {
			return append(holders, engine.DescribeFuture(r))
		}
	}
	return holders
}

func describeHolder(r *fleet.Reservation) string {
	name := r.Workload.Namespace + "/" + r.Workload.Name
	switch {
	case r.State == fleet.Nominated:
		return fmt.Sprintf("the nomination of %s (priority %d)", r.Workload.ID, r.Workload.Priority)
	case r.Lend:
		return fmt.Sprintf("reservation %s (which lends only to work of priority %d or less that can be evicted at any time, and only slots that nobody has borrowed)", name, r.Workload.Priority)
	case r.ExpiresAt.IsZero():
		return fmt.Sprintf("reservation %s (until it is released)", name)
	}
	return fmt.Sprintf("reservation %s (until %s)", name, r.ExpiresAt.UTC().Format(time.RFC3339))
}

// warnOfStuckVictims tells a nominee which of its victims are still there long after their grace period.
func (s *Source) warnOfStuckVictims(snapshot *fleet.Snapshot, nomination *fleet.Reservation) {
	var stuck []string
	for _, id := range s.engine.StuckPodsOn(snapshot, nomination) {
		stuck = append(stuck, id.Namespace+"/"+id.Name)
	}
	if len(stuck) > 0 {
		s.warn(nomination.Workload.ID, reasonVictimStuck, fmt.Sprintf(
			"On node %s, pods have not finished terminating long after their grace period: %s. This pod moves to other victims if there are any",
			nodeOf(nomination), events.Abridge(stuck)))
	}
}

func hasReservations(node *fleet.Target) bool {
	for range node.Reservations() {
		return true
	}
	return node.HasPromises()
}
