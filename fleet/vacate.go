package fleet

import (
	"cmp"
	"slices"

	"github.com/tidwall/btree"
)

// Without returns the fleet as it will be once victims have left. The result is for
// reading only: do not call [Snapshot.Edit] on it.
func (s *Snapshot) Without(victims []Victim) *Snapshot {
	future := s.Edit().Snapshot()
	byTarget := map[string][]Victim{}
	for _, v := range victims {
		byTarget[v.Target] = append(byTarget[v.Target], v)
		future.shrinkReservation(v)
	}
	for name, leaving := range byTarget {
		if i, found := future.position(name); found {
			future.targets[i] = future.targets[i].Without(leaving)
		}
	}
	return future
}

// shrinkReservation lowers a victim's reservation to the replicas that it keeps.
func (s *Snapshot) shrinkReservation(v Victim) {
	r := s.find(v.ID, v.Fate == CancelNomination)
	if v.Fate == Leaving || r.On(v.Target) == nil {
		return
	}
	rest := r.Clone()
	kept := rest.On(v.Target)
	kept.Replicas = min(kept.Replicas, v.Keep)
	rest.Assignments = slices.DeleteFunc(rest.Assignments, func(a Assignment) bool { return a.Target == v.Target && a.Replicas == 0 })
	for _, index := range []*btree.BTreeG[*Reservation]{s.reservations, s.nominations, s.grouped} {
		_, listed := index.Delete(r)
		if listed && len(rest.Assignments) > 0 {
			index.Set(rest)
		}
	}
}

// Without returns the target as it will be once victims have left. It ignores
// those of other targets, and those that are gone already.
func (t *Target) Without(victims []Victim) *Target {
	victims = slices.DeleteFunc(slices.Clone(victims), func(v Victim) bool { return v.Target != t.name })
	if len(victims) == 0 {
		return t
	}
	// Where several preemptors shrink one workload, each took from what the last left.
	// Terminating pods go last, since a mark may stand for the same ones.
	slices.SortStableFunc(victims, func(a, b Victim) int {
		return cmp.Or(compareBools(a.Fate == Leaving, b.Fate == Leaving), cmp.Compare(b.Keep, a.Keep))
	})
	v := vacating{site: t.site, holds: t.holdsExcept(nil), gone: map[*Running]int32{}}
	for i := range victims {
		v.remove(&victims[i], victims[i:])
	}
	return derive(t.name, v.result(), slices.DeleteFunc(v.holds, func(h *hold) bool { return h == nil }))
}

// vacating collects what leaves a target.
type vacating struct {
	site  *site
	holds []*hold // nil where one has ended
	gone  map[*Running]int32
	// unnamed is usage that leaves although the report does not say whose it is.
	unnamed []*Running
}

// remove takes out a victim, which is the first of those pending.
func (v *vacating) remove(victim *Victim, pending []Victim) {
	if !victim.Fate.Cancels() {
		v.removeRunning(victim, pending)
	}
	if victim.Fate == Leaving {
		return // a hold of the workload still stands, for the replacements
	}
	for i, h := range v.holds {
		if h != nil && h.workload().Matches(victim.ID) && (h.reservation.State == Nominated) == (victim.Fate == CancelNomination) {
			v.holds[i] = v.shrink(h, victim.Keep)
		}
	}
}

func (v *vacating) removeRunning(victim *Victim, pending []Victim) {
	entries := slices.DeleteFunc(slices.Clone(v.site.named(victim.Name)), func(r *Running) bool { return !r.Matches(victim.ID) })
	slices.SortStableFunc(entries, func(a, b *Running) int {
		return cmp.Or(compareBools(b.Node == victim.Node, a.Node == victim.Node), compareBools(b.Terminating, a.Terminating))
	})
	var live, terminating int64
	for _, r := range entries {
		if left := int64(r.Replicas - v.gone[r]); r.Terminating {
			terminating += left
		} else {
			live += left
		}
	}
	// From here on, these are the most that the victim takes of each, and in all.
	live = max(0, live-int64(victim.Keep))
	all := min(live+terminating, int64(victim.Replicas))
	switch {
	case victim.Fate == Leaving:
		live = 0
	case victim.Keep == 0:
		all = live + terminating
	default: // terminating pods are its own only as far as they explain why fewer are left to evict
		terminating = max(0, markedWith(victim, pending)-live)
	}
	for _, r := range entries {
		most := &live
		if r.Terminating {
			most = &terminating
		}
		if n := min(all, *most, int64(r.Replicas-v.gone[r])); n > 0 {
			v.gone[r] += int32(n)
			all, *most = all-n, *most-n
		}
	}
}

// markedWith adds up the replicas of a shrinking victim, which has an entry per node.
func markedWith(victim *Victim, pending []Victim) (replicas int64) {
	for i := range pending {
		if o := &pending[i]; o.Keep == victim.Keep && o.ID == victim.ID {
			replicas += int64(o.Replicas)
		}
	}
	return replicas
}

// shrink returns a hold with at most keep replicas, or nil for none.
func (v *vacating) shrink(h *hold, keep int32) *hold {
	less := *h.Assignment
	less.Replicas = min(less.Replicas, keep)
	if less.Base != nil && h.reservation.State != Nominated {
		less.Base = limitShares(h.Base, h.shape.cost.Times(int64(less.Replicas)))
		seen, _ := totalOf(v.site.seen(h.reservation, h.shape))
		before, _ := totalOf(podsOf(h.Base))
		after, _ := totalOf(podsOf(less.Base))
		if freed := before.Sub(seen.Max(after)).positive(); !freed.IsZero() {
			w := h.workload()
			v.unnamed = append(v.unnamed, &Running{ID: w.ID, PriorityClassName: w.PriorityClassName, Replicas: 1, Requests: freed})
		}
	}
	if keep == 0 {
		return nil
	}
	return &hold{Assignment: &less, reservation: h.reservation, shape: h.shape}
}

// result adjusts the old site's sums, since a search asks for many sites that differ in little.
func (v *vacating) result() *site {
	if len(v.gone) == 0 && len(v.unnamed) == 0 {
		return v.site
	}
	report := *v.site.report
	report.Models = nil // they cannot say where room comes free
	s := &site{report: &report, nodes: slices.Clone(v.site.nodes[:len(report.Nodes)]), sum: v.site.sum, quotaSums: slices.Clone(v.site.quotaSums)}
	report.Nodes, report.Quotas = make([]Node, len(s.nodes)), slices.Clone(report.Quotas)
	for i := range s.nodes {
		report.Nodes[i], s.nodes[i].Node = *v.site.nodes[i].Node, &report.Nodes[i]
	}
	s.running = make([]*Running, 0, len(v.site.running))
	for _, r := range v.site.running {
		if n := v.gone[r]; n > 0 {
			v.release(&report, r, n)
			s.eachSum(r, func(sum *Resources) { *sum = sum.Sub(podCost(r.Requests).Times(int64(n))) })
			if n == r.Replicas {
				continue
			}
			r = new(*r)
			r.Replicas -= n
		}
		s.running = append(s.running, r)
	}
	for _, r := range v.unnamed {
		v.release(&report, r, 1)
	}
	report.Running = s.running
	s.derive()
	return s
}

// release takes pods out of the usage that includes them.
func (v *vacating) release(report *Report, r *Running, replicas int32) {
	freed := podCost(r.Requests).Times(int64(replicas))
	report.Used = report.Used.Sub(freed)
	if i := v.site.nodeOf(r); i != noNode {
		report.Nodes[i].Used = report.Nodes[i].Used.Sub(freed)
	}
	for i := range report.Quotas {
		if q := &report.Quotas[i]; q.Applies(r.Namespace, r.PriorityClassName) {
			q.Used = plainNames(q.Used, Resources.Max).Sub(freed)
		}
	}
}
