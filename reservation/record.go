package reservation

import "github.com/berth/berth/fleet"

// record is the content of one key, or its absence.
type record interface {
	// path is the key below the prefix.
	path() string
	// minFormat is the lowest format of a store that may hold the record. It can depend on
	// the value, as when a new field takes room. Storing the record raises the store to it.
	minFormat() int
	// encode returns nil for an absent record.
	encode() ([]byte, error)
	// apply makes the record current, and returns the one that it replaced.
	apply(e *editor) record
}

type reservationRecord struct {
	id        fleet.ID
	nominated bool
	value     *fleet.Reservation
}

func (r reservationRecord) path() string {
	if r.nominated {
		return idPath(nominations, r.id)
	}
	return idPath(reservations, r.id)
}

func (r reservationRecord) minFormat() int {
	if r.value == nil {
		return format1
	}
	if r.value.Lend || r.value.IsFuture() {
		return format2 // A build that took the room for held would give it to claimants while others are in it.
	}
	return formatOf(&r.value.Workload)
}

func (r reservationRecord) encode() ([]byte, error) { return encode(r.value) }

func (r reservationRecord) apply(e *editor) record {
	switch {
	case r.value != nil:
		r.value = e.fleet.Put(r.value)
	case r.nominated:
		r.value = e.fleet.DeleteNomination(r.id)
	default:
		r.value = e.fleet.Delete(r.id)
	}
	return r
}

type spendingRecord struct {
	id    fleet.BudgetID
	value *fleet.Spending
}

func (r spendingRecord) path() string            { return pathOf(spending, r.id.Namespace, r.id.Name) }
func (spendingRecord) minFormat() int            { return format1 }
func (r spendingRecord) encode() ([]byte, error) { return encode(r.value) }

func (r spendingRecord) apply(e *editor) record {
	return spendingRecord{r.id, e.fleet.SetSpending(r.id, r.value)}
}

type watermarkRecord struct {
	watch string
	value *uint64
}

func (r watermarkRecord) path() string            { return pathOf(watermarks, r.watch) }
func (watermarkRecord) minFormat() int            { return format1 }
func (r watermarkRecord) encode() ([]byte, error) { return encode(r.value) }

func (r watermarkRecord) apply(e *editor) record {
	return watermarkRecord{r.watch, e.setWatermark(r.watch, r.value)}
}
