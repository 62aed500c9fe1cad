// Package karmada connects berth to an unmodified Karmada control plane. It
// watches Clusters and bindings, judges the scheduler's writes as an admission
// webhook, evicts the victims of preemptions, and wakes the bindings that wait.
package karmada

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/events"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/openapi"
)

var (
	clusterResource  = schema.GroupVersionResource{Group: "cluster.karmada.io", Version: "v1alpha1", Resource: "clusters"}
	bindingResources = map[string]schema.GroupVersionResource{
		object.KindBinding:        {Group: "work.karmada.io", Version: "v1alpha2", Resource: "resourcebindings"},
		object.KindClusterBinding: {Group: "work.karmada.io", Version: "v1alpha2", Resource: "clusterresourcebindings"},
	}
)

// Config is what a source is made of.
type Config struct {
	Engine *engine.Engine
	REST   *rest.Config
	// Members reach the clusters whose nodes are watched, by name.
	Members map[string]*rest.Config
	// FenceAfter is how long an admitted write may stay unseen before it is made impossible.
	FenceAfter time.Duration
	// HoldTTL is how long placed pods are held if no report ever shows them.
	HoldTTL time.Duration
	Logger  *zap.Logger
	Metrics prometheus.Registerer
}

// Source makes each member cluster a target.
type Source struct {
	engine     *engine.Engine
	client     kubernetes.Interface
	dynamic    dynamic.Interface
	events     events.Recorder
	feeds      []*feed.Feed
	watched    *watchedState
	members    map[string]*member
	classes    *classes
	origins    *origins
	quotas     quotas
	schedulers schedulers
	warnings   *events.Queue
	fenceAfter time.Duration
	log        *zap.Logger
	metrics    *metrics

	// inheriting puts the changes to bindings, and to what they inherit from, in one order.
	inheriting sync.Mutex
	// claimSelectors is nil until they are first set, and selectorsApplied says that the bindings have had those.
	claimSelectors   atomic.Pointer[kube.ClaimSelectors]
	selectorsApplied atomic.Bool
	// nominating is held from the check of a quota to the nomination that counts against it.
	nominating sync.Mutex
	// revision rises with each change that alters no report and yet may let a waiting binding preempt.
	revision atomic.Int64
	// timesSpared counts the times that a search met a binding which was spared for now. A try that sees it rise is
	// repeated after a while. If another search has raised it, that costs one needless try, and never a missed one.
	timesSpared atomic.Int64
	// evictionDenied has the IDs of the bindings whose eviction a webhook has just denied in a rehearsal.
	evictionDenied *cache.LRUExpireCache

	follower waiting.Follower[waitingBinding]
	// leading says that this is the elected replica.
	leading atomic.Bool
	// settled is set once every placement that was there at start-up is charged.
	settled atomic.Bool
}

// NewSource attaches a control plane to an engine. It is down until [Source.Run] has listed it, and [Source.SetClaimSelectors] has been called.
func NewSource(config Config) (*Source, error) {
	s := &Source{
		engine: config.Engine, fenceAfter: config.FenceAfter, log: config.Logger, members: map[string]*member{},
		evictionDenied: cache.NewLRUExpireCache(maxDeniedEvictions),
	}
	unlimited := rest.CopyConfig(config.REST)
	unlimited.QPS = -1 // the API server's fairness sets the limit
	var err error
	if s.client, err = kubernetes.NewForConfig(unlimited); err != nil {
		return nil, err
	}
	if s.dynamic, err = dynamic.NewForConfig(unlimited); err != nil {
		return nil, err
	}
	for name, reach := range config.Members {
		m := &member{watch: "members/" + name + "/pods"}
		m.Member, err = kube.NewMember(reach, s.log.With(zap.String("cluster", name)), func() {
			m.changed.Store(true)
			s.engine.Notify()
		})
		if err != nil {
			return nil, fmt.Errorf("member %q: %w", name, err)
		}
		s.members[name] = m
	}
	s.watched = newWatchedState(config.HoldTTL, s.engine.Now, s.engine.Latest, s.engine.Notify)
	s.classes, s.events = newClasses(s), events.Recorder{Client: s.client, Log: s.log}
	s.metrics = newMetrics(config.Metrics, s.members)
	metadataClient, err := metadata.NewForConfig(unlimited)
	if err != nil {
		return nil, err
	}
	s.origins, s.warnings = newOrigins(s, metadataClient), events.NewQueue(s.events)
	s.watch()
	return s, config.Engine.Attach(s)
}

func (s *Source) watch() {
	s.feeds = append(s.feeds, s.classes.feed(), feed.New(s.dynamic.Resource(clusterResource), feed.Config[*unstructured.Unstructured, summary]{
		Name: clusterResource.Resource, Example: &unstructured.Unstructured{}, Convert: s.summaryOf, Apply: s.watched.applyClusters, Logger: s.log,
	}))
	for kind, resource := range bindingResources {
		s.feeds = append(s.feeds, feed.New(s.dynamic.Resource(resource), feed.Config[*unstructured.Unstructured, *binding]{
			Name: resource.Resource, Example: &unstructured.Unstructured{}, Logger: s.log,
			Convert: func(u *unstructured.Unstructured) *binding { return s.watchedBinding(kind, u) },
			Apply:   func(change feed.Change[*binding]) { s.takeInBindings(kind, change) },
		}))
	}
}

func convert[T any](u *unstructured.Unstructured) (*T, error) {
	u.SetManagedFields(nil)
	data, err := json.Marshal(u.Object, json.Deterministic(true))
	if err != nil {
		return nil, err
	}
	return openapi.DecodeKubernetes[T](data)
}

func (s *Source) summaryOf(u *unstructured.Unstructured) summary {
	version := feed.Version(u.GetResourceVersion())
	c, err := convert[object.Cluster](u)
	if err != nil {
		return summary{u.GetName(), version, &fleet.Report{Notice: "the Cluster cannot be read, and so has no room: " + err.Error()}}
	}
	report, err := c.Report()
	if err != nil {
		report.Notice = object.HeadroomAnnotation + " is ignored: " + err.Error()
	}
	return summary{u.GetName(), version, report}
}

func (s *Source) watchedBinding(kind string, u *unstructured.Unstructured) *binding {
	b, err := convert[object.Binding](u)
	if err != nil {
		s.log.Error("cannot read a binding, which counts only once a summary has it",
			zap.String("namespace", u.GetNamespace()), zap.String("name", u.GetName()), zap.Error(err))
		b = &object.Binding{Metadata: object.Metadata{
			Namespace: u.GetNamespace(), Name: u.GetName(), UID: string(u.GetUID()), ResourceVersion: u.GetResourceVersion(),
		}}
	}
	b.Kind = kind
	watched := bindingOf(b)
	watched.workload = s.engine.Counted(watched.workload) // Its usage is compared with holds, which have only what is counted.
	return watched
}

// Run follows the control plane and the members until ctx ends.
func (s *Source) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for _, f := range s.feeds {
		workers.Go(func() { f.Run(ctx) })
	}
	for _, m := range s.members {
		workers.Go(func() { m.Run(ctx) })
	}
	// An outage of these watches stops no placement, so they are no part of the source's health.
	workers.Go(func() { s.quotaFeed().Run(ctx) })
	workers.Go(func() { s.origins.run(ctx) })
	workers.Go(func() { s.warnings.Run(ctx) })
	workers.Wait()
}

// Health implements [engine.Source]. A member that is down does not count, since its summary stands in.
func (s *Source) Health() error {
	if err := s.listed(); err != nil || s.settled.Load() {
		return err
	}
	return errors.New("the bindings that exist are not all charged yet")
}

func (s *Source) listed() error { return feed.Health(s.feeds...) }

// Watches implements [engine.Source].
func (*Source) Watches() []string { return []string{clusterWatch} }

// Owns implements [engine.Source].
func (*Source) Owns(kind string) bool {
	return kind == object.KindBinding || kind == object.KindClusterBinding
}
