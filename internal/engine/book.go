package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

// bookingHorizon is how far ahead a booking may start.
const bookingHorizon = 365 * 24 * time.Hour

// bookingRecheck is how often a booking that does not fit is tried again. What comes and goes now says nothing about its time.
const bookingRecheck = 2 * time.Second

// books reports whether the request is for slots whose start has not come.
func (r Request) books(now time.Time) bool { return r.Advance && r.StartsAt.After(now) }

// bringsBookingForward reports whether the request moves a booking's start to now or earlier. It is booked
// once more and starts at once, so that it takes its room back from the borrowers as any booking does.
func (r Request) bringsBookingForward(snapshot *fleet.Snapshot) bool {
	if !r.Advance || r.StartsAt.IsZero() {
		return false
	}
	standing := snapshot.Reservation(r.Workload.ID)
	return standing != nil && standing.State == fleet.Booked
}

// checkWindow refuses a start that is too far ahead, and a window that is over.
func checkWindow(req Request, now time.Time) error {
	if req.StartsAt.IsZero() {
		return nil
	}
	start, end := req.StartsAt.UTC().Format(time.RFC3339), req.expiry(now)
	switch {
	case req.StartsAt.After(now.Add(bookingHorizon)):
		return &InvalidError{"startTime", start + " is more than 365 days ahead"}
	case !end.IsZero() && !end.After(now):
		return &InvalidError{"startTime", fmt.Sprintf("the window from %s has ended already, at %s", start, end.UTC().Format(time.RFC3339))}
	}
	return nil
}

// CheckWindow returns an [*InvalidError] if a request's start cannot be booked.
func (e *Engine) CheckWindow(req Request) error { return checkWindow(req, e.now()) }

// book places a booking. It fits if it does on the emptied fleet, beside the other reservations of its time.
// Of that room it takes first what will be free by then, and then that of the targets where least is in the way.
func (e *Engine) book(snapshot *fleet.Snapshot, req Request) (*Plan, error) {
	window := fleet.Window{From: latest(req.StartsAt, e.now()), Until: req.expiry(req.StartsAt), Owner: req.Workload.ID, AsOf: e.now()}
	onView := req
	onView.at, onView.freeOnly = window.From, true
	profile, cycle, err := e.begin(snapshot.Emptied(window), onView, "targets[%d]")
	if err != nil {
		return nil, err
	}
	plan := &Plan{request: req, profile: profile, basis: snapshot, cycle: cycle, books: true}
	plan.request.checkpoint = nil
	plan.placement, err = profile.Place(cycle)
	if exceeded := e.CheckRequestQuotas(snapshot, req); exceeded != nil && err == nil {
		plan.placement.Assignments = nil
		plan.refuseOverQuota(exceeded)
		return plan, nil
	}
	if err != nil || !plan.places() {
		plan.proposal = policy.Proposal{Refusal: describeClashes(cycle, window), Optimal: true, RetryAt: e.now().Add(bookingRecheck)}
		return plan, err
	}
	if plan.repeatsItsBooking() {
		plan.placement.Assignments, plan.unchanged = snapshot.Reservation(req.Workload.ID).Assignments, true
		return plan, nil
	}
	plan.placement = placeWhereLeastIsInTheWay(snapshot, cycle, plan.booking(window.AsOf), window)
	return plan, cycle.Checkpoint()
}

// describeClashes names the reservations that have some of the resources of a booking that does not fit, so that its owner can choose another time.
func describeClashes(cycle *policy.Cycle, window fleet.Window) string {
	cost, clashes := cycle.Ask.Cost().Without(isPodCount), sets.New[string]()
	for i := range cycle.Candidates {
		c := &cycle.Candidates[i]
		if rejection, isRejected := c.Rejection(); isRejected && !rejection.AboutRoom() {
			continue
		}
		for _, r := range slices.AppendSeq(c.Target.Calendar(), c.Target.Reservations()) {
			if window.Overlaps(r) && !cost.Sub(r.SlotCost()).Equal(cost) {
				clashes.Insert(describeWindow(r))
			}
		}
	}
	text := "a booking has to fit beside the reservations that overlap it in time"
	if len(clashes) == 0 {
		return text
	}
	return text + ": " + abridge(sets.List(clashes), ", ")
}

func describeWindow(r *fleet.Reservation) string {
	span := "without end"
	if !r.ExpiresAt.IsZero() {
		span = "until " + r.ExpiresAt.UTC().Format(time.RFC3339)
	}
	if r.IsFuture() {
		span = "from " + r.StartsAt.UTC().Format(time.RFC3339) + " " + span
	}
	return fmt.Sprintf("%s/%s (%s)", r.Workload.Namespace, r.Workload.Name, span)
}

func placeWhereLeastIsInTheWay(snapshot *fleet.Snapshot, cycle *policy.Cycle, booking *fleet.Reservation, window fleet.Window) policy.Placement {
	unobstructed, missing := map[*policy.Candidate]int32{}, map[*policy.Candidate]fleet.Resources{}
	withoutEvictions := map[*policy.Candidate]fleet.Room{}
	for _, c := range cycle.Feasible() {
		present := snapshot.Target(c.Target.Name())
		t := foreseenFor(present, booking, window)
		unobstructed[c], missing[c] = cycle.Ask.Room(t).Total(), cycle.Ask.Missing(t, min(cycle.Workload.Replicas, c.Room.Total()))
		free := unobstructed[c]
		if present.HasPromises() {
			free = cycle.Ask.Room(present.Foreseen(window, isLeavingSoon)).Total()
		}
		withoutEvictions[c] = limitedTo(c.Room, free)
	}
	if placement := cycle.PlaceWith(withoutEvictions); placement.Refusal == "" {
		return placement
	}
	return placeOnLeast(cycle, func(c *policy.Candidate) int32 { return unobstructed[c] }, func(a, b *policy.Candidate) int {
		return cycle.Ask.CompareMissing(missing[a], missing[b])
	})
}

// foreseenFor returns a target as a booking expects to find it: without what will have ended, or can be recalled in time.
func foreseenFor(t *fleet.Target, booking *fleet.Reservation, window fleet.Window) *fleet.Target {
	return t.Foreseen(window, func(n *fleet.Tenant) bool {
		evictedAt := latest(window.AsOf, n.StartTime.Add(time.Duration(n.MinRuntimeSeconds)*time.Second))
		isInTime := !evictedAt.Add(graceOf(n)).After(window.From)
		return isLeavingSoon(n) || isInTime && mayRecall(booking, n, window.AsOf)
	})
}

// isLeavingSoon is for work that is terminating, and does not say for how long.
func isLeavingSoon(n *fleet.Tenant) bool { return n.Terminating && n.EndsAt.IsZero() }

func graceOf(n *fleet.Tenant) time.Duration { return time.Duration(n.GraceSeconds) * time.Second }

func mayRecall(booking *fleet.Reservation, n *fleet.Tenant, now time.Time) bool {
	return n.Priority <= booking.Workload.Priority && (n.Borrows || n.HasOverrunInRoomBookedAt(booking.CreatedAt, now))
}

// repeatsItsBooking reports whether a REST request asks for just what is booked.
func (p *Plan) repeatsItsBooking() bool {
	req, standing := p.request, p.basis.Reservation(p.request.Workload.ID)
	return req.Object == nil && !req.repairs && standing != nil && standing.State == fleet.Booked && standing.Missing == 0 &&
		standing.Workload.Fingerprint() == req.Workload.Fingerprint() && sameTerms(standing.Terms, req.statedTerms())
}

// booking returns the record of a plan that books.
func (p *Plan) booking(now time.Time) *fleet.Reservation {
	req := p.request
	r := p.cycle.Ask.Reserve(p.placement.Assignments, now, req.expiry(now))
	r.State, r.StartsAt, r.Lend, r.Terms, r.Workload.Term = fleet.Booked, req.StartsAt, req.Lend, req.statedTerms(), p.placement.Term
	if standing := p.basis.Reservation(req.Workload.ID); standing != nil {
		r.CreatedAt, r.NamespaceObject = standing.CreatedAt, standing.NamespaceObject
	}
	if req.Object != nil {
		r.Object = &req.Object.ObjectVersion
	}
	return r
}

func (e *Engine) grantBooking(ctx context.Context, tx *reservation.Tx, plan *Plan) (decision Decision, err error) {
	decision = plan.decision(Scheduled, plan.placement.Assignments)
	tx.Dequeue(plan.request.Workload.ID)
	if plan.unchanged {
		decision.Outcome, decision.Reservation = Unchanged, tx.Records().Reservation(plan.request.Workload.ID)
		return decision, nil
	}
	r := plan.booking(e.now())
	e.tell(tx, r, Notice{Reason: "Booked", Message: fmt.Sprintf("Will hold %s, from %s", describeSlots(r.Assignments), r.StartsAt.UTC().Format(time.RFC3339))})
	decision.Reservation, err = e.grant(ctx, tx, plan.profile, plan.cycle, r)
	return decision, err
}

// BookingStatus is what a booking can expect at its start.
type BookingStatus struct {
	// Size is how many slots it has when it is whole. Booked are those whose targets can still take them,
	// and Clear those of them for which nothing is in the way.
	Size, Booked, Clear int32
	Stranded            []Stranded
	// InTheWay are the workloads that have not said that they end in time, and cannot be recalled.
	InTheWay []Obstacle
}

func (s BookingStatus) hasLostSlots() bool { return s.Booked < s.Size }

// Obstacle is a workload in the way of slots.
type Obstacle struct {
	fleet.ID
	Target string
}

// BookingStatus looks at a booking that has not started.
func (e *Engine) BookingStatus(snapshot *fleet.Snapshot, r *fleet.Reservation) BookingStatus {
	status, window := BookingStatus{Size: r.SlotCount()}, fleet.WindowOf(r)
	window.AsOf = e.now()
	targets, _ := snapshot.Select(targetsOf(r.Assignments))
	stranger := r.Workload
	stranger.Kind, stranger.Groups = "Slot", fleet.Groups{}
	objections, ask := e.objectionsTo(snapshot, &stranger, profileOf(r), targets), fleet.NewSnapshot().Ask(&r.Workload, true)
	for _, a := range r.Assignments {
		alone := *r
		alone.Assignments = []fleet.Assignment{a}
		cause := objections[a.Target]
		if misfit, refused := Rejection(asRefusal(snapshot.Check(&alone))); refused {
			cause = cmp.Or(cause, misfit.Reason)
		}
		if snapshot.Target(a.Target) == nil {
			cause = "it no longer exists"
		}
		if cause != "" {
			status.Stranded = append(status.Stranded, Stranded{a.Target, a.Replicas, cause})
			continue
		}
		t := foreseenFor(snapshot.Target(a.Target), r, window)
		status.Booked += a.Replicas
		status.Clear += min(a.Replicas, ask.Room(t).Total())
		status.InTheWay = append(status.InTheWay, obstaclesOn(t, ask.Missing(t, a.Replicas), r)...)
	}
	return status
}

// obstaclesOn returns the workloads on a target that have some of what a reservation is missing there.
func obstaclesOn(t *fleet.Target, missing fleet.Resources, r *fleet.Reservation) (obstacles []Obstacle) {
	for _, n := range t.Tenants() {
		isOwn := n.Matches(r.Workload.ID) || n.Namespace == r.Workload.Namespace && n.Claim == r.Workload.Name
		isReserved := n.InSlots || n.Pinned || n.Reservation != nil && n.Reservation.KeepsSlots()
		if !isOwn && !isReserved && !missing.Sub(n.Room()).Equal(missing) {
			obstacles = append(obstacles, Obstacle{n.ID, t.Name()})
		}
	}
	return obstacles
}

// DescribeBooking says what is in the way of a booking.
func DescribeBooking(status BookingStatus) string {
	var parts []string
	if missing := status.Size - status.Booked; missing > 0 {
		parts = append(parts, fmt.Sprintf("There is no room for %d of its %d slots", missing, status.Size))
	}
	if len(status.Stranded) > 0 {
		parts = append(parts, DescribeStranded(status.Stranded))
	}
	if blocked := status.Booked - status.Clear; blocked > 0 {
		parts = append(parts, fmt.Sprintf("In the way of %s, with no declared end before then: %s",
			countSlots(blocked), cmp.Or(describeObstacles(status.InTheWay), "usage that no report names")))
	}
	return cmp.Or(strings.Join(parts, ". "), "Nothing is in the way")
}

// describeObstacles gives a text such as "Pod a/b on n1, Pod a/c on n2".
func describeObstacles(obstacles []Obstacle) string {
	parts := make([]string, len(obstacles))
	for i, o := range obstacles {
		parts[i] = o.String() + " on " + o.Target
	}
	return abridge(slices.Compact(parts), ", ")
}
