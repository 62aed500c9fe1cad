package app

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/openapi"
)

const (
	demoGPU     = "nvidia.com/gpu"
	demoJobs    = 24
	demoJobGPUs = 2
	// demoTTL keeps the page as it is for a working day.
	demoTTL = 8 * time.Hour
)

// demoScript plays the part of the clusters and of their schedulers. What it says comes from the server's answers.
type demoScript struct {
	out     io.Writer
	client  *openapi.Client
	reports map[string]*openapi.Report
}

func playDemo(ctx context.Context, out io.Writer, client *openapi.Client) error {
	s := demoScript{out, client, map[string]*openapi.Report{
		"gpu-east":    {Region: "us-east", Allocatable: demoResources(128, 16)},
		"gpu-west":    {Region: "us-west", Allocatable: demoResources(128, 16), Used: demoResources(16, 4)},
		"cpu-central": {Region: "us-central", Allocatable: demoResources(200, 0), Used: demoResources(80, 0)},
	}}
	for _, step := range []func(context.Context) error{s.introduce, s.burst, s.preempt, s.leaveExamples} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *demoScript) introduce(ctx context.Context) error {
	if err := s.report(ctx); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "1. A fleet of %d clusters reports its room.\n\n", len(s.reports))
	return showAll(ctx, s, targetListing)
}

// burst has every job look before any reserves, as schedulers with stale caches do.
func (s *demoScript) burst(ctx context.Context) error {
	jobs, sawRoom := make([]openapi.ScheduleRequest, demoJobs), 0
	for i := range jobs {
		jobs[i] = demoRequest("batch", fmt.Sprintf("job-%02d", i+1), 0, demoResources(8, demoJobGPUs))
		seen, err := s.client.Filter(ctx, jobs[i].Question)
		if err != nil {
			return err
		}
		sawRoom += min(1, len(seen.Feasible))
	}
	decisions := make([]*openapi.Decision, len(jobs))
	var calls errgroup.Group
	for i, job := range jobs {
		calls.Go(func() (err error) {
			decisions[i], err = s.client.Schedule(ctx, job)
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return err
	}
	started := 0
	for i, d := range decisions {
		if d.Outcome == openapi.Scheduled {
			started++
			report, job := s.reports[d.Assignments[0].Target], jobs[i].Workload
			report.Running = append(report.Running, openapi.Running{ID: job.ID, Requests: job.Requests, StartTime: time.Now()})
			report.Used = report.Used.Add(job.Requests)
		}
	}
	fmt.Fprintf(s.out, "\n2. A burst: %d jobs want %d GPUs each.\n", len(jobs), demoJobGPUs)
	fmt.Fprintf(s.out, "   %d of them see room. Going by that, schedulers would give away %d GPUs.\n", sawRoom, sawRoom*demoJobGPUs)
	fmt.Fprintf(s.out, "   All ask berth at once. It grants %d (%d GPUs), which start, and refuses %d.\n", started, started*demoJobGPUs, len(jobs)-started)
	return s.report(ctx)
}

func (s *demoScript) preempt(ctx context.Context) error {
	train := demoRequest("ml", "train", 1000, demoResources(32, 8))
	nominated, err := s.schedule(ctx, train, openapi.Preempting)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "\n3. A preemption: %s does not fit.\n", demoSubject(train))
	fmt.Fprintf(s.out, "   berth nominates it, and names the victims: %s.\n", victimNames(nominated.Victims, ", "))
	for _, victim := range nominated.Victims {
		report := s.reports[victim.Target]
		report.Running = slices.DeleteFunc(report.Running, func(r openapi.Running) bool {
			if r.Name == victim.Name {
				report.Used = report.Used.Sub(r.Requests)
			}
			return r.Name == victim.Name
		})
	}
	if err := s.report(ctx); err != nil {
		return err
	}
	latecomer, err := s.schedule(ctx, demoRequest("batch", "latecomer", 0, demoResources(8, demoJobGPUs)), openapi.Unschedulable)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "   They stop. Another job tries for their room, and is %s.\n", latecomer.Outcome)
	placed, err := s.schedule(ctx, train, openapi.Scheduled)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "   %s asks again, and is %s: %s.\n", namespacedName(train.Workload.ID), placed.Outcome, describeAssignments(placed))
	return nil
}

// leaveExamples leaves a hold, a nomination and a queue to look at.
func (s *demoScript) leaveExamples(ctx context.Context) error {
	nightly := demoRequest("data", "nightly", 100, demoResources(16, 0))
	nightly.Advance, nightly.Workload.Replicas, nightly.Targets = true, new(int32(4)), []string{"cpu-central"}
	held, err := s.schedule(ctx, nightly, openapi.Scheduled)
	if err != nil {
		return err
	}
	tune := demoRequest("ml", "tune", 500, demoResources(16, 4))
	nominated, err := s.schedule(ctx, tune, openapi.Preempting)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "\n4. %s reserves in advance: %s.\n", namespacedName(nightly.Workload.ID), describeAssignments(held))
	fmt.Fprintf(s.out, "   %s is nominated, and still waits for %s.\n", demoSubject(tune), victimNames(nominated.Victims, ", "))
	fmt.Fprint(s.out, "   The victims queue for the next free room:\n\n")
	if err := showAll(ctx, s, queueListing); err != nil {
		return err
	}
	fmt.Fprintln(s.out)
	return showAll(ctx, s, targetListing)
}

func (s *demoScript) report(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(s.reports)) {
		if _, err := s.client.PutTarget(ctx, name, *s.reports[name]); err != nil {
			return err
		}
	}
	return nil
}

// schedule fails unless the outcome is want, which the rest of the demo depends on.
func (s *demoScript) schedule(ctx context.Context, request openapi.ScheduleRequest, want openapi.Outcome) (*openapi.Decision, error) {
	d, err := s.client.Schedule(ctx, request)
	if err == nil && d.Outcome != want {
		err = fmt.Errorf("%s is %s, where the demo expects %s: %s", namespacedName(request.Workload.ID), d.Outcome, want, d.Reason)
	}
	return d, err
}

func showAll[T any](ctx context.Context, s *demoScript, l listing[T]) error {
	items, err := l.find(ctx, s.client, "", "")
	if err != nil {
		return err
	}
	return l.print(s.out, items, false, !l.global)
}

func demoRequest(namespace, name string, priority int32, requests fleet.Resources) (request openapi.ScheduleRequest) {
	request.Workload = &openapi.Workload{
		ID: openapi.ID{Namespace: namespace, Name: name}, Priority: priority, Requests: requests,
		PreemptionPolicy: corev1.PreemptLowerPriority,
	}
	request.TTLSeconds = new(int32(demoTTL / time.Second))
	return request
}

func demoSubject(request openapi.ScheduleRequest) string {
	w := request.Workload
	return fmt.Sprintf("%s (priority %d, %s GPUs)", namespacedName(w.ID), w.Priority, amountCell(w.Requests, demoGPU))
}

func demoResources(cpus, gpus int64) fleet.Resources {
	list := corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(cpus, resource.DecimalSI)}
	if gpus > 0 {
		list[demoGPU] = *resource.NewQuantity(gpus, resource.DecimalSI)
	}
	return fleet.ResourcesOf(list)
}
