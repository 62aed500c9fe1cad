package differential_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// tally counts comparisons, to show how much a run has covered.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(c comparison) {
	t.mu.Lock()
	defer t.mu.Unlock()
	bound := c.berth.node != nil
	for what, applies := range map[string]bool{
		"pods":                                     true,
		"pods bound by both":                       bound,
		"pods bound by the stock scheduler":        c.stock.node != nil,
		"preemptions by the stock scheduler":       len(c.stock.victims) > 0,
		"preemptions with berth":                   len(c.berth.victims) > 0,
		"verdict: " + string(c.verdict):            c.verdict != "",
		"exception, not bound: " + c.exception:     c.verdict == excused && !bound,
		"exception, worse victims: " + c.exception: c.verdict == excused && bound,
	} {
		if applies {
			t.counts[what]++
		}
	}
}

func (t *tally) String() string {
	var text strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&text, "\n%6d  %s", t.counts[what], what)
	}
	return text.String()
}
