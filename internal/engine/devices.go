package engine

import (
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

const noPreemptionForDevices = "kube-scheduler does not preempt for a device that is allocated"

// DeviceCounter knows which requests are for devices that kube-scheduler allocates. A [RequestCounter] may be one.
type DeviceCounter interface {
	// DevicesIn returns the part of a workload's requests that kube-scheduler would meet with devices
	// on a node that has this allocatable. It is empty for a workload that kube-scheduler does not place.
	DevicesIn(id fleet.ID, requests, allocatable fleet.Resources) fleet.Resources
}

// searchVictims adds a proposal to a plan that does not place its workload.
//
// kube-scheduler never offers a pod a node whose devices are all allocated, and evicts nobody to
// free one. So the search leaves out such nodes. A node whose free device is only reserved stays in.
func (e *Engine) searchVictims(unplaced *Plan, req Request) (*Plan, error) {
	cycle := unplaced.cycle
	counter, countsDevices := e.counter.(DeviceCounter)
	// Required victims come from the scheduler itself, which then knows best which nodes would do.
	// A recall does not depend on the scheduler, and is the only way in which a claimant gets its devices back.
	if !countsDevices || req.Eviction.Required != nil || cycle.Eviction.Recall != nil || len(cycle.Workload.Components) != 1 {
		return e.searchAllCandidates(unplaced, req)
	}
	offered := make([]string, 0, len(cycle.Candidates))
	for i := range cycle.Candidates {
		if t := cycle.Candidates[i].Target; !lacksDevices(counter, cycle, t, 1) {
			offered = append(offered, t.Name())
		}
	}
	narrowed := unplaced
	if len(offered) < len(cycle.Candidates) {
		req.Targets = offered
		var err error
		if narrowed, err = e.place(unplaced.basis, req); err != nil {
			return unplaced, err
		}
	}
	plan, err := e.searchAllCandidates(narrowed, req)
	if err != nil {
		return unplaced, err
	}
	takesAllocated := slices.ContainsFunc(plan.proposal.Assignments, func(a fleet.Assignment) bool {
		return lacksDevices(counter, cycle, cycle.Snapshot.Target(a.Target), a.Replicas)
	})
	switch {
	case takesAllocated:
		unplaced.proposal = policy.Proposal{Refusal: noPreemptionForDevices}
	case narrowed == unplaced, plan.avoidsStuckPods:
		return plan, nil
	default:
		// The first plan is kept, because it has the objections of the nodes that were left out.
		unplaced.proposal = plan.proposal
		if !plan.preempts() {
			unplaced.proposal.Refusal += "; " + noPreemptionForDevices
		}
	}
	return unplaced, nil
}

// lacksDevices reports whether a target has the devices for some replicas, but has allocated too many of them to others.
// A nominee does not lack them on its own node, where berth is freeing them already.
func lacksDevices(counter DeviceCounter, cycle *policy.Cycle, t *fleet.Target, replicas int32) bool {
	w, allocatable := cycle.Workload, t.Allocatable()
	wanted := counter.DevicesIn(w.ID, w.Components[0].Requests, allocatable).Times(int64(replicas))
	if wanted.IsZero() || !allocatable.Covers(wanted) {
		return false
	}
	allocated := t.Occupied()
	for r := range t.Reservations() {
		if r.Workload.Matches(w.ID) {
			return false
		}
		// The hold of a pod stands for a bind, before which the scheduler allocated its devices.
		if _, seen := t.Sees(r); seen || r.On(t.Name()).Landed || r.Advance || r.State == fleet.Nominated {
			continue
		}
		for _, share := range r.Workload.Shares(r.On(t.Name()).Replicas) {
			allocated = allocated.Add(counter.DevicesIn(r.Workload.ID, share.Cost, allocatable).Times(share.Replicas))
		}
	}
	return !allocatable.Sub(allocated).Covers(wanted)
}
