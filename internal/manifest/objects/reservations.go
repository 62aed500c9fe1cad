package objects

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

// KindReservation is the kind of a Reservation object. Its workload has the API's default kind, as on a server.
const KindReservation = "Reservation"

// Slots are the terms of an advance reservation.
type Slots struct {
	// StartsAt is zero for one that starts now, and ExpiresAt for one that has no end.
	StartsAt, ExpiresAt time.Time
	Lend                bool

	// isBooking says that the start is still to come.
	isBooking bool
}

func (r *reader) addReservation(d manifest.Document) error {
	object, err := openapi.DecodeKubernetes[v1alpha1.Reservation](d.JSON)
	if err != nil {
		return err
	}
	warnOfUnknownField[v1alpha1.Reservation](r, d)
	if err := r.registerNamespaced(d, &object.ObjectMeta); err != nil {
		return err
	}
	object.UID = "" // The same reservation may be in the files as berth get prints it, and the two must match.
	w, err := object.Workload()
	if err != nil {
		return err
	}
	if object.Spec.Selector != nil {
		selector, _ := metav1.LabelSelectorAsSelector(object.Spec.Selector) // Workload has checked it.
		r.claimSelectors[w.Namespace] = append(r.claimSelectors[w.Namespace], kube.ClaimSelector{Reservation: w.Name, Selector: selector})
	}
	r.resolveLater(d, func() error { return r.resolveReservation(d, object, w) })
	return r.registerOnce(d, w.String())
}

func (r *reader) claimOf(namespace string, of map[string]string) string {
	return r.claimSelectors.ClaimOf(namespace, labels.Set(of))
}

// resolveReservation keeps the slots that a Reservation's status shows, and makes it pending if its spec asks for others.
func (r *reader) resolveReservation(d manifest.Document, object *v1alpha1.Reservation, w *fleet.Workload) error {
	slots, status := r.slotsOf(object), &object.Status
	if object.DeletionTimestamp != nil || status.Phase == v1alpha1.PhaseExpired || r.hasExpired(d, w.ID, slots.ExpiresAt) {
		return nil
	}
	// A reservation gets its priority from its class just as a pod does.
	spec := corev1.PodSpec{PriorityClassName: w.PriorityClassName}
	if err := r.setPriority(d, "spec", &spec); err != nil {
		return err
	}
	w.PriorityClassName, w.Priority = spec.PriorityClassName, *cmp.Or(spec.Priority, new(int32(0)))
	w.PreemptionPolicy = *cmp.Or(spec.PreemptionPolicy, new(corev1.PreemptLowerPriority))

	var assignments []fleet.Assignment
	var held int32
	for _, a := range status.Assignments {
		assignments, held = append(assignments, fleet.Assignment{Target: a.Target, Replicas: a.Replicas}), held+a.Replicas
	}
	if object.Spec.Selector != nil && r.forReserving {
		r.warnings.add(unknownFields, d, "spec.selector", "spec.selector needs a Reservation object, so only pods with the label "+kube.ReservationLabel+" can claim these slots")
	}
	r.hold(d, "status.assignments", &fleet.Reservation{Workload: *w, Assignments: assignments, Advance: true}, slots)
	if held != w.Replicas || status.ObservedGeneration < object.Generation || r.forReserving {
		r.addSlots(w, slots)
	}
	return nil
}

func (r *reader) slotsOf(object *v1alpha1.Reservation) Slots {
	slots := Slots{Lend: object.Spec.Lend}
	if start := object.Spec.StartTime; start != nil {
		slots.StartsAt = start.UTC()
	}
	if duration := object.Spec.Duration; duration != nil {
		slots.ExpiresAt = cmp.Or(slots.StartsAt, object.CreationTimestamp.UTC(), r.now).Add(duration.Duration)
	}
	return slots
}

func (r *reader) hasExpired(d manifest.Document, id fleet.ID, expiresAt time.Time) bool {
	expired := !expiresAt.IsZero() && !r.now.Before(expiresAt)
	if expired {
		text := fmt.Sprintf("the reservation %s/%s expired at %s, so it holds nothing", id.Namespace, id.Name, expiresAt.UTC().Format(time.RFC3339))
		r.warnings.add(expiredSlots, d, "", text)
	}
	return expired
}

// addSlots adds an advance reservation that has yet to get its room.
func (r *reader) addSlots(w *fleet.Workload, slots Slots) {
	slots.isBooking = slots.StartsAt.After(r.now)
	r.Pending = append(r.Pending, Pending{Workload: w, Subject: subjectOf(w), Slots: &slots, charges: r.slotChargesOf(w)})
}

// hold adds a reservation that has its room already. field is where the document has the assignments.
func (r *reader) hold(d manifest.Document, field string, held *fleet.Reservation, slots Slots) {
	if r.forServer {
		return
	}
	w := &held.Workload
	held.Assignments = slices.DeleteFunc(held.Assignments, func(a fleet.Assignment) bool {
		if r.Reports[a.Target] == nil {
			r.warnings.add(missingTargets, d, field, fmt.Sprintf("target %.80q is not in the files, so the reservation %q takes no room there", a.Target, w.Name))
		}
		return r.Reports[a.Target] == nil || a.Replicas <= 0
	})
	if len(held.Assignments) == 0 {
		return
	}
	slices.SortFunc(held.Assignments, func(a, b fleet.Assignment) int { return strings.Compare(a.Target, b.Target) })
	held.StartsAt, held.ExpiresAt, held.Lend, held.CreatedAt = slots.StartsAt, slots.ExpiresAt, slots.Lend, r.now
	slots.isBooking = slots.StartsAt.After(r.now)
	switch {
	case held.State == fleet.Gathering:
	case slots.isBooking:
		held.State = fleet.Booked
	default:
		held.State = fleet.Held
	}
	// The pods of a gang exist, so a quota counts them already.
	if held.Advance && held.State != fleet.Gathering && w.Kind != fleet.KindGang {
		for _, c := range r.slotChargesOf(w) {
			c.quota.addSlots(w.Name, slots, c.perPod.Times(int64(held.SlotCount())))
		}
	}
	r.Held = append(r.Held, held)
}
