package quota

import (
	"slices"

	"github.com/berth/berth/fleet"
)

// CheckWindow returns an [*ExceededError] if slots, with the namespace's other reservations, would be over a quota
// at the start of a booking within a window. Pods do not count, since it is not known which will exist then.
func (n Namespace) CheckWindow(snapshot *fleet.Snapshot, w *fleet.Workload, slots int32, window fleet.Window) error {
	for _, q := range n.Quotas {
		if !q.Applies(w.PriorityClassName) {
			continue
		}
		others := slices.DeleteFunc(slices.Collect(snapshot.Advances(n.Name)), func(r *fleet.Reservation) bool {
			return !r.KeepsSlots() || r.State == fleet.Nominated || r.Workload.Name == w.Name || !window.Overlaps(r) || !q.Applies(r.Workload.PriorityClassName)
		})
		if err := exceeds(q.Name, costOf(w, slots), q.Hard, peakOf(others), func(string) bool { return true }); err != nil {
			return err
		}
	}
	return nil
}

// peakOf returns the most that reservations have at one time. That is when one of them starts.
func peakOf(reservations []*fleet.Reservation) (peak fleet.Resources) {
	for _, starting := range reservations {
		var total fleet.Resources
		for _, r := range reservations {
			if !r.StartsAt.After(starting.StartsAt) && !r.Expired(starting.StartsAt) {
				total = total.Add(costOf(&r.Workload, r.SlotCount()))
			}
		}
		peak = peak.Max(total)
	}
	return peak
}
