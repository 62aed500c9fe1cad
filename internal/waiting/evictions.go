package waiting

import (
	"context"
	"time"

	"github.com/berth/berth/fleet"
)

// The rest between two tries at the same victims. The first gives the watch time to show what the last try did.
const (
	firstEvictionRest = 500 * time.Millisecond
	maxEvictionRest   = 2 * time.Second
)

// Evictor is a source's part in carrying out nominations.
type Evictor interface {
	// Progress says how far a nomination has come, from the snapshot and the watch alone.
	Progress(snapshot *fleet.Snapshot, nomination *fleet.Reservation, now time.Time) Progress
	// Announce tells the victims and the preemptor why. A failure holds nothing up.
	Announce(ctx context.Context, nomination *fleet.Reservation)
}

// Progress is how far a nomination has come. The zero value means that there is nothing to do yet.
type Progress struct {
	// Begun says that a victim has left or is leaving, or that none has to.
	Begun bool
	// Abandon is why the nomination must end, or empty.
	Abandon string
	// Evict removes the victims that are due. It is nil if none are.
	Evict func(context.Context) (begun bool, err error)
	// RetryAt is when time alone makes victims due, or zero.
	RetryAt time.Time
}

// Evictions carries out the nominations. All that is set aside for do is read from the ledger and
// the watch, so another replica, or the next start, can take over at any point.
type Evictions struct {
	Evictor Evictor
	// End withdraws a nomination.
	End func(ctx context.Context, nomination *fleet.Reservation, cause string) error

	// known only saves repeated calls.
	known map[nominationKey]*eviction
}

// nominationKey stays the same when a nomination is renewed, and changes when it is made anew.
type nominationKey struct {
	nominee   fleet.ID
	createdAt int64
}

type eviction struct {
	nomination *fleet.Reservation
	announced  bool
	tries      int
	restUntil  time.Time
	// next is when it needs another look even if nothing changes, or zero.
	next time.Time
}

// Pass takes each nomination a step further. It returns when it next has work even if nothing changes, or zero.
func (e *Evictions) Pass(ctx context.Context, snapshot *fleet.Snapshot, now time.Time) (next time.Time, err error) {
	var all []*eviction
	known := map[nominationKey]*eviction{}
	for r := range snapshot.Nominations() {
		key := nominationKey{r.Workload.ID, r.CreatedAt.UnixNano()}
		current := e.known[key]
		if current == nil {
			current = &eviction{}
		}
		current.nomination, known[key] = r, current
		all = append(all, current)
	}
	e.known = known
	err = InParallel(all, func(current *eviction) error { return e.advance(ctx, snapshot, current, now) })
	for _, current := range all {
		next = Earliest(next, current.next)
	}
	return next, err
}

func (e *Evictions) advance(ctx context.Context, snapshot *fleet.Snapshot, current *eviction, now time.Time) (err error) {
	progress := e.Evictor.Progress(snapshot, current.nomination, now)
	begun := progress.Begun
	current.next = progress.RetryAt
	switch {
	case progress.Abandon != "":
		err = e.End(ctx, current.nomination, progress.Abandon)
	case progress.Evict == nil:
	case now.Before(current.restUntil):
		current.next = current.restUntil
	default:
		current.restUntil = now.Add(Backoff(firstEvictionRest, current.tries, maxEvictionRest))
		current.next = current.restUntil
		current.tries++
		begun, err = progress.Evict(ctx)
	}
	// Events come last, so that they neither delay an eviction nor tell of one that was refused.
	if begun && !current.announced {
		current.announced = true
		e.Evictor.Announce(ctx, current.nomination)
	}
	return err
}
