package engine

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
)

// followBookings reports whether the changes since the last pass can make a start, a recall or a regular look due sooner. Most
// cannot, such as a pod that comes or goes, and a walk over ten thousand bookings for each of them would take a third of a core.
func (u *bookingUpkeep) followBookings(snapshot *fleet.Snapshot) (matter bool) {
	earlier := u.seen
	if earlier == nil {
		return true
	}
	for _, t := range snapshot.ChangedSince(earlier) {
		was := earlier.Target(t.Name())
		if !slices.Equal(bookingsOn(was), bookingsOn(t)) {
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

// followNodes fills the queues for each target that has come or gone, or whose capacity, labels or taints have changed.
// The bookings on that target get an early look. Unless it has gone, it may now suit any booking that searches for a better one.
func (u *bookingUpkeep) followNodes(snapshot *fleet.Snapshot, now time.Time) {
	earlier := u.seen
	if earlier == nil {
		return
	}
	for _, was := range earlier.ChangedSince(snapshot) {
		if snapshot.Target(was.Name()) == nil {
			u.queueEarlyLooks(was, minBookingRest, now)
		}
	}
	mayOfferRoom := false
	for _, t := range snapshot.ChangedSince(earlier) {
		was := earlier.Target(t.Name())
		if was != nil && hasSameNodes(was, t) {
			continue
		}
		// In a whole cluster some node may change every second, and each change concerns all of its bookings.
		rest := minBookingRest
		if t.SpansNodes() {
			rest = clusterBookingRest
		}
		u.queueEarlyLooks(t, rest, now)
		mayOfferRoom = true
	}
	if mayOfferRoom {
		u.searches.wakeAll(now)
	}
}

// queueEarlyLooks queues the bookings on a target, each for when it has had some rest since its last look.
func (u *bookingUpkeep) queueEarlyLooks(t *fleet.Target, rest time.Duration, now time.Time) {
	for _, r := range bookingsOn(t) {
		u.earlyLooks.add(r, latest(now, u.looks[r.Workload.ID].lastAt.Add(rest)), 0)
	}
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

// bookingsOn returns none for a target that does not exist.
func bookingsOn(t *fleet.Target) []*fleet.Reservation {
	if t == nil {
		return nil
	}
	return slices.DeleteFunc(t.Calendar(), func(r *fleet.Reservation) bool { return r.State != fleet.Booked })
}
