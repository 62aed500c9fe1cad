package policy

import (
	"slices"

	"github.com/berth/berth/fleet"
)

// ruleFilter is a filter that eviction cannot satisfy.
type ruleFilter struct {
	name string
	// applies reports whether the rule can be broken in a cycle at all.
	applies func(c *Cycle) bool
	// reason returns why a candidate is rejected, or nothing.
	reason func(c *Cycle, candidate *Candidate) string
}

func (r ruleFilter) Name() string { return r.name }

func (r ruleFilter) PreFilter(c *Cycle) error {
	if !r.applies(c) {
		return ErrSkip
	}
	return nil
}

func (r ruleFilter) Filter(c *Cycle, candidate *Candidate) (Verdict, error) {
	return Verdict{Reason: r.reason(c, candidate)}, c.checkpointOn(candidate.Target)
}

// NodeAffinity rejects targets whose nodes are known, and match none of the
// workload's node selector and affinity.
func NodeAffinity() Plugin {
	selects := func(c fleet.Component) bool { return len(c.NodeSelector) > 0 || c.NodeAffinity != nil }
	applies := func(c *Cycle) bool { return slices.ContainsFunc(c.Workload.Components, selects) }
	return ruleFilter{"node-affinity", applies, func(c *Cycle, candidate *Candidate) string {
		if !c.Ask.Selects(candidate.Target) {
			return "no node matches the node selector and affinity"
		}
		return ""
	}}
}

// Taints rejects targets with a taint that the workload does not tolerate, on
// the target or on all nodes that it could use. A workload that is already on a
// target stays: evicting it is its controller's job.
func Taints() Plugin {
	applies := func(c *Cycle) bool { return !c.noneTainted }
	return ruleFilter{"taints", applies, func(c *Cycle, candidate *Candidate) string {
		switch t := candidate.Target; {
		case !t.Tainted() || candidate.Room.Present:
		case !fleet.Tolerates(c.Workload.Placement.ClusterTolerations, t.Report().Taints):
			return "the target has a taint that is not tolerated"
		case !c.Ask.Admitted(t) && c.Ask.Selects(t):
			return "every matching node has a taint that is not tolerated"
		}
		return ""
	}}
}

// apiEnablement rejects targets that list their APIs, and lack the workload's. A
// workload that is already there stays, since the list may be incomplete.
func apiEnablement() Plugin {
	applies := func(c *Cycle) bool { return c.Workload.Resource.Kind != "" }
	return ruleFilter{"api-enablement", applies, func(c *Cycle, candidate *Candidate) string {
		apis, needed := candidate.Target.Report().APIs, c.Workload.Resource
		if apis == nil || candidate.Room.Present || slices.Contains(apis[needed.APIVersion], needed.Kind) {
			return ""
		}
		return "the target does not serve the workload's API"
	}}
}

// spreadProperties rejects targets that lack a field or label by which the workload is spread, or kept together.
func spreadProperties() Plugin {
	applies := func(c *Cycle) bool {
		return len(c.Workload.Placement.SpreadConstraints) > 0 || c.Workload.Topology.Required != ""
	}
	return ruleFilter{"spread-properties", applies, func(c *Cycle, candidate *Candidate) string {
		if lacksTopologyLabel(c.Workload, candidate.Target) {
			return "the target lacks the label of the required topology"
		}
		for _, constraint := range c.Workload.Placement.SpreadConstraints {
			var one [1]string
			if !byCluster(constraint) && len(groupsOf(candidate.Target, constraint, &one)) == 0 {
				return "the target lacks a property by which the workload is spread"
			}
		}
		return ""
	}}
}

// clusterEviction rejects targets that are being deleted, and those that the workload is being evicted from.
func clusterEviction() Plugin {
	applies := func(c *Cycle) bool { return !c.noneDeleting || len(c.Workload.EvictedFrom) > 0 }
	return ruleFilter{"cluster-eviction", applies, func(c *Cycle, candidate *Candidate) string {
		switch {
		case candidate.Target.Deleting():
			return "the target is being deleted"
		case slices.Contains(c.Workload.EvictedFrom, candidate.Target.Name()):
			return "the workload is being evicted from the target"
		}
		return ""
	}}
}
