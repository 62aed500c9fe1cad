package kube

import (
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/feed"
)

// members adds like pods of which the first few are bound, and returns the last.
func (o *offline) members(name string, count, bound int, change func(*corev1.Pod)) (last *pod) {
	for i := range count {
		o.version++
		p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: "test", Name: fmt.Sprint(name, i), UID: types.UID(fmt.Sprint(name, i)), ResourceVersion: fmt.Sprint(o.version),
		}}
		if i < bound {
			p.Spec.NodeName = "a"
			metav1.SetMetaDataAnnotation(&p.ObjectMeta, boundAnnotation, "true")
		}
		change(p)
		last = podOf(p)
		o.cluster.applyPods(feed.Change[*pod]{Put: []*pod{last}, ResourceVersion: o.version})
	}
	return last
}

// needs says what a pod's gang asks for: a number of slots, or why none.
func (o *offline) needs(p *pod) string {
	g := o.cluster.gangOf(o.engine.Latest().Snapshot, p)
	switch {
	case g.fault != "":
		return g.fault
	case g.isWhole():
		return "nothing"
	case g.lacksMembers():
		return "members"
	}
	var slots int32
	for _, part := range g.parts(true) {
		slots += part.slots
	}
	return fmt.Sprint(slots, " slots")
}

func withLabels(pairs ...string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		for _, pair := range pairs {
			key, value, _ := strings.Cut(pair, "=")
			metav1.SetMetaDataLabel(&p.ObjectMeta, key, value)
		}
	}
}

func parse[T any](t *testing.T, text string) (object T) {
	t.Helper()
	check(t, yaml.UnmarshalStrict([]byte(text), &object))
	return object
}

func TestAJobsGangNeedsWhatTheJobStillRuns(t *testing.T) {
	for _, c := range []struct {
		name, job   string
		pods, bound int
		labels      []string
		want        string
	}{
		{"all there", "spec: {parallelism: 4, completions: 8}", 4, 0, nil, "4 slots"},
		{"one still to come", "spec: {parallelism: 4, completions: 8}", 3, 0, nil, "members"},
		{"fewer completions than parallelism", "spec: {parallelism: 4, completions: 2}", 2, 0, nil, "2 slots"},
		{"the last pods", "{spec: {parallelism: 4, completions: 6}, status: {succeeded: 3, uncountedTerminatedPods: {succeeded: [x]}}}", 2, 0, nil, "2 slots"},
		{"the last pods of a stated size", "{spec: {parallelism: 4, completions: 6}, status: {succeeded: 4}}", 2, 0, []string{gangSizeKey + "=4"}, "2 slots"},
		{"failed indexes", "{spec: {parallelism: 4, completions: 6}, status: {failedIndexes: '0,2-4'}}", 2, 0, nil, "2 slots"},
		{"a replacement to come", "spec: {parallelism: 4, completions: 4}", 3, 3, nil, "1 slots"},
		{"one has succeeded", "{spec: {parallelism: 4, completions: 4}, status: {succeeded: 1}}", 3, 3, nil, "nothing"},
		{"a work queue that drains", "{spec: {parallelism: 4}, status: {succeeded: 1}}", 3, 3, nil, "nothing"},
		{"a minimum", "spec: {parallelism: 4, completions: 4}", 4, 0, []string{minReplicasKey + "=3"}, "3 slots"},
		{"beyond the minimum", "spec: {parallelism: 4, completions: 4}", 4, 3, []string{minReplicasKey + "=3"}, "nothing"},
		{"suspended", "spec: {parallelism: 4, suspend: true}", 4, 0, nil, "its Job is not running"},
		{"a size of 0", "spec: {parallelism: 1}", 1, 0, []string{gangSizeKey + "=0"}, `on pod p0, berth.dev/gang-size is "0", which is not a number of pods from 1 up`},
	} {
		t.Run(c.name, func(t *testing.T) {
			o, object := newOffline(t, "a"), parse[batchv1.Job](t, c.job)
			object.UID = "job"
			o.cluster.applyJobs(feed.Change[job]{Put: []job{jobOf(&object)}})
			p := o.members("p", c.pods, c.bound, func(p *corev1.Pod) {
				withLabels(append(c.labels, gangKey+"=g")...)(p)
				p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", UID: "job", Controller: new(true)}}
			})
			if got := o.needs(p); got != c.want {
				t.Errorf("the gang needs %q, want %q", got, c.want)
			}
		})
	}
}

func TestEachGroupOfALeaderWorkerSetIsAGang(t *testing.T) {
	o := newOffline(t, "a")
	group := func(index string) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			withLabels(gangKey+"=serve", lwsNameLabel+"=llm", lwsIndexLabel+"="+index)(p)
			p.Annotations = map[string]string{lwsSizeAnnotation: "3"}
		}
	}
	whole, partial := o.members("first", 3, 0, group("0")), o.members("second", 2, 0, group("1"))
	if o.needs(whole) != "3 slots" || o.needs(partial) != "members" || whole.running.Gang == partial.running.Gang {
		t.Errorf("the groups need %q and %q, and as victims are %q and %q", o.needs(whole), o.needs(partial), whole.running.Gang, partial.running.Gang)
	}
}

func TestKubernetesPodGroupGivesTheSizeAndGoesWhole(t *testing.T) {
	o := newOffline(t, "a")
	inGroup := func(p *corev1.Pod) { p.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: new("train")} }
	p := o.members("p", 3, 1, inGroup)
	put := func(spec string) (needs, victimGang string) {
		object := parse[unstructured.Unstructured](t, "{apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {namespace: test, name: train}, spec: "+spec+"}")
		o.cluster.applyPodGroups(podGroupResources[0], feed.Change[PodGroup]{Reset: true, Put: []PodGroup{podGroupFrom(&object)}})
		return o.needs(p), o.engine.Latest().Target("a").Report().Running[0].Gang
	}
	if got := o.needs(p); got != "its PodGroup train does not exist" {
		t.Errorf("without its PodGroup the gang needs %q", got)
	}
	if needs, gang := put("{schedulingPolicy: {gang: {minCount: 3}}, disruptionMode: {all: {}}}"); needs != "2 slots" || gang == "" {
		t.Errorf("the gang needs %q, and as a victim is %q", needs, gang)
	}
	if needs, gang := put("{schedulingPolicy: {basic: {}}, disruptionMode: {single: {}}}"); needs != "nothing" || gang != "" {
		t.Errorf("a basic group needs %q, and as a victim is %q", needs, gang)
	}
}

func TestAGangThatFallsBelowItsMinimumHasTimeToRecover(t *testing.T) {
	o, now := newOffline(t, "a", "b"), time.Now()
	started := metav1.NewTime(now.Add(-time.Hour))
	// Three of four pods have run for an hour, and one of those has just gone.
	o.members("p", 3, 2, func(p *corev1.Pod) {
		withLabels(gangKey+"=g", gangSizeKey+"=4", minReplicasKey+"=3")(p)
		p.CreationTimestamp = started
		if p.Spec.NodeName != "" {
			p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: started}}
		}
	})
	for _, c := range []struct {
		after time.Duration
		want  gangStep
	}{{0, findRoom}, {DefaultGangTimeout - time.Second, findRoom}, {DefaultGangTimeout, timeOut}} {
		gangs := o.gangsToServe(o.engine.Latest(), now.Add(c.after))
		if len(gangs) != 1 {
			t.Fatalf("after %s, %d gangs need something done", c.after, len(gangs))
		}
		if gangs[0].step != c.want {
			t.Errorf("after %s the step is %d, want %d", c.after, gangs[0].step, c.want)
		}
	}
}

func TestMembersAreAdoptedOnlyOnceTheirGangLetsThemGo(t *testing.T) {
	o := newOffline(t, "a")
	rejected := func(p *corev1.Pod) {
		withLabels(gangKey+"=g", gangSizeKey+"=3")(p)
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: waitsForGang}}
	}
	for _, c := range []struct{ bound, want int }{{0, 0}, {3, 1}} {
		o.members("p", 4, c.bound, rejected)
		o.adopt(o.engine.Latest())
		if got := len(o.stillPending()); got != c.want {
			t.Errorf("with %d of 3 members bound, %d pods wait by themselves, want %d", c.bound, got, c.want)
		}
	}
}

func TestMembersThatAreWokenAgainKeepTheirNodes(t *testing.T) {
	sentTo := func(node string) *pod { return &pod{member: &gangMember{nominatedNode: node}} }
	members := []*pod{sentTo(""), sentTo("b"), sentTo("a"), sentTo("gone")}
	nodes := nodesFor(members, &fleet.Reservation{Assignments: []fleet.Assignment{{Target: "a", Replicas: 1}, {Target: "b", Replicas: 1}, {Target: "c", Replicas: 2}}})
	for i, want := range []string{"c", "b", "a", "c"} {
		if got := nodes[members[i]]; got != want {
			t.Errorf("member %d is sent to %q, want %q", i, got, want)
		}
	}
}

func TestATimeoutInTheFarFutureIsIgnored(t *testing.T) {
	now := time.Now()
	nextYear := now.AddDate(1, 0, 0)
	t.Run("the gang may preempt", func(t *testing.T) {
		o := newOffline(t, "a", "b")
		o.put("low", "a", 0, nil)
		o.urgentGang("2", nextYear)
		o.wantExplained("", "p1", "evicts nobody until the scheduler has")
	})
	t.Run("a gang that runs in part still times out", func(t *testing.T) {
		o := newOffline(t, "a", "b")
		o.members("p", 2, 1, func(p *corev1.Pod) {
			withLabels(gangKey+"=g", gangSizeKey+"=2")(p)
			metav1.SetMetaDataAnnotation(&p.ObjectMeta, timedOutAnnotation, nextYear.Format(time.RFC3339))
			if p.Spec.NodeName != "" {
				p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now)}}
			}
		})
		g := o.stateOf(o.engine.Latest(), gangID{Namespace: "test", Name: "g"}, nil, now, now.Add(DefaultGangTimeout))
		if g.step != timeOut {
			t.Errorf("the step is %d, want %d", g.step, timeOut)
		}
	})
}
