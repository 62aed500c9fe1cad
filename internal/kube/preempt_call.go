package kube

import (
	"iter"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/reservation"
)

// preemptCall is what the scheduler said in a preempt call: the nodes where its own
// rules would admit the pod, and the victims that it would take there.
type preemptCall struct {
	victims map[string]*extenderv1.MetaVictims
	askedAt time.Time
}

// preemptCallOf reads either shape. It also returns the victims that came as objects, by UID.
func preemptCallOf(args *extenderv1.ExtenderPreemptionArgs, now time.Time) (*preemptCall, map[string]*corev1.Pod) {
	call, objects := &preemptCall{map[string]*extenderv1.MetaVictims{}, now}, map[string]*corev1.Pod{}
	for node, victims := range args.NodeNameToMetaVictims {
		if victims != nil && len(victims.Pods) > 0 && !slices.Contains(victims.Pods, nil) {
			call.victims[node] = victims
		}
	}
	for node, victims := range args.NodeNameToVictims {
		if victims == nil || len(victims.Pods) == 0 || slices.Contains(victims.Pods, nil) {
			continue
		}
		meta := &extenderv1.MetaVictims{NumPDBViolations: victims.NumPDBViolations}
		for _, p := range victims.Pods {
			meta.Pods, objects[string(p.UID)] = append(meta.Pods, &extenderv1.MetaPod{UID: string(p.UID)}), p
		}
		call.victims[node] = meta
	}
	return call, objects
}

// names reports whether the scheduler named victims on a node. A nil call names none.
func (c *preemptCall) names(node string) bool { return c != nil && c.victims[node] != nil }

func (c *preemptCall) nodes() iter.Seq[string] {
	if c == nil {
		return slices.Values([]string(nil))
	}
	return maps.Keys(c.victims)
}

// stored returns the call as the ledger keeps it, and nil for nil.
func (c *preemptCall) stored() *reservation.PreemptCall {
	if c == nil {
		return nil
	}
	stored := &reservation.PreemptCall{Victims: map[string][]string{}, AskedAt: c.askedAt}
	for node, victims := range c.victims {
		stored.Victims[node] = sets.List(uidsOf(victims))
	}
	return stored
}

func restorePreemptCall(stored *reservation.PreemptCall) *preemptCall {
	call := &preemptCall{map[string]*extenderv1.MetaVictims{}, stored.AskedAt}
	for node, uids := range stored.Victims {
		call.victims[node] = &extenderv1.MetaVictims{}
		for _, uid := range uids {
			call.victims[node].Pods = append(call.victims[node].Pods, &extenderv1.MetaPod{UID: uid})
		}
	}
	return call
}

// podLister knows the pods on the nodes.
type podLister interface {
	podsOn(node string) []*pod
	selected([]podSelector) []*pod
}

// pushedPods lists the pods of pushed reports. It has the entries that carry a UID,
// since the scheduler knows victims by nothing else.
type pushedPods struct {
	snapshot *fleet.Snapshot
	objects  map[string]*corev1.Pod
}

func (r pushedPods) podsOn(node string) (pods []*pod) {
	for _, running := range r.snapshot.Target(node).Report().Running {
		if object := r.objects[running.UID]; object != nil {
			pods = append(pods, &pod{running: running, labels: labelSetOf(object.Labels), conflicts: conflictsOf(object)})
		} else if running.UID != "" {
			pods = append(pods, &pod{running: running, specUnknown: true})
		}
	}
	return pods
}

func (r pushedPods) selected(selectors []podSelector) (pods []*pod) {
	for _, t := range r.snapshot.Targets() {
		pods = append(pods, slices.DeleteFunc(r.podsOn(t.Name()), func(p *pod) bool { return !selects(selectors, p) })...)
	}
	return pods
}

// preemptor is a pending pod, with all that limits where it may preempt and whom.
type preemptor struct {
	workload    *fleet.Workload
	constraints *podConstraints
	pods        podLister
	// offered are the nodes that passed the scheduler's rules as they stand.
	offered []string
	// call is nil unless the scheduler has named nodes that pass them without some victims.
	call *preemptCall
	podHistory
	// ttl is how long its nomination lasts.
	ttl time.Duration
}

// offerAll lets the pod preempt on any node, to find out whether it is worth asking the scheduler.
func (p *preemptor) offerAll(snapshot *fleet.Snapshot) {
	p.offered = nil
	for _, t := range snapshot.Targets() {
		p.offered = append(p.offered, t.Name())
	}
}

// reliableVictims returns the scheduler's victims on the nodes where its word can be relied
// on: all of them are known, and nothing that may conflict has come since.
func (p *preemptor) reliableVictims(snapshot *fleet.Snapshot) map[string][]*pod {
	named := map[string][]*pod{}
	for node, meta := range p.call.victims {
		if snapshot.Target(node) == nil {
			continue
		}
		var victims []*pod
		missing, outdated := uidsOf(meta), false
		for _, other := range p.pods.podsOn(node) {
			if missing.Has(other.running.UID) {
				victims = append(victims, other)
				missing.Delete(other.running.UID)
			} else if other.running.StartTime.After(p.call.askedAt) && p.constraints.mayConflict(other) {
				outdated = true
			}
		}
		if len(missing) == 0 && !outdated {
			named[node] = victims
		}
	}
	return named
}

func uidsOf(victims *extenderv1.MetaVictims) sets.Set[string] {
	uids := sets.New[string]()
	for _, p := range victims.Pods {
		uids.Insert(p.UID)
	}
	return uids
}

// request returns the question for the engine.
//
// The scheduler's victims mix those that free room with those that hold a port or break an anti-affinity.
// berth may choose better ones for the room, but requires those that may conflict. If the scheduler
// keeps seeing a shortage where berth sees none, it requires them all.
func (p *preemptor) request(snapshot *fleet.Snapshot) engine.Request {
	req, nodes := engine.Request{Workload: p.workload, TTL: p.ttl}, sets.New(p.offered...)
	dispensable := sets.New[fleet.ID]()
	if p.call != nil {
		req.Eviction.Required = map[string][]fleet.ID{}
		for node, victims := range p.reliableVictims(snapshot) {
			nodes.Insert(node)
			dispensable.Insert(p.dispensableOn(node, victims)...)
			for _, v := range victims {
				if p.disagreements >= maxDisagreements || p.constraints.mayConflict(v) {
					req.Eviction.Required[node] = append(req.Eviction.Required[node], v.running.ID)
				}
			}
		}
	}
	if nomination := snapshot.Nomination(p.workload.ID); nomination != nil {
		nodes.Insert(nodeOf(nomination))
	}
	req.Targets = slices.DeleteFunc(sets.List(nodes.Delete(p.refusedNodes...)), func(node string) bool { return snapshot.Target(node) == nil })

	// The pods that it must be near are gathered once, since the search asks about every tenant.
	needed := sets.New[fleet.ID]()
	if len(p.constraints.affinity) > 0 {
		for _, other := range p.pods.selected(p.constraints.affinity) {
			needed.Insert(other.running.ID)
		}
	}
	req.Eviction.Exempt = func(t *fleet.Tenant) bool {
		return needed.Has(t.ID) && !dispensable.Has(t.ID) || t.UID == "" && !cancellable(t)
	}
	return req
}

// dispensableOn returns the pods of a node that the scheduler has named which may go even if they match the preemptor's affinity.
//
// The scheduler names a node only if the preemptor's rules hold there with every pod of a lower priority gone. Say that a
// pod must run beside a cache, and the node has one cache of a higher priority and one of a lower: the second can go. A
// gang's member is kept unless it is the scheduler's own victim, since it would also leave for a preemption on another node.
func (p *preemptor) dispensableOn(node string, victims []*pod) (ids []fleet.ID) {
	if len(p.constraints.affinity) == 0 {
		return nil
	}
	for _, v := range victims {
		ids = append(ids, v.running.ID)
	}
	for _, other := range p.pods.podsOn(node) {
		if other.running.Gang == "" {
			ids = append(ids, other.running.ID)
		}
	}
	return ids
}

// acceptableVictims returns the named nodes where the pod would pass the filter once the scheduler's own victims have left.
func (p *preemptor) acceptableVictims(e *engine.Engine, snapshot *fleet.Snapshot) (map[string]*extenderv1.MetaVictims, error) {
	var nodes []string
	draft := snapshot.Edit()
	for node := range p.reliableVictims(snapshot) {
		report, gone := snapshot.Target(node).Report(), uidsOf(p.call.victims[node])
		var victims []fleet.Victim
		for _, r := range report.Running {
			if gone.Has(r.UID) {
				victims = append(victims, fleet.Victim{ID: r.ID, Fate: fleet.Evict, Target: node, Replicas: r.Replicas})
			}
		}
		draft.SetReport(node, snapshot.Target(node).Without(victims).Report())
		nodes = append(nodes, node)
	}
	future := draft.Snapshot()
	targets, _ := future.Select(nodes)
	cycle, err := e.FilterAmong(future, engine.Request{Workload: p.workload}, targets)
	if err != nil {
		return nil, err
	}
	acceptable := map[string]*extenderv1.MetaVictims{}
	for _, candidate := range cycle.Feasible() {
		acceptable[candidate.Target.Name()] = p.call.victims[candidate.Target.Name()]
	}
	return acceptable, nil
}

// nodeOf returns the node of a pod's nomination.
func nodeOf(nomination *fleet.Reservation) string { return nomination.Assignments[0].Target }

// cancellable reports whether a tenant is a reservation that a preemption can simply end.
func cancellable(t *fleet.Tenant) bool {
	return t.Reservation != nil && (t.Reservation.Advance || t.Reservation.State == fleet.Nominated)
}
