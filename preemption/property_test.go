package preemption_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

var worlds = flag.Uint64("worlds", 800, "how many random fleets to compare with brute force")

// set is how many replicas each entry of a world loses.
type set []int32

// oracle knows the rules, and nothing of the search.
type oracle struct {
	*world
	t *testing.T
	// groups are the entries that go together, and ways the losses that each may suffer, from none to all.
	groups [][]int
	ways   [][]set
}

func newOracle(t *testing.T, w *world) *oracle {
	o, index := &oracle{world: w, t: t}, map[string]int{}
	for i, e := range w.entries {
		if e.Terminating {
			continue
		}
		key := e.Namespace + "/" + cmp.Or(e.Gang, e.Name)
		if _, known := index[key]; !known {
			index[key], o.groups = len(o.groups), append(o.groups, nil)
		}
		o.groups[index[key]] = append(o.groups[index[key]], i)
	}
	for _, group := range o.groups {
		o.ways = append(o.ways, o.waysOf(group))
	}
	return o
}

func (o *oracle) waysOf(group []int) []set {
	ways, pods, floor := []set{make(set, len(o.entries))}, int32(0), int32(-1)
	for _, i := range group {
		e := o.entries[i]
		young := e.MinRuntimeSeconds > 0 && (e.held || now.Sub(e.StartTime) < time.Duration(e.MinRuntimeSeconds)*time.Second)
		if e.Priority >= o.preemptor.Priority || e.ID == o.preemptor.ID || e.NeverEvict || young {
			return ways[:1]
		}
		if pods += e.Replicas; e.MinReplicas != nil {
			floor = max(floor, *e.MinReplicas)
		}
		for _, way := range ways {
			for n := range e.Replicas {
				ways = append(ways, slices.Clone(way))
				ways[len(ways)-1][i] = n + 1
			}
		}
	}
	return slices.DeleteFunc(ways, func(way set) bool {
		return way.size() > 0 && way.size() < pods && (floor < 0 || pods-way.size() < floor)
	})
}

func (s set) size() (n int32) {
	for _, replicas := range s {
		n += replicas
	}
	return n
}

// with returns the set with a group's losses replaced.
func (s set) with(group []int, way set) set {
	s = slices.Clone(s)
	for _, i := range group {
		s[i] = way[i]
	}
	return s
}

// harm is the violations, the replicas at priorities 2, 1 and 0, and the work lost.
func (o *oracle) harm(s set) []int64 {
	harm, disrupted := make([]int64, 5), map[string]int32{}
	for i, n := range s {
		if e := &o.entries[i]; n > 0 {
			if harm[3-e.Priority] += int64(n); !e.held {
				harm[4] += int64(n) * int64(now.Sub(e.StartTime))
			}
			disrupted[e.Namespace] += n * int32(len(e.Budgets))
		}
	}
	harm[0] = int64(max(0, disrupted["ml"]-o.allowed) + max(0, disrupted["web"]-o.allowed))
	return harm
}

func (o *oracle) names(s set) (names []string) {
	for i, n := range s {
		names = append(names, slices.Repeat([]string{o.entries[i].Namespace + "/" + o.entries[i].Name}, int(n))...)
	}
	slices.Sort(names)
	return names
}

func (o *oracle) shrinkable(s set) bool {
	return slices.ContainsFunc(o.groups, func(group []int) bool {
		return slices.ContainsFunc(group, func(i int) bool { return s[i] > 0 }) &&
			slices.ContainsFunc(group, func(i int) bool { return o.entries[i].MinReplicas != nil })
	})
}

// enough reports whether the preemptor has room once a set, and all that is terminating, have gone.
func (o *oracle) enough(s set) bool {
	gone := slices.Clone(s)
	for i, e := range o.entries {
		if e.Terminating {
			gone[i] = e.Replicas
		}
	}
	after := o.build(o.t, gone, nil)
	ask, room := after.Ask(o.preemptor, false), map[string]int32{}
	for _, target := range after.Targets() {
		rack := target.Report().Labels[o.preemptor.Topology.Required]
		if room[rack] += ask.Room(target).Total(); room[rack] >= o.preemptor.Replicas {
			return true
		}
	}
	return false
}

// best tries every set that the rules allow, the best first.
func (o *oracle) best() set {
	sets := []set{make(set, len(o.entries))}
	for g, ways := range o.ways {
		for _, s := range sets {
			for _, way := range ways[1:] {
				sets = append(sets, s.with(o.groups[g], way))
			}
		}
	}
	type ranked struct {
		set
		harm []int64
	}
	var all []ranked
	for _, s := range sets {
		if harm := o.harm(s); harm[0] == 0 || o.options.ViolateBudgets {
			all = append(all, ranked{s, harm})
		}
	}
	slices.SortFunc(all, func(a, b ranked) int {
		if c := slices.Compare(a.harm, b.harm); c != 0 {
			return c
		}
		return slices.Compare(o.names(a.set), o.names(b.set))
	})
	for _, r := range all {
		if o.enough(r.set) {
			return r.set
		}
	}
	return nil
}

// addBack evicts all that it may, then reprieves the most important groups first.
func (o *oracle) addBack() set {
	s, order := make(set, len(o.entries)), make([]int, len(o.groups))
	whole := func(g int) set { return o.ways[g][len(o.ways[g])-1] }
	for g, group := range o.groups {
		s, order[g] = s.with(group, whole(g)), g
	}
	if !o.enough(s) {
		return nil
	}
	importance := func(g int) []int64 {
		harm := o.harm(whole(g))
		return []int64{harm[0], -int64(slices.IndexFunc(harm[1:], func(n int64) bool { return n > 0 })), harm[4]}
	}
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(slices.Compare(importance(b), importance(a)), slices.Compare(o.names(whole(b)), o.names(whole(a))))
	})
	for _, g := range order {
		if fewer := s.with(o.groups[g], o.ways[g][0]); o.enough(fewer) {
			s = fewer
		}
	}
	if o.harm(s)[0] > 0 && !o.options.ViolateBudgets {
		return nil
	}
	return s
}

// setsOf returns whom a proposal evicts, and that with the terminating pods that it waits for.
func (o *oracle) setsOf(p policy.Proposal) (evicted, gone set) {
	evicted, gone = make(set, len(o.entries)), make(set, len(o.entries))
	for _, v := range p.Victims {
		left := v.Replicas
		for i, e := range o.entries {
			switch {
			case e.ID != v.ID || o.sites[e.site].name != v.Target:
			case e.Terminating && v.Fate == fleet.Leaving:
				gone[i], left = e.Replicas, left-e.Replicas
			case e.Terminating && v.Keep == 0: // the victim is not gone before these are
				gone[i] = e.Replicas
			case !e.Terminating && v.Fate == fleet.Evict && (v.Node == "" || e.held || v.Node == fmt.Sprint("n", e.node)):
				n := min(left, e.Replicas-evicted[i])
				evicted[i], gone[i], left = evicted[i]+n, gone[i]+n, left-n
			}
		}
		if left != 0 {
			o.t.Fatalf("victim %+v is not there", v)
		}
	}
	return evicted, gone
}

// sound checks what holds for every proposal, and returns its set.
func (o *oracle) sound(before *scene, p policy.Proposal) set {
	s, gone := o.setsOf(p)
	for g, group := range o.groups {
		if !slices.ContainsFunc(o.ways[g], func(way set) bool { return slices.Equal(s, s.with(group, way)) }) {
			o.t.Fatalf("%s breaks a protection of %s", describe(p), o.entries[group[0]].Name)
		}
		for _, way := range o.ways[g] {
			fewer := s.with(group, way)
			if fewer.size() < s.size() && !slices.ContainsFunc(group, func(i int) bool { return way[i] > s[i] }) && o.enough(fewer) {
				o.t.Fatalf("%s: %v would do", describe(p), o.names(fewer))
			}
		}
	}
	violates := o.harm(s)[0] > 0
	if violates && !o.options.ViolateBudgets || violates != slices.ContainsFunc(p.Victims, func(v fleet.Victim) bool { return v.OverBudget }) {
		o.t.Fatalf("%+v: exceeds a budget: %t", p.Victims, violates)
	}

	var placed int32
	for _, a := range p.Assignments {
		placed += a.Replicas
	}
	nominated, after := *before, o.build(o.t, gone, nil)
	nominated.nominate(o.preemptor, p)
	after.edit(func(d *fleet.Draft) { d.Put(nominated.Nomination(o.preemptor.ID)) })
	if err := after.check(o.preemptor, p.Assignments); err != nil || placed != o.preemptor.Replicas {
		o.t.Fatalf("%s places %d of %d replicas: %v", describe(p), placed, o.preemptor.Replicas, err)
	}
	return s
}

// exact reports whether the search promises to find the best set, and to prove it. It does not where a
// target with several nodes has holds, which can move, or further limits beside those of its nodes.
func (o *oracle) exact() bool {
	if !slices.ContainsFunc(o.sites, func(s site) bool { return len(s.capacity) > 1 }) {
		return true
	}
	if o.preemptor.Replicas > 1 {
		return !o.kinds["held"] && !o.kinds["quota"] && !o.kinds["totals beside nodes"] && !o.kinds["usage on no node"]
	}
	return !o.kinds["held"] && (!o.kinds["over-full"] || !o.kinds["usage on no node"])
}

// compare returns what came of the search, or "" if the preemptor needs no victim.
func (o *oracle) compare(seed uint64) (outcome string) {
	none := make(set, len(o.entries))
	before, best := o.build(o.t, none, nil), o.best()
	p := before.propose(o.preemptor)
	if shuffled := o.build(o.t, none, rand.New(rand.NewPCG(seed, 4))).propose(o.preemptor); !reflect.DeepEqual(p, shuffled) {
		o.t.Fatalf("the order of the input matters:\n%+v\n%+v", p, shuffled)
	}
	hasty := *before
	hasty.options.Steps = 1
	for _, p := range []policy.Proposal{p, hasty.propose(o.preemptor)} {
		if p.Refusal != "" {
			if best != nil && (o.exact() || p.Optimal) {
				o.t.Fatalf("refused (%s), but %v would do", p.Refusal, o.names(best))
			}
			continue
		}
		s := o.sound(before, p)
		// Among sets of equal harm, shrinking a workload beats ending it, and so does using fewer nodes, whatever the names.
		onOneNode := len(o.sites) == 1 && len(o.sites[0].capacity) == 1 || o.preemptor.Replicas == 1 && o.preemptor.Topology.Required == ""
		if !o.enough(s) && o.kinds["held"] {
			continue // It counts on holds staying on their nodes, which the oracle does not.
		}
		goesByName := p.Optimal && onOneNode && !o.shrinkable(s) && !o.shrinkable(best)
		if p.Optimal && (!slices.Equal(o.harm(s), o.harm(best)) || goesByName && !slices.Equal(s, best)) {
			o.t.Fatalf("%s is called optimal, but %v is better", describe(p), o.names(best))
		}
		if len(o.sites) > 1 || len(o.sites[0].capacity) > 1 {
			continue
		}
		if greedy := o.addBack(); greedy != nil && slices.Compare(o.harm(s), o.harm(greedy)) > 0 {
			o.t.Fatalf("%s is worse than add-back's %v", describe(p), o.names(greedy))
		}
	}
	switch {
	case o.exact() && !p.Optimal:
		o.t.Fatalf("%s is not proved", describe(p))
	case best == nil && p.Refusal == "":
		return "unproved" // It counts on holds staying where they are.
	case best == nil:
		return "impossible"
	case best.size() == 0:
		return ""
	case p.Refusal != "":
		return "missed"
	case p.Optimal:
		return "proved"
	}
	return "unproved"
}

func TestSearchAgreesWithBruteForce(t *testing.T) {
	seen := map[string]int{}
	for seed := range *worlds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(seed)
			outcome := newOracle(t, w).compare(seed)
			seen[outcome]++
			for kind := range w.kinds {
				seen[kind+": "+outcome]++
			}
		})
	}
	t.Logf("%d proved, %d unproved, %d missed, %d impossible, %d need no victim",
		seen["proved"], seen["unproved"], seen["missed"], seen["impossible"], seen[""])
	for _, kind := range []string{
		"1 resources", "2 resources", "3 resources", "totals", "one node", "several nodes", "totals beside nodes", "usage on no node",
		"over-full", "used above running", "quota", "held", "scale-up", "terminating", "budget, violable: true", "budget, violable: false",
		"elastic", "workload on two nodes", "gang across targets", "opt-out", "minimum runtime",
	} {
		proved, unproved, impossible := seen[kind+": proved"], seen[kind+": unproved"], seen[kind+": impossible"]
		if t.Logf("%-24s %4d proved, %4d unproved, %4d impossible", kind, proved, unproved, impossible); min(proved, impossible) == 0 {
			t.Errorf("%s: an outcome never occurs", kind)
		}
	}
}

func TestSearchOverManyNodesAgreesWithBruteForce(t *testing.T) {
	if testing.Short() {
		t.Skip("a long test; `make test LONG=1` runs it")
	}
	seen := map[string]int{}
	for seed := range *worlds / 4 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { seen[newOracle(t, newTangledWorld(seed)).compare(seed)]++ })
	}
	t.Logf("%d proved, %d impossible, %d need no victim", seen["proved"], seen["impossible"], seen[""])
	if all := int(*worlds / 4); seen["proved"] < all/3 || seen["impossible"] < all/20 {
		t.Errorf("an outcome is hardly tested")
	}
}

// These seeds lie beyond the usual number, and each once gave a wrong answer.
func TestRareWorldsAgreeWithBruteForce(t *testing.T) {
	for _, seed := range []uint64{2009, 13722} {
		newOracle(t, newWorld(seed)).compare(seed)
	}
	for _, seed := range []uint64{1691, 1733, 1839} {
		newOracle(t, newTangledWorld(seed)).compare(seed)
	}
}
