// Package differential_test checks that berth never does worse than kube-scheduler alone.
//
// A seed gives a small cluster and a few pending pods. Each pod is given to a stock scheduler,
// and then, from the same starting state, to one that has berth as its extender. What the first
// binds, the second must bind, with victims that are no worse. It is excused only by something
// that a user asked for, and only if an Event on the pod names it.
package differential_test

import (
	"flag"
	"os"
	"testing"

	"github.com/berth/berth/test/internal/harness"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed, which picks the nodes, the budgets and the pods")
	seeds     = flag.Uint64("seeds", 8, "how many seeds to run")
	patience  = flag.Duration("patience", harness.Patience, "how long berth has to bind a pod or say why not")
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
