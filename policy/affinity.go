package policy

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
)

// clusterSelector is a compiled cluster affinity.
type clusterSelector struct {
	names, exclude sets.Set[string]
	labels         labels.Selector
	fields         []corev1.NodeSelectorRequirement
}

func compileAffinity(affinity *fleet.ClusterAffinity) *clusterSelector {
	s := &clusterSelector{labels: labels.Everything()}
	if len(affinity.ClusterNames) > 0 {
		s.names = sets.New(affinity.ClusterNames...)
	}
	if len(affinity.Exclude) > 0 {
		s.exclude = sets.New(affinity.Exclude...)
	}
	if affinity.FieldSelector != nil {
		s.fields = affinity.FieldSelector.MatchExpressions
	}
	if affinity.LabelSelector != nil {
		parsed, err := metav1.LabelSelectorAsSelector(affinity.LabelSelector)
		if err != nil {
			parsed = labels.Nothing() // berth's API refuses such a selector, but a watched binding may have one
		}
		s.labels = parsed
	}
	return s
}

func (s *clusterSelector) matches(t *fleet.Target) bool {
	if s.exclude.Has(t.Name()) || s.names != nil && !s.names.Has(t.Name()) || !s.labels.Matches(labels.Set(t.Report().Labels)) {
		return false
	}
	for i := range s.fields {
		if !matchesField(t.Report(), &s.fields[i]) {
			return false
		}
	}
	return true
}

func matchesField(report *fleet.Report, requirement *corev1.NodeSelectorRequirement) bool {
	var one [1]string
	values := fieldValues(report, requirement.Key, &one)
	listed := slices.ContainsFunc(values, func(value string) bool { return slices.Contains(requirement.Values, value) })
	switch requirement.Operator {
	case corev1.NodeSelectorOpIn:
		return listed
	case corev1.NodeSelectorOpNotIn:
		return !listed
	case corev1.NodeSelectorOpExists:
		return len(values) > 0
	case corev1.NodeSelectorOpDoesNotExist:
		return len(values) == 0
	default:
		return false
	}
}

// fieldValues returns a target's values of a field. A single value is returned in the caller's array,
// one, to save an allocation.
func fieldValues(report *fleet.Report, field string, one *[1]string) []string {
	switch field {
	case fleet.FieldZone:
		return report.Zones
	case fleet.FieldRegion:
		one[0] = report.Region
	case fleet.FieldProvider:
		one[0] = report.Provider
	default:
		return nil
	}
	if one[0] == "" {
		return nil
	}
	return one[:]
}

// affinityTerm is one of the ordered cluster affinities. Its tiers are the targets that it prefers,
// then each overflow affinity in turn.
type affinityTerm struct {
	name  string
	tiers []*clusterSelector
}

const noTier = -1

// tierOf returns the first tier that a target is in. A term without tiers has every target in its first.
func (t *affinityTerm) tierOf(target *fleet.Target) int {
	if len(t.tiers) == 0 {
		return 0
	}
	for i, tier := range t.tiers {
		if tier.matches(target) {
			return i
		}
	}
	return noTier
}

// termsKey holds the terms that the workload may still try, in order.
var termsKey = NewStateKey[[]affinityTerm]("affinity terms")

// clusterAffinity rejects the targets that the placement's affinity does not
// select, or that none of the ordered affinities that are left to try does.
type clusterAffinity struct{}

func (clusterAffinity) Name() string { return "cluster-affinity" }

func (clusterAffinity) PreFilter(c *Cycle) error {
	placement := &c.Workload.Placement
	if placement.ClusterAffinity != nil {
		termsKey.Set(c, []affinityTerm{{tiers: []*clusterSelector{compileAffinity(placement.ClusterAffinity)}}})
		return nil
	}
	var terms []affinityTerm
	for _, t := range termsLeft(c) {
		tiers := []*clusterSelector{compileAffinity(&t.ClusterAffinity)}
		for i := 0; i < len(t.OverflowAffinities) && !c.Workload.HasNoReplicas(); i++ {
			tiers = append(tiers, compileAffinity(&t.OverflowAffinities[i].ClusterAffinity))
		}
		terms = append(terms, affinityTerm{t.AffinityName, tiers})
	}
	if terms == nil {
		return ErrSkip
	}
	termsKey.Set(c, terms)
	return nil
}

// termsLeft starts at the term in use: a workload that has fallen back returns only when it is rescheduled.
func termsLeft(c *Cycle) []fleet.AffinityTerm {
	terms := c.Workload.Placement.ClusterAffinities
	index := func(name string) int {
		return slices.IndexFunc(terms, func(t fleet.AffinityTerm) bool { return t.AffinityName == name })
	}
	if i := index(c.Workload.Term); i >= 0 && c.WithinTerm {
		return terms[i : i+1]
	}
	if c.Ask.Fresh() {
		return terms
	}
	return terms[max(0, index(c.Ask.Term())):]
}

func (clusterAffinity) Filter(c *Cycle, candidate *Candidate) (Verdict, error) {
	terms, _ := termsKey.Get(c)
	for i := range terms {
		if terms[i].tierOf(candidate.Target) != noTier {
			return Verdict{}, nil
		}
	}
	return Verdict{Reason: "the target does not match the cluster affinity"}, nil
}
