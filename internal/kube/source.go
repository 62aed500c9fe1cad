// Package kube connects berth to kube-scheduler. It watches a cluster's nodes
// and pods, answers the extender's verbs, binds pods, evicts the victims of
// preemptions, and wakes the pods that it rejected once they fit.
package kube

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/events"
	"github.com/berth/berth/reservation"
)

// podWatch names the watch whose watermark guards the handover from a hold to a bound pod.
const podWatch = "pods"

// Config is what a source is made of.
type Config struct {
	Engine *engine.Engine
	REST   *rest.Config
	// FenceAfter is how long a bind may stay unseen before it is made impossible.
	FenceAfter time.Duration
	// NominationTTL is how long a pod's nomination lasts. 0 means [engine.DefaultTTL].
	NominationTTL time.Duration
	// GangTimeout is how long a gang that has its slots may take to be bound. 0 means [DefaultGangTimeout].
	GangTimeout time.Duration
	// MinRuntime is the server's, so that an Event can name it.
	MinRuntime time.Duration
	// ProtectNodes keeps autoscalers from removing the nodes that have slots.
	ProtectNodes bool
	Logger       *zap.Logger
}

// Source makes each node of a cluster a target.
type Source struct {
	engine        *engine.Engine
	client        kubernetes.Interface
	cluster       *cluster
	pending       pendingPods
	gangs         gangWaiters
	gangTimeout   time.Duration
	deviceTurn    atomic.Pointer[deviceTurn]
	events        *events.Queue
	fenceAfter    time.Duration
	nominationTTL time.Duration
	minRuntime    time.Duration
	protectNodes  bool
	log           *zap.Logger
}

// NewSource attaches a cluster to an engine. It is down until [Source.Run] has listed it.
func NewSource(config Config) (*Source, error) {
	client, err := newClient(config.REST)
	if err != nil {
		return nil, err
	}
	untyped, err := dynamic.NewForConfig(config.REST)
	if err != nil {
		return nil, err
	}
	s := &Source{
		engine: config.Engine, client: client, events: events.NewQueue(events.Recorder{Client: client, Log: config.Logger}),
		fenceAfter: config.FenceAfter, nominationTTL: config.NominationTTL, minRuntime: config.MinRuntime, log: config.Logger,
		gangTimeout: cmp.Or(config.GangTimeout, DefaultGangTimeout), protectNodes: config.ProtectNodes,
	}
	s.cluster = newCluster(client, config.Logger, s.publish)
	s.cluster.watchBudgets(client, config.Logger)
	s.cluster.watchQuotas(client, config.Logger)
	s.cluster.watchDevices(client, config.Logger)
	s.cluster.watchGangs(client, untyped, config.Logger)
	s.pending.byID, s.pending.histories = map[fleet.ID]*pendingPod{}, map[fleet.ID]podHistory{}
	config.Engine.AddElectedJob("protecting nodes from autoscalers", s.keepNodesProtected)
	return s, config.Engine.Attach(s)
}

func newClient(config *rest.Config) (kubernetes.Interface, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	// The scheduler sets the pace of binds, and the API server's fairness limits it.
	config.QPS = -1
	return kubernetes.NewForConfig(config)
}

// Run follows the cluster until ctx ends.
func (s *Source) Run(ctx context.Context) {
	var recording sync.WaitGroup
	recording.Go(func() { s.events.Run(ctx) })
	s.cluster.run(ctx)
	recording.Wait()
}

// Health implements [engine.Source].
func (s *Source) Health() error { return s.cluster.health() }

// Watches implements [engine.Source].
func (*Source) Watches() []string { return []string{podWatch} }

func (s *Source) publish(nodes sets.Set[string], budgets map[fleet.BudgetID]fleet.Budget) {
	reports := make(map[string]*fleet.Report, len(nodes))
	for name := range nodes {
		reports[name] = nil
		if node, known := s.cluster.nodes[name]; known {
			reports[name] = s.cluster.reportOf(node)
		}
	}
	s.engine.Observe(reservation.Observation{
		Reports: reports, Budgets: budgets, Waiting: s.cluster.waiting.takeChange(), Watch: podWatch, ResourceVersion: s.cluster.version,
	})
}

// Owns implements [engine.Source].
func (*Source) Owns(kind string) bool { return kind == KindPod }

// CanEvict implements [engine.Source]. Only pods can be evicted; advance reservations and nominations are cancelled.
func (s *Source) CanEvict(t *fleet.Tenant) bool {
	if t.Kind != KindPod {
		return cancellable(t)
	}
	if t.MinRuntimeSeconds == 0 {
		return true
	}
	// A spared pod has a minimum runtime, but that alone would not stop a critical preemptor.
	p, _ := s.cluster.pod(t.ID)
	return p == nil || !p.isSpared(s.engine.Now())
}
