package kube

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/devices"
	"github.com/berth/berth/internal/feed"
)

// claimTimeout is how long a verb waits for the watch to show a claim that the scheduler has seen.
const claimTimeout = time.Second

var errClaimNotSeen = errors.New("the pod's ResourceClaim has not been seen yet")

// clusterDevices is what the watches show of a cluster's devices.
type clusterDevices struct {
	// inventory and forbidden are guarded by the cluster's lock.
	inventory *devices.Inventory
	// forbidden has the resources that berth may not read.
	forbidden sets.Set[string]
	// names is the inventory's, for the committer, which must not wait for that lock.
	names atomic.Pointer[devices.Names]
}

func (d *clusterDevices) init() {
	d.inventory, d.forbidden = devices.NewInventory(), sets.New[string]()
	d.names.Store(d.inventory.Names())
}

func (c *cluster) watchDevices(client kubernetes.Interface, log *zap.Logger) {
	api, inventory := client.ResourceV1(), c.devices.inventory
	c.feeds = append(c.feeds,
		feed.New(api.DeviceClasses(), feed.Config[*resourcev1.DeviceClass, *devices.Class]{
			Name: "deviceclasses", Example: &resourcev1.DeviceClass{}, Convert: devices.ClassOf, Logger: log, Optional: c.optionalDeviceKind("deviceclasses"),
			Apply: func(change feed.Change[*devices.Class]) {
				if !change.IsBookmark() {
					c.changeDevices(func(sets.Set[string]) { inventory.UpdateClasses(change.Reset, change.Put, change.Deleted) })
				}
			},
		}),
		feed.New(api.ResourceSlices(), feed.Config[*resourcev1.ResourceSlice, *devices.Slice]{
			Name: "resourceslices", Example: &resourcev1.ResourceSlice{}, Convert: devices.SliceOf, Logger: log, Optional: c.optionalDeviceKind("resourceslices"),
			Apply: func(change feed.Change[*devices.Slice]) {
				c.changeDevices(func(sets.Set[string]) { inventory.UpdateSlices(change.Reset, change.Put, change.Deleted) })
			},
		}),
		feed.New(api.ResourceClaims(corev1.NamespaceAll), feed.Config[*resourcev1.ResourceClaim, *devices.Claim]{
			Name: "resourceclaims", Example: &resourcev1.ResourceClaim{}, Convert: devices.ClaimOf, Logger: log, Optional: c.optionalDeviceKind("resourceclaims"),
			Apply: c.applyClaims,
		}),
	)
}

func (c *cluster) optionalDeviceKind(resource string) *feed.Optional {
	return &feed.Optional{
		Group: resourcev1.GroupName, Consequence: "devices from DRA are left to the scheduler, and cannot be reserved",
		Changed: func(absence feed.Absence) {
			c.changeDevices(func(sets.Set[string]) {
				c.devices.forbidden.Delete(resource)
				if absence == feed.Forbidden {
					c.devices.forbidden.Insert(resource)
				}
				c.devices.inventory.SetHidden(len(c.devices.forbidden) > 0)
			})
		},
	}
}

func (c *cluster) applyClaims(change feed.Change[*devices.Claim]) {
	c.changeDevices(func(touched sets.Set[string]) {
		for _, key := range c.devices.inventory.UpdateClaims(change.Reset, change.Put, change.Deleted) {
			if p := c.pods[key]; p != nil && p.running.Node != "" {
				touched.Insert(p.running.Node)
			}
		}
	})
}

// changeDevices makes a change to the inventory, and publishes it even if no node is touched, since a pending pod's requests may be.
func (c *cluster) changeDevices(change func(touched sets.Set[string])) {
	c.mu.Lock()
	defer c.mu.Unlock()
	touched := sets.New[string]()
	change(touched)
	c.takeDeviceChanges(touched)
	c.changed(touched, nil)
}

// takeDeviceChanges adds the nodes whose devices have changed to touched. It is called with the lock held.
func (c *cluster) takeDeviceChanges(touched sets.Set[string]) {
	c.devices.names.Store(c.devices.inventory.Names())
	nodes, all := c.devices.inventory.Changes()
	if !all {
		touched.Insert(nodes...)
		return
	}
	for name := range c.nodes {
		touched.Insert(name)
	}
}

// reportOf returns the report of a node, with its devices. It is called with the lock held.
func (c *cluster) reportOf(node fleet.Node) *fleet.Report {
	report := ReportOf(node, c.bound[node.Name])
	c.devices.inventory.Count(report, func(r *fleet.Running) *devices.PodClaims { return c.pods[keyOf(r.ID)].claims })
	return report
}

// withClaims returns a pod's workload with the devices of its claims among its requests.
func (c *cluster) withClaims(w *fleet.Workload, claims *devices.PodClaims) *fleet.Workload {
	if claims == nil {
		return w
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	isBound := func(name string) bool {
		p := c.pods[types.NamespacedName{Namespace: w.Namespace, Name: name}]
		return p != nil && p.running.Node != "" && name != w.Name
	}
	return devices.WithClaimed(w, c.devices.inventory.Wanted(w.Name, claims, isBound))
}

// withDevices returns the workload of a pod that is not bound, with the devices that it is counted for.
//
// A request by the name of a class is left to the scheduler while no device is reserved. Kubernetes 1.34
// binds such a pod without a device, even where there is none. A later version generates a claim
// before the bind, whose precondition ensures that berth has seen it, so the bind's hold has the device.
func (s *Source) withDevices(w *fleet.Workload, claims *devices.PodClaims) *fleet.Workload {
	if rest := devices.WithoutClassNames(requestsOf(w), claims); !rest.Equal(requestsOf(w)) && !s.anyDeviceIsReserved() {
		w = withRequests(w, rest)
	}
	return s.withTerms(s.cluster.withClaims(w, claims))
}

func (s *Source) anyDeviceIsReserved() bool {
	names := s.cluster.devices.names.Load()
	for r := range s.engine.Latest().Reservations(fleet.ID{}) {
		if keepsDevices(r, names) {
			return true
		}
	}
	return false
}

// keepsDevices reports whether a reservation holds devices that the scheduler takes to be free. Those of a bind are allocated already.
func keepsDevices(r *fleet.Reservation, names *devices.Names) bool {
	return r.Write == nil && !r.Landed() && slices.ContainsFunc(r.Workload.Components, func(c fleet.Component) bool { return names.HasClass(c.Requests) })
}

func (c *cluster) hasClaims(claims *devices.PodClaims) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.devices.inventory.HasClaims(claims)
}

// requestsOf returns the requests of a pod's workload.
func requestsOf(w *fleet.Workload) fleet.Resources { return w.Components[0].Requests }

func withRequests(w *fleet.Workload, requests fleet.Resources) *fleet.Workload {
	changed := *w
	changed.Components = slices.Clone(w.Components)
	changed.Components[0].Requests = requests
	return &changed
}

// CountRequests implements [engine.RequestCounter].
func (s *Source) CountRequests(id fleet.ID, requests fleet.Resources) fleet.Resources {
	return s.cluster.devices.names.Load().CountRequests(id, requests)
}

// DevicesIn implements [engine.DeviceCounter].
func (s *Source) DevicesIn(id fleet.ID, requests, allocatable fleet.Resources) fleet.Resources {
	if id.Kind != KindPod {
		return fleet.Resources{}
	}
	return s.cluster.devices.names.Load().FromDRA(requests, allocatable)
}

// workloadOf translates a pod that the scheduler asks about.
func (x *Extender) workloadOf(ctx context.Context, p *corev1.Pod) (*fleet.Workload, error) {
	if x.source == nil {
		return WorkloadOf(p), nil
	}
	w := WorkloadOf(p)
	w.Claim = x.source.cluster.currentClaimSelectors().ClaimOf(w.Namespace, labels.Set(p.Labels))
	return x.source.awaitClaims(ctx, w, devices.PodClaimsOf(p))
}

// awaitClaims is [Source.withDevices] for a pod whose claims the scheduler has seen. If berth
// went on without one of them, the pod could take a reserved device.
func (s *Source) awaitClaims(ctx context.Context, w *fleet.Workload, claims *devices.PodClaims) (*fleet.Workload, error) {
	if claims != nil {
		seen := s.await(ctx, claimTimeout, func() bool { return s.cluster.hasClaims(claims) })
		if !seen {
			return w, errClaimNotSeen
		}
	}
	return s.withDevices(w, claims), nil
}

// await waits for a condition on the watches or the ledger, and reports whether it came true in time.
func (s *Source) await(ctx context.Context, timeout time.Duration, holds func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		changed := s.engine.Latest().Superseded()
		if holds() {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// recounted returns a pending pod with the reservation that it claims and the requests that it is counted at now, or the same one if they are
// unchanged. They change without the pod changing when another pod comes to pay for its claim, a class changes, or the last reservation of devices ends.
func (s *Source) recounted(known *pendingPod, p *pod) *pendingPod {
	if p.version < known.workload.Version {
		return known
	}
	current, old := s.engine.Counted(s.withDevices(p.pending, p.claims)), known.workload
	requests := requestsOf(current)
	if requests.Equal(requestsOf(old)) && current.Claim == old.Claim && current.NeverBorrows == old.NeverBorrows && current.Runtime == old.Runtime {
		return known
	}
	next := *known
	next.workload = withClaim(withRequests(known.workload, requests), p.pending.Claim)
	next.workload.NeverBorrows, next.workload.Runtime = current.NeverBorrows, current.Runtime
	return &next
}
