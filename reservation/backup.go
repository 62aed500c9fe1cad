package reservation

import (
	"compress/gzip"
	"context"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.etcd.io/etcd/api/v3/mvccpb"
)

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
	gzipWriter := gzip.NewWriter(to)
	lines := jsontext.NewEncoder(gzipWriter)
	_, err := l.scan(ctx, func(kv *mvccpb.KeyValue) error {
		key := string(kv.Key)
		switch l.keys.recordAt(key).(type) {
		case nil, watermarkRecord, preemptCallRecord:
			// The last two coordinate replicas that are running, and mean nothing to later ones.
			return nil
		}
		return json.MarshalEncode(lines, backupLine{strings.TrimPrefix(key, string(l.keys)), kv.Value})
	})
	if err != nil {
		return err
	}
	return gzipWriter.Close()
}
