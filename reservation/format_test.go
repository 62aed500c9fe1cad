package reservation

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth/berth/fleet"
)

const testKeys = keyspace(DefaultPrefix)

// formatOne returns the keys and values of the fixture.
func formatOne(tb testing.TB) (lines []backupLine) {
	tb.Helper()
	text, err := os.ReadFile("testdata/format1/store.txt")
	if err != nil {
		tb.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		stored := []byte(value)
		if compressed, is := strings.CutPrefix(value, "base64:"); is {
			stored, err = base64.StdEncoding.DecodeString(compressed)
			if err != nil {
				tb.Fatal(err)
			}
		}
		if key != "#" {
			lines = append(lines, backupLine{key, stored})
		}
	}
	return lines
}

func canonical(t *testing.T, stored []byte) string {
	t.Helper()
	if gzipReader, err := gzip.NewReader(bytes.NewReader(stored)); err == nil {
		stored, err = io.ReadAll(gzipReader)
		must(t, err)
	}
	value := jsontext.Value(slices.Clone(stored))
	must(t, value.Canonicalize())
	return string(value)
}

// noteFields records each stored field of berth's own types below v, and whether any value has set it.
func noteFields(v reflect.Value, set map[string]bool) {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer && !v.IsNil():
		noteFields(v.Elem(), set)
	case kind == reflect.Slice:
		for i := range v.Len() {
			noteFields(v.Index(i), set)
		}
	case kind == reflect.Struct && strings.Contains(v.Type().PkgPath(), "/berth/"):
		for field, value := range v.Fields() {
			if field.IsExported() && field.Tag.Get("json") != "-" {
				name := v.Type().Name() + "." + field.Name
				set[name] = set[name] || !value.IsZero()
				noteFields(value, set)
			}
		}
	}
}

// laterFields are the stored fields that format 1 does not have, each with what keeps a build that skips it from over-committing.
var laterFields = map[string]string{
	"Workload.Topology":           "it raises the format",
	"Topology.Required":           "it raises the format",
	"Topology.Preferred":          "it raises the format",
	"Running.GraceEndsAt":         "without it, a nomination only waits longer",
	"Write.SlotOf":                "without it, a failed bind frees its room instead of returning it to the gang",
	"Model.Below":                 "only watched clusters have it, and those are not stored",
	"Reservation.Lend":            "it raises the format",
	"Reservation.StartsAt":        "a booking raises the format",
	"Reservation.For":             "a gathering raises the format",
	"Assignment.OnLoan":           "its lender has raised the format",
	"Victim.Recalled":             "it only words a message",
	"Terms.StartsAt":              "it raises the format",
	"Terms.Lend":                  "without it, the slots are not lent",
	"Terms.Gather":                "without it, the entry keeps no room while it waits",
	"Workload.Runtime":            "it counts only beside promised room, which raises the format",
	"Running.Runtime":             "it counts only beside promised room, which raises the format",
	"Runtime.MaxRuntimeSeconds":   "it counts only beside promised room, which raises the format",
	"Runtime.GraceSeconds":        "it counts only beside promised room, which raises the format",
	"Assignment.Lost":             "without it, the slots keep more room than they have",
	"Victim.Room":                 "it is acted on before the nomination is stored",
	"Reservation.Missing":         "without it, the lost slots stay lost",
	"Reservation.Repairs":         "without it, the nomination runs out like any other",
	"Reservation.Object":          "without it, the slots last until they expire or are released",
	"Reservation.NamespaceObject": "without it, the slots last until they expire or are released",
}

func TestATopologyRaisesTheFormat(t *testing.T) {
	t.Parallel()
	for topology, want := range map[fleet.Topology]int{{}: format1, {Required: "rack"}: format2, {Preferred: "rack"}: format2} {
		w := fleet.Workload{Topology: topology}
		reserved, queued := reservationRecord{value: &fleet.Reservation{Workload: w}}, entryRecord{value: &Entry{Workload: w}}
		if reserved.minFormat() != want || queued.minFormat() != want {
			t.Errorf("%+v needs the formats %d and %d, want %d", topology, reserved.minFormat(), queued.minFormat(), want)
		}
	}
}

func TestFormatOneHasEveryStoredFieldAndLosesNone(t *testing.T) {
	t.Parallel()
	set, collections := map[string]bool{}, map[string]bool{}
	for _, line := range formatOne(t) {
		rec, err := testKeys.decode(DefaultPrefix+line.Key, line.Value)
		must(t, err)
		if rec == nil || line.Key == "format" {
			continue
		}
		collections[strings.Split(line.Key, "/")[0]] = true
		noteFields(reflect.ValueOf(rec).FieldByName("value"), set)
		again, err := rec.encode()
		must(t, err)
		if got, want := rec.path()+" "+canonical(t, again), line.Key+" "+canonical(t, line.Value); got != want {
			t.Errorf("written again as\n%s, want\n%s", got, want)
		}
	}
	for field, isSet := range set {
		if !isSet && laterFields[field] == "" {
			t.Errorf("the fixture never sets %s; if it is new, raise the format or say in laterFields why not", field)
		}
	}
	if got, want := slices.Sorted(maps.Keys(collections)), []string{nominations, entries, reservations, spending, targets, watermarks}; !slices.Equal(got, want) {
		t.Errorf("the fixture has %v, want %v", got, want)
	}
}

// A value is refused, or can be mirrored and stored again.
func FuzzStoredRecords(f *testing.F) {
	lines := formatOne(f)
	for _, line := range lines {
		f.Add(line.Key, line.Value)
	}
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		rec, err := testKeys.decode(DefaultPrefix+key, nonNil(value))
		if err != nil || rec == nil {
			return
		}
		e := emptyView().edit()
		for _, line := range lines {
			if other, _ := testKeys.decode(DefaultPrefix+line.Key, line.Value); other != nil {
				other.apply(e)
			}
		}
		rec.apply(e)
		view := e.view()
		for r := range view.Reservations(fleet.ID{}) {
			view.Unsettled(r)
		}
		if again, err := rec.encode(); err == nil {
			_, err = testKeys.decode(DefaultPrefix+rec.path(), again)
			must(t, err)
		}
	})
}
