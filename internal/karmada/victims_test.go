package karmada

import (
	"net/http"
	"testing"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/karmada/object"
)

// withoutOrigins makes the workloads and policies known, as if the API server had none of their kinds.
func (s *idleSource) withoutOrigins() {
	for _, k := range s.origins.kinds {
		k.notServed = true
	}
}

// A preemptor at the protection ceiling disregards NeverEvict, so that alone does not keep these from being chosen.
func TestNoPriorityEvictsWhatWouldFreeNoRoom(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*object.Binding)
		victim bool
	}{
		"it has opted out":         {func(b *object.Binding) { b.Metadata.Labels["berth.dev/preemptible"] = "false" }, true},
		"its pods are preserved":   {func(b *object.Binding) { b.Spec.PreserveResourcesOnDeletion = true }, false},
		"dispatching is suspended": {func(b *object.Binding) { b.Spec.Suspension.Dispatching = true }, false},
		"its writes are ignored":   {func(b *object.Binding) { b.Metadata.Labels[ignoreLabel] = "true" }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newIdleSource(t, http.NotFound)
			b := s.see(cpuBinding(t, "low", 4, 4, c.change))
			s.withoutOrigins()
			if got := s.CanEvict(&fleet.Tenant{ID: b.id(), Protection: b.workload.Protection}); got != c.victim {
				t.Errorf("CanEvict is %t, want %t", got, c.victim)
			}
		})
	}
}

func TestNoPriorityEvictsPodsUnderGracefulEviction(t *testing.T) {
	b := cpuBinding(t, "low", 4, 0)
	usage := bindingUsage{binding: b, draining: b.workload.Shares(4)}
	if entry := usage.entry(4, cores(1)); !entry.Static {
		t.Errorf("their protection is %+v, which a high priority overrides", entry.Protection)
	}
}

func TestADividedJobReturnsOnlyOnceItsWorkHasGone(t *testing.T) {
	s := newIdleSource(t, http.NotFound)
	job := func(placed int, status ...object.ClusterStatus) *binding {
		return cpuBinding(t, "job", 4, placed, func(b *object.Binding) { b.Spec.Resource.Kind, b.Status.AggregatedStatus = "Job", status })
	}
	applied := object.ClusterStatus{ClusterName: "c1", Applied: true}
	s.see(job(2, applied))
	evicted := s.see(job(0, applied))
	if s.knownRefusal(t.Context(), evicted, evicted, placementOf(4)) == nil {
		t.Error("it may return with other completions while its Work is there")
	}
	if refusal := s.knownRefusal(t.Context(), evicted, evicted, []fleet.Assignment{{Target: "c2", Replicas: 4}}); refusal != nil {
		t.Errorf("on another cluster: %v", refusal)
	}
	gone := s.see(job(0))
	if refusal := s.knownRefusal(t.Context(), gone, gone, placementOf(4)); refusal != nil {
		t.Errorf("without its Work: %v", refusal)
	}
}
