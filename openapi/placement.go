package openapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth/berth/fleet"
)

// maxAffinities bounds each list that a cycle matches against every target.
const maxAffinities = 1000

func checkPlacement(path string, p fleet.Placement) error {
	if p.ClusterAffinity != nil && len(p.ClusterAffinities) > 0 {
		return invalid(path+".clusterAffinities", "cannot stand beside clusterAffinity")
	}
	return cmp.Or(
		checkAffinity(path+".clusterAffinity", p.ClusterAffinity),
		checkEach(path+".clusterAffinities", p.ClusterAffinities, checkTerm),
		distinct(path+".clusterAffinities[%d].affinityName", p.ClusterAffinities, func(t fleet.AffinityTerm) string { return t.AffinityName }),
		checkTolerations(path+".clusterTolerations", p.ClusterTolerations),
		checkEach(path+".spreadConstraints", p.SpreadConstraints, checkSpread),
		distinct(path+".spreadConstraints[%d]", p.SpreadConstraints, func(c fleet.SpreadConstraint) string {
			return cmp.Or(c.SpreadByLabel, c.SpreadByField, fleet.FieldCluster)
		}),
		checkScheduling(path+".replicaScheduling", p.ReplicaScheduling),
	)
}

func checkEach[T any](path string, list []T, check func(path string, item T) error) error {
	if len(list) > maxAffinities {
		return invalid(path, fmt.Sprintf("must list at most %d", maxAffinities))
	}
	for i, item := range list {
		if err := check(fmt.Sprintf("%s[%d]", path, i), item); err != nil {
			return err
		}
	}
	return nil
}

// checkChoice accepts one of the choices, or nothing.
func checkChoice(path, value string, choices ...string) error {
	if value != "" && !slices.Contains(choices, value) {
		return invalid(path, "must be one of "+strings.Join(choices, ", "))
	}
	return nil
}

func checkTerm(path string, term fleet.AffinityTerm) error {
	if term.AffinityName == "" {
		return invalid(path+".affinityName", "is required")
	}
	return cmp.Or(checkAffinity(path, &term.ClusterAffinity),
		checkEach(path+".overflowAffinities", term.OverflowAffinities, func(path string, overflow fleet.NamedAffinity) error {
			return checkAffinity(path, &overflow.ClusterAffinity)
		}))
}

func checkAffinity(path string, affinity *fleet.ClusterAffinity) error {
	if affinity == nil {
		return nil
	}
	if _, err := metav1.LabelSelectorAsSelector(affinity.LabelSelector); err != nil {
		return invalid(path+".labelSelector", fmt.Sprintf("%.300s", err))
	}
	if affinity.FieldSelector == nil {
		return nil
	}
	return checkEach(path+".fieldSelector.matchExpressions", affinity.FieldSelector.MatchExpressions, func(path string, r corev1.NodeSelectorRequirement) error {
		return cmp.Or(
			checkChoice(path+".key", cmp.Or(r.Key, "?"), fleet.FieldProvider, fleet.FieldRegion, fleet.FieldZone),
			checkChoice(path+".operator", cmp.Or(string(r.Operator), "?"), "In", "NotIn", "Exists", "DoesNotExist"))
	})
}

func checkSpread(path string, c fleet.SpreadConstraint) error {
	switch {
	case c.SpreadByField != "" && c.SpreadByLabel != "":
		return invalid(path+".spreadByLabel", "cannot stand beside spreadByField")
	case c.MinGroups < 0 || c.MinGroups > maxListLength:
		return invalid(path+".minGroups", fmt.Sprintf("must be between 0 and %d", maxListLength))
	case c.MaxGroups < 0 || c.MaxGroups > 0 && c.MaxGroups < c.MinGroups:
		return invalid(path+".maxGroups", "must be at least minGroups, or 0 for no limit")
	}
	return checkChoice(path+".spreadByField", c.SpreadByField, fleet.FieldCluster, fleet.FieldRegion, fleet.FieldZone, fleet.FieldProvider)
}

func checkScheduling(path string, s *fleet.ReplicaScheduling) error {
	if s == nil {
		return nil
	}
	weights := cmp.Or(s.WeightPreference, &fleet.WeightPreference{})
	return cmp.Or(
		checkChoice(path+".replicaSchedulingType", s.Type, "Duplicated", "Divided"),
		checkChoice(path+".replicaDivisionPreference", s.Preference, "Aggregated", "Weighted"),
		checkChoice(path+".weightPreference.dynamicWeight", weights.DynamicWeight, "AvailableReplicas"),
		checkEach(path+".weightPreference.staticWeightList", weights.StaticWeightList, func(path string, w fleet.StaticWeight) error {
			if w.Weight < 0 {
				return invalid(path+".weight", "must not be negative")
			}
			return checkAffinity(path+".targetCluster", &w.TargetCluster)
		}))
}

// groups returns the stated groups, or else those that the placement derives from the labels.
func (w *Workload) groups() fleet.Groups {
	by := cmp.Or(w.Placement.WorkloadAffinity, &fleet.WorkloadAffinity{})
	fromLabel := func(by *fleet.GroupBy) string {
		if by == nil || w.Labels[by.GroupByLabelKey] == "" {
			return ""
		}
		return by.GroupByLabelKey + "=" + w.Labels[by.GroupByLabelKey]
	}
	return fleet.Groups{
		Affinity:     cmp.Or(w.Groups.Affinity, fromLabel(by.Affinity)),
		AntiAffinity: cmp.Or(w.Groups.AntiAffinity, fromLabel(by.AntiAffinity)),
	}
}

func checkTopology(path string, t fleet.Topology) error {
	check := func(field, label string) error {
		if label != "" && len(validation.IsQualifiedName(label)) > 0 {
			return invalid(path+field, fmt.Sprintf("%.80q is not the key of a label, such as rack or topology.kubernetes.io/zone", label))
		}
		return nil
	}
	return cmp.Or(check(".required", t.Required), check(".preferred", t.Preferred))
}
