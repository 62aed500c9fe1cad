package karmada

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth/berth/test/internal/harness"
)

// ServeWebhook makes judge a validating webhook for ResourceBindings until the test ends. An error
// denies the write as a quota would. The old binding of a creation is empty.
func (p *Plane) ServeWebhook(t testing.TB, name string, judge func(old, b *Binding) error) {
	t.Helper()
	var called atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		called.Store(true)
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		answer := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if err := judge(Recode[Binding](review.Request.OldObject), Recode[Binding](review.Request.Object)); err != nil {
			answer.Allowed = false
			answer.Result = &metav1.Status{Code: http.StatusForbidden, Reason: quotaExceeded, Message: err.Error()}
		}
		_, _ = w.Write(Marshal(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: answer}))
	}))
	t.Cleanup(server.Close)

	configuration := Recode[unstructured.Unstructured](registrationv1.ValidatingWebhookConfiguration{
		TypeMeta:   metav1.TypeMeta{APIVersion: registrationv1.SchemeGroupVersion.String(), Kind: "ValidatingWebhookConfiguration"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: name,
			ClientConfig: registrationv1.WebhookClientConfig{
				URL:      &server.URL,
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{Bindings.Group}, APIVersions: []string{Bindings.Version}, Resources: []string{Bindings.Resource}},
			}},
			AdmissionReviewVersions: []string{"v1"},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			// The API server may call once more after the test that served it has ended.
			FailurePolicy: new(registrationv1.Ignore),
		}},
	})
	Create(t, p.APIServer, configuration)
	t.Cleanup(func() { Delete(t, p.APIServer, configuration) })
	harness.Eventually(t, func() error {
		if err := p.probe(t); err != nil || called.Load() {
			return err
		}
		return errors.New("the API server does not call " + name)
	})
}

// probe makes a dry run of creating a binding on these clusters. None has the resource that it requests.
func (p *Plane) probe(t testing.TB, shares ...Share) error {
	b := &Binding{
		TypeMeta:   metav1.TypeMeta{APIVersion: Bindings.GroupVersion().String(), Kind: "ResourceBinding"},
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "probe", Labels: map[string]string{PolicyIDLabel: "probe"}},
	}
	b.Spec.Resource.APIVersion, b.Spec.Resource.Kind, b.Spec.Resource.Name = "apps/v1", "Deployment", b.Name
	b.Spec.Replicas, b.Spec.Clusters = 1, shares
	b.Spec.ReplicaRequirements.ResourceRequest = harness.Resources("example.com/unheard-of=1")
	b.Spec.Placement.ReplicaScheduling = Aggregated()
	_, err := p.Dynamic.Resource(Bindings).Namespace(b.Namespace).
		Create(t.Context(), Recode[unstructured.Unstructured](b), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}
