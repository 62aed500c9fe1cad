package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

// uselessPlacementRetry is how soon a repair looks again if its placement was of no use. There may be room
// elsewhere that the placement passed over, and no change to the fleet would announce that.
const uselessPlacementRetry = 2 * time.Second

// slotRepair finds room for the stranded and the missing slots of one advance reservation. It asks for
// a placement of the whole reservation, in which the usable slots stay, so all its rules keep holding.
type slotRepair struct {
	*Engine
	standing *fleet.Reservation
	history  *slotHistory
	// closed is worked out at the start of each try. A waiter has only one try at a time.
	closed closedTargets
	// recall is worked out likewise. It is nil unless berth may have let other work into stranded slots.
	recall *policy.Recall
}

// slotEvictions counts how often in a row a reservation has evicted work that sat in its slots. A
// scheduler that bypasses berth would put that work straight back, so each time the reservation waits longer.
type slotEvictions struct {
	count  int
	lastAt time.Time
}

func (s *slotEvictions) nextAt() time.Time {
	if s == nil {
		return time.Time{}
	}
	return s.lastAt.Add(waiting.Backoff(firstRequeueDelay, s.count, maxRequeueDelay))
}

func (s *slotEvictions) andOneAt(now time.Time) *slotEvictions {
	if s == nil || now.Sub(s.lastAt) > 2*maxRequeueDelay {
		return &slotEvictions{lastAt: now}
	}
	return &slotEvictions{s.count + 1, now}
}

// entry returns the reservation's request as the queue would have it. Its nominations have the default lifetime.
func (r *slotRepair) entry() *reservation.Entry {
	entry := &reservation.Entry{Workload: r.standing.Workload, Advance: true}
	if terms := r.standing.Terms; terms != nil {
		entry.Terms = fleet.Terms{Targets: terms.Targets, Profile: terms.Profile}
	}
	return entry
}

// request asks for a total of slots, less those that are kept on closed targets.
func (r *slotRepair) request(snapshot *fleet.Snapshot, slots int32) Request {
	req := requestOf(snapshot, r.entry())
	req.repairs, req.expiresAt, req.Eviction.Recall = true, &r.standing.ExpiresAt, r.recall
	if req.Workload.Placement.Division() != fleet.Duplicated { // There the replicas are those of each target.
		req.Workload.Replicas = slots - replicasOf(r.closed.kept)
	}
	if len(r.closed.names) > 0 {
		req.Targets = r.closed.openTargets(snapshot, r.standing, req.Targets)
	}
	return req
}

// nominatedSlots returns the total of slots that the reservation's nomination was made for.
func (r *slotRepair) nominatedSlots(nomination *fleet.Reservation, status SlotStatus) int32 {
	return min(status.Size, nomination.Workload.Replicas+replicasOf(r.closed.kept))
}

// gains reports whether a plan would give the reservation more usable slots. A placement is measured as it would be
// stored, since it can count on the room of a terminating claimant on a node that is overfull without it.
func (r *slotRepair) gains(snapshot *fleet.Snapshot, plan *Plan, status SlotStatus) bool {
	if !plan.places() {
		return replicasOf(plan.assignments())+replicasOf(r.closed.kept) > status.Usable()
	}
	next := r.repaired(snapshot, plan)
	return r.SlotStatus(snapshotWith(snapshot, next), next).Usable() > status.Usable()
}

func recallOfStranded(snapshot *fleet.Snapshot, r *fleet.Reservation, status SlotStatus) *policy.Recall {
	var targets []string
	for _, stranded := range status.Stranded {
		if t := snapshot.Target(stranded.Target); t != nil && t.MayHaveOthersInSlotsOf(r) {
			targets = append(targets, stranded.Target)
		}
	}
	if len(targets) == 0 {
		return nil
	}
	return recallOf(r, targets)
}

// try takes free room for as many slots as it can. Only if there is none does it look for victims: for all the slots, or else for one.
func (r *slotRepair) try(ctx context.Context, attempt waiting.Attempt) (waiting.Result, error) {
	snapshot, id := attempt.Snapshot, r.standing.Workload.ID
	if snapshot.Reservation(id) != r.standing || r.standing.Expired(attempt.Now) {
		return waiting.Result{}, waiting.ErrStale
	}
	status, nomination := r.SlotStatus(snapshot, r.standing), snapshot.Nomination(id)
	r.closed, r.recall = r.closedTargetsOf(snapshot, r.standing, status), recallOfStranded(snapshot, r.standing, status)
	blocked, totals := waiting.Result{State: waiting.Blocked}, []int32{status.Size}
	if r.standing.Workload.Gang == "" {
		totals = slices.Compact(append(totals, status.Usable()+1))
	}
	switch evictsAt := r.history.evictions.Load().nextAt(); {
	case status.Usable() == status.Size:
		totals = nil
	case nomination != nil:
		totals = slices.Insert(totals, 0, r.nominatedSlots(nomination, status))
	default:
		plan, err := r.planOnFreeRoom(ctx, snapshot, status)
		if plan != nil || err != nil {
			return r.commit(ctx, plan, status, err)
		}
		if len(status.Stranded) > 0 && attempt.Now.Before(evictsAt) {
			return waiting.Result{State: waiting.Blocked, RetryAt: evictsAt}, nil
		}
	}
	for _, total := range slices.Compact(totals) {
		plan, err := r.Plan(ctx, snapshot, r.request(snapshot, total))
		if err != nil || r.gains(snapshot, plan, status) {
			return r.commit(ctx, plan, status, err)
		}
		blocked.RetryAt = waiting.Earliest(blocked.RetryAt, plan.proposal.RetryAt)
		if plan.places() {
			blocked.RetryAt = waiting.Earliest(blocked.RetryAt, attempt.Now.Add(uselessPlacementRetry))
		}
	}
	if nomination != nil {
		return blocked, r.EndNomination(ctx, nomination, "the nomination is no longer of use")
	}
	return blocked, nil
}

// planOnFreeRoom returns a placement that has more usable slots, or nil.
func (r *slotRepair) planOnFreeRoom(ctx context.Context, snapshot *fleet.Snapshot, status SlotStatus) (*Plan, error) {
	whole, err := r.planWithoutVictims(ctx, snapshot, r.request(snapshot, status.Size))
	if err != nil {
		return nil, err
	}
	plans, w := []*Plan{whole}, &r.standing.Workload
	var others []Request
	// If its rack has no room and nothing runs in it yet, all the slots can go to another.
	if !whole.places() && w.Topology.Required != "" && status.Claimed == 0 && len(r.closed.kept) == 0 {
		elsewhere := r.request(snapshot, status.Size)
		elsewhere.relocates = true
		others = append(others, elsewhere)
	}
	if some := status.Size - whole.placement.Missing; some > status.Usable() && some < status.Size && w.Gang == "" {
		others = append(others, r.request(snapshot, some))
	}
	for _, req := range others {
		plan, err := r.planWithoutVictims(ctx, snapshot, req)
		if err != nil {
			return nil, err
		}
		plans = append(plans, plan)
	}
	if i := slices.IndexFunc(plans, func(p *Plan) bool { return p.places() && r.gains(snapshot, p, status) }); i >= 0 {
		return plans[i], nil
	}
	return nil, nil //nolint:nilnil // There is no free room.
}

func (r *slotRepair) commit(ctx context.Context, plan *Plan, status SlotStatus, planErr error) (waiting.Result, error) {
	if planErr != nil {
		return waiting.Result{}, planErr
	}
	if plan.proposal.Stands {
		return ResultOf(plan.Decision())
	}
	unchanged := func(view *reservation.View, _ Request) error {
		if view.Reservation(r.standing.Workload.ID) != r.standing {
			return waiting.ErrStale
		}
		return nil
	}
	decision, err := r.commitPlan(ctx, &operation{Request: plan.request, plan: plan, check: unchanged, store: r.store})
	if _, targetGone := errors.AsType[*InvalidError](err); targetGone {
		err = waiting.ErrStale
	}
	if err != nil {
		return waiting.Result{}, err
	}
	if decision.Outcome == Preempting && len(status.Stranded) > 0 {
		r.history.evictions.Store(r.history.evictions.Load().andOneAt(r.now()))
	}
	return ResultOf(decision)
}

func (r *slotRepair) store(ctx context.Context, tx *reservation.Tx, plan *Plan) (Decision, error) {
	return unlessVetoed(tx, plan, func() (Decision, error) {
		if !plan.places() {
			return r.nominate(ctx, tx, plan)
		}
		snapshot := tx.View().Snapshot
		next := r.repaired(snapshot, plan)
		cycle, err := r.cycleOn(snapshot, plan, plan.placement.Assignments)
		if err != nil {
			return Decision{}, err
		}
		why := "since they could not be used there"
		if stranded := r.SlotStatus(snapshot, r.standing).Stranded; len(stranded) > 0 {
			why = "since " + DescribeStranded(stranded)
		}
		r.tell(tx, next, moveNotice(r.standing, next, why))
		_, err = r.grant(ctx, tx, plan.profile, cycle, next)
		return Decision{Outcome: Scheduled}, err
	})
}

// repaired returns the reservation with a plan's slots. The stranded ones that the plan does not replace keep what they have,
// unless the others have gone to another domain of a required topology.
func (r *slotRepair) repaired(snapshot *fleet.Snapshot, plan *Plan) *fleet.Reservation {
	placed := r.standing.Clone()
	placed.Assignments = plan.cycle.Ask.Reserve(plan.placement.Assignments, placed.CreatedAt, placed.ExpiresAt).Assignments
	for _, a := range r.closed.kept {
		placed = withAssignment(placed, a)
	}
	placed.Missing = max(0, r.standing.SlotCount()-replicasOf(placed.Assignments))
	placed.Workload.Term = plan.placement.Term
	if plan.usable == nil {
		return placed
	}
	for _, stranded := range surplus(r.standing, plan.usable) {
		kept, old := fleet.Assignment{Target: stranded.Target}, r.standing.On(stranded.Target)
		if a := placed.On(stranded.Target); a != nil {
			kept = *a
		}
		staying := min(stranded.Replicas, old.Replicas-kept.Replicas, placed.Missing)
		if staying <= 0 {
			continue
		}
		kept.Replicas, kept.Order = kept.Replicas+staying, old.Order
		kept.Lost = old.Lost.Min(kept.Lost.Add(r.standing.SlotCost().Times(int64(staying))))
		if t := snapshot.Target(kept.Target); t != nil && mayMoveTo(snapshot, placed, t) && fits(snapshot, placed, kept) {
			placed = withAssignment(placed, kept)
			placed.Missing -= staying
		}
	}
	return placed
}
