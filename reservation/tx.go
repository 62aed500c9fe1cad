package reservation

import (
	"slices"

	"github.com/berth/berth/fleet"
)

// Tx is one write's exclusive access to the ledger. Its changes are stored all
// together or not at all. It is valid only during the function that received it.
type Tx struct {
	editor   *editor
	upload   *upload
	writes   []record
	undo     []record
	onAbort  []func()
	onCommit []func()
}

// View returns the ledger with the transaction's changes so far. The next
// change invalidates it, and it must not be kept.
func (tx *Tx) View() *View { return tx.editor.view() }

// Records is [Tx.View] for a caller that reads no free room: only reservations, the
// queue and reports. Working out a target's room takes as long as it has holds and
// nodes, so a thousand releases that use Records pay for that once and not a thousand times.
func (tx *Tx) Records() *View { return tx.editor.records() }

// OnAbort registers a function that is called if the changes are not stored, or
// it is not known whether they were.
func (tx *Tx) OnAbort(f func()) { tx.onAbort = append(tx.onAbort, f) }

// OnCommit registers a function that Update calls, on its caller's goroutine, once the changes are stored.
func (tx *Tx) OnCommit(f func()) { tx.onCommit = append(tx.onCommit, f) }

// Try runs a step, and takes its changes back if it fails.
func (tx *Tx) Try(step func() error) error {
	writes, aborts, commits := len(tx.writes), len(tx.onAbort), len(tx.onCommit)
	err := step()
	if err != nil {
		tx.rollBackTo(writes, aborts)
		tx.onCommit = tx.onCommit[:commits]
	}
	return err
}

// Grant stores a reservation in place of the workload's standing one, and ends its
// nomination unless the grant waits for a write that may yet fail. It fails
// with a [*fleet.MisfitError] if the growth does not fit on every target.
func (tx *Tx) Grant(r *fleet.Reservation) error {
	view := tx.View()
	if err := view.Check(r); err != nil {
		return err
	}
	standing, nomination := view.Reservation(r.Workload.ID), view.Nomination(r.Workload.ID)
	if standing != nil && standing.Workload.ID != r.Workload.ID {
		tx.Delete(standing)
	}
	if nomination != nil && r.Write == nil {
		tx.Delete(nomination)
	}
	tx.Put(r)
	return nil
}

// Put is low-level: it stores a reservation without looking at room, and so can
// over-commit. It is for nominations, and changes that take no room. To take room, use [Tx.Grant].
func (tx *Tx) Put(r *fleet.Reservation) {
	tx.write(reservationRecord{r.Workload.ID, r.State == fleet.Nominated, r})
}

// Delete is low-level: it removes the record of a reservation or a nomination, and
// nothing else. To end one, on some of its targets or all, use [Tx.Release].
func (tx *Tx) Delete(r *fleet.Reservation) {
	tx.write(reservationRecord{r.Workload.ID, r.State == fleet.Nominated, nil})
}

// PutSpending is low-level: it replaces the record of evictions that a watched
// disruption budget may not show yet, without checking the budget. Nil forgets it.
func (tx *Tx) PutSpending(id fleet.BudgetID, spent *fleet.Spending) {
	tx.write(spendingRecord{id, spent})
}

// RaiseWatermark tells other replicas how far they must have read a watch before
// they rely on this transaction. See [View.Behind].
func (tx *Tx) RaiseWatermark(watch string, resourceVersion uint64) {
	if resourceVersion > tx.editor.next.watermarks[watch] {
		tx.write(watermarkRecord{watch, &resourceVersion})
	}
}

func (tx *Tx) write(rec record) {
	tx.raiseFormat(rec.minFormat())
	tx.writes = append(tx.writes, rec)
	tx.undo = append(tx.undo, rec.apply(tx.editor))
}

// rollBack takes the changes out of a batch that goes on without them.
func (tx *Tx) rollBack() { tx.rollBackTo(0, 0) }

func (tx *Tx) rollBackTo(writes, aborts int) {
	for _, rec := range slices.Backward(tx.undo[writes:]) {
		rec.apply(tx.editor)
	}
	tx.writes, tx.undo = tx.writes[:writes], tx.undo[:writes]
	tx.abortFrom(aborts)
}

func (tx *Tx) abortFrom(first int) {
	for _, f := range slices.Backward(tx.onAbort[first:]) {
		_ = catchPanic(func() error { f(); return nil }) // the write has failed already
	}
	tx.onAbort = tx.onAbort[:first]
}
