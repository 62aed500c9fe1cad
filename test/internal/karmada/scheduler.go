package karmada

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

var (
	errNoCluster = errors.New("no cluster may be used")
	errNoRoom    = errors.New("the clusters lack room")
)

// scheduler stands in for karmada-scheduler. Like it, it has one worker, knows only the summaries,
// retries a denied write, and otherwise looks at a binding only when its generation changes.
type scheduler struct {
	client dynamic.Interface
	queue  workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

func (p *Plane) startSchedulerDriver(t testing.TB) (stop func()) {
	t.Helper()
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](250*time.Millisecond, 2*time.Second)
	s := &scheduler{p.Dynamic, workqueue.NewTypedRateLimitingQueue(backOff)}
	informers := dynamicinformer.NewDynamicSharedInformerFactory(p.Dynamic, 0)
	for _, resource := range []schema.GroupVersionResource{Bindings, ClusterBindings} {
		_, err := informers.ForResource(resource).Informer().AddEventHandler(cache.FilteringResourceEventHandler{
			FilterFunc: func(b any) bool { return Recode[Binding](b).schedulable() },
			Handler: cache.ResourceEventHandlerFuncs{
				AddFunc: func(added any) { s.queue.Add(cache.MetaObjectToName(added.(metav1.Object))) },
				UpdateFunc: func(old, changed any) {
					if b := changed.(metav1.Object); b.GetGeneration() != old.(metav1.Object).GetGeneration() {
						s.queue.Add(cache.MetaObjectToName(b))
					}
				},
			},
		})
		must(t, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	informers.Start(ctx.Done())
	var worker sync.WaitGroup
	worker.Go(func() { s.work(ctx) })
	stop = func() {
		cancel()
		s.queue.ShutDown()
		worker.Wait()
		informers.Shutdown()
	}
	t.Cleanup(stop)
	return stop
}

// schedulable reports whether the scheduler takes the binding. It skips one that no policy claims.
func (b *Binding) schedulable() bool {
	claim := cmp.Or(b.Labels[PolicyIDLabel], b.Labels["clusterpropagationpolicy.karmada.io/permanent-id"], b.Labels["binding.karmada.io/managed-by"])
	return claim != "" && cmp.Or(b.Spec.SchedulerName, defaultScheduler) == defaultScheduler && !b.Suspended() && b.DeletionTimestamp == nil
}

func (s *scheduler) work(ctx context.Context) {
	for name, over := s.queue.Get(); !over; name, over = s.queue.Get() {
		if err := s.schedule(ctx, name); err != nil && !apierrors.IsNotFound(err) {
			s.queue.AddRateLimited(name)
		} else {
			s.queue.Forget(name)
		}
		s.queue.Done(name)
	}
}

func (s *scheduler) resourceOf(namespace string) dynamic.ResourceInterface {
	if namespace == "" {
		return s.client.Resource(ClusterBindings)
	}
	return s.client.Resource(Bindings).Namespace(namespace)
}

// schedule returns an error if the binding is to be tried again.
func (s *scheduler) schedule(ctx context.Context, name cache.ObjectName) error {
	resource := s.resourceOf(name.Namespace)
	stored, err := resource.Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	b := Recode[Binding](stored)
	if !b.schedulable() {
		return nil
	}
	status := BindingStatus{Conditions: b.Status.Conditions}
	var failure error
	if b.needsScheduling() {
		status.AffinityName, failure = s.place(ctx, b)
		meta.SetStatusCondition(&status.Conditions, scheduledCondition(failure))
		if failure == nil {
			status.LastScheduledTime = metav1.Now()
		}
	}
	if failure == nil {
		status.ObservedGeneration = b.Generation
	}
	_, err = resource.Patch(ctx, b.Name, types.MergePatchType, StatusPatch(status), metav1.PatchOptions{}, "status")
	if errors.Is(failure, errNoRoom) {
		return err
	}
	return cmp.Or(failure, err)
}

// place writes a proposal, and returns the name of the affinity term that it came from.
func (s *scheduler) place(ctx context.Context, b *Binding) (term string, err error) {
	list, err := s.client.Resource(Clusters).List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	proposal, term, err := b.proposal(*Recode[[]Cluster](list.Items))
	if err != nil {
		return "", err
	}
	if slices.Equal(proposal, b.Spec.Clusters) && b.placementApplied() {
		return term, nil
	}
	_, err = s.resourceOf(b.Namespace).Patch(ctx, b.Name, types.MergePatchType, PlacementPatch(b.Spec.Placement, proposal), metav1.PatchOptions{})
	return term, err
}

func scheduledCondition(failure error) metav1.Condition {
	if failure == nil {
		return metav1.Condition{Type: "Scheduled", Status: metav1.ConditionTrue, Reason: "Success", Message: "scheduled"}
	}
	condition := metav1.Condition{Type: "Scheduled", Status: metav1.ConditionFalse, Reason: "SchedulerError", Message: failure.Error()}
	switch {
	case errors.Is(failure, errNoCluster):
		condition.Reason = "NoClusterFit"
	case errors.Is(failure, errNoRoom):
		condition.Reason = "Unschedulable"
	case apierrors.ReasonForError(failure) == quotaExceeded:
		condition.Reason = quotaExceeded
	}
	return condition
}

func (b *Binding) placementApplied() bool {
	return b.Annotations[AppliedPlacement] == string(Marshal(b.Spec.Placement))
}

func (b *Binding) needsScheduling() bool {
	return !b.placementApplied() || b.Spec.Placement.ReplicaScheduling == Duplicated() || Total(b.Spec.Clusters) != b.Spec.Replicas
}

// PlacementPatch writes spec.clusters with no precondition, as the scheduler does.
func PlacementPatch(placement Placement, shares []Share) json.RawMessage {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			Clusters []Share `json:"clusters"`
		} `json:"spec"`
	}
	patch.Metadata.Annotations = map[string]string{AppliedPlacement: string(Marshal(placement))}
	patch.Spec.Clusters = shares
	return Marshal(patch)
}

// StatusPatch writes the fields of a status that are set.
func StatusPatch(status BindingStatus) json.RawMessage {
	return Marshal(map[string]BindingStatus{"status": status})
}
