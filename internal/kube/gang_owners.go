package kube

import (
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/berth/berth/internal/feed"
)

// job is what berth keeps of a Job.
type job struct {
	uid   types.UID
	owner Owner
	// deadline is its activeDeadlineSeconds, or 0.
	deadline int32
	// atFirst is how many pods it runs at once when it starts, and wanted how many it does now. With 6
	// completions and a parallelism of 4, they are 4 and, once 4 have succeeded, 2.
	atFirst, wanted int32
	// stopped says that it is suspended, has ended or is being deleted.
	stopped bool
}

func jobOf(j *batchv1.Job) job {
	kept := job{uid: j.UID, atFirst: 1, stopped: j.DeletionTimestamp != nil || j.Spec.Suspend != nil && *j.Spec.Suspend}
	kept.owner, kept.deadline = Owner{j.Namespace, "Job", j.Name}, SecondsOf(j.Spec.ActiveDeadlineSeconds)
	if j.Spec.Parallelism != nil {
		kept.atFirst = *j.Spec.Parallelism
	}
	done := j.Status.Succeeded
	if uncounted := j.Status.UncountedTerminatedPods; uncounted != nil {
		done += int32(len(uncounted.Succeeded))
	}
	if j.Status.FailedIndexes != nil {
		done += countIndexes(*j.Status.FailedIndexes)
	}
	switch {
	case j.Spec.Completions != nil:
		kept.atFirst = min(kept.atFirst, *j.Spec.Completions)
		kept.wanted = max(0, min(kept.atFirst, *j.Spec.Completions-done))
	case done == 0: // A Job without completions starts no more pods once one has succeeded.
		kept.wanted = kept.atFirst
	}
	for _, condition := range j.Status.Conditions {
		ends := condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed ||
			condition.Type == batchv1.JobFailureTarget || condition.Type == batchv1.JobSuccessCriteriaMet
		kept.stopped = kept.stopped || ends && condition.Status == corev1.ConditionTrue
	}
	return kept
}

// countIndexes counts a Job's list such as "1,3-5".
func countIndexes(list string) (count int32) {
	for interval := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(interval, "-")
		first, err := strconv.ParseInt(from, 10, 32)
		last, _ := strconv.ParseInt(to, 10, 32)
		switch {
		case isRange:
			count += int32(last - first + 1)
		case err == nil:
			count++
		}
	}
	return count
}

// clusterGangs is what the watches show of gangs. It is guarded by the cluster's lock.
type clusterGangs struct {
	members   map[gangID]sets.Set[types.NamespacedName]
	jobs      map[types.UID]job
	podGroups map[schema.GroupVersionResource]map[types.NamespacedName]PodGroup
	// absent has the kinds that are not served, or that berth may not read.
	absent sets.Set[schema.GroupVersionResource]
}

var jobResource = batchv1.SchemeGroupVersion.WithResource("jobs")

func newClusterGangs() clusterGangs {
	return clusterGangs{
		members: map[gangID]sets.Set[types.NamespacedName]{}, jobs: map[types.UID]job{},
		podGroups: map[schema.GroupVersionResource]map[types.NamespacedName]PodGroup{}, absent: sets.New[schema.GroupVersionResource](),
	}
}

func (c *cluster) watchGangs(client kubernetes.Interface, untyped dynamic.Interface, log *zap.Logger) {
	c.feeds = append(c.feeds, feed.New(client.BatchV1().Jobs(corev1.NamespaceAll), feed.Config[*batchv1.Job, job]{
		Name: jobResource.Resource, Example: &batchv1.Job{}, Convert: jobOf, Apply: c.applyJobs, Logger: log,
		Optional: c.optionalGangKind(jobResource, "a Job's gang starts whole only if its pods have "+gangSizeKey),
	}))
	for _, resource := range podGroupResources {
		c.feeds = append(c.feeds, feed.New(untyped.Resource(resource), feed.Config[*unstructured.Unstructured, PodGroup]{
			Name: resource.Resource, Example: &unstructured.Unstructured{}, Convert: podGroupFrom, Logger: log.With(zap.String("version", resource.Version)),
			Apply:    func(change feed.Change[PodGroup]) { c.applyPodGroups(resource, change) },
			Optional: c.optionalGangKind(resource, "its PodGroups make no gangs"),
		}))
	}
}

func (c *cluster) optionalGangKind(resource schema.GroupVersionResource, consequence string) *feed.Optional {
	return &feed.Optional{Group: resource.Group, Consequence: consequence, Changed: func(absence feed.Absence) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.gangs.absent.Delete(resource)
		if absence != feed.Present {
			c.gangs.absent.Insert(resource)
		}
		c.changed(c.regroupVictims(), nil)
	}}
}

func (c *cluster) lacksJobs() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.gangs.absent.Has(jobResource)
}

func (c *cluster) applyJobs(change feed.Change[job]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed := change.Reset || len(change.Deleted) > 0
	if change.Reset {
		c.gangs.jobs = map[types.UID]job{}
	}
	touched, retimed := sets.New[string](), sets.New[Owner]()
	if change.Reset {
		retimed = sets.KeySet(c.deadlines)
		clear(c.deadlines)
	}
	// The pods of a deleted Job go with it, or lose their owner in an update of their own.
	for _, j := range change.Deleted {
		delete(c.gangs.jobs, j.uid)
		delete(c.deadlines, j.owner)
	}
	for _, j := range change.Put {
		changed = changed || c.gangs.jobs[j.uid] != j
		c.gangs.jobs[j.uid] = j
		if c.deadlines[j.owner] == j.deadline {
			continue
		}
		retimed.Insert(j.owner)
		c.deadlines[j.owner] = j.deadline
		if j.deadline == 0 {
			delete(c.deadlines, j.owner)
		}
	}
	c.applyDeadlines(retimed, touched)
	if changed && len(c.gangs.members) > 0 || len(touched) > 0 {
		c.changed(touched, nil)
	}
}

func (c *cluster) applyPodGroups(resource schema.GroupVersionResource, change feed.Change[PodGroup]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.gangs.podGroups[resource]
	differs := func(g PodGroup) bool { return known[g.NamespacedName] != g }
	changed := change.Reset || len(change.Deleted) > 0 || slices.ContainsFunc(change.Put, differs)
	c.gangs.podGroups[resource] = feed.Apply(known, change, func(g PodGroup) types.NamespacedName { return g.NamespacedName })
	if changed {
		c.changed(c.regroupVictims(), nil)
	}
}

// regroupVictims gives each gang's pods the gang that they have as victims, and returns the nodes that it touched.
func (c *cluster) regroupVictims() sets.Set[string] {
	touched := sets.New[string]()
	for _, members := range c.gangs.members {
		for key := range members {
			old := c.pods[key]
			if name := c.gangs.victimGangOf(old.member); name != old.running.Gang {
				p := old.clone()
				p.running.Gang = name
				c.replacePod(old, p, touched)
			}
		}
	}
	return touched
}

// victimGangOf returns the name of the pods that a member is evicted with, or nothing.
func (g *clusterGangs) victimGangOf(m *gangMember) string {
	group, _, _ := g.podGroup(m.podGroup)
	return group.VictimGang(m.workload.Gang)
}

// podGroup looks a PodGroup up. served says that berth can read its kind.
func (g *clusterGangs) podGroup(id PodGroupID) (group PodGroup, found, served bool) {
	for _, resource := range podGroupResources {
		if id.Name != "" && resource.Group == id.APIGroup && !g.absent.Has(resource) && !found {
			group, found = g.podGroups[resource][id.NamespacedName]
			served = true
		}
	}
	return group, found, served
}

// index files a pod under its gang, in place of its earlier version. Either may be nil.
func (g *clusterGangs) index(old, p *pod) {
	if old != nil && old.member != nil {
		g.members[old.member.gang].Delete(old.key())
		if len(g.members[old.member.gang]) == 0 {
			delete(g.members, old.member.gang)
		}
	}
	if p != nil && p.member != nil {
		if g.members[p.member.gang] == nil {
			g.members[p.member.gang] = sets.New[types.NamespacedName]()
		}
		g.members[p.member.gang].Insert(p.key())
	}
}
