package reservation

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
)

// Entry is a workload that waits for room. There is one per kind, namespace and name.
type Entry struct {
	Workload fleet.Workload `json:"workload"`
	// Assigned is the workload's, which it does not store itself.
	Assigned   []fleet.Assignment `json:"assigned,omitempty"`
	Terms      fleet.Terms        `json:"terms,omitzero"`
	Advance    bool               `json:"advance,omitzero"`
	EnqueuedAt time.Time          `json:"enqueuedAt"`
	// NotBefore ends the backoff of a victim.
	NotBefore time.Time `json:"notBefore,omitzero"`
	// PreemptedBy is the preemptor that a victim waits behind.
	PreemptedBy *fleet.ID `json:"preemptedBy,omitzero"`
}

// Compare orders the queue: highest priority first, then oldest.
func (e *Entry) Compare(o *Entry) int {
	return cmp.Or(cmp.Compare(o.Workload.Priority, e.Workload.Priority), e.EnqueuedAt.Compare(o.EnqueuedAt), compareName(e, o.Workload.ID))
}

func (e *Entry) pods() []fleet.Share { return e.Workload.Shares(e.Workload.Replicas) }

func withoutUID(id fleet.ID) fleet.ID {
	id.UID = ""
	return id
}

func compareName(e *Entry, id fleet.ID) int { return withoutUID(e.Workload.ID).Compare(withoutUID(id)) }

// queue is immutable. It is short enough to copy on each change.
type queue struct{ inOrder, byName []*Entry }

// Queue returns the waiting workloads, in their order.
func (v *View) Queue() []*Entry { return v.queue.inOrder }

// Entry returns a workload's place in the queue, or nil.
func (v *View) Entry(id fleet.ID) *Entry {
	if i, found := slices.BinarySearchFunc(v.queue.byName, id, compareName); found && v.queue.byName[i].Workload.Matches(id) {
		return v.queue.byName[i]
	}
	return nil
}

// Position returns how many entries are ahead of one, or would be.
func (v *View) Position(e *Entry) int {
	i, _ := slices.BinarySearchFunc(v.queue.inOrder, e, (*Entry).Compare)
	return i
}

// Enqueue stores an entry, in place of one with its name.
func (tx *Tx) Enqueue(e *Entry) { tx.write(entryRecord{withoutUID(e.Workload.ID), e}) }

// Dequeue removes a workload's entry, and reports whether there was one.
func (tx *Tx) Dequeue(id fleet.ID) bool {
	queued := tx.editor.next.Entry(id) != nil
	if queued {
		tx.write(entryRecord{id: withoutUID(id)})
	}
	return queued
}

type entryRecord struct {
	id    fleet.ID
	value *Entry
}

func (r entryRecord) path() string            { return pathOf(entries, r.id.Namespace, r.id.Name, r.id.Kind) }
func (r entryRecord) encode() ([]byte, error) { return encode(r.value) }

func (r entryRecord) minFormat() int {
	if r.value == nil {
		return format1
	}
	if !r.value.Terms.StartsAt.IsZero() {
		return format2
	}
	return formatOf(&r.value.Workload)
}

func (r entryRecord) apply(e *editor) record {
	q, undo := &e.next.queue, entryRecord{id: r.id}
	if !e.ownsQueue {
		q.inOrder, q.byName = slices.Clone(q.inOrder), slices.Clone(q.byName)
		e.ownsQueue = true
	}
	i, found := slices.BinarySearchFunc(q.byName, r.id, compareName)
	if found {
		undo.value = q.byName[i]
		e.fleet.CountWaiting(undo.value.pods(), -1)
		at := e.next.Position(undo.value)
		q.inOrder, q.byName = slices.Delete(q.inOrder, at, at+1), slices.Delete(q.byName, i, i+1)
	}
	if r.value != nil {
		e.fleet.CountWaiting(r.value.pods(), 1)
		q.inOrder, q.byName = slices.Insert(q.inOrder, e.next.Position(r.value), r.value), slices.Insert(q.byName, i, r.value)
	}
	return undo
}
