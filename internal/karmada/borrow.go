package karmada

import (
	"context"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/events"
)

const reasonBorrowing = "Borrowing"

// requestFor asks for a binding, with a copy of its workload. One that [Source.CanEvict] would spare does not
// borrow. What the binding itself says against an eviction is in its protection already.
func (s *Source) requestFor(b *binding) engine.Request {
	w := *b.workload
	_, evictionDenied := s.evictionDenied.Get(b.id())
	w.NeverBorrows = evictionDenied || !s.schedulers.couldComeBack(b)
	return engine.Request{Workload: &w, Profile: engine.KarmadaProfile}
}

// mayBorrowNeedlessly reports whether a proposal fits only as a borrower, and the binding could go elsewhere.
// The scheduler cannot tell lent room from free room, so berth's own placement is then the better one.
func (h *Webhook) mayBorrowNeedlessly(ctx context.Context, w *write) bool {
	rules := &w.new.workload.Placement
	wantsEveryCluster := rules.Division() == fleet.Duplicated && len(rules.SpreadConstraints) == 0
	if wantsEveryCluster || !h.engine.Latest().HasPromises() {
		return false
	}
	unwilling := *w.new.workload
	unwilling.NeverBorrows = true
	return isRefusal(h.admit(ctx, &write{old: w.old, new: &binding{w.new.Binding, &unwilling}}, true))
}

// announceStoredLoan tells a borrower as soon as its placement is stored. The engine does so
// only when the hold ends, and the binding can be evicted long before that.
func (s *Source) announceStoredLoan(snapshot *fleet.Snapshot, hold *fleet.Reservation, stored engine.SettledWrite) {
	if hold == nil || hold.Write.Attempts == 0 {
		return
	}
	borrows := func(a fleet.Assignment) bool {
		return a.OnLoan && replicasOn(stored.Assignments, a.Target) >= a.Replicas
	}
	if slices.ContainsFunc(hold.Assignments, borrows) {
		s.AnnounceLoan(hold.Workload.ID, engine.DescribeLoan(snapshot, hold))
	}
}

// AnnounceLoan implements [engine.LoanAnnouncer].
func (s *Source) AnnounceLoan(borrower fleet.ID, message string) {
	s.warnings.Add(events.New(events.BindingAPI, borrower, s.engine.Now(), reasonBorrowing, reasonBorrowing, message))
}
