package controlplane_test

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/test/internal/karmada"
)

const (
	minReplicas  = "berth.dev/min-replicas"
	onPreemption = "berth.dev/on-preemption"
)

func minReplicasOnTheWorkloadIsObeyed(s *scenario) {
	s.cluster(nodes(1, "cpu=4")...)
	elastic := s.deployment("elastic", 4, "cpu=1").priority("low")
	elastic.Labels = map[string]string{minReplicas: "2"}
	elastic.start()

	s.deployment("urgent", 2, "cpu=1").priority("high").start()
	s.eventually(elastic.placed(2), elastic.runs(2))
}

func parkOnTheWorkloadOrItsPolicyIsObeyed(s *scenario) {
	s.cluster(nodes(1, "cpu=4")...)
	byWorkload := s.deployment("by-workload", 2, "cpu=1").priority("low")
	byWorkload.Annotations = map[string]string{onPreemption: "Park"}
	byPolicy := s.deployment("by-policy", 2, "cpu=1").priority("low")
	byPolicy.policy.Annotations = map[string]string{onPreemption: "Park"}
	byWorkload.start()
	byPolicy.start()

	s.deployment("urgent", 4, "cpu=1").priority("high").start()
	s.eventually(byWorkload.is("parked", (*karmada.Binding).Suspended), byPolicy.is("parked", (*karmada.Binding).Suspended))
}

func labelOnTheBindingWins(s *scenario) {
	s.cluster(nodes(1, "cpu=4")...)
	elastic := s.deployment("elastic", 4, "cpu=1").priority("low")
	elastic.Labels = map[string]string{minReplicas: "4"}
	elastic.start()
	_, err := s.fleet.Dynamic.Resource(karmada.Bindings).Namespace(elastic.Namespace).Patch(s.Context(), elastic.bindingName(),
		types.MergePatchType, []byte(`{"metadata": {"labels": {"`+minReplicas+`": "2"}}}`), metav1.PatchOptions{})
	must(s, err)

	s.deployment("urgent", 2, "cpu=1").priority("high").start()
	s.eventually(elastic.placed(2), elastic.runs(2))
}
