package objects

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/devices"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

// fileDevices is what the files say about devices.
type fileDevices struct {
	inventory *devices.Inventory
	templates map[types.NamespacedName]*devices.Claim
	// unpaid has the claims that are reserved for nobody, until a pending pod has been charged for them.
	unpaid map[types.NamespacedName]*devices.Claim
	// bound has the claims of the pods that are on nodes.
	bound map[*fleet.Running]*devices.PodClaims
}

func newFileDevices() fileDevices {
	return fileDevices{
		devices.NewInventory(), map[types.NamespacedName]*devices.Claim{}, map[types.NamespacedName]*devices.Claim{}, map[*fleet.Running]*devices.PodClaims{},
	}
}

func (r *reader) addDeviceClass(d manifest.Document) error {
	class, err := openapi.DecodeKubernetes[resourcev1.DeviceClass](d.JSON)
	if err != nil {
		return err
	}
	r.devices.inventory.UpdateClasses(false, []*devices.Class{devices.ClassOf(class)}, nil)
	return r.registerClusterScoped(d, class.Name)
}

func (r *reader) addResourceSlice(d manifest.Document) error {
	slice, err := openapi.DecodeKubernetes[resourcev1.ResourceSlice](d.JSON)
	if err != nil {
		return err
	}
	r.devices.inventory.UpdateSlices(false, []*devices.Slice{devices.SliceOf(slice)}, nil)
	return r.registerClusterScoped(d, slice.Name)
}

func (r *reader) registerClusterScoped(d manifest.Document, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	return r.registerOnce(d, fmt.Sprintf("%s %q", d.Kind, name))
}

func (r *reader) addResourceClaim(d manifest.Document) error {
	object, err := openapi.DecodeKubernetes[resourcev1.ResourceClaim](d.JSON)
	if err != nil {
		return err
	}
	if err := r.registerNamespaced(d, &object.ObjectMeta); err != nil {
		return err
	}
	claim := devices.ClaimOf(object)
	r.devices.inventory.UpdateClaims(false, []*devices.Claim{claim}, nil)
	if len(object.Status.ReservedFor) == 0 {
		r.devices.unpaid[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}] = claim
	}
	return nil
}

func (r *reader) addResourceClaimTemplate(d manifest.Document) error {
	template, err := openapi.DecodeKubernetes[resourcev1.ResourceClaimTemplate](d.JSON)
	if err != nil {
		return err
	}
	if err := r.registerNamespaced(d, &template.ObjectMeta); err != nil {
		return err
	}
	key := types.NamespacedName{Namespace: template.Namespace, Name: template.Name}
	r.devices.templates[key] = devices.ClaimOf(&resourcev1.ResourceClaim{Spec: template.Spec.Spec})
	return nil
}

// wantedBy returns the devices that each of a number of like pods is sure to take through its claims.
// Replicas that share a named claim are charged nothing for it, and of several single pods only the first is.
func (f *fileDevices) wantedBy(p *corev1.Pod, replicas int32) (wanted fleet.Resources) {
	for _, ref := range p.Spec.ResourceClaims {
		var claim *devices.Claim
		if name := ref.ResourceClaimTemplateName; name != nil {
			claim = f.templates[types.NamespacedName{Namespace: p.Namespace, Name: *name}]
		} else if name := ref.ResourceClaimName; name != nil && replicas == 1 {
			key := types.NamespacedName{Namespace: p.Namespace, Name: *name}
			claim = f.unpaid[key]
			delete(f.unpaid, key)
		}
		if claim != nil {
			wanted = wanted.Add(f.inventory.WantedBy(claim))
		}
	}
	return wanted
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
