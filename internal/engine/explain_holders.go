package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// A status message names this many targets, and this many holders on each.
const describedTargets, describedHolders = 3, 3

// Shortfall is what a target lacks for a workload, and who has it.
type Shortfall struct {
	Missing fleet.Resources
	// Holders are all of them, the largest first.
	Holders []fleet.Holder
	// Unnamed is what the report counts as used of the missing resources, without saying by whom.
	Unnamed fleet.Resources
}

// ShortfallOn returns the zero value for a target that something other than room rules out.
func (x *Explanation) ShortfallOn(target string) Shortfall { return shortfallOn(x.Cycle, target) }

func shortfallOn(cycle *policy.Cycle, target string) Shortfall {
	candidate := cycle.Candidate(target)
	if candidate == nil {
		return Shortfall{}
	}
	s := Shortfall{Missing: missingOn(cycle, candidate)}
	if s.Missing.IsZero() {
		return s
	}
	s.Holders, s.Unnamed = cycle.Ask.Holders(candidate.Target, replicasWantedOn(cycle, candidate), cycle.Now)
	for i, h := range s.Holders {
		if h.Reservation != nil && h.Reservation.State == fleet.Gathering {
			s.Holders[i].ID = h.Reservation.For[0] // Users know the waiter, and not berth's record for it.
		}
	}
	return s
}

func missingOn(cycle *policy.Cycle, candidate *policy.Candidate) fleet.Resources {
	if rejection, filtered := candidate.Rejection(); filtered && !rejection.AboutRoom() {
		return fleet.Resources{}
	}
	return cycle.Ask.Missing(candidate.Target, replicasWantedOn(cycle, candidate))
}

// replicasWantedOn is one for a target that can take none, and all of them for a target that passes the filters.
func replicasWantedOn(cycle *policy.Cycle, candidate *policy.Candidate) int32 {
	if _, filtered := candidate.Rejection(); filtered {
		return 1
	}
	return cycle.Workload.Replicas
}

// PlaceNamingHolders is [Engine.Place] on a snapshot. If the request lacks room, holders says who has it, with a sentence for
// each of the few targets that come nearest to fitting. It searches for no victims, so that it can be called for every status update.
func (e *Engine) PlaceNamingHolders(ctx context.Context, snapshot *fleet.Snapshot, req Request) (decision Decision, holders []string, err error) {
	plan, err := e.planWithoutVictims(ctx, snapshot, req)
	if err != nil {
		return Decision{}, nil, err
	}
	e.metrics.cycles.Inc()
	if !plan.places() && !plan.overQuota {
		holders = describeHolders(plan.cycle)
	}
	return plan.decisionWithoutSearch(), holders, nil
}

func describeHolders(cycle *policy.Cycle) (sentences []string) {
	for _, target := range targetsNearestToFitting(cycle) {
		if holders := shortfallOn(cycle, target).Holders; len(holders) > 0 {
			sentences = append(sentences, fmt.Sprintf("On %s, what is missing is held by %s", target, listHolders(holders)))
		}
		if len(sentences) == describedTargets {
			break
		}
	}
	return sentences
}

// targetsNearestToFitting orders the targets that lack room, and could take a replica if others left.
func targetsNearestToFitting(cycle *policy.Cycle) (targets []string) {
	missing := map[string]fleet.Resources{}
	for i := range cycle.Candidates {
		candidate := &cycle.Candidates[i]
		if rejection, filtered := candidate.Rejection(); !filtered || rejection.Resolvable {
			name := candidate.Target.Name()
			targets, missing[name] = append(targets, name), missingOn(cycle, candidate)
		}
	}
	slices.SortStableFunc(targets, func(a, b string) int { return cycle.Ask.CompareMissing(missing[a], missing[b]) })
	return targets
}

func listHolders(holders []fleet.Holder) string {
	var names []string
	for _, h := range holders[:min(len(holders), describedHolders)] {
		names = append(names, fmt.Sprintf("%s/%s (%s)", h.Namespace, h.Name, h.Holds))
	}
	if more := len(holders) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
