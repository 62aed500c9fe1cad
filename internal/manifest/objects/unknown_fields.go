package objects

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/internal/manifest"
)

// A container with "resource:" for "resources:" asks for nothing, and so fits anywhere. An API server would refuse it.
// berth only warns, since the field may instead be one of a later version of Kubernetes.

// unknownFieldIn returns the path of the first field that the type T lacks, or is empty.
func unknownFieldIn[T any](f *field) string {
	err := json.Unmarshal(f.value, new(T), json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true))
	if fault, ok := errors.AsType[*json.SemanticError](err); ok && errors.Is(err, json.ErrUnknownName) {
		return strings.TrimPrefix(f.path+"."+fieldOf(fault.JSONPointer), ".")
	}
	return ""
}

// warnOfUnknownField checks a whole document against its type.
func warnOfUnknownField[T any](r *reader, d manifest.Document) {
	r.warnOfField(d, unknownFieldIn[T](documentField(d.JSON)))
}

// warnOfField does nothing for the empty path, or for a field that has a warning already.
func (r *reader) warnOfField(d manifest.Document, path string) {
	if path != "" && !r.warnings.mentions(d, path) {
		r.warnings.add(unknownFields, d, path, fmt.Sprintf("%.200q is not a field of a %s, and is ignored", path, d.Kind))
	}
}

// warnOfUnknownControllerFields checks what berth has a type for. An object with a UID has passed an API server's checks.
func (r *reader) warnOfUnknownControllerFields(c *controller, root *field) {
	switch {
	case c.meta.UID != "":
	case c.kind.unknownField != nil:
		r.warnOfField(c.document, c.kind.unknownField(root))
	default:
		for _, t := range c.templates {
			r.warnOfField(c.document, unknownFieldIn[corev1.PodTemplateSpec](t.source))
		}
	}
}
