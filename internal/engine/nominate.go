package engine

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/recheck"
	"github.com/berth/berth/reservation"
)

// spendingTTL is how long a watched budget may take to show an eviction. It is
// the time that Kubernetes' own controller allows.
const spendingTTL = 2 * time.Minute

// nominate stores a plan that does not place the workload: its victims, or the end of a
// nomination that can no longer be met.
func (e *Engine) nominate(ctx context.Context, tx *reservation.Tx, plan *Plan) (Decision, error) {
	req, view := plan.request, tx.View()
	old := view.Nomination(req.Workload.ID)
	if !plan.preempts() {
		if old != nil && !old.Repairs {
			e.end(ctx, tx, old, "the nomination can no longer be met")
		}
		return plan.refusal(), nil
	}
	decision := plan.preempting()
	if plan.proposal.Stands {
		decision.Reservation = old
		return decision, nil
	}
	if old == nil && plan.onlyWaitsToBorrow() {
		decision = plan.refusal()
		decision.Reason = "it can borrow room once the pods that are leaving have left"
		return decision, nil
	}
	if err := e.checkCount(view, req.Workload.ID); err != nil {
		return Decision{}, err
	}
	if plan.usable != nil {
		tx.Put(plan.usable) // The nomination holds only what goes beyond the reservation.
		view = tx.View()
	}
	plan = plan.withLeastSlotRoom(view.Snapshot)
	decision = plan.preempting()
	// A hook that would veto the grant must say so now, while the victims still run.
	future, err := e.cycleOn(recheck.Future(view.Snapshot, req.Workload.ID, plan.proposal), plan, decision.Assignments)
	if err != nil {
		return Decision{}, err
	}
	if err := checkHooks(plan.profile, future, decision.Assignments); err != nil {
		return Decision{}, err
	}

	now := e.now()
	spendBudgets(tx, plan.proposal.Victims, now)
	e.logPreemption(ctx, tx, plan)

	// Its seats are chosen before any reservation is cancelled, since that moves the others onto the nodes that were cleared.
	r := tx.View().Ask(req.Workload, req.Advance).Borrowing(now, req.expiry(now)).Nominate(decision.Assignments, plan.proposal.Victims, now, now.Add(req.lifetime()))
	if err := e.vetoOverQuota(tx.Records().Snapshot, r); err != nil {
		return Decision{}, err
	}
	r.Victims, r.Repairs = e.cancelReservations(ctx, tx, plan), req.repairs
	if req.Object != nil {
		r.Object = &req.Object.ObjectVersion
	}
	r.Terms, r.Optimal, r.Delegated = req.terms(tx.Records()), plan.proposal.Optimal, req.Eviction.Required != nil
	if !req.Advance {
		r.Terms.Targets = nil // Only a nomination for slots is repeated from the ledger, and the list can be long.
	}
	if old != nil && old.Workload.ID != r.Workload.ID {
		tx.Delete(old)
	}
	tx.Put(r)
	endGathering(tx, r.Workload.ID)
	if len(r.Victims) > 0 {
		e.tell(tx, r, preemptionNotice(r))
	}
	decision.Reservation = r
	return decision, nil
}

func (p *Plan) withLeastSlotRoom(now *fleet.Snapshot) *Plan {
	least := *p
	least.proposal.Victims = p.preemption().LeastSlotRoom(now)
	return &least
}

// cancelReservations takes the room of the victims that run no pods, and returns the others, which have to be evicted.
func (e *Engine) cancelReservations(ctx context.Context, tx *reservation.Tx, plan *Plan) (marks []fleet.Victim) {
	for _, v := range plan.proposal.Victims {
		view := tx.Records()
		r := view.Reservation(v.ID)
		if v.Fate == fleet.CancelNomination {
			r = view.Nomination(v.ID)
		}
		switch {
		case !v.Fate.Cancels():
			v.Requeue = v.Fate == fleet.Evict && requeues(view, r)
			marks = append(marks, v)
		case r == nil: // It was listed for another target too.
		case v.Fate == fleet.CancelAdvance:
			e.takeSlots(ctx, tx, r, v, plan.request.Workload)
		default:
			e.end(ctx, tx, r, "preempted")
		}
	}
	return marks
}

// spendBudgets records the disruptions that victims newly take from watched budgets.
func spendBudgets(tx *reservation.Tx, victims []fleet.Victim, now time.Time) {
	view, taken := tx.Records(), map[fleet.BudgetID]fleet.Spending{}
	spent := view.Spent()
	for _, v := range victims {
		if len(view.MarksOn(v.ID)) > 0 {
			continue
		}
		for _, name := range v.Budgets {
			id := fleet.BudgetID{Namespace: v.Namespace, Name: name}
			if budget, watched := view.WatchedBudgets()[id]; watched {
				spent[id] += v.Replicas
				taken[id] = fleet.Spending{Version: budget.Version, Disruptions: spent[id], ExpiresAt: now.Add(spendingTTL)}
			}
		}
	}
	for id, spending := range taken {
		tx.PutSpending(id, &spending)
	}
}

// EndNomination withdraws a nomination, unless it has been replaced since the caller saw it.
func (e *Engine) EndNomination(ctx context.Context, seen *fleet.Reservation, cause string) error {
	return e.ledger.Update(ctx, func(tx *reservation.Tx) error {
		if r := tx.Records().Nomination(seen.Workload.ID); recheck.SameNomination(r, seen) {
			e.end(ctx, tx, r, cause)
		}
		return nil
	})
}

func (e *Engine) logPreemption(ctx context.Context, tx *reservation.Tx, plan *Plan) {
	const listed = 20
	var names []string
	var replicas int64
	w, proposal := plan.request.Workload, plan.proposal
	for _, v := range proposal.Victims {
		if v.Fate != fleet.Leaving {
			names, replicas = append(names, v.String()), replicas+int64(v.Replicas)
		}
	}
	decided := Preemption{e.now(), w.ID, w.Priority, proposal.Victims}
	tx.OnCommit(func() {
		e.history.add(decided)
		e.metrics.victims.Add(float64(replicas))
		e.audit(ctx, "preempting", w.ID, zap.String("target", proposal.Assignments[0].Target), zap.Int64("victimReplicas", replicas),
			zap.Strings("victims", names[:min(len(names), listed)]), zap.Bool("optimal", proposal.Optimal))
	})
}
