package objects

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/openapi"
)

// maxReplicas is the limit of berth's own workloads.
const maxReplicas = 1_000_000

// field is a part of a document that is found by its path. It lets berth read the kinds of
// other projects without their Go types. A field that the document lacks has no value.
type field struct {
	path    string
	value   jsontext.Value
	members map[string]*field
	// faults is shared by all the fields of a document, so that a caller can read many and check once.
	faults *fieldFaults
}

// fieldFaults is what was found wrong in the fields that have been read.
type fieldFaults struct {
	first error
	// misspelt maps the path of a key such as "replica" to the key that was probably meant.
	misspelt map[string]string
}

func documentField(document []byte) *field {
	return &field{value: document, faults: &fieldFaults{misspelt: map[string]string{}}}
}

func (f *field) exists() bool { return len(f.value) > 0 && f.value.Kind() != 'n' }

func (f *field) fail(reason string) {
	f.faults.first = cmp.Or[error](f.faults.first, &openapi.FieldError{Field: f.path, Reason: reason})
}

// at follows a path such as "spec.template". The empty path leads to a field without a value.
func (f *field) at(path string) *field {
	if path == "" {
		return &field{path: f.path, faults: f.faults}
	}
	for key := range strings.SplitSeq(path, ".") {
		f = f.member(key)
	}
	return f
}

// member matches a key in any case, as the decoder of Kubernetes' own types does.
func (f *field) member(key string) *field {
	members := f.allMembers()
	if found := members[strings.ToLower(key)]; found != nil {
		return found
	}
	singular := strings.TrimSuffix(strings.ToLower(key), "s")
	if similar := cmp.Or(members[singular], members[singular+"s"]); similar != nil {
		f.faults.misspelt[similar.path] = key
	}
	return f.child(key, nil)
}

func (f *field) child(key string, value jsontext.Value) *field {
	return &field{path: strings.TrimPrefix(f.path+"."+key, "."), value: value, faults: f.faults}
}

// allMembers returns the members of an object by their keys in lower case.
func (f *field) allMembers() map[string]*field {
	if f.members != nil {
		return f.members
	}
	f.members = map[string]*field{}
	values := valueOf[map[string]jsontext.Value](f)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		member := f.child(key, values[key])
		if other := f.members[strings.ToLower(key)]; other != nil {
			member.fail("is given twice, also as " + other.path)
		}
		f.members[strings.ToLower(key)] = member
	}
	return f.members
}

// items returns the items of a list.
func (f *field) items() (items []*field) {
	for i, value := range valueOf[[]jsontext.Value](f) {
		items = append(items, &field{path: fmt.Sprintf("%s[%d]", f.path, i), value: value, faults: f.faults})
	}
	return items
}

// count reads a number of pods or of groups, and returns unstated if there is none.
func (f *field) count(unstated int32) int32 {
	if !f.exists() {
		return unstated
	}
	n := valueOf[int32](f)
	if n < 0 || n > maxReplicas {
		f.fail(fmt.Sprintf("must be between 0 and %d, not %d", maxReplicas, n))
		return 0
	}
	return n
}

// valueOf decodes a field. It returns the zero value for one that is absent or has a fault.
func valueOf[T any](f *field) (value T) {
	if !f.exists() {
		return value
	}
	decoded, err := openapi.DecodeKubernetes[T](f.value)
	if err != nil {
		f.faults.first = cmp.Or(f.faults.first, object.Within(f.path, err))
		return value
	}
	return *decoded
}
