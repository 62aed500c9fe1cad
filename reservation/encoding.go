package reservation

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth/berth/fleet"
)

const (
	compressAbove = 4 << 10
	// maxValueBytes leaves room in a transaction for the writes that go with a value.
	maxValueBytes = 1 << 20
)

// nonNil keeps an empty value apart from a deleted one.
func nonNil(value []byte) []byte {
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
	return compress(plain, maxValueBytes)
}

var errOverLimit = errors.New("over the limit")

// marshalUpTo gives up with errOverLimit as soon as the JSON is longer than limit.
func marshalUpTo(report *fleet.Report, limit int) ([]byte, error) {
	out := &limitedBuffer{limit: limit}
	err := json.MarshalWrite(out, report)
	return out.bytes, err
}

type limitedBuffer struct {
	bytes []byte
	limit int
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if len(b.bytes)+len(p) > b.limit {
		return 0, errOverLimit
	}
	b.bytes = append(b.bytes, p...)
	return len(p), nil
}

// compress gzips JSON unless it is short, and fails if the result is longer than limit.
func compress(plain []byte, limit int) ([]byte, error) {
	if len(plain) <= compressAbove {
		return plain, nil
	}
	var compressed bytes.Buffer
	gzipWriter := gzip.NewWriter(&compressed)
	if _, err := gzipWriter.Write(plain); err != nil {
		return nil, err
	}
	if err := gzipWriter.Close(); err != nil {
		return nil, err
	}
	if compressed.Len() > limit {
		return nil, fmt.Errorf("%w: %d bytes once compressed, and the limit is %d", ErrTooLarge, compressed.Len(), limit)
	}
	return compressed.Bytes(), nil
}

var gzipMagic = []byte{0x1f, 0x8b}

// withoutInputLimits lifts the limits on users' input, since one key that cannot be read stops every replica.
var withoutInputLimits = json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, r *fleet.Resources) error { return r.Restore(dec) }))

func decode[T any](stored []byte) (*T, error) {
	if stored == nil {
		return nil, nil //nolint:nilnil // an absent record has no value
	}
	if bytes.HasPrefix(stored, gzipMagic) {
		gzipReader, err := gzip.NewReader(bytes.NewReader(stored))
		if err != nil {
			return nil, err
		}
		stored, err = io.ReadAll(gzipReader)
		if err != nil {
			return nil, err
		}
	}
	value := new(T)
	if err := json.Unmarshal(stored, value, withoutInputLimits); err != nil {
		return nil, err
	}
	return value, nil
}
