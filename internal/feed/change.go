package feed

import "k8s.io/apimachinery/pkg/types"

// Change is an event, a whole listing, or just a later resourceVersion.
type Change[T any] struct {
	// Reset says that Put is all there is.
	Reset           bool
	Put, Deleted    []T
	ResourceVersion uint64
}

// IsBookmark reports whether the change is just a later resourceVersion.
func (c Change[T]) IsBookmark() bool { return !c.Reset && len(c.Put)+len(c.Deleted) == 0 }

// Apply makes a change to a map of objects. As with append, the caller keeps the result.
// A feed begins with a listing, so the map may be nil until then.
func Apply[Key comparable, T any](known map[Key]T, change Change[T], keyOf func(T) Key) map[Key]T {
	if change.Reset {
		known = map[Key]T{}
	}
	for _, object := range change.Put {
		known[keyOf(object)] = object
	}
	for _, object := range change.Deleted {
		delete(known, keyOf(object))
	}
	return known
}

// ApplyByNamespace is [Apply] for a map by namespace and then by name. A namespace without objects has no entry.
func ApplyByNamespace[T any](known map[string]map[string]T, change Change[T], keyOf func(T) types.NamespacedName) map[string]map[string]T {
	if change.Reset {
		known = map[string]map[string]T{}
	}
	for _, object := range change.Put {
		key := keyOf(object)
		if known[key.Namespace] == nil {
			known[key.Namespace] = map[string]T{}
		}
		known[key.Namespace][key.Name] = object
	}
	for _, object := range change.Deleted {
		key := keyOf(object)
		delete(known[key.Namespace], key.Name)
		if len(known[key.Namespace]) == 0 {
			delete(known, key.Namespace)
		}
	}
	return known
}
