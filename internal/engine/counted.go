package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth/berth/fleet"
)

// IgnoredResources are names, and groups such as "example.com/*", that berth does not count. It is the value of a flag.
type IgnoredResources []string

// Set adds a list of names and groups, separated by commas.
func (ig *IgnoredResources) Set(list string) error {
	if list == "" {
		return nil
	}
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		name := entry
		if group, isGroup := strings.CutSuffix(entry, "/*"); isGroup {
			name = group + "/any"
		}
		if len(validation.IsQualifiedName(name)) > 0 {
			return fmt.Errorf("%.80q is neither a resource name such as example.com/dongle nor a group such as example.com/*", entry)
		}
		// This is how the scheduler's ignoredResourceGroups spells a group. As a name it would match nothing.
		if strings.Contains(entry, ".") && !strings.Contains(entry, "/") {
			return fmt.Errorf("%q is a domain; write its group as %s/*", entry, entry)
		}
		if entry == fleet.Pods {
			return errors.New("pods cannot be ignored, since every replica takes one")
		}
		*ig = append(*ig, entry)
	}
	return nil
}

// String returns the form that [IgnoredResources.Set] reads.
func (ig *IgnoredResources) String() string { return strings.Join(*ig, ",") }

// Type names the flag's type.
func (*IgnoredResources) Type() string { return "strings" }

// Has reports whether a resource is ignored.
func (ig *IgnoredResources) Has(name string) bool {
	return slices.ContainsFunc(*ig, func(entry string) bool {
		prefix, isGroup := strings.CutSuffix(entry, "*")
		return entry == name || isGroup && strings.HasPrefix(name, prefix)
	})
}

// RequestCounter knows of things that have several resource names, as a device can. A [Source] may be one.
type RequestCounter interface {
	// CountRequests returns what requests are counted as. Applying it again changes nothing. It must not block.
	CountRequests(id fleet.ID, requests fleet.Resources) fleet.Resources
}

// Counted returns a workload with the requests that berth counts, or the workload itself if it has those.
// Where berth cannot take room back, the workload does not borrow. Every operation starts with this,
// so it holds for all sources and for the API.
func (e *Engine) Counted(w *fleet.Workload) *fleet.Workload {
	counted := w
	if !w.NeverBorrows && e.neverEvicts {
		counted = new(*w)
		counted.NeverBorrows, counted.Components = true, slices.Clone(w.Components)
	}
	for i := range w.Components {
		requests := w.Components[i].Requests.Without(e.ignored.Has)
		if e.counter != nil {
			requests = e.counter.CountRequests(w.ID, requests).Without(e.ignored.Has)
		}
		if requests.Equal(w.Components[i].Requests) {
			continue
		}
		if counted == w {
			counted = new(*w)
			counted.Components = slices.Clone(w.Components)
		}
		counted.Components[i].Requests = requests
		for name := range requests.All() {
			if _, asked := w.Components[i].Requests.Lookup(name); !asked {
				counted.ImpliedResources = append(slices.Clip(counted.ImpliedResources), name)
			}
		}
	}
	return counted
}
