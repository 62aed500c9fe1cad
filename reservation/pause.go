package reservation

import (
	"context"
	"iter"
	"time"
)

// sleep returns once the time has passed, or ctx has ended.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// every runs a loop's body until ctx ends, with a pause before each round.
func every(ctx context.Context, pause time.Duration) iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		for {
			sleep(ctx, pause)
			if ctx.Err() != nil || !yield(struct{}{}) {
				return
			}
		}
	}
}
