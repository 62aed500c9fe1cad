package engine

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var (
	measuring = flag.Bool("measure", false, "compare the queue's orders on a simulated clock, which takes some minutes")
	mixSeeds  = flag.Uint64("mixes", 10, "how many seeded mixes of jobs that comparison runs")
)

const (
	mixNodes = 8
	mixJobs  = 300
	// mixLoad is the work that arrives, as a share of what the fleet can do meanwhile.
	mixLoad = 0.9
	// largestJob is half of the fleet.
	largestJob = 32
)

// mixJob ends after takes, which is between half and all of the runtime that it declares.
type mixJob struct {
	name                     string
	size                     int
	arrives, declares, takes time.Duration
}

// newMix returns jobs that arrive at random, in that order, and declare between 10 minutes and 4 hours.
func newMix(seed uint64) []mixJob {
	sizes := slices.Concat(slices.Repeat([]int{1}, 8), slices.Repeat([]int{2}, 4), []int{4, 4, 4, 8, 8, 8, 16, largestJob})
	random, jobs := rand.New(rand.NewPCG(seed, seed)), make([]mixJob, mixJobs)
	var work, arrives float64
	for i := range jobs {
		declares := 600 * math.Pow(24, random.Float64())
		takes := declares * (1 + random.Float64()) / 2
		jobs[i] = mixJob{name: fmt.Sprintf("job-%03d", i), size: sizes[random.IntN(len(sizes))], declares: wholeSeconds(declares), takes: wholeSeconds(takes)}
		work += float64(jobs[i].size) * takes
	}
	for i := range jobs {
		arrives += random.ExpFloat64() * work / (mixLoad * mixNodes * batchNodeSize * mixJobs)
		jobs[i].arrives = wholeSeconds(arrives)
	}
	return jobs
}

func wholeSeconds(s float64) time.Duration { return time.Duration(s) * time.Second }

// mixOrder is one way to submit a mix.
type mixOrder struct {
	name string
	// isStrict keeps each job back until all before it have started.
	isStrict bool
	// gathersFrom is the size from which jobs ask to gather.
	gathersFrom int
}

// play runs a mix to its end, and returns how long each job has waited.
func (o mixOrder) play(t *testing.T, jobs []mixJob) (waits []time.Duration) {
	c := newBatchCluster(t, "a", "b", "c", "d", "e", "f", "g", "h")
	began, submitted, finished := c.now, 0, map[string]bool{}
	maySubmit := func() bool {
		return submitted < len(jobs) && (!o.isStrict || submitted == 0 || c.hasStarted(jobs[submitted-1].name))
	}
	for len(c.startedAt) < len(jobs) {
		var next time.Time
		var event func()
		if maySubmit() {
			j := jobs[submitted]
			next, event = began.Add(j.arrives), func() {
				req := batchJob(j.name, int32(max(1, j.size/batchNodeSize)), min(j.size, batchNodeSize), j.declares)
				req.Wait, req.Gather = true, j.size >= o.gathersFrom
				c.submit(req)
				submitted++
			}
		}
		for _, j := range jobs[:submitted] {
			if end := c.startedAt[j.name].Add(j.takes); c.hasStarted(j.name) && !finished[j.name] && (event == nil || end.Before(next)) {
				next, event = end, func() { c.finish(j.name); finished[j.name] = true }
			}
		}
		if event == nil {
			t.Fatalf("%s: %d jobs wait beside an idle fleet", o.name, len(c.Latest().Queue()))
		}
		c.now = latest(c.now, next)
		event()
		c.settle()
	}
	for _, j := range jobs {
		waits = append(waits, c.startedAt[j.name].Sub(began)-j.arrives)
	}
	return waits
}

// mixResult adds up the runs of one order.
type mixResult struct {
	// used and offered are in CPU hours up to the last arrival. usedInAll and offeredInAll go on until the last job has ended.
	used, offered, usedInAll, offeredInAll float64
	largest, others                        []time.Duration
}

func (r *mixResult) add(jobs []mixJob, waits []time.Duration) {
	lastArrival, lastEnd := jobs[len(jobs)-1].arrives, time.Duration(0)
	for i, j := range jobs {
		start := j.arrives + waits[i]
		lastEnd = max(lastEnd, start+j.takes)
		r.used += float64(j.size) * (min(start+j.takes, lastArrival) - min(start, lastArrival)).Hours()
		r.usedInAll += float64(j.size) * j.takes.Hours()
		if j.size == largestJob {
			r.largest = append(r.largest, waits[i])
		} else {
			r.others = append(r.others, waits[i])
		}
	}
	r.offered += mixNodes * batchNodeSize * lastArrival.Hours()
	r.offeredInAll += mixNodes * batchNodeSize * lastEnd.Hours()
}

func meanHours(waits []time.Duration) (mean float64) {
	for _, wait := range waits {
		mean += wait.Hours() / float64(len(waits))
	}
	return mean
}

func TestGatheringAgainstOtherOrders(t *testing.T) {
	if !*measuring {
		t.Skip("a measurement; run make bench")
	}
	table := "| Order | Largest jobs: mean wait | longest | Other jobs: mean wait | Utilisation while jobs arrive | until all have ended |\n|---|---|---|---|---|---|\n"
	for _, order := range []mixOrder{
		{"no job gathers", false, math.MaxInt},
		{"strict first-in-first-out", true, math.MaxInt},
		{"every job gathers", false, 1},
		{"jobs of several nodes gather", false, 2 * batchNodeSize},
	} {
		var r mixResult
		for seed := range *mixSeeds {
			t.Run(fmt.Sprint(order.name, ", seed ", seed), func(t *testing.T) {
				jobs := newMix(seed)
				r.add(jobs, order.play(t, jobs))
			})
		}
		if len(r.largest) > 0 {
			table += fmt.Sprintf("| %s | %.1f h | %.1f h | %.1f h | %.1f%% | %.1f%% |\n", order.name,
				meanHours(r.largest), slices.Max(r.largest).Hours(), meanHours(r.others), 100*r.used/r.offered, 100*r.usedInAll/r.offeredInAll)
		}
	}
	t.Log("\n" + table)
}
