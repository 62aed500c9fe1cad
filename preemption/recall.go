package preemption

import (
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// A recall is the same search with other victims: the borrowers in the workload's own room, up to and
// including the lender's priority. Its victims are as few as those of any other preemption.

// recall returns the fewest borrowers whose eviction gives a workload its room back, or a refusal.
func (p plugin) recall(c *policy.Cycle) (*policy.Proposal, error) {
	// A borrower was told that it can be evicted at any time, so the server's minimum runtime does not cover it.
	p.MinRuntime = 0
	proposal, err := p.propose(c, searchMode{recall: c.Eviction.Recall})
	if err != nil || proposal.Stands {
		return proposal, err
	}
	for i := range proposal.Victims {
		proposal.Victims[i].Recalled = proposal.Victims[i].Fate == fleet.Evict
	}
	return proposal, nil
}

// outranks reports whether the workload may evict some priority.
func (s *search) outranks(priority int32) bool {
	if s.recall != nil {
		return priority <= s.recall.Priority
	}
	return priority < s.cycle.Workload.Priority
}

// isRecalled reports whether a tenant is a borrower in the room that is being taken back.
func (s *search) isRecalled(m *locatedTenant) bool {
	_, inOwnRoom := slices.BinarySearch(s.recall.Targets, m.target.Name())
	hasOverrun := !s.recall.BookedAt.IsZero() && m.HasOverrunInRoomBookedAt(s.recall.BookedAt, s.cycle.Now) && m.fate == fleet.Evict
	// Two claimants that wait for the same borrowers must not take turns at cancelling each other.
	w := s.cycle.Workload
	isFellowNominee := m.fate == fleet.CancelNomination && m.Claim != "" && m.Claim == w.Claim && m.Namespace == w.Namespace
	isTooSlow := !s.recall.By.IsZero() && s.cycle.Now.Add(time.Duration(m.GraceSeconds)*time.Second).After(s.recall.By)
	return inOwnRoom && (m.Borrows || hasOverrun) && !isFellowNominee && !isTooSlow
}

// mayEvict reports whether a group can be a victim. A gang that has one borrower goes with it.
func (s *search) mayEvict(g *evictionGroup) bool {
	if s.recall != nil && !slices.ContainsFunc(g.members, s.isRecalled) {
		return false
	}
	return !s.neededByFilter[g.key] && !slices.ContainsFunc(g.members, s.protected)
}

// pairBorrowersWithSlots is for a workload that cannot use a lender's slots. To it a borrower there is like a claimant:
// it frees nothing by leaving, and is a victim together with the room that it has in the slots.
func (s *search) pairBorrowersWithSlots(t *fleet.Target, members []locatedTenant) {
	for _, loan := range t.Loans() {
		if s.recall != nil || s.cycle.Ask.MayBorrowFrom(loan.Lender) {
			continue
		}
		lender := &loan.Lender.Workload
		for i := range members {
			switch m := &members[i]; {
			case m.ID == loan.Borrower && m.Borrows && m.inSlotsOf == nil:
				m.inSlotsOf, m.Priority, m.NeverEvict = loan.Lender, max(m.Priority, lender.Priority), lender.NeverEvict && !s.overridesOptOuts
			case m.Reservation == loan.Lender && m.hasIndependentSlots():
				m.Stakes = withoutRoom(m.Stakes, loan.Room)
			}
		}
	}
}

// withoutRoom takes some room out of stakes. A pod that loses a part becomes a stake of its own.
func withoutRoom(stakes []fleet.Stake, room fleet.Resources) (rest []fleet.Stake) {
	for _, stake := range stakes {
		for ; stake.Count > 0 && !stake.Cost.Sub(room).Equal(stake.Cost); stake.Count-- {
			part := stake
			part.Count, part.Cost, room = 1, stake.Cost.Sub(room), room.Sub(stake.Cost)
			if !part.Cost.Equal(fleet.Resources{}) {
				rest = append(rest, part)
			}
		}
		if stake.Count > 0 {
			rest = append(rest, stake)
		}
	}
	return rest
}
