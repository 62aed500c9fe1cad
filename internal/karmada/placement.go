package karmada

import (
	"context"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/events"
	"github.com/berth/berth/policy"
)

// ownPlacement returns berth's own placement.
func (h *Webhook) ownPlacement(ctx context.Context, w *write) ([]fleet.Assignment, error) {
	request := w.request()
	if keep, err := h.addsOnlyFullClusters(ctx, w, request); keep || err != nil {
		return w.old.placed(), err
	}
	if err := h.pinTerm(ctx, w, &request); err != nil {
		return nil, err
	}
	decision, err := h.engine.Place(ctx, request)
	if err != nil || decision.Outcome == engine.Fits {
		return decision.Assignments, err
	}
	return nil, &noRoomError{Decision: decision}
}

// addsOnlyFullClusters reports whether the write only adds, to a duplicated binding that is placed,
// the clusters that were left out for lack of room. The scheduler proposes that on every pass.
func (h *Webhook) addsOnlyFullClusters(ctx context.Context, w *write, request engine.Request) (bool, error) {
	before, replicas := w.old.placed(), request.Workload.Replicas
	if request.Workload.Placement.Division() != fleet.Duplicated || len(before) == 0 || len(added(w.new.placed(), before)) > 0 ||
		slices.ContainsFunc(before, func(a fleet.Assignment) bool { return a.Replicas != replicas }) ||
		len(request.Workload.Placement.SpreadConstraints) > 0 && w.old.unscheduled() {
		return false, nil
	}
	cycle, err := h.filter(ctx, request, w.added())
	return err == nil && len(cycle.Usable()) == 0, err
}

// pinTerm keeps berth within the ordered affinity that the proposal came from. The
// scheduler records its choice only after the write, and would record that one.
func (h *Webhook) pinTerm(ctx context.Context, w *write, request *engine.Request) error {
	terms := request.Workload.Placement.ClusterAffinities
	first := slices.IndexFunc(terms, func(t fleet.AffinityTerm) bool { return t.AffinityName == request.Workload.Term })
	if asked := request.Workload.Rescheduling; first < 0 || !asked.LastScheduled.IsZero() && asked.TriggeredAt.After(asked.LastScheduled) {
		first = 0
	}
	for _, term := range terms[first:] {
		within, asking := *request, *request.Workload
		asking.Term, within.Workload, within.WithinTerm = term.AffinityName, &asking, true
		cycle, err := h.filter(ctx, within, w.new.placed())
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(cycle.Rejected(), func(r policy.Rejection) bool { return r.Plugin == "cluster-affinity" }) {
			*request = within
			break
		}
	}
	return nil
}

// filter runs the filters on those of the clusters that berth knows.
func (h *Webhook) filter(ctx context.Context, request engine.Request, on []fleet.Assignment) (*policy.Cycle, error) {
	request.Targets = []string{}
	for _, a := range on {
		if h.engine.Latest().Target(a.Target) != nil {
			request.Targets = append(request.Targets, a.Target)
		}
	}
	return h.engine.Filter(ctx, request)
}

// noRoomError explains a binding that berth cannot place either.
type noRoomError struct {
	engine.Decision
	// proposal is why the scheduler's was refused. It names the limit of a cluster that has some room.
	proposal error
}

func (*noRoomError) Unwrap() error { return engine.ErrConflict }

func (e *noRoomError) Error() string {
	text := e.Reason + ", counting placements that the clusters do not show yet"
	var short []string
	for _, r := range e.Rejected {
		if r.AboutRoom() {
			short = append(short, r.Target+": "+r.Reason)
		}
	}
	if r, ok := engine.Rejection(e.proposal); ok && r.AboutRoom() && !slices.ContainsFunc(e.Rejected, func(o policy.Rejection) bool { return o.Target == r.Target }) {
		short = slices.Insert(short, 0, r.Target+": "+r.Reason)
	}
	if len(short) > 0 {
		text += " (" + events.Abridge(short) + ")"
	}
	return text + ". It is tried again when room comes free. To place it sooner, lower its replicas or requests, allow more clusters, or raise its priority"
}
