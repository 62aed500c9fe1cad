package controlplane_test

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/test/internal/karmada"
)

func deploymentsClaimAReservationAcrossClusters(s *scenario) {
	both := s.borrow(nodes(1, "cpu=4"), nodes(1, "cpu=4"))
	s.limit("cpu=8")
	reservations := s.fleet.Reservations(s.namespaces[0])
	_, err := reservations.Create(s.Context(), karmada.ParseObject(s, fmt.Sprintf(`{apiVersion: berth.dev/v1alpha1, kind: Reservation, metadata: {name: train},
  spec: {replicas: 8, requests: {cpu: "1"}, selector: {matchLabels: {team: a}}, placement: {clusterAffinity: {clusterNames: [%s, %s]}}}}`,
		both[0].Name, both[1].Name)), metav1.CreateOptions{})
	must(s, err)
	release := func() {
		must(s, reservations.DeleteCollection(context.WithoutCancel(s.Context()), metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	s.Cleanup(release)
	isReadyAndClaimed := func(slots int32) func() error {
		return func() error {
			stored, err := reservations.Get(s.Context(), "train", metav1.GetOptions{})
			must(s, err)
			status := karmada.Recode[v1alpha1.Reservation](stored).Status
			if !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) || status.Claimed != slots {
				return fmt.Errorf("want it Ready with %d slots claimed, got %s", slots, karmada.Marshal(status))
			}
			return nil
		}
	}
	s.eventually(isReadyAndClaimed(0), both[0].hasFree("cpu=0"), both[1].hasFree("cpu=0"))
	stranger := s.deployment("stranger", 1, "cpu=1").in(s.newNamespace()).apply()
	s.eventually(stranger.refused)

	byLabel, bySelector := s.deployment("by-label", 5, "cpu=1"), s.deployment("by-selector", 2, "cpu=1")
	byLabel.Labels, bySelector.Labels = map[string]string{"berth.dev/reservation": "train"}, map[string]string{"team": "a"}
	byLabel.start()
	bySelector.start()
	s.eventually(isReadyAndClaimed(7), stranger.placed(0))

	release()
	s.eventually(stranger.runs(1), byLabel.runs(5), bySelector.runs(2))
}
