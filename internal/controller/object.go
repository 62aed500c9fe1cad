package controller

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/openapi"
	"github.com/berth/berth/reservation"
)

// object is what berth keeps of a Reservation. It is immutable.
type object struct {
	// id is that of its reservation in the ledger.
	id      fleet.ID
	version fleet.ObjectVersion
	// Its duration counts from startsAt or, if that is zero, from createdAt. So expiresAt follows from the object alone.
	// That is zero if it has no duration.
	createdAt, startsAt, expiresAt time.Time
	lend                           bool
	// deleting is set while somebody else's finalizer keeps it.
	deleting bool
	// workload has no priority yet. It is nil if the spec is invalid, and fault then says why.
	workload *fleet.Workload
	fault    error
	// selector is nil if it has none.
	selector labels.Selector
	status   v1alpha1.ReservationStatus
}

func objectOf(u *unstructured.Unstructured) *object {
	o := &object{
		id:        fleet.ID{Kind: openapi.DefaultKind, Namespace: u.GetNamespace(), Name: u.GetName(), UID: string(u.GetUID())},
		version:   fleet.ObjectVersion{UID: string(u.GetUID()), ResourceVersion: feed.Version(u.GetResourceVersion()), Generation: u.GetGeneration()},
		createdAt: u.GetCreationTimestamp().UTC(), deleting: u.GetDeletionTimestamp() != nil,
	}
	// The status is read apart, so that an invalid spec does not make it look as if it had never been written.
	if status, found := u.Object["status"].(map[string]any); found {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(status, &o.status) // One that cannot be read is replaced.
	}
	o.fault = o.readSpec(u)
	return o
}

func (o *object) readSpec(u *unstructured.Unstructured) error {
	delete(u.Object, "status")
	data, err := u.MarshalJSON()
	if err != nil {
		return err
	}
	r, err := openapi.DecodeKubernetes[v1alpha1.Reservation](data)
	if err != nil {
		return err
	}
	o.lend = r.Spec.Lend
	if r.Spec.StartTime != nil {
		o.startsAt = r.Spec.StartTime.UTC()
	}
	if r.Spec.Duration != nil {
		o.expiresAt = cmp.Or(o.startsAt, o.createdAt).Add(r.Spec.Duration.Duration)
	}
	o.workload, err = r.Workload()
	if err == nil && r.Spec.Selector != nil {
		o.selector, err = metav1.LabelSelectorAsSelector(r.Spec.Selector)
	}
	return err
}

func (o *object) hasExpired(now time.Time) bool {
	return !o.expiresAt.IsZero() && !now.Before(o.expiresAt)
}

// standing returns the slots that the ledger has for the object, or nil.
func (o *object) standing(view *reservation.View) *fleet.Reservation {
	if r := view.Reservation(o.id); r != nil && r.Object != nil {
		return r
	}
	return nil
}

// isGranted reports whether the ledger has answered the object's current spec. Some of those slots may be missing since.
func (o *object) isGranted(view *reservation.View) bool {
	r := o.standing(view)
	return r != nil && r.Object.Generation == o.version.Generation && r.SlotCount() >= r.Workload.Replicas
}

// obstacle is why an object cannot ask for room, in the terms of its Ready condition.
type obstacle struct{ reason, message string }

// requestOf returns what an object asks of the engine, or why it cannot ask.
func (c *Controller) requestOf(view *reservation.View, o *object) (engine.Request, *obstacle) {
	if o.fault != nil {
		return engine.Request{}, &obstacle{"Invalid", o.fault.Error()}
	}
	w := *o.workload
	switch class := c.watched.class(w.PriorityClassName); {
	case class != nil:
		w.PriorityClassName, w.Priority, w.PreemptionPolicy = class.Name, class.Value, kube.PreemptionPolicyOf(class)
	case w.PriorityClassName == "":
		w.Priority, w.PreemptionPolicy = 0, c.PolicyWithoutClass
	default:
		return engine.Request{}, &obstacle{"PriorityClassNotFound", fmt.Sprintf("PriorityClass %q does not exist, or berth may not read it", w.PriorityClassName)}
	}
	req := engine.Request{Workload: c.Engine.Counted(&w), Advance: true, Object: o.asRequest(), StartsAt: o.startsAt, Lend: o.lend, Gather: true}
	if err := c.Engine.CheckWindow(req); err != nil {
		return req, &obstacle{"Invalid", "spec." + err.Error()}
	}
	if earlier := view.Advance(o.id.Namespace, o.id.Name); earlier != nil && earlier.Object != nil && earlier.Object.UID != o.id.UID {
		return req, &obstacle{reasonBeingGranted, "The slots of an earlier Reservation of this name are being released"}
	}
	if err := engine.CheckName(view, req); err != nil {
		return req, &obstacle{"NameTaken", err.Error()}
	}
	return req, nil
}

func (o *object) asRequest() *engine.ObjectRequest {
	return &engine.ObjectRequest{ObjectVersion: o.version, ExpiresAt: o.expiresAt}
}
