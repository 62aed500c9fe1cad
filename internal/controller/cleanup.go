package controller

import (
	"cmp"
	"context"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

const (
	// notServedFor is how long the kind must be gone before its objects are taken to be. An API server that is starting may deny it briefly.
	notServedFor = 15 * time.Second

	namespaceDeleted = "its namespace was deleted"
)

// cleanUp is the job that ends the reservations whose object or namespace has gone, and keeps their expiry to their object's.
func (c *Controller) cleanUp(ctx context.Context, view *reservation.View) (next time.Time, failed error) {
	now := c.Engine.Now()
	for r := range view.Advances("") {
		if r.Workload.Kind != fleet.KindGang {
			due, err := c.cleanUpAfter(ctx, r, now)
			next, failed = waiting.Earliest(next, due), cmp.Or(failed, err)
		}
	}
	for _, entry := range view.Queue() {
		if entry.Advance && c.watched.namespace(entry.Workload.Namespace).deleting {
			failed = cmp.Or(failed, c.Engine.EndSlots(ctx, entry.Workload.ID, namespaceDeleted))
		}
	}
	return next, failed
}

// cleanUpAfter returns when time alone may end the reservation, or zero.
func (c *Controller) cleanUpAfter(ctx context.Context, r *fleet.Reservation, now time.Time) (due time.Time, err error) {
	id, isGranted := r.Workload.ID, r.State != fleet.Nominated
	if c.watched.namespaceHasGone(r) {
		return due, c.Engine.EndSlots(ctx, id, namespaceDeleted)
	}
	if r.Object == nil {
		// Nothing says that the namespace of a REST call exists. Only one that was there can be deleted.
		if n := c.watched.namespace(id.Namespace); isGranted && r.NamespaceObject == nil && n.name != "" {
			err = c.Engine.NoteNamespace(ctx, r, n.version)
		}
		return due, err
	}
	o, goneAt := c.watched.objectOf(r, now)
	switch {
	case !goneAt.IsZero() && !now.Before(goneAt):
		return due, c.Engine.EndSlots(ctx, id, "the Reservation was deleted")
	case o == nil || o.version.Generation < r.Object.Generation:
		return goneAt, nil
	case o.hasExpired(now):
		return due, c.Engine.EndSlots(ctx, id, "expired")
	case isGranted && o.fault == nil && r.StartsAt.Equal(o.startsAt) && !r.ExpiresAt.Equal(o.expiresAt):
		// A new duration counts even if the rest of the edit does not fit.
		return due, c.Engine.SetExpiry(ctx, r, o.expiresAt)
	}
	return o.expiresAt, nil
}

// objectOf returns the object of a reservation. Otherwise it returns from when that counts as deleted,
// or zero if that is not known: the watch may lag behind the replica that made the reservation, or be forbidden.
func (w *watchedState) objectOf(r *fleet.Reservation, now time.Time) (o *object, goneAt time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	o = w.objects[keyOf(r.Workload.ID)]
	switch {
	case o != nil && o.id.UID == r.Object.UID && !o.deleting:
		return o, goneAt
	case w.objectsRead >= r.Object.ResourceVersion:
		return nil, now
	case !w.notServedSince.IsZero():
		return nil, w.notServedSince.Add(notServedFor)
	}
	return nil, goneAt
}

// namespace returns the zero value for one that is not known.
func (w *watchedState) namespace(name string) namespace {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.namespaces[name]
}

func (w *watchedState) namespaceHasGone(r *fleet.Reservation) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	n, was := w.namespaces[r.Workload.Namespace], r.NamespaceObject
	if was == nil || was.UID == n.version.UID {
		return n.deleting
	}
	return w.namespacesRead >= was.ResourceVersion
}
