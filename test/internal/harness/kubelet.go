package harness

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// Pod annotations that tell the [Kubelet] how a pod behaves. They may change while it runs.
const (
	// Unready, set to "true", makes the pod Running but not Ready.
	Unready = "test.berth.dev/unready"
	// StaysPending, set to "true", keeps a bound pod Pending, as an image that cannot be pulled does.
	StaysPending = "test.berth.dev/stays-pending"
	// SucceedsAfter and FailsAfter end the pod that long after its start, such as "2s" or "0s".
	SucceedsAfter = "test.berth.dev/succeeds-after"
	FailsAfter    = "test.berth.dev/fails-after"
	// NeverStops, set to "true", keeps a deleted pod terminating.
	NeverStops = "test.berth.dev/never-stops"
	// StartedAt is the start time to report, in RFC 3339, for a pod that must look old.
	StartedAt = "test.berth.dev/started-at"
)

// Kubelet stands in for the kubelets of all nodes. It runs no container and admits every pod:
// a bound pod becomes Running and Ready, and a deleted one fails and is removed at once.
// A node that is deleted has no kubelet, so its pods stay as they are.
type Kubelet struct {
	api         *APIServer
	pods, nodes cache.Store
	queue       workqueue.TypedDelayingInterface[string]
}

// StartKubelet runs a [Kubelet] until the test ends.
func (s *APIServer) StartKubelet(t testing.TB) *Kubelet {
	t.Helper()
	k := &Kubelet{api: s, queue: workqueue.NewTypedDelayingQueue[string]()}
	core := s.Client.CoreV1().RESTClient()
	var podWatch, nodeWatch cache.Controller
	k.pods, podWatch = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(core, "pods", "", fields.OneTermNotEqualSelector("spec.nodeName", "")),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    k.enqueue,
			UpdateFunc: func(_, pod any) { k.enqueue(pod) },
		},
	})
	k.nodes, nodeWatch = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(core, "nodes", "", fields.Everything()),
		ObjectType:    &corev1.Node{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: k.enqueuePodsOf},
	})

	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	var running sync.WaitGroup
	running.Go(func() { podWatch.RunWithContext(ctx) })
	running.Go(func() { nodeWatch.RunWithContext(ctx) })
	for range 4 {
		running.Go(func() { k.work(ctx, t) })
	}
	t.Cleanup(func() {
		stop()
		k.queue.ShutDown()
		running.Wait()
	})
	return k
}

// Finish ends a bound pod now, with the phase Succeeded or Failed.
func (k *Kubelet) Finish(t testing.TB, pod *corev1.Pod, phase corev1.PodPhase) {
	t.Helper()
	Eventually(t, func() error {
		stored := k.api.GetPod(t, pod)
		if stored.Spec.NodeName == "" {
			return fmt.Errorf("pod %s is not bound", pod.Name)
		}
		return k.report(t.Context(), stored, podState{phase: phase, started: startTime(stored)})
	})
}

func (k *Kubelet) enqueue(pod any) { k.queue.Add(cache.MetaObjectToName(pod.(*corev1.Pod)).String()) }

// enqueuePodsOf catches up on the pods that were seen before their node.
func (k *Kubelet) enqueuePodsOf(node any) {
	for _, pod := range k.pods.List() {
		if pod.(*corev1.Pod).Spec.NodeName == node.(*corev1.Node).Name {
			k.enqueue(pod)
		}
	}
}

func (k *Kubelet) work(ctx context.Context, t testing.TB) {
	for {
		key, shutDown := k.queue.Get()
		if shutDown {
			return
		}
		if pod, found, _ := k.pods.GetByKey(key); found {
			k.sync(ctx, t, key, pod.(*corev1.Pod))
		}
		k.queue.Done(key)
	}
}

// sync takes a pod one step further. The watch then brings it back for the next.
func (k *Kubelet) sync(ctx context.Context, t testing.TB, key string, pod *corev1.Pod) {
	if _, found, _ := k.nodes.GetByKey(pod.Spec.NodeName); !found {
		return
	}
	state, err := wantedState(pod, time.Now())
	if err != nil {
		t.Errorf("pod %s: %v", key, err)
		return
	}
	if state.endsIn > 0 {
		k.queue.AddAfter(key, state.endsIn)
	}

	switch {
	case !hasEnded(pod):
		err = k.report(ctx, pod, state)
	case pod.DeletionTimestamp != nil && *pod.DeletionGracePeriodSeconds > 0:
		// A Job counts a deleted pod by its last phase, so the removal comes after that is stored.
		now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID}}
		err = k.api.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, now)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		k.queue.AddAfter(key, 100*time.Millisecond)
	}
}

func (k *Kubelet) report(ctx context.Context, pod *corev1.Pod, state podState) error {
	updated := pod.DeepCopy()
	state.writeTo(updated)
	if equality.Semantic.DeepEqual(updated.Status, pod.Status) {
		return nil
	}
	_, err := k.api.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return err
}
