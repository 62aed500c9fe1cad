package reservation

import (
	"context"
	"fmt"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth/berth/fleet"
)

// The format says what a build must understand to use a store.
//
// A build skips keys and fields that it does not know. That is harmless for a hint, but
// a build that skipped something that takes room would grant that room again. So each
// record declares the lowest format that can hold it, and the transaction that first
// stores it raises the format key too. A build that meets a higher format than it knows
// stops following the store. Its version is then stale, and none of its writes commit.
//
// For example, a store stays at format 1 through an upgrade, and through any number of
// small reports, so the old build can still take over. The first report that has to be
// split raises it to 2. It never falls, not even once that report is gone.
const (
	// format1 is what a new store starts with.
	format1 = 1
	// format2 adds reports that are split into parts, workloads with a topology, and room that is lent, booked or gathered.
	format2 = 2
	// latestFormat is the highest that this build can read.
	latestFormat = format2
)

// formatOf returns the lowest format that can hold a workload. A build that skipped its topology would place it across racks.
func formatOf(w *fleet.Workload) int {
	if w.Topology != (fleet.Topology{}) {
		return format2
	}
	return format1
}

// formatRecord is the format key. Its value is zero if the key is absent.
type formatRecord struct{ value int }

func (formatRecord) path() string              { return "format" }
func (formatRecord) minFormat() int            { return format1 }
func (r formatRecord) encode() ([]byte, error) { return []byte(strconv.Itoa(r.value)), nil }

func (r formatRecord) apply(e *editor) record {
	old := formatRecord{e.next.format}
	e.next.format = r.value
	return old
}

// raiseFormat makes the store's format at least the given one, as part of the transaction.
func (tx *Tx) raiseFormat(format int) {
	if format > max(tx.editor.next.format, format1) {
		tx.write(formatRecord{format})
	}
}

// ensureFormat gives an empty store the first format, and checks that of any other.
func (l *Ledger) ensureFormat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	key := l.keys.format()
	// A read works on a store that is full.
	stored, err := l.client.Get(ctx, key)
	if err != nil {
		return unavailable(err)
	}
	if len(stored.Kvs) > 0 {
		_, err := parseFormat(stored.Kvs[0].Value)
		return err
	}
	_, err = l.client.Txn(ctx).
		If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
		Then(clientv3.OpPut(key, strconv.Itoa(format1)), clientv3.OpPut(l.keys.version(), "")).
		Commit()
	return unavailable(err)
}

func decodeFormat(value []byte) (record, error) {
	if value == nil {
		return formatRecord{}, nil
	}
	format, err := parseFormat(value)
	if err != nil {
		return nil, err
	}
	return formatRecord{format}, nil
}

// parseFormat reads the format key's value, and fails unless this build can use such a store.
func parseFormat(value []byte) (int, error) {
	format, err := strconv.Atoi(string(value))
	switch {
	case string(value) == restoring:
		return 0, fmt.Errorf("%w: a restore is under way, or was interrupted and must be run again", ErrFormat)
	case err != nil || format < format1:
		return 0, fmt.Errorf("%w: %.40q is not a format version", ErrFormat, value)
	case format > latestFormat:
		return 0, fmt.Errorf("%w: it has format version %d, which is newer than this berth's %d; upgrade berth", ErrFormat, format, latestFormat)
	}
	return format, nil
}
