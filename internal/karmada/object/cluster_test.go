package object_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/openapi"
)

// modelledFleet has one empty cluster of 40 CPU and 140Gi, with ten nodes in the second of Karmada's default grades.
func modelledFleet(t *testing.T, nodes int) *fleet.Snapshot {
	t.Helper()
	cluster, err := openapi.DecodeKubernetes[object.Cluster](fmt.Appendf(nil, `{"spec": {"resourceModels": [
		{"grade": 1, "ranges": [{"name": "cpu", "min": "1"}, {"name": "memory", "min": "4Gi"}]},
		{"grade": 2, "ranges": [{"name": "cpu", "min": "2"}, {"name": "memory", "min": "16Gi"}]}]},
		"status": {"nodeSummary": {"totalNum": %d}, "resourceSummary": {
			"allocatable": {"cpu": "40", "memory": "140Gi"}, "allocatableModelings": [{"grade": 1, "count": 10}]}}}`, nodes))
	if err != nil {
		t.Fatal(err)
	}
	report, err := cluster.Report()
	if err != nil {
		t.Fatal(err)
	}
	draft := fleet.NewSnapshot().Edit()
	draft.SetReport("c1", report)
	return draft.Snapshot()
}

func TestModelsRefuseOnlyWhatCannotFitUnlessTheyDivide(t *testing.T) {
	duplicated := &fleet.ReplicaScheduling{Type: "Duplicated"}
	static := &fleet.ReplicaScheduling{Type: "Divided", Preference: "Weighted"}
	aggregated := &fleet.ReplicaScheduling{Type: "Divided", Preference: "Aggregated"}
	for _, row := range []struct {
		name, requests   string
		division         *fleet.ReplicaScheduling
		nodes            int
		heldBefore, want int32
	}{
		{"duplicated, by the totals", "cpu=2", duplicated, 10, 0, 20},
		{"static weight, by the totals", "cpu=2", static, 10, 0, 20},
		{"aggregated, by the lower bound", "cpu=1", aggregated, 10, 0, 10},
		{"aggregated, above the lower bound", "cpu=2", aggregated, 10, 0, 0},
		{"above the upper bound", "cpu=2,memory=16Gi", duplicated, 10, 0, 0},
		{"one to a node", "cpu=2,memory=8Gi", duplicated, 10, 0, 10},
		{"one to a node, of which some are held", "cpu=2,memory=8Gi", duplicated, 10, 4, 6},
		{"a node is not counted", "cpu=2,memory=16Gi", duplicated, 11, 0, 8},
	} {
		t.Run(row.name, func(t *testing.T) {
			requests, err := fleet.ParseResources(row.requests)
			if err != nil {
				t.Fatal(err)
			}
			snapshot := modelledFleet(t, row.nodes)
			ask := func(name string) *fleet.Ask {
				return snapshot.Ask(&fleet.Workload{
					ID: fleet.ID{Name: name}, Replicas: 1, Components: []fleet.Component{{Replicas: 1, Requests: requests}},
					Placement: fleet.Placement{ReplicaScheduling: row.division},
				}, false)
			}
			reserve := func(name string, replicas int32) *fleet.Reservation {
				return ask(name).Reserve([]fleet.Assignment{{Target: "c1", Replicas: replicas}}, time.Time{}, time.Time{})
			}
			draft := snapshot.Edit()
			draft.Put(reserve("earlier", row.heldBefore))
			snapshot = draft.Snapshot()

			if got := ask("web").Room(snapshot.Target("c1")).Total(); got != row.want {
				t.Errorf("there is room for %d, want %d", got, row.want)
			}
			if err := snapshot.Check(reserve("web", row.want)); err != nil {
				t.Errorf("%d replicas are refused: %v", row.want, err)
			}
			if snapshot.Check(reserve("web", row.want+1)) == nil {
				t.Errorf("%d replicas are granted", row.want+1)
			}
		})
	}
}
