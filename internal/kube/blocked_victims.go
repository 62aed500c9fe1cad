package kube

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/events"
	"github.com/berth/berth/policy"
)

// explainVictims follows a preempt call. It names what berth respects, and the scheduler does not, on
// the nodes where the scheduler's own victims would have done no more harm than those that berth chose.
func (s *Source) explainVictims(snapshot *fleet.Snapshot, p *preemptor) {
	nomination := s.engine.Latest().Nomination(p.workload.ID)
	chosen, chosenPriorities := sets.New[fleet.ID](), []int32(nil)
	if nomination != nil {
		for _, v := range nomination.Victims {
			chosen.Insert(v.ID)
			chosenPriorities = append(chosenPriorities, v.Priority)
		}
	}
	ask := snapshot.Ask(p.workload, false)
	protections := protectionsAt{
		snapshot: snapshot, spent: snapshot.Spent(), now: s.engine.Now(), minRuntime: s.minRuntime,
		keysGaveWay: nomination == nil && s.engine.IsCritical(p.workload),
	}
	holders, protected := sets.New[string](), sets.New[string]()
	for node, victims := range p.reliableVictims(snapshot) {
		if nomination != nil && compareHarm(prioritiesOf(victims), chosenPriorities) > 0 {
			continue
		}
		if t := snapshot.Target(node); hasReservations(t) {
			vacated := t.Without(asVictims(victims))
			holders.Insert(HoldersOn(vacated, p.workload, ask.Missing(vacated, 1))...)
		}
		if !s.engine.Preempts() {
			continue
		}
		for victim, reasons := range protections.among(victims) {
			switch {
			case !chosen.Has(victim.running.ID):
				protected.Insert(fmt.Sprintf("%s (%s)", victim.key(), strings.Join(reasons, "; ")))
			case s.takesMoreOfGang(nomination, victim, victims):
				protected.Insert(fmt.Sprintf("%s (%s)", victim.key(), gangReason(victim.running.Gang)))
			}
		}
	}
	s.warnOfHolders(p.workload.ID, holders)
	if claimed := ask.Claimed(); claimed != nil && len(holders) == 0 && s.rejectsANamedNode(snapshot, p) {
		s.warnOfClaim(p.workload.ID, claimed)
	}
	if len(protected) > 0 {
		s.warn(p.workload.ID, reasonVictimsProtected, "The scheduler would evict pods that are protected: "+events.Abridge(sets.List(protected)))
	}
}

// explainNoVictims is for a pod that only berth's filter has rejected, so that the scheduler names no victims.
// It names the protected pods on the nodes where evicting all of a lower priority would make room, unless the others suffice somewhere.
func (s *Source) explainNoVictims(cycle *policy.Cycle) {
	w, snapshot := cycle.Workload, cycle.Snapshot
	if !s.engine.Preempts() || w.PreemptionPolicy == corev1.PreemptNever {
		return
	}
	protections := protectionsAt{snapshot: snapshot, spent: snapshot.Spent(), now: cycle.Now, minRuntime: s.minRuntime, keysGaveWay: cycle.Eviction.Critical}
	protected := sets.New[string]()
	// A few nodes say enough, and this is on the path of a filter call.
	const maxNodes = 20
	for _, candidate := range cycle.Candidates[:min(len(cycle.Candidates), maxNodes)] {
		node := candidate.Target
		fitsWithout := func(pods []*pod) bool {
			return len(pods) > 0 && cycle.Ask.Room(node.Without(asVictims(pods))).Total() > 0
		}
		lower := slices.DeleteFunc(s.cluster.podsOn(node.Name()), func(p *pod) bool { return p.running.Priority >= w.Priority })
		if !candidate.Eligible() || !fitsWithout(lower) {
			continue
		}
		reasons := protections.among(lower)
		if fitsWithout(slices.DeleteFunc(lower, func(p *pod) bool { return reasons[p] != nil })) {
			return
		}
		for victim, of := range reasons {
			protected.Insert(fmt.Sprintf("%s (%s)", victim.key(), strings.Join(of, "; ")))
		}
	}
	if len(protected) > 0 {
		s.warn(w.ID, reasonVictimsProtected, "Pods whose eviction would make room are protected: "+events.Abridge(sets.List(protected)))
	}
}

// rejectsANamedNode reports whether the filter would keep the pod off a node even with the scheduler's victims gone.
func (s *Source) rejectsANamedNode(snapshot *fleet.Snapshot, p *preemptor) bool {
	acceptable, err := p.acceptableVictims(s.engine, snapshot)
	return err == nil && len(acceptable) < len(p.reliableVictims(snapshot))
}

// takesMoreOfGang reports whether a nomination evicts members of a pod's gang that the scheduler would have left running.
func (s *Source) takesMoreOfGang(nomination *fleet.Reservation, member *pod, schedulers []*pod) bool {
	return member.running.Gang != "" && slices.ContainsFunc(nomination.Victims, func(v fleet.Victim) bool {
		other, _ := s.cluster.pod(v.ID)
		inGang := other != nil && v.Namespace == member.running.Namespace && other.running.Gang == member.running.Gang
		return inGang && !slices.ContainsFunc(schedulers, func(p *pod) bool { return p.running.ID == v.ID })
	})
}

func prioritiesOf(pods []*pod) []int32 {
	priorities := make([]int32, len(pods))
	for i, p := range pods {
		priorities[i] = p.running.Priority
	}
	return priorities
}

// compareHarm orders sets of victims by their priorities: fewer at the highest, then at the next.
func compareHarm(a, b []int32) int {
	falling := func(priorities []int32) []int32 {
		sorted := slices.Sorted(slices.Values(priorities))
		slices.Reverse(sorted)
		return sorted
	}
	return slices.Compare(falling(a), falling(b))
}

func asVictims(pods []*pod) []fleet.Victim {
	victims := make([]fleet.Victim, len(pods))
	for i, p := range pods {
		victims[i] = fleet.Victim{ID: p.running.ID, Fate: fleet.Evict, Target: p.running.Node, Replicas: 1}
	}
	return victims
}

// protectionsAt words what protects pods at one moment.
type protectionsAt struct {
	snapshot   *fleet.Snapshot
	spent      map[fleet.BudgetID]int32
	now        time.Time
	minRuntime time.Duration
	// keysGaveWay says that the preemptor found no victims even when it overrode the berth.dev/ keys, so they are not the cause.
	keysGaveWay bool
}

// among returns the reasons for each pod of a set that could not simply be evicted with the others.
func (at protectionsAt) among(pods []*pod) map[*pod][]string {
	reasons, taken := map[*pod][]string{}, map[fleet.BudgetID]int32{}
	for _, p := range pods {
		for _, name := range p.running.Budgets {
			budget := fleet.BudgetID{Namespace: p.running.Namespace, Name: name}
			taken[budget]++
			if at.spent[budget]+taken[budget] > at.snapshot.WatchedBudgets()[budget].DisruptionsAllowed {
				reasons[p] = append(reasons[p], fmt.Sprintf("PodDisruptionBudget %s/%s", budget.Namespace, budget.Name))
			}
		}
		reasons[p] = append(reasons[p], at.of(p)...)
	}
	maps.DeleteFunc(reasons, func(p *pod, of []string) bool { return p.running.Terminating || len(of) == 0 })
	return reasons
}

// of returns all that protects a pod, budgets aside. Whoever lifts one protection should not have to find out about the next.
func (at protectionsAt) of(p *pod) (reasons []string) {
	r := p.running
	if r.Static {
		return []string{"a static pod"}
	}
	runtime := at.now.Sub(r.StartTime)
	if r.NeverEvict && !at.keysGaveWay {
		reasons = append(reasons, p.optOut.Value())
	}
	switch {
	case p.isSpared(at.now):
		reasons = append(reasons, "the API server has refused its eviction")
	case r.MinRuntimeSeconds > 0 && runtime < time.Duration(r.MinRuntimeSeconds)*time.Second && !at.keysGaveWay:
		reasons = append(reasons, minRuntimeKey)
	}
	if at.minRuntime > 0 && runtime < at.minRuntime {
		reasons = append(reasons, "berth's --min-runtime")
	}
	if r.Claim != "" && at.snapshot.Advance(r.Namespace, r.Claim) != nil {
		reasons = append(reasons, fmt.Sprintf("%s %s", ReservationLabel, r.Claim))
	}
	if r.Gang != "" && !at.keysGaveWay {
		reasons = append(reasons, gangReason(r.Gang))
	}
	return reasons
}

func gangReason(gang string) string {
	return fmt.Sprintf("%s %.63q, which goes whole or not at all", gangKey, gang)
}
