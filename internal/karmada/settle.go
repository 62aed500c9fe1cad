package karmada

import (
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// memberCheckEvery is how soon a lost member is noticed.
const memberCheckEvery = 500 * time.Millisecond

// Settle implements [engine.Source]. It publishes the reports before it returns the
// settled writes, so that a hold ends only once this replica's reports count its pods.
func (s *Source) Settle(view *reservation.View, now time.Time) (writes []engine.SettledWrite, next time.Time) {
	listed, next := s.listed() == nil && s.selectorsApplied.Load(), now.Add(memberCheckEvery)
	if listed { // The bindings say which kinds to wait for.
		listed = s.origins.listedOrGivenUp(now)
	}
	w := s.watched
	w.mu.Lock()
	defer w.mu.Unlock()

	holds := s.holdsIn(view)
	for id, clusters := range w.unsettled {
		for cluster := range clusters {
			usage := w.usage[cluster][id]
			learnt := usage.takeInHold(holds[id], cluster, now, s.caughtUp(view, cluster))
			aged, due := usage.takeInTime(now, w.holdTTL)
			next = waiting.Earliest(next, due)
			if learnt || aged {
				w.dirty.Insert(cluster)
			}
			w.track(id, cluster)
		}
	}
	membersListed := s.checkMembers(now)
	s.publish(view)
	if !listed || !membersListed {
		return nil, next
	}

	for id, clusters := range w.unsettled {
		// A replica that lags would put back the hold that another has just ended, again and again.
		lags := slices.ContainsFunc(clusters.UnsortedList(), func(cluster string) bool { return !s.caughtUp(view, cluster) })
		// A borrower's landed record pays for nothing, so its pods need a hold as if it had none.
		record := view.Reservation(id)
		if _, held := holds[id]; !held && !lags && (record == nil || record.Landed()) {
			holds[id] = nil
		}
	}
	for id, hold := range holds {
		write, differs := s.settledWriteOf(id, hold, now)
		if !differs {
			continue
		}
		if hold == nil {
			write.Replaces = view.Reservation(id)
		}
		s.announceStoredLoan(view.Snapshot, hold, write)
		writes = append(writes, write)
	}
	if len(writes) == 0 && !s.settled.Load() {
		s.settled.Store(true)
		s.engine.Notify()
	}
	return writes, next
}

func (s *Source) holdsIn(view *reservation.View) map[fleet.ID]*fleet.Reservation {
	holds := map[fleet.ID]*fleet.Reservation{}
	for r := range view.Reservations(fleet.ID{}) {
		if r.Write != nil && s.Owns(r.Workload.Kind) {
			holds[r.Workload.ID] = r
		}
	}
	return holds
}

// caughtUp reports whether this replica has seen whatever made another include pods on a cluster.
func (s *Source) caughtUp(view *reservation.View, cluster string) bool {
	m := s.members[cluster]
	return !view.Behind(clusterWatch) && (m == nil || !m.up.Load() || !view.Behind(m.watch))
}

// takeInHold takes from the ledger what other replicas, or an operator's unreserve, have decided.
func (u *bindingUsage) takeInHold(hold *fleet.Reservation, cluster string, now time.Time, caughtUp bool) (changed bool) {
	a := hold.On(cluster)
	switch {
	case !caughtUp:
		return false
	case a == nil:
		changed = u.include(u.held)
		u.held = nil
		return changed
	case hold.Write.Attempts > 0:
		return false
	}
	u.held = hold.Workload.Shares(a.Replicas)
	if hold.Expired(now) && !u.keptFromStarting() {
		return u.include(u.held)
	}
	return u.include(a.Base)
}

// publish hands the outdated reports to the engine, and then says how far they have read.
func (s *Source) publish(view *reservation.View) {
	w := s.watched
	reports := make(map[string]*fleet.Report, len(w.dirty))
	for cluster := range w.dirty {
		switch m := s.members[cluster]; {
		case w.summaries[cluster] == nil:
			reports[cluster] = nil
		case m != nil && m.up.Load():
			reports[cluster] = w.byNodes(cluster, m)
		case m != nil:
			reports[cluster] = w.bySummaryOfLostMember(cluster, m)
		default:
			reports[cluster] = w.bySummary(cluster)
		}
	}
	clear(w.dirty)
	if len(reports) > 0 || view.Observed(clusterWatch) != w.read[clusterWatch] {
		s.engine.Observe(reservation.Observation{Reports: reports, Watch: clusterWatch, ResourceVersion: w.read[clusterWatch]})
	}
	for _, m := range s.members {
		if view.Observed(m.watch) != m.read {
			s.engine.Observe(reservation.Observation{Watch: m.watch, ResourceVersion: m.read})
		}
	}
}

// settledWriteOf returns the hold that a binding's stored placement needs, if that is not the one that it has.
func (s *Source) settledWriteOf(id fleet.ID, hold *fleet.Reservation, now time.Time) (write engine.SettledWrite, differs bool) {
	w, b := s.watched, s.watched.bindings[id]
	write = engine.SettledWrite{ID: id, Replaces: hold, Cause: "landed"}
	if hold != nil && !writeIsOver(hold, b, w.read[id.Kind], now) {
		return write, false
	}
	if b == nil {
		write.Cause = "the binding is gone"
		return write, hold != nil
	}

	mustRewrite := false
	for _, a := range w.basesOf(b) {
		usage := w.usage[a.Target][id]
		if usage == nil || len(usage.wanted) == 0 { // it has finished there
			continue
		}
		if !usage.wanted.covers(usage.placed) { // some of its pods have finished
			a.Replicas = int32(min(int64(a.Replicas), usage.wanted.pods()))
		}
		write.Assignments = append(write.Assignments, a)
		mustRewrite = mustRewrite || usage.outlasts(hold, a.Target, now, w.holdTTL)
		if usage.pending() {
			write.Workload = s.workloadToHold(b, hold)
			if expiry := usage.since.Add(w.holdTTL).UTC(); expiry.After(write.ExpiresAt) {
				write.ExpiresAt = expiry
			}
		}
	}
	write.Watermarks = map[string]uint64{}
	for _, a := range write.Assignments {
		// A listing's own version would not do: while the Clusters are idle, no other replica's watch gets that far.
		write.Watermarks[clusterWatch] = max(write.Watermarks[clusterWatch], w.versions[a.Target])
		if m := s.members[a.Target]; m != nil && m.up.Load() {
			write.Watermarks[m.watch] = m.newest
		}
	}
	switch {
	case hold == nil:
		return write, write.Workload != nil
	case write.Workload == nil:
		if len(added(b.placed(), hold.Assignments)) > 0 {
			write.Cause = "the placement was not stored, or was withdrawn"
		}
		return write, true
	}
	return write, hold.Write.Attempts > 0 || mustRewrite || !holdsExactly(hold, write)
}

// workloadToHold returns a binding's workload, with the settings that its hold is to have.
//
// An edit of a Deployment's settings leaves its binding's version as it was, so no version says which replica
// has the newer ones. If each put its own in the hold, two that differ would rewrite it without end. So only the
// elected one rewrites a hold for its settings alone, and none does while its watches do not show them.
func (s *Source) workloadToHold(b *binding, hold *fleet.Reservation) *fleet.Workload {
	if hold == nil {
		return b.workload
	}
	sameVersion := hold.Write.ResourceVersion == b.workload.Version
	if s.settingsKnown(b.id()) && (!sameVersion || s.leading.Load()) {
		return b.workload
	}
	kept := *b.workload
	kept.Claim, kept.Protection, kept.Runtime = hold.Workload.Claim, hold.Workload.Protection, hold.Workload.Runtime
	return &kept
}

// outlasts reports whether a hold falls short of pods that are kept from starting: it will soon
// expire, or it counts on a summary that had them before they were suspended.
func (u *bindingUsage) outlasts(hold *fleet.Reservation, cluster string, now time.Time, ttl time.Duration) bool {
	held := hold.On(cluster)
	if held == nil || !u.pending() || !u.keptFromStarting() {
		return false
	}
	expiresSoon := !hold.ExpiresAt.After(now.Add(ttl/2)) && u.since.Add(ttl).After(hold.ExpiresAt)
	return expiresSoon || u.status.suspended && shares(held.Base).pods() > 0
}

// writeIsOver reports whether the watch has shown how a hold's write ended, and is not older than the hold.
func writeIsOver(hold *fleet.Reservation, b *binding, read uint64, now time.Time) bool {
	write := hold.Write
	switch {
	case b != nil && write.Attempts > 0:
		return b.workload.Version > write.ResourceVersion
	case b != nil:
		return b.workload.Version >= write.ResourceVersion
	case write.ResourceVersion == 0: // a creation cannot be fenced, so its hold outlasts the API server's time limit
		return hold.Expired(now)
	}
	return read >= write.ResourceVersion
}

func holdsExactly(hold *fleet.Reservation, write engine.SettledWrite) bool {
	return len(hold.Assignments) == len(write.Assignments) && hold.Workload.Fingerprint() == write.Workload.Fingerprint() &&
		!slices.ContainsFunc(write.Assignments, func(wanted fleet.Assignment) bool {
			held := hold.On(wanted.Target)
			return held == nil || held.Replicas != wanted.Replicas || !shares(held.Base).covers(wanted.Base)
		})
}
