package reservation

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"
)

const (
	// A replica that lost is sure to have work, and is waited for at least minYield. None is waited for beyond maxYield.
	minYield = 25 * time.Millisecond
	maxYield = 250 * time.Millisecond
	// maxSlowYield replaces maxYield for a loser that says that its batch is slow to decide.
	maxSlowYield = 3 * time.Second
	// maxTurnsWaited bounds a whole wait, however the order changes.
	maxTurnsWaited = 4
)

const (
	// busyMark follows a replica's id in the version key, if it expects to write again soon.
	busyMark = "+"
	// slowMark follows a replica's id in the turn key, with the time that it asks for, as in "ID 800ms".
	slowMark = " "
)

// turnOrder is the order in which busy replicas write.
//
// Only one of the transactions that are decided on the same version can be stored. If
// replicas raced for it, all but one would decide in vain, and the last winner would
// win again, since it need not wait for the watch. So they take turns. A transaction that
// wins writes its replica's id to the version key, and one that loses writes it to the
// turn key. Every replica watches both, and works out the same order: losers first, then
// the busy replica that wrote least recently.
//
// For example, a and b are busy, and a wins at revision 10 while b loses at 11. Now a
// holds its next batch back until it sees b's write, b then waits for a's, and they
// alternate with no more conflicts. If b has died, a waits once, for three times as long
// as its own last commit took, and then forgets b.
//
// A loser whose batch took long to decide asks for twice that time. Otherwise a large report
// that takes 400 ms would lose for ever to a replica that writes every 100 ms.
//
// The order is only advice. It is the version key that keeps writes safe.
type turnOrder struct {
	self string
	// changed tells the committer that the order has changed.
	changed chan struct{}

	mu sync.Mutex
	// attempts has the replicas that are expected to write, by id.
	attempts map[string]attempt
	// turnBegan is when the turn began of whoever is ahead of this replica.
	turnBegan time.Time
}

// attempt is a replica's last transaction. A replica that is not in the order has the
// zero attempt, and so waits only for losers.
type attempt struct {
	revision int64
	lost     bool
	// needs is the time that a loser has asked for, if any.
	needs time.Duration
}

func (a attempt) before(other attempt) bool {
	if a.lost != other.lost {
		return a.lost
	}
	return a.revision < other.revision
}

func newTurnOrder(self string) *turnOrder {
	return &turnOrder{self: self, changed: make(chan struct{}, 1), attempts: map[string]attempt{}}
}

// versionValue is what this replica writes to the version key. It is busy when its requests come faster than it commits.
func (o *turnOrder) versionValue(b *batch) string {
	if len(b.requests) > 1 {
		return o.self + busyMark
	}
	return o.self
}

// turnValue is what this replica writes to the turn key, if a batch loses.
func (o *turnOrder) turnValue(b *batch) string {
	if needs := 2 * b.decidedIn; needs > minYield {
		return o.self + slowMark + needs.Round(time.Millisecond).String()
	}
	return o.self
}

// record notes a transaction, from the value that it left in the version key or the turn key.
func (o *turnOrder) record(value string, latest attempt, now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if now.Sub(o.turnBegan) > requestTimeout {
		clear(o.attempts) // or a replica that never writes would remember dead ones for ever
	}
	value, asked, _ := strings.Cut(value, slowMark)
	if needs, err := time.ParseDuration(asked); err == nil {
		latest.needs = min(needs, maxSlowYield)
	}
	id, busy := strings.CutSuffix(value, busyMark)
	previous, listed := o.attempts[id]
	newLoser := latest.lost && (!previous.lost || latest.needs > 0)
	wonFromAhead := !latest.lost && listed && previous.before(o.attempts[o.self])
	// Writes from behind start no turn, or they could keep this replica waiting for one that has gone.
	if id == o.self || newLoser || wonFromAhead {
		o.turnBegan = now
	}
	if !latest.lost {
		// Those that it overtook had nothing to write after all.
		maps.DeleteFunc(o.attempts, func(_ string, other attempt) bool { return !other.lost && other.before(previous) })
	}
	if latest.lost || busy {
		o.attempts[id] = latest
	} else {
		delete(o.attempts, id)
	}
	select {
	case o.changed <- struct{}{}:
	default:
	}
}

// nextWait returns how long this replica should still wait, unless the order changes.
// Those ahead of it each have a turn's time. Once that is up, it drops them from the order.
func (o *turnOrder) nextWait(turn time.Duration, now time.Time) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	own, allowed := o.attempts[o.self], time.Duration(0)
	for _, other := range o.attempts {
		switch {
		case !other.before(own):
		case other.lost:
			allowed = max(allowed, turn, minYield+other.needs)
		default:
			allowed = max(turn, allowed)
		}
	}
	if left := o.turnBegan.Add(allowed).Sub(now); allowed > 0 && left > 0 {
		return left
	}
	maps.DeleteFunc(o.attempts, func(_ string, other attempt) bool { return other.before(own) })
	return 0
}

func (o *turnOrder) longestNeed() (longest time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, other := range o.attempts {
		longest = max(longest, other.needs)
	}
	return longest
}

// awaitTurn returns when it is this replica's turn. lastCommit is how long its own last one took.
func (o *turnOrder) awaitTurn(ctx context.Context, lastCommit time.Duration) {
	// Another's takes about as long, but may start with a lost one, and the watch has to bring it.
	turn := min(3*lastCommit, maxYield)
	deadline := time.Now().Add(maxTurnsWaited * max(turn, minYield))
	for {
		wait := min(o.nextWait(turn, time.Now()), time.Until(deadline)+o.longestNeed())
		if wait <= 0 {
			return
		}
		select {
		case <-o.changed:
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
	}
}
