package kube_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/berth/berth/test/internal/harness"
)

var (
	gangSeed = flag.Uint64("gang-seed", 1, "the seed of the run of Jobs")
	gangJobs = flag.Int("gang-jobs", 8, "how many Jobs that run has")
)

// startLog follows the pods, and notes each moment at which a gang that has begun to start lacks the room to finish.
type startLog struct {
	mu sync.Mutex
	// sizes has the members that each gang needs, and bound the pods that have a node now or have succeeded on one.
	sizes map[string]int
	bound map[string]boundPod
	// partialSince is when a gang's first member was bound, until its last is. longest is the longest that this has taken.
	partialSince map[string]time.Time
	longest      time.Duration
	starts       map[string]int
	faults       []string
}

type boundPod struct {
	gang, node string
	gpus       int64
}

func (l *startLog) take(event watch.Event, gpusPerNode int64) {
	pod, isPod := event.Object.(*corev1.Pod)
	if !isPod || pod.Spec.NodeName == "" {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	_, known := l.bound[pod.Name]
	if event.Type == watch.Deleted || pod.Status.Phase == corev1.PodFailed {
		delete(l.bound, pod.Name)
		return
	}
	if pod.Status.Phase == corev1.PodSucceeded {
		// It uses no GPU any more, but it is still a member. The last one may be bound after it, if berth restarts in between.
		l.bound[pod.Name] = boundPod{gang: pod.Labels["berth.dev/gang"], node: pod.Spec.NodeName}
		return
	}
	if known {
		return
	}
	gpus := pod.Spec.Containers[0].Resources.Requests[gpu]
	arrived := boundPod{pod.Labels["berth.dev/gang"], pod.Spec.NodeName, gpus.Value()}
	l.bound[pod.Name] = arrived
	members, onNode := 0, int64(0)
	for _, other := range l.bound {
		if other.gang == arrived.gang {
			members++
		}
		if other.node == arrived.node {
			onNode += other.gpus
		}
	}
	if onNode > gpusPerNode {
		l.faults = append(l.faults, fmt.Sprintf("%s has %d GPUs in use", arrived.node, onNode))
	}
	if members == 1 {
		l.partialSince[arrived.gang] = time.Now()
	}
	if since, partial := l.partialSince[arrived.gang]; partial && members == l.sizes[arrived.gang] {
		l.longest = max(l.longest, time.Since(since))
		l.starts[arrived.gang]++
		delete(l.partialSince, arrived.gang)
	}
}

// TestSeededJobsStartWhole submits Jobs of random sizes, priorities and racks to a small cluster, and restarts berth among them.
func TestSeededJobsStartWhole(t *testing.T) {
	harness.Long(t)
	const gpusPerNode, mostAtOnce = 8, 6
	c, random := newLiveCluster(t), rand.New(rand.NewPCG(*gangSeed, 1))
	for i := range 8 {
		node := harness.Node(fmt.Sprint("n", i), fmt.Sprint(gpu, "=", gpusPerNode))
		node.Labels["rack"] = fmt.Sprint(i / 4)
		c.CreateNode(t, node)
	}
	classes := []string{"", c.priorityClass(t, "middle", 50), c.priorityClass(t, "urgent", urgentPriority)}
	b := c.preemptingBerth(t)

	log := &startLog{sizes: map[string]int{}, bound: map[string]boundPod{}, partialSince: map[string]time.Time{}, starts: map[string]int{}}
	ctx, stop := context.WithCancel(t.Context())
	pods, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).Watch(ctx, metav1.ListOptions{})
	must(t, err)
	var watching sync.WaitGroup
	watching.Go(func() {
		for event := range pods.ResultChan() {
			log.take(event, gpusPerNode)
		}
	})

	for i := range *gangJobs {
		name, size := fmt.Sprint("job-", i), 2+random.Int32N(3)
		traits := []trait{ofClass(classes[random.IntN(len(classes))]), annotated(harness.SucceedsAfter, fmt.Sprint(3+random.IntN(3), "s"))}
		if random.IntN(3) == 0 {
			traits = append(traits, labeled("berth.dev/topology", "rack"))
		}
		log.mu.Lock()
		log.sizes[name] = int(size)
		log.mu.Unlock()
		job := gangJob(name, size, size, fmt.Sprint(gpu, "=", 4+4*random.IntN(2)), traits...)
		// The Job controller doubles its back-off of 10 s for each failed pod, so an evicted gang of 4 would be gone for 80 s. Per index, it is 10 s.
		job.Spec.CompletionMode, job.Spec.BackoffLimitPerIndex = new(batchv1.IndexedCompletion), new(int32(100))
		c.createJob(t, job)
		if random.IntN(8) == 0 {
			b.Restart()
		}
		c.waitUnfinished(t, mostAtOnce-1)
	}
	c.waitUnfinished(t, 0)
	b.waitHolds(t)
	stop()
	watching.Wait()

	// Every Job has finished, so every gang that evicted has started. It did so whole, or it would have had to time out.
	events, err := c.Client.CoreV1().Events(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{FieldSelector: "source=berth"})
	must(t, err)
	reasons := map[string]int{}
	for _, event := range events.Items {
		reasons[event.Reason]++
	}
	t.Logf("%d Jobs, %d pods evicted; a gang took at most %s from its first bind to its last", *gangJobs, reasons["Preempted"], log.longest)
	if len(log.faults) > 0 || len(log.starts) != *gangJobs || reasons["GangTimedOut"] > 0 || log.longest >= partlyBoundLimit {
		t.Errorf("%d of %d Jobs started whole, and %d pods timed out. Faults: %v", len(log.starts), *gangJobs, reasons["GangTimedOut"], log.faults)
	}
}

// partlyBoundLimit is far more than binding takes, even with a restart of berth and the scheduler's back-off of 10 s in between.
const partlyBoundLimit = 30 * time.Second

// maxJobBackoff is the longest that the Job controller waits before it replaces a failed pod.
const maxJobBackoff = 10 * time.Minute

// waitUnfinished waits until no more than so many Jobs are unfinished. It gives up only if none finishes for a long time.
func (c *liveCluster) waitUnfinished(t *testing.T, most int) {
	t.Helper()
	unfinished := func() (names []string, activePods int32) {
		jobs, err := c.Client.BatchV1().Jobs(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
		must(t, err)
		for _, job := range jobs.Items {
			if job.Status.CompletionTime == nil {
				names, activePods = append(names, job.Name), activePods+job.Status.Active
			}
		}
		return names, activePods
	}
	for left, _ := unfinished(); len(left) > most; left, _ = unfinished() {
		// A Job that has been evicted four times has no pods for 80 s. berth has nothing to place then, so that time does not count.
		must(t, wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, maxJobBackoff, true, func(context.Context) (bool, error) {
			names, activePods := unfinished()
			return activePods > 0 || len(names) < len(left), nil
		}))
		harness.Eventually(t, func() error {
			if names, _ := unfinished(); len(names) >= len(left) {
				return fmt.Errorf("none of these Jobs finishes: %v", names)
			}
			return nil
		})
	}
}
