package fleet

import (
	"slices"
)

// Ask measures one workload against one snapshot: what it holds, where it runs, and how much more of
// it would fit. Its fields are looked up once, for all the targets.
type Ask struct {
	snapshot *Snapshot
	// proposed is the reservation that the workload would get, without assignments.
	proposed Reservation
	spec     *replicaSpec
	// standing is its granted reservation, and claimed the advance reservation that it claims.
	standing   compiledReservation
	claimed    compiledReservation
	nomination *Reservation
	// future is its own booking, and the room that is gathered for it.
	future []*Reservation
	// borrowing is zero unless promised room counts. See [Ask.Borrowing].
	borrowing borrowing
	marks     []Mark
	assigned  []Assignment
	// trustAssigned is set if the workload has no reservation and no report names it, so that only
	// [Workload.Assigned] says where it is.
	trustAssigned bool
	// isNew is set if it has no reservation, nomination, mark, claim or assigned replicas, and is no
	// advance reservation.
	isNew    bool
	nameHash uint64
}

// Ask prepares to measure a workload. With advance, its replicas are slots for others.
func (s *Snapshot) Ask(w *Workload, advance bool) *Ask {
	a := &Ask{
		snapshot:   s,
		proposed:   Reservation{Workload: *w, State: Held, Advance: advance},
		spec:       specOf(w),
		standing:   compileReservation(s.Reservation(w.ID)),
		nomination: s.Nomination(w.ID),
		marks:      s.MarksOn(w.ID),
		assigned:   byTarget(w.Assigned),
	}
	a.proposed.Workload.Assigned, a.nameHash = nil, hashOf(w.Name)
	a.future, a.standing = s.ownFuture(w.ID, a.standing.reservation), a.standing.unlessFuture()
	a.isNew = a.standing.reservation == nil && a.future == nil && a.nomination == nil && a.marks == nil && len(w.Assigned) == 0 && w.Claim == "" && !advance
	if standing := a.standing.reservation; standing != nil {
		a.proposed.Namesake, a.proposed.Lend = standing.Namesake, standing.Lend
		if w.UID == "" {
			a.proposed.Workload.UID = standing.Workload.UID
		}
	} else {
		a.proposed.Namesake = a.future == nil && s.Reservation(ID{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}) != nil
		a.trustAssigned = len(w.Assigned) > 0 && !slices.ContainsFunc(s.targets, a.runsOn)
	}
	if w.Claim != "" && !advance {
		a.claimed = compileReservation(s.Advance(w.Namespace, w.Claim)).unlessFuture()
	}
	return a
}

// Standing returns the workload's reservation, or nil.
func (a *Ask) Standing() *Reservation { return a.standing.reservation }

// Nomination returns the workload's nomination, or nil.
func (a *Ask) Nomination() *Reservation { return a.nomination }

// Fresh reports whether a reschedule was asked for since the workload was last placed.
func (a *Ask) Fresh() bool {
	asked := a.proposed.Workload.Rescheduling
	if standing := a.standing.reservation; standing != nil {
		return asked.TriggeredAt.After(standing.Workload.Rescheduling.TriggeredAt) && asked.TriggeredAt.After(asked.LastScheduled)
	}
	return !asked.LastScheduled.IsZero() && asked.TriggeredAt.After(asked.LastScheduled)
}

// Term returns the name of the ordered affinity that the workload was last placed by.
func (a *Ask) Term() string {
	if standing := a.standing.reservation; standing != nil && standing.Workload.Term != "" {
		return standing.Workload.Term
	}
	return a.proposed.Workload.Term
}

// Claimed returns the advance reservation that the workload claims, or nil.
func (a *Ask) Claimed() *Reservation { return a.claimed.reservation }

// Cost returns what one replica takes, its pod slots included.
func (a *Ask) Cost() Resources { return a.spec.cost }

// Selects reports whether each component's selector and affinity match a node of the target.
func (a *Ask) Selects(t *Target) bool {
	return !a.spec.selectsNodes || a.spec.findsNodes(t.state.nodes, (*componentSpec).selects)
}

// Admitted reports whether each component also tolerates the taints of a node that it selects.
func (a *Ask) Admitted(t *Target) bool {
	return !a.spec.selectsNodes && !t.tainted && !t.hasUncounted || a.spec.findsNodes(t.state.nodes, (*componentSpec).admits)
}

// Current returns where the workload is: its reservation, else where it is seen running, else where
// the caller says. The result is sorted by target.
func (a *Ask) Current() []Assignment {
	var current []Assignment
	for _, t := range a.snapshot.targets {
		if replicas, present := a.currentOn(t); present {
			current = append(current, Assignment{Target: t.name, Replicas: replicas})
		}
	}
	return current
}

// runsOn reports whether the target's report names the workload.
func (a *Ask) runsOn(t *Target) bool {
	return t.runningNames.mayHave(a.nameHash) && slices.ContainsFunc(t.state.runningNamed(a.proposed.Workload.Name), a.proposed.owns)
}

// currentOn returns the workload's current replicas on a target. It can be present with none.
func (a *Ask) currentOn(t *Target) (replicas int32, present bool) {
	var stated *Assignment
	switch {
	case a.standing.reservation != nil:
		stated = a.standing.reservation.On(t.name)
		if stated != nil && stated.Landed {
			return a.runningReplicas(t)
		}
	case a.trustAssigned:
		stated = assignmentOn(a.assigned, t.name)
	default:
		return a.runningReplicas(t)
	}
	if stated == nil {
		return 0, false
	}
	return stated.Replicas, true
}

// runningReplicas returns how many whole replicas the report shows, and whether it shows any pod that
// is not terminating.
func (a *Ask) runningReplicas(t *Target) (replicas int32, present bool) {
	if !t.runningNames.mayHave(a.nameHash) {
		return 0, false
	}
	var count, perReplica int64
	for _, r := range t.state.runningNamed(a.proposed.Workload.Name) {
		if !a.proposed.owns(r) || r.Terminating {
			continue
		}
		present = true
		if t.state.onSelectedNode(r, a.spec) { // the others will be replaced
			count += int64(r.Replicas)
		}
	}
	if !present {
		return 0, false
	}
	for _, c := range a.spec.components {
		perReplica += c.count
	}
	return clampReplicas(count / max(1, perReplica)), true
}
