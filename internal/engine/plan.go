package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// Outcome is how a cycle ended.
type Outcome string

// The outcomes.
const (
	Scheduled     Outcome = "Scheduled"
	Unchanged     Outcome = "Unchanged"
	Preempting    Outcome = "Preempting"
	Queued        Outcome = "Queued"
	Unschedulable Outcome = "Unschedulable"
	Fits          Outcome = "Fits"
)

// Decision is the result of a whole cycle.
type Decision struct {
	Outcome     Outcome
	Assignments []fleet.Assignment
	// Victims are those that have not left yet, and those that this decision cancelled.
	Victims  []fleet.Victim
	Optimal  bool
	Rejected []policy.Rejection
	// Reason says why the workload is not scheduled.
	Reason string
	// OverQuota says that the reason is a quota of the whole namespace.
	OverQuota bool
	// RetryAt is when time alone may change that, or zero.
	RetryAt time.Time
	// EstimatedStart is set for a queued workload that gathers, where declared runtimes and expiries determine it.
	EstimatedStart time.Time
	// Reservation is the grant or the nomination, if one is stored.
	Reservation *fleet.Reservation
}

// Plan is what a cycle has decided on one snapshot: a placement, victims, or neither. Nothing of it is stored.
type Plan struct {
	request Request
	profile *policy.Profile
	// basis is the snapshot that the plan relies on. It is the cycle's, unless the plan is a repair.
	basis *fleet.Snapshot
	// slow says that the search took so long that a repair is better than another.
	slow      bool
	cycle     *policy.Cycle
	placement policy.Placement
	proposal  policy.Proposal
	// avoidsStuckPods says that the victims were chosen as if the stuck pods stayed.
	avoidsStuckPods bool
	// assumesLessRoom says that they were chosen for less free room than the basis has.
	assumesLessRoom bool
	// unchanged says that the workload's reservation is still what a placement would give, so none was made.
	unchanged bool
	// overQuota says that a quota of the whole namespace refuses the request, wherever it would go.
	overQuota bool
	// books says that the plan is for a start that has not come. Its cycle is on a view of that time.
	books bool
	// usable is what the cycle saw of the standing advance reservation, if that has slots which are to be replaced.
	usable *fleet.Reservation
}

// Plan places a workload on a snapshot, and searches for victims if it does not fit. It
// runs on the caller's goroutine, may be slow, and stops when ctx ends.
func (e *Engine) Plan(ctx context.Context, snapshot *fleet.Snapshot, req Request) (*Plan, error) {
	search := e.searches.Join(ctx)
	defer search.Leave()
	req.checkpoint = search.Checkpoint
	plan, err := e.place(snapshot, req)
	if err == nil && !plan.unchanged {
		e.metrics.cycles.Inc()
	}
	if err != nil || plan.places() || plan.overQuota || plan.books {
		return plan, err
	}
	plan, err = e.searchVictims(plan, req)
	plan.slow = search.Slow()
	return plan, err
}

// PlanWithLessRoom is [Engine.Plan] for a caller that trusts only part of a snapshot's free room, which
// reduced shows. The commit spares no victim for the rest.
func (e *Engine) PlanWithLessRoom(ctx context.Context, snapshot, reduced *fleet.Snapshot, req Request) (*Plan, error) {
	plan, err := e.Plan(ctx, reduced, req)
	if err != nil {
		return nil, err
	}
	plan.basis, plan.assumesLessRoom = snapshot, true
	return plan, nil
}

// Place decides where a workload would go, on the mirror. It stores nothing, and does not preempt.
func (e *Engine) Place(ctx context.Context, req Request) (Decision, error) {
	view, err := e.View(ctx)
	if err != nil {
		return Decision{}, err
	}
	plan, err := e.planWithoutVictims(ctx, view.Snapshot, req)
	if err != nil {
		return Decision{}, err
	}
	e.metrics.cycles.Inc()
	return plan.decisionWithoutSearch(), nil
}

// decisionWithoutSearch is [Plan.Decision] for a plan whose victims were not sought.
func (p *Plan) decisionWithoutSearch() Decision {
	decision := p.Decision()
	if !p.books {
		decision.Reason = p.placement.Refusal
	}
	return decision
}

// planWithoutVictims is [Engine.Plan] without the search for victims.
func (e *Engine) planWithoutVictims(ctx context.Context, snapshot *fleet.Snapshot, req Request) (*Plan, error) {
	search := e.searches.Join(ctx)
	defer search.Leave()
	req.checkpoint = search.Checkpoint
	return e.place(snapshot, req)
}

// place finds a placement. It runs wherever it is called, under the checkpoint that the request has.
func (e *Engine) place(snapshot *fleet.Snapshot, req Request) (*Plan, error) {
	req.Workload = e.Counted(req.Workload)
	if err := checkWindow(req, e.now()); err != nil {
		return nil, err
	}
	switch {
	case req.books(e.now()), req.bringsBookingForward(snapshot):
		return e.book(snapshot, req)
	case snapshot.HasPromises():
		return e.placeFreeRoomFirst(snapshot, req)
	}
	return e.placeOnce(snapshot, req)
}

func (e *Engine) placeOnce(snapshot *fleet.Snapshot, req Request) (*Plan, error) {
	planned, usable := snapshot, e.usableSlots(snapshot, req)
	if usable != nil {
		planned = snapshotWith(snapshot, usable)
	}
	profile, cycle, err := e.begin(planned, req, "targets[%d]")
	if err != nil {
		return nil, err
	}
	if err := profile.Filter(cycle); err != nil {
		return nil, err
	}
	req.checkpoint, req.freeOnly = nil, false
	plan := &Plan{request: req, profile: profile, basis: snapshot, cycle: cycle, usable: usable}
	if exceeded := e.CheckRequestQuotas(snapshot, req); exceeded != nil {
		plan.refuseOverQuota(exceeded)
		return plan, nil
	}
	plan.unchanged = usable == nil && req.Object == nil && plan.findsNothingChanged()
	if plan.unchanged {
		plan.placement.Assignments = cycle.Ask.Standing().Assignments
		return plan, nil
	}
	plan.placement, err = profile.PlaceFiltered(cycle)
	// A Duplicated request has its replicas on each target, so only its placement says how many slots it needs.
	if slots := replicasOf(plan.placement.Assignments); err == nil && req.Advance && slots > req.Workload.Replicas {
		if exceeded := e.CheckQuotas(snapshot, req.Workload, true, slots); exceeded != nil {
			plan.placement.Assignments = nil
			plan.refuseOverQuota(exceeded)
		}
	}
	return plan, err
}

// Preempts reports whether the default profile ever proposes victims.
func (e *Engine) Preempts() bool { return e.profiles[DefaultProfile].HasPostFilter() }

// places reports whether the workload can be granted as it is.
func (p *Plan) places() bool { return p.placement.Refusal == "" && p.request.Eviction.Required == nil }

// preempts reports whether the search has found room, with new victims or by those that are leaving.
func (p *Plan) preempts() bool { return len(p.proposal.Assignments) > 0 }

// fits also covers a request with required victims where, as it turns out, nobody has to go.
func (p *Plan) fits() bool {
	return p.places() || p.placement.Refusal == "" && p.preempts() && len(p.proposal.Victims) == 0
}

// ChangesNomination reports whether committing the plan would make, replace or end the workload's nomination.
func (p *Plan) ChangesNomination() bool {
	if p.preempts() {
		return !p.proposal.Stands
	}
	return !p.places() && p.endsNomination()
}

// endsNomination reports whether a refusal is that of the workload's nomination. One that repairs slots outlasts the refusal of a new request.
func (p *Plan) endsNomination() bool {
	own := p.cycle.Ask.Nomination()
	return own != nil && !own.Repairs
}

// Decision returns what the plan says: Fits, Preempting or Unschedulable.
func (p *Plan) Decision() Decision {
	switch {
	case p.places():
		return p.decision(Fits, p.placement.Assignments)
	case p.fits():
		return p.decision(Fits, p.proposal.Assignments)
	case p.preempts():
		return p.preempting()
	}
	return p.refusal()
}

func (p *Plan) decision(outcome Outcome, assignments []fleet.Assignment) Decision {
	rejected := append(p.cycle.Rejected(), p.placement.LeftOut...)
	if len(p.placement.LeftOut) > 0 {
		slices.SortFunc(rejected, func(a, b policy.Rejection) int { return strings.Compare(a.Target, b.Target) })
	}
	return Decision{Outcome: outcome, Assignments: assignments, Optimal: true, Rejected: rejected}
}

func (p *Plan) preempting() Decision {
	decision := p.decision(Preempting, p.proposal.Assignments)
	decision.Optimal, decision.RetryAt = p.proposal.Optimal, p.proposal.RetryAt
	// Victims that are gone are left out, since a namesake may have taken their place.
	decision.Victims = slices.DeleteFunc(slices.Clone(p.proposal.Victims), func(v fleet.Victim) bool {
		remains, _ := p.cycle.Snapshot.Remains(&v)
		return !remains && !v.Fate.Cancels()
	})
	if p.proposal.Stands {
		decision.Reservation = p.cycle.Ask.Nomination()
	}
	return decision
}

func (p *Plan) refusal() Decision {
	decision := p.decision(Unschedulable, nil)
	decision.Reason, decision.RetryAt, decision.OverQuota = p.proposal.Refusal, p.proposal.RetryAt, p.overQuota
	// Where a hook has objected to the victims or the placement, others might have passed.
	decision.Optimal = p.proposal.Optimal && !p.preempts()
	if p.placement.Refusal != "" {
		decision.Reason = p.placement.Refusal + "; " + decision.Reason
	}
	return decision
}
