package karmada_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth/berth/test/internal/harness"
)

// berth is a running berth, called as an operator would.
type berth struct {
	*harness.Berth
	caBundle []byte
}

// startBerth starts berth and points the webhooks at it. A flag that is given again wins.
func (p *plane) startBerth(t *testing.T, flags ...string) *berth {
	t.Helper()
	b := p.startReplica(t, flags...)
	p.installWebhooks(t, b, b)
	return b
}

// startReplica starts berth and leaves the webhooks alone.
func (p *plane) startReplica(t *testing.T, flags ...string) *berth {
	t.Helper()
	serving, caBundle := harness.ServeTLS(t)
	// So long that no test passes because a hold ran out.
	common := []string{"--source", "karmada", "--kubeconfig", p.KubeconfigAs(t, berthUser), "--fence-after", "10m", "--hold-ttl", "10m"}
	return &berth{harness.StartBerth(t, slices.Concat(common, serving, flags)...), caBundle}
}

// installWebhooks applies the shipped webhooks, and waits until the API server calls them.
// Without a berth to place, the scheduler's proposals reach the validating webhook as they are.
func (p *plane) installWebhooks(t *testing.T, place, reserve *berth) {
	t.Helper()
	shipped := readObjects(t, "deploy/karmada/webhooks.yaml")
	p.installWebhook(t, shipped[1], reserve) // first, since a denial by the other would hide it
	if place != nil {
		p.installWebhook(t, shipped[0], place)
	}
}

func (p *plane) installWebhook(t *testing.T, shipped *unstructured.Unstructured, b *berth) {
	t.Helper()
	hook := recode[admissionv1.ValidatingWebhookConfiguration](shipped).Webhooks[0]
	address, err := url.Parse(*hook.ClientConfig.URL)
	must(t, err)
	filled := strings.NewReplacer(address.Host, b.Address, `"caBundle":""`, `"caBundle":"`+base64.StdEncoding.EncodeToString(b.caBundle)+`"`)
	create(t, p.APIServer, parseObject(t, filled.Replace(string(marshal(shipped)))))
	harness.Eventually(t, func() error {
		if err := p.probe(t); err == nil || !strings.Contains(err.Error(), strconv.Quote(hook.Name)+" denied") {
			return fmt.Errorf("%s does not deny a placement on an unknown cluster: %w", hook.Name, err)
		}
		return nil
	})
}

func (p *plane) removeWebhooks(t *testing.T) {
	t.Helper()
	api := p.Client.AdmissionregistrationV1()
	must(t, api.MutatingWebhookConfigurations().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	must(t, api.ValidatingWebhookConfigurations().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	harness.Eventually(t, func() error { return p.probe(t) })
}

// probe makes a dry run of a write that berth always denies.
func (p *plane) probe(t *testing.T) error {
	t.Helper()
	return p.dryRunCreate(t, newBinding("probe", 1, "example.com/unheard-of=1").placedOn("nowhere=1"))
}

func (p *plane) dryRunCreate(t *testing.T, b *binding) error {
	t.Helper()
	_, err := p.resourceOf(b).Create(t.Context(), recode[unstructured.Unstructured](b), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// checkFree returns nil if exactly that much of a resource, such as "cpu=2", is free on a cluster.
func (b *berth) checkFree(t *testing.T, cluster, amount string) error {
	t.Helper()
	resp := b.Call(t, http.MethodGet, "/v1/targets/"+cluster, nil)
	if resp.Status != http.StatusOK {
		return fmt.Errorf("target %s: %v", cluster, resp)
	}
	var target struct{ Free corev1.ResourceList }
	resp.Decode(t, &target)
	for name, want := range harness.Resources(amount) {
		if got := target.Free[name]; got.Cmp(want) != 0 {
			return fmt.Errorf("%s has %s %s free, want %s: %v", cluster, &got, name, &want, resp)
		}
	}
	return nil
}

func (b *berth) waitFree(t *testing.T, cluster, amount string) {
	t.Helper()
	harness.Eventually(t, func() error { return b.checkFree(t, cluster, amount) })
}

// checkHolds returns nil if just the bindings of these names have reservations.
func (b *berth) checkHolds(t *testing.T, want ...string) error {
	t.Helper()
	var list struct{ Items []struct{ Name string } }
	resp := b.Call(t, http.MethodGet, "/v1/reservations", nil).Want(t, http.StatusOK)
	resp.Decode(t, &list)
	var got []string
	for _, r := range list.Items {
		got = append(got, r.Name)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		return fmt.Errorf("the reservations are %v, want %v: %v", got, want, resp)
	}
	return nil
}

func (b *berth) waitHolds(t *testing.T, want ...string) {
	t.Helper()
	harness.Eventually(t, func() error { return b.checkHolds(t, want...) })
}

// metric sums the series of a name whose labels contain all the texts.
func (b *berth) metric(t *testing.T, name string, labels ...string) (sum float64) {
	t.Helper()
	for line := range strings.Lines(string(b.Call(t, http.MethodGet, "/metrics", nil).Want(t, http.StatusOK).Body)) {
		if (strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")) &&
			!slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			must(t, err)
			sum += value
		}
	}
	return sum
}
