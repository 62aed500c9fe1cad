package objects

import (
	"errors"
	"strings"

	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

// targetDocument is a report with a name.
type targetDocument struct {
	Kind string `json:"kind"`
	Name string `json:"name" validate:"name"`
	openapi.Report
}

func (r *reader) addTarget(d manifest.Document) error {
	target, err := openapi.Decode[targetDocument](d.JSON)
	if err != nil {
		return err
	}
	return r.putTarget(d, target.Name, target.ToFleet())
}

// IsWorkload reports whether a document can only be a workload as the API takes it.
func IsWorkload(d manifest.Document) bool {
	h, err := openapi.DecodeKubernetes[header](d.JSON)
	return (d.Kind == "" || d.Kind == openapi.DefaultKind) && (err != nil || printedReader(h) == nil)
}

// DecodeWorkload reads a workload as the API takes it. An error has the file and the line.
func DecodeWorkload(d manifest.Document) (*openapi.Workload, error) {
	stated, err := decodeWorkload(d)
	if err != nil {
		return nil, locate(d, err)
	}
	return stated, nil
}

func decodeWorkload(d manifest.Document) (*openapi.Workload, error) {
	stated, err := openapi.Decode[openapi.Workload](d.JSON)
	if err != nil {
		return nil, err
	}
	// The rules that span fields are checked as part of a request.
	return stated, withinWorkload(openapi.Validate(&openapi.Subject{Workload: stated}))
}

func (r *reader) addWorkload(d manifest.Document) error {
	stated, err := decodeWorkload(d)
	if err != nil {
		return err
	}
	w := stated.ToFleet()
	r.resolveLater(d, func() error {
		r.Pending = append(r.Pending, Pending{Workload: w, Subject: openapi.Subject{Workload: stated}})
		return nil
	})
	return r.registerOnce(d, w.String())
}

// withinWorkload makes the path of a request's faulty field start at the workload.
func withinWorkload(err error) error {
	if fault, ok := errors.AsType[*openapi.FieldError](err); ok {
		fault.Field = strings.TrimPrefix(fault.Field, "workload.")
	}
	return err
}
