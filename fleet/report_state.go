package fleet

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// reportState is what follows from a report alone, before any reservation is charged. It is built once
// per report, and shared by every version of the target until the next one.
type reportState struct {
	reportFlags
	runningNames nameFilter
	report       *Report
	allocatable  Resources // as stated, or summed over the nodes
	occupied     Resources
	free         Resources
	overCapacity Resources   // what must leave before any is free
	nodes        []node      // sorted by name
	quotaLeft    []Resources // what is left of each of the report's quotas
	quotaOver    []Resources // by how much each is exceeded
	running      []*Running  // sorted by name
	claimants    []*Running  // those that claim slots
	grouped      []*Running  // those in an affinity or anti-affinity group
	terminating  bool        // set if any running entry is terminating
	// occupiedOnNodes is the part of occupied that the nodes account for.
	occupiedOnNodes Resources
	// runningSum adds up what is running.
	runningSum Resources
	// quotaRunningSums add up what is running under each quota.
	quotaRunningSums []Resources
	// calendar is no part of the report. It is here so that every version of the target has it.
	calendar *calendar
	// modelled says that the nodes stand in for resource models.
	modelled bool
	// withoutHeadroom is the same state without the headroom, if there is any.
	withoutHeadroom *reportState
	// asReported is the state from which victims were taken to make this one. It is nil if none were.
	asReported *reportState
}

// node is a reported node, or a stand-in for headroom or a resource model, with its room before any hold.
type node struct {
	*Node
	object     *corev1.Node // name and labels, in the form that node affinity reads; nil for a stand-in
	capacity   Resources
	uncounted  []string  // see [Report.Uncounted]
	runningSum Resources // of what is running
	occupied   Resources
	free       Resources
}

const noNode = -1

func newReportState(report *Report) *reportState {
	s := &reportState{report: report, running: slices.Clone(report.Running)}
	slices.SortFunc(s.running, compareRunning)
	s.listNodes()

	s.quotaRunningSums = make([]Resources, len(report.Quotas))
	for _, r := range s.running {
		s.forEachSum(r, func(sum *Resources) { sum.accumulateRunning(r) })
	}
	s.deriveFromSums()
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
	byRequests := slices.CompareFunc(a.Requests.amounts, b.Requests.amounts, func(a, b amount) int {
		return cmp.Or(compareNames(a, b), cmp.Compare(a.value, b.value))
	})
	// A tenant takes its gang, claim and class from its first entry.
	return cmp.Or(byRequests, compareBools(a.Terminating, b.Terminating),
		strings.Compare(a.Gang, b.Gang), strings.Compare(a.Claim, b.Claim), strings.Compare(a.PriorityClassName, b.PriorityClassName))
}

// forEachSum visits the sums that count a running entry.
func (s *reportState) forEachSum(r *Running, visit func(*Resources)) {
	visit(&s.runningSum)
	if i := s.nodeOf(r); i != noNode {
		visit(&s.nodes[i].runningSum)
	}
	for i := range s.quotaRunningSums {
		if s.report.Quotas[i].Applies(r.Namespace, r.PriorityClassName) {
			visit(&s.quotaRunningSums[i])
		}
	}
}

// deriveFromSums works out the rest from the report and the sums.
func (s *reportState) deriveFromSums() {
	for _, r := range s.running {
		s.terminating = s.terminating || r.Terminating
		if r.Groups != (Groups{}) {
			s.grouped = append(s.grouped, r)
		}
		if r.Claim != "" {
			s.claimants = append(s.claimants, r)
		}
	}
	s.deriveFree(s.report.Used.Max(s.runningSum))
	for i, q := range s.report.Quotas {
		left, over := q.remaining(s.quotaRunningSums[i])
		s.quotaLeft, s.quotaOver = append(s.quotaLeft, left), append(s.quotaOver, over)
	}
	if len(s.nodes) == 0 {
		s.addModels()
	}
	if !s.report.Headroom.IsZero() {
		s.addHeadroom()
	}
	s.setFlags()
}

func (r *Resources) accumulateRunning(running *Running) {
	r.accumulateNonZero(running.Requests, int64(running.Replicas))
	if running.Requests.Get(Pods) == 0 {
		r.accumulateNonZero(onePod, int64(running.Replicas))
	}
}

func (s *reportState) listNodes() {
	s.nodes = make([]node, len(s.report.Nodes))
	for i := range s.nodes {
		n := &s.report.Nodes[i]
		s.nodes[i] = node{
			Node:      n,
			object:    &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}},
			capacity:  n.Allocatable.asCapacity(),
			uncounted: s.report.Uncounted,
		}
		for _, name := range s.report.Uncounted {
			s.nodes[i].capacity = s.nodes[i].capacity.With(name, maxAmount)
		}
	}
	slices.SortFunc(s.nodes, func(a, b node) int { return strings.Compare(a.Name, b.Name) })
}

// deriveFree joins the target's totals with its nodes'. Room is summed per node,
// so that one over-full node takes nothing from the others; usage that no node
// accounts for is taken from that sum.
func (s *reportState) deriveFree(occupied Resources) {
	var allocatable, onNodes, free Resources
	for i := range s.nodes {
		n := &s.nodes[i]
		n.occupied = n.Used.Max(n.runningSum)
		n.free = n.capacity.Sub(n.occupied)
		allocatable.accumulate(n.Allocatable, 1)
		onNodes.accumulate(n.occupied, 1)
		free.accumulate(n.free, 1)
	}
	s.occupied, s.occupiedOnNodes = occupied.Max(onNodes), onNodes
	s.allocatable = s.report.Allocatable
	capacity := s.allocatable.asCapacity()
	s.free, s.overCapacity = capacity.Sub(s.occupied), s.occupied.Sub(capacity)
	if len(s.nodes) == 0 {
		return
	}
	elsewhere := s.occupied.Sub(onNodes)
	free, over := free.capped().Sub(elsewhere), elsewhere.Sub(free)
	if !s.spansNodes() {
		over = s.occupied.Sub(s.nodes[0].capacity)
	}
	if s.allocatable.IsZero() {
		s.allocatable, s.free, s.overCapacity = allocatable.capped(), free, over
	} else {
		s.free, s.overCapacity = s.free.Min(free), s.overCapacity.Max(over)
	}
}

// nodeOf returns the index of the node that pods run on, or noNode. A target's only node has all its pods.
func (s *reportState) nodeOf(r *Running) int {
	switch len(s.report.Nodes) {
	case 0:
		return noNode
	case 1:
		return 0
	}
	return s.nodeNamed(r.Node)
}

func (s *reportState) nodeNamed(name string) int {
	i, found := slices.BinarySearchFunc(s.nodes, name, func(n node, name string) int { return strings.Compare(n.Name, name) })
	if !found {
		return noNode
	}
	return i
}

// runningNamed returns the running entries with a name, of any namespace and kind.
func (s *reportState) runningNamed(name string) []*Running {
	from, _ := slices.BinarySearchFunc(s.running, name, func(r *Running, name string) int { return strings.Compare(r.Name, name) })
	to := from
	for to < len(s.running) && s.running[to].Name == name {
		to++
	}
	return s.running[from:to]
}

// spansNodes reports whether replicas must be laid on nodes one by one. With a
// single node, the totals say it all.
func (s *reportState) spansNodes() bool { return len(s.nodes) > 1 || s.modelled }
