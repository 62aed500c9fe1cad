package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

// Free room is used before promised room, so a request that meets promises is measured twice: without them, and
// only if that fails, with them. The ledger remembers a borrower in its own record, as [fleet.Assignment.OnLoan].
// Under a watched source that record stays once the write has landed, for as long as the loan matters.

// LoanAnnouncer tells a workload that it is a borrower. A [Source] may be one.
type LoanAnnouncer interface {
	// AnnounceLoan must not block.
	AnnounceLoan(borrower fleet.ID, message string)
}

func filterFreeRoomFirst(snapshot *fleet.Snapshot, req Request, filter func(Request) (*policy.Cycle, error)) (*policy.Cycle, error) {
	if !snapshot.HasPromises() {
		return filter(req)
	}
	req.freeOnly = true
	cycle, err := filter(req)
	if err != nil || len(cycle.Feasible()) > 0 {
		return cycle, err
	}
	req.freeOnly = false
	return filter(req)
}

// placeFreeRoomFirst returns a plan that borrows as little as it can. If that has no placement either, victims are sought on it.
func (e *Engine) placeFreeRoomFirst(snapshot *fleet.Snapshot, req Request) (*Plan, error) {
	req.freeOnly = true
	free, err := e.placeOnce(snapshot, req)
	if err != nil || free.places() || free.overQuota {
		return free, err
	}
	req.freeOnly = false
	plan, err := e.placeOnce(snapshot, req)
	if err != nil || !plan.places() || req.Workload.Replicas <= 1 {
		return plan, err
	}
	freeRoom := func(c *policy.Candidate) int32 { return free.cycle.Candidate(c.Target.Name()).Room.Total() }
	plan.placement = placeOnLeast(plan.cycle, freeRoom, func(a, b *policy.Candidate) int { return cmp.Compare(b.Room.Total(), a.Room.Total()) })
	return plan, nil
}

// placeOnLeast places a scored cycle's workload on each candidate's preferred room, and on as little of
// the rest as will do. It takes the rest of one candidate after another, in the given order.
func placeOnLeast(cycle *policy.Cycle, preferred func(*policy.Candidate) int32, order func(a, b *policy.Candidate) int) policy.Placement {
	candidates, rest := slices.Clone(cycle.Feasible()), 0
	slices.SortStableFunc(candidates, order)
	first, most := make([]int32, len(candidates)), make([]int32, len(candidates))
	for i, c := range candidates {
		most[i] = min(c.Room.Total(), max(cycle.Workload.Replicas, c.Room.Has))
		first[i] = min(most[i], preferred(c))
		rest += int(most[i] - first[i])
	}
	placeWith := func(extra int) policy.Placement {
		rooms := make(map[*policy.Candidate]fleet.Room, len(candidates))
		for i, c := range candidates {
			taken := min(extra, int(most[i]-first[i]))
			rooms[c], extra = limitedTo(c.Room, first[i]+int32(taken)), extra-taken
		}
		return cycle.PlaceWith(rooms)
	}
	if least := sort.Search(rest+1, func(extra int) bool { return placeWith(extra).Refusal == "" }); least <= rest {
		return placeWith(least)
	}
	return cycle.PlaceWith(nil)
}

// limitedTo returns a room with no more than some replicas. Headroom is the first to go.
func limitedTo(room fleet.Room, replicas int32) fleet.Room {
	excess := max(0, room.Capacity-replicas)
	room.Capacity, room.Headroom = room.Capacity-excess, max(0, room.Headroom-excess)
	return room
}

// recallFor returns what a claimant may take back, or nil.
func recallFor(ask *fleet.Ask) *policy.Recall {
	targets := ask.LentSlots()
	if len(targets) == 0 {
		return nil
	}
	return recallOf(ask.Claimed(), targets)
}

func recallOf(lender *fleet.Reservation, targets []string) *policy.Recall {
	recall := &policy.Recall{Targets: targets, Priority: lender.Workload.Priority}
	if !lender.StartsAt.IsZero() {
		recall.BookedAt = lender.CreatedAt
	}
	return recall
}

// MayRecall reports whether a workload claims slots that other work may sit in. It then has victims whatever its preemptionPolicy.
func MayRecall(snapshot *fleet.Snapshot, w *fleet.Workload) bool {
	return w.Claim != "" && len(snapshot.Ask(w, false).LentSlots()) > 0
}

func isOnLoan(a fleet.Assignment) bool { return a.OnLoan }

// onlyWaitsToBorrow reports whether a plan evicts nobody, and makes the workload a borrower. It gets no
// nomination for that: the room's owner may be waiting for the same pods, and would only cancel it.
func (p *Plan) onlyWaitsToBorrow() bool {
	hasVictims := slices.ContainsFunc(p.proposal.Victims, func(v fleet.Victim) bool { return v.Fate != fleet.Leaving })
	if hasVictims || !p.cycle.Snapshot.HasPromises() || p.request.Eviction.Required != nil || p.cycle.Eviction.Recall != nil {
		return false
	}
	nomination := p.cycle.Ask.Nominate(p.proposal.Assignments, p.proposal.Victims, p.cycle.Now, p.request.expiry(p.cycle.Now))
	return slices.ContainsFunc(nomination.Assignments, isOnLoan)
}

// withLoansOf returns a copy of a placement that says where its reservation is a borrower.
func withLoansOf(r *fleet.Reservation, placement []fleet.Assignment) []fleet.Assignment {
	if !slices.ContainsFunc(r.Assignments, isOnLoan) {
		return placement
	}
	marked := slices.Clone(placement)
	for i, a := range marked {
		marked[i].OnLoan = r.On(a.Target).OnLoan
	}
	return marked
}

// endWrite ends the hold of a write. A borrower keeps a record that costs nothing, wherever it runs.
func (e *Engine) endWrite(ctx context.Context, tx *reservation.Tx, hold *fleet.Reservation, cause string, hasLanded bool) {
	e.end(ctx, tx, hold, cause)
	if !slices.ContainsFunc(hold.Assignments, isOnLoan) {
		return
	}
	record := hold.Clone()
	record.Write, record.ExpiresAt, record.Assignments = nil, time.Time{}, nil
	for _, a := range hold.Assignments {
		t := tx.Records().Target(a.Target)
		if t == nil {
			continue
		}
		if runs, _ := t.Sees(hold); runs || hasLanded {
			a.Landed, a.Base = true, nil
			record.Assignments = append(record.Assignments, a)
		}
	}
	if !slices.ContainsFunc(record.Assignments, isOnLoan) {
		return
	}
	tx.Put(record)
	if announcer, announces := e.source.(LoanAnnouncer); announces {
		message := DescribeLoan(tx.Records().Snapshot, record)
		tx.OnCommit(func() { announcer.AnnounceLoan(record.Workload.ID, message) })
	}
}

// DescribeLoan tells a borrower whose room it is in.
func DescribeLoan(snapshot *fleet.Snapshot, borrower *fleet.Reservation) string {
	var owners []string
	for _, a := range borrower.Assignments {
		t := snapshot.Target(a.Target)
		if !a.OnLoan || t == nil {
			continue
		}
		for r := range t.Reservations() {
			if r.Lend && r.State != fleet.Nominated {
				owners = append(owners, fmt.Sprintf("reservation %s/%s", r.Workload.Namespace, r.Workload.Name))
			}
		}
		if calendar := t.Calendar(); len(calendar) > 0 {
			owners = append(owners, DescribeFuture(calendar[0]))
		}
	}
	slices.Sort(owners)
	return "Borrows room that is promised to " + abridge(slices.Compact(owners), ", ") + ". It is evicted when that room is needed"
}

// DescribeFuture names a booking or a gathering, with its start.
func DescribeFuture(r *fleet.Reservation) string {
	name, start := r.Workload.Namespace+"/"+r.Workload.Name, r.StartsAt.UTC().Format(time.RFC3339)
	switch {
	case r.State == fleet.Booked:
		return fmt.Sprintf("reservation %s (from %s)", name, start)
	case r.StartsAt.IsZero():
		return name + ", which waits for all of it to come free"
	}
	return fmt.Sprintf("%s, which is expected to start at %s", name, start)
}

// hasLoanThatIsOver reports whether a workload is marked as a borrower where nobody can want the room back any more.
func hasLoanThatIsOver(snapshot *fleet.Snapshot, r *fleet.Reservation) bool {
	return r.Write == nil && r.State != fleet.Nominated && slices.ContainsFunc(r.Assignments, func(a fleet.Assignment) bool { return isLoanOver(snapshot, a) })
}

func isLoanOver(snapshot *fleet.Snapshot, a fleet.Assignment) bool {
	if !a.OnLoan {
		return false
	}
	t := snapshot.Target(a.Target)
	return t != nil && !t.HasPromises() && !slices.ContainsFunc(t.Slots(), func(use fleet.SlotUse) bool { return use.Short > 0 })
}

// endLoans makes borrowers ordinary workloads where their loans are over.
func (e *Engine) endLoans(ctx context.Context, borrowers []*fleet.Reservation) error {
	return inChunks(ctx, e, borrowers, func(tx *reservation.Tx, seen *fleet.Reservation) {
		view := tx.View()
		if view.Reservation(seen.Workload.ID) != seen {
			return
		}
		r := seen.Clone()
		for i, a := range r.Assignments {
			r.Assignments[i].OnLoan = a.OnLoan && !isLoanOver(view.Snapshot, a)
		}
		if e.source != nil && r.Landed() && r.Terms == nil && !slices.ContainsFunc(r.Assignments, isOnLoan) {
			tx.Delete(seen) // It was kept only for the loan.
		} else {
			tx.Put(r)
		}
	})
}
