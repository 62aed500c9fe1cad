package reservation

import "github.com/berth/berth/fleet"

// record is the content of one key, or its absence.
type record interface {
	// path is the key below the prefix.
	path() string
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
func (r spendingRecord) encode() ([]byte, error) { return encode(r.value) }

func (r spendingRecord) apply(e *editor) record {
	return spendingRecord{r.id, e.fleet.SetSpending(r.id, r.value)}
}

type reportRecord struct {
	target string
	value  *fleet.Report
}

func (r reportRecord) path() string            { return pathOf(targets, r.target) }
func (r reportRecord) encode() ([]byte, error) { return encode(r.value) }

func (r reportRecord) apply(e *editor) record {
	e.reportsChanged = true
	return reportRecord{r.target, e.fleet.SetReport(r.target, r.value)}
}

type watermarkRecord struct {
	watch string
	value *uint64
}

func (r watermarkRecord) path() string            { return pathOf(watermarks, r.watch) }
func (r watermarkRecord) encode() ([]byte, error) { return encode(r.value) }

func (r watermarkRecord) apply(e *editor) record {
	return watermarkRecord{r.watch, e.setWatermark(r.watch, r.value)}
}
