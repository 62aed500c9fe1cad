package objects

import (
	"fmt"
	"maps"
	"slices"

	"github.com/berth/berth/internal/kube"
)

// maxCopies bounds the workloads that one template can become.
const maxCopies = 10_000

// wholeObject is the index of a part that has the pods of all the copies of its template.
const wholeObject = -1

// part is the missing pods of one template, or of one copy of it.
type part struct {
	Pending
	template *podTemplate
	index    int32
}

// addMissingPods adds the pods that a controller has yet to create. A Deployment of 5 replicas, with 3 of its pods in the files, adds 2.
func (r *reader) addMissingPods(c *controller) error {
	if c.meta.DeletionTimestamp != nil || c.finished || r.propagated[c.key()] || r.owners.topOf(c) != c || c.kind.repeats && c.hasActiveChild {
		return nil
	}
	if c.suspended {
		r.warnings.add(suspendedWork, c.document, c.kind.suspend, c.id().String()+" is suspended, and is decided as if it were resumed now")
	}
	if policy := r.policyFor(c); policy != nil {
		return r.propagate(c, policy)
	}
	if c.kind.starts == oneOnEachNode {
		return r.addDaemons(c)
	}
	if key := c.kind.exclusiveAnnotation; c.meta.Annotations[key] != "" {
		r.warnings.add(schedulerRules, c.document, "metadata.annotations", fmt.Sprintf("%s is placed without regard to %s", c.id(), key))
	}
	r.warnIfMadeInTurn(c)
	byCopy := map[int32][]part{}
	for _, t := range c.templates {
		parts, err := r.partsOf(c, t)
		if err != nil {
			return err
		}
		for _, p := range parts {
			byCopy[p.index] = append(byCopy[p.index], p)
		}
	}
	for _, index := range slices.Sorted(maps.Keys(byCopy)) {
		r.addParts(c, byCopy[index])
	}
	return nil
}

// partsOf returns one part for a template, or one for each copy if the copies start by themselves.
func (r *reader) partsOf(c *controller, t *podTemplate) (parts []part, err error) {
	byCopy, total := t.missing()
	if t.pods.suspended {
		r.warnings.add(suspendedWork, c.document, t.path, fmt.Sprintf("the group %q of %s is suspended, so it has no pods", t.name, c.id()))
	}
	if total == 0 {
		return nil, nil
	}
	pod := c.podOf(t)
	all, placeable, err := r.pendingOf(c.document, t.path+".spec", pod, total)
	if !placeable {
		return nil, err
	}
	w := all.Workload
	w.UID, w.MaxRuntimeSeconds = string(c.meta.UID), kube.ShorterRuntime(w.MaxRuntimeSeconds, c.deadline)
	if t.after != "" {
		r.warnings.add(laterWork, c.document, t.path, fmt.Sprintf("%q of %s starts once %.80q has completed, but is decided as if both ran at once", t.name, c.id(), t.after))
	}
	// A server makes a gang of each Job of a JobSet, unless the pods state a size. Each such gang can have a rack of its own.
	eachHasDomain := w.Topology.Required != "" && !all.member.HasCommonSize()
	all.member = c.sharedMembership(t, all.member)
	switch {
	case t.copies == 1 || c.kind.starts != eachCopyAlone && !eachHasDomain, r.forServer && w.Topology.Required == "":
		return []part{{all, t, wholeObject}}, nil
	case r.forServer:
		text := fmt.Sprintf("each of the %d groups of %s chooses its own %s, so only one group is asked for", t.copies, c.id(), w.Topology.Required)
		r.warnings.add(separateParts, c.document, t.path, text)
		return []part{{all.withReplicas(slices.Max(byCopy)), t, wholeObject}}, nil
	case t.copies > maxCopies:
		return nil, invalid(t.path, "has more than %d copies that start by themselves, which is the limit", maxCopies)
	}
	for index, missing := range byCopy {
		if missing > 0 {
			parts = append(parts, part{all.withReplicas(missing), t, int32(index)})
		}
	}
	return parts, nil
}

// sharedMembership returns nil for pods whose gang is the controller's own, as each group of a LeaderWorkerSet is.
func (c *controller) sharedMembership(t *podTemplate, m *gangMember) *gangMember {
	if m == nil || c.kind.starts != allTogether || !m.HasCommonSize() && !m.OwnedByJob {
		return nil
	}
	m.hasRun = t.pods.succeeded > 0
	return m
}

// warnIfMadeInTurn is for a gang that never starts: berth waits for all its pods to exist, and the controller for the first to run.
func (r *reader) warnIfMadeInTurn(c *controller) {
	waitsForOthers := func(t *podTemplate) bool {
		m, _ := kube.MembershipOf(c.podOf(t)) // A key that cannot be read is an error when the pods are added.
		return m != nil && (m.HasCommonSize() || c.kind.starts == eachCopyAlone) && m.Size != 1 && m.MinReplicas != 1
	}
	if rule := c.kind.creation; c.makesPodsInTurn && slices.ContainsFunc(c.templates, waitsForOthers) {
		text := fmt.Sprintf("%s makes a pod only once the one before it is ready, so its gang never starts; set %s to %s", c.id(), rule.path, rule.atOnce)
		r.warnings.add(stalledGangs, c.document, rule.path, text)
	}
}

// addParts names the parts of an object, or of one of its copies, and says which of them start together.
// The names are "train" for an object whose pods are all alike, and otherwise like "train:worker" or "serve:0:leader".
func (r *reader) addParts(c *controller, parts []part) {
	name := c.meta.Name
	if index := parts[0].index; index != wholeObject {
		name = fmt.Sprintf("%s:%d", name, index)
	}
	if !slices.ContainsFunc(parts, func(p part) bool { return !p.isLike(parts[0]) }) {
		var total int32
		for _, p := range parts {
			total += p.Workload.Replicas
		}
		r.addPods(parts[0].withReplicas(total), name)
		return
	}
	if r.forServer {
		r.warnings.add(separateParts, c.document, "", fmt.Sprintf("%s has pods of %d templates, and the server is asked about each template by itself", c.id(), len(parts)))
	}
	for _, p := range parts {
		w := p.Workload
		p.Gang = fmt.Sprint(c.document.Kind, " ", w.Namespace, "/", name, " ", w.Gang, " ", w.Topology, " ", p.template.after)
		r.addPods(p.Pending, name+":"+p.template.name)
	}
}

// isLike reports whether the pods of two parts could be one workload.
func (p part) isLike(other part) bool {
	return p.withReplicas(1).Workload.Fingerprint() == other.withReplicas(1).Workload.Fingerprint() &&
		p.Refusal == other.Refusal && p.template.after == other.template.after &&
		slices.EqualFunc(p.charges, other.charges, func(a, b charge) bool { return a.quota == b.quota && a.perPod.Equal(b.perPod) })
}

// withReplicas returns a copy that has a workload of its own.
func (p Pending) withReplicas(replicas int32) Pending {
	p.Workload = new(*p.Workload)
	p.Workload.Replicas = replicas
	return p
}
