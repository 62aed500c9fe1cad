package objects

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/manifest"
)

// A gang can be spread over several objects: over the Pods of a dump, or over a launcher's Job and its workers' Job.
// Each object is first made a workload by itself. Then those of one gang are joined, by the rules of a server. Of 5
// Pods with a berth.dev/gang-size of 4, the oldest 4 start together and the fifth by itself. Of 3, none starts.

// gangMember is what the pods of a pending workload say about their gang, and the document that says it.
type gangMember struct {
	*kube.Membership
	document manifest.Document
	// hasRun says that earlier pods of the same Job have succeeded.
	hasRun bool
}

// gang is the members of one gang that are in the files.
type gang struct {
	// waiting point into [Set.Pending], and are oldest first.
	waiting []*Pending
	// bound counts the members on nodes.
	bound int32
	// anchor is the node of a member that berth has bound. Under a required topology, the rest must join it in its domain, such as its rack.
	anchor string
	// hasStarted says that the gang has been whole, so that it no longer waits for all its members to exist.
	hasStarted bool
}

// formGangs makes the members of each gang start together.
func (r *reader) formGangs() {
	for _, g := range r.gangs() {
		size := r.sizeOf(g)
		if r.forServer {
			r.warnOfSeparateMembers(g, size)
			continue
		}
		if fault := g.fault(size); fault != "" {
			for _, p := range g.waiting {
				p.GangFault = fault
			}
			continue
		}
		g.join(size-g.bound, r.domainOf(g))
	}
}

// gangs returns those that have a member which waits, in the order of the files.
func (r *reader) gangs() (all []*gang) {
	named := map[types.NamespacedName]*gang{}
	for i := range r.Pending {
		p := &r.Pending[i]
		if p.member == nil {
			continue
		}
		g := named[p.member.Gang]
		if g == nil {
			g = &gang{}
			named[p.member.Gang] = g
			all = append(all, g)
		}
		g.waiting = append(g.waiting, p)
		g.hasStarted = g.hasStarted || p.member.hasRun
	}
	if len(all) == 0 {
		return nil // The many thousands of pods in a dump need not be translated again.
	}
	for _, p := range r.pods {
		// A key that cannot be read matters only while a pod waits, and is reported there.
		if m, _ := kube.MembershipOf(p); m != nil && named[m.Gang] != nil {
			named[m.Gang].count(p, m)
		}
	}
	for _, g := range all {
		slices.SortStableFunc(g.waiting, func(a, b *Pending) int { return a.member.CreatedAt.Compare(b.member.CreatedAt) })
	}
	return all
}

// count notes a member that runs or has run.
func (g *gang) count(p *corev1.Pod, m *kube.Membership) {
	switch {
	case p.Status.Phase == corev1.PodSucceeded:
		g.hasStarted = g.hasStarted || m.OwnedByJob
	case finished(p) || p.DeletionTimestamp != nil || p.Spec.NodeName == "":
	case m.BoundByBerth:
		g.bound++
		g.anchor = p.Spec.NodeName
		g.hasStarted = true
	default:
		g.bound++
	}
}

// present returns how many members run or wait.
func (g *gang) present() int32 {
	pods := g.bound
	for _, p := range g.waiting {
		pods += p.Workload.Replicas
	}
	return pods
}

// sizeOf returns how many members must be there at once. It is 0 if they start one by one.
func (r *reader) sizeOf(g *gang) int32 {
	first := g.waiting[0].member
	var ownersSize int32
	switch group, given := r.podGroups[first.PodGroup]; {
	case first.Size > 0:
	case given:
		ownersSize = group.Minimum
	case first.PodGroup.Name != "":
		text := fmt.Sprintf("PodGroup %.80q is not in the files, so all its pods in the files are taken to start together", first.PodGroup.Name)
		r.warnings.add(unsizedGangs, first.document, "", text)
		ownersSize = g.present()
	case first.OwnedByJob: // A Job makes all its pods at once, so the files have them even if they lack the Job.
		ownersSize = g.present()
	case g.waiting[0].Workload.Kind == kube.KindPod && g.present() > 1:
		text := fmt.Sprintf("the gang %s has no berth.dev/gang-size, so its pods start one by one", first.Gang)
		r.warnings.add(unsizedGangs, first.document, "", text)
	}
	return first.StartSize(ownersSize)
}

// fault says why the gang cannot start whatever the room, or is empty.
func (g *gang) fault(size int32) string {
	first := g.waiting[0]
	for _, p := range g.waiting {
		if how := first.member.Disagreement(p.member.GangTerms); how != "" {
			return fmt.Sprintf("%s and %s of the gang %s disagree on %s", first.Workload.Name, p.Workload.Name, first.member.Gang.Name, how)
		}
	}
	if !g.hasStarted && g.present() < size {
		return fmt.Sprintf("the gang %s needs %d pods, and the files have %d", first.member.Gang.Name, size, g.present())
	}
	return ""
}

// domainOf returns the targets within the required domain of the members that run. Nil means all.
func (r *reader) domainOf(g *gang) (targets []string) {
	label, anchor := g.waiting[0].member.Topology.Required, r.Reports[g.anchor]
	if anchor == nil || anchor.Labels[label] == "" {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(r.Reports)) {
		if r.Reports[name].Labels[label] == anchor.Labels[label] {
			targets = append(targets, name)
		}
	}
	return targets
}

// join makes the oldest members start together, until they have as many pods as are missing.
func (g *gang) join(missing int32, domain []string) {
	// The templates of one controller start together already, so if one of them joins, all do.
	joined := map[string]bool{}
	for _, p := range g.waiting {
		if missing <= 0 && !joined[p.Gang] {
			continue
		}
		joined[p.Gang] = p.Gang != ""
		p.Gang = "gang " + p.member.Gang.String()
		p.Targets = domain
		missing -= p.Workload.Replicas
	}
}

// warnOfSeparateMembers is for a server, which would say that each of 4 pods fits where there is room for one.
func (r *reader) warnOfSeparateMembers(g *gang, size int32) {
	first := g.waiting[0]
	isApart := func(p *Pending) bool { return p.Gang == "" || p.Gang != first.Gang }
	if size > 1 && slices.ContainsFunc(g.waiting[1:], isApart) {
		text := fmt.Sprintf("the gang %s is made of several objects, and the server is asked about each by itself", first.member.Gang)
		r.warnings.add(separateParts, first.member.document, "", text)
	}
}
