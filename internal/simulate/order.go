package simulate

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/internal/manifest/objects"
)

// turnsOf divides workloads into turns, each of one workload or of the parts of one gang. The highest priority
// goes first, and equals keep their order. A reservation moves ahead of its first claimant, which is to find its slots.
func turnsOf(pending []objects.Pending) (turns [][]objects.Pending) {
	sorted := slices.Clone(pending)
	slices.SortStableFunc(sorted, func(a, b objects.Pending) int { return cmp.Compare(b.Workload.Priority, a.Workload.Priority) })
	gangs, reservations := map[string][]objects.Pending{}, map[types.NamespacedName]objects.Pending{}
	for _, p := range sorted {
		if p.Gang != "" {
			gangs[p.Gang] = append(gangs[p.Gang], p)
		} else if p.Slots != nil {
			reservations[types.NamespacedName{Namespace: p.Workload.Namespace, Name: p.Workload.Name}] = p
		}
	}
	addReservation := func(namespace, name string) {
		key := types.NamespacedName{Namespace: namespace, Name: name}
		if p, waits := reservations[key]; waits {
			turns = append(turns, []objects.Pending{p})
			delete(reservations, key)
		}
	}
	for _, p := range sorted {
		turn := []objects.Pending{p}
		if p.Slots != nil {
			addReservation(p.Workload.Namespace, p.Workload.Name)
			continue
		} else if p.Gang != "" {
			turn = gangs[p.Gang]
			delete(gangs, p.Gang)
		}
		for _, member := range turn {
			addReservation(member.Workload.Namespace, member.Workload.Claim)
		}
		if len(turn) > 0 {
			turns = append(turns, turn)
		}
	}
	return turns
}
