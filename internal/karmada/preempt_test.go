package karmada

import (
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/reservation"
)

func TestANomineeDoesNotWaitForAClusterThatIsRuledOut(t *testing.T) {
	full := fleet.Resources{}.With(fleet.CPU, 4000).With(fleet.Pods, 110)
	notReady := []corev1.Taint{{Key: "cluster.karmada.io/not-ready", Effect: corev1.TaintEffectNoSchedule}}
	for name, c := range map[string]struct {
		c1, c2 fleet.Report
		lost   bool
	}{
		"its victims are still in the summary": {c1: fleet.Report{Allocatable: full, Used: full}},
		"another cluster has died":             {c1: fleet.Report{Allocatable: full, Used: full}, c2: fleet.Report{Taints: notReady}},
		"its cluster has died":                 {c1: fleet.Report{Allocatable: full, Used: full, Taints: notReady}, lost: true},
		"its cluster has lost all nodes":       {lost: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newIdleSource(t, http.NotFound)
			s.engine.Observe(reservation.Observation{Reports: map[string]*fleet.Report{"c1": &c.c1, "c2": &c.c2}})
			b := cpuBinding(t, "urgent", 4, 0, func(b *object.Binding) { b.Spec.Clusters = nil })
			s.nominate(b)
			view := s.engine.Latest()
			plan, err := s.engine.Plan(t.Context(), view.Snapshot, engine.Request{Workload: b.workload, Profile: engine.KarmadaProfile})
			if err != nil {
				t.Fatal(err)
			}
			rejected := plan.Decision().Rejected
			if got := b.lostNominatedCluster(view.Nomination(b.id()), rejected); got != c.lost {
				t.Errorf("the cluster is lost: %t, want %t; the objections are %+v", got, c.lost, rejected)
			}
		})
	}
}

func TestAQuotedDenialGetsNoSecondFullStop(t *testing.T) {
	if got, want := endedMessage("over the limit.", true), "Its nomination has ended: over the limit. "+noSecondSet; got != want {
		t.Errorf("the message is %q, want %q", got, want)
	}
}
