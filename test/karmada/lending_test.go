package karmada_test

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

func TestLending(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	p := startPlane(t)
	p.InstallReservationKind(t)
	p.runScenarios(t, freeRoomComesFirst, loanOutlastsChanges, claimantTakesItsSlotsBack, bookingIsBorrowedAndStarts, reservationGathers)
}

// start reports that the pods of bindings exist, and then a summary of c1 that has them.
func (p *plane) start(t *testing.T, b *berth, allocated string, placed ...*binding) {
	t.Helper()
	for _, each := range placed {
		p.report(t, each, "Healthy", p.get(t, each).shares()...)
	}
	p.catchUp(t, b)
	p.summarise(t, "c1", allocated)
}

// addJob stores the Job that a binding places.
func (p *plane) addJob(t *testing.T, b *binding, deadline time.Duration) *binding {
	t.Helper()
	karmada.Create(t, p.APIServer, karmada.ParseObject(t, fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {namespace: default, name: %s},
  spec: {activeDeadlineSeconds: %.0f, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}`, b.Name, deadline.Seconds())))
	stored, err := p.Client.BatchV1().Jobs(b.Namespace).Get(t.Context(), b.Name, metav1.GetOptions{})
	must(t, err)
	b.Spec.Resource.APIVersion, b.Spec.Resource.Kind = "batch/v1", "Job"
	b.Spec.Resource.UID, b.Spec.Resource.ResourceVersion = stored.UID, stored.ResourceVersion
	return b
}

func (b *binding) annotated(key, value string) *binding {
	b.Annotations[key] = value
	return b
}

func (r reservation) waitLent(slots int32) {
	r.t.Helper()
	r.waitFor(fmt.Sprint("lending ", slots, " slots"), func(status v1alpha1.ReservationStatus) bool { return status.Lent == slots })
}

func (r reservation) waitPhase(phase v1alpha1.Phase) {
	r.t.Helper()
	r.waitFor(string(phase), func(status v1alpha1.ReservationStatus) bool { return status.Phase == phase })
}

func timeIn(d time.Duration) string { return time.Now().Add(d).UTC().Format(time.RFC3339) }

func freeRoomComesFirst(t *testing.T, p *plane) {
	p.addClusters(t, "cpu=4", "c1", "c2")
	p.startBerth(t)
	r := p.reserve(t, "share", `replicas: 4, lend: true, `+oneCPU+`, placement: {clusterAffinity: {clusterNames: [c1]}}`)
	r.waitReady("c1=4")

	first := p.submit(t, newBinding("first", 4, "cpu=1"))
	must(t, p.propose(t, first, "c1=4"))
	p.waitPlaced(t, first, "c2=4")

	unmanaged := newBinding("unmanaged", 1, "cpu=1")
	unmanaged.Labels = nil
	optedOut := newBinding("opted-out", 1, "cpu=1").annotated("berth.dev/preemptible", "false")
	for _, spared := range []*binding{unmanaged, optedOut, newBinding("global", 1, "cpu=1").clusterScoped()} {
		wantError(t, p.dryRunCreate(t, spared.placedOn("c1=1")), "place.berth.dev")
	}

	second := p.submit(t, newBinding("second", 3, "cpu=1").annotated("berth.dev/max-runtime", "soon"))
	must(t, p.propose(t, second, "c2=3"))
	p.waitPlaced(t, second, "c1=3")
	p.waitEvent(t, second, "Borrowing", "reservation default/share")
	p.waitEvent(t, second, "InvalidRuntime", `"soon"`)
	r.waitLent(3)
	if events := p.events(t, first, "Borrowing"); len(events) > 0 {
		t.Errorf("a binding on free room is told that it borrows: %+v", events)
	}
}

func loanOutlastsChanges(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=8")
	b := p.startBerth(t, "--fence-after", "1s")
	r := p.reserve(t, "share", `replicas: 8, lend: true, `+oneCPU)
	r.waitReady("c1=8")
	borrower := p.submit(t, newBinding("denied", 2, "cpu=1"))
	must(t, p.propose(t, borrower, "c1=2"))
	p.start(t, b, "cpu=2", borrower)
	b.waitLanded(t, borrower)
	r.waitLent(2)

	scale := func(replicas int) error {
		return p.patch(t, borrower, fmt.Sprintf(`{"spec": {"replicas": %d, "clusters": [{"name": "c1", "replicas": %[1]d}]}}`, replicas))
	}
	must(t, scale(4))
	p.start(t, b, "cpu=4", borrower)
	b.waitLanded(t, borrower)
	r.waitLent(4)
	must(t, scale(3))
	p.start(t, b, "cpu=3", borrower)
	r.waitLent(3)

	wantError(t, scale(9), "place.berth.dev")
	p.denyTheScheduler(t)
	wantError(t, scale(5), "frozen")
	p.waitFor(t, borrower, "fenced", func(b *binding) bool { return b.Annotations["berth.dev/fenced"] != "" })
	must(t, p.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(t.Context(), "freeze", metav1.DeleteOptions{}))
	b.waitLanded(t, borrower)
	r.waitLent(3)

	b.Restart()
	b.waitLanded(t, borrower)
	// A resize is never sent to berth, which has to hold the difference beside the record of the loan.
	harness.Eventually(t, func() error {
		return p.patch(t, borrower, `{"spec": {"replicaRequirements": {"resourceRequest": {"cpu": "2"}}}}`)
	})
	r.waitLent(6)

	p.remove(t, borrower)
	p.summarise(t, "c1", "cpu=0")
	b.waitHolds(t, "share")
	r.waitLent(0)
}

func claimantTakesItsSlotsBack(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=8")
	p.limit(t, 20)
	b := p.startBerth(t)
	p.StartScheduler(t)
	r := p.reserve(t, "share", `replicas: 8, lend: true, `+oneCPU)
	r.waitReady("c1=8")
	large := p.waitPlaced(t, p.submit(t, newBinding("large", 5, "cpu=1")), "c1=5")
	fitting := p.waitPlaced(t, p.submit(t, newBinding("fitting", 2, "cpu=1")), "c1=2")
	small := p.waitPlaced(t, p.submit(t, newBinding("small", 1, "cpu=1")), "c1=1")
	p.start(t, b, "cpu=8", large, fitting, small)
	b.waitLanded(t, large, fitting, small)
	b.Restart()

	// The summary is full, so the scheduler writes no placement. Without a PriorityClass, the claimant never preempts.
	claimant := p.submit(t, newBinding("claimant", 2, "cpu=1").claiming("share"))
	p.waitPlaced(t, fitting)
	p.waitEvent(t, fitting, "Preempted", "default/claimant")
	p.summarise(t, "c1", "cpu=6")
	p.waitPlaced(t, claimant, "c1=2")
	r.waitClaimed(2)
	r.waitLent(6)
	p.wantUntouched(t, large, small)
}

func bookingIsBorrowedAndStarts(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=4")
	p.patchCluster(t, "c1", []byte(`{"status": {"apiEnablements": [
		{"groupVersion": "apps/v1", "resources": [{"name": "deployments", "kind": "Deployment"}]},
		{"groupVersion": "batch/v1", "resources": [{"name": "jobs", "kind": "Job"}]}]}}`))
	b := p.startBerth(t)
	p.StartScheduler(t)
	r := p.reserve(t, "tuesday", `replicas: 4, startTime: "`+timeIn(2*time.Hour)+`", `+oneCPU)
	r.waitPhase(v1alpha1.PhaseBooked)

	// What cannot be evicted may use the room only if it will have ended.
	protected := func(name string) *binding {
		return newBinding(name, 1, "cpu=1").annotated("berth.dev/preemptible", "false").placedOn("c1=1")
	}
	must(t, p.dryRunCreate(t, p.addJob(t, protected("short-job"), time.Hour)))
	must(t, p.dryRunCreate(t, p.addDeployment(t, protected("short"), `berth.dev/max-runtime: 1h`)))
	wantError(t, p.dryRunCreate(t, p.addJob(t, protected("long-job"), 3*time.Hour)), "place.berth.dev")

	borrower := p.addDeployment(t, newBinding("borrower", 3, "cpu=1"), "")
	stored, err := p.Client.AppsV1().Deployments(borrower.Namespace).Patch(t.Context(), borrower.Name, types.MergePatchType,
		[]byte(`{"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 3600}}}}`), metav1.PatchOptions{})
	must(t, err)
	borrower.Spec.Resource.ResourceVersion = stored.ResourceVersion
	borrower = p.waitPlaced(t, p.submit(t, borrower), "c1=3")
	p.waitEvent(t, borrower, "Borrowing", "reservation default/tuesday")
	p.start(t, b, "cpu=3", borrower)
	b.waitLanded(t, borrower)

	// The borrower takes an hour to stop, so its time is up in a few seconds.
	r.edit(`{"startTime": "` + timeIn(time.Hour+17*time.Second) + `"}`)
	p.waitPlaced(t, borrower)
	p.waitEvent(t, borrower, "Preempted", "default/tuesday")
	r.waitPhase(v1alpha1.PhaseBooked)
	p.summarise(t, "c1", "cpu=0")

	r.edit(`{"startTime": "` + timeIn(2*time.Second) + `"}`)
	r.waitReady("c1=4")
	p.waitPlaced(t, p.submit(t, newBinding("claimant", 4, "cpu=1").claiming("tuesday")), "c1=4")
	p.waitPlaced(t, borrower)
}

func reservationGathers(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=4")
	first := p.addRunning(t, newBinding("first", 2, "cpu=1").annotated("berth.dev/max-runtime", "1h"), "c1=2")
	second := p.addRunning(t, newBinding("second", 2, "cpu=1").annotated("berth.dev/max-runtime", "2h"), "c1=2")
	p.summarise(t, "c1", "cpu=4")
	p.startBerth(t)
	p.StartScheduler(t)
	r := p.reserve(t, "large", `replicas: 4, `+oneCPU)
	r.waitFor("expected in two hours", func(status v1alpha1.ReservationStatus) bool {
		return status.EstimatedStart != nil && time.Until(status.EstimatedStart.Time).Round(10*time.Minute) == 2*time.Hour
	})

	p.remove(t, first)
	p.summarise(t, "c1", "cpu=2")
	endless := p.waitRefused(t, p.submit(t, newBinding("endless", 1, "cpu=1")))
	short := p.waitPlaced(t, p.submit(t, newBinding("short", 1, "cpu=1").annotated("berth.dev/max-runtime", "10m")), "c1=1")
	p.waitEvent(t, endless, "RoomReserved", "default/large")

	p.remove(t, short)
	p.remove(t, second)
	p.summarise(t, "c1", "cpu=0")
	r.waitReady("c1=4")
	p.waitPlaced(t, endless)
}
