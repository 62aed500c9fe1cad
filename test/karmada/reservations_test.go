package karmada_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/test/internal/harness"
)

const (
	oneCPU     = `requests: {cpu: "1"}`
	evenly     = `replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Weighted}`
	duplicated = `replicaScheduling: {replicaSchedulingType: Duplicated}`
)

func TestReservations(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	p := startPlane(t)
	p.InstallReservationKind(t)
	p.runScenarios(t,
		reservationKeepsOthersOut, selectorPicksClaimants, editResizesAndDeletionFrees, slotsLeaveALostCluster,
		preemptorTakesOnlyTheSlotsItNeeds, reservationPreemptsOnlyWithAClass,
		slotsCountAgainstTheQuota, duplicatedSlotsAllCount, burstLeavesTheQuotaOfSlots, nobodyIsEvictedForReservedQuota,
	)
}

func (p *plane) addClusters(t *testing.T, allocatable string, names ...string) {
	t.Helper()
	for _, name := range names {
		p.addCluster(t, name, allocatable)
	}
}

func reservationKeepsOthersOut(t *testing.T, p *plane) {
	p.addClusters(t, "cpu=4", "c1", "c2", "c3")
	b := p.startBerth(t)
	p.StartScheduler(t)
	r := p.reserve(t, "train", `replicas: 6, duration: 1h, `+oneCPU+`, placement: {clusterAffinity: {clusterNames: [c1, c2]}, `+evenly+`}`)
	r.waitReady("c1=3", "c2=3")

	stranger := p.waitRefused(t, p.submit(t, newBinding("stranger", 3, "cpu=1").within("c1", "c2")))
	p.waitEvent(t, stranger, "RoomReserved", "reservation default/train (until 20")
	misspelt := p.waitRefused(t, p.submit(t, newBinding("misspelt", 3, "cpu=1").within("c1", "c2").claiming("trian")))
	p.waitEvent(t, misspelt, "ReservationNotFound", "default/trian")
	p.remove(t, misspelt)
	elsewhere := p.waitPlaced(t, p.submit(t, newBinding("elsewhere", 1, "cpu=1").within("c3").claiming("trian")), "c3=1")
	p.waitEvent(t, elsewhere, "ReservationNotFound", "default/trian")

	claimant := p.submit(t, p.addDeployment(t, newBinding("claimant", 6, "cpu=1").within("c1", "c2"), `berth.dev/reservation: train`))
	r.waitClaimed(6)
	p.wantUntouched(t, stranger)

	p.remove(t, claimant)
	r.waitClaimed(0)
	r.remove()
	p.waitPlaced(t, stranger, "c1=3")
	b.waitFree(t, "c2", "cpu=4")
}

func selectorPicksClaimants(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=4")
	b := p.startBerth(t)
	p.StartScheduler(t)
	r := p.reserve(t, "train", `replicas: 4, `+oneCPU+`, selector: {matchLabels: {team: a}}`)
	r.waitReady("c1=4")

	picked := p.waitPlaced(t, p.submit(t, p.addDeployment(t, newBinding("picked", 2, "cpu=1"), `team: a`)), "c1=2")
	r.waitClaimed(2)
	relabelled := p.waitRefused(t, p.submit(t, p.addDeployment(t, newBinding("relabelled", 1, "cpu=1"), `team: b`)))
	p.waitEvent(t, relabelled, "RoomReserved", "reservation default/train (until it is released)")
	_, err := p.Client.AppsV1().Deployments(relabelled.Namespace).Patch(t.Context(), relabelled.Name, types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"team": "a"}}}`), metav1.PatchOptions{})
	must(t, err)
	p.waitPlaced(t, relabelled, "c1=1")
	r.waitClaimed(3)

	// After a restart the claimants must be known at once, or they would be charged beside the slots.
	b.Restart()
	own := newBinding("own-label", 1, "cpu=1")
	own.Labels["team"] = "a"
	must(t, p.dryRunCreate(t, own.placedOn("c1=1")))

	// Once the selector no longer picks them, they are strangers that run in the slots.
	p.report(t, picked, "Healthy", "c1=2")
	p.report(t, relabelled, "Healthy", "c1=1")
	p.catchUp(t, b)
	p.summarise(t, "c1", "cpu=3")
	b.waitHolds(t, "train")
	p.addCluster(t, "c2", "cpu=4")
	r.edit(`{"selector": {"matchLabels": {"team": "c"}}}`)
	r.waitReady("c1=1", "c2=3")
	r.waitClaimed(0)
	p.waitPlaced(t, picked, "c1=2")
}

func editResizesAndDeletionFrees(t *testing.T, p *plane) {
	p.addClusters(t, "cpu=4", "c1", "c2")
	b := p.startBerth(t)
	r := p.reserve(t, "train", `replicas: 4, `+oneCPU+`, placement: {`+evenly+`}`)
	r.waitReady("c1=2", "c2=2")
	r.edit(`{"replicas": 6}`)
	r.waitReady("c1=3", "c2=3")
	r.edit(`{"replicas": 9}`)
	r.waitReason("WaitingForRoom", "c1=3", "c2=3")
	r.edit(`{"replicas": 2}`)
	r.waitReady("c1=1", "c2=1")
	b.waitFree(t, "c1", "cpu=3")

	b.Kill()
	r.remove()
	b.Restart()
	b.waitHolds(t)
}

func slotsLeaveALostCluster(t *testing.T, p *plane) {
	p.addClusters(t, "cpu=4", "c1", "c2")
	p.startBerth(t)
	r := p.reserve(t, "train", `replicas: 4, `+oneCPU+`, placement: {`+evenly+`}`)
	r.waitReady("c1=2", "c2=2")

	_, err := p.Dynamic.Resource(clusters).Patch(t.Context(), "c1", types.MergePatchType,
		[]byte(`{"spec": {"taints": [{"key": "maintenance", "effect": "NoSchedule"}]}}`), metav1.PatchOptions{})
	must(t, err)
	r.waitReady("c2=4")

	p.addCluster(t, "c3", "cpu=3")
	must(t, p.Dynamic.Resource(clusters).Delete(t.Context(), "c2", metav1.DeleteOptions{}))
	r.waitReason("SlotsMissing", "c3=3")
	p.addCluster(t, "c4", "cpu=1")
	r.waitReady("c3=3", "c4=1")
}

func preemptorTakesOnlyTheSlotsItNeeds(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=8")
	p.startBerth(t)
	p.StartScheduler(t)
	r := p.reserve(t, "train", `replicas: 8, `+oneCPU)
	r.waitReady("c1=8")
	claimant := p.addRunning(t, newBinding("claimant", 4, "cpu=1").claiming("train"), "c1=4")
	p.summarise(t, "c1", "cpu=4")
	r.waitClaimed(4)
	claimant = p.get(t, claimant)

	p.addClass(t, "high", "PreemptLowerPriority", false)
	urgent := newBinding("urgent", 2, "cpu=1").withPriority(100)
	urgent.Spec.ReplicaRequirements.PriorityClassName = "high"
	urgent = p.waitPlaced(t, p.submit(t, urgent), "c1=2")
	r.waitUsable(6)
	p.wantUntouched(t, claimant)

	p.remove(t, urgent)
	r.waitReady("c1=8")
}

func reservationPreemptsOnlyWithAClass(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=4")
	low := p.addRunning(t, newBinding("low", 4, "cpu=1").withPriority(-1), "c1=4")
	p.summarise(t, "c1", "cpu=4")
	p.addClass(t, "high", "PreemptLowerPriority", false)
	p.startBerth(t)
	r := p.reserve(t, "train", `replicas: 2, `+oneCPU)
	r.waitReason("WaitingForRoom")
	p.wantUntouched(t, low)

	r.edit(`{"priorityClassName": "high"}`)
	p.waitPlaced(t, low)
	r.waitReason("WaitingForVictims")
	p.summarise(t, "c1", "cpu=0")
	r.waitReady("c1=2")
}

func slotsCountAgainstTheQuota(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=20")
	p.limit(t, 8)
	p.startBerth(t)
	p.StartScheduler(t)
	r := p.reserve(t, "train", `replicas: 6, `+oneCPU)
	r.waitReady("c1=6")
	second := p.reserve(t, "second", `replicas: 3, `+oneCPU)
	second.waitReason("QuotaExceeded")

	// The claimant is not counted beside its slots, so 2 CPU are still left.
	p.waitPlaced(t, p.submit(t, newBinding("claimant", 4, "cpu=1").claiming("train")), "c1=4")
	stranger := p.waitRefused(t, p.submit(t, newBinding("stranger", 3, "cpu=1")))
	p.waitEvent(t, stranger, "QuotaReserved", "FederatedResourceQuota team")
	second.edit(`{"replicas": 2}`)
	second.waitReady("c1=2")
	p.waitPlaced(t, p.submit(t, newBinding("last-claimant", 2, "cpu=1").claiming("train")), "c1=2")

	second.edit(`{"replicas": 3}`)
	second.waitReason("QuotaExceeded", "c1=2")
	p.limit(t, 9)
	second.waitReady("c1=3")
	second.remove()
	p.waitPlaced(t, stranger, "c1=3")
}

func duplicatedSlotsAllCount(t *testing.T, p *plane) {
	p.addClusters(t, "cpu=10", "c1", "c2")
	p.limit(t, 5)
	p.startBerth(t)
	r := p.reserve(t, "train", `replicas: 3, `+oneCPU+`, placement: {`+duplicated+`}`)
	r.waitReason("QuotaExceeded")
	p.limit(t, 6)
	r.waitReady("c1=3", "c2=3")
}

func burstLeavesTheQuotaOfSlots(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=20")
	p.limit(t, 8)
	p.startBerth(t)
	p.reserve(t, "train", `replicas: 6, `+oneCPU).waitReady("c1=6")
	p.reserve(t, "second", `replicas: 3, `+oneCPU).waitReason("QuotaExceeded") // So berth has seen the quota.

	var burst []*binding
	for i := range 8 {
		burst = append(burst, p.submit(t, newBinding(fmt.Sprint("b", i), 1, "cpu=1")))
	}
	var admitted atomic.Int32
	var writers sync.WaitGroup
	for _, b := range burst {
		writers.Go(func() {
			if p.propose(t, b, "c1=1") == nil {
				admitted.Add(1)
			}
		})
	}
	writers.Wait()
	if admitted.Load() != 2 {
		t.Errorf("%d bindings of 1 CPU were admitted, want the 2 that the slots leave of the quota", admitted.Load())
	}
}

func nobodyIsEvictedForReservedQuota(t *testing.T, p *plane) {
	p.addClusters(t, "cpu=4", "c1", "c2")
	p.limit(t, 4)
	low := newBinding("low", 4, "cpu=1")
	low.Namespace = metav1.NamespacePublic
	low = p.addRunning(t, low, "c2=4")
	p.summarise(t, "c2", "cpu=4")
	p.allowPreemption(t)
	p.startBerth(t)
	p.reserve(t, "train", `replicas: 4, `+oneCPU).waitReady("c1=4")

	urgent := p.addUnschedulable(t, newBinding("urgent", 2, "cpu=1").within("c2").withPriority(100))
	p.waitEvent(t, urgent, "QuotaReserved", "unclaimed slots")
	p.wantUntouched(t, low)
	p.remove(t, low)
}
