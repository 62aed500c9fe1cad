package devices_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"
	"pgregory.net/rapid"

	"github.com/berth/berth/internal/devices"
)

// describe returns all that an inventory says about node n, and about requests.
func describe(v *devices.Inventory) (node, requests string) {
	target := count(v, "", nil)
	for _, asked := range []string{"c/a=1", "c/b=1", "x.io/gpu=1"} {
		requests += v.Names().Counted(amounts(asked), true).String() + ";"
	}
	return fmt.Sprint(target.Allocatable(), target.Report().Uncounted), requests
}

func TestAnyHistoryGivesWhatOneListingWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := devices.NewInventory()
		classes, published := map[string]*devices.Class{}, map[string]func() *devices.Slice{}
		for range 12 {
			before, _ := describe(v)
			name := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "name")
			switch rapid.IntRange(0, 5).Draw(t, "step") {
			case 0, 1:
				selector := rapid.SampledFrom([]string{"true", isBig, "!" + isBig}).Draw(t, "selector")
				classes[name] = class(name, rapid.SampledFrom([]string{"", "x.io/gpu"}).Draw(t, "extended"), selector, 1)
				v.UpdateClasses(false, []*devices.Class{classes[name]}, nil)
			case 2, 3:
				pool := resourcev1.ResourcePool{Name: rapid.SampledFrom([]string{"p", "q"}).Draw(t, "pool"), Generation: rapid.Int64Range(1, 2).Draw(t, "generation")}
				node, first := rapid.SampledFrom([]string{"n", "other", ""}).Draw(t, "node"), rapid.IntRange(0, 3).Draw(t, "first")
				published[name] = func() *devices.Slice {
					return slice(name, func(s *resourcev1.ResourceSliceSpec) { s.Pool, s.NodeName, s.Devices = pool, &node, s.Devices[first:] })
				}
				v.UpdateSlices(false, []*devices.Slice{published[name]()}, nil)
			case 4:
				delete(classes, name)
				v.UpdateClasses(false, nil, []*devices.Class{class(name, "", "true", 1)})
			case 5:
				delete(published, name)
				v.UpdateSlices(false, nil, []*devices.Slice{slice(name)})
			}

			listed := devices.NewInventory()
			listed.UpdateClasses(true, slices.Collect(maps.Values(classes)), nil)
			for _, build := range published {
				listed.UpdateSlices(false, []*devices.Slice{build()}, nil)
			}
			node, requests := describe(v)
			if wantNode, wantRequests := describe(listed); node != wantNode || requests != wantRequests {
				t.Fatalf("got %s %s, want %s %s", node, requests, wantNode, wantRequests)
			}
			if nodes, all := v.Changes(); node != before && !all && !slices.Contains(nodes, "n") {
				t.Fatalf("the node went from %s to %s, and is not among the changes", before, node)
			}
		}
	})
}
