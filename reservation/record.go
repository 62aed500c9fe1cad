package reservation

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth/berth/fleet"
)

// keyspace is the prefix of the ledger's keys. Below it are:
//
//	format                                the format version, which sorts first
//	version                               the replica that last won a transaction; its revision is the version
//	turn                                  the replica that last lost a transaction
//	reservations/NAMESPACE/NAME/KIND/UID  a fleet.Reservation
//	nominations/NAMESPACE/NAME/KIND/UID   a fleet.Reservation
//	preempt-calls/NAMESPACE/NAME/KIND/UID a PreemptCall
//	queue/NAMESPACE/NAME/KIND             an Entry
//	spending/NAMESPACE/NAME               a fleet.Spending
//	targets/NAME                          a fleet.Report
//	watermarks/WATCH                      a resourceVersion
//
// Names are path-escaped. Values are JSON, gzipped when they are large.
type keyspace string

const (
	reservations = "reservations"
	nominations  = "nominations"
	preemptCalls = "preempt-calls"
	entries      = "queue"
	spending     = "spending"
	targets      = "targets"
	watermarks   = "watermarks"

	compressAbove = 4 << 10
	// maxValueBytes leaves room in a transaction for the writes that go with a value.
	maxValueBytes = 1 << 20
)

func (k keyspace) format() string  { return string(k) + "format" }
func (k keyspace) turn() string    { return string(k) + "turn" }
func (k keyspace) version() string { return string(k) + "version" }

// record is the content of one key, or its absence.
type record interface {
	// path is the key below the prefix.
	path() string
	// encode returns nil for an absent record.
	encode() ([]byte, error)
	// apply makes the record current, and returns the one that it replaced.
	apply(e *editor) record
}

func pathOf(collection string, names ...string) string {
	var path strings.Builder
	path.WriteString(collection)
	for _, name := range names {
		path.WriteByte('/')
		path.WriteString(url.PathEscape(name))
	}
	return path.String()
}

func idPath(collection string, id fleet.ID) string {
	return pathOf(collection, id.Namespace, id.Name, id.Kind, id.UID)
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

var errMisfiled = errors.New("its value belongs under another key")

// decode reads a key, and its value unless that is nil. It returns no record for
// a key that holds no state.
func (k keyspace) decode(key string, value []byte) (rec record, err error) {
	if key == k.format() && value != nil {
		return nil, checkFormat(value)
	}
	names := strings.Split(strings.TrimPrefix(key, string(k)), "/")
	for i := range names {
		if name, err := url.PathUnescape(names[i]); err == nil {
			names[i] = name
		}
	}
	switch collection, names := names[0], names[1:]; {
	case (collection == reservations || collection == nominations) && len(names) == 4:
		r := reservationRecord{id: fleet.ID{Namespace: names[0], Name: names[1], Kind: names[2], UID: names[3]}, nominated: collection == nominations}
		r.value, err = decode[fleet.Reservation](value)
		if r.value != nil && (r.value.Workload.ID != r.id || (r.value.State == fleet.Nominated) != r.nominated) {
			err = errMisfiled
		}
		rec = r
	case collection == preemptCalls && len(names) == 4:
		r := preemptCallRecord{pod: fleet.ID{Namespace: names[0], Name: names[1], Kind: names[2], UID: names[3]}}
		r.value, err = decode[PreemptCall](value)
		rec = r
	case collection == entries && len(names) == 3:
		r := entryRecord{id: fleet.ID{Namespace: names[0], Name: names[1], Kind: names[2]}}
		if r.value, err = decode[Entry](value); r.value != nil && nameOf(r.value.Workload.ID) != r.id {
			err = errMisfiled
		}
		rec = r
	case collection == spending && len(names) == 2:
		r := spendingRecord{id: fleet.BudgetID{Namespace: names[0], Name: names[1]}}
		r.value, err = decode[fleet.Spending](value)
		rec = r
	case collection == targets && len(names) == 1:
		r := reportRecord{target: names[0]}
		r.value, err = decode[fleet.Report](value)
		rec = r
	case collection == watermarks && len(names) == 1:
		r := watermarkRecord{watch: names[0]}
		r.value, err = decode[uint64](value)
		rec = r
	}
	if err != nil {
		return nil, fmt.Errorf("%w: key %q is damaged: %w", ErrFormat, key, err)
	}
	return rec, nil
}

// check vets a key of a store that is not open yet.
func (k keyspace) check(key string, value []byte) error {
	if !strings.HasPrefix(key, string(k)) {
		return nil
	}
	_, err := k.decode(key, present(value))
	return err
}

// present keeps an empty value apart from a deleted one.
func present(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}

func encode[T any](value *T) ([]byte, error) {
	if value == nil {
		return nil, nil
	}
	plain, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	if len(plain) <= compressAbove {
		return plain, nil
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if _, err := packer.Write(plain); err != nil {
		return nil, err
	}
	if err := packer.Close(); err != nil {
		return nil, err
	}
	if packed.Len() > maxValueBytes {
		return nil, fmt.Errorf("%w: %d bytes once compressed, and the limit is %d", ErrTooLarge, packed.Len(), maxValueBytes)
	}
	return packed.Bytes(), nil
}

var gzipMagic = []byte{0x1f, 0x8b}

// asWritten lifts the limits on users' input, since one key that cannot be read stops every replica.
var asWritten = json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, r *fleet.Resources) error { return r.Restore(dec) }))

func decode[T any](stored []byte) (*T, error) {
	if stored == nil {
		return nil, nil //nolint:nilnil // an absent record has no value
	}
	if bytes.HasPrefix(stored, gzipMagic) {
		unpacker, err := gzip.NewReader(bytes.NewReader(stored))
		if err != nil {
			return nil, err
		}
		if stored, err = io.ReadAll(unpacker); err != nil {
			return nil, err
		}
	}
	value := new(T)
	if err := json.Unmarshal(stored, value, asWritten); err != nil {
		return nil, err
	}
	return value, nil
}
