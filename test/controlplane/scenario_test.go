package controlplane_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

// aWhile is long enough for several summaries, a retry by the scheduler and a pass of berth's waiting loop.
const aWhile = 5 * time.Second

// scenario has clusters and namespaces of its own on the shared control plane.
type scenario struct {
	*testing.T
	fleet      *fleet
	clusters   []*cluster
	namespaces []string
	workloads  []*workload
}

// cluster borrows one member with these nodes, and gives the scenario its first namespace.
func (s *scenario) cluster(nodes ...corev1.ResourceList) *cluster {
	s.Helper()
	return s.borrow(nodes)[0]
}

// borrow is [scenario.cluster] for several members. A scenario calls one of the two, once.
func (s *scenario) borrow(nodes ...[]corev1.ResourceList) []*cluster {
	s.Helper()
	if len(nodes) > len(s.fleet.Members) {
		s.Fatalf("this scenario needs -members %d", len(nodes))
	}
	s.fleet.borrowing.Lock()
	for range nodes {
		s.clusters = append(s.clusters, &cluster{Member: <-s.fleet.idle, s: s})
	}
	s.fleet.borrowing.Unlock()
	s.Cleanup(s.giveBack)
	for i, c := range s.clusters {
		c.setNodes(nodes[i])
	}
	s.newNamespace()
	return s.clusters
}

// newNamespace creates a namespace on the control plane and on the scenario's members.
func (s *scenario) newNamespace() string {
	s.Helper()
	namespace, err := s.fleet.Client.CoreV1().Namespaces().Create(s.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "team-", Labels: map[string]string{"namespace.karmada.io/skip-auto-propagation": "true"},
	}}, metav1.CreateOptions{})
	must(s, err)
	for _, c := range s.clusters {
		c.CreateNamespace(s, namespace.Name)
	}
	s.namespaces = append(s.namespaces, namespace.Name)
	return namespace.Name
}

// limit sets the FederatedResourceQuota of the first namespace to an amount such as "cpu=4".
func (s *scenario) limit(amount string) {
	s.Helper()
	quota := &karmada.Quota{
		TypeMeta:   metav1.TypeMeta{APIVersion: karmada.Quotas.GroupVersion().String(), Kind: "FederatedResourceQuota"},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespaces[0], Name: "quota"},
	}
	quota.Spec.Overall = harness.Resources(amount)
	quotas := s.fleet.Dynamic.Resource(karmada.Quotas).Namespace(quota.Namespace)
	_, err := quotas.Apply(s.Context(), quota.Name, karmada.Recode[unstructured.Unstructured](quota), metav1.ApplyOptions{FieldManager: "test"})
	must(s, err)
	s.eventually(func() error {
		stored, err := quotas.Get(s.Context(), quota.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return wantAmount("the quota's status", karmada.Recode[karmada.Quota](stored).Status.Overall, amount)
	})
}

// giveBack deletes the workloads, and returns the members once they are empty.
func (s *scenario) giveBack() {
	defer func() {
		for _, c := range s.clusters {
			s.fleet.idle <- c.Member
		}
	}()
	ctx := context.WithoutCancel(s.Context())
	if s.Failed() {
		s.describe(ctx)
	}
	for _, w := range s.workloads {
		karmada.Delete(s, s.fleet.APIServer, w.object())
	}
	for _, namespace := range s.namespaces {
		s.eventually(func() error { return wantNone(ctx, s.fleet.Dynamic.Resource(karmada.Bindings).Namespace(namespace)) })
	}
	for _, c := range s.clusters {
		c.empty(ctx)
	}
}

// describe logs what one would look at first after a failure.
func (s *scenario) describe(ctx context.Context) {
	for _, namespace := range s.namespaces {
		bindings, err := s.fleet.Dynamic.Resource(karmada.Bindings).Namespace(namespace).List(ctx, metav1.ListOptions{})
		must(s, err)
		for _, b := range *karmada.Recode[[]karmada.Binding](bindings.Items) {
			s.Logf("binding %s/%s: %v %s %s", namespace, b.Name, b.Annotations, karmada.Marshal(b.Spec), karmada.Marshal(b.Status))
		}
	}
	for _, c := range s.clusters {
		target, err := harness.Do(ctx, "GET", s.fleet.berth.URL+"/v1/targets/"+c.Name, nil)
		must(s, err)
		s.Logf("target %s: %v", c.Name, target)
	}
}

// eventually waits until all the checks pass at once.
func (s *scenario) eventually(checks ...func() error) {
	s.Helper()
	s.within(harness.Patience, checks...)
}

// within is [scenario.eventually] for what berth promises to do in a certain time.
func (s *scenario) within(limit time.Duration, checks ...func() error) {
	s.Helper()
	started := time.Now()
	var last error
	for err := firstError(checks); err != nil; err = firstError(checks) {
		if time.Since(started) > limit {
			s.Fatalf("after %v: %v", limit, err)
		}
		last = err
		time.Sleep(pollPeriod)
	}
	if waited := time.Since(started); waited > 2*aWhile {
		s.Logf("waited %v while %v", waited.Round(time.Second), last)
	}
}

// throughout fails as soon as a check does. It is how a scenario shows that something does not happen.
func (s *scenario) throughout(period time.Duration, checks ...func() error) {
	s.Helper()
	for started := time.Now(); time.Since(started) < period; time.Sleep(pollPeriod) {
		if err := firstError(checks); err != nil {
			s.Fatalf("after %v: %v", time.Since(started).Round(time.Millisecond), err)
		}
	}
}

const pollPeriod = 200 * time.Millisecond

func firstError(checks []func() error) error {
	for _, check := range checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// wantAmount returns nil if a list has exactly an amount such as "cpu=4".
func wantAmount(what string, list corev1.ResourceList, amount string) error {
	for name, want := range harness.Resources(amount) {
		if got := list[name]; got.Cmp(want) != 0 {
			return fmt.Errorf("%s has %s %s, want %s", what, &got, name, &want)
		}
	}
	return nil
}
