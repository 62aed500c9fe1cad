package handlers

import (
	"io"
	"net/http"
	"sync/atomic"
)

// The defaults of each limiter's limits.
const (
	defaultMaxRequests     = 1024
	defaultMaxRequestBytes = 256 << 20
)

// A limiter bounds how many requests are under way, and the bytes of their bodies.
// Each group of routes has its own, so that a flood of one does not shut out the others.
type limiter struct {
	maxRequests, maxBytes int64
	// refusalStatus is the HTTP status of a request over either limit.
	refusalStatus   int
	requests, bytes atomic.Int64
}

type limiters struct {
	general, polls *limiter
	// extender is apart so that API clients cannot stall kube-scheduler.
	extender *limiter
	// admission never answers 429, which stalls karmada-scheduler's only worker.
	admission *limiter
	// public has the routes that need no credentials, so that unknown callers cannot use up the other limits.
	public *limiter
}

func newLimiters(requests int, bytes int64) limiters {
	refusingWith := func(status int) *limiter {
		return &limiter{maxRequests: int64(requests), maxBytes: bytes, refusalStatus: status}
	}
	return limiters{
		general: refusingWith(http.StatusTooManyRequests), public: refusingWith(http.StatusTooManyRequests), polls: refusingWith(http.StatusTooManyRequests),
		extender: refusingWith(http.StatusTooManyRequests), admission: refusingWith(http.StatusServiceUnavailable),
	}
}

// acquire counts a request until release is called. A nil limiter has no limit. Bytes count
// as they arrive, so a slow client holds no more than it has sent.
func (l *limiter) acquire(r *http.Request) (release func(), err error) {
	if l == nil {
		return func() {}, nil
	}
	underWay := l.requests.Add(1)
	if underWay > l.maxRequests {
		l.requests.Add(-1) // at once, or refusals would crowd out the requests that fit
		return func() {}, &statusError{l.refusalStatus, "too many requests are under way; try again"}
	}
	body := &meteredBody{ReadCloser: r.Body, limiter: l}
	r.Body = body
	return func() {
		l.bytes.Add(-body.read)
		l.requests.Add(-1)
	}, nil
}

type meteredBody struct {
	io.ReadCloser
	limiter *limiter
	read    int64
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	// Refused bytes never count, or a request that is turned away could bring down one that fits.
	for n > 0 {
		total := b.limiter.bytes.Load()
		// A request that is alone is bounded by its route's limit only, or it could never pass.
		if total+int64(n) > b.limiter.maxBytes && total > b.read {
			return 0, &statusError{b.limiter.refusalStatus, "the requests under way are too large together; try again"}
		}
		counted := b.limiter.bytes.CompareAndSwap(total, total+int64(n))
		if counted {
			b.read += int64(n)
			break
		}
	}
	return n, err
}
