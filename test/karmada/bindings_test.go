package karmada_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

// binding is a binding of either kind, with the methods that build one for a test.
type binding karmada.Binding

// newBinding returns an Aggregated ResourceBinding of a Deployment of the same name, with requests such as "cpu=1".
func newBinding(name string, replicas int, requests ...string) *binding {
	b := &binding{
		TypeMeta: metav1.TypeMeta{APIVersion: bindings.GroupVersion().String(), Kind: "ResourceBinding"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, Name: name, Annotations: map[string]string{},
			Labels: map[string]string{"propagationpolicy.karmada.io/permanent-id": "test"}, // the scheduler takes no binding without it
		},
	}
	b.Spec.Resource = corev1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Namespace: b.Namespace, Name: name, UID: types.UID(name)}
	b.Spec.Replicas, b.Spec.ReplicaRequirements.ResourceRequest = replicas, harness.Resources(requests...)
	return b.divided(karmada.Aggregated())
}

func (b *binding) clusterScoped() *binding {
	b.Kind, b.Namespace = "ClusterResourceBinding", ""
	return b
}

func (b *binding) divided(d karmada.Division) *binding {
	b.Spec.Placement.ReplicaScheduling = d
	return b
}

func (b *binding) within(clusterNames ...string) *binding {
	b.Spec.Placement.ClusterAffinity = &karmada.Affinity{ClusterNames: clusterNames}
	return b
}

func (b *binding) withPriority(priority int) *binding {
	b.Spec.SchedulePriority.Priority = priority
	return b
}

// placedOn makes it look scheduled, on shares such as "c1=5". It goes after whatever sets the placement.
func (b *binding) placedOn(shares ...string) *binding {
	b.Spec.Clusters = parseShares(shares)
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, karmada.AppliedPlacement, string(karmada.Marshal(b.Spec.Placement)))
	return b
}

func parseShares(texts []string) (shares []karmada.Share) {
	for _, text := range texts {
		name, count, _ := strings.Cut(text, "=")
		replicas, err := strconv.Atoi(count)
		if err != nil {
			panic(err)
		}
		shares = append(shares, karmada.Share{Name: name, Replicas: replicas})
	}
	return shares
}

func (b *binding) shares() []string            { return (*karmada.Binding)(b).Shares() }
func (b *binding) scheduled() metav1.Condition { return (*karmada.Binding)(b).Scheduled() }

func (p *plane) resourceOf(b *binding) dynamic.ResourceInterface {
	if b.Namespace == "" {
		return p.Dynamic.Resource(clusterBindings)
	}
	return p.Dynamic.Resource(bindings).Namespace(b.Namespace)
}

// submit stores a binding, and returns it as stored.
func (p *plane) submit(t *testing.T, b *binding) *binding {
	t.Helper()
	stored, err := p.resourceOf(b).Create(t.Context(), karmada.Recode[unstructured.Unstructured](b), metav1.CreateOptions{})
	must(t, err)
	return karmada.Recode[binding](stored)
}

// get returns the binding as it is stored now.
func (p *plane) get(t *testing.T, b *binding) *binding {
	t.Helper()
	stored, err := p.resourceOf(b).Get(t.Context(), b.Name, metav1.GetOptions{})
	must(t, err)
	return karmada.Recode[binding](stored)
}

// list returns the bindings of both kinds.
func (p *plane) list(t *testing.T) (all []*binding) {
	t.Helper()
	for _, resource := range []dynamic.ResourceInterface{p.Dynamic.Resource(bindings), p.Dynamic.Resource(clusterBindings)} {
		list, err := resource.List(t.Context(), metav1.ListOptions{})
		must(t, err)
		for i := range list.Items {
			all = append(all, karmada.Recode[binding](&list.Items[i]))
		}
	}
	return all
}

func (p *plane) remove(t *testing.T, b *binding) {
	t.Helper()
	must(t, p.resourceOf(b).Delete(t.Context(), b.Name, metav1.DeleteOptions{}))
}

// patch sends a merge patch, to the subresource if one is named.
func (p *plane) patch(t *testing.T, b *binding, patch string, subresource ...string) error {
	t.Helper()
	_, err := p.resourceOf(b).Patch(t.Context(), b.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	return err
}

// propose writes spec.clusters as the scheduler does.
func (p *plane) propose(t *testing.T, b *binding, shares ...string) error {
	t.Helper()
	return p.patch(t, b, string(karmada.PlacementPatch(b.Spec.Placement, parseShares(shares))))
}

// report writes the health of a binding's pods, and how many are created, as shares such as "c1=5".
func (p *plane) report(t *testing.T, b *binding, health string, created ...string) {
	t.Helper()
	var status karmada.BindingStatus
	for _, s := range parseShares(created) {
		item := karmada.ClusterStatus{ClusterName: s.Name, Applied: true, Health: health}
		item.Status.Replicas, item.Status.UpdatedReplicas = s.Replicas, s.Replicas
		status.AggregatedStatus = append(status.AggregatedStatus, item)
	}
	must(t, p.patch(t, b, string(karmada.StatusPatch(status)), "status"))
}

// waitFor waits until check accepts the stored binding, and returns that.
func (p *plane) waitFor(t *testing.T, b *binding, what string, check func(*binding) bool) *binding {
	t.Helper()
	harness.Eventually(t, func() error {
		if b = p.get(t, b); !check(b) {
			return fmt.Errorf("%s is not %s: it is on %v, with %+v", b.Name, what, b.shares(), b.scheduled())
		}
		return nil
	})
	return b
}

// waitPlaced waits until the binding is on just these shares, such as "c1=5". With none, it is on no cluster.
func (p *plane) waitPlaced(t *testing.T, b *binding, shares ...string) *binding {
	t.Helper()
	want := slices.Sorted(slices.Values(shares))
	return p.waitFor(t, b, fmt.Sprint("on ", want), func(b *binding) bool { return slices.Equal(b.shares(), want) })
}

// waitRefused waits until the scheduler reports that it could not place the binding.
func (p *plane) waitRefused(t *testing.T, b *binding) *binding {
	t.Helper()
	return p.waitFor(t, b, "refused", func(b *binding) bool { return b.scheduled().Status == metav1.ConditionFalse })
}

// events returns the Events of a reason about a binding.
func (p *plane) events(t *testing.T, b *binding, reason string) []corev1.Event {
	t.Helper()
	list, err := p.Client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason + ",involvedObject.name=" + b.Name})
	must(t, err)
	return list.Items
}
