package karmada_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

// berth is a running berth, called as an operator would.
type berth struct{ *karmada.Berth }

// startBerth starts berth and points the webhooks at it. A flag that is given again wins.
func (p *plane) startBerth(t *testing.T, flags ...string) *berth {
	t.Helper()
	b := p.startReplica(t, flags...)
	p.InstallWebhooks(t, b.Berth, b.Berth)
	return b
}

// startReplica starts berth and leaves the webhooks alone.
func (p *plane) startReplica(t *testing.T, flags ...string) *berth {
	t.Helper()
	// So long that no test passes because a hold ran out.
	common := []string{"--fence-after", "10m", "--hold-ttl", "10m"}
	return &berth{p.StartReplica(t, slices.Concat(common, flags)...)}
}

func (p *plane) removeWebhooks(t *testing.T) {
	t.Helper()
	api := p.Client.AdmissionregistrationV1()
	must(t, api.MutatingWebhookConfigurations().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	must(t, api.ValidatingWebhookConfigurations().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	harness.Eventually(t, func() error { return p.ProbeBerth(t) })
}

func (p *plane) dryRunCreate(t *testing.T, b *binding) error {
	t.Helper()
	_, err := p.resourceOf(b).Create(t.Context(), karmada.Recode[unstructured.Unstructured](b), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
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

// waitLanded waits until the holds of borrowers have ended, and only the records of their loans are left.
func (b *berth) waitLanded(t *testing.T, borrowers ...*binding) {
	t.Helper()
	type record struct {
		Name   string
		Landed bool
	}
	harness.Eventually(t, func() error {
		var list struct{ Items []record }
		resp := b.Call(t, http.MethodGet, "/v1/reservations", nil).Want(t, http.StatusOK)
		resp.Decode(t, &list)
		for _, borrower := range borrowers {
			if !slices.Contains(list.Items, record{borrower.Name, true}) {
				return fmt.Errorf("%s has no landed record: %v", borrower.Name, resp)
			}
		}
		return nil
	})
}
