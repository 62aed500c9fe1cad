package simulate

import (
	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/manifest/objects"
	"github.com/berth/berth/openapi"
)

// maxRejected keeps a result from growing with workloads times targets.
const maxRejected = 100

// Result is what a run decided, and what that leaves. No list in it is nil.
type Result struct {
	// Decisions are in the order in which they were made.
	Decisions []Decision `json:"decisions"`
	// Targets are sorted by name.
	Targets []Usage `json:"targets"`
}

// Decision is the API's, with the workload that it is about.
type Decision struct {
	openapi.ID
	Priority int32 `json:"priority"`
	openapi.Decision
	// RejectedCount is the number of rejections, of which Rejected has the first.
	RejectedCount int `json:"rejectedCount"`
}

// Usage is how full a target is.
type Usage struct {
	Name        string          `json:"name"`
	Allocatable fleet.Resources `json:"allocatable"`
	UsedBefore  fleet.Resources `json:"usedBefore"`
	// Used has what was placed, and lacks the victims.
	Used fleet.Resources `json:"used"`
}

func decisionOf(p objects.Pending, d engine.Decision) Decision {
	w, id := p.Workload, openapi.ID(p.Workload.ID)
	if p.Slots != nil {
		id.Kind = objects.KindReservation
	}
	rejected := make([]openapi.Rejection, min(len(d.Rejected), maxRejected))
	for i, r := range d.Rejected[:len(rejected)] {
		rejected[i] = openapi.Rejection{Target: r.Target, Plugin: r.Plugin, Reason: r.Reason, Resolvable: r.Resolvable}
	}
	return Decision{ID: id, Priority: w.Priority, RejectedCount: len(d.Rejected), Decision: openapi.Decision{
		Outcome:     openapi.Outcome(d.Outcome),
		Assignments: append([]openapi.Assignment{}, openapi.AssignmentsOf(d.Assignments)...),
		Victims:     append([]openapi.Victim{}, openapi.VictimsOf(d.Victims)...),
		Optimal:     d.Optimal, Rejected: rejected, Reason: d.Reason,
	}}
}

func usageOf(before, after *fleet.Snapshot) []Usage {
	usage := make([]Usage, len(after.Targets()))
	for i, t := range after.Targets() {
		usage[i] = Usage{t.Name(), t.Allocatable(), before.Target(t.Name()).Occupied(), t.Occupied().Add(t.Outstanding())}
	}
	return usage
}
