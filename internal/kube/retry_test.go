package kube

import (
	"fmt"
	"testing"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/preemption"
	"github.com/berth/berth/reservation"
)

// offline is a source that is fed its events by hand, and calls no API server. Nodes and pods have 1 CPU.
type offline struct {
	*Source
	t       *testing.T
	version uint64
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newOffline(t *testing.T, nodes ...string) *offline {
	t.Helper()
	ledger, err := reservation.Open(t.Context(), reservation.Config{DataDir: t.TempDir()})
	check(t, err)
	t.Cleanup(ledger.Close)
	profile, err := policy.NewProfile(policy.Member{Plugin: policy.Capacity()}, policy.Member{Plugin: preemption.New(preemption.Options{})})
	check(t, err)
	e := engine.New(engine.Config{Ledger: ledger, Profiles: map[string]*policy.Profile{engine.DefaultProfile: profile}})
	source, err := NewSource(Config{Engine: e, REST: &rest.Config{}, Logger: zap.NewNop()})
	check(t, err)
	source.cluster.feeds = nil
	for _, name := range nodes {
		source.cluster.applyNodes(feed.Change[watchedNode]{Put: []watchedNode{{Node: fleet.Node{Name: name, Allocatable: fleet.ResourcesOf(oneCPU)}}}})
	}
	return &offline{Source: source, t: t}
}

var oneCPU = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}

func (o *offline) put(name, node string, priority int32, labels map[string]string) *corev1.Pod {
	o.version++
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "test", Name: name, UID: types.UID(name), ResourceVersion: fmt.Sprint(o.version), Labels: labels},
		Spec:       corev1.PodSpec{NodeName: node, Priority: &priority, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: oneCPU}}}},
	}
	o.cluster.applyPods(feed.Change[*pod]{Put: []*pod{podOf(p)}, ResourceVersion: o.version})
	return p
}

func (o *offline) filter(p *corev1.Pod, nodes ...string) {
	offer, err := NewOffer(&extenderv1.ExtenderArgs{Pod: p, NodeNames: &nodes})
	check(o.t, err)
	NewExtender(o.engine, o.Source).Filter(o.t.Context(), offer)
}

func (o *offline) preempt(p *corev1.Pod, node, victim string) {
	victims := map[string]*extenderv1.MetaVictims{node: {Pods: []*extenderv1.MetaPod{{UID: victim}}}}
	_, err := NewExtender(o.engine, o.Source).Preempt(o.t.Context(), &extenderv1.ExtenderPreemptionArgs{Pod: p, NodeNameToMetaVictims: victims})
	check(o.t, err)
}

func (o *offline) pendingOf(p *corev1.Pod) *pendingPod { return o.pending.byID[WorkloadOf(p).ID] }

// wantTry tries a pod, and checks the state that it ends in and whether it is nominated.
func (o *offline) wantTry(pending *pendingPod, attempt waiting.Attempt, want waiting.State, nominated bool) {
	o.t.Helper()
	attempt.Snapshot, attempt.Now = o.engine.Latest().Snapshot, time.Now()
	result, err := o.waiterOf(pending).Try(o.t.Context(), attempt)
	check(o.t, err)
	if is := o.engine.Latest().Nomination(pending.workload.ID) != nil; result.State != want || is != nominated {
		o.t.Fatalf("the pod is %s, and nominated: %t; want %s and %t", result.State, is, want, nominated)
	}
}

func TestNobodyIsEvictedForAPodWhoseWakeWentUnanswered(t *testing.T) {
	o := newOffline(t, "a")
	o.put("victim", "a", 0, nil)
	p := o.put("p", "", 10, nil)
	o.filter(p, "a")
	o.wantTry(o.pendingOf(p), waiting.Attempt{Unanswered: true}, waiting.Blocked, false)
	o.wantTry(o.pendingOf(p), waiting.Attempt{}, waiting.Nominated, true)
}

func TestOnlyRefusalsOfTheNominatedNodeEndANomination(t *testing.T) {
	o := newOffline(t, "a")
	victim, p := o.put("victim", "a", 0, nil), o.put("p", "", 10, nil)
	o.filter(p, "a")
	o.preempt(p, "a", "victim")
	o.cluster.applyPods(feed.Change[*pod]{Deleted: []*pod{podOf(victim)}, ResourceVersion: o.version})
	for refusals := range maxRefusals {
		o.wantTry(o.pendingOf(p), waiting.Attempt{Refusals: maxRefusals + refusals}, waiting.Woken, true)
	}
	o.wantTry(o.pendingOf(p), waiting.Attempt{Refusals: 2 * maxRefusals}, waiting.Blocked, false)
}

func TestADeclinedCallIsVoidOnceThePodHasPassedTheFilter(t *testing.T) {
	o := newOffline(t, "a", "b")
	o.put("victim", "a", 0, map[string]string{preemptibleKey: "false"})
	p := o.put("p", "", 10, nil)
	o.preempt(p, "a", "victim")
	onAnotherReplica := o.pendingOf(p)

	o.filter(p, "b")
	o.put("victim", "a", 0, nil)
	o.adopt(o.engine.Latest())
	if o.pendingOf(p) != nil {
		t.Error("the pod was adopted for its old call")
	}
	o.wantTry(onAnotherReplica, waiting.Attempt{}, waiting.Blocked, false)
}

func TestBerthEvictsAtOnceOnlyWhereTheSchedulerWasGivenNoVictims(t *testing.T) {
	o := newOffline(t, "a", "b")
	evictsAtOnce := func(p *corev1.Pod) bool {
		view := o.engine.Latest()
		nomination := view.Nomination(WorkloadOf(p).ID)
		return o.Progress(view.Snapshot, nomination, nomination.CreatedAt).Evict != nil
	}
	o.put("victim", "a", 0, nil)
	answered := o.put("answered", "", 10, nil)
	o.preempt(answered, "a", "victim")
	if evictsAtOnce(answered) {
		t.Error("berth does not leave the eviction to the scheduler")
	}

	o.put("protected", "b", 0, map[string]string{preemptibleKey: "false"})
	declined := o.put("declined", "", 10, nil)
	o.preempt(declined, "b", "protected")
	o.put("protected", "b", 0, nil)
	o.wantTry(o.pendingOf(declined), waiting.Attempt{}, waiting.Nominated, true)
	if !evictsAtOnce(declined) {
		t.Error("berth waits for a scheduler that knows of no victims")
	}
}

func TestAPodThatTheSchedulerKeepsTryingGetsItsTurn(t *testing.T) {
	o := newOffline(t, "a")
	o.put("victim", "a", 0, nil)
	p := o.put("p", "", 10, nil)
	o.filter(p, "a")
	if pending := o.pendingOf(p); !pending.firstTryAt().After(pending.notedAt) {
		t.Error("the first try is not delayed")
	}

	// The scheduler's cycles have been coming for a while, and the next is about to.
	o.pendingOf(p).delayedSince, o.pendingOf(p).notedAt = time.Now().Add(-maxFirstTryDelay), time.Now().Add(time.Hour)
	o.filter(p, "a")
	if pending := o.pendingOf(p); pending.firstTryAt().After(pending.notedAt) {
		t.Error("the try is put off once more")
	}
}

func TestAPeerIsAVictimOnlyOnANodeThatTheSchedulerHasNamed(t *testing.T) {
	o := newOffline(t, "a")
	cache := map[string]string{"app": "cache"}
	o.put("peer", "a", 0, cache)
	p := o.put("p", "", 10, nil)
	p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
		{TopologyKey: corev1.LabelTopologyZone, LabelSelector: &metav1.LabelSelector{MatchLabels: cache}},
	}}}
	o.cluster.applyPods(feed.Change[*pod]{Put: []*pod{podOf(p)}, ResourceVersion: o.version})

	o.filter(p, "a")
	o.wantTry(o.pendingOf(p), waiting.Attempt{}, waiting.Blocked, false)
	o.preempt(p, "a", "peer")
	if o.engine.Latest().Nomination(WorkloadOf(p).ID) == nil {
		t.Error("berth declines, although the scheduler has found that the affinity holds without the peer")
	}
}

func TestABindTakesTheRestOfAGangThatHasBegunToLeave(t *testing.T) {
	o := newOffline(t, "a", "b")
	red := map[string]string{gangKey: "red"}
	near := o.put("near", "a", 0, red)
	o.put("far", "b", 0, red)
	p := o.put("p", "", 10, nil)
	o.preempt(p, "a", "near")
	rest := func() []victim {
		view := o.engine.Latest()
		return o.restOfGangs(view.Snapshot, view.Nomination(WorkloadOf(p).ID))
	}
	if got := rest(); len(got) != 0 {
		t.Errorf("a bind would evict %d members of a gang that is whole", len(got))
	}
	o.cluster.applyPods(feed.Change[*pod]{Deleted: []*pod{podOf(near)}, ResourceVersion: o.version})
	if got := rest(); len(got) != 1 || got[0].Name != "far" {
		t.Errorf("got %v, want the member on the other node", got)
	}
}

func TestANominationEndsWithItsNode(t *testing.T) {
	o := newOffline(t, "a")
	o.put("victim", "a", 0, nil)
	p := o.put("p", "", 10, nil)
	o.preempt(p, "a", "victim")
	o.cluster.applyNodes(feed.Change[watchedNode]{Deleted: []watchedNode{{Node: fleet.Node{Name: "a"}}}})
	view := o.engine.Latest()
	if progress := o.Progress(view.Snapshot, view.Nomination(WorkloadOf(p).ID), time.Now()); progress.Abandon != "the node has gone" {
		t.Errorf("got %+v", progress)
	}
}
