package reservation

import (
	"bytes"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth/berth/fleet"
)

func TestPromisedRoomRaisesTheFormatAndSurvivesARestore(t *testing.T) {
	t.Parallel()
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	w := fleet.Workload{
		ID: id("w"), Replicas: 2, Components: []fleet.Component{{Replicas: 1, Requests: cpus(1)}},
		Runtime: fleet.Runtime{MaxRuntimeSeconds: 600, GraceSeconds: 30},
	}
	gathered := w
	gathered.ID = fleet.ID{Kind: fleet.KindGathering, Namespace: w.Namespace, Name: w.Name, UID: w.Kind}
	on, onLoan := []fleet.Assignment{{Target: "a", Replicas: 2}}, []fleet.Assignment{{Target: "a", Replicas: 2, OnLoan: true}}
	for name, c := range map[string]struct {
		stored promiseRecords
		format int
		// free and promised are CPUs of a target that has 8.
		free, promised int64
	}{
		"a booking": {promiseRecords{Reservation: &fleet.Reservation{
			Workload: w, State: fleet.Booked, Advance: true, Assignments: on, StartsAt: start, ExpiresAt: start.Add(time.Hour),
			Terms: &fleet.Terms{StartsAt: start},
		}}, format2, 6, 2},
		"a lender": {promiseRecords{Reservation: &fleet.Reservation{
			Workload: w, State: fleet.Confirmed, Advance: true, Assignments: on, Lend: true, Terms: &fleet.Terms{Lend: true},
		}}, format2, 6, 2},
		"a borrower": {promiseRecords{Reservation: &fleet.Reservation{Workload: w, State: fleet.Confirmed, Assignments: onLoan}}, format1, 6, 0},
		"a gathering": {promiseRecords{Reservation: &fleet.Reservation{
			Workload: gathered, State: fleet.Gathering, Assignments: on, StartsAt: start, For: []fleet.ID{w.ID},
		}}, format2, 6, 2},
		"a queued booking":      {promiseRecords{Entry: &Entry{Workload: w, Advance: true, Terms: fleet.Terms{StartsAt: start}}}, format2, 8, 0},
		"a queued lender":       {promiseRecords{Entry: &Entry{Workload: w, Advance: true, Terms: fleet.Terms{Lend: true}}}, format1, 8, 0},
		"an entry that gathers": {promiseRecords{Entry: &Entry{Workload: w, Terms: fleet.Terms{Gather: true}}}, format1, 8, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check := func(when string, l *Ledger) {
				t.Helper()
				view := l.Latest()
				found := promiseRecords{Entry: view.Entry(w.ID)}
				for r := range view.Reservations(fleet.ID{}) {
					found.Reservation = r
				}
				if diff := cmp.Diff(c.stored, found, cmp.Comparer(fleet.Resources.Equal)); diff != "" {
					t.Errorf("%s the records differ:\n%s", when, diff)
				}
				target := view.Target("a")
				if max(view.format, format1) != c.format || target.FreeOf("cpu") != 1000*c.free || target.Promised().Get("cpu") != 1000*c.promised {
					t.Errorf("%s the format is %d, with %s free and %s promised", when, view.format, target.Free(), target.Promised())
				}
			}
			config, restored := Config{DataDir: t.TempDir()}, Config{DataDir: t.TempDir()}
			l := open(t, config)
			apply(t, l, report("a", 8), c.stored.write)
			check("once stored", l)
			l.Close()

			l = open(t, config)
			check("after a restart", l)
			var backup bytes.Buffer
			must(t, l.Backup(t.Context(), &backup))
			_, err := Restore(t.Context(), restored, &backup)
			must(t, err)
			check("after a restore", open(t, restored))
		})
	}
}

// promiseRecords has one of the two.
type promiseRecords struct {
	Reservation *fleet.Reservation
	Entry       *Entry
}

func (p promiseRecords) write(tx *Tx) error {
	if p.Entry != nil {
		tx.Enqueue(p.Entry)
	} else {
		tx.Put(p.Reservation)
	}
	return nil
}
