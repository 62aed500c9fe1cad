package handlers_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/berth/berth/handlers"
)

func TestBytesBeyondTheLimitAreToldToRetry(t *testing.T) {
	a := newAPI(t)
	a.handler = handlers.New(handlers.Config{Engine: a.engine, MaxRequestBytes: 100})
	for _, group := range []struct {
		request, body string
		refusal       int
	}{
		{"POST /v1/unreserve", `{"name": "w"}`, http.StatusTooManyRequests},
		{"POST /admission/place", `{"request": {"uid": "u"}}`, http.StatusServiceUnavailable},
	} {
		body, writer := io.Pipe()
		first := make(chan reply)
		go func() { first <- a.serve(a.request(group.request, body)) }()
		// The empty write returns once the bytes before it are counted.
		for _, part := range []string{strings.Repeat(" ", 200) + group.body, ""} {
			_, err := io.WriteString(writer, part)
			must(t, err)
		}
		refused := a.call(group.request, group.body)
		refused.problem(group.refusal, "too large together")
		same(t, refused.Header().Get("Retry-After"), "1")

		must(t, writer.Close())
		(<-first).is(http.StatusOK) // it was alone when it went over the limit
		a.serve(a.request(group.request, strings.NewReader(group.body))).is(http.StatusOK)
	}
}
