package karmada

import (
	"context"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/berth/berth/internal/feed"
)

const (
	// discoverEvery is how often a kind is looked for that the API server does not list, or cannot say.
	discoverEvery = 5 * time.Second
	// sweepEvery is how often the kinds that no binding names any more are dropped.
	sweepEvery = time.Minute
)

// run starts and stops the watches until ctx ends.
func (o *origins) run(ctx context.Context) {
	var watches sync.WaitGroup
	defer watches.Wait()
	sweep := time.NewTicker(sweepEvery)
	defer sweep.Stop()
	for {
		select {
		case <-o.added:
			o.startWatches(ctx, &watches)
		case <-sweep.C:
			o.dropUnusedKinds()
		case <-ctx.Done():
			return
		}
	}
}

func (o *origins) startWatches(ctx context.Context, watches *sync.WaitGroup) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for kind, k := range o.kinds {
		if k.stop == nil {
			watching, stop := context.WithCancel(ctx)
			k.stop = stop
			watches.Go(func() { o.watch(watching, kind, k) })
		}
	}
}

func (o *origins) dropUnusedKinds() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for kind, k := range o.kinds {
		if len(k.heirs) == 0 && k.stop != nil && kind != policyKind && kind != clusterPolicyKind {
			k.stop()
			delete(o.kinds, kind)
		}
	}
}

func (o *origins) watch(ctx context.Context, kind schema.GroupVersionKind, k *originKind) {
	resource, err := o.discover(ctx, kind)
	for err != nil {
		o.locked(func() { k.notServed = apierrors.IsNotFound(err) || apierrors.IsForbidden(err) })
		select {
		case <-time.After(discoverEvery):
		case <-ctx.Done():
			return
		}
		resource, err = o.discover(ctx, kind)
	}
	f := o.feedOf(kind.GroupKind(), resource, k)
	o.locked(func() { k.feed, k.resource = f, resource })
	f.Run(ctx)
	o.metrics.missingRights.DeleteLabelValues(resource.GroupResource().String())
}

func (o *origins) feedOf(kind schema.GroupKind, resource schema.GroupVersionResource, k *originKind) *feed.Feed {
	optional := o.metrics.optional(resource.GroupResource(), "berth.dev/ settings on objects of this kind are ignored")
	apply := func(change feed.Change[declaration]) {
		o.takeIn(func() []*binding { return o.apply(k, change) })
		// Only now, so that no binding counts as known before it has the new settings.
		o.locked(func() { k.read, k.listed = change.ResourceVersion, true })
		if change.Reset {
			o.notify()
		}
	}
	if podSpecPaths[kind] == nil {
		return feed.New(o.client.Resource(resource), feed.Config[*metav1.PartialObjectMetadata, declaration]{
			Name: resource.Resource, Example: &metav1.PartialObjectMetadata{}, Convert: declarationOf, Apply: apply, Optional: optional, Logger: o.log,
		})
	}
	return feed.New(o.whole.Resource(resource), feed.Config[*unstructured.Unstructured, declaration]{
		Name: resource.Resource, Example: &unstructured.Unstructured{}, Apply: apply, Optional: optional, Logger: o.log,
		Convert: func(workload *unstructured.Unstructured) declaration { return declarationWithTiming(kind, workload) },
	})
}

// discover returns the resource of a kind, or an error that is NotFound if the API server has none.
func (o *origins) discover(ctx context.Context, kind schema.GroupVersionKind) (resource schema.GroupVersionResource, err error) {
	notServed := apierrors.NewGenericServerResponse(http.StatusNotFound, http.MethodGet, schema.GroupResource{Group: kind.Group}, kind.Kind, "", 0, false)
	if len(rest.IsValidPathSegmentName(kind.Group))+len(rest.IsValidPathSegmentName(kind.Version)) > 0 {
		return resource, notServed
	}
	at := path.Join("/apis", kind.Group, kind.Version)
	if kind.Group == "" {
		at = path.Join("/api", kind.Version)
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	var list metav1.APIResourceList
	if err := o.discovery.Get().AbsPath(at).Do(ctx).Into(&list); err != nil {
		return resource, err
	}
	for _, r := range list.APIResources {
		if r.Kind == kind.Kind && !strings.Contains(r.Name, "/") {
			return kind.GroupVersion().WithResource(r.Name), nil
		}
	}
	return resource, notServed
}

// listedOrGivenUp reports whether start-up may stop waiting for the first listings. Before those, a binding
// lacks the claim that it inherits, and so the slots that it fills in an advance reservation look free.
func (o *origins) listedOrGivenUp(now time.Time) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.waitIsOver {
		return true
	}
	if o.awaited.IsZero() {
		o.awaited = now
	}
	for _, k := range o.kinds {
		if len(k.heirs) > 0 && !k.listed && !k.notServed && now.Sub(o.awaited) < listingTime {
			return false
		}
	}
	o.waitIsOver = true
	return true
}

func (o *origins) locked(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
}
