package engine

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
)

// LargestFirst returns the parts of a gang in the order for [Gang.Parts]: by the number of devices that one pod asks
// for, then by its CPU, then by its memory. Pods of 8 GPUs and 4 CPU go before those of 1 GPU and 32 CPU.
func LargestFirst(parts []Request) []Request {
	sorted := slices.Clone(parts)
	slices.SortStableFunc(sorted, func(a, b Request) int {
		return comparePodSizes(b.Workload.Components[0].Requests, a.Workload.Components[0].Requests)
	})
	return sorted
}

func comparePodSizes(a, b fleet.Resources) int {
	const memory = string(corev1.ResourceMemory)
	return cmp.Or(
		cmp.Compare(countExtendedResources(a), countExtendedResources(b)),
		cmp.Compare(a.Get(fleet.CPU), b.Get(fleet.CPU)),
		cmp.Compare(a.Get(memory), b.Get(memory)),
	)
}

// countExtendedResources adds up the resources whose name has a domain, such as nvidia.com/gpu.
func countExtendedResources(requests fleet.Resources) (count int64) {
	for name, amount := range requests.All() {
		if strings.Contains(name, "/") {
			count += amount
		}
	}
	return count
}
