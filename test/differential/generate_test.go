package differential_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/berth/berth/test/internal/harness"
)

const (
	pendingPods = 5
	gpu         = "example.com/gpu"
)

var (
	apps  = []string{"web", "db", "batch"}
	zones = []string{"east", "west"}
)

// generator draws a scenario. Its nodes are nearly full, so that most pending pods must preempt.
type generator struct {
	*rand.Rand
	*scenario
	// protects and constrains say that many pods have berth.dev/ protections, and rules about other pods.
	protects, constrains bool
}

func generate(prefix string, seed uint64) *scenario {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), scenario: &scenario{name: fmt.Sprint(prefix, "-", seed)}}
	g.protects, g.constrains = g.percent(35), g.percent(50)
	for i := range 1 + g.IntN(4) {
		g.nodes = append(g.nodes, g.node(i))
	}
	if g.percent(25) {
		g.reservation = &reservation{node: pick(g, g.nodes...), request: pick(g, "cpu=1", "cpu=2"), priority: pick(g, low, high, nodeCritical).priority}
	}
	for _, n := range g.nodes {
		g.fill(n)
	}
	// No two are of one age, so the scheduler's choice does not depend on chance.
	for i, rank := range g.Perm(len(g.running)) {
		g.running[i].age = time.Duration(1+rank) * time.Hour
	}
	for i := range pick(g, 0, 0, 1, 1, 2, 3) {
		g.budgets = append(g.budgets, g.budget(i))
	}
	for i := range pendingPods {
		g.pending = append(g.pending, g.pendingPod(i))
	}
	return g.scenario
}

func (g *generator) percent(chance int) bool { return g.IntN(100) < chance }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) node(i int) *node {
	n := &node{
		name: fmt.Sprintf("%s-n%d", g.name, i), zone: pick(g, zones...),
		allocatable: []string{pick(g, "cpu=3", "cpu=4", "cpu=4"), pick(g, "memory=4Gi", "memory=8Gi"), pick(g, "pods=3", "pods=4", "pods=110", "pods=110")},
		tainted:     i > 0 && g.percent(15), cordoned: i > 0 && g.percent(10),
	}
	if g.percent(40) {
		n.allocatable = append(n.allocatable, gpu+"=2")
	}
	return n
}

// fill puts pods on a node while they fit. A few are put there although they do
// not, as happens when a device fails or the kubelet comes to reserve more.
func (g *generator) fill(n *node) {
	isReserved := g.reservation != nil && g.reservation.node == n
	mayOverflow := !isReserved && g.percent(10)
	for range 7 {
		p, used := g.runningPod(n), g.usedOn(n)
		if isReserved {
			add(used, harness.Resources(g.reservation.request, "pods=1"))
		}
		portIsTaken := slices.ContainsFunc(g.running, func(other *pod) bool { return other.node == n && other.hostPort == p.hostPort })
		switch {
		case p.hostPort != 0 && portIsTaken:
		case n.hasRoom(used, p.cost()):
			g.running = append(g.running, p)
		case mayOverflow:
			g.running, mayOverflow = append(g.running, p), false
		}
	}
}

// pod draws what running and pending pods have in common.
func (g *generator) pod(name string, cpu ...string) *pod {
	p := &pod{name: name, app: pick(g, apps...)}
	if g.percent(10) {
		return p // It requests nothing.
	}
	if g.percent(90) {
		p.requests = append(p.requests, "cpu="+pick(g, cpu...))
	}
	if g.percent(50) {
		p.requests = append(p.requests, pick(g, "memory=512Mi", "memory=1Gi", "memory=3Gi"))
	}
	if g.percent(15) {
		p.requests = append(p.requests, pick(g, gpu+"=1", gpu+"=1", gpu+"=2"))
	}
	switch g.IntN(14) {
	case 0:
		p.initRequest = "cpu=1500m"
	case 1:
		p.sidecarRequest = "cpu=500m"
	case 2:
		p.initRequest, p.sidecarRequest = "cpu=1", "cpu=250m"
	case 3:
		p.podRequest = "cpu=3"
	}
	p.overhead = g.percent(10)
	return p
}

func (g *generator) runningPod(n *node) *pod {
	p := g.pod(fmt.Sprint("r", len(g.running)), "250m", "500m", "1", "1", "2")
	p.node, p.daemon = n, g.percent(15)
	p.class = pick(g, scavenger, unclassed, unclassed, unclassed, low, low, low, medium, medium, high, clusterCritical)
	p.health = pick(g, ready, ready, ready, ready, ready, ready, ready, unready, unready, starting, succeeded)
	if g.constrains && g.percent(25) {
		p.hostPort = pick[int32](g, 80, 443)
	}
	if g.constrains && g.percent(12) {
		p.antiAffinity = g.peers()
	}
	if g.protects {
		switch g.IntN(8) {
		case 0:
			p.optedOut = true
		case 1:
			// Ages are whole hours, so no minimum runtime ends during a test.
			p.minRuntime = pick(g, 30*time.Minute, 100*time.Hour)
		case 2, 3:
			p.gang = pick(g, "red", "blue")
		}
	}
	return p
}

func (g *generator) pendingPod(i int) *pod {
	p := g.pod(fmt.Sprint("pending", i), "500m", "1", "1500m", "2", "2", "3")
	p.class = pick(g, low, medium, medium, high, high, high, high, high, polite, clusterCritical, nodeCritical)
	p.tolerant = g.percent(30)
	p.claims = g.reservation != nil && g.percent(20)
	if g.percent(15) {
		p.zone = pick(g, g.nodes...).zone
	}
	if !g.constrains {
		return p
	}
	if g.percent(30) {
		p.hostPort = pick[int32](g, 80, 443)
	}
	if g.percent(30) {
		p.affinity = g.peers()
	}
	if g.percent(25) {
		p.antiAffinity = g.peers()
	}
	if g.percent(25) {
		p.spread = g.peers()
	}
	return p
}

func (g *generator) peers() *peers {
	return &peers{app: pick(g, apps...), topologyKey: pick(g, corev1.LabelHostname, corev1.LabelTopologyZone)}
}

// budget draws one that is overdrawn, spent, or has a disruption or two left.
func (g *generator) budget(i int) budget {
	first := g.IntN(len(apps))
	b := budget{
		name: fmt.Sprint("budget", i), apps: apps[first:min(len(apps), first+1+g.IntN(2))],
		policy: pick(g, "", policyv1.IfHealthyBudget, policyv1.AlwaysAllow),
	}
	_, healthy := b.count(g.running)
	b.minAvailable = max(0, healthy-pick(g, -1, 0, 0, 1, 1, 2))
	return b
}
