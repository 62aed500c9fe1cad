package page_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth/berth/test/internal/harness"
)

// front stands before a berth, and answers the API's calls itself while it has a fault.
type front struct {
	url   string
	fault atomic.Pointer[http.HandlerFunc]
}

func startFront(t *testing.T, b *harness.Berth) *front {
	t.Helper()
	f, proxy := &front{}, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: b.Address})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault := f.fault.Load(); fault != nil && strings.HasPrefix(r.URL.Path, "/v1/") {
			(*fault)(w, r)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f *front) answerWith(fault http.HandlerFunc) { f.fault.Store(&fault) }

func (f *front) refuseWith(status int) {
	f.answerWith(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
}

func TestRecoversFromAHungServer(t *testing.T) {
	t.Parallel()
	b := harness.StartBerth(t)
	f := startFront(t, b)
	p := open(t, f.url)
	p.see("#targets", "No targets yet")
	p.enter(requestsField, "cpu=1\r")
	p.see("#explanation", "does not fit")

	// The test ends the page's timeouts itself, so that it need not wait for them.
	eval[bool](p, `window.calls = [], AbortSignal.timeout = () => (calls.push(new AbortController()), calls.at(-1).signal), true`)
	f.answerWith(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the caller has gone.
		<-r.Context().Done()
	})
	p.see("#trouble", "The server is slow to answer. What you see is from")
	p.see("#answered", "This answer is old")

	report(t, b, "east", `{"allocatable": {"cpu": 4}}`)
	f.fault.Store(nil)
	eval[bool](p, `calls.forEach((call) => call.abort()), true`)
	p.see("#targets tbody", "east")
	p.see("#explanation", "This workload fits 1 on east")
	p.reaches(`document.querySelector("#trouble").hidden && !document.querySelector(".old")`)
}

func TestRecoversAtTheSignInForm(t *testing.T) {
	t.Parallel()
	f := startFront(t, harness.StartBerth(t))
	f.refuseWith(http.StatusUnauthorized)
	p := open(t, f.url)
	p.see("#login", "needs a bearer token")
	p.enter("#token", "half-typed")

	f.refuseWith(http.StatusBadGateway)
	p.see("#trouble", "502")
	p.holds(`document.activeElement.value == "half-typed"`)
	f.fault.Store(nil)
	p.see("#targets", "No targets yet")
	p.reaches(`document.querySelector("#login").hidden && document.querySelector("#trouble").hidden`)
}
