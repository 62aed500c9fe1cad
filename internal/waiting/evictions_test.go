package waiting

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
)

// scriptedEvictor reports one progress, and writes down what is done about it.
type scriptedEvictor struct {
	progress Progress
	done     []string
}

func (e *scriptedEvictor) Progress(*fleet.Snapshot, *fleet.Reservation, time.Time) Progress {
	return e.progress
}

func (e *scriptedEvictor) Announce(context.Context, *fleet.Reservation) {
	e.done = append(e.done, "announce")
}

func TestEvictionsRestBetweenTriesAndAreAnnouncedOnce(t *testing.T) {
	w, evictor := newWorld(), &scriptedEvictor{}
	w.edit(func(d *fleet.Draft) {
		d.Put(w.snapshot.Ask(actor{Name: "w"}.workload(), false).Nominate(nil, nil, w.now, time.Time{}))
	})
	evictions := Evictions{Evictor: evictor, End: func(_ context.Context, _ *fleet.Reservation, cause string) error {
		evictor.done = append(evictor.done, "end: "+cause)
		return nil
	}}
	evicting := func(begun bool, err error) Progress {
		return Progress{Evict: func(context.Context) (bool, error) {
			evictor.done = append(evictor.done, "evict")
			return begun, err
		}}
	}
	refused := errors.New("refused")
	for i, step := range []struct {
		after    time.Duration
		progress Progress
		done     string
		next     time.Duration
		err      error
	}{
		{0, Progress{RetryAt: w.now.Add(3 * time.Second)}, "", 3 * time.Second, nil},
		{3 * time.Second, evicting(false, refused), "evict", 500 * time.Millisecond, refused},
		{100 * time.Millisecond, evicting(true, nil), "", 400 * time.Millisecond, nil},
		{400 * time.Millisecond, evicting(true, nil), "evict announce", time.Second, nil},
		{time.Second, evicting(true, nil), "evict", 2 * time.Second, nil},
		{2 * time.Second, evicting(true, nil), "evict", 2 * time.Second, nil},
		{0, Progress{Begun: true, Abandon: "gone"}, "end: gone", 0, nil},
	} {
		w.now, evictor.progress, evictor.done = w.now.Add(step.after), step.progress, nil
		next, err := evictions.Pass(t.Context(), w.snapshot, w.now)
		if done := strings.Join(evictor.done, " "); done != step.done || max(0, next.Sub(w.now)) != step.next || !errors.Is(err, step.err) {
			t.Fatalf("step %d did %q, asked for a pass in %v, and returned %v", i+1, done, next.Sub(w.now), err)
		}
	}
}
