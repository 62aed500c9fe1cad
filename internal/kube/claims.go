package kube

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
)

const (
	reasonReservationNotFound   = "ReservationNotFound"
	reasonReservationNotStarted = "ReservationNotStarted"
)

// ClaimSelector makes the workloads that it selects claimants of a reservation.
type ClaimSelector struct {
	Reservation string
	labels.Selector
}

// ClaimSelectors are by namespace. Of several that select a workload, the first counts. The value is immutable.
type ClaimSelectors map[string][]ClaimSelector

// ClaimOf returns the reservation that a workload with some labels claims, or nothing. Its own label comes before any selector.
func (s ClaimSelectors) ClaimOf(namespace string, of labels.Labels) string {
	if name := of.Get(ReservationLabel); name != "" {
		return name
	}
	for _, selector := range s[namespace] {
		if selector.Matches(of) {
			return selector.Reservation
		}
	}
	return ""
}

// Differing returns the namespaces whose selectors are not the same in both.
func (s ClaimSelectors) Differing(other ClaimSelectors) sets.Set[string] {
	same := func(a, b ClaimSelector) bool {
		return a.Reservation == b.Reservation && sameSelector(a.Selector, b.Selector)
	}
	differing := sets.New[string]()
	for namespace := range sets.KeySet(s).Union(sets.KeySet(other)) {
		if !slices.EqualFunc(s[namespace], other[namespace], same) {
			differing.Insert(namespace)
		}
	}
	return differing
}

// SetClaimSelectors replaces the selectors, and has the pods that they concern claim anew.
func (s *Source) SetClaimSelectors(selectors ClaimSelectors) {
	c := s.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	namespaces, touched := selectors.Differing(c.claimSelectors), sets.New[string]()
	if len(namespaces) == 0 {
		return
	}
	c.claimSelectors = selectors
	for key, old := range c.pods {
		if !namespaces.Has(key.Namespace) {
			continue
		}
		if p := old.claiming(selectors); p != old {
			c.replacePod(old, p, touched)
		}
	}
	c.changed(touched, nil)
}

func (c *cluster) currentClaimSelectors() ClaimSelectors {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.claimSelectors
}

// claiming returns the pod with the claim that some selectors give it, or the same one if it has that.
func (p *pod) claiming(selectors ClaimSelectors) *pod {
	claim := selectors.ClaimOf(p.running.Namespace, p.labels)
	if claim == p.running.Claim {
		return p
	}
	next := p.clone()
	next.running.Claim = claim
	if p.pending != nil {
		next.pending = withClaim(p.pending, claim)
	}
	if p.member != nil {
		next.member = new(*p.member)
		next.member.workload = withClaim(p.member.workload, claim)
	}
	return next
}

func withClaim(w *fleet.Workload, claim string) *fleet.Workload {
	changed := *w
	changed.Claim = claim
	return &changed
}

// schedulerRefusesSlot reports whether berth has sent a claimant to the node of a free slot, and the scheduler has not offered that node.
//
// The scheduler tries that node before any other, so one of its own rules, such as for a host port or a volume,
// keeps the pod away. The pod may then go anywhere, and the slot follows it.
func schedulerRefusesSlot(snapshot *fleet.Snapshot, w *fleet.Workload, nominatedNode string, offered []string) bool {
	return w.Claim != "" && snapshot.Advance(w.Namespace, w.Claim).On(nominatedNode) != nil && !slices.Contains(offered, nominatedNode)
}

// warnOfUnknownClaim tells a pod that it claims a reservation for which there are no slots.
func (s *Source) warnOfUnknownClaim(snapshot *fleet.Snapshot, w *fleet.Workload) {
	if w.Claim == "" {
		return
	}
	switch claimed := snapshot.Advance(w.Namespace, w.Claim); {
	case claimed == nil:
		s.warn(w.ID, reasonReservationNotFound, fmt.Sprintf(
			"The pod claims reservation %s/%s, which does not exist, has ended or is still Pending. It is placed like any other pod", w.Namespace, w.Claim))
	case claimed.IsFuture():
		s.warn(w.ID, reasonReservationNotStarted, "The pod claims "+engine.DescribeFuture(claimed)+". Until then it is placed like any other pod")
	}
}

// warnOfUnknownClaims covers the pods that wait, about which the scheduler does not ask if it sees no room itself.
func (s *Source) warnOfUnknownClaims(snapshot *fleet.Snapshot) {
	for _, p := range s.cluster.quotas.waitingClaimants() {
		s.warnOfUnknownClaim(snapshot, p.pending)
	}
}
