package kube

import (
	"testing"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/devices"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// newWaitingPass returns a function that makes one pass over the source's waiters, a minute after the last.
func (o *offline) newWaitingPass() func() {
	now := o.engine.Now()
	loop := &waiting.Loop{Now: func() time.Time { return now }, Latest: func() *fleet.Snapshot { return o.engine.Latest().Snapshot }, Log: zap.NewNop()}
	return func() {
		now = now.Add(time.Minute)
		o.FollowWaiters(&loop.List, o.engine.Latest(), true, now)
		loop.Pass(o.t.Context(), o.engine.Latest().Snapshot)
	}
}

// putClaiming stores a pod with a claim of its own for one GPU. If the pod is on a node, the claim has the device d0.
func (o *offline) putClaiming(name, node string, priority int32, labels map[string]string) *corev1.Pod {
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "test", Name: name}}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "gpu", Count: 1}}}
	if node != "" {
		claim.Status.Allocation = &resourcev1.AllocationResult{}
		claim.Status.Allocation.Devices.Results = []resourcev1.DeviceRequestAllocationResult{{Device: "d0"}}
		claim.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{Name: name}}
	}
	o.cluster.applyClaims(feed.Change[*devices.Claim]{Put: []*devices.Claim{devices.ClaimOf(claim)}})
	p := o.put(name, node, priority, labels)
	p.Spec.ResourceClaims = []corev1.PodResourceClaim{{ResourceClaimName: &claim.Name}}
	o.cluster.applyPods(feed.Change[*pod]{Put: []*pod{podOf(p)}, ResourceVersion: o.version})
	o.cluster.changeDevices(func(touched sets.Set[string]) { touched.Insert("a") })
	return p
}

func TestAPodWithADeviceGetsTheSchedulersVictimOnceThatStopsOptingOut(t *testing.T) {
	o := newOfflineWithGPU(t)
	o.putClaiming("victim", "a", 0, map[string]string{preemptibleKey: "false"})
	p := o.putClaiming("urgent", "", 10, nil)
	o.filter(p, "b")
	o.preempt(p, "a", "victim")
	pass := o.newWaitingPass()
	pass()
	if o.engine.Latest().Nomination(WorkloadOf(p).ID) != nil {
		t.Fatal("it is nominated, although its victim has opted out")
	}

	o.putClaiming("victim", "a", 0, nil)
	pass()
	if o.engine.Latest().Nomination(WorkloadOf(p).ID) == nil {
		t.Error("it still waits")
	}
}

func TestAGangEvictsAPodThatItNoLongerHasToBeNear(t *testing.T) {
	o, cache := newOffline(t, "a", "b", "c", "d"), map[string]string{"app": "cache"}
	o.put("peer", "a", 0, cache)
	o.put("high-b", "b", 99, cache)
	o.put("high-c", "c", 99, nil)
	member := o.members("m", 2, 0, func(p *corev1.Pod) {
		withLabels(gangKey+"=g", gangSizeKey+"=2")(p)
		p.Spec.Priority = new(int32(10))
		p.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: oneCPU}}}
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: corev1.LabelTopologyZone, LabelSelector: &metav1.LabelSelector{MatchLabels: cache}},
		}}}
	})
	slots := o.cluster.gangOf(o.engine.Latest().Snapshot, member).parts(true)[0].id
	suitable := &reservation.PreemptCall{Suitable: []string{"a", "b", "c", "d"}, AskedAt: o.engine.Now()}
	check(t, o.engine.RememberPreemptCall(t.Context(), slots, suitable))
	pass := o.newWaitingPass()
	pass()
	if o.engine.Latest().Nomination(slots) != nil {
		t.Fatal("it evicts a pod that it has to be near")
	}

	// The pod loses its label. It also shrinks, since a label alone changes no report.
	peer := o.put("peer", "a", 0, nil)
	peer.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("900m")}
	o.cluster.applyPods(feed.Change[*pod]{Put: []*pod{podOf(peer)}, ResourceVersion: o.version})
	pass()
	if o.engine.Latest().Nomination(slots) == nil {
		t.Error("the gang still waits")
	}
}
