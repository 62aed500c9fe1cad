package kube

import (
	"slices"
	"testing"

	"github.com/berth/berth/fleet"
)

func TestEveryProtectionThatStandsInTheWayIsNamed(t *testing.T) {
	const budget = "PodDisruptionBudget test/spent"
	victim := &pod{running: &fleet.Running{
		ID: fleet.ID{Namespace: "test", Name: "victim"}, Protection: fleet.Protection{Budgets: []string{"spent"}, Gang: "red"},
	}}
	for keysGaveWay, want := range map[bool][]string{false: {budget, gangReason("red")}, true: {budget}} {
		at := protectionsAt{snapshot: fleet.NewSnapshot(), keysGaveWay: keysGaveWay}
		if got := at.among([]*pod{victim})[victim]; !slices.Equal(got, want) {
			t.Errorf("with keysGaveWay %t: got %q, want %q", keysGaveWay, got, want)
		}
	}
}

func TestAGangIsNamedWhereItCostsMoreVictims(t *testing.T) {
	o := newOffline(t, "a", "b")
	red := map[string]string{gangKey: "red"}
	o.put("near", "a", 0, red)
	o.put("far", "b", 0, red)
	p := o.put("p", "", 10, nil)
	o.preempt(p, "a", "near")

	nomination, near, far := o.engine.Latest().Nomination(WorkloadOf(p).ID), o.cluster.podsOn("a")[0], o.cluster.podsOn("b")[0]
	if !o.takesMoreOfGang(nomination, near, []*pod{near}) {
		t.Error("the member on the other node is overlooked")
	}
	if o.takesMoreOfGang(nomination, near, []*pod{near, far}) {
		t.Error("a gang that the scheduler evicts whole costs no more")
	}
}
