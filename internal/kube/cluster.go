package kube

import (
	"context"
	"reflect"
	"slices"
	"sync"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/feed"
)

// livePods leaves out finished pods. One that is being deleted still counts.
const livePods = "status.phase!=Succeeded,status.phase!=Failed"

// publisher takes the nodes that have changed, and all budgets unless they are as they were.
type publisher func(nodes sets.Set[string], budgets map[fleet.BudgetID]fleet.Budget)

// cluster is what the watches show of one API server's nodes, pods and disruption budgets.
type cluster struct {
	feeds []*feed.Feed
	// changed is called with mu held, so whatever can be read here has been published.
	changed publisher

	mu    sync.RWMutex
	nodes map[string]fleet.Node
	pods  map[types.NamespacedName]*pod
	// bound lists the pods on each node, known or not. Its slices are never changed in place.
	bound map[string][]*fleet.Running
	// budgets are by namespace and name.
	budgets map[string]map[string]budget
	// version is how far the pods have been read.
	version uint64
	devices clusterDevices
	gangs   clusterGangs
	waiting waitingSizes
	// quotas is nil for a member cluster.
	quotas         *clusterQuotas
	claimSelectors ClaimSelectors
	// deadlines are the activeDeadlineSeconds of the Jobs that have them.
	deadlines map[Owner]int32
	// protections are by node. markedNodes are those on which berth has set annotations.
	protections map[string]nodeProtection
	markedNodes sets.Set[string]
}

func newCluster(client kubernetes.Interface, log *zap.Logger, changed publisher) *cluster {
	c := &cluster{
		changed: changed,
		nodes:   map[string]fleet.Node{},
		pods:    map[types.NamespacedName]*pod{},
		bound:   map[string][]*fleet.Running{},
		budgets: map[string]map[string]budget{},
		gangs:   newClusterGangs(),

		deadlines:   map[Owner]int32{},
		protections: map[string]nodeProtection{},
		markedNodes: sets.New[string](),
	}
	c.devices.init()
	c.feeds = []*feed.Feed{
		feed.New(client.CoreV1().Nodes(), feed.Config[*corev1.Node, watchedNode]{
			Name: "nodes", Example: &corev1.Node{}, Convert: watchedNodeOf, Apply: c.applyNodes, Logger: log,
		}),
		feed.New(client.CoreV1().Pods(corev1.NamespaceAll), feed.Config[*corev1.Pod, *pod]{
			Name: "pods", Example: &corev1.Pod{}, FieldSelector: livePods, Convert: podOf, Apply: c.applyPods, Logger: log,
		}),
	}
	return c
}

func (c *cluster) watchBudgets(client kubernetes.Interface, log *zap.Logger) {
	c.feeds = append(c.feeds, feed.New(client.PolicyV1().PodDisruptionBudgets(corev1.NamespaceAll), feed.Config[*policyv1.PodDisruptionBudget, budget]{
		Name: "poddisruptionbudgets", Example: &policyv1.PodDisruptionBudget{}, Convert: budgetOf, Apply: c.applyBudgets, Logger: log,
	}))
}

func (c *cluster) run(ctx context.Context) {
	var feeds sync.WaitGroup
	for _, f := range c.feeds {
		feeds.Go(func() { f.Run(ctx) })
	}
	feeds.Wait()
}

func (c *cluster) health() error { return feed.Health(c.feeds...) }

func (c *cluster) applyNodes(change feed.Change[watchedNode]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	touched := sets.New[string]()
	if change.Reset {
		touched = sets.KeySet(c.nodes)
		for name := range touched {
			c.deleteNode(name)
		}
	}
	for _, n := range change.Put {
		// Most updates of a node are heartbeats.
		annotationsChanged := c.noteProtection(n)
		if annotationsChanged || !reflect.DeepEqual(c.nodes[n.Name], n.Node) {
			c.devices.inventory.UpdateNode(c.nodes[n.Name].Allocatable, n.Allocatable)
			c.nodes[n.Name] = n.Node
			touched.Insert(n.Name)
		}
	}
	for _, n := range change.Deleted {
		c.deleteNode(n.Name)
		touched.Insert(n.Name)
	}
	c.takeDeviceChanges(touched)
	if len(touched) > 0 {
		c.changed(touched, nil)
	}
}

func (c *cluster) deleteNode(name string) {
	c.devices.inventory.UpdateNode(c.nodes[name].Allocatable, fleet.Resources{})
	delete(c.nodes, name)
	delete(c.protections, name)
	c.markedNodes.Delete(name)
}

func (c *cluster) applyPods(change feed.Change[*pod]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	touched := sets.New[string]()
	if change.Reset {
		touched = sets.KeySet(c.bound)
		for _, p := range c.pods {
			c.quotas.replacePod(p, nil)
			c.waiting.replacePod(p, nil)
		}
		clear(c.pods)
		clear(c.bound)
		clear(c.gangs.members)
	}
	for _, p := range change.Put {
		if len(c.claimSelectors) > 0 {
			p = p.claiming(c.claimSelectors)
		}
		p.running.Budgets, p.running.MaxRuntimeSeconds = c.covering(p), ShorterRuntime(p.ownRuntime, c.deadlines[p.owner.Value()])
		if p.member != nil {
			p.running.Gang = c.gangs.victimGangOf(p.member)
		}
		c.gangs.index(c.pods[p.key()], p)
		if old := c.pods[p.key()]; old != nil && reflect.DeepEqual(old.running, p.running) {
			p.running = old.running
		} else {
			c.unbind(old, touched)
			c.bind(p, touched)
		}
		c.quotas.replacePod(c.pods[p.key()], p)
		c.waiting.replacePod(c.pods[p.key()], p)
		c.pods[p.key()] = p
	}
	for _, p := range change.Deleted {
		c.unbind(c.pods[p.key()], touched)
		c.gangs.index(c.pods[p.key()], nil)
		c.quotas.replacePod(c.pods[p.key()], nil)
		c.waiting.replacePod(c.pods[p.key()], nil)
		delete(c.pods, p.key())
	}
	c.version = change.ResourceVersion
	c.changed(touched, nil)
}

// replacePod stores a copy of a pod in which berth has changed what it derives from other objects, such as the pod's
// budgets or its claim. The copy has the same requests and the same gang to start with. The caller holds mu.
func (c *cluster) replacePod(old, p *pod, touched sets.Set[string]) {
	c.unbind(old, touched)
	c.bind(p, touched)
	c.quotas.replacePod(old, p)
	c.pods[p.key()] = p
}

// clone returns a copy whose running entry may be changed. Snapshots share the original's.
func (p *pod) clone() *pod {
	next := *p
	next.running = new(*p.running)
	return &next
}

func (c *cluster) bind(p *pod, touched sets.Set[string]) {
	if node := p.running.Node; node != "" {
		c.bound[node] = append(slices.Clip(c.bound[node]), p.running)
		touched.Insert(node)
	}
}

func (c *cluster) unbind(p *pod, touched sets.Set[string]) {
	if p == nil || p.running.Node == "" {
		return
	}
	node := p.running.Node
	touched.Insert(node)
	c.bound[node] = slices.DeleteFunc(slices.Clone(c.bound[node]), func(r *fleet.Running) bool { return r == p.running })
	if len(c.bound[node]) == 0 {
		delete(c.bound, node)
	}
}

// pod returns the pod with that ID, or nil, and how far the pods have been read.
func (c *cluster) pod(id fleet.ID) (*pod, uint64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if p := c.pods[keyOf(id)]; p != nil && p.running.Matches(id) {
		return p, c.version
	}
	return nil, c.version
}

// podsOn returns the pods that are bound to a node.
func (c *cluster) podsOn(node string) []*pod {
	c.mu.RLock()
	defer c.mu.RUnlock()
	pods := make([]*pod, len(c.bound[node]))
	for i, r := range c.bound[node] {
		pods[i] = c.pods[keyOf(r.ID)]
	}
	return pods
}

// selected returns the pods that any of the selectors picks.
func (c *cluster) selected(selectors []podSelector) (pods []*pod) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, p := range c.pods {
		if selects(selectors, p) {
			pods = append(pods, p)
		}
	}
	return pods
}

// rejectedPods returns the pods that wait because berth rejected them.
func (c *cluster) rejectedPods() []*pod {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var rejected []*pod
	for _, p := range c.pods {
		if p.rejected {
			rejected = append(rejected, p)
		}
	}
	return rejected
}
