package controller

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/waiting"
)

// watchedState is what the watches show.
type watchedState struct {
	mu      sync.Mutex
	objects map[types.NamespacedName]*object
	// oldestFirst has the same objects. It is replaced whole, and is nil until it is asked for.
	oldestFirst []*object
	// objectsRead and namespacesRead are how far those have been read.
	objectsRead, namespacesRead uint64
	// notServedSince is since when the API server has not had the kind, or zero.
	notServedSince time.Time
	// classes is nil until they have been listed.
	classes    kube.PriorityClasses
	namespaces map[string]namespace
	// selectorsDue is when the next object with a selector expires, or zero.
	selectorsDue time.Time
}

type namespace struct {
	name     string
	version  fleet.ObjectVersion
	deleting bool
}

func (c *Controller) watch(client kubernetes.Interface) {
	c.objectFeed = feed.New(c.client, feed.Config[*unstructured.Unstructured, *object]{
		Name: v1alpha1.Resource.Resource, Example: &unstructured.Unstructured{}, Convert: objectOf, Apply: c.applyObjects, Logger: c.Logger,
		Optional: &feed.Optional{Group: v1alpha1.Resource.Group, Consequence: "reservations are made only through the REST API", Changed: c.noteAbsence},
	})
	c.feeds = append(c.feeds, c.objectFeed, feed.New(client.SchedulingV1().PriorityClasses(), feed.Config[*schedulingv1.PriorityClass, *schedulingv1.PriorityClass]{
		Name: "priorityclasses", Example: &schedulingv1.PriorityClass{}, Convert: (*schedulingv1.PriorityClass).DeepCopy, Apply: c.applyClasses, Logger: c.Logger,
		Optional: &feed.Optional{Group: schedulingv1.GroupName, Consequence: "a Reservation that names a PriorityClass stays Pending"},
	}))
	if c.EndsWithNamespace {
		c.feeds = append(c.feeds, feed.New(client.CoreV1().Namespaces(), feed.Config[*corev1.Namespace, namespace]{
			Name: "namespaces", Example: &corev1.Namespace{}, Convert: namespaceOf, Apply: c.applyNamespaces, Logger: c.Logger,
			Optional: &feed.Optional{Consequence: "a reservation that was made through the REST API outlives its namespace"},
		}))
	}
}

func namespaceOf(n *corev1.Namespace) namespace {
	return namespace{n.Name, fleet.ObjectVersion{UID: string(n.UID), ResourceVersion: feed.Version(n.ResourceVersion)}, n.DeletionTimestamp != nil}
}

func keyOf(id fleet.ID) types.NamespacedName {
	return types.NamespacedName{Namespace: id.Namespace, Name: id.Name}
}

func (c *Controller) applyObjects(change feed.Change[*object]) {
	defer c.Engine.Notify()
	w := &c.watched
	w.mu.Lock()
	defer w.mu.Unlock()
	selectorsChange := change.Reset || len(change.Deleted) > 0 || slices.ContainsFunc(change.Put, func(o *object) bool {
		old := w.objects[keyOf(o.id)]
		return old == nil || old.version.Generation != o.version.Generation // Most updates are of the status.
	})
	w.objects = feed.Apply(w.objects, change, func(o *object) types.NamespacedName { return keyOf(o.id) })
	w.oldestFirst, w.objectsRead = nil, change.ResourceVersion
	if selectorsChange {
		c.publishSelectors(c.Engine.Now())
	}
	c.listed.Store(true)
}

func (c *Controller) noteAbsence(absence feed.Absence) {
	c.watched.mu.Lock()
	defer c.watched.mu.Unlock()
	c.watched.notServedSince = time.Time{}
	if absence == feed.NotServed {
		c.watched.notServedSince = c.Engine.Now()
	}
}

func (c *Controller) applyClasses(change feed.Change[*schedulingv1.PriorityClass]) {
	defer c.Engine.Notify()
	c.watched.mu.Lock()
	defer c.watched.mu.Unlock()
	c.watched.classes = feed.Apply(c.watched.classes, change, (*schedulingv1.PriorityClass).GetName)
}

func (c *Controller) applyNamespaces(change feed.Change[namespace]) {
	defer c.Engine.Notify()
	c.watched.mu.Lock()
	defer c.watched.mu.Unlock()
	c.watched.namespaces = feed.Apply(c.watched.namespaces, change, func(n namespace) string { return n.name })
	c.watched.namespacesRead = change.ResourceVersion
}

// publishSelectors gives a pod that several objects select to the oldest that has not expired. It is called with the lock held.
func (c *Controller) publishSelectors(now time.Time) {
	selectors := kube.ClaimSelectors{}
	c.watched.selectorsDue = time.Time{}
	for _, o := range c.watched.sorted() {
		if o.selector != nil && !o.deleting && !o.hasExpired(now) {
			selectors[o.id.Namespace] = append(selectors[o.id.Namespace], kube.ClaimSelector{Reservation: o.id.Name, Selector: o.selector})
			c.watched.selectorsDue = waiting.Earliest(c.watched.selectorsDue, o.expiresAt)
		}
	}
	c.SetClaimSelectors(selectors)
}

func (c *Controller) dropExpiredSelectors(now time.Time) {
	c.watched.mu.Lock()
	defer c.watched.mu.Unlock()
	if due := c.watched.selectorsDue; !due.IsZero() && !now.Before(due) {
		c.publishSelectors(now)
	}
}

// sorted is called with the lock held.
func (w *watchedState) sorted() []*object {
	if w.oldestFirst == nil {
		w.oldestFirst = slices.SortedFunc(maps.Values(w.objects), func(a, b *object) int {
			return cmp.Or(a.createdAt.Compare(b.createdAt), a.id.Compare(b.id))
		})
	}
	return w.oldestFirst
}

// liveObjects returns the objects, oldest first. It has none until the classes are known, since a default class gives them their priority.
func (w *watchedState) liveObjects() []*object {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.classes == nil {
		return nil
	}
	return w.sorted()
}

// class returns the class of a name or, for no name, the one that a pod would get. It returns nil if there is none.
func (w *watchedState) class(name string) *schedulingv1.PriorityClass {
	w.mu.Lock()
	defer w.mu.Unlock()
	if name == "" {
		return w.classes.Default()
	}
	return w.classes[name]
}
