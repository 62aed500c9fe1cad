// Package waiting decides when things that wait are tried again: queued workloads,
// pods that berth rejected, bindings that could not be placed, and nominations whose
// victims have yet to be evicted.
//
// It knows nothing of the store or of any API server. The engine and the sources say
// who waits, and give it functions that try, wake and evict. It owns the order, the
// back-off and the timing, and reads the time only from the clock that it is given.
package waiting

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
)

// State is where a waiter stands.
//
//	Ready      → Trying      a pass reaches it
//	Ready      → Blocked     the bound shows that a try would be hopeless
//	Trying     → Blocked, Nominated or Woken, as its result says
//	Trying     → BackingOff  the try failed
//	Blocked    → Ready       a target that could help has loosened, or its RetryAt has come
//	Nominated  → Ready       the same, or its nomination has ended
//	Woken      → BackingOff  its scheduler has not answered in time, or the wake could not be sent
//	BackingOff → Ready       its time has come
//
// A waiter in any state leaves the list when its source no longer names it.
type State int

// The states.
const (
	// Ready is to be tried in the next pass.
	Ready State = iota
	// Trying has a try under way. There is never more than one.
	Trying
	// Blocked has no room, and no victims that would make some.
	Blocked
	// Nominated waits for its victims to leave.
	Nominated
	// Woken has been sent back to its scheduler, and room is set aside for it meanwhile.
	Woken
	// BackingOff waits for time alone.
	BackingOff
)

func (s State) String() string {
	return [...]string{"Ready", "Trying", "Blocked", "Nominated", "Woken", "BackingOff"}[s]
}

// Waiter is a workload that waits for room. It is immutable: when what it asks for
// changes, or its scheduler has tried it again, its source makes a new one.
type Waiter struct {
	Workload *fleet.Workload
	// Advance says that it asks for the slots of an advance reservation.
	Advance bool
	// Preempts says that it may take room from workloads of a lower priority.
	Preempts bool
	// Since is when it began to wait.
	Since time.Time
	// NotBefore delays its first try.
	NotBefore time.Time
	// Targets are the names of those that it may use, sorted. Nil means all.
	Targets []string
	// WakeTimeout is how long its scheduler has to act on a wake.
	WakeTimeout time.Duration

	// Gathers is what room is to be kept for as it comes free. It is nil for a waiter that only takes what is there.
	Gathers []Part

	// Allows reports whether its rules, such as selectors and tolerations, accept any of the targets.
	Allows func(*fleet.Snapshot, []*fleet.Target) bool
	// CannotFitOn reports whether some targets are sure to have neither room nor victims for even one replica, and when
	// a minimum runtime there ends, if one is in the way. It may be nil, and every try then covers all targets.
	CannotFitOn func(context.Context, *fleet.Snapshot, []*fleet.Target) (cannotFit bool, protectedUntil time.Time)
	// Paused reports whether it must not be tried yet, whatever room there is. It may be nil.
	Paused func(*fleet.Snapshot) bool
	// Try looks for room or victims, and stores what it finds.
	Try func(context.Context, Attempt) (Result, error)
}

// Part is what a waiter asks for, or one size of a gang's pods.
type Part struct {
	Workload *fleet.Workload
	Advance  bool
	// Targets narrows the candidates. Nil means all.
	Targets []string
	Profile string
	// Lasts is how long its slots would last, or zero. ExpiresAt takes its place where that does not depend on their start.
	Lasts     time.Duration
	ExpiresAt time.Time
}

// compare is the one order of all that waits: highest priority first, then oldest.
func (w *Waiter) compare(o *Waiter) int {
	if c := cmp.Or(cmp.Compare(o.Workload.Priority, w.Workload.Priority), w.Since.Compare(o.Since)); c != 0 {
		return c
	}
	return w.Workload.Compare(o.Workload.ID)
}

// MayUseAny reports whether its Targets have one of some names, where nil means all.
func (w *Waiter) MayUseAny(targets []string) bool {
	return targets == nil || slices.ContainsFunc(targets, w.mayUse)
}

func (w *Waiter) mayUse(target string) bool {
	_, listed := slices.BinarySearch(w.Targets, target)
	return listed || w.Targets == nil
}

// Attempt is what a try starts from.
type Attempt struct {
	// Snapshot is the fleet, less the room that is set aside for the woken waiters ahead of this one.
	Snapshot *fleet.Snapshot
	Now      time.Time
	// Refusals counts how often in a row it was woken and its scheduler sent it back.
	Refusals int
	// Unanswered says that it was woken, and nothing has been heard from its scheduler since.
	Unanswered bool
}

// Result is how a try ended.
type Result struct {
	// State is Blocked, Nominated or Woken.
	State State
	// Proved says of Blocked that no target has room or victims. It is not set after a veto, or a search that reached its limit.
	Proved bool
	// RetryAt is when time alone may change Blocked or Nominated, or zero.
	RetryAt time.Time
	// Room is where a Woken waiter is expected to go.
	Room []fleet.Assignment
	// Wake sends a Woken waiter back to its scheduler.
	Wake func(context.Context) error
}

// ErrStale means that what a try was based on has changed since. The waiter is tried
// again after a back-off, as for any error, but nothing is logged.
var ErrStale = errors.New("the fleet has changed since the plan was made")
