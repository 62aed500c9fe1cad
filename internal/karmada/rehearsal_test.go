package karmada

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/client-go/rest"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/openapi"
	"github.com/berth/berth/reservation"
)

// idleSource is a source that watches nothing: a test hands it the events, and answers its calls.
type idleSource struct {
	*Source
	t      *testing.T
	ledger *reservation.Ledger
}

func newIdleSource(t *testing.T, api http.HandlerFunc) *idleSource {
	t.Helper()
	ledger, err := reservation.Open(t.Context(), reservation.Config{DataDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(ledger.Close)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		api(w, r)
	}))
	t.Cleanup(server.Close)
	profiles, err := config.Profiles(config.Options{})
	if err != nil {
		t.Fatal(err)
	}
	s, err := NewSource(Config{
		Engine: engine.New(engine.Config{Ledger: ledger, Profiles: profiles}),
		REST:   &rest.Config{Host: server.URL}, Logger: zap.NewNop(), Metrics: prometheus.NewRegistry(),
	})
	if err != nil {
		t.Fatal(err)
	}
	s.SetClaimSelectors(nil)
	return &idleSource{s, t, ledger}
}

// cpuBinding returns a binding in the namespace team, whose replicas take 1 CPU each, with some of them on c1.
func cpuBinding(t *testing.T, name string, replicas, placed int, change ...func(*object.Binding)) *binding {
	t.Helper()
	b, err := openapi.DecodeKubernetes[object.Binding](fmt.Appendf(nil, `{"kind": "ResourceBinding",
		"metadata": {"namespace": "team", "name": %q, "resourceVersion": "50", "labels": {%q: "id"}, "annotations": {}},
		"spec": {"resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": %[1]q, "resourceVersion": "40"},
			"placement": {"replicaScheduling": {"replicaSchedulingType": "Divided"}},
			"replicas": %[3]d, "clusters": [{"name": "c1", "replicas": %d}], "replicaRequirements": {"resourceRequest": {"cpu": 1}}}}`,
		name, policyIDLabel, replicas, placed))
	if err != nil {
		t.Fatal(err)
	}
	for _, apply := range change {
		apply(b)
	}
	return bindingOf(b)
}

func (s *idleSource) see(b *binding) *binding {
	s.takeInBindings(object.KindBinding, feed.Change[*binding]{Put: []*binding{b}})
	return b
}

func (s *idleSource) nominate(b *binding) {
	s.t.Helper()
	err := s.ledger.Update(s.t.Context(), func(tx *reservation.Tx) error {
		now := time.Now()
		tx.Put(tx.View().Ask(b.workload, false).Nominate(placementOf(b.workload.Replicas), nil, now, now.Add(time.Hour)))
		return nil
	})
	if err != nil {
		s.t.Fatal(err)
	}
}

func placementOf(replicas int32) []fleet.Assignment {
	return []fleet.Assignment{{Target: "c1", Replicas: replicas}}
}

func cores(n int64) fleet.Resources { return fleet.Resources{}.With("cpu", 1000*n) }

func deny(w http.ResponseWriter, reason, message string) {
	w.WriteHeader(http.StatusForbidden)
	fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 403, "reason": %q, "message": %q}`, reason, message)
}

// quotaWebhook answers dry runs for a binding that has no replicas yet, with so many CPU left of a quota.
func quotaWebhook(t *testing.T, left int64, calls *int) http.HandlerFunc {
	t.Helper()
	return func(w http.ResponseWriter, r *http.Request) {
		*calls++
		var patch object.Binding
		if err := json.UnmarshalRead(r.Body, &patch); err != nil || r.URL.Query().Get("dryRun") != "All" {
			t.Errorf("%s is no dry run of a binding: %v", r.URL, err)
		}
		each := cores(1)
		if patch.Spec.ReplicaRequirements != nil {
			each = fleet.ResourcesOf(patch.Spec.ReplicaRequirements.ResourceRequest)
		}
		if !cores(left).Covers(each.Times(int64(patch.Spec.Clusters[0].Replicas))) {
			deny(w, quotaExceeded, `admission webhook "resourcebinding.karmada.io" denied the request: over quota`)
			return
		}
		fmt.Fprint(w, `{"apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding"}`)
	}
}

func TestQuotasInAdmission(t *testing.T) {
	const notEnforced = 1000
	for name, c := range map[string]struct {
		limits          fleet.Resources
		left            int64
		nominee         int
		nomineePriority int32
		refused         bool
		calls           int
	}{
		"within the quota":            {limits: cores(4), left: 4},
		"static assignments only":     {left: notEnforced},
		"beyond the quota":            {limits: cores(3), left: 3, refused: true, calls: 1},
		"enforcement is off":          {limits: cores(3), left: notEnforced, calls: 1},
		"a nominee has the rest":      {limits: cores(8), left: 8, nominee: 6, refused: true, calls: 1},
		"a nominee, no enforcement":   {limits: cores(8), left: notEnforced, nominee: 6, calls: 1},
		"a nominee of lower priority": {limits: cores(8), left: 8, nominee: 6, nomineePriority: -1},
	} {
		t.Run(name, func(t *testing.T) {
			var calls int
			s := newIdleSource(t, quotaWebhook(t, c.left, &calls))
			s.quotas.apply(feed.Change[federatedQuota]{Reset: true, Put: []federatedQuota{{namespace: "team", name: "q", limits: c.limits}}})
			if c.nominee > 0 {
				s.nominate(s.see(cpuBinding(t, "nominee", c.nominee, 0, func(b *object.Binding) { b.Spec.SchedulePriority.Priority = c.nomineePriority })))
			}
			b := s.see(cpuBinding(t, "web", 4, 0))
			if refusal := s.knownRefusal(t.Context(), b, b, placementOf(4)); (refusal != nil) != c.refused || calls != c.calls {
				t.Errorf("got the refusal %v after %d calls, want refused: %t after %d", refusal, calls, c.refused, c.calls)
			}
		})
	}
}

func TestQuotasBeforeEviction(t *testing.T) {
	for name, c := range map[string]struct {
		left            int64
		victimNamespace string
		keep            int32
		nominee         int
		refused         bool
	}{
		"within the quota":                {left: 4, victimNamespace: "other"},
		"beyond the quota":                {left: 3, victimNamespace: "other", refused: true},
		"its victim gives quota back":     {victimNamespace: "team"},
		"its victim gives too little":     {victimNamespace: "team", keep: 1, refused: true},
		"another nominee needs the quota": {left: 6, victimNamespace: "other", nominee: 3, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newIdleSource(t, quotaWebhook(t, c.left, new(int)))
			if c.nominee > 0 {
				s.nominate(s.see(cpuBinding(t, "nominee", c.nominee, 0)))
			}
			victim := s.see(cpuBinding(t, "low", 4, 4, func(b *object.Binding) { b.Metadata.Namespace = c.victimNamespace }))
			victims := []fleet.Victim{{ID: victim.id(), Fate: fleet.Evict, Target: "c1", Keep: c.keep}}
			refusal, err := s.refusalAfterEvictions(t.Context(), s.see(cpuBinding(t, "web", 4, 0)), placementOf(4), victims)
			if err != nil || (refusal != nil) != c.refused {
				t.Errorf("got the refusal %v and the error %v, want refused: %t", refusal, err, c.refused)
			}
		})
	}
}

func failedWith(message string) func(*object.Binding) {
	return func(b *object.Binding) {
		b.Status.Conditions = []object.Condition{{Type: "Scheduled", Status: "False", Message: message}}
	}
}

func TestAdmissionRepeatsOnlyADenialThatTheSchedulerHasHad(t *testing.T) {
	const frozen = `admission webhook "freeze.example.com" denied the request: frozen`
	s := newIdleSource(t, func(w http.ResponseWriter, _ *http.Request) { deny(w, "Forbidden", frozen) })
	for last, want := range map[string]bool{
		frozen: true,
		`admission webhook "place.berth.dev" denied the request: it would not be admitted: ` + frozen: true,
		`admission webhook "place.berth.dev" denied the request: no room`:                             false,
		`admission webhook "freeze.example.com" denied the request: another cause`:                    false,
	} {
		b := cpuBinding(t, "web", 4, 0, failedWith(last))
		if refusal := s.knownRefusal(t.Context(), b, b, placementOf(4)); (refusal != nil) != want || want && !strings.Contains(refusal.message, frozen) {
			t.Errorf("after %q: got %v, want refused: %t", last, refusal, want)
		}
	}
}

func TestTheBarOnEvictingEndsWithTheRequest(t *testing.T) {
	note := "2030-01-01T00:00:00Z for " + cpuBinding(t, "web", 4, 0).requestDigest()
	for name, c := range map[string]struct {
		change func(*object.Binding)
		barred bool
	}{
		"woken":               {func(b *object.Binding) { b.Spec.Suspension.Scheduling, b.Metadata.ResourceVersion = new(false), "60" }, true},
		"protected":           {func(b *object.Binding) { b.Metadata.Labels["berth.dev/min-replicas"] = "2" }, true},
		"scaled":              {func(b *object.Binding) { b.Spec.Replicas = 3 }, false},
		"given a priority":    {func(b *object.Binding) { b.Spec.SchedulePriority.Priority = 7 }, false},
		"placed, and evicted": {func(b *object.Binding) { b.Status.LastScheduledTime = time.Now() }, false},
	} {
		b := cpuBinding(t, "web", 4, 0, c.change, func(b *object.Binding) { b.Metadata.Annotations[evictsUntilAnnotation] = note })
		if barred := !b.evictsUntil().IsZero(); barred != c.barred {
			t.Errorf("%s: barred is %t, want %t", name, barred, c.barred)
		}
	}
}

func TestANomineeOutlastsOnlyAShortRefusal(t *testing.T) {
	var n nominee
	start := time.Now()
	for _, step := range []struct {
		second                int
		refused, fits, failed bool
	}{{0, true, false, false}, {4, false, false, false}, {6, true, false, false}, {11, true, false, true}, {20, false, true, false}, {79, false, true, false}, {80, false, true, true}} {
		if failed := n.takeInCheck(start, step.refused, step.fits, start.Add(time.Duration(step.second)*time.Second)); failed != step.failed {
			t.Errorf("%+v: failed is %t", step, failed)
		}
	}
}

func TestABindingWhoseEvictionIsDeniedIsNoVictim(t *testing.T) {
	s := newIdleSource(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/stuck") {
			deny(w, quotaExceeded, `admission webhook "resourcebinding.karmada.io" denied the request: over quota`)
			return
		}
		fmt.Fprint(w, `{"apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding"}`)
	})
	for name, want := range map[string]bool{"stuck": false, "low": true} {
		id := s.see(cpuBinding(t, name, 4, 4)).id()
		s.withoutOrigins()
		admitted, err := s.evictionsAdmitted(t.Context(), []fleet.Victim{{ID: id, Fate: fleet.Evict, Target: "c1"}})
		if victim := s.CanEvict(&fleet.Tenant{ID: id}); err != nil || admitted != want || victim != want {
			t.Errorf("%s: admitted is %t, CanEvict is %t, and the error is %v; want %t", name, admitted, victim, err, want)
		}
	}
}

func TestACancelledNominationGivesItsQuotaBack(t *testing.T) {
	s := newIdleSource(t, quotaWebhook(t, 6, new(int)))
	nominee := s.see(cpuBinding(t, "nominee", 4, 0))
	s.nominate(nominee)
	victims := []fleet.Victim{{ID: nominee.id(), Fate: fleet.CancelNomination, Target: "c1"}}
	refusal, err := s.refusalAfterEvictions(t.Context(), s.see(cpuBinding(t, "web", 4, 0)), placementOf(4), victims)
	if err != nil || refusal != nil {
		t.Errorf("got the refusal %v and the error %v", refusal, err)
	}
}

func TestABookmarkDoesNotReplaceTheWaiters(t *testing.T) {
	s := newIdleSource(t, http.NotFound)
	s.classes.apply(feed.Change[*schedulingv1.PriorityClass]{ResourceVersion: 7})
	if got := s.revision.Load(); got != 0 {
		t.Errorf("the revision is %d", got)
	}
}
