package karmada

import (
	"context"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
)

const (
	// SummaryPeriod is the time between a cluster's summaries. Karmada's default is 10 s.
	SummaryPeriod = time.Second
	// statusPeriod is how far a binding's status can lag behind its members.
	statusPeriod = 300 * time.Millisecond
	syncPeriod   = 100 * time.Millisecond
)

// driver stands in for karmada-controller-manager and karmada-webhook.
//
// Each of its loops compares all the objects that it watches with what should be, and writes the
// differences. A write that fails, as on a stale object, is therefore made again on the next pass.
type driver struct {
	*Plane
	bindings  func() []*Binding
	clusters  func() []*Cluster
	policies  func() []*Policy
	quotas    func() []*Quota
	classes   func() []*schedulingv1.PriorityClass
	workloads func() []*workload
	members   map[string]*watchedMember

	// mu guards works, which dispatching writes and the status is made from.
	mu    sync.Mutex
	works map[workKey]work
}

type watchedMember struct {
	*Member
	nodes     func() []*corev1.Node
	pods      func() []*corev1.Pod
	workloads func() []*workload
}

// runner runs goroutines until the test ends.
type runner struct {
	ctx     context.Context
	running sync.WaitGroup
}

func (p *Plane) startDriver(t testing.TB) {
	t.Helper()
	r := &runner{ctx: t.Context()}
	t.Cleanup(r.running.Wait)
	d := &driver{
		Plane:     p,
		bindings:  watch[Binding](r, p.Dynamic, Bindings),
		clusters:  watch[Cluster](r, p.Dynamic, Clusters),
		policies:  watch[Policy](r, p.Dynamic, Policies),
		quotas:    watch[Quota](r, p.Dynamic, Quotas),
		classes:   watch[schedulingv1.PriorityClass](r, p.Dynamic, schedulingv1.SchemeGroupVersion.WithResource("priorityclasses")),
		workloads: watch[workload](r, p.Dynamic, Deployments, Jobs, Trainers),
		members:   map[string]*watchedMember{},
		works:     map[workKey]work{},
	}
	for _, m := range p.Members {
		d.members[m.Name] = &watchedMember{
			Member:    m,
			nodes:     watch[corev1.Node](r, m.Dynamic, corev1.SchemeGroupVersion.WithResource("nodes")),
			pods:      watch[corev1.Pod](r, m.Dynamic, corev1.SchemeGroupVersion.WithResource("pods")),
			workloads: watch[workload](r, m.Dynamic, Deployments, Jobs, Trainers),
		}
	}
	p.ServeWebhook(t, "resourcebinding.karmada.io", d.enforceQuotas)
	r.every(syncPeriod, d.detect)
	r.every(syncPeriod, d.dispatch)
	r.every(syncPeriod, d.failOver)
	r.every(statusPeriod, d.aggregateStatus)
	r.every(statusPeriod, d.countQuotas)
	for _, m := range d.members {
		r.every(SummaryPeriod, func(ctx context.Context) { d.summarise(ctx, m) })
	}
}

// every repeats a pass. The jitter puts the loops out of step, as the summaries of real clusters are.
func (r *runner) every(period time.Duration, pass func(context.Context)) {
	r.running.Go(func() { wait.JitterUntilWithContext(r.ctx, pass, period, 0.2, true) })
}

// watch returns what lists the objects of some resources from a cache. They must not be changed.
func watch[T any](r *runner, client dynamic.Interface, resources ...schema.GroupVersionResource) func() []*T {
	var stores []cache.Store
	for _, resource := range resources {
		informer := dynamicinformer.NewFilteredDynamicInformer(client, resource, "", 0, nil, nil).Informer()
		// This fails only on an informer that runs already.
		_ = informer.SetTransform(func(object any) (any, error) { return Recode[T](object), nil })
		r.running.Go(func() { informer.RunWithContext(r.ctx) })
		stores = append(stores, informer.GetStore())
	}
	return func() (all []*T) {
		for _, store := range stores {
			for _, object := range store.List() {
				all = append(all, object.(*T))
			}
		}
		return all
	}
}

// find returns the first object that matches, or nil.
func find[T any](objects []*T, matches func(*T) bool) *T {
	for _, object := range objects {
		if matches(object) {
			return object
		}
	}
	return nil
}
