package fleet

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// site is what follows from a report alone, before any reservation.
type site struct {
	traits
	names       nameFilter
	report      *Report
	allocatable Resources // as stated, or summed over the nodes
	occupied    Resources
	free        Resources
	over        Resources   // what must leave before any is free
	nodes       []node      // sorted by name
	quotas      []Resources // what is left of each of the report's quotas
	quotaOver   []Resources
	running     []*Running // sorted by name
	claimants   []*Running
	grouped     []*Running
	terminating bool
	// sum and quotaSums add up what is running, in all and per quota.
	sum       Resources
	quotaSums []Resources
	// modelled says that the nodes stand in for resource models.
	modelled bool
	// firm is the site without its headroom, if it has any.
	firm *site
}

type node struct {
	*Node
	object   *corev1.Node // name and labels, in the form that node affinity reads; nil for a stand-in
	capacity Resources
	sum      Resources // of what is running
	occupied Resources
	free     Resources
}

const noNode = -1

func newSite(report *Report) *site {
	s := &site{report: report, running: slices.Clone(report.Running)}
	slices.SortStableFunc(s.running, compareRunning)
	s.listNodes()

	s.quotaSums = make([]Resources, len(report.Quotas))
	for _, r := range s.running {
		s.eachSum(r, func(sum *Resources) { sum.accumulateRunning(r) })
	}
	s.derive()
	return s
}

// compareRunning orders by name, and then so that the order of a report does not choose among a workload's pods.
func compareRunning(a, b *Running) int {
	if c := strings.Compare(a.Name, b.Name); c != 0 {
		return c
	}
	if c := cmp.Or(a.Compare(b.ID), b.StartTime.Compare(a.StartTime), strings.Compare(a.Node, b.Node), cmp.Compare(a.Replicas, b.Replicas)); c != 0 {
		return c
	}
	return slices.CompareFunc(a.Requests.amounts, b.Requests.amounts, func(a, b amount) int {
		return cmp.Or(compareNames(a, b), cmp.Compare(a.value, b.value))
	})
}

// eachSum visits the sums that count a running entry.
func (s *site) eachSum(r *Running, visit func(*Resources)) {
	visit(&s.sum)
	if i := s.nodeOf(r); i != noNode {
		visit(&s.nodes[i].sum)
	}
	for i := range s.quotaSums {
		if s.report.Quotas[i].Applies(r.Namespace, r.PriorityClassName) {
			visit(&s.quotaSums[i])
		}
	}
}

// derive works out the rest from the report and the sums.
func (s *site) derive() {
	for _, r := range s.running {
		s.terminating = s.terminating || r.Terminating
		if r.Groups != (Groups{}) {
			s.grouped = append(s.grouped, r)
		}
		if r.Claim != "" {
			s.claimants = append(s.claimants, r)
		}
	}
	s.deriveFree(s.report.Used.Max(s.sum))
	for i, q := range s.report.Quotas {
		hard, used := plainNames(q.Hard, Resources.Min), plainNames(q.Used, Resources.Max).Max(s.quotaSums[i])
		s.quotas, s.quotaOver = append(s.quotas, hard.Sub(used)), append(s.quotaOver, used.Sub(hard))
	}
	if len(s.nodes) == 0 {
		s.addModels()
	}
	if !s.report.Headroom.IsZero() {
		s.addHeadroom()
	}
	s.summarise()
}

func (r *Resources) accumulateRunning(running *Running) {
	r.accumulateNonZero(running.Requests, int64(running.Replicas))
	if running.Requests.Get(Pods) == 0 {
		r.accumulateNonZero(onePod, int64(running.Replicas))
	}
}

func (s *site) listNodes() {
	s.nodes = make([]node, len(s.report.Nodes))
	for i := range s.nodes {
		n := &s.report.Nodes[i]
		s.nodes[i] = node{
			Node:     n,
			object:   &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}},
			capacity: n.Allocatable.asCapacity(),
		}
	}
	slices.SortFunc(s.nodes, func(a, b node) int { return strings.Compare(a.Name, b.Name) })
}

// deriveFree joins the target's totals with its nodes'. Room is summed per node,
// so that one over-full node takes nothing from the others; usage that no node
// accounts for is taken from that sum.
func (s *site) deriveFree(occupied Resources) {
	var allocatable, onNodes, free Resources
	for i := range s.nodes {
		n := &s.nodes[i]
		n.occupied = n.Used.Max(n.sum)
		n.free = n.capacity.Sub(n.occupied)
		allocatable.accumulate(n.Allocatable, 1)
		onNodes.accumulate(n.occupied, 1)
		free.accumulate(n.free, 1)
	}
	s.occupied = occupied.Max(onNodes)
	s.allocatable = s.report.Allocatable
	capacity := s.allocatable.asCapacity()
	s.free, s.over = capacity.Sub(s.occupied), s.occupied.Sub(capacity)
	if len(s.nodes) == 0 {
		return
	}
	elsewhere := s.occupied.Sub(onNodes)
	free, over := free.capped().Sub(elsewhere), elsewhere.Sub(free)
	if !s.spansNodes() {
		over = s.occupied.Sub(s.nodes[0].capacity)
	}
	if s.allocatable.IsZero() {
		s.allocatable, s.free, s.over = allocatable.capped(), free, over
	} else {
		s.free, s.over = s.free.Min(free), s.over.Max(over)
	}
}

// capped brings a sum of capacities back below the level at which sums of requests saturate.
func (r Resources) capped() Resources {
	for i := range r.amounts {
		r.amounts[i].value = min(r.amounts[i].value, maxAmount)
	}
	return r
}

// plainNames renames a quota's resources as pods request them. Where two names
// mean the same, merge picks the amount.
func plainNames(r Resources, merge func(a, b Resources) Resources) Resources {
	var plain, aliased Resources
	for _, a := range r.amounts {
		name, isAlias := strings.CutPrefix(a.name(), "requests.")
		if a.name() == "count/pods" {
			name, isAlias = Pods, true
		}
		if isAlias {
			aliased.accumulate(Resources{[]amount{amountOf(name, a.value)}}, 1)
		} else {
			plain.accumulate(Resources{[]amount{a}}, 1)
		}
	}
	return merge(plain.orElse(aliased), aliased.orElse(plain))
}

// orElse adds from o the resources that r does not list.
func (r Resources) orElse(o Resources) Resources { return r.Add(o.Sub(o.within(r))) }

func (s *site) nodeOf(r *Running) int {
	switch len(s.report.Nodes) {
	case 0:
		return noNode
	case 1:
		return 0
	}
	return s.nodeNamed(r.Node)
}

func (s *site) nodeNamed(name string) int {
	i, found := slices.BinarySearchFunc(s.nodes, name, func(n node, name string) int { return strings.Compare(n.Name, name) })
	if !found {
		return noNode
	}
	return i
}

// named returns the running entries with a name, of any namespace and kind.
func (s *site) named(name string) []*Running {
	from, _ := slices.BinarySearchFunc(s.running, name, func(r *Running, name string) int { return strings.Compare(r.Name, name) })
	to := from
	for to < len(s.running) && s.running[to].Name == name {
		to++
	}
	return s.running[from:to]
}

// spansNodes reports whether replicas must be laid on nodes one by one. With a
// single node, the totals say it all.
func (s *site) spansNodes() bool { return len(s.nodes) > 1 || s.modelled }
