package objects

import (
	"fmt"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/devices"
	"github.com/berth/berth/internal/manifest"
)

// fileDevices is what the files say about devices.
type fileDevices struct {
	inventory         *devices.Inventory
	claims, templates map[types.NamespacedName]*fileClaim
	// bound has the claims of the pods that are on nodes.
	bound map[*fleet.Running]*devices.PodClaims
}

func newFileDevices() fileDevices {
	return fileDevices{
		devices.NewInventory(), map[types.NamespacedName]*fileClaim{}, map[types.NamespacedName]*fileClaim{}, map[*fleet.Running]*devices.PodClaims{},
	}
}

func (r *reader) addDeviceClass(d manifest.Document) error {
	class, err := decodeDeviceObject[resourcev1.DeviceClass](r, d)
	if err != nil {
		return err
	}
	if err := checkSelectors("spec", class.Spec.Selectors); err != nil {
		return err
	}
	r.devices.inventory.UpdateClasses(false, []*devices.Class{devices.ClassOf(class)}, nil)
	return r.registerClusterScoped(d, class.Name)
}

func (r *reader) addResourceSlice(d manifest.Document) error {
	slice, err := decodeDeviceObject[resourcev1.ResourceSlice](r, d)
	if err != nil {
		return err
	}
	r.devices.inventory.UpdateSlices(false, []*devices.Slice{devices.SliceOf(slice)}, nil)
	r.resolveLater(d, func() error {
		if node := slice.Spec.NodeName; node != nil && r.reportOf(kindNode, *node) == nil && !r.forServer {
			r.warnings.add(straySlices, d, "spec.nodeName", fmt.Sprintf("Node %.80q is not in the files, so the devices of ResourceSlice %q are not counted", *node, slice.Name))
		}
		return nil
	})
	return r.registerClusterScoped(d, slice.Name)
}

func (r *reader) registerClusterScoped(d manifest.Document, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	return r.registerOnce(d, fmt.Sprintf("%s %q", d.Kind, name))
}

func (r *reader) addResourceClaim(d manifest.Document) error {
	object, err := decodeDeviceObject[resourcev1.ResourceClaim](r, d)
	if err != nil {
		return err
	}
	if err := r.registerNamespaced(d, &object.ObjectMeta); err != nil {
		return err
	}
	claim := devices.ClaimOf(object)
	r.devices.inventory.UpdateClaims(false, []*devices.Claim{claim}, nil)
	key := types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
	r.devices.claims[key] = &fileClaim{Claim: claim, disregarded: disregardedIn(&object.Spec.Devices), paid: len(object.Status.ReservedFor) > 0}
	return checkRequests("spec", object.Spec.Devices.Requests)
}

func (r *reader) addResourceClaimTemplate(d manifest.Document) error {
	template, err := decodeDeviceObject[resourcev1.ResourceClaimTemplate](r, d)
	if err != nil {
		return err
	}
	if err := r.registerNamespaced(d, &template.ObjectMeta); err != nil {
		return err
	}
	key := types.NamespacedName{Namespace: template.Namespace, Name: template.Name}
	spec := template.Spec.Spec
	r.devices.templates[key] = &fileClaim{Claim: devices.ClaimOf(&resourcev1.ResourceClaim{Spec: spec}), disregarded: disregardedIn(&spec.Devices)}
	return checkRequests("spec.spec", spec.Devices.Requests)
}

// countDevices adds devices to the Nodes, once their pods are known.
func (r *reader) countDevices() {
	for name := range r.Reports {
		if report := r.reportOf(kindNode, name); report != nil {
			r.devices.inventory.Count(report, func(running *fleet.Running) *devices.PodClaims { return r.devices.bound[running] })
		}
	}
	r.Names = r.devices.inventory.Names()
}

// UncountedResources returns, in order, the extended resources that pending workloads ask for and that no target lists.
func (s *Set) UncountedResources() []string {
	names := sets.New[string]()
	for _, p := range s.Pending {
		for i := range p.Workload.Components {
			for name, amount := range p.Workload.Components[i].Requests.All() {
				if amount > 0 && strings.Contains(name, "/") {
					names.Insert(name)
				}
			}
		}
	}
	for _, report := range s.Reports {
		lists := []fleet.Resources{report.Allocatable, report.Headroom}
		for i := range report.Nodes {
			lists = append(lists, report.Nodes[i].Allocatable)
		}
		for _, list := range lists {
			for name := range list.All() {
				names.Delete(name)
			}
		}
	}
	return sets.List(names)
}
