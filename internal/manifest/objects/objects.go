// Package objects makes a fleet, and the workloads that wait for it, of the
// documents in users' files. It does what an API server and its controllers
// would have done to them, and leaves the translation to the packages kube and karmada.
package objects

import (
	"errors"
	"fmt"
	"time"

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
	// Held are the reservations that have their room already. Of two with one name, the later counts.
	Held []*fleet.Reservation
	// Reserved has an entry for each target that berth get has printed. Held may explain only a part of it.
	Reserved map[string]ReservedRoom
	// Known are the waiting workloads that the files only name, and that a server can be asked about.
	Known []openapi.ID
	// Names says what the requests for devices are counted as.
	Names *devices.Names
	// Warnings may hold users' text.
	Warnings []string
}

// ReservedRoom is what a server had reserved on a target.
type ReservedRoom struct {
	All fleet.Resources
	// Promised is the part that others could still borrow.
	Promised fleet.Resources
}

// Pending is a workload that waits for a place.
type Pending struct {
	Workload *fleet.Workload
	// Subject asks a server about the same workload.
	Subject openapi.Subject
	// Gang is the same for the workloads that get their room together or not at all. It is empty for one that starts by itself.
	Gang string
	// Targets narrows the candidates. Nil means all.
	Targets []string
	// Slots is set for an advance reservation.
	Slots *Slots
	// Refusal says why an API server would not admit the pods, whatever the usage of their quotas. See [Admit].
	Refusal string
	// GangFault says why the workload's gang cannot start, whatever the room.
	GangFault string

	// member is nil unless the pods name a gang that other objects can have a part in.
	member  *gangMember
	charges []charge
	// admitted is set for a pod that an API server has counted against its quotas already.
	admitted bool
}

// Purpose is what some files are read for.
type Purpose int

// The purposes. For all but the first, a server knows the fleet, so that need not be in the files.
const (
	ToSimulate Purpose = iota
	ToExplain
	// ToReserve also makes pending the reservations that have room where they were printed.
	ToReserve
)

// Options say how to read some files.
type Options struct {
	Purpose Purpose
	// Namespace is that of the Kubernetes objects that state none. It defaults to "default".
	Namespace string
	// Now tells which reservations have started or expired.
	Now time.Time
}

// Read takes every kind that it knows, and names the others in a warning.
func Read(documents []manifest.Document, options Options) (*Set, error) {
	return newReader(options).read(documents)
}

// Targets is [Read] for documents that must all be Targets or Clusters. One without a kind is a Target.
func Targets(documents []manifest.Document) (*Set, error) {
	r := newReader(Options{})
	for _, d := range documents {
		if d.Kind == "" {
			d.Kind = kindTarget
		}
		if d.Kind != kindTarget && d.Kind != object.KindCluster {
			return nil, locate(d, invalid("kind", "%.80q is not Target or Cluster", d.Kind))
		}
		if err := r.decode(d, kinds[d.Kind].decode); err != nil {
			return nil, locate(d, err)
		}
	}
	r.Warnings = r.warnings.lines()
	return &r.Set, nil
}

func invalid[T any](field, format string, value T) error {
	return &openapi.FieldError{Field: field, Reason: fmt.Sprintf(format, value)}
}

// locate puts the file and line of the faulty field before an error.
func locate(d manifest.Document, err error) error {
	var field string
	if fault, ok := errors.AsType[*openapi.FieldError](err); ok {
		field = fault.Field
	} else if _, repeated := errors.AsType[*duplicateError](err); repeated {
		field = "name"
	}
	return fmt.Errorf("%s: %w", d.Place(field), err)
}
