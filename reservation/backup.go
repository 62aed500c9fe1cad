package reservation

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// restoring stands in the format key until a restore is complete.
const restoring = "restoring"

// backupLine is one key, below the prefix. A backup is gzipped lines of these, the format first.
type backupLine struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// recordAt returns the absent record of a key. It is nil for a key that holds no
// state, such as one of a fleet whose prefix lies below this one.
func (k keyspace) recordAt(key string) record {
	rec, _ := k.decode(key, nil) // only a value can be damaged
	return rec
}

// Backup writes everything that is stored, as of one revision. Either kind of store can be restored from it.
func (l *Ledger) Backup(ctx context.Context, to io.Writer) error {
	packer := gzip.NewWriter(to)
	lines := jsontext.NewEncoder(packer)
	_, err := l.scan(ctx, func(kv *mvccpb.KeyValue) error {
		key := string(kv.Key)
		rec := l.keys.recordAt(key)
		// Watermarks coordinate replicas that are running, and mean nothing to later ones.
		if _, passing := rec.(watermarkRecord); passing || rec == nil && key != l.keys.format() {
			return nil
		}
		return json.MarshalEncode(lines, backupLine{strings.TrimPrefix(key, string(l.keys)), kv.Value})
	})
	if err != nil {
		return err
	}
	return packer.Close()
}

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
	return len(lines) - 1, nil
}

func readBackup(from io.Reader, keys keyspace) (lines []backupLine, err error) {
	unpacker, err := gzip.NewReader(from)
	if err != nil {
		return nil, err
	}
	for dec := jsontext.NewDecoder(unpacker); ; {
		var line backupLine
		if err := json.UnmarshalDecode(dec, &line); errors.Is(err, io.EOF) && len(lines) > 0 {
			return lines, nil
		} else if err != nil {
			return nil, err
		}
		line.Key = string(keys) + line.Key
		if err := line.check(keys, lines); err != nil {
			return nil, err
		}
		lines = append(lines, line)
	}
}

// check refuses whatever the store would refuse half-way, or berth could not open afterwards.
func (line backupLine) check(keys keyspace, earlier []backupLine) error {
	switch rec := keys.recordAt(line.Key); {
	case len(earlier) == 0 && line.Key != keys.format():
		return errors.New("it does not begin with its format version")
	case len(earlier) == 0:
	case rec == nil || string(keys)+rec.path() != line.Key:
		return fmt.Errorf("key %.200q names no record", line.Key)
	case line.Key <= earlier[len(earlier)-1].Key:
		return fmt.Errorf("key %.200q is repeated or out of order", line.Key)
	}
	if len(line.Key)+len(line.Value) > maxBatchBytes {
		return fmt.Errorf("key %.200q is %w", line.Key, ErrTooLarge)
	}
	return keys.check(line.Key, line.Value)
}

func restore(ctx context.Context, l *Ledger, lines []backupLine) error {
	leftovers, version, err := l.vacancy(ctx)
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
		if version = response.Header.Revision; !response.Succeeded {
			return errors.New("something else is writing to it; stop that, and restore again")
		}
		return nil
	}
	steps := [][]clientv3.Op{{clientv3.OpPut(l.keys.format(), restoring)}}
	steps = slices.AppendSeq(steps, slices.Chunk(leftovers, maxFlatWrites))
	steps = append(steps, putsOf(lines[1:])...)
	steps = append(steps, putsOf(lines[:1])...)
	for _, ops := range steps {
		if err := send(ops...); err != nil {
			return err
		}
	}
	return nil
}

// vacancy fails unless the store may be restored into. It returns the deletions of
// what an interrupted restore has left, and the store's version.
func (l *Ledger) vacancy(ctx context.Context) (leftovers []clientv3.Op, version int64, err error) {
	interrupted := false
	_, err = l.scan(ctx, func(kv *mvccpb.KeyValue) error {
		switch key := string(kv.Key); {
		case key == l.keys.format():
			if interrupted = string(kv.Value) == restoring; !interrupted {
				return checkFormat(kv.Value) // another format may have records that this build cannot tell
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

// putsOf cuts lines into transactions.
func putsOf(lines []backupLine) (batches [][]clientv3.Op) {
	size := 0
	for _, line := range lines {
		last := len(batches) - 1
		if size += len(line.Key) + len(line.Value); last < 0 || len(batches[last]) == maxFlatWrites || size > maxBatchBytes {
			batches, last, size = append(batches, nil), last+1, len(line.Key)+len(line.Value)
		}
		batches[last] = append(batches[last], clientv3.OpPut(line.Key, string(line.Value)))
	}
	return batches
}
