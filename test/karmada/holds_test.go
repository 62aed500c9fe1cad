package karmada_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

func TestHolds(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	runScenarios(t,
		slowStartersAreCountedOnce,
		holdNeedsAStatusAndThenASummary,
		summaryMayComeBeforeTheStatus,
		ttlIsTheLastResort,
		earlierBindingsAreCharged,
		lostWriteIsFenced,
		resizeIsChargedAndReported,
	)
}

// catchUp returns once berth has acted on every ResourceBinding written so far. It charges an opted-out one, on a cluster of its own.
func (p *plane) catchUp(t *testing.T, b *berth) {
	t.Helper()
	marker := newBinding("marker", 1).placedOn("elsewhere=1")
	marker.Labels = map[string]string{"berth.dev/ignore": "true"}
	wait := func(held bool) {
		harness.Eventually(t, func() error {
			if list := b.Call(t, http.MethodGet, "/v1/reservations", nil); strings.Contains(list.String(), `"marker"`) != held {
				return fmt.Errorf("want the marker held: %t, got %v", held, list)
			}
			return nil
		})
	}
	p.submit(t, marker)
	wait(true)
	p.remove(t, marker)
	wait(false)
}

func slowStartersAreCountedOnce(t *testing.T, p *plane) {
	p.addFleet(t)
	b := p.startBerth(t)
	for _, name := range []string{"c1", "c2", "c3"} {
		p.report(t, p.submit(t, newBinding("slow-"+name, 5, "cpu=1").placedOn(name+"=5")), "Unhealthy", name+"=5")
		p.catchUp(t, b)
		p.summarise(t, name, "cpu=5")
	}
	b.waitHolds(t)
	p.StartScheduler(t)
	for i := range 5 {
		p.submit(t, newBinding(fmt.Sprint("web-", i), 5, "cpu=1"))
	}
	p.waitFull(t)
}

func holdNeedsAStatusAndThenASummary(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=20")
	b := p.startBerth(t)
	web := p.submit(t, newBinding("web", 6, "cpu=1").placedOn("c1=6"))
	p.summarise(t, "c1", "cpu=7") // someone else's pods, which would hide a gap
	b.waitFree(t, "c1", "cpu=7")

	p.report(t, web, "Unhealthy", "c1=2")
	p.catchUp(t, b)
	p.summarise(t, "c1", "cpu=10") // two of its own, and one more of another's
	b.waitFree(t, "c1", "cpu=6")

	p.report(t, web, "Healthy", "c1=6")
	p.catchUp(t, b)
	must(t, b.checkHolds(t, "web"))
	must(t, b.checkFree(t, "c1", "cpu=6"))
	b.Restart()
	must(t, b.checkHolds(t, "web"))
	must(t, b.checkFree(t, "c1", "cpu=6"))

	p.summarise(t, "c1", "cpu=14")
	b.waitHolds(t)
	must(t, b.checkFree(t, "c1", "cpu=6"))
	b.Restart()
	must(t, b.checkHolds(t))
	must(t, b.checkFree(t, "c1", "cpu=6"))
}

// An idle cluster sends no later summary, so this takes one summary period.
func summaryMayComeBeforeTheStatus(t *testing.T, p *plane) {
	p.addFleet(t)
	b := p.startBerth(t)
	shown := p.submit(t, newBinding("shown", 4, "cpu=1").placedOn("c1=4"))
	unshown := p.submit(t, newBinding("unshown", 4, "cpu=1").placedOn("c2=4"))
	p.catchUp(t, b)
	p.summarise(t, "c1", "cpu=4")
	b.waitFree(t, "c1", "cpu=2")
	p.report(t, unshown, "Healthy", "c2=4")
	p.report(t, shown, "Unhealthy", "c1=4")
	b.waitHolds(t, "unshown")
	must(t, b.checkFree(t, "c1", "cpu=6"))
}

func ttlIsTheLastResort(t *testing.T, p *plane) {
	const ttl = time.Second
	p.addFleet(t)
	b := p.startBerth(t, "--hold-ttl", ttl.String())
	p.summarise(t, "c1", "cpu=4")
	b.waitFree(t, "c1", "cpu=6")
	started := time.Now()
	p.submit(t, newBinding("silent", 4, "cpu=1").placedOn("c1=4"))
	b.waitHolds(t)
	if held := time.Since(started); held < ttl {
		t.Errorf("the hold ended after %v, before its %v", held, ttl)
	}
	must(t, b.checkFree(t, "c1", "cpu=6"))
}

func earlierBindingsAreCharged(t *testing.T, p *plane) {
	p.addFleet(t)
	p.submit(t, newBinding("unseen", 3, "cpu=1").placedOn("c1=3"))
	wide := p.submit(t, newBinding("wide", 4, "cpu=1").clusterScoped().placedOn("c1=4"))

	p.report(t, p.submit(t, newBinding("landed", 2, "cpu=1").clusterScoped().placedOn("c2=2")), "Healthy", "c2=2")
	old := p.submit(t, newBinding("old", 3, "cpu=1").placedOn("c2=3"))
	must(t, p.patch(t, old, string(karmada.StatusPatch(karmada.BindingStatus{LastScheduledTime: metav1.NewTime(time.Now().Add(-time.Hour))})), "status"))
	p.summarise(t, "c2", "cpu=5")

	p.summarise(t, "c3", "cpu=5") // someone else's pods
	p.report(t, p.submit(t, newBinding("healthy", 5, "cpu=1").placedOn("c3=5")), "Healthy", "c3=5")

	b := p.startBerth(t)
	must(t, b.checkHolds(t, "unseen", "wide", "healthy"))
	for cluster, free := range map[string]string{"c1": "cpu=3", "c2": "cpu=5", "c3": "cpu=0"} {
		must(t, b.checkFree(t, cluster, free))
	}
	p.remove(t, wide)
	b.waitFree(t, "c1", "cpu=7")

	p.StartScheduler(t)
	p.waitPlaced(t, p.submit(t, newBinding("late", 12, "cpu=1").clusterScoped()), "c1=7", "c2=5")
}

func lostWriteIsFenced(t *testing.T, p *plane) {
	p.addFleet(t)
	b := p.startBerth(t, "--fence-after", "1s")
	for _, web := range []*binding{newBinding("web", 5, "cpu=1"), newBinding("wide", 5, "cpu=1").clusterScoped()} {
		web = p.submit(t, web)
		if denial := b.review(t, web, "c1=5"); denial != "" {
			t.Fatal(denial)
		}
		must(t, b.checkHolds(t, web.Name))
		b.waitHolds(t)
		must(t, b.checkFree(t, "c1", "cpu=10"))
		if now := p.get(t, web); now.ResourceVersion == web.ResourceVersion || now.Annotations["berth.dev/fenced"] == "" || now.Generation != web.Generation {
			t.Errorf("the hold has ended, and %s is not just fenced: %+v", web.Name, now.ObjectMeta)
		}
	}
}

func resizeIsChargedAndReported(t *testing.T, p *plane) {
	p.addFleet(t)
	b := p.startBerth(t)
	web := p.submit(t, newBinding("web", 4, "cpu=1").placedOn("c1=4"))
	p.report(t, web, "Healthy", "c1=4")
	p.catchUp(t, b)
	p.summarise(t, "c1", "cpu=5")
	b.waitHolds(t)

	resize := func(cpu string) {
		must(t, p.patch(t, web, `{"spec": {"replicaRequirements": {"resourceRequest": {"cpu": "`+cpu+`"}}}}`))
	}
	resize("2")
	b.waitFree(t, "c1", "cpu=1")
	harness.Eventually(t, func() error {
		if events := p.events(t, web, "Resized"); len(events) != 1 || !strings.Contains(events[0].Message, "now takes cpu=2") {
			return fmt.Errorf("the Events are %v", events)
		}
		return nil
	})
	resize("4") // more than there is
	b.waitFree(t, "c1", "cpu=0")
	resize("2")
	b.waitFree(t, "c1", "cpu=1")

	// The status from before the resize says nothing of the new pods.
	p.summarise(t, "c1", "cpu=4")
	b.waitFree(t, "c1", "cpu=2")
	p.report(t, web, "Unhealthy", "c1=1")
	p.report(t, web, "Healthy", "c1=4")
	p.catchUp(t, b)
	p.summarise(t, "c1", "cpu=8")
	b.waitHolds(t)
	must(t, b.checkFree(t, "c1", "cpu=2"))
	if got := b.metric(t, "berth_binding_resizes_total"); got != 2 {
		t.Errorf("%v resizes were counted, want 2", got)
	}
}
