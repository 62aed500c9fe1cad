package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Exchange is one request at a [Proxy], and what a hook can do with it.
type Exchange struct {
	// Request's context ends when the client gives up. Its body is in Body.
	Request *http.Request
	Body    []byte

	proxy    *Proxy
	writer   http.ResponseWriter
	cancel   context.CancelFunc
	gate     atomic.Pointer[chan struct{}]
	answered bool
	dropped  bool
}

// IsBind reports whether the request binds a pod.
func (e *Exchange) IsBind() bool {
	return e.Request.Method == http.MethodPost && strings.HasSuffix(e.Request.URL.Path, "/binding")
}

// IsWatch reports whether the request is a watch.
func (e *Exchange) IsWatch() bool { return e.Request.URL.Query().Get("watch") == "true" }

// Reads reports whether the request lists or watches a resource, such as "pods".
func (e *Exchange) Reads(resource string) bool {
	return e.Request.Method == http.MethodGet && strings.HasSuffix(e.Request.URL.Path, "/"+resource)
}

// Hold waits until release is closed, even if the client gives up. If the test
// ends first, the request is dropped and the hook does not resume.
func (e *Exchange) Hold(release <-chan struct{}) {
	select {
	case <-release:
	case <-e.proxy.closing:
		panic(http.ErrAbortHandler)
	}
}

// Forward passes the request on and its answer back. A write reaches the API
// server even if its client has given up, as one delayed in a network would.
func (e *Exchange) Forward() {
	e.answered = true
	e.send(gatedWriter{e.writer, e})
}

// Deliver passes on a request that is not a watch, and returns the API server's
// answer in place of sending it back. Unless the hook then calls [Exchange.Fail],
// the client's connection is broken.
func (e *Exchange) Deliver() Response {
	e.Drop()
	answer := httptest.NewRecorder()
	e.send(answer)
	return Response{Status: answer.Code, Header: answer.Header(), Body: answer.Body.Bytes()}
}

// Drop breaks the client's connection when the hook returns, and passes nothing on.
func (e *Exchange) Drop() { e.answered, e.dropped = true, true }

// Fail answers with a Kubernetes Status, and passes nothing on.
func (e *Exchange) Fail(code int32, reason metav1.StatusReason) {
	e.answered, e.dropped = true, false
	e.writer.Header().Set("Content-Type", "application/json")
	e.writer.WriteHeader(int(code))
	_ = json.NewEncoder(e.writer).Encode(metav1.Status{ // The client may have gone.
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure,
		Code:     code,
		Reason:   reason,
		Message:  "injected by the test proxy",
	})
}

// Throttle answers as API priority and fairness does, with 429 in plain text and a Retry-After, and passes nothing on.
func (e *Exchange) Throttle(retryAfterSeconds int) {
	e.answered, e.dropped = true, false
	e.writer.Header().Set("Retry-After", strconv.Itoa(retryAfterSeconds))
	http.Error(e.writer, "Too many requests, please try again later.", http.StatusTooManyRequests)
}

func (e *Exchange) send(w http.ResponseWriter) {
	ctx := e.Request.Context()
	if e.Request.Method != http.MethodGet {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), Patience)
		defer cancel()
	}
	r := e.Request.WithContext(ctx)
	r.Body = io.NopCloser(bytes.NewReader(e.Body))
	e.proxy.forward.ServeHTTP(w, r)
}

// gatedWriter passes nothing while its exchange is stalled, or once it is cut.
type gatedWriter struct {
	http.ResponseWriter
	exchange *Exchange
}

func (w gatedWriter) Write(p []byte) (int, error) {
	ctx := w.exchange.Request.Context()
	if gate := w.exchange.gate.Load(); gate != nil {
		select {
		case <-*gate:
		case <-ctx.Done():
		}
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(p)
}

// Unwrap lets the reverse proxy flush.
func (w gatedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
