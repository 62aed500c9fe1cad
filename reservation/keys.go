package reservation

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/berth/berth/fleet"
)

// keyspace is the prefix of the ledger's keys. Below it are:
//
//	format                                the format version, which sorts first
//	version                               the replica that last won a transaction; its revision is the version
//	turn                                  the replica that last lost a transaction
//	leaders/ROLE/LEASE                    a candidate in an election
//	reservations/NAMESPACE/NAME/KIND/UID  a fleet.Reservation
//	nominations/NAMESPACE/NAME/KIND/UID   a fleet.Reservation
//	preempt-calls/NAMESPACE/NAME/KIND/UID a PreemptCall
//	queue/NAMESPACE/NAME/KIND             an Entry
//	report-parts/NAME/UPLOAD/INDEX        a piece of a large report; these sort before targets/
//	spending/NAMESPACE/NAME               a fleet.Spending
//	targets/NAME                          a fleet.Report, or the partList of a large one
//	watermarks/WATCH                      a resourceVersion
//
// Names are path-escaped. Values are JSON, gzipped when they are large.
type keyspace string

const (
	reservations = "reservations"
	nominations  = "nominations"
	preemptCalls = "preempt-calls"
	entries      = "queue"
	reportParts  = "report-parts"
	spending     = "spending"
	targets      = "targets"
	watermarks   = "watermarks"
)

func (k keyspace) format() string  { return string(k) + "format" }
func (k keyspace) turn() string    { return string(k) + "turn" }
func (k keyspace) version() string { return string(k) + "version" }

func (k keyspace) election(role string) string { return string(k) + pathOf("leaders", role) }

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

var errWrongKey = errors.New("its value belongs under another key")

// decode reads a key, and its value unless that is nil. It returns no record for
// a key that holds no state. For a split report it takes a [reader] to get the value.
func (k keyspace) decode(key string, value []byte) (rec record, err error) {
	if key == k.format() {
		return decodeFormat(value)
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
			err = errWrongKey
		}
		rec = r
	case collection == preemptCalls && len(names) == 4:
		r := preemptCallRecord{pod: fleet.ID{Namespace: names[0], Name: names[1], Kind: names[2], UID: names[3]}}
		r.value, err = decode[PreemptCall](value)
		rec = r
	case collection == entries && len(names) == 3:
		r := entryRecord{id: fleet.ID{Namespace: names[0], Name: names[1], Kind: names[2]}}
		r.value, err = decode[Entry](value)
		if r.value != nil && withoutUID(r.value.Workload.ID) != r.id {
			err = errWrongKey
		}
		rec = r
	case collection == spending && len(names) == 2:
		r := spendingRecord{id: fleet.BudgetID{Namespace: names[0], Name: names[1]}}
		r.value, err = decode[fleet.Spending](value)
		rec = r
	case collection == targets && len(names) == 1:
		r := reportRecord{target: names[0]}
		if isPartList(value) {
			r.parts, err = decodePartList(value)
		} else {
			r.value, err = decode[fleet.Report](value)
		}
		rec = r
	case collection == reportParts && len(names) == 3:
		rec = partRecord{target: names[0], upload: names[1], index: names[2], value: value}
	case collection == watermarks && len(names) == 1:
		r := watermarkRecord{watch: names[0]}
		r.value, err = decode[uint64](value)
		rec = r
	}
	if err != nil {
		return nil, damaged(key, err)
	}
	return rec, nil
}

func damaged(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: key %q is damaged: %w", ErrFormat, key, err)
}
