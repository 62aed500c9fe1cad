package controller

import (
	"context"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

const (
	// explainEvery is how often the status of an object that is not Ready is worked out although nothing of its own has changed.
	explainEvery = 2 * time.Second
	apiTimeout   = 4 * time.Second
)

// statusWriter is the job that keeps each object's status up to date.
type statusWriter struct {
	*Controller
	changes  engine.SlotChanges
	looks    map[*object]look
	reworded rewordings
}

// look is what an object's status was last worked out from.
type look struct {
	standing, nomination *fleet.Reservation
	// againAt is when time alone calls for the next, or zero.
	againAt time.Time
}

type statusUpdate struct {
	*object
	next v1alpha1.ReservationStatus
}

func (s *statusWriter) pass(ctx context.Context, view *reservation.View) (next time.Time, err error) {
	now, changed, earlier := s.Engine.Now(), s.changes.Advance(view.Snapshot), s.looks
	s.looks = nil // If this pass fails, the next looks at all of them.
	looks := make(map[*object]look, len(earlier))
	outdated := s.outdated.take()
	var updates []statusUpdate
	for _, o := range s.watched.liveObjects() {
		last, seen := earlier[o]
		current := look{o.standing(view), view.Nomination(o.id), last.againAt}
		isDue := !last.againAt.IsZero() && !now.Before(last.againAt)
		if !seen || isDue || current != last || current.standing != nil && changed(current.standing) {
			status, err := s.statusOf(ctx, view, o, now)
			if err != nil {
				return next, err
			}
			current.againAt = lookAgainAt(o, status, now)
			// An object that fits is granted within milliseconds, and should not be seen Pending for that.
			isBrief := readyOf(status).Reason == reasonBeingGranted && !isDue
			update := statusUpdate{o, status}
			if !isBrief && !equality.Semantic.DeepEqual(status, o.status) && !s.reworded.isTooSoon(update, now) {
				updates = append(updates, update)
			}
		}
		// The engine may have seen a newer view than this pass has, so it is the next pass that works the status out.
		if outdated.Has(keyOf(o.id)) {
			current.againAt = now
		}
		looks[o], next = current, waiting.Earliest(next, current.againAt)
	}
	if err := waiting.InParallel(updates, func(u statusUpdate) error { return s.write(ctx, u) }); err != nil {
		return next, err
	}
	s.looks = looks
	s.reworded.note(updates, now)
	return next, nil
}

func lookAgainAt(o *object, status v1alpha1.ReservationStatus, now time.Time) time.Time {
	switch readyOf(status).Reason {
	case reasonExpired:
		return time.Time{}
	case reasonGranted:
		return o.expiresAt
	case reasonBooked: // What is in the way matters more as the start comes nearer.
		return now.Add(min(max(o.startsAt.Sub(now)/10, explainEvery), time.Minute))
	}
	return waiting.Earliest(o.expiresAt, now.Add(explainEvery))
}

// readyOf returns the zero value if there is no such condition.
func readyOf(status v1alpha1.ReservationStatus) metav1.Condition {
	if ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); ready != nil {
		return *ready
	}
	return metav1.Condition{}
}

// patchOperation is one step of a JSON patch.
type patchOperation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

// write replaces the status, unless the object has been deleted, or replaced by another of its name.
func (s *statusWriter) write(ctx context.Context, u statusUpdate) error {
	uid, err := json.Marshal(u.id.UID)
	if err != nil {
		return err
	}
	status, err := json.Marshal(u.next)
	if err != nil {
		return err
	}
	patch, err := json.Marshal([]patchOperation{{"test", "/metadata/uid", uid}, {"add", "/status", status}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	_, err = s.client.Namespace(u.id.Namespace).Patch(ctx, u.id.Name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err == nil {
		s.tellWhyItWaits(u)
	}
	return err
}

// tellWhyItWaits records an Event when an object begins to wait for a new reason. The engine tells of all that happens to its slots.
func (s *statusWriter) tellWhyItWaits(u statusUpdate) {
	was, is, about := readyOf(u.status), readyOf(u.next), u.id
	about.Kind = v1alpha1.Kind
	if start := u.next.EstimatedStart; start != nil && is.Reason == reasonWaitingForRoom {
		// An estimate moves by seconds as pods start, and each new text is a new Event.
		by := start.Add(time.Minute - time.Nanosecond).Truncate(time.Minute)
		s.record(about, engine.Notice{Reason: "StartEstimated", Message: "It is expected to start by " + by.UTC().Format(time.RFC3339), Lasts: true})
	}
	switch is.Reason {
	case was.Reason, reasonBooked, reasonGranted, reasonExpired, reasonSlotsMissing, reasonWaitingForVictims, reasonBeingGranted:
		return
	}
	s.record(about, engine.Notice{Reason: is.Reason, Message: is.Message, Warning: true, Lasts: true})
}
