package kube

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/policy"
)

// Prioritize scores the offered nodes from 0 to 10, and leaves out those that score 0.
// With devicesOnly, a pod that asks for no device gets no scores.
func (x *Extender) Prioritize(ctx context.Context, o *Offer, devicesOnly bool) (extenderv1.HostPriorityList, error) {
	if err := x.filter(ctx, o); err != nil {
		return nil, err
	}
	switch {
	case o.cycle.Ask.Cost().HasDevices():
		return x.prioritizeDevices(o)
	case devicesOnly:
		return nil, nil
	}
	if err := x.engine.Score(engine.DefaultProfile, o.cycle); err != nil {
		return nil, err
	}
	// Only differences matter to the scheduler, so a long list is lowered until its worst score 0.
	feasible, floor := o.cycle.Feasible(), int64(0)
	if len(feasible) >= sampleSize && len(feasible) == len(o.names) {
		floor = tenthsOf(slices.MinFunc(feasible, func(a, b *policy.Candidate) int { return cmp.Compare(a.Score, b.Score) }))
	}
	return scoreList(feasible, func(c *policy.Candidate) int64 { return tenthsOf(c) - floor }), nil
}

func tenthsOf(c *policy.Candidate) int64 {
	return (c.Score*extenderv1.MaxExtenderPriority + policy.MaxScore/2) / policy.MaxScore
}

func scoreList(candidates []*policy.Candidate, scoreOf func(*policy.Candidate) int64) extenderv1.HostPriorityList {
	scores := make(extenderv1.HostPriorityList, 0, len(candidates))
	for _, candidate := range candidates {
		if score := scoreOf(candidate); score > 0 {
			scores = append(scores, extenderv1.HostPriority{Host: candidate.Target.Name(), Score: score})
		}
	}
	return scores
}

// prioritizeDevices gives one node 10 and the others at most 5. At the shipped weight that lead is 500 points,
// which is more than the scheduler's own scores give for spreading pods.
//
// Of equally good nodes the first by name gets the 10. The scheduler asks about the next pod before berth
// has seen the last one's bind, and both must still go to the same empty node.
//
// The lead would also override what the pod's owner prefers. So only the nodes that the pod prefers most
// are scored, and a pod with preferences that only the scheduler can weigh gets no scores.
func (x *Extender) prioritizeDevices(o *Offer) (extenderv1.HostPriorityList, error) {
	cycle := o.cycle
	if len(cycle.Feasible()) == 0 || hasPreferencesAboutPods(o.args.Pod) {
		return nil, nil
	}
	if preferred := mostPreferred(o.args.Pod, cycle.Feasible()); len(preferred) < len(cycle.Feasible()) {
		var err error
		cycle, err = x.engine.FilterAmong(cycle.Snapshot, o.request, preferred)
		if err != nil {
			return nil, err
		}
	}
	if err := x.engine.Score(engine.DefaultProfile, cycle); err != nil {
		return nil, err
	}
	var best *policy.Candidate
	for _, candidate := range cycle.Feasible() {
		if best == nil || candidate.Score > best.Score {
			best = candidate
		}
	}
	return scoreList(cycle.Feasible(), func(c *policy.Candidate) int64 {
		if c == best {
			return extenderv1.MaxExtenderPriority
		}
		return tenthsOf(c) / 2
	}), nil
}

// hasPreferencesAboutPods reports whether a pod would rather be near other pods, or away from them.
func hasPreferencesAboutPods(p *corev1.Pod) bool {
	if a := p.Spec.Affinity; a != nil {
		if a.PodAffinity != nil && len(a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
			a.PodAntiAffinity != nil && len(a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 {
			return true
		}
	}
	return slices.ContainsFunc(p.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.ScheduleAnyway
	})
}

// nodePreference is how well a node meets a pod's soft rules. As in the scheduler, taints weigh more than affinity.
type nodePreference struct {
	// softTaints counts the PreferNoSchedule taints that the pod does not tolerate.
	softTaints int
	// affinity is the sum of the weights of the preferred terms that the node matches.
	affinity int64
}

// mostPreferred returns the candidates that best meet a pod's soft rules about nodes.
func mostPreferred(p *corev1.Pod, candidates []*policy.Candidate) []*fleet.Target {
	var terms *nodeaffinity.PreferredSchedulingTerms
	if a := p.Spec.Affinity; a != nil && a.NodeAffinity != nil && len(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 {
		// The scheduler refuses a pod whose terms do not parse, and does not ask for its scores.
		terms, _ = nodeaffinity.NewPreferredSchedulingTerms(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	var best nodePreference
	targets := make([]*fleet.Target, 0, len(candidates))
	for i, candidate := range candidates {
		t := candidate.Target
		preference := nodePreference{softTaints: softTaintsOf(t, p.Spec.Tolerations)}
		if terms != nil {
			preference.affinity = terms.Score(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: t.Name(), Labels: t.Report().Labels}})
		}
		if i == 0 || cmp.Or(cmp.Compare(best.softTaints, preference.softTaints), cmp.Compare(preference.affinity, best.affinity)) > 0 {
			best, targets = preference, targets[:0]
		}
		if preference == best {
			targets = append(targets, t)
		}
	}
	return targets
}

func softTaintsOf(t *fleet.Target, tolerations []corev1.Toleration) (count int) {
	if !t.Tainted() {
		return 0
	}
	taints := t.Report().Taints
	if nodes := t.Report().Nodes; len(nodes) == 1 {
		taints = slices.Concat(taints, nodes[0].Taints)
	}
	for i := range taints {
		if taints[i].Effect == corev1.TaintEffectPreferNoSchedule && !corev1helpers.TolerationsTolerateTaint(logr.Discard(), tolerations, &taints[i], true) {
			count++
		}
	}
	return count
}
