package simulate

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
)

// placeGang leaves all the parts holding their room, or none. It returns a decision for each, in their order.
func (s *simulation) placeGang(ctx context.Context, parts []engine.Request) ([]engine.Decision, error) {
	gang := engine.Gang{Parts: engine.LargestFirst(parts), SlotsUntil: s.Now.Add(engine.DefaultTTL)}
	whole, err := s.engine.PlaceGang(ctx, s.engine.Latest().Snapshot, gang)
	if err != nil {
		return nil, err
	}
	if whole.Outcome == engine.Unschedulable {
		return s.refuseGang(ctx, parts, whole)
	}
	decisions := make([]engine.Decision, len(parts))
	for i, part := range parts {
		decisions[i] = s.storedDecision(part.Workload.ID)
	}
	if whole.Outcome == engine.Scheduled {
		return decisions, nil
	}
	// One part can count on room that the victims of another leave, so all of them go before any part takes its room.
	for _, d := range decisions {
		if err := s.evict(ctx, d.Victims); err != nil {
			return nil, err
		}
	}
	for i, part := range parts {
		if decisions[i], err = s.takeNominatedRoom(ctx, part, decisions[i]); err != nil {
			return nil, err
		}
	}
	return decisions, nil
}

// storedDecision tells from the ledger what a part has got, since the engine answers only for the whole gang.
func (s *simulation) storedDecision(id fleet.ID) engine.Decision {
	view := s.engine.Latest()
	nomination := view.Nomination(id)
	if nomination == nil {
		decision := engine.Decision{Outcome: engine.Scheduled}
		if granted := view.Reservation(id); granted != nil {
			decision.Assignments = granted.Assignments
		}
		return decision
	}
	decision := engine.Decision{Outcome: engine.Preempting, Assignments: nomination.Assignments, Victims: nomination.Victims, Optimal: nomination.Optimal}
	// Only the history also has the reservations that were cancelled for it.
	history := s.engine.Preemptions()
	if i := slices.IndexFunc(history, func(p engine.Preemption) bool { return p.Workload == id }); i >= 0 {
		decision.Victims = history[i].Victims
	}
	return decision
}

// refuseGang tries each part by itself, to tell the one that has no room from those that only wait for it.
func (s *simulation) refuseGang(ctx context.Context, parts []engine.Request, whole engine.Decision) ([]engine.Decision, error) {
	whole.Reason = "it fits by itself, but not beside the pods that must start with it: " + whole.Reason
	decisions := make([]engine.Decision, len(parts))
	for i, part := range parts {
		part.DryRun = true
		alone, err := s.engine.Schedule(ctx, part)
		if err != nil {
			return nil, err
		}
		if alone.Outcome == engine.Unschedulable {
			decisions[i] = alone
			whole = engine.Decision{Outcome: engine.Unschedulable, Reason: fmt.Sprintf("it starts together with %s, which has no room", part.Workload.Name)}
		}
	}
	for i := range decisions {
		if decisions[i].Outcome == "" {
			decisions[i] = whole
		}
	}
	return decisions, nil
}
