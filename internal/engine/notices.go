package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/reservation"
)

// maxNamedTargets bounds the targets in a message.
const maxNamedTargets = 5

// Notice tells the owner of an advance reservation what has happened to it.
type Notice struct {
	Reason, Message string
	Warning         bool
	// Lasts says that it describes a state, and not a change. The same words are then one notice.
	Lasts bool
	// StatusOnly says that the reservation's status is out of date, and that no Event is to be recorded.
	StatusOnly bool
}

// tell gives a notice once the transaction is stored.
func (e *Engine) tell(tx *reservation.Tx, r *fleet.Reservation, notice Notice) {
	tx.OnCommit(func() { e.tellNow(r, notice) })
}

// tellNow says nothing about a gang's slots, whose pods have Events of their own.
func (e *Engine) tellNow(r *fleet.Reservation, notice Notice) {
	if !r.Advance || r.Workload.Kind == fleet.KindGang {
		return
	}
	e.log.Info("slots changed", zap.Stringer("reservation", r.Workload.ID), zap.String("reason", notice.Reason), zap.String("message", notice.Message))
	if e.controller != nil {
		e.controller.Tell(r, notice)
	}
}

// tellBookingStatus passes on what a look at a booking has found, as far as it differs from what the last look found.
func (e *Engine) tellBookingStatus(r *fleet.Reservation, was, is BookingStatus) {
	if len(is.Stranded) > 0 && !slices.Equal(was.Stranded, is.Stranded) {
		e.tellNow(r, Notice{Reason: "SlotsStranded", Message: DescribeStranded(is.Stranded) + ". Each moves as soon as there is room", Warning: true, Lasts: true})
	}
	// The booking's record stays the same when its node is cordoned, so nothing else tells the controller of that.
	isFirstLook := was.Size == 0
	if e.controller != nil && r.Object != nil && (isFirstLook || DescribeBooking(was) != DescribeBooking(is)) {
		e.controller.Tell(r, Notice{StatusOnly: true})
	}
}

func grantNotice(r *fleet.Reservation) Notice {
	until := "until it is released"
	if !r.ExpiresAt.IsZero() {
		until = "until " + r.ExpiresAt.UTC().Format(time.RFC3339)
	}
	return Notice{Reason: "Granted", Message: fmt.Sprintf("Holds %s, %s", describeSlots(r.Assignments), until)}
}

// startNotice is for a booking that has just started. It starts whether or not its slots can be used, and the notice must not hide that.
func (e *Engine) startNotice(snapshot *fleet.Snapshot, started *fleet.Reservation) Notice {
	r := snapshot.Reservation(started.Workload.ID)
	if !keepsItselfWhole(r) {
		return grantNotice(started)
	}
	notice := grantNotice(r)
	if status := e.SlotStatus(snapshot, r); status.Usable() < status.Size {
		notice.Warning = true
		notice.Message = fmt.Sprintf("Has started with only %d of %s usable, and waits for room for the rest", status.Usable(), countSlots(status.Size))
	}
	return notice
}

func preemptionNotice(nomination *fleet.Reservation) Notice {
	names := make([]string, len(nomination.Victims))
	for i, v := range nomination.Victims {
		names[i] = v.String()
	}
	return Notice{Reason: "Preempting", Message: fmt.Sprintf("Will hold %s once these have left: %s", describeSlots(nomination.Assignments), abridge(names, ", "))}
}

// releaseNotice is for a reservation or a nomination that has ended, or of which only rest is left.
func releaseNotice(r, rest *fleet.Reservation, cause string) Notice {
	switch {
	case r.State == fleet.Nominated:
		return Notice{Reason: "NominationEnded", Warning: true, Message: "No longer waits for its victims: " + cause}
	case rest != nil:
		return Notice{Reason: "Released", Message: "Released " + describeSlots(surplus(r, rest))}
	}
	return Notice{Reason: "Ended", Message: "Ended, and holds no room: " + cause}
}

// moveNotice is for a reservation whose slots berth has moved, or found room for.
func moveNotice(before, after *fleet.Reservation, why string) Notice {
	left, arrived := surplus(before, after), surplus(after, before)
	switch {
	case len(arrived) == 0:
		return Notice{Reason: "SlotsRestored", Message: "Got back room that its slots had lost"}
	case len(left) == 0:
		return Notice{Reason: "SlotsRestored", Message: "Got back " + describeSlots(arrived)}
	}
	return Notice{Reason: "SlotsMoved", Message: fmt.Sprintf("Moved %s to %s, %s", describeSlots(left), describeSlots(arrived), why)}
}

// whyBookingMoved says what was wrong on the targets that a booking has left, by its status before the move.
func whyBookingMoved(before BookingStatus, left []fleet.Assignment) string {
	targets := targetsOf(left)
	stranded := slices.DeleteFunc(slices.Clone(before.Stranded), func(s Stranded) bool { return !slices.Contains(targets, s.Target) })
	obstacles := slices.DeleteFunc(slices.Clone(before.InTheWay), func(o Obstacle) bool { return !slices.Contains(targets, o.Target) })
	var causes []string
	if len(stranded) > 0 {
		causes = append(causes, DescribeStranded(stranded))
	}
	if len(obstacles) > 0 {
		causes = append(causes, "work with no declared end before the start is in the way: "+describeObstacles(obstacles))
	}
	if len(causes) == 0 {
		return "so that more of its slots can be used at the start"
	}
	return "since " + strings.Join(causes, "; and ")
}

// surplus returns the replicas that a has on each target beyond those of b.
func surplus(a, b *fleet.Reservation) (more []fleet.Assignment) {
	for _, own := range a.Assignments {
		if other := b.On(own.Target); other != nil {
			own.Replicas -= other.Replicas
		}
		if own.Replicas > 0 {
			more = append(more, own)
		}
	}
	return more
}

// describeSlots gives a text such as "2 slots on n1, 1 slot on n2".
func describeSlots(assignments []fleet.Assignment) string {
	parts := make([]string, len(assignments))
	for i, a := range assignments {
		parts[i] = countSlots(a.Replicas) + " on " + a.Target
	}
	return abridge(parts, ", ")
}

// DescribeStranded gives a text such as "2 slots on n1 cannot be used: it no longer exists".
func DescribeStranded(stranded []Stranded) string {
	parts := make([]string, len(stranded))
	for i, s := range stranded {
		parts[i] = fmt.Sprintf("%s on %s cannot be used: %s", countSlots(s.Slots), s.Target, s.Cause)
	}
	return abridge(parts, "; ")
}

func countSlots(n int32) string {
	if n == 1 {
		return "1 slot"
	}
	return fmt.Sprint(n, " slots")
}

func abridge(parts []string, separator string) string {
	if more := len(parts) - maxNamedTargets; more > 0 {
		parts = append(parts[:maxNamedTargets], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, separator)
}
