package devices

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/berth/berth/fleet"
)

// Class is what berth keeps of a DeviceClass.
type Class struct {
	name, extendedName string
	created            time.Time
	selectors          []string
}

// ClassOf translates a DeviceClass.
func ClassOf(c *resourcev1.DeviceClass) *Class {
	class := &Class{name: c.Name, extendedName: valueOf(c.Spec.ExtendedResourceName), created: c.CreationTimestamp.Time}
	for _, selector := range c.Spec.Selectors {
		// A selector of a future type has no expression, which fails to compile and leaves the class uncounted.
		class.selectors = append(class.selectors, valueOf(selector.CEL).Expression)
	}
	return class
}

// resourceOf returns the resource name that a class always has.
func resourceOf(class string) string { return resourcev1.ResourceDeviceClassPrefix + class }

type poolID struct{ driver, name string }

type deviceID struct {
	pool poolID
	name string
}

// Slice is what berth keeps of a ResourceSlice. An inventory that is given one owns it.
type Slice struct {
	name       string
	pool       poolID
	generation int64
	devices    []*device
}

type device struct {
	id deviceID
	// node is empty for a device that several nodes can reach.
	node string
	// whole is false if the device can be shared, or is one way to partition some hardware.
	whole bool
	// tainted devices are no use to a pod that does not tolerate them.
	tainted bool
	input   cel.Device
	// classes are those that may select the device, sorted. unsure are those among them whose selectors failed.
	classes, unsure []string
}

// SliceOf translates a ResourceSlice.
func SliceOf(s *resourcev1.ResourceSlice) *Slice {
	slice := &Slice{name: s.Name, pool: poolID{s.Spec.Driver, s.Spec.Pool.Name}, generation: s.Spec.Pool.Generation}
	for i := range s.Spec.Devices {
		d, node := &s.Spec.Devices[i], s.Spec.NodeName
		if valueOf(s.Spec.PerDeviceNodeSelection) {
			node = d.NodeName
		}
		slice.devices = append(slice.devices, &device{
			id: deviceID{slice.pool, d.Name}, node: valueOf(node),
			whole:   !valueOf(d.AllowMultipleAllocations) && len(d.ConsumesCounters) == 0,
			tainted: slices.ContainsFunc(d.Taints, keepsPodsOff),
			input:   cel.Device{Driver: s.Spec.Driver, AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: d.Attributes, Capacity: d.Capacity},
		})
	}
	return slice
}

func keepsPodsOff(taint resourcev1.DeviceTaint) bool {
	return taint.Effect == resourcev1.DeviceTaintEffectNoSchedule || taint.Effect == resourcev1.DeviceTaintEffectNoExecute
}

// Claim is what berth keeps of a ResourceClaim.
type Claim struct {
	key types.NamespacedName
	// wanted has the fewest countable devices that an allocation can have, by class.
	wanted map[string]int64
	// allocated is set once the scheduler has chosen the devices.
	allocated bool
	devices   []deviceID
	// consumers are the names of the pods, or of anything else, that the claim is reserved for, earliest first.
	consumers []string
}

// ClaimOf translates a ResourceClaim.
func ClaimOf(c *resourcev1.ResourceClaim) *Claim {
	claim := &Claim{key: types.NamespacedName{Namespace: c.Namespace, Name: c.Name}, wanted: map[string]int64{}, allocated: c.Status.Allocation != nil}
	for _, request := range c.Spec.Devices.Requests {
		// Which class serves a firstAvailable request is not known beforehand. Admin access takes
		// no device from anyone, and a toleration may be met by a tainted device, which is not counted.
		if exactly := request.Exactly; exactly != nil && !valueOf(exactly.AdminAccess) && len(exactly.Tolerations) == 0 {
			// A request for all devices has no count, and needs at least one.
			claim.wanted[exactly.DeviceClassName] += min(max(1, exactly.Count), resourcev1.AllocationResultsMaxSize+1)
		}
	}
	for _, result := range valueOf(c.Status.Allocation).Devices.Results {
		if !valueOf(result.AdminAccess) {
			claim.devices = append(claim.devices, deviceID{poolID{result.Driver, result.Pool}, result.Device})
		}
	}
	for _, consumer := range c.Status.ReservedFor {
		claim.consumers = append(claim.consumers, consumer.Name)
	}
	return claim
}

// PodClaims names the claims of a pod. It is immutable, and nil for a pod that has none.
type PodClaims struct {
	// named are the claims of spec.resourceClaims that have been created.
	named []types.NamespacedName
	// generated is the claim that the scheduler has made for the extended resources in generatedFor.
	generated    types.NamespacedName
	generatedFor []string
}

// PodClaimsOf returns the claims of a pod.
func PodClaimsOf(p *corev1.Pod) *PodClaims {
	status := p.Status.ExtendedResourceClaimStatus
	if len(p.Spec.ResourceClaims) == 0 && status == nil {
		return nil
	}
	claims := &PodClaims{}
	for i := range p.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(p, &p.Spec.ResourceClaims[i])
		if err != nil || name == nil {
			continue // The scheduler waits for a claim that is still to be made from its template.
		}
		if key := (types.NamespacedName{Namespace: p.Namespace, Name: *name}); !slices.Contains(claims.named, key) {
			claims.named = append(claims.named, key)
		}
	}
	if status != nil {
		claims.generated = types.NamespacedName{Namespace: p.Namespace, Name: status.ResourceClaimName}
		for _, mapping := range status.RequestMappings {
			claims.generatedFor = append(claims.generatedFor, mapping.ResourceName)
		}
	}
	return claims
}

// WithoutClassNames returns a pod's requests less those by the name of a class, unless the scheduler has generated a claim for the pod.
func WithoutClassNames(requests fleet.Resources, claims *PodClaims) fleet.Resources {
	if valueOf(claims).generatedFor != nil {
		return requests
	}
	return requests.Without(func(name string) bool { return strings.HasPrefix(name, resourcev1.ResourceDeviceClassPrefix) })
}

// WithClaimed returns a pod's workload with the devices of its claims among its requests.
// A claim asks by a class, so the extended resource names of those devices are only implied.
func WithClaimed(w *fleet.Workload, claimed fleet.Resources) *fleet.Workload {
	own, changed := w.Components[0].Requests, *w
	changed.Components = slices.Clone(w.Components)
	changed.Components[0].Requests = own.Add(claimed)
	for name := range claimed.All() {
		if own.Get(name) == 0 && !strings.HasPrefix(name, resourcev1.ResourceDeviceClassPrefix) {
			changed.ImpliedResources = append(slices.Clip(changed.ImpliedResources), name)
		}
	}
	return &changed
}

// valueOf reads an optional field, which is zero if it is not set.
func valueOf[T any](field *T) (value T) {
	if field != nil {
		value = *field
	}
	return value
}
