package simulate

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/reservation"
)

// evict makes victims leave. One that holds room and does not run yet gives that back, as its owner would.
func (s *simulation) evict(ctx context.Context, victims []fleet.Victim) error {
	s.reportWithout(victims)
	for _, v := range victims {
		held := s.engine.Latest().Reservation(v.ID)
		if v.Fate != fleet.Evict || v.Keep > 0 || held == nil || held.Advance {
			continue
		}
		if _, err := s.engine.Unreserve(ctx, v.ID, []string{v.Target}); err != nil {
			return err
		}
	}
	return nil
}

// reportWithout reports the targets as they are without the victims.
func (s *simulation) reportWithout(victims []fleet.Victim) {
	snapshot, reports, spent := s.engine.Latest().Snapshot, map[string]*fleet.Report{}, map[fleet.BudgetID]int32{}
	for _, v := range victims {
		if reports[v.Target] == nil {
			reports[v.Target] = snapshot.Target(v.Target).Without(victims).Report()
		}
		if v.Fate != fleet.Evict {
			continue
		}
		s.evicted[keyOf(v.ID, v.Target)] = v.Keep
		for _, name := range v.Budgets {
			spent[fleet.BudgetID{Namespace: v.Namespace, Name: name}] += v.Replicas
		}
	}
	// The engine remembers what it took from the other budgets, but trusts a report for its own.
	for _, t := range snapshot.Targets() {
		report := cmp.Or(reports[t.Name()], t.Report())
		if !slices.ContainsFunc(report.Budgets, func(b fleet.Budget) bool { return spent[b.BudgetID] > 0 }) {
			continue
		}
		report = new(*report)
		report.Budgets, reports[t.Name()] = slices.Clone(report.Budgets), report
		for i, b := range report.Budgets {
			report.Budgets[i].DisruptionsAllowed = max(0, b.DisruptionsAllowed-spent[b.BudgetID])
		}
	}
	s.engine.Observe(reservation.Observation{Reports: reports})
}
