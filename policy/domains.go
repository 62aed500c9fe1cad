package policy

import (
	"maps"
	"slices"

	"github.com/berth/berth/fleet"
)

// Domains returns sets of candidates, such that any placement lies within one of them: the targets of one affinity term
// that are in one rack, say. They can overlap, and the workload prefers the earlier ones. The caller may change them.
//
// It is low-level: the search for victims makes room within one.
func (c *Cycle) Domains() [][]*Candidate {
	terms, restricted := termsKey.Get(c)
	if !restricted {
		terms = []affinityTerm{{}}
	}
	domains := make([][]*Candidate, len(terms))
	for i := range terms {
		for j := range c.Candidates {
			if terms[i].tierOf(c.Candidates[j].Target) != noTier {
				domains[i] = append(domains[i], &c.Candidates[j])
			}
		}
	}
	for _, constraint := range c.Workload.Placement.SpreadConstraints {
		if constraint.MaxGroups == 1 && !c.ignoresSpread() {
			domains = splitDomains(domains, constraint)
		}
	}
	if label := c.Workload.Topology.Required; label != "" {
		domains = splitDomains(domains, fleet.SpreadConstraint{SpreadByLabel: label})
		if value, bound := c.currentValueOf(label); bound {
			domains = slices.DeleteFunc(domains, func(d []*Candidate) bool { return d[0].Target.Report().Labels[label] != value })
		}
	}
	if label := c.Workload.Topology.Preferred; label != "" {
		domains = append(splitDomains(domains, fleet.SpreadConstraint{SpreadByLabel: label}), domains...)
	}
	return domains
}

// splitDomains divides each domain into its groups, in order of name.
func splitDomains(domains [][]*Candidate, by fleet.SpreadConstraint) (split [][]*Candidate) {
	for _, domain := range domains {
		groups := map[string][]*Candidate{}
		for _, candidate := range domain {
			one := [1]string{candidate.Target.Name()}
			names := one[:]
			if !byCluster(by) {
				names = groupsOf(candidate.Target, by, &one)
			}
			for _, name := range names {
				groups[name] = append(groups[name], candidate)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(groups)) {
			split = append(split, slices.Compact(groups[name]))
		}
	}
	return split
}
