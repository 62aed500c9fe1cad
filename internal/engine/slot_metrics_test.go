package engine

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth/berth/fleet"
)

func TestAGangsSlotsAreLeftOutOfTheMetrics(t *testing.T) {
	f := newFixture(t)
	f.report("a", 8)
	team, gang := job("team", 0, 1), job("gang", 0, 2)
	team.Advance, gang.Advance, gang.Workload.Kind = true, true, fleet.KindGang
	for _, req := range []Request{team, gang} {
		if decision, err := f.Schedule(t.Context(), req); err != nil || decision.Outcome != Scheduled {
			t.Fatalf("%s: %v, %v", req.Workload.Name, decision.Outcome, err)
		}
	}
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(newSlotCollector(f.Engine))
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	// Families and series are sorted, so this is berth_reserved_resources for cpu.
	if got := families[2].GetMetric()[0].GetGauge().GetValue(); got != 1 {
		t.Errorf("%v CPUs are reserved, want only the 1 of team", got)
	}
}
