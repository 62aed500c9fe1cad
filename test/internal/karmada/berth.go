package karmada

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth/berth/test/internal/harness"
)

// BerthUser is the subject of the roles in deploy/karmada.
const BerthUser = "berth"

// Berth is a berth that serves a plane over TLS.
type Berth struct {
	*harness.Berth
	CABundle []byte
}

// StartReplica starts berth with the rights of [BerthUser], and leaves the webhooks alone.
func (p *Plane) StartReplica(t testing.TB, flags ...string) *Berth {
	t.Helper()
	serving, caBundle := harness.ServeTLS(t)
	common := []string{"--source", "karmada", "--kubeconfig", p.KubeconfigAs(t, BerthUser)}
	return &Berth{harness.StartBerth(t, slices.Concat(common, serving, flags)...), caBundle}
}

// InstallWebhooks applies the shipped webhooks, and waits until the API server calls them.
// Without a berth to place, the scheduler's proposals reach the validating webhook as they are.
func (p *Plane) InstallWebhooks(t testing.TB, place, reserve *Berth) {
	t.Helper()
	shipped := ReadObjects(t, harness.RepoPath(t, "deploy/karmada/webhooks.yaml"))
	p.installWebhook(t, shipped[1], reserve) // first, since a denial by the other would hide it
	if place != nil {
		p.installWebhook(t, shipped[0], place)
	}
}

func (p *Plane) installWebhook(t testing.TB, shipped *unstructured.Unstructured, b *Berth) {
	t.Helper()
	hook := Recode[registrationv1.ValidatingWebhookConfiguration](shipped).Webhooks[0]
	address, err := url.Parse(*hook.ClientConfig.URL)
	must(t, err)
	filled := strings.NewReplacer(address.Host, b.Address, `"caBundle":""`, `"caBundle":"`+base64.StdEncoding.EncodeToString(b.CABundle)+`"`)
	Create(t, p.APIServer, ParseObject(t, filled.Replace(string(Marshal(shipped)))))
	harness.Eventually(t, func() error {
		if err := p.ProbeBerth(t); err == nil || !strings.Contains(err.Error(), strconv.Quote(hook.Name)+" denied") {
			return fmt.Errorf("%s does not deny a placement on an unknown cluster: %w", hook.Name, err)
		}
		return nil
	})
}

// RemoveWebhooks deletes those of berth's webhooks that are there, and waits until the API server calls none.
func (p *Plane) RemoveWebhooks(t testing.TB) {
	t.Helper()
	for _, shipped := range ReadObjects(t, harness.RepoPath(t, "deploy/karmada/webhooks.yaml")) {
		Delete(t, p.APIServer, shipped)
	}
	harness.Eventually(t, func() error { return p.ProbeBerth(t) })
}

// ProbeBerth makes a dry run of a write that berth always denies.
func (p *Plane) ProbeBerth(t testing.TB) error { return p.probe(t, Share{"nowhere", 1}) }
