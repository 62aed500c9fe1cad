package searchpool

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// work runs a search of so many milliseconds, on the fake clock of a synctest bubble.
func work(ctx context.Context, pool *Pool, milliseconds int) (took time.Duration, err error) {
	search, started := pool.Join(ctx), time.Now()
	defer search.Leave()
	for range milliseconds {
		time.Sleep(time.Millisecond)
		if err := search.Checkpoint(); err != nil {
			return time.Since(started), err
		}
	}
	return time.Since(started), nil
}

func TestSearchesShareAllCoresButOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, took := New(3, nil, time.Now), make([]time.Duration, 4)
		var searches sync.WaitGroup
		for i := range took {
			searches.Go(func() { took[i], _ = work(t.Context(), pool, 1000) })
		}
		searches.Wait()
		if slices.Min(took) < 1900*time.Millisecond || slices.Max(took) > 2100*time.Millisecond {
			t.Errorf("four searches of 1 s on two cores took %v, want 2 s each", took)
		}
		if pool.Searches() != 0 {
			t.Errorf("%d searches are still counted", pool.Searches())
		}
	})
}

func TestAShortSearchDoesNotWaitForTheEndOfALongOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := New(2, nil, time.Now)
		var long sync.WaitGroup
		long.Go(func() { _, _ = work(t.Context(), pool, 40_000) })
		time.Sleep(time.Second)
		if took, err := work(t.Context(), pool, 30); err != nil || took > 60*time.Millisecond {
			t.Errorf("a search of 30 ms took %v: %v", took, err)
		}
		long.Wait()
	})
}

func TestASearchStopsWithItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		took, err := work(ctx, New(2, nil, time.Now), 40_000)
		if !errors.Is(err, context.DeadlineExceeded) || took > time.Second+timeSlice {
			t.Errorf("it ended after %v with %v", took, err)
		}
	})
}

func TestOnlyALongSearchStopsAtShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stopping := make(chan struct{})
		close(stopping)
		pool := New(2, stopping, time.Now)
		if _, err := work(t.Context(), pool, 100); err != nil {
			t.Errorf("a short search ended with %v", err)
		}
		if took, err := work(t.Context(), pool, 40_000); !errors.Is(err, ErrStopping) || took > shutdownGrace+timeSlice {
			t.Errorf("a long search ended after %v with %v", took, err)
		}
	})
}
