package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/devices"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/waiting"
)

var oneGPU = corev1.ResourceList{corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix + "gpu"): resource.MustParse("1")}

// newOfflineWithGPU has the nodes a and b, the class gpu, and the device d0 on a.
func newOfflineWithGPU(t *testing.T) *offline {
	t.Helper()
	o := newOffline(t, "a", "b")
	class := devices.ClassOf(&resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}})
	slice := devices.SliceOf(&resourcev1.ResourceSlice{Spec: resourcev1.ResourceSliceSpec{NodeName: new("a"), Devices: []resourcev1.Device{{Name: "d0"}}}})
	o.cluster.changeDevices(func(sets.Set[string]) {
		o.cluster.devices.inventory.UpdateClasses(true, []*devices.Class{class}, nil)
		o.cluster.devices.inventory.UpdateSlices(true, []*devices.Slice{slice}, nil)
	})
	return o
}

// putWith stores a pod with that spec, which needs no CPU.
func (o *offline) putWith(name string, spec corev1.PodSpec) *corev1.Pod {
	p := o.put(name, "", 0, nil)
	p.Spec = spec
	o.cluster.applyPods(feed.Change[*pod]{Put: []*pod{podOf(p)}, ResourceVersion: o.version})
	return p
}

func (o *offline) passes(p *corev1.Pod, node string) bool {
	offer, err := NewOffer(&extenderv1.ExtenderArgs{Pod: p, NodeNames: &[]string{node}})
	check(o.t, err)
	result := NewExtender(o.engine, o.Source).Filter(o.t.Context(), offer)
	return result.Error == "" && len(*result.NodeNames) == 1
}

func TestAPodIsNotRefusedTheDevicesThatItsClaimHas(t *testing.T) {
	for name, c := range map[string]struct {
		class, device, node string
		sharerIsBound       bool
	}{
		"the class has gone":      {"deleted", "d0", "a", false},
		"the device has gone":     {"gpu", "d1", "b", false},
		"a later sharer is bound": {"gpu", "d0", "a", true},
	} {
		o := newOfflineWithGPU(t)
		claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "test", Name: "claim"}}
		claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: c.class, Count: 1}}}
		claim.Status.Allocation = &resourcev1.AllocationResult{}
		claim.Status.Allocation.Devices.Results = []resourcev1.DeviceRequestAllocationResult{{Device: c.device}}
		claim.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{Name: "p"}, {Name: "sharer"}}
		o.cluster.applyClaims(feed.Change[*devices.Claim]{Put: []*devices.Claim{devices.ClaimOf(claim)}})
		uses := []corev1.PodResourceClaim{{ResourceClaimName: &claim.Name}}
		if c.sharerIsBound {
			o.putWith("sharer", corev1.PodSpec{NodeName: "a", ResourceClaims: uses})
		}
		if p := o.putWith("p", corev1.PodSpec{ResourceClaims: uses}); !o.passes(p, c.node) {
			t.Errorf("%s: the pod is refused", name)
		}
	}
}

func TestAClassNameCountsOnlyWhileDevicesAreReserved(t *testing.T) {
	o := newOfflineWithGPU(t)
	p := o.putWith("p", corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: oneGPU}}}})
	if !o.passes(p, "b") {
		t.Error("the pod is refused although nothing is reserved")
	}
	team := &fleet.Workload{
		ID: fleet.ID{Kind: "Job", Namespace: "test", Name: "team"}, Replicas: 1, Components: []fleet.Component{{Replicas: 1, Requests: fleet.ResourcesOf(oneGPU)}},
	}
	_, err := o.engine.Reserve(t.Context(), engine.Request{Workload: team}, []fleet.Assignment{{Target: "a", Replicas: 1}})
	check(t, err)
	if o.passes(p, "a") || o.passes(p, "b") {
		t.Fatal("the pod passes although the only device is reserved")
	}
	_, err = o.engine.Unreserve(t.Context(), team.ID, nil)
	check(t, err)
	o.wantTry(o.stillPending()[0], waiting.Attempt{}, waiting.Woken, false)
}
