package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// A preemption can have more victims than one transaction can queue, so they are
// queued after it. Nobody is told of a victim before that: once it has been
// evicted, its reservation is gone, and with it what the queue needs to know.

const (
	firstRequeueDelay = time.Second
	maxRequeueDelay   = 5 * time.Minute
)

// Awaits reports whether a stored victim may be announced, and has yet to leave.
func Awaits(snapshot *fleet.Snapshot, v *fleet.Victim) bool {
	remains, _ := snapshot.Remains(v)
	return remains && !v.Requeue
}

// Awaited returns the victims of a nomination for which [Awaits] holds.
func Awaited(snapshot *fleet.Snapshot, nomination *fleet.Reservation) []fleet.Victim {
	return slices.DeleteFunc(slices.Clone(nomination.Victims), func(v fleet.Victim) bool { return !Awaits(snapshot, &v) })
}

func hasUnqueuedVictims(r *fleet.Reservation) bool {
	return r != nil && slices.ContainsFunc(r.Victims, func(v fleet.Victim) bool { return v.Requeue })
}

// requeues reports whether berth placed a victim, and should place it again. The
// queue has one entry per name, and a victim does not take that of a successor.
func requeues(view *reservation.View, r *fleet.Reservation) bool {
	if r == nil || r.Terms == nil || r.Write != nil || r.Advance || r.Workload.OnPreemption == fleet.Drop {
		return false
	}
	name := r.Workload.ID
	name.UID = ""
	return view.Entry(name) == nil
}

// requeue puts a victim back, whatever the queue's limit. Its backoff doubles with each preemption.
func (e *Engine) requeue(tx *reservation.Tx, victim *fleet.Reservation, by fleet.ID) {
	now, terms := e.now(), *victim.Terms
	backoff := waiting.Backoff(firstRequeueDelay, int(terms.Preemptions), maxRequeueDelay)
	terms.Preemptions++
	tx.Enqueue(&reservation.Entry{
		Workload: victim.Workload, Terms: terms, EnqueuedAt: now, NotBefore: now.Add(backoff), PreemptedBy: &by,
	})
}

// requeueVictims queues the victims of a workload's nomination, in transactions that are small enough to store.
func (e *Engine) requeueVictims(ctx context.Context, nomination *fleet.Reservation) error {
	preemptor := nomination.Workload.ID
	for length := min(maxChunk, len(nomination.Victims)); hasUnqueuedVictims(e.ledger.Latest().Nomination(preemptor)); {
		err := e.ledger.Update(ctx, func(tx *reservation.Tx) error {
			if r := tx.Records().Nomination(preemptor); hasUnqueuedVictims(r) {
				e.requeueSome(tx, r, length)
			}
			return nil
		})
		if errors.Is(err, ErrTooLarge) && length > 1 {
			length /= 2
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) requeueSome(tx *reservation.Tx, nomination *fleet.Reservation, most int) {
	r := nomination.Clone()
	r.Victims = slices.Clone(r.Victims)
	for i := 0; i < len(r.Victims) && most > 0; i++ {
		v, view := &r.Victims[i], tx.Records()
		if placed := view.Reservation(v.ID); v.Requeue && requeues(view, placed) {
			e.requeue(tx, placed, r.Workload.ID)
			most--
		}
		v.Requeue = false
	}
	tx.Put(r)
}
