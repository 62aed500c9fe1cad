// Package objects makes a fleet, and the workloads that wait for it, of the
// documents in users' files. It does what an API server and its controllers
// would have done to them, and leaves the translation to the packages kube and karmada.
package objects

import (
	"errors"
	"fmt"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/devices"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

// Set is what some files describe.
type Set struct {
	Reports map[string]*fleet.Report
	// Budgets are those that belong to no one target.
	Budgets map[fleet.BudgetID]fleet.Budget
	// Pending are in the order of the files.
	Pending []Pending
	// Names says what the requests for devices are counted as.
	Names *devices.Names
	// Warnings may hold users' text.
	Warnings []string
}

// Pending is a workload that waits for a place.
type Pending struct {
	Workload *fleet.Workload
	// Subject asks a server about the same workload.
	Subject openapi.Subject
}

// Read takes every kind that it knows, and names the others in a warning.
func Read(documents []manifest.Document) (*Set, error) { return newReader().read(documents) }

// Subjects returns what is pending, for a server that knows the fleet.
func Subjects(documents []manifest.Document) (subjects []openapi.Subject, warnings []string, err error) {
	r := newReader()
	r.forServer = true
	set, err := r.read(documents)
	if err != nil {
		return nil, nil, err
	}
	for _, p := range set.Pending {
		subjects = append(subjects, p.Subject)
	}
	return subjects, set.Warnings, nil
}

// Targets is [Read] for documents that must all be Targets or Clusters. One without a kind is a Target.
func Targets(documents []manifest.Document) (*Set, error) {
	r := newReader()
	for _, d := range documents {
		if d.Kind == "" {
			d.Kind = kindTarget
		}
		if d.Kind != kindTarget && d.Kind != object.KindCluster {
			return nil, Locate(d, invalid("kind", "%.80q is not Target or Cluster", d.Kind))
		}
		if err := r.decode(d); err != nil {
			return nil, Locate(d, err)
		}
	}
	r.Warnings = r.warnings.lines()
	return &r.Set, nil
}

func invalid[T any](field, format string, value T) error {
	return &openapi.FieldError{Field: field, Reason: fmt.Sprintf(format, value)}
}

// Locate puts the file and line of the faulty field before an error.
func Locate(d manifest.Document, err error) error {
	var field string
	if fault, ok := errors.AsType[*openapi.FieldError](err); ok {
		field = fault.Field
	} else if _, repeated := errors.AsType[*duplicateError](err); repeated {
		field = "name"
	}
	return fmt.Errorf("%s: %w", d.Place(field), err)
}
