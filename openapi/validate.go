package openapi

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/go-playground/validator/v10"
)

const maxNameBytes = 253

// checker is a request with rules that span fields, and so cannot be tags. It
// may rely on the tags having passed.
type checker interface{ check() error }

var tagValidator = sync.OnceValue(func() *validator.Validate {
	v := validator.New(validator.WithRequiredStructEnabled())
	v.RegisterTagNameFunc(func(field reflect.StructField) string {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		return name
	})
	v.RegisterAlias("replicas", "min=0,max=1000000")
	if err := v.RegisterValidation("name", func(f validator.FieldLevel) bool { return nameFault(f.Field().String()) == "" }); err != nil {
		panic(err)
	}
	return v
})

// Validate returns a [*FieldError] for the first rule that a request breaks.
// It takes a pointer to one of this package's structs.
func Validate[T any](request *T) error {
	err := tagValidator().Struct(request)
	if faults, ok := errors.AsType[validator.ValidationErrors](err); ok {
		return invalid(wirePath(faults[0].Namespace()), explainTag(faults[0]))
	}
	if c, ok := any(request).(checker); ok && err == nil {
		return c.check()
	}
	return err
}

// wirePath turns "ScheduleRequest.Question.Subject.workload.replicas" into "workload.replicas".
// It drops the root type and embedded structs, which are the only segments with Go names.
func wirePath(namespace string) string {
	isGoName := func(segment string) bool { return unicode.IsUpper(rune(segment[0])) }
	return strings.Join(slices.DeleteFunc(strings.Split(namespace, ".")[1:], isGoName), ".")
}

func explainTag(fault validator.FieldError) string {
	isList := fault.Kind() == reflect.Slice
	switch tag := fault.ActualTag(); {
	case tag == "name":
		return nameFault(reflect.ValueOf(fault.Value()).String())
	case tag == "required":
		return "is required"
	case tag == "oneof":
		return "must be one of " + strings.ReplaceAll(fault.Param(), " ", ", ")
	case tag == "min" && isList:
		return "must list at least " + fault.Param()
	case tag == "max" && isList:
		return "must list at most " + fault.Param()
	case tag == "min":
		return fmt.Sprintf("must be at least %s, not %v", fault.Param(), fault.Value())
	case tag == "max":
		return fmt.Sprintf("must be at most %s, not %v", fault.Param(), fault.Value())
	default:
		return "breaks the rule " + tag
	}
}

// nameFault says why text cannot be a name, or returns "". A name must be usable as a path segment.
func nameFault(name string) string {
	switch {
	case name == "":
		return "is required"
	case len(name) > maxNameBytes:
		return fmt.Sprintf("must be at most %d bytes long", maxNameBytes)
	case !utf8.ValidString(name):
		return "must be valid UTF-8"
	case strings.ContainsFunc(name, unicode.IsControl):
		return "must not contain control characters"
	case strings.Contains(name, "/"):
		return `must not contain "/"`
	case name == "." || name == "..":
		return `must not be "." or ".."`
	}
	return ""
}

// distinct refuses a list in which a name comes twice. path has a %d for the index.
func distinct[T any](path string, list []T, nameOf func(T) string) error {
	seen := make(map[string]bool, len(list))
	for i, item := range list {
		name := nameOf(item)
		if seen[name] {
			return invalid(fmt.Sprintf(path, i), fmt.Sprintf("%q is repeated", name))
		}
		seen[name] = true
	}
	return nil
}

func distinctTargets(targets []string) error {
	return distinct("targets[%d]", targets, func(name string) string { return name })
}
