package objects

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/devices"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

// fileClaim is a ResourceClaim, or a template for one.
type fileClaim struct {
	*devices.Claim
	// disregarded names the fields that ask for more than a number of devices of a class.
	disregarded []string
	// paid is set for a claim that is reserved for a pod, or that a pending pod has been charged for.
	paid bool
}

func disregardedIn(claim *resourcev1.DeviceClaim) []string {
	fields := sets.New[string]()
	note := func(field string, isSet bool) {
		if isSet {
			fields.Insert(field)
		}
	}
	note("constraints", len(claim.Constraints) > 0)
	for _, request := range claim.Requests {
		note("firstAvailable", len(request.FirstAvailable) > 0)
		if exactly := request.Exactly; exactly != nil {
			note("allocationMode All", exactly.AllocationMode == resourcev1.DeviceAllocationModeAll)
			note("capacity", exactly.Capacity != nil)
			note("selectors", len(exactly.Selectors) > 0)
			note("tolerations", len(exactly.Tolerations) > 0)
		}
	}
	return sets.List(fields)
}

// devicesWantedBy returns the devices that each of a number of like pods is sure to take through its claims, and warns of the rest.
// Replicas that share a named claim are charged nothing for it, and of several single pods only the first is.
func (r *reader) devicesWantedBy(d manifest.Document, at string, p *corev1.Pod, replicas int32) (wanted fleet.Resources, err error) {
	for i := range p.Spec.ResourceClaims {
		ref, field := &p.Spec.ResourceClaims[i], fmt.Sprintf("%s.resourceClaims[%d]", at, i)
		if (ref.ResourceClaimName == nil) == (ref.ResourceClaimTemplateName == nil) {
			return wanted, &openapi.FieldError{Field: field, Reason: "needs one of resourceClaimName and resourceClaimTemplateName"}
		}
		claim, what := r.devices.claimOf(p, ref), referenceOf(p, ref)
		if claim == nil && ref.ResourceClaimTemplateName != nil {
			claim = r.devices.templates[types.NamespacedName{Namespace: p.Namespace, Name: *ref.ResourceClaimTemplateName}]
		}
		isShared := ref.ResourceClaimName != nil
		switch {
		case claim == nil:
			r.warnings.add(missingClaims, d, field, fmt.Sprintf("%s is not in the files, so %s %q is placed without its devices", what, d.Kind, p.Name))
			continue
		case claim.paid && isShared:
			continue
		case isShared && replicas > 1:
			r.warnings.add(partlyCounted, d, field, fmt.Sprintf("the replicas of %s %q share %s, whose devices are not counted", d.Kind, p.Name, what))
			continue
		case len(claim.disregarded) > 0:
			fields := strings.Join(claim.disregarded, ", ")
			r.warnings.add(partlyCounted, d, field, fmt.Sprintf("%s %q is placed without regard to these in %s: %s", d.Kind, p.Name, what, fields))
		}
		wanted = wanted.Add(r.devices.inventory.WantedBy(claim.Claim))
		claim.paid = isShared
	}
	return wanted, nil
}

// warnOfMissingClaims is for a pod that is on a node. A template is no use for it, since only a claim says which devices it has.
func (r *reader) warnOfMissingClaims(d manifest.Document, p *corev1.Pod) {
	for i := range p.Spec.ResourceClaims {
		if ref := &p.Spec.ResourceClaims[i]; r.devices.claimOf(p, ref) == nil {
			text := fmt.Sprintf("%s is not in the files, so the devices of pod %q count as free", referenceOf(p, ref), p.Name)
			if ref.ResourceClaimTemplateName != nil {
				text = "the claim made from " + text
			}
			r.warnings.add(missingClaims, d, fmt.Sprintf("spec.resourceClaims[%d]", i), text)
		}
	}
}

// claimOf returns the claim that a pod names, or that its status says was made from a template. It is nil if the files lack it.
func (f *fileDevices) claimOf(p *corev1.Pod, ref *corev1.PodResourceClaim) *fileClaim {
	name, _, err := resourceclaim.Name(p, ref)
	if err != nil || name == nil {
		return nil
	}
	return f.claims[types.NamespacedName{Namespace: p.Namespace, Name: *name}]
}

// referenceOf says, for a message, what an entry of a pod's resourceClaims refers to.
func referenceOf(p *corev1.Pod, ref *corev1.PodResourceClaim) string {
	switch {
	case ref.ResourceClaimTemplateName != nil:
		return fmt.Sprintf("ResourceClaimTemplate %.200q", p.Namespace+"/"+*ref.ResourceClaimTemplateName)
	case ref.ResourceClaimName != nil:
		return fmt.Sprintf("ResourceClaim %.200q", p.Namespace+"/"+*ref.ResourceClaimName)
	}
	return fmt.Sprintf("the claim %.80q", ref.Name)
}
