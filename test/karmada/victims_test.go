package karmada_test

import (
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/karmada"
)

func victimIsKeptOutAndMovesElsewhere(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.addCluster(t, "c2", "cpu=10")
	p.allowPreemption(t)
	low := p.addRunning(t, newBinding("low", 10, "cpu=1"), "c1=10")
	p.summarise(t, "c1", "cpu=10")
	p.summarise(t, "c2", "cpu=10")
	b := p.startBerth(t)
	urgent := p.addUnschedulable(t, newBinding("urgent", 10, "cpu=1").withPriority(100).within("c1"))
	p.waitPlaced(t, low)

	p.summarise(t, "c1", "cpu=0")
	p.waitWoken(t, urgent)
	for _, rival := range []*binding{low, p.submit(t, newBinding("newcomer", 10, "cpu=1"))} {
		if err := p.propose(t, rival, "c1=10"); apierrors.ReasonForError(err) != "QuotaExceeded" {
			t.Errorf("%s proposed for the freed room: got %v, want a denial", rival.Name, err)
		}
		if rival != low {
			p.remove(t, rival)
		}
	}

	p.StartScheduler(t)
	p.waitPlaced(t, urgent, "c1=10")
	p.waitRefused(t, low)
	p.summarise(t, "c2", "cpu=0")
	p.waitPlaced(t, low, "c2=10")
	b.wantMetric(t, victimsMetric, 10)
}

func victimIsParked(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.addCluster(t, "c2", "cpu=10")
	p.allowPreemption(t)
	low := newBinding("low", 10, "cpu=1")
	low.Labels["berth.dev/on-preemption"] = "Park"
	low = p.addRunning(t, low, "c1=10")
	p.summarise(t, "c1", "cpu=10")
	b := p.startBerth(t)
	p.StartScheduler(t)

	urgent := p.submit(t, newBinding("urgent", 10, "cpu=1").withPriority(100).within("c1"))
	low = p.waitPlaced(t, low)
	if suspended := low.Spec.Suspension.Scheduling; suspended == nil || !*suspended || !strings.Contains(low.Annotations["berth.dev/parked-by"], "urgent") {
		t.Fatalf("low is not parked by urgent: %s", karmada.Marshal(low))
	}
	if err := p.propose(t, low, "c2=10"); err == nil || !strings.Contains(err.Error(), "parked") {
		t.Errorf("a retry that was under way: got %v, want a denial that says why", err)
	}
	p.summarise(t, "c1", "cpu=0")
	p.waitPlaced(t, urgent, "c1=10")
	p.wantUntouched(t, low)
	var why openapi.Explanation
	b.Call(t, http.MethodPost, "/v1/explain", `{"pending": {"name": "rb/low"}}`).Want(t, http.StatusOK).Decode(t, &why)
	if why.Decision.Outcome != openapi.Queued || !strings.Contains(why.Decision.Reason, "urgent, and is parked") {
		t.Errorf("the explanation is %+v, want one that says who parked it", why.Decision)
	}

	must(t, p.patch(t, low, `{"spec": {"suspension": null}}`))
	p.waitPlaced(t, low, "c2=10")
}

func elasticVictimShrinks(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.allowPreemption(t)
	elastic := newBinding("elastic", 10, "cpu=1")
	elastic.Annotations["berth.dev/min-replicas"] = "4"
	elastic = p.addRunning(t, elastic, "c1=10")
	p.summarise(t, "c1", "cpu=10")
	b := p.startBerth(t)
	p.StartScheduler(t)

	urgent := p.submit(t, newBinding("urgent", 3, "cpu=1").withPriority(100))
	p.waitPlaced(t, elastic, "c1=7")
	p.waitOneEvent(t, elastic, "Preempted", "3 replicas")
	p.waitRefused(t, elastic)
	p.summarise(t, "c1", "cpu=7")
	p.waitPlaced(t, urgent, "c1=3")
	p.waitPlaced(t, elastic, "c1=7")
	b.wantMetric(t, victimsMetric, 3)

	p.remove(t, urgent)
	p.waitPlaced(t, elastic, "c1=10")
}

func duplicatedVictimAndPreemptor(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.addCluster(t, "c2", "cpu=10")
	p.allowPreemption(t)
	low := p.addRunning(t, newBinding("low", 8, "cpu=1").divided(karmada.Duplicated()), "c1=8", "c2=8")
	p.summarise(t, "c1", "cpu=8")
	p.summarise(t, "c2", "cpu=8")
	b := p.startBerth(t)
	p.StartScheduler(t)

	urgent := p.submit(t, newBinding("urgent", 6, "cpu=1").withPriority(100).divided(karmada.Duplicated()).within("c1"))
	p.waitPlaced(t, low, "c2=8")
	p.summarise(t, "c1", "cpu=0")
	p.waitPlaced(t, urgent, "c1=6")
	b.waitNominees(t)

	// The scheduler proposes c1 for the victim on each pass. A binding that comes later marks the end of those.
	settled := func(b *binding) bool {
		return b.Status.ObservedGeneration == b.Generation && b.scheduled().Status == metav1.ConditionTrue
	}
	low, urgent = p.waitFor(t, low, "settled", settled), p.waitFor(t, urgent, "settled", settled)
	p.waitPlaced(t, p.submit(t, newBinding("later", 1, "cpu=1").within("c2")), "c2=1")
	p.wantUntouched(t, low, urgent)
	p.waitPlaced(t, low, "c2=8")
	b.wantMetric(t, victimsMetric, 8)

	// Only berth knows that the victim wants its cluster back, and must still know after a restart.
	b.Restart()
	p.remove(t, urgent)
	p.waitPlaced(t, low, "c1=8", "c2=8")
	p.waitFor(t, low, "no longer marked", func(b *binding) bool { return b.Annotations["berth.dev/clusters-before-preemption"] == "" })
}

// The victim's pods were never created, so no summary will tell of their leaving.
func victimThatIsOnlyHeldIsEvicted(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.allowPreemption(t)
	b := p.startBerth(t)
	p.StartScheduler(t)
	low := p.waitPlaced(t, p.submit(t, newBinding("low", 5, "cpu=1")), "c1=5")
	middle := p.waitPlaced(t, p.submit(t, newBinding("middle", 5, "cpu=1").withPriority(1)), "c1=5")

	p.waitPlaced(t, p.submit(t, newBinding("urgent", 5, "cpu=1").withPriority(100)), "c1=5")
	p.waitPlaced(t, low)
	b.waitHolds(t, "middle", "urgent")
	p.wantUntouched(t, middle)
	b.wantMetric(t, victimsMetric, 5)
}
