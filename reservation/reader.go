package reservation

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/berth/berth/fleet"
)

// reader decodes keys into records, and joins the parts of split reports. It must be
// given a report's parts before the report, as it is in the order of their keys.
type reader struct {
	keys keyspace
	// parts has the values that no report has used yet, by path.
	parts map[string][]byte
}

func newReader(keys keyspace) *reader { return &reader{keys: keys, parts: map[string][]byte{}} }

// read is [keyspace.decode], except that a split report comes with its value.
func (r *reader) read(key string, value []byte) (record, error) {
	rec, err := r.keys.decode(key, value)
	switch rec := rec.(type) {
	case partRecord:
		if value != nil {
			r.parts[rec.path()] = bytes.Clone(value)
		}
	case reportRecord:
		if rec.parts.count > 0 {
			rec.value, err = r.join(rec)
			return rec, damaged(key, err)
		}
	}
	return rec, err
}

func (r *reader) join(rec reportRecord) (*fleet.Report, error) {
	whole := []byte{}
	for _, part := range rec.parts.records(rec.target) {
		value, found := r.parts[part.path()]
		if !found {
			return nil, fmt.Errorf("its part %q is missing", part.path())
		}
		whole = append(whole, value...)
		delete(r.parts, part.path())
	}
	return decode[fleet.Report](whole)
}

// check vets a key of a store that is not open yet.
func (r *reader) check(key string, value []byte) error {
	if !strings.HasPrefix(key, string(r.keys)) {
		return nil
	}
	_, err := r.read(key, nonNil(value))
	return err
}
