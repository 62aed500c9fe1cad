package kube

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/reservation"
)

const (
	waitsForGang      = reasonPrefix + "the pod waits until its whole gang has room"
	gangIsElsewhere   = reasonPrefix + "the pod's gang has its room on other nodes"
	outsideGangDomain = reasonPrefix + "the node is outside the topology of the pod's gang"

	// schedulerLag is how long the scheduler may take to see room that berth has seen come free. A slot that
	// it has passed over moves only after that.
	schedulerLag = 2 * time.Second
)

// admission is how a member's gang bears on the scheduler's calls about it.
type admission struct {
	pod *pod
	// held says that the pod may go nowhere but with its gang, and slots are then the gang's for pods like it, or nil.
	held  bool
	slots *fleet.Reservation
	// The pod must stay on nodes where label has value, unless label is empty.
	label, value string
}

// admissionOf returns the zero value for a pod that is no member of a gang.
func (s *Source) admissionOf(snapshot *fleet.Snapshot, p *pod) admission {
	if p == nil || p.member == nil {
		return admission{}
	}
	a := admission{pod: p, held: true}
	if slots := snapshot.Reservation(p.member.slotsID()); slots != nil && len(slots.Assignments) > 0 {
		a.slots = slots
		// Slots exist only while the whole gang has them, so the other members need no look.
		if node := snapshot.Target(a.slots.Assignments[0].Target); node != nil {
			a.label = a.slots.Workload.Topology.Required
			a.value = node.Report().Labels[a.label]
		}
		return a
	}
	g := s.cluster.gangOf(snapshot, p)
	// A pod that has a hold has taken its slot already, and is asked about again after its bind has failed.
	a.held = !g.isWhole() && snapshot.Reservation(p.running.ID) == nil
	if value, bound := g.domain(snapshot); bound {
		a.label, a.value = g.Topology.Required, value
	}
	return a
}

// withoutHeldMembers drops the pods whose gang has yet to start. They wait with it, and not each by itself.
func (s *Source) withoutHeldMembers(snapshot *fleet.Snapshot, pods []*pod) []*pod {
	isWhole := map[gangID]bool{}
	for _, p := range pods {
		if p.member == nil {
			continue
		}
		if _, known := isWhole[p.member.gang]; !known {
			isWhole[p.member.gang] = s.cluster.gang(snapshot, p.member.gang).isWhole()
		}
	}
	return slices.DeleteFunc(pods, func(p *pod) bool { return p.member != nil && !isWhole[p.member.gang] })
}

// memberOf translates a pod that the scheduler asks about, if it names a gang, and otherwise returns nil.
func memberOf(p *corev1.Pod, w *fleet.Workload) *pod {
	if w.Gang == "" && podGroupOf(p, w.Namespace).Name == "" {
		return nil
	}
	return podOf(p)
}

func (a admission) hasSlotOn(node string) bool { return a.slots.On(node) != nil }

func (a admission) isOutsideDomain(node *fleet.Target) bool {
	if a.label == "" || node == nil {
		return false
	}
	value, labelled := node.Report().Labels[a.label]
	return !labelled || value != a.value
}

// narrow changes the filter's verdicts on the offered nodes.
//
// A member goes to its gang's slots. If the scheduler offers none of those, for a rule of its own, any free
// room will do: the bind then gives up a slot for it, so the slot has moved.
func (a admission) narrow(snapshot *fleet.Snapshot, offered []string, failed extenderv1.FailedNodesMap) {
	hasSlot := func(node string) bool { return a.hasSlotOn(node) && snapshot.Target(node) != nil }
	slotIsOffered := slices.ContainsFunc(offered, hasSlot)
	for _, node := range offered {
		switch {
		case a.held && a.slots == nil:
			failed[node] = waitsForGang
		case hasSlot(node):
			delete(failed, node)
		case slotIsOffered:
			failed[node] = gangIsElsewhere
		case a.isOutsideDomain(snapshot.Target(node)):
			failed[node] = outsideGangDomain
		}
	}
}

// noteSuitable stores what the scheduler has just shown about the nodes that suit a member that berth has turned away: those
// that it offered or, with victims, named. The replica that serves the gang may be another. The scheduler's answer does not depend on this.
func (s *Source) noteSuitable(ctx context.Context, snapshot *fleet.Snapshot, a admission, offered, named []string) {
	id, now := a.pod.member.slotsID(), s.engine.Now()
	suitable, refused := sets.New[string](), sets.New[string]()
	if known := s.engine.Latest().PreemptCalls()[id]; known != nil {
		suitable.Insert(known.Suitable...)
		refused.Insert(known.Refused...)
	}
	refused.Delete(offered...)
	if a.slots != nil && !slices.ContainsFunc(offered, a.hasSlotOn) {
		for _, slot := range a.slots.Assignments {
			// In a large cluster the scheduler is sure to have looked only at the node that the pod was sent to.
			if len(snapshot.Targets()) < sampleSize || slot.Target == a.pod.member.nominatedNode {
				refused.Insert(slot.Target)
			}
		}
	}
	if needsSchedulersWord(snapshot, a.pod) {
		suitable.Insert(slices.Concat(offered, named)...)
	}
	call := &reservation.PreemptCall{Suitable: sets.List(suitable), Refused: sets.List(refused), AskedAt: now}
	if err := s.engine.RememberPreemptCall(ctx, id, call); err != nil {
		s.log.Warn("cannot store which nodes suit a gang", zap.Stringer("gang", a.pod.member.gang), zap.Error(err))
	}
}

// noteAdmitted is for a member that has passed the filter. It takes back the refusal of any node that the scheduler has offered after all.
func (s *Source) noteAdmitted(ctx context.Context, snapshot *fleet.Snapshot, a admission, offered []string) {
	known := s.engine.Latest().PreemptCalls()[a.pod.member.slotsID()]
	if known != nil && sets.New(known.Refused...).HasAny(offered...) {
		a.slots = nil // The pod has found room, so it refuses no slot.
		s.noteSuitable(ctx, snapshot, a, offered, nil)
	}
}

// needsSchedulersWord reports whether a pod has rules that only the scheduler knows, in a cluster that is so small that the
// scheduler names every node where they hold. Its slots then go on those nodes only.
func needsSchedulersWord(snapshot *fleet.Snapshot, p *pod) bool {
	t := p.constraints
	return t != nil && len(snapshot.Targets()) < sampleSize && (t.conflicts&^resourceClaims != 0 || len(t.affinity)+len(t.antiAffinity) > 0)
}

// limitPreemptCall applies a member's gang to a preempt call. It reports whether the gang chooses the victims, so that the call is declined.
func (s *Source) limitPreemptCall(ctx context.Context, snapshot *fleet.Snapshot, p *pod, call *preemptCall) (declined bool) {
	a := s.admissionOf(snapshot, p)
	maps.DeleteFunc(call.victims, func(node string, _ *extenderv1.MetaVictims) bool { return a.isOutsideDomain(snapshot.Target(node)) })
	if a.held {
		s.noteSuitable(ctx, snapshot, a, nil, slices.Collect(call.nodes()))
	}
	return a.held
}

// slotsToTake returns the reservation from which a pod's bind takes a slot, or nil if it needs none.
func (s *Source) slotsToTake(ctx context.Context, p *pod) (*fleet.ID, error) {
	if p.member == nil {
		return nil, nil //nolint:nilnil // The pod needs no slot.
	}
	view, err := s.engine.View(ctx)
	// A pod's earlier hold may turn back into a slot before this bind is committed.
	if err != nil || !s.admissionOf(view.Snapshot, p).held && !holdsASlot(view.Reservation(p.running.ID)) {
		return nil, err
	}
	return new(p.member.slotsID()), nil
}

// pendingWithGang returns the request of the slots that a member waits for, if it does.
func (s *Source) pendingWithGang(snapshot *fleet.Snapshot, p *pod) (req engine.Request, waits bool) {
	if p.member == nil {
		return req, false
	}
	g := s.cluster.gangOf(snapshot, p)
	for _, part := range g.parts(false) {
		if part.id == p.member.slotsID() {
			return s.requestOf(s.engine.Latest(), g, part), true
		}
	}
	return req, false
}

func holdsASlot(hold *fleet.Reservation) bool {
	return hold != nil && hold.Write != nil && hold.Write.SlotOf != nil
}
