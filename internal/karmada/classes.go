package karmada

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/kube"
)

const (
	// policyTTL is how long the class that a propagation policy names is remembered.
	policyTTL   = 10 * time.Second
	maxPolicies = 4096
)

// classes finds a binding's preemption policy, which it does not carry.
type classes struct {
	*Source
	// named remembers the class of each policy. Only waiting bindings need it, so the watch of policies leaves out their spec.
	named *cache.LRUExpireCache

	mu     sync.Mutex
	byName kube.PriorityClasses
}

func newClasses(s *Source) *classes {
	return &classes{Source: s, named: cache.NewLRUExpireCache(maxPolicies), byName: kube.PriorityClasses{}}
}

func (c *classes) feed() *feed.Feed {
	return feed.New(c.client.SchedulingV1().PriorityClasses(), feed.Config[*schedulingv1.PriorityClass, *schedulingv1.PriorityClass]{
		Name: "priorityclasses", Example: &schedulingv1.PriorityClass{}, Apply: c.apply, Logger: c.log,
		Convert: (*schedulingv1.PriorityClass).DeepCopy,
	})
}

func (c *classes) apply(change feed.Change[*schedulingv1.PriorityClass]) {
	// A bookmark comes every minute. It must not replace the waiters, which would start each nominee's patience again.
	if change.IsBookmark() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byName = feed.Apply(c.byName, change, (*schedulingv1.PriorityClass).GetName)
	c.revision.Add(1)
	c.engine.Notify()
}

// policyOf returns that of the class that the binding's propagation policy names, else that of its pod template's class,
// else that of the global default. Without any of these it returns Never, and whyNever says why.
func (c *classes) policyOf(ctx context.Context, b *binding) (policy corev1.PreemptionPolicy, whyNever string, err error) {
	named, err := c.namedByPolicy(ctx, b)
	if err != nil {
		return corev1.PreemptNever, "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if class := cmp.Or(c.byName[named], c.byName[b.workload.PriorityClassName], c.byName.Default()); class != nil {
		return kube.PreemptionPolicyOf(class), "", nil
	}
	if missing := cmp.Or(named, b.workload.PriorityClassName); missing != "" {
		return corev1.PreemptNever, fmt.Sprintf("it evicts nobody, since its PriorityClass %.80q does not exist", missing), nil
	}
	return corev1.PreemptNever, "it evicts nobody, since its propagation policy names no PriorityClass in spec.schedulePriority", nil
}

// policyRef has a binding's priority in it, since a new priority means that the policy may name a new class.
type policyRef struct {
	resource, namespace, name string
	priority                  int32
}

func (c *classes) namedByPolicy(ctx context.Context, b *binding) (string, error) {
	from, found := b.policy()
	if !found {
		return "", nil
	}
	ref := policyRef{"propagationpolicies", from.name.Namespace, from.name.Name, b.workload.Priority}
	if from.kind == clusterPolicyKind {
		ref.resource = "clusterpropagationpolicies"
	}
	if known, found := c.named.Get(ref); found {
		name, _ := known.(string)
		return name, nil
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	policy, err := c.dynamic.Resource(from.kind.GroupVersion().WithResource(ref.resource)).
		Namespace(ref.namespace).Get(ctx, ref.name, metav1.GetOptions{})
	var name string
	if err == nil {
		name, _, _ = unstructured.NestedString(policy.Object, "spec", "schedulePriority", "priorityClassName")
	} else if !apierrors.IsNotFound(err) {
		return "", fmt.Errorf("read its propagation policy: %w", err)
	}
	c.named.Add(ref, name, policyTTL)
	return name, nil
}
