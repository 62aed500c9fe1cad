// Package controller keeps an advance reservation in the ledger for each Reservation object.
//
// The object is the wish, and the ledger is the authority on room. An object that does not have what
// its spec asks for waits in the engine's waiting loop (waiters.go). Its status is a view of the ledger
// (status.go). A reservation whose object or namespace has gone is ended (cleanup.go). All of that is
// worked out from the watches and the ledger, so there is no finalizer, and a restart loses nothing.
package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/events"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/waiting"
)

// Config is what a controller is made of.
type Config struct {
	Engine *engine.Engine
	REST   *rest.Config
	// SetClaimSelectors tells the source which workloads claim a reservation without its label.
	SetClaimSelectors func(kube.ClaimSelectors)
	// PolicyWithoutClass says whether a reservation preempts that has no PriorityClass, not even a default one.
	PolicyWithoutClass corev1.PreemptionPolicy
	// EndsWithNamespace ends every advance reservation whose namespace is deleted, however it was made.
	EndsWithNamespace bool
	Logger            *zap.Logger
}

// Controller is safe for concurrent use.
type Controller struct {
	Config
	client  dynamic.NamespaceableResourceInterface
	events  *events.Queue
	feeds   []*feed.Feed
	watched watchedState
	// objectFeed is the first of the feeds. listed is set once it has had a listing, or has found the kind absent.
	objectFeed *feed.Feed
	listed     atomic.Bool
	// follower belongs to the waiting loop.
	follower waiting.Follower[waiterKey]
	// outdated goes from the engine to the status writer.
	outdated outdatedStatuses
}

// New attaches a controller to an engine that has a source.
func New(config Config) (*Controller, error) {
	unlimited := rest.CopyConfig(config.REST)
	unlimited.QPS = -1 // The API server's fairness sets the limit.
	client, err := kubernetes.NewForConfig(unlimited)
	if err != nil {
		return nil, err
	}
	untyped, err := dynamic.NewForConfig(unlimited)
	if err != nil {
		return nil, err
	}
	c := &Controller{
		Config: config, client: untyped.Resource(v1alpha1.Resource), events: events.NewQueue(events.Recorder{Client: client, Log: config.Logger}),
	}
	c.watch(client)
	c.Engine.AttachController(c)
	c.Engine.AddElectedJob("ending reservations whose object has gone", c.cleanUp)
	c.Engine.AddElectedJob("writing the status of Reservations", (&statusWriter{Controller: c, reworded: rewordings{}}).pass)
	return c, nil
}

// Run follows the objects until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for _, f := range c.feeds {
		workers.Go(func() { f.Run(ctx) })
	}
	workers.Go(func() { c.events.Run(ctx) })
	workers.Wait()
}

// Health implements [engine.Controller]. Before the first listing, the pods that a selector picks would look
// like strangers that sit in the slots. A later outage of the watch only delays edits, and stops no bind.
func (c *Controller) Health() error {
	if c.listed.Load() {
		return nil
	}
	if err := c.objectFeed.Health(); err != nil {
		return err
	}
	return errors.New("the Reservations are not listed yet")
}

// Tell implements [engine.Controller]. For a reservation that was made through the REST API, the Event is about an
// object that does not exist. `kubectl get events` shows it in the reservation's namespace all the same.
func (c *Controller) Tell(r *fleet.Reservation, notice engine.Notice) {
	if notice.StatusOnly {
		c.outdated.add(r.Workload.ID)
		c.Engine.Notify()
		return
	}
	about := fleet.ID{Kind: v1alpha1.Kind, Namespace: r.Workload.Namespace, Name: r.Workload.Name}
	if r.Object != nil {
		about.UID = r.Object.UID
	}
	c.record(about, notice)
}

func (c *Controller) record(about fleet.ID, notice engine.Notice) {
	now, occasion := c.Engine.Now(), notice.Reason+notice.Message
	if !notice.Lasts {
		occasion += fmt.Sprint(now.UnixNano())
	}
	event := events.New(v1alpha1.GroupVersion.String(), about, now, occasion, notice.Reason, notice.Message)
	if notice.Warning {
		event.Type = corev1.EventTypeWarning
	}
	c.events.Add(event)
}
