package karmada

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/feed"
)

const (
	// directReadTTL lets both webhooks, and the scheduler's next write, share one read of an object that the watch lacks.
	directReadTTL  = 2 * time.Second
	maxDirectReads = 4096
	// discoverEvery is how often a kind is looked for that the API server does not list, or cannot say.
	discoverEvery = 5 * time.Second
	// sweepEvery is how often the kinds that no binding names any more are dropped.
	sweepEvery = time.Minute
)

// origins watches the metadata of the workloads and policies that bindings inherit from. A kind
// is watched while a binding with pods names it, and the two kinds of policy always.
type origins struct {
	discovery rest.Interface
	client    metadata.Interface
	log       *zap.Logger
	metrics   *metrics
	// takeIn runs a change, and brings the bindings that it returns up to date.
	takeIn func(apply func() (stored []*binding))
	// notify has the source settled again.
	notify func()
	// added tells run of a new kind.
	added       chan struct{}
	directReads *cache.LRUExpireCache

	mu    sync.RWMutex
	kinds map[schema.GroupVersionKind]*originKind
	heirs map[fleet.ID]heir
	// awaited is when start-up began to wait for the first listings, and waitIsOver is set once it has stopped.
	awaited    time.Time
	waitIsOver bool
}

// heir is a binding as it is stored, and with the settings that it inherits.
type heir struct{ stored, inForce *binding }

// originKind is what is known of one kind. The lock of origins guards it.
type originKind struct {
	// feed is nil until discovery has named the resource, and notServed says that it does not list the kind.
	feed      *feed.Feed
	resource  schema.GroupVersionResource
	notServed bool
	stop      context.CancelFunc

	objects map[types.NamespacedName]declaration
	// read is how far the watch has read.
	read   uint64
	listed bool
	heirs  map[types.NamespacedName]sets.Set[fleet.ID]
}

// declaration is what berth keeps of a workload or a policy.
type declaration struct {
	name     types.NamespacedName
	policyID string
	settings settings
}

func declarationOf(o *metav1.PartialObjectMetadata) declaration {
	return declaration{
		types.NamespacedName{Namespace: o.Namespace, Name: o.Name},
		cmp.Or(o.Labels[policyIDLabel], o.Labels[clusterPolicyIDLabel]), settingsIn(o.Labels, o.Annotations),
	}
}

func newOrigins(s *Source, client metadata.Interface) *origins {
	o := &origins{
		discovery: s.client.Discovery().RESTClient(), client: client, log: s.log, metrics: s.metrics, takeIn: s.takeInSettings, notify: s.engine.Notify,
		added: make(chan struct{}, 1), directReads: cache.NewLRUExpireCache(maxDirectReads),
		kinds: map[schema.GroupVersionKind]*originKind{}, heirs: map[fleet.ID]heir{},
	}
	o.need(policyKind)
	o.need(clusterPolicyKind)
	return o
}

// need returns a kind, and has it watched if it is new. The caller holds the lock.
func (o *origins) need(kind schema.GroupVersionKind) *originKind {
	if o.kinds[kind] == nil {
		o.kinds[kind] = &originKind{objects: map[types.NamespacedName]declaration{}, heirs: map[types.NamespacedName]sets.Set[fleet.ID]{}}
		select {
		case o.added <- struct{}{}:
		default:
		}
	}
	return o.kinds[kind]
}

// follow notes which objects the bindings inherit from.
func (o *origins) follow(kind string, change feed.Change[*binding]) {
	o.mu.Lock()
	defer o.mu.Unlock()
	inForce := map[fleet.ID]*binding{}
	for _, b := range change.Put {
		inForce[b.id()] = cmp.Or(o.heirs[b.id()].inForce, b)
	}
	if change.Reset {
		for id := range o.heirs {
			if id.Kind == kind {
				o.forget(id)
			}
		}
	}
	for _, b := range change.Put {
		o.forget(b.id())
		o.heirs[b.id()] = heir{b, inForce[b.id()]}
		for _, from := range b.origins() {
			heirs := o.need(from.kind).heirs
			if heirs[from.name] == nil {
				heirs[from.name] = sets.New[fleet.ID]()
			}
			heirs[from.name].Insert(b.id())
		}
	}
	for _, b := range change.Deleted {
		o.forget(b.id())
	}
}

func (o *origins) forget(id fleet.ID) {
	for _, from := range o.heirs[id].stored.origins() {
		heirs := o.kinds[from.kind].heirs
		heirs[from.name].Delete(id)
		if len(heirs[from.name]) == 0 {
			delete(heirs, from.name)
		}
	}
	delete(o.heirs, id)
}

func (o *origins) setInForce(b *binding) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.heirs[b.id()] = heir{o.heirs[b.id()].stored, b}
}

// inForce returns a binding with the settings that it inherits, or nil.
func (o *origins) inForce(id fleet.ID) *binding {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return o.heirs[id].inForce
}

// apply takes in what a kind's watch shows, and returns the bindings whose settings that changes.
func (o *origins) apply(k *originKind, change feed.Change[declaration]) (stored []*binding) {
	o.mu.Lock()
	defer o.mu.Unlock()
	before := map[types.NamespacedName]declaration{}
	if change.Reset {
		before, k.objects = k.objects, map[types.NamespacedName]declaration{}
	}
	for _, d := range slices.Concat(change.Put, change.Deleted) {
		if _, noted := before[d.name]; !noted {
			before[d.name] = k.objects[d.name]
		}
		k.objects[d.name] = d
	}
	for _, d := range change.Deleted {
		delete(k.objects, d.name)
	}
	for name, was := range before {
		if !was.settings.equal(k.objects[name].settings) {
			for id := range k.heirs[name] {
				stored = append(stored, o.heirs[id].stored)
			}
		}
	}
	return stored
}

// watched returns an object's settings as the watch last showed them.
func (o *origins) watched(from origin) settings {
	o.mu.RLock()
	defer o.mu.RUnlock()
	if k := o.kinds[from.kind]; k != nil {
		return k.objects[from.name].settings
	}
	return settings{}
}

// shown reports whether the watches are up, and not older than the binding that names these objects.
func (o *origins) shown(all []origin) bool {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return !slices.ContainsFunc(all, func(from origin) bool { return !o.kinds[from.kind].shows(from) })
}

// shows is also true of a kind that is forbidden or not served, whose objects count as having no settings.
func (k *originKind) shows(from origin) bool {
	switch {
	case k == nil:
		return false
	case k.feed == nil:
		return k.notServed
	case k.feed.Absence() != feed.Present:
		return true
	}
	return k.feed.Health() == nil && k.read >= from.version
}

// isCurrent is stricter than shows. A kind may have been installed, or a policy created, since the watch last told.
func (k *originKind) isCurrent(from origin) bool {
	switch {
	case !k.shows(from):
		return false
	case k.feed == nil || k.feed.Absence() == feed.NotServed:
		return from.version == 0
	}
	return from.policyID == "" || k.objects[from.name].policyID == from.policyID || k.feed.Absence() == feed.Forbidden
}

// current returns an object's settings from the watch, or from the API server if the watch lags or is down.
func (o *origins) current(ctx context.Context, from origin) (settings, error) {
	var resource schema.GroupVersionResource
	var watched settings
	o.mu.RLock()
	k := o.kinds[from.kind]
	isCurrent := k.isCurrent(from)
	if k != nil {
		resource, watched = k.resource, k.objects[from.name].settings
	}
	o.mu.RUnlock()
	if isCurrent {
		return watched, nil
	}
	if known, found := o.directReads.Get(from); found {
		declared, _ := known.(settings)
		return declared, nil
	}
	declared, err := o.readDirectly(ctx, resource, from)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return settings{}, fmt.Errorf("cannot read the berth.dev/ settings of %s %s: %w", from.kind.Kind, from.name.Name, err)
	}
	o.directReads.Add(from, declared, directReadTTL)
	return declared, nil
}

// readDirectly lists one name, which needs no right beyond those of the watch.
func (o *origins) readDirectly(ctx context.Context, resource schema.GroupVersionResource, from origin) (declared settings, err error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if resource.Empty() {
		resource, err = o.discover(ctx, from.kind)
		if err != nil {
			return declared, err
		}
	}
	list, err := o.client.Resource(resource).Namespace(from.name.Namespace).
		List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", from.name.Name).String()})
	if err == nil && len(list.Items) > 0 {
		declared = declarationOf(&list.Items[0]).settings
	}
	return declared, err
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
	f := feed.New(o.client.Resource(resource), feed.Config[*metav1.PartialObjectMetadata, declaration]{
		Name: resource.Resource, Example: &metav1.PartialObjectMetadata{}, Convert: declarationOf, Logger: o.log,
		Optional: o.metrics.optional(resource.GroupResource(), "berth.dev/ settings on objects of this kind are ignored"),
		Apply: func(change feed.Change[declaration]) {
			o.takeIn(func() []*binding { return o.apply(k, change) })
			// Only now, so that no binding counts as known before it has the new settings.
			o.locked(func() { k.read, k.listed = change.ResourceVersion, true })
			if change.Reset {
				o.notify()
			}
		},
	})
	o.locked(func() { k.feed, k.resource = f, resource })
	f.Run(ctx)
	o.metrics.missingRights.DeleteLabelValues(resource.GroupResource().String())
}

func (o *origins) locked(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
}
