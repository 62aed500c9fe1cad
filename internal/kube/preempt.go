package kube

import (
	"cmp"
	"context"
	"slices"

	"go.uber.org/zap"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
)

// Preempt nominates the pod to the best of the nodes that the scheduler names, and
// answers with that node and the victims to evict there. An empty map declines.
func (x *Extender) Preempt(ctx context.Context, args *extenderv1.ExtenderPreemptionArgs) (*extenderv1.ExtenderPreemptionResult, error) {
	if args.Pod == nil {
		return nil, &engine.InvalidError{Field: "Pod", Reason: "is required"}
	}
	w, err := x.workloadOf(ctx, args.Pod)
	if err != nil {
		return nil, err
	}
	call, objects := preemptCallOf(args, x.engine.Now())
	p := &preemptor{workload: w, constraints: constraintsOf(args.Pod, w.Namespace), call: call}

	var answer map[string]*extenderv1.MetaVictims
	view, err := x.engine.View(ctx)
	switch {
	case err != nil:
	case x.source != nil:
		declined := x.source.limitPreemptCall(ctx, view.Snapshot, memberOf(args.Pod, w), call)
		if declined {
			return &extenderv1.ExtenderPreemptionResult{NodeNameToMetaVictims: map[string]*extenderv1.MetaVictims{}}, nil
		}
		p.pods, p.podHistory, p.ttl = x.source.cluster, x.source.pending.historyOf(w.ID), x.source.nominationTTL
		answer, err = x.choose(ctx, view.Snapshot, p)
		if err == nil {
			x.source.explainVictims(view.Snapshot, p)
		}
	case len(objects) > 0 && !namesTarget(call, view.Snapshot):
		answer = call.victims // as in filter, nodes that nobody has pushed hold no reservations
	default:
		p.pods = pushedPods{view.Snapshot, objects}
		answer, err = x.choose(ctx, view.Snapshot, p)
	}
	var declined *preemptCall
	if len(answer) == 0 {
		answer, declined = map[string]*extenderv1.MetaVictims{}, call
	}
	if x.source != nil {
		// After an error too, the scheduler leaves the pod until the cluster changes.
		stored := x.source.storePreemptCall(ctx, w.ID, declined)
		x.source.notePreemptCall(w, declined, stored)
	}
	if err != nil {
		return nil, err
	}
	return &extenderv1.ExtenderPreemptionResult{NodeNameToMetaVictims: answer}, nil
}

// storePreemptCall stores a declined call, or with nil forgets it. The scheduler's answer does not depend on that.
func (s *Source) storePreemptCall(ctx context.Context, pod fleet.ID, call *preemptCall) (stored bool) {
	err := s.engine.RememberPreemptCall(ctx, pod, call.stored())
	if err != nil {
		s.log.Warn("cannot update a pod's preempt call in the store", zap.Stringer("pod", pod), zap.Error(err))
	}
	return call != nil && err == nil
}

func namesTarget(call *preemptCall, snapshot *fleet.Snapshot) bool {
	for node := range call.victims {
		if snapshot.Target(node) != nil {
			return true
		}
	}
	return false
}

func (x *Extender) choose(ctx context.Context, snapshot *fleet.Snapshot, p *preemptor) (answer map[string]*extenderv1.MetaVictims, err error) {
	if !x.engine.Preempts() {
		return p.acceptableVictims(x.engine, snapshot)
	}
	decision, err := x.engine.PostFilter(ctx, p.request(snapshot))
	if err == nil && x.source == nil && (decision.Outcome == engine.Fits || decision.Outcome == engine.Preempting && len(decision.Victims) == 0) {
		// Only the scheduler sees a shortage, and with no cluster there is no second try to wait for.
		p.disagreements = maxDisagreements
		decision, err = x.engine.PostFilter(ctx, p.request(snapshot))
	}
	if err != nil || decision.Outcome != engine.Preempting {
		return answer, err
	}
	node := decision.Assignments[0].Target
	if p.call.victims[node] != nil && snapshot.Target(node) != nil {
		if victims := p.victimsForScheduler(node, decision.Victims); len(victims.Pods) > 0 {
			answer = map[string]*extenderv1.MetaVictims{node: victims}
		}
	}
	return answer, nil
}

// victimsForScheduler returns the victims that are bound to a node, by falling priority.
// One that the scheduler does not find there would abort its whole preemption.
func (p *preemptor) victimsForScheduler(node string, victims []fleet.Victim) *extenderv1.MetaVictims {
	answer, bound := &extenderv1.MetaVictims{}, p.pods.podsOn(node)
	victims = slices.Clone(victims)
	slices.SortStableFunc(victims, func(a, b fleet.Victim) int { return cmp.Compare(b.Priority, a.Priority) })
	for _, v := range victims {
		if v.Target != node || v.Fate.Cancels() || v.Priority >= p.workload.Priority ||
			!slices.ContainsFunc(bound, func(other *pod) bool { return other.running.UID == v.UID }) {
			continue
		}
		answer.Pods = append(answer.Pods, &extenderv1.MetaPod{UID: v.UID})
		if v.OverBudget {
			answer.NumPDBViolations++
		}
	}
	return answer
}
