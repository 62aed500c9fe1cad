package kube

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/fleet"
)

// A gang's pods start together or not at all. kube-scheduler knows nothing of that, so berth keeps
// them from passing the filter until it has reserved a slot for each, all in one transaction:
//
//	members appear ─► all are there ─► slots, after any victims have left ─► members are woken ─► each bind takes a slot
//
// What a gang needs is worked out afresh from the watches and the ledger every time. It depends on no
// state that a restart loses, or that goes wrong when a member is deleted, replaced or bound behind berth's back.
//
// gang_member.go and gang_owners.go read the objects, and gang_verbs.go answers the scheduler.
// gang_state.go works out the next step, which gang_waiter.go, gang_wake.go and gang_timeout.go take.

// gang is the members of one gang at one moment.
type gang struct {
	id gangID
	GangTerms
	// placed are bound, or have a bind under way, and are not leaving. pending wait for a node. Both are oldest first.
	placed, pending []*pod
	// bypassed were bound without berth, as a launcher is if only pods with devices reach berth. They count towards
	// the size and for nothing else: they do not start the timeout, are not evicted by it, and do not fix the topology.
	bypassed []*pod
	// jobs are those that own members, as far as berth can see them.
	jobs map[types.UID]job
	// fault says why the gang cannot start as it is. isInvalid says that only its owner can change that.
	fault     string
	isInvalid bool
}

// gangOf returns a member's gang. The watch may not show that member yet.
func (c *cluster) gangOf(snapshot *fleet.Snapshot, asking *pod) *gang {
	c.mu.RLock()
	defer c.mu.RUnlock()
	members := c.membersOf(asking.member.gang)
	if !slices.ContainsFunc(members, func(p *pod) bool { return p.running.ID == asking.running.ID }) {
		members = append(members, asking)
	}
	return c.gangs.assemble(snapshot, asking.member.gang, members)
}

// gang returns the gang of that ID, which may have no members.
func (c *cluster) gang(snapshot *fleet.Snapshot, id gangID) *gang {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.gangs.assemble(snapshot, id, c.membersOf(id))
}

func (c *cluster) gangIDs() []gangID {
	c.mu.RLock()
	defer c.mu.RUnlock()
	ids := make([]gangID, 0, len(c.gangs.members))
	for id := range c.gangs.members {
		ids = append(ids, id)
	}
	return ids
}

func (c *cluster) membersOf(id gangID) (members []*pod) {
	for key := range c.gangs.members[id] {
		members = append(members, c.pods[key])
	}
	return members
}

// compareMembers orders members by age, the oldest first.
func compareMembers(a, b *pod) int {
	return cmp.Or(a.member.createdAt.Compare(b.member.createdAt), cmp.Compare(a.running.Name, b.running.Name))
}

func (gangs *clusterGangs) assemble(snapshot *fleet.Snapshot, id gangID, members []*pod) *gang {
	g := &gang{id: id, jobs: map[types.UID]job{}}
	slices.SortFunc(members, compareMembers)
	for _, p := range members {
		owner, seen := gangs.jobs[p.member.job]
		if seen {
			g.jobs[p.member.job] = owner
		}
		// The pods of a Job that has stopped or gone are about to be deleted. Those of one that is not seen yet must wait for its size.
		isWanted := seen && !owner.stopped || p.member.job == "" || gangs.absent.Has(jobResource)
		switch {
		case p.running.Terminating || len(snapshot.MarksOn(p.running.ID)) > 0:
		case p.running.Node != "" && !p.member.boundByBerth:
			g.bypassed = append(g.bypassed, p)
		case p.running.Node != "" || snapshot.Reservation(p.running.ID) != nil:
			g.placed = append(g.placed, p)
		case !isWanted:
			g.fault = "its Job is not running"
		case !p.gated:
			g.pending = append(g.pending, p)
		}
	}
	// Members that run may have been made from an earlier template, so they count only where none waits.
	speakers := g.pending
	if len(speakers) == 0 {
		speakers = g.placed
	}
	if len(speakers) > 0 {
		g.readTerms(gangs, speakers)
	}
	return g
}

// readTerms sets the terms that some members agree on, with the size that has to start together now.
func (g *gang) readTerms(gangs *clusterGangs, members []*pod) {
	first := members[0]
	g.GangTerms, g.fault = first.member.GangTerms, ""
	for _, p := range members {
		if p.member.fault != "" {
			g.fault, g.isInvalid = fmt.Sprintf("on pod %s, %s", p.running.Name, p.member.fault), true
			return
		}
		if how := first.member.Disagreement(p.member.GangTerms); how != "" {
			g.fault, g.isInvalid = fmt.Sprintf("pods %s and %s disagree on %s", first.running.Name, p.running.Name, how), true
			return
		}
	}
	var ownersSize int32
	switch group, found, served := gangs.podGroup(first.member.podGroup); {
	case g.Size > 0:
	case served && !found:
		g.fault = fmt.Sprintf("its PodGroup %s does not exist", first.member.podGroup.Name)
	case found:
		ownersSize = group.Minimum
	case first.member.podGroup.Name == "":
		ownersSize = g.jobs[first.member.job].atFirst
	}
	g.Size = g.StartSize(ownersSize)
	// Near its end a Job runs fewer pods than at first, and those must not wait for the rest.
	var wanted, done int32
	for _, j := range g.jobs {
		wanted, done = wanted+j.wanted, done+j.atFirst-j.wanted
	}
	if done > 0 {
		g.Size = min(g.Size, max(wanted, g.Size-done))
	}
	g.Size = max(0, g.Size-int32(len(g.bypassed)))
}

// isWhole reports whether enough members are placed, so that any others are ordinary pods. That holds from the start if the size is not known.
func (g *gang) isWhole() bool {
	return g.fault == "" && (int32(len(g.placed)) >= g.Size || g.Size == 1 && g.Topology == fleet.Topology{})
}

// lacksMembers reports whether the gang has yet to start, and some of its pods do not exist.
func (g *gang) lacksMembers() bool { return len(g.placed) == 0 && int32(len(g.pending)) < g.Size }

// gangPart is the slots that a gang needs for its members of one shape.
type gangPart struct {
	id fleet.ID
	// like is a member of that shape, and pending are all such that wait.
	like    *pod
	pending []*pod
	slots   int32
}

// parts returns the slots that the gang needs now: none unless all of it can start.
//
// With forReplacements they include slots for the pods that a running gang's Jobs are about to make. A Job waits 10 s
// or more before it replaces a pod that has failed. Another gang could take the room meanwhile, and leave this one running in part.
func (g *gang) parts(forReplacements bool) (parts []*gangPart) {
	if g.fault != "" || g.isWhole() || g.lacksMembers() {
		return nil
	}
	missing := g.Size - int32(len(g.placed))
	partOf := func(p *pod) *gangPart {
		i := slices.IndexFunc(parts, func(part *gangPart) bool { return part.like.member.shape == p.member.shape })
		if i < 0 {
			i, parts = len(parts), append(parts, &gangPart{id: p.member.slotsID(), like: p})
		}
		return parts[i]
	}
	for _, p := range g.pending {
		part := partOf(p)
		part.pending = append(part.pending, p)
		if missing > 0 {
			part.slots, missing = part.slots+1, missing-1
		}
	}
	existing := map[types.UID]int32{}
	for _, p := range slices.Concat(g.placed, g.pending, g.bypassed) {
		existing[p.member.job]++
	}
	for _, p := range g.placed {
		owner := g.jobs[p.member.job]
		if coming := min(missing, owner.wanted-existing[p.member.job]); coming > 0 && forReplacements && !owner.stopped {
			partOf(p).slots += coming
			existing[p.member.job], missing = owner.wanted, missing-coming
		}
	}
	return slices.DeleteFunc(parts, func(part *gangPart) bool { return part.slots == 0 })
}

// domain returns the value of the required topology's label on the nodes of the placed members, if there is one.
func (g *gang) domain(snapshot *fleet.Snapshot) (value string, bound bool) {
	if g.Topology.Required == "" {
		return "", false
	}
	for _, p := range g.placed {
		node := p.running.Node
		if hold := snapshot.Reservation(p.running.ID); node == "" && hold != nil {
			node = hold.Assignments[0].Target
		}
		if t := snapshot.Target(node); t != nil {
			if value, labelled := t.Report().Labels[g.Topology.Required]; labelled {
				return value, true
			}
		}
	}
	return "", false
}

// workloadOf returns the workload of a part's slots.
func (s *Source) workloadOf(g *gang, part *gangPart, mayPreempt bool) *fleet.Workload {
	w := *s.withTerms(part.like.member.workload)
	w.NeverBorrows = w.NeverBorrows || w.MinRuntimeSeconds > 0 // Its slots have no minimum runtime, but its pods will.
	var requests fleet.Resources
	for _, p := range append([]*pod{part.like}, part.pending...) { // Their claims can ask for different devices.
		requests = requests.Max(requestsOf(s.engine.Counted(s.withDevices(p.member.workload, p.claims))))
	}
	w.ID, w.Version, w.Replicas, w.Topology, w.OnPreemption = part.id, 0, part.slots, g.Topology, fleet.Drop
	w.Protection = fleet.Protection{Gang: part.like.running.Gang, NeverEvict: w.NeverEvict}
	if !mayPreempt {
		w.PreemptionPolicy = corev1.PreemptNever
	}
	return withRequests(&w, requests)
}
