package object

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/openapi"
)

// The limits of berth's own workloads.
const (
	maxReplicas   = 1_000_000
	maxComponents = 64
)

// DecodeBinding reads a binding that a user sent, and so no API server has
// vetted. What is wrong with it is an [*openapi.FieldError].
func DecodeBinding(data []byte) (*Binding, error) {
	b, err := openapi.DecodeKubernetes[Binding](data)
	if err != nil {
		return nil, err
	}
	if b.Kind != "" && b.Kind != KindBinding && b.Kind != KindClusterBinding {
		return nil, &openapi.FieldError{Field: "kind", Reason: "must be " + KindBinding + " or " + KindClusterBinding}
	}
	id := openapi.ID(b.ID())
	placed := openapi.Subject{Workload: &openapi.Workload{ID: id, Placement: b.Spec.Placement}}
	if err := cmp.Or(Within("metadata", openapi.Validate(&id)), openapi.Validate(&placed), b.Spec.check()); err != nil {
		if invalid, ok := errors.AsType[*openapi.FieldError](err); ok {
			invalid.Field = strings.Replace(invalid.Field, "workload.placement", "spec.placement", 1)
		}
		return nil, err
	}
	return b, nil
}

// Within says that the field at fault lies within another.
func Within(field string, err error) error {
	invalid, ok := errors.AsType[*openapi.FieldError](err)
	switch {
	case !ok:
		return err
	case invalid.Field == "body":
		return &openapi.FieldError{Field: field, Reason: invalid.Reason}
	}
	return &openapi.FieldError{Field: field + "." + invalid.Field, Reason: invalid.Reason}
}

func (s *BindingSpec) check() error {
	if len(s.Components) > maxComponents {
		return &openapi.FieldError{Field: "spec.components", Reason: fmt.Sprintf("must list at most %d", maxComponents)}
	}
	err := checkPods("spec", s.Replicas, s.ReplicaRequirements)
	for i, c := range s.Components {
		err = cmp.Or(err, checkPods(fmt.Sprintf("spec.components[%d]", i), c.Replicas, c.ReplicaRequirements))
	}
	seen := map[string]bool{}
	for i, c := range s.Clusters {
		path := fmt.Sprintf("spec.clusters[%d]", i)
		for j, component := range c.Components {
			err = cmp.Or(err, checkPods(fmt.Sprintf("%s.components[%d]", path, j), component.Replicas, nil))
		}
		err = cmp.Or(err, Within(path, openapi.Validate(&openapi.ID{Name: c.Name})), checkPods(path, c.Replicas, nil))
		if err == nil && seen[c.Name] {
			err = &openapi.FieldError{Field: path + ".name", Reason: fmt.Sprintf("%.80q is repeated", c.Name)}
		}
		seen[c.Name] = true
	}
	return err
}

func checkPods(path string, replicas int32, r *Requirements) error {
	if replicas < 0 || replicas > maxReplicas {
		return &openapi.FieldError{Field: path + ".replicas", Reason: fmt.Sprintf("must be between 0 and %d, not %d", maxReplicas, replicas)}
	}
	if r == nil {
		return nil
	}
	path += ".replicaRequirements"
	return cmp.Or(checkAmounts(path+".resourceRequest", r.ResourceRequest), r.checkClaim(path+".nodeClaim"))
}

// checkClaim applies the node rules of berth's own workloads.
func (r *Requirements) checkClaim(path string) error {
	claim := r.NodeClaim
	err := openapi.Validate(&openapi.Subject{Workload: &openapi.Workload{ID: openapi.ID{Name: "pod"}, NodeRules: openapi.NodeRules{
		NodeSelector: claim.NodeSelector, NodeAffinity: openapi.NodeAffinity{Required: claim.HardNodeAffinity}, Tolerations: claim.Tolerations,
	}}})
	if invalid, ok := errors.AsType[*openapi.FieldError](err); ok {
		field := strings.Replace(invalid.Field, "workload.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution", ".hardNodeAffinity", 1)
		invalid.Field = path + strings.TrimPrefix(field, "workload")
	}
	return err
}

func checkAmounts(path string, list corev1.ResourceList) error {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		if quantity := list[name]; quantity.Sign() < 0 {
			return &openapi.FieldError{Field: fmt.Sprintf("%s.%.80s", path, name), Reason: quantity.String() + " is negative"}
		}
	}
	return nil
}

// DecodeCluster is [DecodeBinding] for a Cluster. It returns its name, which may be empty, and its report.
func DecodeCluster(data []byte) (name string, report *fleet.Report, err error) {
	c, err := openapi.DecodeKubernetes[Cluster](data)
	if err != nil {
		return "", nil, err
	}
	const at = "status.resourceSummary."
	summary := c.Status.ResourceSummary
	err = cmp.Or(checkAmounts(at+"allocatable", summary.Allocatable), checkAmounts(at+"allocated", summary.Allocated),
		checkAmounts(at+"allocating", summary.Allocating), c.checkModels(), Within("spec", openapi.Validate(&openapi.Report{Taints: c.Spec.Taints})))
	if err != nil {
		return "", nil, err
	}
	if report, err = c.Report(); err != nil {
		return "", nil, &openapi.FieldError{Field: "metadata.annotations." + HeadroomAnnotation, Reason: err.Error()}
	}
	return c.Metadata.Name, report, nil
}

func (c *Cluster) checkModels() error {
	grades := map[uint]bool{}
	for i, model := range c.Spec.ResourceModels {
		path := fmt.Sprintf("spec.resourceModels[%d]", i)
		if grades[model.Grade] {
			return &openapi.FieldError{Field: path + ".grade", Reason: fmt.Sprintf("%d is repeated", model.Grade)}
		}
		grades[model.Grade] = true
		for j, r := range model.Ranges {
			if r.Min.Sign() < 0 {
				return &openapi.FieldError{Field: fmt.Sprintf("%s.ranges[%d].min", path, j), Reason: r.Min.String() + " is negative"}
			}
		}
	}
	for i, m := range c.Status.ResourceSummary.AllocatableModelings {
		if m.Count < 0 {
			return &openapi.FieldError{Field: fmt.Sprintf("status.resourceSummary.allocatableModelings[%d].count", i), Reason: "must not be negative"}
		}
	}
	return nil
}
