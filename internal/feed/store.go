package feed

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// store adapts a feed to the untyped interface that a reflector writes to.
type store[O Object, T any] struct {
	Config[O, T]
	feed *Feed
}

// converted stands in for an object while the reflector gathers a listing, so
// that the whole objects are never in memory together.
type converted[T any] struct {
	namespace, name, version string
	value                    T
}

// GetObjectMeta gives the reflector its key. It is made on demand, since an ObjectMeta is as large as all that berth keeps of a pod.
func (c *converted[T]) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: c.namespace, Name: c.name, ResourceVersion: c.version}
}

func (s *store[O, T]) convert(object any) (*converted[T], error) {
	switch o := object.(type) {
	case *converted[T]:
		return o, nil
	case O:
		return &converted[T]{o.GetNamespace(), o.GetName(), o.GetResourceVersion(), s.Convert(o)}, nil
	}
	return nil, fmt.Errorf("%s: unexpected object of type %T", s.Name, object)
}

func (s *store[O, T]) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return s.convert(object) }
}

func (s *store[O, T]) Add(object any) error { return s.Update(object) }

func (s *store[O, T]) Update(object any) error {
	c, err := s.convert(object)
	if err == nil {
		s.Apply(Change[T]{Put: []T{c.value}, ResourceVersion: Version(c.version)})
	}
	return err
}

func (s *store[O, T]) Delete(object any) error {
	c, err := s.convert(object)
	if err == nil {
		s.Apply(Change[T]{Deleted: []T{c.value}, ResourceVersion: Version(c.version)})
	}
	return err
}

func (s *store[O, T]) Replace(objects []any, resourceVersion string) error {
	change := Change[T]{Reset: true, Put: make([]T, len(objects)), ResourceVersion: Version(resourceVersion)}
	for i, object := range objects {
		c, err := s.convert(object)
		if err != nil {
			return err
		}
		change.Put[i] = c.value
	}
	s.Apply(change)
	s.feed.locked(func() { s.feed.listErr = nil })
	s.feed.setAbsence(Present)
	return nil
}

// Bookmark passes on how far the watch has read when no object that it selects has changed.
func (s *store[O, T]) Bookmark(resourceVersion string) error {
	s.Apply(Change[T]{ResourceVersion: Version(resourceVersion)})
	return nil
}

func (*store[O, T]) Resync() error { return nil }
