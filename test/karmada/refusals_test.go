package karmada_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

func TestWritesThatOthersDeny(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	runScenarios(t, preemptorThatFailsEvictsNoSecondSet, roomOfAWriteThatNeverLandsPassesOn, roomPassesOnAcrossARestart, refusedPreemptorEvictsNobody)
}

// denyTheScheduler adds a webhook that denies every placement of the binding "denied", but not berth's dry runs.
// Unlike an admission policy, it runs beside berth's validating webhook, which so holds room for each try.
func (p *plane) denyTheScheduler(t *testing.T) {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "frozen"}}
		_, _ = w.Write(karmada.Marshal(review))
	}))
	t.Cleanup(server.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	karmada.Create(t, p.APIServer, karmada.ParseObject(t, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: freeze},
  webhooks: [{name: freeze.example.com, clientConfig: {url: %q, caBundle: %q}, admissionReviewVersions: [v1], sideEffects: None,
    rules: [{apiGroups: [work.karmada.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [resourcebindings]}],
    matchConditions: [{name: denied, expression: "%s && request.userInfo.username != '%s'"}]}]}`, server.URL, authority, placesDenied, berthUser)))
	p.waitFrozen(t)
}

const placesDenied = "object.metadata.name == 'denied' && has(object.spec.clusters)"

func (p *plane) waitFrozen(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func() error {
		if err := p.dryRunCreate(t, newBinding("denied", 1, "cpu=1").placedOn("c1=1")); err == nil || !strings.Contains(err.Error(), "frozen") {
			return fmt.Errorf("the placement is not denied as frozen: %w", err)
		}
		return nil
	})
}

// denyPlacements makes an admission policy deny every placement of the binding "denied", whoever writes it.
func (p *plane) denyPlacements(t *testing.T) (lift func()) {
	t.Helper()
	karmada.Create(t, p.APIServer, karmada.ParseObject(t, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: freeze}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [work.karmada.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [resourcebindings]}]},
  validations: [{message: frozen, expression: "!(%s)"}]}}`, placesDenied)))
	karmada.Create(t, p.APIServer, karmada.ParseObject(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: freeze},
  spec: {policyName: freeze, validationActions: [Deny]}}`))
	p.waitFrozen(t)
	api, ctx := p.Client.AdmissionregistrationV1(), context.WithoutCancel(t.Context())
	lift = func() {
		must(t, api.ValidatingAdmissionPolicyBindings().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		must(t, api.ValidatingAdmissionPolicies().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	t.Cleanup(lift)
	return lift
}

func (p *plane) waitEvent(t *testing.T, b *binding, reason, text string) {
	t.Helper()
	harness.Eventually(t, func() error {
		events := p.events(t, b, reason)
		for _, event := range events {
			if strings.Contains(event.Message, text) {
				return nil
			}
		}
		return fmt.Errorf("want a %s Event on %s that says %q, got %+v", reason, b.Name, text, events)
	})
}

func refusedPreemptorEvictsNobody(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.allowPreemption(t)
	lift := p.denyPlacements(t)
	low := p.addRunning(t, newBinding("low", 10, "cpu=1"), "c1=10")
	p.summarise(t, "c1", "cpu=10")
	p.startBerth(t)

	denied := p.addUnschedulable(t, newBinding("denied", 10, "cpu=1").withPriority(100))
	p.waitEvent(t, denied, "PlacementRefused", "frozen")
	p.wantUntouched(t, low)

	lift()
	p.waitPlaced(t, low)
}

func preemptorThatFailsEvictsNoSecondSet(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.allowPreemption(t)
	p.denyTheScheduler(t)
	low := p.addRunning(t, newBinding("low", 10, "cpu=1"), "c1=10")
	p.summarise(t, "c1", "cpu=10")
	b := p.startBerth(t, "--fence-after", "1s")
	p.StartScheduler(t)

	denied := p.submit(t, newBinding("denied", 10, "cpu=1").withPriority(100))
	p.waitPlaced(t, low)
	p.report(t, low, "Healthy")
	p.summarise(t, "c1", "cpu=0")
	p.waitEvent(t, denied, "PreemptionFailed", "Its nomination has ended")
	p.waitPlaced(t, low, "c1=10")

	b.Kill()
	must(t, p.Client.CoreV1().Events(denied.Namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	b.Restart()
	p.waitEvent(t, denied, "PreemptionFailed", "evicts nobody else")
	p.waitPlaced(t, low, "c1=10")
	b.wantMetric(t, victimsMetric, 0)

	must(t, p.patch(t, denied, `{"spec": {"replicas": 9}}`))
	p.waitPlaced(t, low)
}

func roomOfAWriteThatNeverLandsPassesOn(t *testing.T, p *plane) { wantRoomToPassOn(t, p, false) }
func roomPassesOnAcrossARestart(t *testing.T, p *plane)         { wantRoomToPassOn(t, p, true) }

func wantRoomToPassOn(t *testing.T, p *plane, restart bool) {
	t.Helper()
	p.addCluster(t, "c1", "cpu=10")
	p.denyTheScheduler(t)
	// The driver retries sooner than this, so the hold would last for ever if each retry renewed it.
	b := p.startBerth(t, "--fence-after", "3s")
	p.StartScheduler(t)

	denied := p.waitRefused(t, p.submit(t, newBinding("denied", 10, "cpu=1").withPriority(100)))
	b.waitHolds(t, denied.Name)
	if restart {
		b.Kill()
		b.Restart()
	}
	started := time.Now()
	p.waitPlaced(t, p.submit(t, newBinding("other", 10, "cpu=1")), "c1=10")
	if took := time.Since(started); took > 20*time.Second {
		t.Errorf("the room passed on after %s", took)
	}
}
