package devices_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/devices"
)

// In these tests "c/gpu" is short for the resource name of the class gpu.
func amounts(text string) fleet.Resources {
	r, err := fleet.ParseResources(strings.ReplaceAll(text, "c/", resourcev1.ResourceDeviceClassPrefix))
	if err != nil {
		panic(err)
	}
	return r
}

func want(t *testing.T, what string, got fleet.Resources, text string) {
	t.Helper()
	if !got.Equal(amounts(text)) {
		t.Errorf("%s: got %s, want %s", what, got, text)
	}
}

func class(name, extendedName, selector string, created int64) *devices.Class {
	return devices.ClassOf(&resourcev1.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(time.Unix(created, 0))},
		Spec: resourcev1.DeviceClassSpec{
			ExtendedResourceName: &extendedName, Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: selector}}},
		},
	})
}

// slice has the devices d0 to d3 on node n. The first two are big.
func slice(name string, changes ...func(*resourcev1.ResourceSliceSpec)) *devices.Slice {
	spec := resourcev1.ResourceSliceSpec{Driver: "x.io", NodeName: new("n"), Pool: resourcev1.ResourcePool{Name: "pool", Generation: 1}}
	for i := range 4 {
		spec.Devices = append(spec.Devices, resourcev1.Device{
			Name: fmt.Sprint("d", i), Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"big": {BoolValue: new(i < 2)}},
		})
	}
	for _, change := range changes {
		change(&spec)
	}
	return devices.SliceOf(&resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
}

const isBig = `device.attributes["x.io"].big`

func inventory(published ...*devices.Slice) *devices.Inventory {
	v := devices.NewInventory()
	v.UpdateSlices(true, published, nil)
	v.UpdateClasses(true, []*devices.Class{class("gpu", "x.io/gpu", `device.driver == "x.io"`, 1), class("big", "", isBig, 1)}, nil)
	return v
}

func exactly(class string, count int64) resourcev1.DeviceRequest {
	return resourcev1.DeviceRequest{Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: class, Count: count}}
}

// putClaim stores the claim "claim".
func putClaim(v *devices.Inventory, request resourcev1.DeviceRequest, allocated, consumers []string) {
	c := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: "claim"}}
	c.Spec.Devices.Requests = []resourcev1.DeviceRequest{request}
	if allocated != nil {
		c.Status.Allocation = &resourcev1.AllocationResult{}
	}
	for _, name := range allocated {
		result := resourcev1.DeviceRequestAllocationResult{Driver: "x.io", Pool: "pool", Device: name, AdminAccess: request.Exactly.AdminAccess}
		c.Status.Allocation.Devices.Results = append(c.Status.Allocation.Devices.Results, result)
	}
	for _, name := range consumers {
		c.Status.ReservedFor = append(c.Status.ReservedFor, resourcev1.ResourceClaimConsumerReference{Name: name})
	}
	v.UpdateClaims(false, []*devices.Claim{devices.ClaimOf(c)}, nil)
}

var (
	byName      = devices.PodClaimsOf(&corev1.Pod{Spec: corev1.PodSpec{ResourceClaims: []corev1.PodResourceClaim{{ResourceClaimName: new("claim")}}}})
	byGenerated = devices.PodClaimsOf(&corev1.Pod{Status: corev1.PodStatus{ExtendedResourceClaimStatus: &corev1.PodExtendedResourceClaimStatus{
		ResourceClaimName: "claim", RequestMappings: []corev1.ContainerExtendedResourceRequest{{ResourceName: "x.io/gpu"}},
	}}})
)

func pod(name, requests string) *fleet.Running {
	return &fleet.Running{ID: fleet.ID{Kind: "Pod", Name: name}, Replicas: 1, Requests: amounts(requests)}
}

// count returns node n, all of whose pods have the same claims.
func count(v *devices.Inventory, allocatable string, claims *devices.PodClaims, pods ...*fleet.Running) *fleet.Target {
	report := &fleet.Report{Nodes: []fleet.Node{{Name: "n", Allocatable: amounts(allocatable)}}, Running: pods}
	v.Count(report, func(*fleet.Running) *devices.PodClaims { return claims })
	draft := fleet.NewSnapshot().Edit()
	draft.SetReport("n", report)
	return draft.Snapshot().Target("n")
}

func TestWhatANodeHas(t *testing.T) {
	type spec = resourcev1.ResourceSliceSpec
	taint := func(effect resourcev1.DeviceTaintEffect) func(*spec) {
		return func(s *spec) { s.Devices[0].Taints = []resourcev1.DeviceTaint{{Key: "k", Effect: effect}} }
	}
	const all, bigOnly = "c/big=2,c/gpu=4,x.io/gpu=4", "c/big=2"
	for name, c := range map[string]struct {
		change      func(*spec)
		allocatable string
		uncounted   int
	}{
		"whole devices":    {func(*spec) {}, all, 0},
		"another node":     {func(s *spec) { s.NodeName = new("other") }, "", 0},
		"a taint":          {taint(resourcev1.DeviceTaintEffectNoSchedule), "c/big=1,c/gpu=3,x.io/gpu=3", 0},
		"a harmless taint": {taint(resourcev1.DeviceTaintEffectNone), all, 0},
		"a shareable one":  {func(s *spec) { s.Devices[3].AllowMultipleAllocations = new(true) }, bigOnly, 2},
		"a partition":      {func(s *spec) { s.Devices[3].ConsumesCounters = []resourcev1.DeviceCounterConsumption{{}} }, bigOnly, 2},
		"on all nodes":     {func(s *spec) { s.NodeName, s.AllNodes = nil, new(true) }, "", 3},
		"a selector fails": {func(s *spec) { s.Devices[3].Attributes = nil }, "c/gpu=4,x.io/gpu=4", 1},
		"a node per device": {func(s *spec) {
			s.NodeName, s.PerDeviceNodeSelection, s.Devices = nil, new(true), s.Devices[:1]
			s.Devices[0].NodeName = new("n")
		}, "c/big=1,c/gpu=1,x.io/gpu=1", 0},
	} {
		node := count(inventory(slice("s", c.change)), "", nil)
		want(t, name, node.Allocatable(), c.allocatable)
		if got := node.Report().Uncounted; len(got) != c.uncounted {
			t.Errorf("%s: %v are uncounted, want %d names", name, got, c.uncounted)
		}
	}
	want(t, "beside a device plugin", count(inventory(slice("s")), "x.io/gpu=2", nil).Allocatable(), "c/big=2,c/gpu=4,x.io/gpu=6")
}

func TestOnlyAPodMayAskForWhatIsUncounted(t *testing.T) {
	node := count(inventory(slice("s", func(s *resourcev1.ResourceSliceSpec) { s.Devices[3].AllowMultipleAllocations = new(true) })), "", nil)
	for kind, fits := range map[string]bool{"Pod": true, "Workload": false} {
		w := &fleet.Workload{ID: fleet.ID{Kind: kind}, Replicas: 1, Components: []fleet.Component{{Replicas: 1, Requests: amounts("x.io/gpu=9")}}}
		if room := fleet.NewSnapshot().Ask(w, false).Room(node); (room.Total() > 0) != fits {
			t.Errorf("a %s has room for %d", kind, room.Total())
		}
	}
}

func TestOnlyAPoolsNewestGenerationCounts(t *testing.T) {
	v := inventory(slice("old"))
	newer := slice("new", func(s *resourcev1.ResourceSliceSpec) { s.Pool.Generation, s.Devices = 2, s.Devices[3:] })
	v.Changes()
	v.UpdateSlices(false, []*devices.Slice{newer}, nil)
	if nodes, all := v.Changes(); all || !slices.Equal(nodes, []string{"n"}) {
		t.Errorf("Changes() = %v, %t", nodes, all)
	}
	want(t, "with both", count(v, "", nil).Allocatable(), "c/gpu=1,x.io/gpu=1")
	v.UpdateSlices(false, nil, []*devices.Slice{newer})
	want(t, "without the newer", count(v, "", nil).Allocatable(), "c/big=2,c/gpu=4,x.io/gpu=4")
	v.UpdateSlices(true, nil, nil)
	want(t, "after an empty listing", count(v, "", nil).Allocatable(), "")
}

func TestTheNewestClassHasTheExtendedName(t *testing.T) {
	v, newer := inventory(slice("s")), class("small", "x.io/gpu", "!"+isBig, 2)
	v.UpdateClasses(false, []*devices.Class{newer}, nil)
	want(t, "with both", count(v, "", nil).Allocatable(), "c/big=2,c/gpu=4,c/small=2,x.io/gpu=2")
	v.UpdateClasses(false, []*devices.Class{class("big", "", "false", 1)}, []*devices.Class{newer})
	want(t, "after a deletion and an edit", count(v, "", nil).Allocatable(), "c/gpu=4,x.io/gpu=4")
}

func TestARequestTakesTheNamesThatItIsSureToUseUp(t *testing.T) {
	v := inventory(slice("s"))
	check := func(asked, counted string) {
		t.Helper()
		once := v.Names().Counted(amounts(asked), true)
		want(t, asked, once, counted)
		want(t, asked+", counted twice", v.Names().Counted(once, true), counted)
	}
	check("cpu=1,y.io/other=1", "cpu=1,y.io/other=1")
	check("x.io/gpu=2", "c/gpu=2,x.io/gpu=2")
	check("c/gpu=2", "c/gpu=2,x.io/gpu=2")
	check("c/big=1", "c/big=1,c/gpu=1,x.io/gpu=1")

	plugin := amounts("x.io/gpu=8")
	v.UpdateNode(fleet.Resources{}, plugin)
	check("x.io/gpu=2", "x.io/gpu=2")
	check("c/gpu=2", "c/gpu=2,x.io/gpu=2")
	v.UpdateNode(plugin, amounts("x.io/gpu=0"))
	check("x.io/gpu=2", "c/gpu=2,x.io/gpu=2")
}

func noneIsBound(string) bool { return false }

func TestWhatAClaimAsksFor(t *testing.T) {
	admin, tolerant, all := exactly("gpu", 1), exactly("gpu", 1), exactly("gpu", 0)
	admin.Exactly.AdminAccess, tolerant.Exactly.Tolerations = new(true), []resourcev1.DeviceToleration{{Key: "k"}}
	all.Exactly.AllocationMode = resourcev1.DeviceAllocationModeAll
	for name, c := range map[string]struct {
		request              resourcev1.DeviceRequest
		allocated, consumers []string
		wanted               string
	}{
		"a count":               {exactly("big", 2), nil, nil, "c/big=2,c/gpu=2,x.io/gpu=2"},
		"all":                   {all, nil, nil, "c/gpu=1,x.io/gpu=1"},
		"admin access":          {admin, nil, nil, ""},
		"a toleration":          {tolerant, nil, nil, ""},
		"first available":       {resourcev1.DeviceRequest{FirstAvailable: []resourcev1.DeviceSubRequest{{DeviceClassName: "gpu"}}}, nil, nil, ""},
		"allocated before bind": {exactly("gpu", 1), []string{"d0"}, []string{"p", "q"}, "c/gpu=1,x.io/gpu=1"},
		"another pod pays":      {exactly("gpu", 1), []string{"d0"}, []string{"q", "p"}, ""},
	} {
		v := inventory(slice("s"))
		if v.HasClaims(byName) {
			t.Fatal("a claim is known before it is seen")
		}
		putClaim(v, c.request, c.allocated, c.consumers)
		want(t, name, v.Wanted("p", byName, noneIsBound), c.wanted)
		want(t, name+", as a generated claim", v.Wanted("p", byGenerated, noneIsBound), "")
		want(t, name+", on the node", count(v, "", nil).Occupied(), "")
	}
}

func TestWhatBoundPodsUse(t *testing.T) {
	const oneBig, one = "c/big=1,c/gpu=1,x.io/gpu=1", "c/gpu=1,x.io/gpu=1"
	v, extended := inventory(slice("s")), pod("p", "x.io/gpu=1")
	want(t, "with no claim at all", count(v, "", nil, extended).Occupied(), "")
	want(t, "from a device plugin", count(v, "x.io/gpu=1", nil, extended).Occupied(), "x.io/gpu=1")
	want(t, "before the generated claim is seen", count(v, "", byGenerated, extended).Occupied(), one)
	putClaim(v, exactly("gpu", 1), nil, nil)
	want(t, "before the allocation is seen", count(v, "", byName, pod("p", "")).Occupied(), one)

	putClaim(v, exactly("gpu", 1), []string{"d0"}, []string{"p"})
	want(t, "by a generated claim", count(v, "", byGenerated, extended).Occupied(), oneBig)
	want(t, "the caller's own pod", extended.Requests, "x.io/gpu=1")
	want(t, "by its own claim", count(v, "", byName, pod("p", "")).Report().Running[0].Requests, oneBig)

	p, q := pod("p", ""), pod("q", "")
	shared := count(v, "", byName, p, q)
	want(t, "by a shared claim", shared.Occupied(), oneBig)
	want(t, "without one who shares it", shared.Without([]fleet.Victim{{ID: p.ID, Target: "n", Fate: fleet.Evict, Replicas: 1}}).Occupied(), oneBig)
	q.Claim = "slots"
	want(t, "by a sharer with slots", count(v, "", byName, p, q).Report().Running[1].Requests, oneBig)

	v.UpdateSlices(false, []*devices.Slice{slice("s", func(s *resourcev1.ResourceSliceSpec) { s.Devices = s.Devices[1:] })}, nil)
	want(t, "free once its device has gone", count(v, "", byGenerated, extended).Free(), "c/big=1,c/gpu=3,x.io/gpu=3")

	admin := exactly("gpu", 1)
	admin.Exactly.AdminAccess = new(true)
	putClaim(v, admin, []string{"d1"}, []string{"p"})
	want(t, "with admin access", count(v, "", byName, p).Occupied(), "")
}

func TestHiddenDevicesAreLeftToTheScheduler(t *testing.T) {
	v := inventory(slice("s"))
	v.UpdateNode(fleet.Resources{}, amounts("x.io/gpu=8"))
	v.SetHidden(true)
	const asked = "c/gpu=1,cpu=1,x.io/gpu=1"
	want(t, "a pod", v.Names().Counted(amounts(asked), true), "cpu=1,x.io/gpu=1")
	want(t, "a reservation", v.Names().Counted(amounts(asked), false), asked)
	want(t, "a node with a device plugin", count(v, "x.io/gpu=8", nil).Allocatable(), "x.io/gpu=8")
	if got := count(v, "x.io/gpu=0", nil).Report().Uncounted; !slices.Equal(got, []string{"x.io/gpu"}) || !v.HasClaims(byName) {
		t.Errorf("another node leaves %v uncounted, and HasClaims() = %t", got, v.HasClaims(byName))
	}
}
