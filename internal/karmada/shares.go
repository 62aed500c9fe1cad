package karmada

import (
	"slices"

	"github.com/berth/berth/fleet"
)

// shares are the pods of a binding on a cluster, by component.
type shares []fleet.Share

func (s shares) cost() (total fleet.Resources) {
	for _, share := range s {
		total = total.Add(share.Cost.Times(share.Replicas))
	}
	return total
}

func (s shares) pods() (count int64) {
	for _, share := range s {
		count += share.Replicas
	}
	return count
}

func (s shares) covers(o shares) bool { return s.cost().Covers(o.cost()) }

// hasLargerPodsThan reports whether some component's pods each take more than they do in o.
func (s shares) hasLargerPodsThan(o shares) bool {
	for i := range min(len(s), len(o)) {
		if !o[i].Cost.Covers(s[i].Cost) {
			return true
		}
	}
	return false
}

// within returns the part of s that limit has too.
func (s shares) within(limit shares) shares {
	if s.covers(limit) {
		return limit
	}
	if len(s) != len(limit) {
		return nil
	}
	part := slices.Clone(s)
	for i := range part {
		part[i] = fleet.Share{Replicas: min(s[i].Replicas, limit[i].Replicas), Cost: s[i].Cost.Min(limit[i].Cost)}
	}
	return part
}

// beyond returns the pods that s has more than o.
func (s shares) beyond(o shares) (rest shares) {
	for i, share := range s {
		if len(o) == len(s) {
			share.Replicas -= o[i].Replicas
		}
		if share.Replicas > 0 {
			rest = append(rest, share)
		}
	}
	return rest
}

// podsIn returns how many pods of a cost an amount makes up. Pod slots are left out, as not every summary counts them.
func podsIn(amount, cost fleet.Resources) int64 {
	count := int64(fleet.Unlimited)
	for resource, each := range cost.All() {
		if each > 0 && resource != fleet.Pods {
			count = min(count, amount.Get(resource)/each)
		}
	}
	return count
}
