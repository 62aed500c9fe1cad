package fleet_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/berth/berth/fleet"
)

// The domains are tiny, so that names, sizes and limits meet often.
var (
	anyName  = rapid.SampledFrom([]string{"w", "x", "slots"})
	anyUID   = rapid.SampledFrom([]string{"", "", "1", "2"})
	anyClaim = rapid.SampledFrom([]string{"", "", "slots"})
	anyClass = rapid.SampledFrom([]string{"", "high"})
)

func sometimes(t *rapid.T, label string) bool { return rapid.IntRange(0, 3).Draw(t, label) == 3 }

func drawAmounts(t *rapid.T, least, most int) string {
	amount := rapid.IntRange(least, most)
	return fmt.Sprintf("cpu=%d,memory=%d", amount.Draw(t, "cpu"), amount.Draw(t, "memory"))
}

func drawReport(t *rapid.T) *fleet.Report {
	var sizes []string
	for range rapid.IntRange(0, 3).Draw(t, "nodes") {
		sizes = append(sizes, drawAmounts(t, 4, 12)+rapid.SampledFrom([]string{"", ",pods=4"}).Draw(t, "pods"))
	}
	report := nodes(sizes...)
	for i := range report.Nodes {
		if sometimes(t, "tainted") {
			report.Nodes[i].Taints = []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoSchedule}}
		}
	}
	if len(sizes) == 0 || sometimes(t, "totals too") {
		report.Allocatable = res(drawAmounts(t, 8, 24))
	}
	report.Used = res(drawAmounts(t, 0, 4))
	for range rapid.IntRange(0, 2).Draw(t, "running") {
		r := running(anyName.Draw(t, "name"), rapid.Int32Range(1, 3).Draw(t, "replicas"), drawAmounts(t, 0, 2),
			rapid.SampledFrom([]string{"n1", "n2", ""}).Draw(t, "node"))
		r.UID, r.Claim, r.PriorityClassName = anyUID.Draw(t, "uid"), anyClaim.Draw(t, "claim"), anyClass.Draw(t, "class")
		report.Running = append(report.Running, r)
	}
	for _, classes := range [][]string{nil, {"high"}} {
		if sometimes(t, "quota") {
			report.Quotas = append(report.Quotas, fleet.Quota{Namespace: "ml", PriorityClassNames: classes, Hard: res(drawAmounts(t, 2, 12))})
		}
	}
	return report
}

func drawWorkload(t *rapid.T) (w *fleet.Workload, advance bool) {
	w = &fleet.Workload{ID: id(anyName.Draw(t, "name")), PriorityClassName: anyClass.Draw(t, "class"), Claim: anyClaim.Draw(t, "claim")}
	w.UID = anyUID.Draw(t, "uid")
	for range rapid.SampledFrom([]int{1, 1, 2}).Draw(t, "components") {
		c := fleet.Component{Replicas: rapid.SampledFrom([]int32{1, 1, 2}).Draw(t, "count"), Requests: res(drawAmounts(t, 0, 3))}
		if sometimes(t, "selects") {
			c.NodeSelector = map[string]string{"name": rapid.SampledFrom([]string{"n1", "n2"}).Draw(t, "node")}
		}
		w.Components = append(w.Components, c)
	}
	if sometimes(t, "assigned") {
		w.Assigned = []fleet.Assignment{{Target: "a", Replicas: rapid.Int32Range(0, 3).Draw(t, "base")}}
	}
	if advance = w.Name == "slots"; advance {
		w.UID = "" // there is one advance reservation of a name
	}
	return w, advance
}

// history is a snapshot made by random edits, with the plain facts that it should hold.
type history struct {
	snapshot     *fleet.Snapshot
	reports      map[string]*fleet.Report
	reservations map[fleet.ID]*fleet.Reservation
}

func newHistory() *history {
	return &history{fleet.NewSnapshot(), map[string]*fleet.Report{}, map[fleet.ID]*fleet.Reservation{}}
}

// advance makes the next snapshot from a few edits, and returns the targets that they touched.
func (h *history) advance(t *rapid.T, targets ...string) map[string]bool {
	draft, touched := h.snapshot.Edit(), map[string]bool{}
	touch := func(r *fleet.Reservation) {
		for _, target := range targets {
			touched[target] = touched[target] || r.On(target) != nil
		}
	}
	for range rapid.IntRange(1, 3).Draw(t, "edits") {
		target := rapid.SampledFrom(targets).Draw(t, "target")
		switch edit := rapid.SampledFrom([]string{"grant", "grant", "grant", "report", "release", "remove"}).Draw(t, "edit"); {
		case edit == "report" || h.reports[target] == nil:
			h.reports[target], touched[target] = drawReport(t), true
			draft.SetReport(target, h.reports[target])
		case edit == "remove":
			h.reports[target], touched[target] = nil, true
			draft.SetReport(target, nil)
		case edit == "release":
			gone := id(anyName.Draw(t, "name"))
			touch(draft.Delete(gone))
			delete(h.reservations, gone)
		default:
			r := onTarget(h.snapshot.Ask(drawWorkload(t)), target, rapid.Int32Range(0, 3).Draw(t, "replicas"))
			r.Assignments[0].Landed = !r.Advance && sometimes(t, "landed")
			h.reservations[r.Workload.ID] = r
			touch(r)
			touch(draft.Put(r))
		}
		if sometimes(t, "read the draft") {
			draft.Snapshot()
		}
	}
	h.snapshot = draft.Snapshot()
	return touched
}

func (h *history) fromScratch() *fleet.Snapshot {
	draft := fleet.NewSnapshot().Edit()
	for _, id := range slices.Backward(slices.SortedFunc(maps.Keys(h.reservations), fleet.ID.Compare)) {
		draft.Put(h.reservations[id])
	}
	for target, report := range h.reports {
		draft.SetReport(target, report)
	}
	return draft.Snapshot()
}

// describe prints what can be seen of a snapshot. Probes of several sizes show the room per node.
func describe(s *fleet.Snapshot) string {
	var out strings.Builder
	for r := range s.Reservations(fleet.ID{}) {
		fmt.Fprintln(&out, r.Workload.ID, r.Workload.UID, r.Workload.Claim, r.Advance, r.Workload.Shares(1), r.Assignments)
	}
	selected, _ := s.Select([]string{"a", "b", "c"})
	for _, t := range slices.Concat(s.Targets(), selected) {
		fmt.Fprintln(&out, t.Name(), "free", t.Free(), "outstanding", t.Outstanding(), "holds", len(slices.Collect(t.Reservations())))
		for _, requests := range []string{"cpu=1", "cpu=3", "cpu=2,memory=5"} {
			fmt.Fprintln(&out, s.Ask(workload("probe", requests), false).Room(t))
		}
	}
	return out.String()
}

// recuts reports whether a workload claims slots, or is slots that are claimed.
func recuts(s *fleet.Snapshot, w *fleet.Workload, advance bool) bool {
	if !advance {
		return s.Ask(w, false).Claimed() != nil
	}
	return slices.ContainsFunc(slices.Collect(s.Reservations(fleet.ID{})), func(r *fleet.Reservation) bool { return r.Workload.Claim == w.Name })
}

// resizesComponents reports whether a workload of several components has pods on the target already.
func resizesComponents(t *fleet.Target, w *fleet.Workload) bool {
	return len(w.Components) > 1 && slices.ContainsFunc(t.Report().Running, func(r *fleet.Running) bool { return r.Matches(w.ID) })
}

func TestRoomIsExactlyTheMostThatCheckGrants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory()
		for range 8 {
			h.advance(t, "a")
			target := h.snapshot.Target("a")
			if target == nil {
				continue
			}
			w, advance := drawWorkload(t)
			w.Replicas = rapid.Int32Range(1, 6).Draw(t, "asked")
			ask := h.snapshot.Ask(w, advance)
			room := ask.Room(target)
			if plain := ask.PlainRoom(target); room != plain {
				t.Fatalf("room is %+v, but %+v without shortcuts\n%s", room, plain, describe(h.snapshot))
			}
			uneven := len(target.Report().Nodes) > 1 && (recuts(h.snapshot, w, advance) || resizesComponents(target, w))
			for replicas := int32(1); replicas <= 30; replicas++ {
				// There, first-fit may pack more where it failed to pack fewer. So only the
				// count that is asked for, and the edge that was found, are exact.
				atEdge := room.Capacity <= room.Quota && (replicas == room.Total() || replicas-1 == room.Total())
				if uneven && replicas != w.Replicas && !atEdge {
					continue
				}
				if err := h.snapshot.Check(onTarget(ask, "a", replicas)); (err == nil) != (replicas <= room.Total()) {
					t.Fatalf("room is %+v, but Check of %d says %v\nask %s %q claim %q %v\n%s",
						room, replicas, err, w.ID, w.UID, w.Claim, w.Shares(1), describe(h.snapshot))
				}
			}
		}
	})
}

func TestEditedSnapshotEqualsOneBuiltFromScratch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory()
		for range 8 {
			h.advance(t, "a", "b", "c")
			if got, want := describe(h.snapshot), describe(h.fromScratch()); got != want {
				t.Fatalf("edited:\n%s\nfrom scratch:\n%s", got, want)
			}
		}
	})
}

func TestOldSnapshotsNeverChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h, was := newHistory(), map[*fleet.Snapshot]string{}
		for range 8 {
			h.advance(t, "a", "b")
			was[h.snapshot] = describe(h.snapshot)
		}
		for snapshot, want := range was {
			if got := describe(snapshot); got != want {
				t.Fatalf("was:\n%s\nis:\n%s", want, got)
			}
		}
	})
}

func TestUntouchedTargetsAreSharedBetweenSnapshots(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory()
		for range 8 {
			before := h.snapshot
			touched := h.advance(t, "a", "b", "c")
			changed := h.snapshot.ChangedSince(before)
			for _, target := range h.snapshot.Targets() {
				name := target.Name()
				if shared := before.Target(name) == target; shared == touched[name] || shared == slices.Contains(changed, target) {
					t.Fatalf("%s: touched %v, shared %v, listed as changed %v", name, touched[name], shared, slices.Contains(changed, target))
				}
			}
		}
	})
}

func TestShortcutsGiveThePlainRoomAmidHeadroomModelsAndNominations(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory()
		for range 8 {
			h.advance(t, "a")
			draft := h.snapshot.Edit()
			if report := h.reports["a"]; report != nil && sometimes(t, "headroom") {
				draft.SetReport("a", withHeadroomOrModels(t, *report))
			}
			if sometimes(t, "nomination") {
				victim := fleet.Victim{ID: id(anyName.Draw(t, "victim")), Fate: fleet.Evict, Target: "a", Replicas: 1}
				nominee, _ := drawWorkload(t)
				on := []fleet.Assignment{{Target: "a", Replicas: 1}}
				draft.Put(h.snapshot.Ask(nominee, false).Nominate(on, []fleet.Victim{victim}, epoch, epoch))
			}
			h.snapshot = draft.Snapshot()
			for _, target := range h.snapshot.Targets() {
				ask := h.snapshot.Ask(drawWorkload(t))
				if room, plain := ask.Room(target), ask.PlainRoom(target); room != plain {
					t.Fatalf("room is %+v, but %+v without shortcuts\n%s", room, plain, describe(h.snapshot))
				}
			}
		}
	})
}

func withHeadroomOrModels(t *rapid.T, report fleet.Report) *fleet.Report {
	if rapid.Bool().Draw(t, "models") {
		report.Models = []fleet.Model{{Nodes: 2, Free: res(drawAmounts(t, 1, 4))}}
	} else {
		report.Headroom = res(drawAmounts(t, 1, 8))
	}
	return &report
}

func TestWhatVictimsFreeIsTheSameWithoutDerivingTheTarget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory()
		for range 8 {
			h.advance(t, "a")
			if h.reports["a"] == nil {
				continue
			}
			report := withHeadroomOrModels(t, *h.reports["a"])
			report.Nodes, report.Running = slices.Clone(report.Nodes), slices.Clone(report.Running)
			for i := range report.Nodes {
				report.Nodes[i].Used = res(drawAmounts(t, 0, 4))
			}
			for i, r := range report.Running {
				report.Running[i] = new(*r)
				report.Running[i].Terminating = sometimes(t, "terminating")
			}
			draft := h.snapshot.Edit()
			draft.SetReport("a", report)
			if slots := h.snapshot.Reservation(id("slots")); slots != nil && sometimes(t, "lends") {
				slots = slots.Clone()
				slots.Lend = true
				draft.Put(slots)
			}
			var victims []fleet.Victim
			for range rapid.IntRange(1, 2).Draw(t, "victims") {
				victims = append(victims, fleet.Victim{
					ID: id(anyName.Draw(t, "victim")), Fate: rapid.SampledFrom([]fleet.Fate{fleet.Evict, fleet.Evict, fleet.Leaving}).Draw(t, "fate"),
					Target: "a", Replicas: rapid.Int32Range(1, 3).Draw(t, "goes"), Keep: rapid.Int32Range(0, 1).Draw(t, "keeps"),
				})
			}
			target := draft.Snapshot().Target("a")
			if got, want := target.FreedBy(victims, true), target.FreedBy(victims, false); got != want {
				t.Fatalf("%v free %s, want %s\n%s", victims, got, want, describe(draft.Snapshot()))
			}
		}
	})
}

func TestTenantsOfSomeNamesAreThoseAmongAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory()
		for range 8 {
			h.advance(t, "a")
			for _, target := range h.snapshot.Targets() {
				names := slices.Compact(slices.Sorted(slices.Values(rapid.SliceOfN(anyName, 1, 2).Draw(t, "names"))))
				want := slices.DeleteFunc(target.Tenants(), func(n fleet.Tenant) bool { return !slices.Contains(names, n.Name) })
				if got := target.TenantsNamed(names); !reflect.DeepEqual(got, want) {
					t.Fatalf("the tenants named %v are %+v, want %+v", names, got, want)
				}
			}
		}
	})
}
