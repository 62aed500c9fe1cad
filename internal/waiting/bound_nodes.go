package waiting

import (
	"slices"

	"github.com/berth/berth/fleet"
)

// A cluster's totals promise too much to a pod, which needs its room on one node that it may use. Twenty nodes with
// 4 CPU free each have 80 in all, and no room for a pod of 5. Free nodes are of no use either to a pod that selects a full pool.
// Thousands of such waiters would be tried after every release. So for a replica of one pod, the bound also counts node by node.

// replicasOnNodes returns how many replicas of a demand the nodes could take at most.
func (r *reclaimable) replicasOnNodes(d *demand) int64 {
	report := r.target.Report()
	if len(report.Nodes) < 2 || len(report.Uncounted) > 0 || d.cost.Get(fleet.Pods) != 1 {
		return fleet.Unlimited
	}
	if d.key.priority == neverPreempts && !r.target.HasPromises() {
		return int64(d.newcomer.Room(r.target).Capacity)
	}
	if r.cleared[d.key.priority] == nil {
		r.cleared[d.key.priority] = clearedFor(report, d.key.priority)
	}
	return int64(d.newcomer.Room(r.cleared[d.key.priority]).Capacity)
}

// clearedFor returns a target with a report's nodes, and with only the pods on them that stay for a waiter of some priority.
// It leaves out the holds and all other usage, since those can move to another node or leave with a victim.
func clearedFor(report *fleet.Report, priority int32) *fleet.Target {
	cleared := &fleet.Report{Headroom: report.Headroom, Nodes: slices.Clone(report.Nodes)}
	for i := range cleared.Nodes {
		cleared.Nodes[i].Used = fleet.Resources{}
	}
	for _, r := range report.Running {
		if r.Priority >= priority && !r.Terminating {
			cleared.Running = append(cleared.Running, r)
		}
	}
	const name = "cleared"
	draft := emptyFleet.Edit()
	draft.SetReport(name, cleared)
	return draft.Snapshot().Target(name)
}
