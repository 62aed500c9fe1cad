package karmada

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/feed"
)

// origins watches the workloads and policies that bindings inherit from. A kind
// is watched while a binding with pods names it, and the two kinds of policy always.
type origins struct {
	discovery rest.Interface
	client    metadata.Interface
	// whole reads the kinds in podSpecPaths. Of the others, client asks only for the metadata.
	whole   dynamic.Interface
	log     *zap.Logger
	metrics *metrics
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
	// byNamespace has the keys of heirs.
	byNamespace map[string]sets.Set[fleet.ID]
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
		discovery: s.client.Discovery().RESTClient(), client: client, whole: s.dynamic, log: s.log, metrics: s.metrics, takeIn: s.takeInSettings, notify: s.engine.Notify,
		added: make(chan struct{}, 1), directReads: cache.NewLRUExpireCache(maxDirectReads),
		kinds: map[schema.GroupVersionKind]*originKind{}, heirs: map[fleet.ID]heir{}, byNamespace: map[string]sets.Set[fleet.ID]{},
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
		if o.byNamespace[b.id().Namespace] == nil {
			o.byNamespace[b.id().Namespace] = sets.New[fleet.ID]()
		}
		o.byNamespace[b.id().Namespace].Insert(b.id())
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
	o.byNamespace[id.Namespace].Delete(id)
	if len(o.byNamespace[id.Namespace]) == 0 {
		delete(o.byNamespace, id.Namespace)
	}
}

// heirsIn returns all the bindings of a namespace.
func (o *origins) heirsIn(namespace string) []heir {
	o.mu.RLock()
	defer o.mu.RUnlock()
	heirs := make([]heir, 0, len(o.byNamespace[namespace]))
	for id := range o.byNamespace[namespace] {
		heirs = append(heirs, o.heirs[id])
	}
	return heirs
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
