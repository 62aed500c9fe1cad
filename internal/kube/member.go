package kube

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/feed"
)

// maxOwners bounds a chain of owners, which could be a cycle.
const maxOwners = 8

// intermediaries are the kinds that stand between a pod and the resource that a user wrote.
var intermediaries = map[string]schema.GroupVersionResource{
	"ReplicaSet":  {Group: "apps", Version: "v1", Resource: "replicasets"},
	"Deployment":  {Group: "apps", Version: "v1", Resource: "deployments"},
	"StatefulSet": {Group: "apps", Version: "v1", Resource: "statefulsets"},
	"Job":         {Group: "batch", Version: "v1", Resource: "jobs"},
}

// Owner names an object of a member cluster.
type Owner struct{ Namespace, Kind, Name string }

// Traceable reports whether the owner's pods are sure to be found. Another kind may own them through one that is not watched.
func (o Owner) Traceable() bool {
	_, watched := intermediaries[o.Kind]
	return watched || o.Kind == KindPod
}

func controllerOf(o metav1.Object) Owner {
	if ref := metav1.GetControllerOfNoCopy(o); ref != nil {
		return Owner{o.GetNamespace(), ref.Kind, ref.Name}
	}
	return Owner{}
}

// Member watches a cluster that is one target of a larger fleet.
type Member struct {
	cluster *cluster
	changed func()

	mu      sync.Mutex
	quotas  map[types.NamespacedName]resourceQuota
	parents map[Owner]Owner
	// deleted owners stay in parents while they have pods: the garbage collector takes those last.
	deleted sets.Set[Owner]
}

// NewMember prepares the watches. changed is called after each change, and must not block.
func NewMember(config *rest.Config, log *zap.Logger, changed func()) (*Member, error) {
	client, err := newClient(config)
	if err != nil {
		return nil, err
	}
	headers, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	m := &Member{changed: changed, parents: map[Owner]Owner{}, deleted: sets.New[Owner]()}
	m.cluster = newCluster(client, log, func(sets.Set[string], map[fleet.BudgetID]fleet.Budget) { changed() })
	m.cluster.feeds = append(m.cluster.feeds, feed.New(client.CoreV1().ResourceQuotas(corev1.NamespaceAll), feed.Config[*corev1.ResourceQuota, resourceQuota]{
		Name: "resourcequotas", Example: &corev1.ResourceQuota{}, Convert: resourceQuotaOf, Apply: m.applyQuotas, Logger: log,
	}))
	for kind, resource := range intermediaries {
		m.cluster.feeds = append(m.cluster.feeds, feed.New(headers.Resource(resource), feed.Config[*metav1.PartialObjectMetadata, ownership]{
			Name: resource.Resource, Example: &metav1.PartialObjectMetadata{}, Logger: log,
			Convert: func(o *metav1.PartialObjectMetadata) ownership {
				return ownership{Owner{o.Namespace, kind, o.Name}, controllerOf(o)}
			},
			Apply: func(change feed.Change[ownership]) { m.applyOwners(kind, change) },
		}))
	}
	return m, nil
}

// Run follows the cluster until ctx ends.
func (m *Member) Run(ctx context.Context) { m.cluster.run(ctx) }

// Health returns why what the watches show cannot be trusted, or nil.
func (m *Member) Health() error { return m.cluster.health() }

type ownership struct{ child, parent Owner }

func (m *Member) applyOwners(kind string, change feed.Change[ownership]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	changed := change.Reset || len(change.Deleted) > 0
	if change.Reset {
		for child := range m.parents {
			if child.Kind == kind {
				m.deleted.Insert(child)
			}
		}
	}
	for _, o := range change.Put {
		m.deleted.Delete(o.child)
		if m.parents[o.child] != o.parent { // Most updates are of the status.
			m.parents[o.child], changed = o.parent, true
		}
	}
	for _, o := range change.Deleted {
		m.deleted.Insert(o.child)
	}
	if changed {
		m.changed()
	}
}

func (m *Member) applyQuotas(change feed.Change[resourceQuota]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.quotas = feed.Apply(m.quotas, change, resourceQuota.key)
	m.changed()
}

// Contents is a member cluster at one moment.
type Contents struct {
	// Nodes have all their pods in Used.
	Nodes  []fleet.Node
	Quotas []fleet.Quota
	// Pods are those, bound or not, whose owner was asked for.
	Pods map[Owner][]*fleet.Running
	// Unbound is what the other pods that wait for a node request.
	Unbound fleet.Resources
	// Version is how far the pods have been read.
	Version uint64
	// Newest is the highest version of a pod. Every watch gets that far, while Version may be a listing's.
	Newest uint64
}

// Contents returns the cluster, with each pod filed under the first in its chain of owners, itself included, that is wanted.
func (m *Member) Contents(wanted func(Owner) bool) Contents {
	m.cluster.mu.RLock()
	defer m.cluster.mu.RUnlock()
	m.mu.Lock()
	defer m.mu.Unlock()

	contents := Contents{Pods: map[Owner][]*fleet.Running{}, Version: m.cluster.version}
	for _, name := range slices.Sorted(maps.Keys(m.cluster.nodes)) {
		node := m.cluster.nodes[name]
		node.Used = fleet.CostOf(m.cluster.bound[name]...)
		contents.Nodes = append(contents.Nodes, node)
	}
	for _, key := range slices.SortedFunc(maps.Keys(m.quotas), func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) }) {
		if quota, applies := m.quotas[key].forReport(); applies {
			contents.Quotas = append(contents.Quotas, quota)
		}
	}
	childless := m.deleted.Clone()
	for _, p := range m.cluster.pods {
		contents.Newest = max(contents.Newest, p.version)
		owner, found := m.ownerOf(p, func(o Owner) bool {
			childless.Delete(o)
			return wanted(o)
		})
		if found {
			contents.Pods[owner] = append(contents.Pods[owner], p.running)
		} else if p.waits() {
			contents.Unbound = contents.Unbound.Add(fleet.CostOf(p.running))
		}
	}
	for owner := range childless {
		delete(m.parents, owner)
		m.deleted.Delete(owner)
	}
	return contents
}

func (m *Member) ownerOf(p *pod, wanted func(Owner) bool) (Owner, bool) {
	if self := (Owner{p.running.Namespace, KindPod, p.running.Name}); wanted(self) {
		return self, true
	}
	owner := p.owner.Value()
	for i := 0; i < maxOwners && owner != (Owner{}); i, owner = i+1, m.parents[owner] {
		if wanted(owner) {
			return owner, true
		}
	}
	return Owner{}, false
}
