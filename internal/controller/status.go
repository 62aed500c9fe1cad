package controller

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/events"
	"github.com/berth/berth/reservation"
)

// The reasons of the Ready condition, besides the obstacles of [Controller.requestOf].
const (
	reasonGranted           = "Granted"
	reasonBooked            = "Booked"
	reasonExpired           = "Expired"
	reasonSlotsMissing      = "SlotsMissing"
	reasonQuotaExceeded     = "QuotaExceeded"
	reasonWaitingForRoom    = "WaitingForRoom"
	reasonWaitingForVictims = "WaitingForVictims"
	// reasonBeingGranted is for an object that fits, and whose waiter has yet to store that.
	reasonBeingGranted = "BeingGranted"
)

// statusOf returns an object's status as the ledger has it.
func (c *Controller) statusOf(ctx context.Context, view *reservation.View, o *object, now time.Time) (v1alpha1.ReservationStatus, error) {
	status := v1alpha1.ReservationStatus{ObservedGeneration: o.version.Generation, Phase: v1alpha1.PhasePending, Conditions: slices.Clone(o.status.Conditions)}
	if !o.expiresAt.IsZero() {
		status.ExpiresAt = new(metav1.NewTime(o.expiresAt).Rfc3339Copy())
	}
	var slots engine.SlotStatus
	var booking engine.BookingStatus
	start := engine.EstimatedStart(view.Snapshot, o.id)
	if r := o.standing(view); r != nil && !o.hasExpired(now) {
		if r.IsFuture() {
			status.Phase, booking = v1alpha1.PhaseBooked, c.Engine.BookingStatus(view.Snapshot, r)
		} else {
			slots = c.Engine.SlotStatus(view.Snapshot, r)
			status.Phase, status.Slots, status.Claimed, status.Idle, status.Lent = v1alpha1.PhaseActive, slots.Usable(), slots.Claimed, slots.Idle, slots.Lent
		}
		if !o.isGranted(view) && !r.ExpiresAt.IsZero() {
			status.ExpiresAt = new(metav1.NewTime(r.ExpiresAt).Rfc3339Copy()) // It keeps the window of its earlier spec.
		}
		if r.IsFuture() && booking.Clear == booking.Size {
			start = r.StartsAt
		}
		for _, a := range r.Assignments {
			status.Assignments = append(status.Assignments, v1alpha1.Assignment{Target: a.Target, Replicas: a.Replicas})
		}
	}

	if !start.IsZero() {
		status.EstimatedStart = new(metav1.NewTime(start).Rfc3339Copy())
	}

	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: o.version.Generation, LastTransitionTime: metav1.NewTime(now).Rfc3339Copy(),
	}
	switch {
	case o.hasExpired(now):
		status.Phase, ready.Reason, ready.Message = v1alpha1.PhaseExpired, reasonExpired, "Its duration ended at "+o.expiresAt.Format(time.RFC3339)
		if o.expiresAt.Before(o.createdAt) {
			ready.Message = fmt.Sprintf("Its window from %s had ended already when it was created", o.startsAt.Format(time.RFC3339))
		}
	case !o.isGranted(view):
		why, err := c.whyItWaits(ctx, view, o)
		if err != nil {
			return status, err
		}
		ready.Reason, ready.Message = why.reason, why.message
		if slots.Size+booking.Size > 0 {
			ready.Message += ". Meanwhile it keeps the slots of its earlier spec"
		}
	case status.Phase == v1alpha1.PhaseBooked:
		ready.Reason, ready.Message = reasonBooked, "It starts at "+o.startsAt.Format(time.RFC3339)+". "+engine.DescribeBooking(booking)
	case slots.Usable() < slots.Size:
		ready.Reason, ready.Message = reasonSlotsMissing, describeShortage(view, o, slots)
	default:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, reasonGranted, "It has all its slots"
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	return status, nil
}

func describeShortage(view *reservation.View, o *object, slots engine.SlotStatus) string {
	text := fmt.Sprintf("It has %d of its %d slots, and waits for room for the rest", slots.Usable(), slots.Size)
	if nomination := view.Nomination(o.id); nomination != nil {
		text += ". " + describeVictims(view, nomination)
	}
	if len(slots.Stranded) > 0 {
		text += ". " + engine.DescribeStranded(slots.Stranded)
	}
	return text
}

func describeVictims(view *reservation.View, nomination *fleet.Reservation) string {
	var names []string
	for _, v := range engine.Awaited(view.Snapshot, nomination) {
		names = append(names, v.String())
	}
	return "It has room once these have left: " + cmp.Or(events.Abridge(names), "pods that are terminating")
}

// whyItWaits is for an object whose spec is not granted.
func (c *Controller) whyItWaits(ctx context.Context, view *reservation.View, o *object) (obstacle, error) {
	req, blocked := c.requestOf(view, o)
	if blocked != nil {
		return *blocked, nil
	}
	if exceeded := c.Engine.CheckRequestQuotas(view.Snapshot, req); exceeded != nil {
		return obstacle{reasonQuotaExceeded, "It is over a quota: " + exceeded.Error()}, nil //nolint:nilerr // To be over a quota is an answer, and no failure.
	}
	if nomination := view.Nomination(o.id); nomination != nil && !nomination.Repairs {
		return obstacle{reasonWaitingForVictims, describeVictims(view, nomination)}, nil
	}
	decision, holders, err := c.Engine.PlaceNamingHolders(ctx, view.Snapshot, req)
	switch {
	case err != nil:
		return obstacle{}, err
	case decision.OverQuota:
		return obstacle{reasonQuotaExceeded, "It is over a quota: " + decision.Reason}, nil
	case decision.Outcome == engine.Fits:
		return obstacle{reasonBeingGranted, "There is room for it, and it has not been granted yet"}, nil
	}
	message := "It waits for room: " + decision.Reason + describeRejections(decision)
	message = strings.Join(append([]string{message}, holders...), ". ")
	if engine.GatheringFor(view.Snapshot, o.id) != nil {
		message += ". Room is kept for it as it comes free"
	}
	return obstacle{reasonWaitingForRoom, message}, nil
}

// describeRejections sums up the objections to the targets, as kube-scheduler does: " (3 × insufficient cpu)".
func describeRejections(decision engine.Decision) string {
	counts := map[string]int{}
	for _, r := range decision.Rejected {
		counts[r.Reason]++
	}
	reasons := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	if len(reasons) == 0 {
		return ""
	}
	for i, reason := range reasons {
		reasons[i] = fmt.Sprintf("%d × %s", counts[reason], reason)
	}
	return " (" + events.Abridge(reasons) + ")"
}
