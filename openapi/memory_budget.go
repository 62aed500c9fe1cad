package openapi

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json/jsontext"
)

// What a body may take in memory, once decoded. Objects from a real cluster take one to three
// times their length, and bare ones from a test some ten times.
const (
	freeMemory    = 4 << 20
	memoryPerByte = 16
	maxMemory     = 512 << 20
)

// memoryBudget stops a decoder whose input grows out of proportion. The 3 bytes "{}," become a
// container of over 400 bytes, or a pod of over 1,200. A limit on each list is not enough, since
// lists nest: 100 pods of 20,000 empty containers are 6 MiB of JSON, and more than 800 MiB decoded.
//
// It counts what the decoder allocates by type: items of lists, entries of maps, and what pointers
// point to. Strings are left out, since they take no more than their text.
type memoryBudget struct {
	spent int64
	// lastOffset is where the last value began. A pointer and then its target are seen at the same place.
	lastOffset int64
	// entrySizes has, for each depth of nesting, the size of an entry if a map is being read there, or else 0.
	entrySizes []int64
}

func (b *memoryBudget) reset() { *b = memoryBudget{lastOffset: -1, entrySizes: b.entrySizes[:0]} }

// charge counts the next value, and refuses it if that exceeds the budget. The decoder calls it with
// a pointer to the destination, and takes ErrUnsupported to mean that it should read the value as usual.
func (b *memoryBudget) charge(dec *jsontext.Decoder, into any) error {
	offset := dec.InputOffset()
	if offset == b.lastOffset {
		return errors.ErrUnsupported
	}
	b.lastOffset = offset
	b.spent += b.sizeOfNext(dec, reflect.TypeOf(into).Elem())
	switch {
	case b.spent > maxMemory:
		return refuseNext(dec, fmt.Errorf("the body has too many items: they would take more than %d MiB of memory", maxMemory>>20))
	case b.spent > freeMemory+memoryPerByte*offset:
		return refuseNext(dec, fmt.Errorf("the body has too many empty or tiny items: they would take more than %d times its size in memory", memoryPerByte))
	}
	return errors.ErrUnsupported
}

// sizeOfNext returns what is allocated for the next value. A field of a struct was paid for with the struct.
func (b *memoryBudget) sizeOfNext(dec *jsontext.Decoder, t reflect.Type) (size int64) {
	depth := dec.StackDepth()
	for len(b.entrySizes) < depth+2 {
		b.entrySizes = append(b.entrySizes, 0)
	}
	switch within, index := dec.StackIndex(depth); {
	case within == '[':
		size = int64(t.Size())
	case index == 0:
		size = 7 * b.entrySizes[depth] // With the value's charge, these are the 8 slots that a Go map starts with.
	default:
		size = b.entrySizes[depth] // The key and the value are each charged, since a map may be half empty.
	}

	for t.Kind() == reflect.Pointer && dec.PeekKind() != 'n' {
		t = t.Elem()
		size += int64(t.Size())
	}
	b.entrySizes[depth+1] = 0
	if t.Kind() == reflect.Map {
		b.entrySizes[depth+1] = int64(t.Key().Size() + t.Elem().Size())
	}
	return size
}
