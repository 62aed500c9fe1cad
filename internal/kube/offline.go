package kube

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/berth/berth/fleet"
)

// Budgets translates pods and disruption budgets that come from a file rather than a watch.
// The zero value has none.
type Budgets struct{ cluster cluster }

// Add takes in a budget, and returns its translation.
func (b *Budgets) Add(pdb *policyv1.PodDisruptionBudget) fleet.Budget {
	if b.cluster.budgets == nil {
		b.cluster.budgets = map[string]map[string]budget{}
	}
	if b.cluster.budgets[pdb.Namespace] == nil {
		b.cluster.budgets[pdb.Namespace] = map[string]budget{}
	}
	added := budgetOf(pdb)
	b.cluster.budgets[pdb.Namespace][pdb.Name] = added
	return added.Budget
}

// RunningOf translates a bound pod, with the budgets that cover it.
func (b *Budgets) RunningOf(p *corev1.Pod) *fleet.Running {
	kept := podOf(p)
	kept.running.Budgets = b.cluster.covering(kept)
	return kept.running
}

// HasPodConstraints reports whether a pod has rules that only kube-scheduler enforces, apart from its resource claims.
func HasPodConstraints(p *corev1.Pod) bool {
	t := constraintsOf(p, p.Namespace)
	return t.conflicts&^resourceClaims != 0 || len(t.affinity)+len(t.antiAffinity) > 0
}

// TopologyOf returns what a gang's pod says about where all the members must be. The error names a key of the gang that cannot be read.
func TopologyOf(p *corev1.Pod) (fleet.Topology, error) {
	member := gangMemberOf(p, WorkloadOf(p))
	switch {
	case member == nil:
		return fleet.Topology{}, nil
	case member.fault != "":
		return fleet.Topology{}, errors.New(member.fault)
	}
	return member.topology, nil
}
