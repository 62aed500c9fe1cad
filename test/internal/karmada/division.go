package karmada

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// proposal divides the replicas within the first term that has room, from the one last used.
func (b *Binding) proposal(fleet []Cluster) (shares []Share, term string, err error) {
	terms := b.Spec.Placement.ClusterAffinities
	if terms == nil {
		terms = []Affinity{*cmp.Or(b.Spec.Placement.ClusterAffinity, &Affinity{})}
	}
	last := slices.IndexFunc(terms, func(a Affinity) bool { return a.AffinityName == b.Status.AffinityName })
	err = errNoCluster
	for _, term := range terms[max(0, last):] {
		var free []Share
		for i := range fleet {
			if c := &fleet[i]; b.mayUse(c, term) {
				free = append(free, Share{c.Name, c.room(b.Spec.ReplicaRequirements.ResourceRequest)})
				err = errNoRoom
			}
		}
		if shares = b.divide(free); shares != nil {
			return shares, term.AffinityName, nil
		}
	}
	return nil, "", err
}

func (b *Binding) mayUse(c *Cluster, term Affinity) bool {
	if term.ClusterNames != nil && !slices.Contains(term.ClusterNames, c.Name) || b.failingOverFrom(c.Name) {
		return false
	}
	return b.placedOn(c.Name) || !c.repels(b.Spec.Placement, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)
}

// divide returns nil if the replicas do not fit. Duplicated and static weight never look at the room.
func (b *Binding) divide(free []Share) []Share {
	how := b.Spec.Placement.ReplicaScheduling
	shares, weights := slices.Clone(free), slices.Clone(free)
	for i := range shares {
		shares[i].Replicas = 0
		switch had := slices.IndexFunc(b.Spec.Clusters, func(s Share) bool { return s.Name == shares[i].Name }); {
		case how == Duplicated():
			shares[i].Replicas = b.Spec.Replicas
		case how == StaticWeight():
			weights[i].Replicas = 1
		case had >= 0 && Total(b.Spec.Clusters) > b.Spec.Replicas:
			weights[i].Replicas = b.Spec.Clusters[had].Replicas
		case had >= 0:
			shares[i].Replicas = b.Spec.Clusters[had].Replicas
		case Total(b.Spec.Clusters) > b.Spec.Replicas:
			weights[i].Replicas = 0
		}
	}
	missing := b.Spec.Replicas - Total(shares)
	if len(free) == 0 || how != StaticWeight() && missing > Total(weights) {
		return nil
	}
	given := make([]int, len(shares))
	// claim is how much a cluster deserves the next replica: by Webster's method, or for Aggregated until it is full.
	claim := func(i int) float64 {
		switch weight := float64(weights[i].Replicas); {
		case how != Aggregated():
			return weight / float64(2*given[i]+1)
		case given[i] == weights[i].Replicas:
			return 0
		case shares[i].Replicas > 0:
			return weight + float64(Total(weights))
		default:
			return weight
		}
	}
	for range missing {
		best := 0
		for i := range shares {
			if claim(i) > claim(best) {
				best = i
			}
		}
		given[best]++
		shares[best].Replicas++
	}
	return slices.DeleteFunc(shares, func(s Share) bool { return s.Replicas == 0 })
}
