package differential_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/berth/berth/test/internal/harness"
)

// This file states the promise from the manual and from Kubernetes' own rules. It uses none of berth's code.

const (
	preemptibleKey = "berth.dev/preemptible"
	minRuntimeKey  = "berth.dev/min-runtime"
	gangKey        = "berth.dev/gang"
)

// outcome is what became of a pending pod under one scheduler.
type outcome struct {
	// node is nil if the pod is not bound.
	node    *node
	victims []*pod
	// events are berth's on the pod, each as "Reason: message".
	events []string
	// status is the message of the pod's PodScheduled condition.
	status string
}

func (o outcome) String() string {
	var victims []string
	for _, v := range o.victims {
		victims = append(victims, v.name)
	}
	where := fmt.Sprintf("not bound (%s)", o.status)
	if o.node != nil {
		where = "bound to " + o.node.name
	}
	return strings.Join(append([]string{fmt.Sprintf("%s, victims %v", where, victims)}, o.events...), "\n    Event ")
}

// count returns how many of the pods the budget selects, and how many of those are ready.
func (b budget) count(pods []*pod) (selected, healthy int) {
	for _, p := range pods {
		if slices.Contains(b.apps, p.app) {
			selected++
			if p.health == ready {
				healthy++
			}
		}
	}
	return selected, healthy
}

// excess returns how many of the victims the Eviction API would refuse for this budget.
func (b budget) excess(running, victims []*pod) int {
	_, healthy := b.count(running)
	unreadyMayGo := b.policy == policyv1.AlwaysAllow || b.minAvailable > 0 && healthy >= b.minAvailable
	disruptions := 0
	for _, v := range victims {
		if slices.Contains(b.apps, v.app) && (v.health == ready || v.health == unready && !unreadyMayGo) {
			disruptions++
		}
	}
	return max(0, disruptions-max(0, healthy-b.minAvailable))
}

// harm is what a set of victims costs, in the order of docs/preemption.md.
type harm struct {
	beyondBudgets int
	// priorities has one per victim, highest first.
	priorities []int32
	daemons    int
	workLost   time.Duration
}

func (s *scenario) harmOf(victims []*pod) (h harm) {
	for _, b := range s.budgets {
		h.beyondBudgets += b.excess(s.running, victims)
	}
	for _, v := range victims {
		h.priorities = append(h.priorities, v.class.priority)
		h.workLost += v.age
		if v.daemon {
			h.daemons++
		}
	}
	slices.Sort(h.priorities)
	slices.Reverse(h.priorities)
	return h
}

func (h harm) compare(other harm) int {
	return cmp.Or(
		cmp.Compare(h.beyondBudgets, other.beyondBudgets),
		slices.Compare(h.priorities, other.priorities),
		cmp.Compare(h.daemons, other.daemons),
		cmp.Compare(h.workLost, other.workLost),
	)
}

// exception is something that a user asked for, and that rules out a choice of node and victims.
type exception struct {
	kind string
	// reason is that of the Event that must name it, and mention is what the message must contain.
	reason, mention string
}

func (e exception) isNamedIn(events []string) bool {
	return slices.ContainsFunc(events, func(event string) bool {
		return strings.HasPrefix(event, e.reason+": ") && strings.Contains(event, e.mention)
	})
}

// exceptionsTo returns all that evicting just these pods would override.
func (s *scenario) exceptionsTo(victims []*pod, keysHold bool) (all []exception) {
	for _, b := range s.budgets {
		if b.excess(s.running, victims) > 0 {
			all = append(all, exception{"budget", "VictimsProtected", "PodDisruptionBudget " + s.name + "/" + b.name})
		}
	}
	if keysHold {
		for _, key := range s.protectionsAgainst(victims) {
			all = append(all, exception{key, "VictimsProtected", key})
		}
	}
	return all
}

// protectionsAgainst returns the keys of the protections that evicting just these pods would break.
func (s *scenario) protectionsAgainst(victims []*pod) (keys []string) {
	for _, v := range victims {
		if v.optedOut {
			keys = append(keys, preemptibleKey)
		}
		if v.minRuntime > v.age {
			keys = append(keys, minRuntimeKey)
		}
		staysBehind := func(p *pod) bool { return p.gang == v.gang && p.health != succeeded && !slices.Contains(victims, p) }
		if v.gang != "" && slices.ContainsFunc(s.running, staysBehind) {
			keys = append(keys, gangKey)
		}
	}
	return keys
}

func (p *pod) isCritical() bool { return p.class.priority >= clusterCritical.priority }

// mayEvict reports whether berth's rules let a pod take just these victims.
func (s *scenario) mayEvict(p *pod, victims []*pod) bool {
	isSafe := func(victim *pod) bool { return p.class.never || victim.class.priority >= p.class.priority }
	return !slices.ContainsFunc(victims, isSafe) && len(s.exceptionsTo(victims, !p.isCritical())) == 0
}

// hasPermittedPlace tries every set of victims on every node, for one that no exception rules out. It knows
// only about room, so it says no wherever a rule about other pods could matter.
func (s *scenario) hasPermittedPlace(p *pod) bool {
	repels := func(other *pod) bool { return other.antiAffinity != nil && other.antiAffinity.app == p.app }
	if p.hostPort != 0 || cmp.Or(p.affinity, p.antiAffinity, p.spread) != nil || p.claims || slices.ContainsFunc(s.running, repels) {
		return false
	}
	for _, n := range s.nodes {
		if (n.tainted || n.cordoned) && !p.tolerant || p.zone != "" && p.zone != n.zone {
			continue
		}
		for _, victims := range s.victimSetsOn(n) {
			if !p.isCritical() {
				victims = s.withGangs(victims)
			}
			fits := n.hasRoom(s.usedOn(n, victims...), p.cost()) && !s.reservationRulesOut(p, outcome{node: n, victims: victims})
			if fits && s.mayEvict(p, victims) {
				return true
			}
		}
	}
	return false
}

func (s *scenario) victimSetsOn(n *node) [][]*pod {
	sets := [][]*pod{nil}
	for _, p := range s.running {
		if p.node == n {
			for _, without := range sets {
				sets = append(sets, append(slices.Clip(without), p))
			}
		}
	}
	return sets
}

// withGangs adds the rest of the victims' gangs.
func (s *scenario) withGangs(victims []*pod) []*pod {
	return slices.DeleteFunc(slices.Clone(s.running), func(p *pod) bool {
		takesAlong := func(v *pod) bool { return v == p || v.gang != "" && v.gang == p.gang && p.health != succeeded }
		return !slices.ContainsFunc(victims, takesAlong)
	})
}

// reservationRulesOut reports whether an outcome takes the reserved slot, or leads a claimant past it.
func (s *scenario) reservationRulesOut(p *pod, o outcome) bool {
	r := s.reservation
	switch {
	case r == nil:
		return false
	case p.claims && o.node != r.node:
		return true
	case o.node != r.node:
		return false
	}
	used := s.usedOn(r.node, o.victims...)
	add(used, harness.Resources(r.request, "pods=1"))
	return !r.node.hasRoom(used, p.cost())
}

// verdict is how berth's outcome compares with that of the stock scheduler.
type verdict string

const (
	equal   verdict = "victims as good"
	better  verdict = "better victims"
	excused verdict = "excused"

	notBound    verdict = "the pod is not bound, and no exception applies"
	worse       verdict = "the victims are worse, and no exception applies"
	unexplained verdict = "an exception applies, but no Event names it"
	forbidden   verdict = "berth evicted a pod that it may not"
)

func (v verdict) keepsPromise() bool { return v == equal || v == better || v == excused }

// judge compares the outcomes for a pod that the stock scheduler has bound. With excused it returns the kind of exception.
func (s *scenario) judge(p *pod, stock, berth outcome) (v verdict, kind string) {
	if !s.mayEvict(p, berth.victims) {
		return forbidden, ""
	}
	order := s.harmOf(berth.victims).compare(s.harmOf(stock.victims))
	switch {
	case berth.node != nil && order < 0:
		return better, ""
	case berth.node != nil && order == 0:
		return equal, ""
	case berth.node == nil && (len(berth.victims) > 0 || s.hasPermittedPlace(p)):
		return notBound, "" // An exception excuses neither an eviction in vain, nor overlooking other victims.
	}

	// The berth.dev/ keys may steer a critical pod to other victims, but never keep it out.
	exceptions := s.exceptionsTo(stock.victims, !p.isCritical() || berth.node != nil)
	if s.reservationRulesOut(p, stock) {
		exceptions = append(exceptions, exception{"reservation", "RoomReserved", s.name + "/" + reservationName})
	}
	for _, e := range exceptions {
		if e.isNamedIn(berth.events) {
			return excused, e.kind
		}
	}
	switch {
	case len(exceptions) > 0:
		return unexplained, ""
	case berth.node == nil:
		return notBound, ""
	}
	return worse, ""
}
