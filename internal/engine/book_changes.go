package engine

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
)

// followChanges reports whether the changes since the last pass can make any booking due sooner. Most cannot, such
// as a pod that comes or goes, and a walk over ten thousand bookings for each of them would take a third of a core.
func (u *bookingUpkeep) followChanges(snapshot *fleet.Snapshot) (matter bool) {
	earlier := u.seen
	u.seen = snapshot
	if earlier == nil {
		return true
	}
	hurried := u.hurryLooks(earlier, snapshot)
	if hurried || len(earlier.Targets()) != len(snapshot.Targets()) {
		return true
	}
	for _, t := range snapshot.ChangedSince(earlier) {
		was := earlier.Target(t.Name())
		if was == nil || !slices.Equal(bookingsOn(was), bookingsOn(t)) {
			return true
		}
		known, isBooked := u.graces[was]
		if !isBooked {
			continue
		}
		graces := u.gracesOn(t)
		if slices.ContainsFunc(graces, func(g grace) bool { return !slices.Contains(known, g) }) {
			return true
		}
		delete(u.graces, was)
		u.graces[t] = graces
	}
	return false
}

// hurryLooks brings the next look forward for the bookings on a target that has come or gone, or whose
// capacity, labels or taints have changed. It reports whether there were any.
func (u *bookingUpkeep) hurryLooks(earlier, snapshot *fleet.Snapshot) (hurried bool) {
	for _, t := range append(earlier.ChangedSince(snapshot), snapshot.ChangedSince(earlier)...) {
		bookings := bookingsOn(t)
		was, is := earlier.Target(t.Name()), snapshot.Target(t.Name())
		if len(bookings) == 0 || was != nil && is != nil && hasSameNodes(was, is) {
			continue
		}
		// In a whole cluster some node may change every second, and each change concerns all of its bookings.
		rest := minBookingRest
		if is != nil && is.SpansNodes() {
			rest = shortBookingRest
		}
		for _, r := range bookings {
			look := u.looks[r.Workload.ID]
			if due := look.lastAt.Add(rest); due.Before(look.againAt) {
				look.againAt, hurried = due, true
				u.looks[r.Workload.ID] = look
			}
		}
	}
	return hurried
}

// hasSameNodes reports whether two versions of a target have the same capacity, labels and taints, in all and on each node.
func hasSameNodes(was, is *fleet.Target) bool {
	a, b := was.Report(), is.Report()
	sameNode := func(a, b fleet.Node) bool {
		return a.Allocatable.Equal(b.Allocatable) && maps.Equal(a.Labels, b.Labels) && sameTaints(a.Taints, b.Taints)
	}
	return a == b || a.Deleting == b.Deleting && was.Allocatable().Equal(is.Allocatable()) &&
		maps.Equal(a.Labels, b.Labels) && sameTaints(a.Taints, b.Taints) && maps.EqualFunc(nodesByName(a), nodesByName(b), sameNode)
}

func nodesByName(report *fleet.Report) map[string]fleet.Node {
	nodes := make(map[string]fleet.Node, len(report.Nodes))
	for _, n := range report.Nodes {
		nodes[n.Name] = n
	}
	return nodes
}

func sameTaints(a, b []corev1.Taint) bool {
	return slices.EqualFunc(a, b, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value })
}

func bookingsOn(t *fleet.Target) []*fleet.Reservation {
	return slices.DeleteFunc(t.Calendar(), func(r *fleet.Reservation) bool { return r.State != fleet.Booked })
}
