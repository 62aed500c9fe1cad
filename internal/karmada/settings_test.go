package karmada

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/karmada/object"
)

func TestTheBindingWinsThenTheWorkloadThenThePolicy(t *testing.T) {
	workload := settingsIn(map[string]string{"berth.dev/min-replicas": "2", "berth.dev/preemptible": "false"}, map[string]string{parkedAnnotation: "x"})
	policy := settingsIn(nil, map[string]string{"berth.dev/min-replicas": "5", onPreemptionKey: park})
	stored := cpuBinding(t, "web", 8, 8, func(b *object.Binding) { b.Metadata.Annotations["berth.dev/preemptible"] = "true" })
	b := stored.inheriting(workload.over(policy))
	if b.workload.NeverEvict || *b.workload.MinReplicas != 2 || !b.parks() || b.Metadata.Annotations[parkedAnnotation] != "" {
		t.Errorf("got the labels %v and the annotations %v", b.Metadata.Labels, b.Metadata.Annotations)
	}
	if stored.parks() {
		t.Error("the stored binding was changed")
	}
}

func TestSecretsAndKindsWithoutPodsAreNotRead(t *testing.T) {
	for name, change := range map[string]func(*object.Binding){
		"a Secret": func(b *object.Binding) { b.Spec.Resource.APIVersion, b.Spec.Resource.Kind = "v1", "Secret" },
		"no pods":  func(b *object.Binding) { b.Spec.Replicas, b.Spec.ReplicaRequirements = 0, nil },
	} {
		if origins := cpuBinding(t, "web", 1, 0, change).origins(); len(origins) > 0 {
			t.Errorf("%s: got %v", name, origins)
		}
	}
}

func TestAdmissionReadsWhatTheWatchLacks(t *testing.T) {
	for status, want := range map[int]string{http.StatusOK: "claim: gpus", http.StatusForbidden: "claim: ", http.StatusServiceUnavailable: "error"} {
		s := newIdleSource(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/apis/apps/v1" {
				fmt.Fprint(w, `{"kind": "APIResourceList", "resources": [{"name": "deployments/status", "kind": "Deployment"}, {"name": "deployments", "kind": "Deployment"}]}`)
				return
			}
			if r.URL.Path != "/apis/apps/v1/namespaces/team/deployments" || r.URL.Query().Get("fieldSelector") != "metadata.name=web" {
				t.Errorf("unexpected call of %s", r.URL)
			}
			w.WriteHeader(status)
			fmt.Fprint(w, `{"kind": "PartialObjectMetadataList", "apiVersion": "meta.k8s.io/v1", "items": [{"metadata": {"labels": {"berth.dev/reservation": "gpus"}}}]}`)
		})
		got := "error"
		if b, err := s.withCurrentSettings(t.Context(), cpuBinding(t, "web", 1, 0)); err == nil {
			got = "claim: " + b.workload.Claim
		}
		if got != want {
			t.Errorf("with the status %d: got %q, want %q", status, got, want)
		}
	}
}

func TestWhoMayBeAVictim(t *testing.T) {
	s := newIdleSource(t, http.NotFound)
	tenant := &fleet.Tenant{ID: s.see(cpuBinding(t, "low", 4, 4)).id()}
	if s.CanEvict(tenant) {
		t.Error("a binding whose workload has not been read is a victim")
	}
	s.withoutOrigins()
	otherScheduler := func(observed int64) func(*object.Binding) {
		return func(b *object.Binding) {
			b.Spec.SchedulerName, b.Metadata.Generation, b.Status.SchedulerObservedGeneration = "other", 3, observed
			b.Status.Conditions = []object.Condition{{Type: "Scheduled", Status: "True"}}
		}
	}
	for _, step := range []struct {
		what   string
		change func(*object.Binding)
		want   bool
	}{
		{"as it is", func(*object.Binding) {}, true},
		{"without a policy", func(b *object.Binding) { b.Metadata.Labels = nil }, false},
		{"suspended", func(b *object.Binding) { b.Spec.Suspension.Scheduling = new(true) }, false},
		{"protected since the snapshot", func(b *object.Binding) { b.Metadata.Labels["berth.dev/min-replicas"] = "2" }, false},
		{"handed to an unknown scheduler", otherScheduler(2), false},
		{"once that has answered", otherScheduler(3), true},
	} {
		s.see(cpuBinding(t, "low", 4, 4, step.change))
		if got := s.CanEvict(tenant); got != step.want {
			t.Errorf("%s: CanEvict is %t, want %t", step.what, got, step.want)
		}
	}
}
