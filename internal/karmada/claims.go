package karmada

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/events"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/policy"
)

// SetClaimSelectors replaces the selectors, and has the bindings that they concern claim anew. The source is
// not healthy before the first call, since the bindings that a selector picks would look like strangers in the slots.
func (s *Source) SetClaimSelectors(selectors kube.ClaimSelectors) {
	s.takeInSettings(func() (stored []*binding) {
		for namespace := range selectors.Differing(s.currentClaimSelectors()) {
			for _, h := range s.origins.heirsIn(namespace) {
				stored = append(stored, h.stored)
			}
		}
		s.claimSelectors.Store(&selectors)
		return stored
	})
	s.selectorsApplied.Store(true)
	s.engine.Notify()
}

func (s *Source) currentClaimSelectors() kube.ClaimSelectors {
	if selectors := s.claimSelectors.Load(); selectors != nil {
		return *selectors
	}
	return nil
}

// claiming returns the binding with the claim that a selector gives it, or the same one if none does.
// A selector sees the binding's own labels over those that it inherits.
func (b *binding) claiming(selectors kube.ClaimSelectors, inherited settings) *binding {
	namespace := b.id().Namespace
	if b.workload.Claim != "" || b.workload.HasNoReplicas() || len(selectors[namespace]) == 0 {
		return b
	}
	claim := selectors.ClaimOf(namespace, labels.Set(merged(inherited.selectable, b.Metadata.Labels)))
	if claim == "" {
		return b
	}
	claimant := *b.workload
	claimant.Claim = claim
	return &binding{b.Binding, &claimant}
}

// warnOfUnknownClaim tells a binding that it claims a reservation for which there are no slots.
func (s *Source) warnOfUnknownClaim(snapshot *fleet.Snapshot, b *binding) {
	if w := b.workload; w.Claim != "" && snapshot.Advance(w.Namespace, w.Claim) == nil {
		s.warn(b, "ReservationNotFound", fmt.Sprintf(
			"It claims reservation %s/%s, which does not exist, has ended or is still Pending. It is placed like any other binding", w.Namespace, w.Claim))
	}
}

// warnOfHolders tells a binding whose write does not fit who holds what it lacks, on the clusters that no rule keeps it from.
func (s *Source) warnOfHolders(snapshot *fleet.Snapshot, w *write, rejected []policy.Rejection) {
	asking := w.request().Workload // The new binding's own would count the proposal as room that it has.
	ask, holders := snapshot.Ask(asking, false), sets.New[string]()
	for _, t := range snapshot.Targets() {
		rulesOut := func(r policy.Rejection) bool { return r.Target == t.Name() && !r.AboutRoom() }
		if !slices.ContainsFunc(rejected, rulesOut) {
			holders.Insert(kube.HoldersOn(t, asking, ask.Missing(t, asking.Replicas))...)
		}
	}
	if len(holders) > 0 {
		s.warn(w.new, "RoomReserved", "Room that this binding could use is held by "+events.Abridge(sets.List(holders)))
	}
}
