package kube

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/events"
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
	ask, protections := snapshot.Ask(p.workload, false), protectionsAt{snapshot, snapshot.Spent(), s.engine.Now(), s.minRuntime}
	holders, protected := sets.New[string](), sets.New[string]()
	for node, victims := range p.reliableVictims(snapshot) {
		if nomination != nil && compareHarm(prioritiesOf(victims), chosenPriorities) > 0 {
			continue
		}
		vacated := snapshot.Target(node).Without(asVictims(victims))
		holders.Insert(holdersOn(vacated, p.workload, ask.Missing(vacated, 1))...)
		if !s.engine.Preempts() {
			continue
		}
		reasons := protections.among(victims)
		maps.DeleteFunc(reasons, func(victim *pod, _ string) bool { return chosen.Has(victim.running.ID) })
		for victim, reason := range reasons {
			protected.Insert(fmt.Sprintf("%s (%s)", victim.key(), reason))
		}
	}
	s.warnOfHolders(p.workload.ID, holders)
	if len(protected) > 0 {
		s.warn(p.workload.ID, reasonVictimsProtected, "The scheduler would evict pods that are protected: "+events.Abridge(sets.List(protected)))
	}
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
}

// among returns the reason for each pod of a set that could not simply be evicted with the others.
func (at protectionsAt) among(pods []*pod) map[*pod]string {
	reasons, taken := map[*pod]string{}, map[fleet.BudgetID]int32{}
	for _, p := range pods {
		for _, name := range p.running.Budgets {
			budget := fleet.BudgetID{Namespace: p.running.Namespace, Name: name}
			taken[budget]++
			if at.spent[budget]+taken[budget] > at.snapshot.WatchedBudgets()[budget].DisruptionsAllowed {
				reasons[p] = fmt.Sprintf("PodDisruptionBudget %s/%s", budget.Namespace, budget.Name)
			}
		}
		if reason := at.of(p); reason != "" {
			reasons[p] = reason
		}
	}
	maps.DeleteFunc(reasons, func(p *pod, _ string) bool { return p.running.Terminating })
	return reasons
}

// of returns what protects a pod, budgets aside, or nothing.
func (at protectionsAt) of(p *pod) string {
	r := p.running
	runtime := at.now.Sub(r.StartTime)
	switch {
	case r.Static:
		return "a static pod"
	case r.NeverEvict:
		return preemptibleKey + `, or another berth.dev/ value that cannot be read`
	case p.isSpared(at.now):
		return "the API server has refused its eviction"
	case r.MinRuntimeSeconds > 0 && runtime < time.Duration(r.MinRuntimeSeconds)*time.Second:
		return minRuntimeKey
	case at.minRuntime > 0 && runtime < at.minRuntime:
		return "berth's --min-runtime"
	case r.Claim != "" && at.snapshot.Advance(r.Namespace, r.Claim) != nil:
		return fmt.Sprintf("%s %s", ReservationLabel, r.Claim)
	case r.Gang != "":
		return fmt.Sprintf("%s %.63q, which goes whole or not at all", gangKey, r.Gang)
	}
	return ""
}
