package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/policy"
)

// The scheduler has rules that berth does not know, such as those for ports and volumes, and
// does not say why it refuses a node. These bound how long berth insists on its own view.
const (
	// maxWakesElsewhere is how often a pod is sent to free room outside its sample before it may preempt.
	maxWakesElsewhere = 3
	// maxDisagreements is how often a pod is woken before berth believes in a shortage that it does not see.
	maxDisagreements = 2
	// maxRefusals is how often the scheduler may refuse the free room of a nomination.
	maxRefusals = 4
)

// retry is one try at finding a pending pod room.
type retry struct {
	*Source
	*pendingPod
	waiting.Attempt
	pod *pod
	podHistory
}

var blocked = waiting.Result{State: waiting.Blocked}

// run looks for the room of the pod's nomination, else for free room, else for victims.
func (r *retry) run(ctx context.Context) (waiting.Result, error) {
	if r.engine.CheckQuotas(r.Snapshot, r.workload, false, 1) != nil {
		return waiting.Result{State: waiting.Blocked, RetryAt: r.Now.Add(engine.QuotaRecheck)}, nil //nolint:nilerr // To be over a quota is an answer, and no failure.
	}
	if nomination := r.Snapshot.Nomination(r.workload.ID); nomination != nil {
		node, _ := r.Snapshot.Select([]string{nodeOf(nomination)})
		room, err := r.feasible(node)
		if err != nil {
			return waiting.Result{}, err
		}
		if len(room) > 0 {
			return r.useNomination(ctx, nomination)
		}
	}
	targets := r.Snapshot.Targets()
	if r.offered != nil && !r.sampled {
		targets, _ = r.Snapshot.Select(r.offered)
	}
	room, err := r.feasible(targets)
	if err != nil {
		return waiting.Result{}, err
	}
	// A claimant that the scheduler leaves waiting beside free room cannot use that room, and needs its own slot back.
	if len(room) == 0 || r.sampled && r.Refusals >= maxWakesElsewhere || r.Unanswered && engine.MayRecall(r.Snapshot, r.workload) {
		result, err := r.preempt(ctx)
		if err != nil || len(room) == 0 || result.State != waiting.Blocked {
			return result, err
		}
	}
	// The scheduler may refuse a node for rules of its own, so each refusal moves on to the next.
	node := room[r.Refusals%len(room)].Target.Name()
	return r.wake(node, r.sampled), nil
}

// feasible returns the targets that would take the pod, best first.
func (r *retry) feasible(targets []*fleet.Target) ([]*policy.Candidate, error) {
	cycle, err := r.engine.FilterAmong(r.Snapshot, engine.Request{Workload: r.workload}, targets)
	if err == nil {
		err = r.engine.Score(engine.DefaultProfile, cycle)
	}
	return cycle.Ranked(), err
}

// useNomination is for a nominee whose node has room for it.
func (r *retry) useNomination(ctx context.Context, nomination *fleet.Reservation) (waiting.Result, error) {
	node := nodeOf(nomination)
	if !r.nominatedAt.Equal(nomination.CreatedAt) {
		r.nominatedAt, r.nominationWakes = nomination.CreatedAt, 0
	}
	// Refusals may also count wakes for free room, from before the nomination.
	if min(r.Refusals, r.nominationWakes) >= maxRefusals {
		r.pending.amendHistory(r.workload.ID, func(h *podHistory) { h.refusedNodes = append(slices.Clip(h.refusedNodes), node) })
		return waiting.Result{State: waiting.Blocked, RetryAt: r.Now}, r.engine.EndNomination(ctx, nomination, "the scheduler refuses the node")
	}
	if r.call.names(node) {
		// The scheduler wants victims there for more than room. They may be leaving, or have yet to be chosen.
		result, err := r.preempt(ctx)
		latest := r.engine.Latest()
		current := latest.Nomination(r.workload.ID)
		if err != nil || current == nil || nodeOf(current) != node {
			return result, err
		}
		if result.State != waiting.Woken && awaitsVictims(latest.Snapshot, current) {
			return result, nil
		}
	}
	r.pending.amendHistory(r.workload.ID, func(h *podHistory) { h.nominatedAt, h.nominationWakes = r.nominatedAt, r.nominationWakes+1 })
	return r.wake(node, true), nil
}

func awaitsVictims(snapshot *fleet.Snapshot, nomination *fleet.Reservation) bool {
	return slices.ContainsFunc(nomination.Victims, func(v fleet.Victim) bool {
		remains, _ := snapshot.Remains(&v)
		return remains
	})
}

// preempt looks for victims, on the nodes that the scheduler has said would suit the pod.
func (r *retry) preempt(ctx context.Context) (waiting.Result, error) {
	lentSlots := r.Snapshot.Ask(r.workload, false).LentSlots()
	if r.workload.PreemptionPolicy == corev1.PreemptNever && lentSlots == nil {
		return blocked, nil
	}
	p := &preemptor{workload: r.workload, constraints: r.pod.constraints, pods: r.cluster, offered: r.offered, call: r.call, podHistory: r.podHistory, ttl: r.nominationTTL}
	if !r.engine.Preempts() {
		return r.letSchedulerPreempt(p)
	}
	nomination := r.Snapshot.Nomination(r.workload.ID)
	if nomination != nil {
		r.warnOfStuckVictims(r.Snapshot, nomination)
	}
	// Nobody is evicted for a pod that was adopted, or whose wake the scheduler has not answered, since
	// nobody knows which nodes suit it now. If any could, it is woken, so that the scheduler says.
	nodesUnknown := nomination == nil && (r.offered == nil || r.Unanswered && r.call == nil)
	switch {
	case lentSlots != nil: // The scheduler will never name these nodes.
		p.offered, nodesUnknown = slices.Concat(r.offered, lentSlots), false
	case nodesUnknown:
		p.offerAll(r.Snapshot)
	}
	plan, err := r.engine.Plan(ctx, r.Snapshot, p.request(r.Snapshot))
	if err != nil {
		return waiting.Result{}, err
	}
	switch decision := plan.Decision(); {
	case decision.Outcome == engine.Fits:
		return r.wake(decision.Assignments[0].Target, false), nil
	case decision.Outcome == engine.Preempting && nodesUnknown:
		return r.wake("", false), nil
	case plan.ChangesNomination() && nomination != nil && nomination.Delegated && r.call == nil && !slices.Contains(r.offered, nodeOf(nomination)):
		// Only the scheduler can say who else must leave that node.
		return r.wake("", false), r.engine.EndNomination(ctx, nomination, "the nomination can no longer be met")
	}
	if nomination != nil && !plan.ChangesNomination() && len(r.engine.StuckPodsOn(r.Snapshot, nomination)) > 0 {
		return r.leaveStuckNode(ctx, p)
	}
	return r.engine.Nominate(ctx, plan)
}

// leaveStuckNode has the scheduler preempt anew for a nominee whose victim does not go, if another node
// could take it. The scheduler would not do so by itself for as long as the pod's status names that node.
func (r *retry) leaveStuckNode(ctx context.Context, p *preemptor) (waiting.Result, error) {
	p.offerAll(r.Snapshot)
	plan, err := r.engine.Plan(ctx, r.Snapshot, p.request(r.Snapshot))
	if err != nil || !plan.ChangesNomination() {
		return waiting.Result{State: waiting.Nominated}, err
	}
	const noNode = "" // Nominating the pod to it clears the field.
	return r.wake(noNode, true), nil
}

// letSchedulerPreempt wakes a declined pod once berth, which is set not to preempt, would accept the scheduler's own victims.
func (r *retry) letSchedulerPreempt(p *preemptor) (waiting.Result, error) {
	if r.call == nil {
		return blocked, nil
	}
	acceptable, err := p.acceptableVictims(r.engine, r.Snapshot)
	if len(acceptable) == 0 {
		return blocked, err
	}
	return r.wake("", false), nil
}

// wake sends the pod back to the scheduler, for room on a node if one is given. With nominate the
// scheduler tries that node first, which it might otherwise not look at; or, with no node, forgets its nomination.
func (r *retry) wake(node string, nominate bool) waiting.Result {
	disagrees := r.call != nil && r.disagreements < maxDisagreements
	if r.Unanswered && !r.pod.rejected && !disagrees {
		return blocked // The scheduler ignores the wake of a pod that only its own rules have rejected.
	}
	result := waiting.Result{State: waiting.Woken}
	var nominatedNode *string
	if node != "" {
		result.Room = []fleet.Assignment{{Target: node, Replicas: 1}}
	}
	if nominate {
		nominatedNode = &node
	}
	result.Wake = func(ctx context.Context) error {
		err := r.annotate(ctx, r.pod.running.ID, r.pod.version, wakeAnnotation, r.Now, nominatedNode)
		if apierrors.IsConflict(err) {
			return waiting.ErrStale
		}
		if err == nil && disagrees {
			r.pending.amendHistory(r.workload.ID, func(h *podHistory) { h.disagreements++ })
		}
		return err
	}
	return result
}
