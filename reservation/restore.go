package reservation

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// restoring stands in the format key until a restore is complete.
const restoring = "restoring"

// Restore fills an empty store from a backup, and returns the number of records. It
// reads the whole backup first, so a damaged one changes nothing. If it is
// interrupted, the store does not open until it has been run again.
func Restore(ctx context.Context, config Config, from io.Reader) (int, error) {
	config.setDefaults()
	keys := keyspace(config.Prefix)
	lines, err := readBackup(from, keys)
	if err != nil {
		return 0, fmt.Errorf("the backup cannot be used: %w", err)
	}
	client, closeStore, err := connect(ctx, config, func(string, []byte) error { return nil })
	if err != nil {
		return 0, err
	}
	defer closeStore()
	if err := restore(ctx, &Ledger{client: client, keys: keys}, lines); err != nil {
		return 0, fmt.Errorf("%s: %w", config.location(), err)
	}
	return countRecords(lines, keys), nil
}

// countRecords counts neither the format nor the parts of a report.
func countRecords(lines []backupLine, keys keyspace) (count int) {
	for _, line := range lines[1:] {
		if _, isPart := keys.recordAt(line.Key).(partRecord); !isPart {
			count++
		}
	}
	return count
}

// readBackup refuses whatever the store would refuse half-way, or berth could not open afterwards.
func readBackup(from io.Reader, keys keyspace) ([]backupLine, error) {
	gzipReader, err := gzip.NewReader(from)
	if err != nil {
		return nil, err
	}
	var lines []backupLine
	for dec := jsontext.NewDecoder(gzipReader); ; {
		var line backupLine
		err := json.UnmarshalDecode(dec, &line)
		if errors.Is(err, io.EOF) && len(lines) > 0 {
			return lines, checkValues(lines, keys)
		}
		if err != nil {
			return nil, err
		}
		line.Key = string(keys) + line.Key
		if err := line.checkKey(keys, lines); err != nil {
			return nil, err
		}
		lines = append(lines, line)
	}
}

func (line backupLine) checkKey(keys keyspace, earlier []backupLine) error {
	switch rec := keys.recordAt(line.Key); {
	case len(earlier) == 0 && line.Key != keys.format():
		return errors.New("it does not begin with its format version")
	case len(earlier) == 0:
		// A newer backup is refused as that, and not for some key that this build does not know.
		if _, err := parseFormat(line.Value); err != nil {
			return err
		}
	case rec == nil || string(keys)+rec.path() != line.Key:
		return fmt.Errorf("key %.200q names no record", line.Key)
	case line.Key <= earlier[len(earlier)-1].Key:
		return fmt.Errorf("key %.200q is repeated or out of order", line.Key)
	}
	if len(line.Key)+len(line.Value) > maxBatchBytes {
		return fmt.Errorf("key %.200q is %w", line.Key, ErrTooLarge)
	}
	return nil
}

// checkValues reads the records of lines whose keys have been checked.
func checkValues(lines []backupLine, keys keyspace) error {
	format, err := parseFormat(lines[0].Value)
	if err != nil {
		return err
	}
	reader := newReader(keys)
	for _, line := range lines[1:] {
		rec, err := reader.read(line.Key, nonNil(line.Value))
		if err != nil {
			return err
		}
		if rec.minFormat() > format {
			return fmt.Errorf("key %.200q needs format %d, and the backup has format %d", line.Key, rec.minFormat(), format)
		}
	}
	if len(reader.parts) > 0 {
		return fmt.Errorf("%d parts belong to no report", len(reader.parts))
	}
	return nil
}

func restore(ctx context.Context, l *Ledger, lines []backupLine) error {
	leftovers, version, err := l.checkRestorable(ctx)
	if err != nil {
		return err
	}
	// Each step compares and bumps the version, so a berth or another restore cannot write in between.
	send := func(ops ...clientv3.Op) error {
		ctx, cancel := context.WithTimeout(ctx, 6*requestTimeout)
		defer cancel()
		response, err := l.client.Txn(ctx).
			If(clientv3.Compare(clientv3.ModRevision(l.keys.version()), "=", version)).
			Then(append(ops, clientv3.OpPut(l.keys.version(), ""))...).
			Commit()
		if err != nil {
			return storeError(err)
		}
		if !response.Succeeded {
			return errors.New("something else is writing to it; stop that, and restore again")
		}
		version = response.Header.Revision
		return nil
	}
	steps := [][]clientv3.Op{{clientv3.OpPut(l.keys.format(), restoring)}}
	steps = slices.AppendSeq(steps, slices.Chunk(leftovers, maxFlatWrites))
	steps = append(steps, putBatches(lines[1:])...)
	steps = append(steps, putBatches(lines[:1])...)
	for _, ops := range steps {
		if err := send(ops...); err != nil {
			return err
		}
	}
	return nil
}

// checkRestorable fails unless the store may be restored into. It returns the deletions of
// what an interrupted restore has left, and the store's version.
func (l *Ledger) checkRestorable(ctx context.Context) (leftovers []clientv3.Op, version int64, err error) {
	interrupted := false
	_, err = l.scan(ctx, func(kv *mvccpb.KeyValue) error {
		switch key := string(kv.Key); {
		case key == l.keys.format():
			interrupted = string(kv.Value) == restoring
			if !interrupted {
				_, err := parseFormat(kv.Value) // a newer format may have records that this build does not recognise
				return err
			}
		case key == l.keys.version():
			version = kv.ModRevision
		case l.keys.recordAt(key) != nil:
			leftovers = append(leftovers, clientv3.OpDelete(key))
		}
		return nil
	})
	if err == nil && len(leftovers) > 0 && !interrupted {
		err = fmt.Errorf("it holds %d records; restore into a new data directory or key prefix", len(leftovers))
	}
	return leftovers, version, err
}

// putBatches cuts lines into transactions.
func putBatches(lines []backupLine) (batches [][]clientv3.Op) {
	size := 0
	for _, line := range lines {
		last := len(batches) - 1
		lineSize := len(line.Key) + len(line.Value)
		if last < 0 || len(batches[last]) == maxFlatWrites || size+lineSize > maxBatchBytes {
			batches = append(batches, nil)
			last, size = last+1, 0
		}
		size += lineSize
		batches[last] = append(batches[last], clientv3.OpPut(line.Key, string(line.Value)))
	}
	return batches
}
