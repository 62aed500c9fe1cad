package differential_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/test/internal/harness"
)

// runRegressions tries what seeds have once found. It is written out, to outlast a change to the generator.
func (c *cluster) runRegressions(t *testing.T) {
	for _, tc := range []struct {
		scenario *scenario
		want     verdict
	}{
		{sparePeer(), equal},
		{slotBehindAPort(), excused},
		{budgetBehindAnOptOut(), excused},
	} {
		t.Run(tc.scenario.name, func(t *testing.T) { c.wantVerdict(t, tc.scenario, tc.want, harness.Patience) })
	}
}

// sparePeer has two pods that the preemptor could run beside, of which one must go.
func sparePeer() *scenario {
	n := plainNode("spare-peer-a", "cpu=2")
	kept, spare := plainPod("kept", high, "cpu=1").on(n), plainPod("spare", low, "cpu=1").on(n)
	spare.app = kept.app
	p := plainPod("urgent", medium, "cpu=1")
	p.affinity = &peers{app: kept.app, topologyKey: corev1.LabelHostname}
	return &scenario{name: "spare-peer", nodes: []*node{n}, running: []*pod{kept, spare}, pending: []*pod{p}}
}

// slotBehindAPort has a claimant whose slot is on a node where its host port is taken, and a victim elsewhere.
func slotBehindAPort() *scenario {
	reserved, other := plainNode("slot-behind-port-a", "cpu=2"), plainNode("slot-behind-port-b", "cpu=2")
	listener, p := plainPod("listener", high, "cpu=1").on(reserved), plainPod("claimant", medium, "cpu=1")
	listener.hostPort, p.hostPort, p.claims = 80, 80, true
	return &scenario{
		name: "slot-behind-port", nodes: []*node{reserved, other}, reservation: &reservation{node: reserved, request: "cpu=1", priority: high.priority},
		running: []*pod{listener, plainPod("victim", low, "cpu=2").on(other)}, pending: []*pod{p},
	}
}

// budgetBehindAnOptOut has a victim whose opt-out gives way to a critical pod, and whose budget does not.
func budgetBehindAnOptOut() *scenario {
	n := plainNode("budget-behind-opt-out-a", "cpu=2")
	tenant := plainPod("tenant", low, "cpu=2").on(n)
	tenant.optedOut = true
	return &scenario{
		name: "budget-behind-opt-out", nodes: []*node{n}, budgets: []budget{{name: "spent", apps: []string{tenant.app}, minAvailable: 1}},
		running: []*pod{tenant}, pending: []*pod{plainPod("agent", nodeCritical, "cpu=1")},
	}
}
