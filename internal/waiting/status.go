package waiting

import (
	"context"
	"time"

	"github.com/berth/berth/fleet"
)

// maxWakesWithRoom is how many wakes in a row get room set aside for them. A waiter that its
// scheduler never places would otherwise keep that room from the others again and again.
const maxWakesWithRoom = 4

// status is a waiter with its state. Only the methods in this file change the state.
type status struct {
	*Waiter
	demand *demand
	// These are copied from the workload, since a change to the fleet may read them for thousands of waiters.
	replicas        int64
	dependsOnOthers bool

	// pods is what its components ask of the nodes. It is nil until a target of several nodes is measured for it.
	pods []*podDemand

	state State
	// until is when time alone ends the state, or zero. A waiter that a change has made
	// Ready keeps it, since the bound may block it again without a try.
	until time.Time
	// promising is set where only some targets have made it Ready. If they are full again when a pass reaches it, it is not tried.
	promising []*fleet.Target
	// setAside is the room that is set aside for it. It is set only in Woken.
	setAside []fleet.Assignment
	// cancel ends its try. It is set only in Trying.
	cancel context.CancelFunc
	// outdated says that the fleet has changed in its favour since its try began.
	outdated bool
	// unproved says that its last try did not prove that it fits nowhere.
	unproved bool
	// unbounded says that the bound does not apply, because the workload has room of its own to count on.
	unbounded bool

	history
}

// history outlasts a waiter's trips through its scheduler.
type history struct {
	// wakes counts the wakes since it last had no room, and refusals those that its scheduler answered by sending it back.
	wakes, refusals int
	unanswered      bool
	// lacksRoom says that its last try left it Blocked.
	lacksRoom bool
	// failures counts the tries in a row that ended in an error, and logged says that one of them is in the log.
	failures int
	logged   bool
}

// inherit makes a waiter go on where the one that it replaces stopped.
func (s *status) inherit(earlier history, now time.Time) {
	s.history = earlier
	if earlier.unanswered {
		s.refusals++
		s.unanswered = false
	}
	if rested := now.Add(s.wakeDelay()); s.wakes > 0 && rested.After(s.NotBefore) {
		s.backOff(rested)
	}
}

func (s *status) wakeDelay() time.Duration { return Backoff(firstDelay, s.wakes, maxRetryDelay) }

func (s *status) enter(state State, until time.Time) {
	s.state, s.until = state, until
	s.promising, s.setAside, s.cancel, s.outdated = nil, nil, nil, false
}

func (s *status) backOff(until time.Time) { s.enter(BackingOff, until) }

// reconsider follows a change that may help. promising is nil unless the change is confined to those targets.
func (s *status) reconsider(promising []*fleet.Target) {
	// Past this many, remembering the targets costs more than the try that it might save.
	const maxPromising = 64
	switch s.state {
	case Blocked, Nominated:
		s.enter(Ready, s.until)
		s.promising = promising
	case Ready:
		if s.promising == nil || promising == nil || len(s.promising)+len(promising) > maxPromising {
			s.promising = nil
		} else {
			s.promising = append(s.promising[:len(s.promising):len(s.promising)], promising...)
		}
	case Trying:
		s.outdated = true
	case Woken, BackingOff: // It will be tried afresh when its time is up.
	}
}

// timeOut ends a state whose time has come.
func (s *status) timeOut(now time.Time) {
	if s.state == Woken {
		s.backOff(now.Add(s.wakeDelay()))
	} else {
		s.enter(Ready, time.Time{})
	}
}

func (s *status) beginTry(cancel context.CancelFunc) {
	s.enter(Trying, time.Time{})
	s.cancel = cancel
}

// endTry takes in a result. The wake of a Woken one is still to be sent.
func (s *status) endTry(result Result, now time.Time) {
	if result.State == Woken {
		s.enter(Woken, now.Add(s.WakeTimeout))
		s.lacksRoom = false
		if s.wakes < maxWakesWithRoom {
			s.setAside = result.Room
		}
		return
	}
	outdated := s.outdated
	s.enter(result.State, result.RetryAt)
	// It has no room now, so the wakes so far say nothing of the room that comes next, and the back-off
	// starts over. Once it is nominated it must also be woken again, although it ignored the last wake.
	s.history = history{unanswered: s.unanswered && result.State == Blocked, lacksRoom: result.State == Blocked}
	if outdated {
		s.reconsider(nil)
	}
}

// wakeSent starts the time that the scheduler has to answer.
func (s *status) wakeSent(now time.Time) {
	s.until = now.Add(s.WakeTimeout)
	s.wakes++
	s.unanswered, s.failures, s.logged = true, 0, false
}

func (s *status) fail(now time.Time) {
	s.backOff(now.Add(Backoff(firstDelay, s.failures, maxRetryDelay)))
	s.failures++
}
