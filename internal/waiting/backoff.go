package waiting

import "time"

const (
	firstDelay = 125 * time.Millisecond
	// maxRetryDelay bounds how long room can stand unused because a waiter is backing off.
	maxRetryDelay = 32 * time.Second
)

// Backoff returns first, doubled once for each earlier setback, and at most limit.
func Backoff(first time.Duration, setbacks int, limit time.Duration) time.Duration {
	const maxDoublings = 16
	return min(limit, first<<min(setbacks, maxDoublings))
}

// Earliest returns the earlier of two times, where the zero time means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
