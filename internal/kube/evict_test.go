package kube

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/waiting"
)

func TestAPreemptorIsTriedAgainWhenAPodIsNoLongerSpared(t *testing.T) {
	for _, priority := range []int32{10, engine.DefaultProtectionCeiling} {
		o, until := newOffline(t, "a"), time.Now().Add(spareFor).Truncate(time.Second)
		spared := o.put("victim", "a", 0, nil)
		spared.CreationTimestamp = metav1.NewTime(until.Add(-time.Hour))
		spared.Annotations = map[string]string{sparedAnnotation: until.Format(time.RFC3339)}
		o.cluster.applyPods(feed.Change[*pod]{Put: []*pod{podOf(spared)}, ResourceVersion: o.version})
		p := o.put("p", "", priority, nil)
		o.filter(p, "a")
		result, err := o.waiterOf(o.pendingOf(p)).Try(t.Context(), waiting.Attempt{Snapshot: o.engine.Latest().Snapshot, Now: time.Now()})
		check(t, err)
		if result.State != waiting.Blocked || !result.RetryAt.Equal(until) {
			t.Errorf("at priority %d the pod is %s until %v, want it blocked until %v", priority, result.State, result.RetryAt, until)
		}
	}
}

func TestAVictimUnderSeveralBudgetsStaysIfOneHasRunOut(t *testing.T) {
	var deletions atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			deletions.Add(1)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"apiVersion":"v1","kind":"Pod"}`))
	}))
	defer server.Close()
	o := newOffline(t, "a")
	client, err := newClient(&rest.Config{Host: server.URL})
	check(t, err)
	o.client = client
	allow := func(name string, disruptions int32) {
		o.cluster.applyBudgets(feed.Change[budget]{Put: []budget{budgetOf(&policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "test", Name: name},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
			Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: disruptions},
		})}})
	}
	id := WorkloadOf(o.put("victim", "a", 0, nil)).ID
	evict := func() error {
		p, _ := o.cluster.pod(id)
		return o.evict(t.Context(), &fleet.Reservation{}, victim{&fleet.Victim{ID: id}, p}, nil)
	}

	allow("first", 1)
	allow("second", 0)
	if err := evict(); !apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) || deletions.Load() != 0 {
		t.Fatalf("under a spent budget: %v, with %d deletions", err, deletions.Load())
	}
	allow("second", 1)
	if err := evict(); err != nil || deletions.Load() != 1 {
		t.Fatalf("once both allow it: %v, with %d deletions", err, deletions.Load())
	}
}
