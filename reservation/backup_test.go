package reservation

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func gzipped(plain []byte) []byte {
	var compressed bytes.Buffer
	gzipWriter := gzip.NewWriter(&compressed)
	_, _ = gzipWriter.Write(plain) // a buffer takes anything
	_ = gzipWriter.Close()
	return compressed.Bytes()
}

func linesOf(lines ...backupLine) (plain []byte) {
	for _, line := range lines {
		encoded, _ := json.Marshal(line) // text and bytes always encode
		plain = append(append(plain, encoded...), '\n')
	}
	return plain
}

var formatLine = backupLine{"format", []byte("1")}

func TestADamagedBackupIsRefusedBeforeTheStoreIsTouched(t *testing.T) {
	t.Parallel()
	target := backupLine{"targets/a", []byte("{}")}
	formatTwo := backupLine{"format", []byte("2")}
	part, split := backupLine{"report-parts/a/U/0", []byte("{}")}, backupLine{"targets/a", []byte("parts U 1")}
	whole, dir := gzipped(linesOf(formatLine, target)), t.TempDir()
	refused := func(backup []byte, cause string) {
		t.Helper()
		if _, err := Restore(t.Context(), Config{DataDir: dir}, bytes.NewReader(backup)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Fatalf("got %v, want %q", err, cause)
		}
	}
	for length := range whole {
		refused(whole[:length], "cannot be used")
	}
	for cause, lines := range map[string][]backupLine{
		"cannot be used":  nil,
		"upgrade berth":   {{"format", []byte("3")}, {"unknown/a", []byte("{}")}},
		"needs format 2":  {formatLine, part, split},
		"is missing":      {formatTwo, split},
		"no report":       {formatTwo, part},
		"not a list":      {formatTwo, {"targets/a", []byte("parts U 0")}},
		"does not begin":  {target},
		"is damaged":      {formatLine, {"targets/a", []byte("{")}},
		"repeated":        {formatLine, target, target},
		"names no record": {formatLine, {"eu/targets/a", []byte("{}")}},
		"targets/%61":     {formatLine, {"targets/%61", []byte("{}")}},
		"too large":       {formatLine, {"targets/a", bytes.Repeat([]byte(" "), maxBatchBytes)}},
	} {
		refused(gzipped(linesOf(lines...)), cause)
	}
	if made, err := os.ReadDir(dir); err != nil || len(made) > 0 {
		t.Errorf("the directory has %v, %v", made, err)
	}
}

// interposed calls a function before each transaction.
type interposed struct {
	clientv3.KV
	before func()
}

func (i interposed) Txn(ctx context.Context) clientv3.Txn {
	i.before()
	return i.KV.Txn(ctx)
}

func TestAnInterruptedRestoreDoesNotOpenAndCanBeRunAgain(t *testing.T) {
	t.Parallel()
	lines := []backupLine{formatLine}
	for i := range 2*maxFlatWrites + 1 {
		// The first few are too large to share a transaction.
		lines = append(lines, backupLine{fmt.Sprintf("targets/t%03d", i), fmt.Appendf(nil, "%*s", max(0, 3-i)*300<<10, "{}")})
	}
	large, small := gzipped(linesOf(lines...)), gzipped(linesOf(formatLine, backupLine{"targets/a", []byte(`{"allocatable":{"cpu":"1"}}`)}))
	config := startEtcd(t).config()
	for step := 2; ; step++ {
		config.Prefix = fmt.Sprintf("/step%d/", step)
		client, closeStore, err := connect(t.Context(), config, nil)
		must(t, err)
		t.Cleanup(closeStore)
		l, sent, direct := &Ledger{client: client, keys: keyspace(config.Prefix)}, 0, client.KV
		client.KV = interposed{direct, func() {
			sent++
			if sent == step {
				_, err := direct.Put(t.Context(), l.keys.version(), "") // as any other writer does
				must(t, err)
			}
		}}
		read, err := readBackup(bytes.NewReader(large), l.keys)
		must(t, err)
		err = restore(t.Context(), l, read)
		if sent < step {
			must(t, err)
			if step < 6 || len(open(t, config).Latest().Targets()) != len(lines)-1 {
				t.Errorf("a whole restore took %d transactions, or lost targets", sent)
			}
			return
		}
		if _, opened := Open(t.Context(), config); err == nil || !errors.Is(opened, ErrFormat) || !strings.Contains(opened.Error(), "interrupted") {
			t.Fatalf("interrupted at step %d: the restore gave %v, and opening %v", step, err, opened)
		}
		_, err = Restore(t.Context(), config, bytes.NewReader(small))
		must(t, err)
		wantContent(t, open(t, config), "[a:cpu=1]")
	}
}

// A backup is refused, or is its format and then distinct records.
func FuzzBackups(f *testing.F) {
	lines := formatOne(f)
	f.Add(linesOf(lines[:3]...))
	f.Add(linesOf(lines...))
	f.Fuzz(func(t *testing.T, plain []byte) {
		for _, file := range [][]byte{plain, gzipped(plain)} {
			lines, err := readBackup(bytes.NewReader(file), testKeys)
			if err != nil {
				continue
			}
			_, err = parseFormat(lines[0].Value)
			must(t, err)
			var paths []string
			for _, line := range lines[1:] {
				rec, err := testKeys.decode(line.Key, nonNil(line.Value))
				must(t, err)
				if slices.Contains(paths, rec.path()) {
					t.Errorf("%s is there twice", rec.path())
				}
				paths = append(paths, rec.path())
			}
		}
	})
}
