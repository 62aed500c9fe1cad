package preemption_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/preemption"
)

// world is a small random fleet, kept in a form from which any part of it can be built afresh.
type world struct {
	sites     []site
	entries   []entry
	allowed   int32 // by the budget "pdb"
	options   preemption.Options
	preemptor *fleet.Workload
	// kinds names the features that it has.
	kinds map[string]bool
}

type site struct {
	name, rack string
	// capacity and hidden are per node. Hidden usage belongs to no named workload.
	capacity, hidden []fleet.Resources
	totalsOnly       bool
	// stated, if set, binds beside the nodes. unplaced is usage on no node.
	stated, unplaced fleet.Resources
	quota            fleet.Resources
}

type entry struct {
	fleet.Running
	site, node int
	held       bool
}

func (e *entry) cost(replicas int32) fleet.Resources {
	return e.Requests.Add(res("pods=1")).Times(int64(replicas))
}

type dice struct {
	*rand.Rand
	resources []string
	kinds     map[string]bool
}

// has decides, once in n, that the world has a feature.
func (d dice) has(kind string, n int) bool {
	yes := d.IntN(n) == 0
	if yes {
		d.kinds[kind] = true
	}
	return yes
}

func (d dice) amounts(least, most int) (r fleet.Resources) {
	for _, name := range d.resources {
		r = r.Add(res(fmt.Sprint(name, "=", least+d.IntN(most-least+1))))
	}
	return r
}

func newWorld(seed uint64) *world {
	w := &world{kinds: map[string]bool{}}
	d := dice{Rand: rand.New(rand.NewPCG(seed, 3)), kinds: w.kinds}
	d.resources = []string{"cpu", "memory", "example.com/gpu"}[:1+d.IntN(3)]
	w.kinds[fmt.Sprint(len(d.resources), " resources")] = true
	w.allowed, w.options.ViolateBudgets = d.Int32N(3), d.IntN(2) == 0
	w.preemptor = workload("urgent", 3, 1+d.Int32N(2)*d.Int32N(4), d.amounts(1, 4))
	for i := range 1 + d.IntN(2)*d.IntN(3) {
		kind := d.IntN(3)
		count := max(1, kind+kind/2*d.IntN(2))
		w.kinds[[]string{"totals", "one node", "several nodes"}[kind]] = true
		w.sites = append(w.sites, site{
			name: fmt.Sprint("t", i), totalsOnly: kind == 0, capacity: make([]fleet.Resources, count), hidden: make([]fleet.Resources, count),
		})
	}
	for _, i := range d.Perm(4 + d.IntN(4)) {
		w.addWorkload(d, fmt.Sprint("w", i))
	}
	if w.preemptor.Replicas > 1 && d.has("scale-up", 3) {
		w.entries = append(w.entries, entry{Running: fleet.Running{
			ID: w.preemptor.ID, Priority: d.Int32N(4), Replicas: 1, Requests: w.preemptor.Components[0].Requests,
		}})
	}
	for i := range w.sites {
		w.size(d, i)
	}
	return w
}

// newTangledWorld has several replicas to seat on full nodes that gangs, budgets and elastic workloads tie together.
func newTangledWorld(seed uint64) *world {
	w := &world{kinds: map[string]bool{}}
	d := dice{Rand: rand.New(rand.NewPCG(seed, 5)), kinds: w.kinds}
	d.resources = []string{"cpu", "example.com/gpu"}[:1+d.IntN(2)]
	w.allowed, w.options.ViolateBudgets = d.Int32N(4), d.IntN(3) == 0
	w.preemptor = workload("urgent", 3, 2+d.Int32N(4), d.amounts(2, 4))
	if d.IntN(4) == 0 {
		w.preemptor.Topology.Required = "rack"
	}
	for i := range 1 + d.IntN(4) {
		count := 1 + d.IntN(3)
		w.sites = append(w.sites, site{
			name: fmt.Sprint("t", i), rack: fmt.Sprint(d.IntN(2)), capacity: make([]fleet.Resources, count), hidden: make([]fleet.Resources, count),
		})
	}
	for _, i := range d.Perm(8 + d.IntN(3)) {
		e := entry{site: d.IntN(len(w.sites)), Running: fleet.Running{
			ID: id(fmt.Sprint("w", i)), Priority: d.Int32N(3), Replicas: 1, Requests: d.amounts(1, 4),
			StartTime: now.Add(-time.Duration(1+d.IntN(3)) * time.Minute),
		}}
		e.Namespace, e.Gang = []string{"ml", "web"}[d.IntN(2)], []string{"", "", "red", "blue"}[d.IntN(4)]
		if d.IntN(2) == 0 {
			e.Budgets = []string{"pdb"}
		}
		if d.IntN(8) == 0 {
			e.Replicas, e.MinReplicas = 2, new(1+d.Int32N(2))
		}
		nodes := w.sites[e.site].capacity
		for range 1 + d.IntN(6)/5 { // Some workloads have pods on two nodes.
			e.node = d.IntN(len(nodes))
			w.entries, nodes[e.node] = append(w.entries, e), nodes[e.node].Add(e.Requests.Times(int64(e.Replicas)))
		}
	}
	for _, s := range w.sites {
		for i := range s.capacity {
			s.capacity[i] = s.capacity[i].Add(d.amounts(0, 1))
		}
	}
	return w
}

func (w *world) addWorkload(d dice, name string) {
	e := entry{site: d.IntN(len(w.sites)), Running: fleet.Running{
		ID: id(name), Priority: d.Int32N(7) / 2, Replicas: 1 + d.Int32N(4)/3, Requests: d.amounts(0, 4),
		StartTime: now.Add(-time.Duration(1+d.IntN(3)) * time.Minute),
	}}
	count := len(w.sites[e.site].capacity)
	e.node = d.IntN(count)
	if d.IntN(4) == 0 {
		e.Namespace = "web"
	}
	if d.IntN(4) == 0 {
		e.Budgets = []string{"pdb"}
		w.kinds[fmt.Sprint("budget, violable: ", w.options.ViolateBudgets)] = true
	}
	if d.IntN(4) == 0 {
		e.Gang = "gang"
		if slices.ContainsFunc(w.entries, func(o entry) bool { return o.Gang != "" && o.Namespace == e.Namespace && o.site != e.site }) {
			w.kinds["gang across targets"] = true
		}
	}
	if e.NeverEvict = d.has("opt-out", 15); d.has("minimum runtime", 10) {
		e.MinRuntimeSeconds = 120
	}
	if d.has("elastic", 5) {
		e.Replicas, e.MinReplicas = 2+d.Int32N(2), new(d.Int32N(3))
	}
	if e.held = d.has("held", 8); e.held {
		e.StartTime = time.Time{}
	}
	w.entries = append(w.entries, e)
	switch e.Replicas = 1; {
	case e.held:
	case count > 1 && d.has("workload on two nodes", 5):
		e.node = (e.node + 1) % count
		w.entries = append(w.entries, e)
	case d.has("terminating", 12):
		if e.Terminating = true; d.IntN(2) == 0 {
			w.entries = w.entries[:len(w.entries)-1]
		}
		w.entries = append(w.entries, e)
	}
}

// size makes a site about full.
func (w *world) size(d dice, index int) {
	s := &w.sites[index]
	var inQuota, all fleet.Resources
	for _, e := range w.entries {
		if amount := e.Requests.Times(int64(e.Replicas)); e.site == index {
			if s.capacity[e.node] = s.capacity[e.node].Add(amount); e.Namespace == "ml" {
				inQuota = inQuota.Add(amount)
			}
		}
	}
	for i := range s.capacity {
		if d.has("used above running", 5) {
			s.hidden[i] = d.amounts(1, 2)
		}
		if s.capacity[i] = s.capacity[i].Add(s.hidden[i]).Add(d.amounts(0, 2)); d.has("over-full", 6) {
			s.capacity[i] = s.capacity[i].Sub(d.amounts(3, 4))
		}
		all = all.Add(s.capacity[i])
	}
	if !s.totalsOnly && d.has("totals beside nodes", 5) {
		s.stated = all.Sub(d.amounts(0, 3))
	}
	if !s.totalsOnly && d.has("usage on no node", 6) {
		s.unplaced = d.amounts(1, 3)
	}
	if d.has("quota", 4) {
		s.quota = inQuota.Add(d.amounts(0, 3)).Sub(d.amounts(0, 1))
	}
}

// build makes a scene without gone[i] replicas of each entry. With shuffle, its lists are in another order.
func (w *world) build(tb testing.TB, gone []int32, shuffle *rand.Rand) *scene {
	s := newScene(tb)
	s.options = w.options
	s.edit(func(d *fleet.Draft) {
		for i := range w.sites {
			report := w.report(i, gone)
			if shuffle != nil {
				shuffle.Shuffle(len(report.Running), func(i, j int) { report.Running[i], report.Running[j] = report.Running[j], report.Running[i] })
				slices.Reverse(report.Nodes)
			}
			d.SetReport(w.sites[i].name, report)
		}
		for i, e := range w.entries {
			if left := e.Replicas - gone[i]; e.held && left > 0 {
				held := workload(e.Name, e.Priority, left, e.Requests)
				held.ID, held.Protection = e.ID, e.Protection
				d.Put(&fleet.Reservation{
					Workload: *held, State: fleet.Held, CreatedAt: now,
					Assignments: []fleet.Assignment{{Target: w.sites[e.site].name, Replicas: left, Order: int64(i)}},
				})
			}
		}
	})
	return s
}

func (w *world) report(index int, gone []int32) *fleet.Report {
	s := &w.sites[index]
	report, used := &fleet.Report{Labels: map[string]string{"rack": s.rack}, Allocatable: s.stated, Used: s.unplaced}, slices.Clone(s.hidden)
	for i, e := range w.entries {
		if e.Replicas -= gone[i]; e.site == index && !e.held && e.Replicas > 0 {
			if !s.totalsOnly {
				e.Node = fmt.Sprint("n", e.node)
			}
			report.Running, used[e.node] = append(report.Running, &e.Running), used[e.node].Add(e.cost(e.Replicas))
		}
	}
	for i, capacity := range s.capacity {
		if report.Used = report.Used.Add(used[i]); s.totalsOnly {
			report.Allocatable = capacity
		} else {
			report.Nodes = append(report.Nodes, fleet.Node{Name: fmt.Sprint("n", i), Allocatable: capacity, Used: used[i]})
		}
	}
	if !s.quota.IsZero() {
		report.Quotas = []fleet.Quota{{Namespace: "ml", Hard: s.quota}}
	}
	for _, namespace := range []string{"ml", "web"} {
		report.Budgets = append(report.Budgets, fleet.Budget{BudgetID: fleet.BudgetID{Namespace: namespace, Name: "pdb"}, DisruptionsAllowed: w.allowed})
	}
	return report
}
