package differential_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/berth/berth/test/internal/harness"
)

// sideBySide is how many seeds run at once. A pod that leaves one scenario makes the schedulers
// try the pods of the others again, so a missing wake shows most surely in a seed that runs alone.
const sideBySide = 6

func TestDifferential(t *testing.T) {
	harness.Long(t)
	c := startCluster(t)
	t.Run("main", func(t *testing.T) {
		c.startBerth(t, harness.StartBerth)
		t.Run("seeds", c.runSeeds)
		t.Run("regressions", c.runRegressions)
		t.Run("changes", c.runChanges)
	})
	t.Run("the release fails", c.runRelease)
}

// runRelease shows that the comparison can fail. A change to the generator may call for other seeds here.
func (c *cluster) runRelease(t *testing.T) {
	c.startBerth(t, harness.StartRelease)
	onePodOf := func(seed uint64, i int) *scenario {
		s := generate("release", seed)
		s.pending = s.pending[i : i+1]
		return s
	}
	c.wantVerdict(t, onePodOf(11, 1), worse, harness.Patience)
	c.wantVerdict(t, onePodOf(15, 1), notBound, 2*time.Second)
}

func (c *cluster) runSeeds(t *testing.T) {
	queue, total := make(chan uint64), &tally{counts: map[string]int{}}
	var workers sync.WaitGroup
	for range sideBySide {
		workers.Go(func() {
			for seed := range queue {
				t.Run(fmt.Sprint(seed), func(t *testing.T) {
					s := generate("seed", seed)
					for _, result := range c.compare(t, s, *patience) {
						total.add(result)
						if !result.keepsPromise() {
							t.Errorf("%v\n%v\nTo repeat: make differential SEED=%d SEEDS=1", result, s, seed)
						}
					}
				})
			}
		})
	}
	for seed := range *seeds {
		queue <- *firstSeed + seed
	}
	close(queue)
	workers.Wait()
	t.Log(total)
}

// comparison is what became of one pending pod.
type comparison struct {
	pod          *pod
	stock, berth outcome
	// verdict is empty if the stock scheduler did not bind the pod, and exception is the kind that excused berth.
	verdict   verdict
	exception string
}

func (c comparison) keepsPromise() bool { return c.stock.node == nil || c.verdict.keepsPromise() }

func (c comparison) String() string {
	return fmt.Sprintf("%s\n%v\n  stock: %v\n  berth: %v", c.verdict, c.pod, c.stock, c.berth)
}

// compare tries each of a scenario's pending pods on both schedulers.
func (c *cluster) compare(t *testing.T, s *scenario, patience time.Duration) (results []comparison) {
	t.Helper()
	stage := c.setUp(t, s)
	defer stage.tearDown(t)
	for _, p := range s.pending {
		result := comparison{pod: p, stock: stage.tryStock(t, p)}
		if result.stock.node != nil {
			result.berth = stage.tryBerth(t, p, result.stock, patience)
			result.verdict, result.exception = s.judge(p, result.stock, result.berth)
		}
		results = append(results, result)
	}
	return results
}

// wantVerdict compares the schedulers on a scenario that has one pending pod.
func (c *cluster) wantVerdict(t *testing.T, s *scenario, want verdict, patience time.Duration) {
	t.Helper()
	if result := c.compare(t, s, patience)[0]; result.verdict != want {
		t.Errorf("want %q, got: %v\n%v", want, result, s)
	}
}
