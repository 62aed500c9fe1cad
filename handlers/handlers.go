// Package handlers serves berth over HTTP. It decodes a request, calls the
// engine and encodes the answer, and holds no scheduling rule of its own.
package handlers

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/berth/berth/internal/auth"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/karmada"
	"github.com/berth/berth/internal/kube"
)

const (
	// engineTimeout bounds the work on a request, from when its body has been read.
	engineTimeout = 10 * time.Second
	// slowTimeout takes its place where a request may search for victims, or compress a large report.
	slowTimeout = 80 * time.Second
)

// Config is what the handlers are made of. Only Engine is required.
type Config struct {
	Engine *engine.Engine
	// Extender defaults to one without a cluster, which cannot bind.
	Extender *kube.Extender
	// Webhook defaults to one without a control plane, which works on the pushed targets.
	Webhook *karmada.Webhook
	Logger  *zap.Logger
	// Metrics is served at /metrics, and gains the HTTP metrics.
	Metrics *prometheus.Registry
	// Serving ends when the server begins to drain. Long polls then answer at once.
	Serving context.Context
	// Auth is nil where every caller is trusted.
	Auth *auth.Authenticator
	// LoopbackHosts refuses requests for any other Host.
	LoopbackHosts bool
	// MaxRequests and MaxRequestBytes bound what is under way, for the API, the extender, the webhooks and long polls each.
	MaxRequests     int
	MaxRequestBytes int64
	// Profiling serves /debug/pprof to administrators.
	Profiling bool
}

type server struct {
	engine   *engine.Engine
	extender *kube.Extender
	webhook  *karmada.Webhook
	log      *zap.Logger
	metrics  *metrics
	serving  context.Context
	guard    guard
	limiters limiters

	lastFilter argsCache
}

// An endpoint answers a request. An error becomes a problem.
type endpoint func(r *http.Request) (answer, error)

type route struct {
	method, pattern string
	needs           auth.Role
	// limiter is nil for the probes, which must answer under any load.
	limiter *limiter
	// query names the query parameters that the route knows.
	query []string
	serve endpoint
}

// routes is the whole API. A test keeps it equal to openapi.yaml.
func (s *server) routes() []route {
	general, polls, extender, admission := s.limiters.general, s.limiters.polls, s.limiters.extender, s.limiters.admission
	return []route{
		{http.MethodGet, "/", auth.Anyone, s.limiters.public, nil, s.page},
		{http.MethodGet, "/healthz", auth.Anyone, nil, nil, s.health},
		{http.MethodGet, "/readyz", auth.Anyone, nil, nil, s.ready},
		{http.MethodGet, "/metrics", auth.Read, nil, nil, s.metrics.expose},
		{http.MethodGet, "/openapi.yaml", auth.Anyone, s.limiters.public, nil, s.spec},

		{http.MethodGet, "/v1/targets", auth.Read, general, []string{"limit", "continue"}, s.listTargets},
		{http.MethodGet, "/v1/targets/{name}", auth.Read, general, nil, s.getTarget},
		{http.MethodPut, "/v1/targets/{name}", auth.Admin, general, nil, s.putTarget},
		{http.MethodDelete, "/v1/targets/{name}", auth.Admin, general, nil, s.deleteTarget},

		{http.MethodPost, "/v1/filter", auth.Read, general, nil, operation(engineTimeout, s.filter)},
		{http.MethodPost, "/v1/score", auth.Read, general, nil, operation(engineTimeout, s.score)},
		{http.MethodPost, "/v1/explain", auth.Read, general, nil, operation(slowTimeout, s.explain)},
		{http.MethodPost, "/v1/postfilter", auth.Schedule, general, nil, operation(slowTimeout, s.postFilter)},
		{http.MethodPost, "/v1/schedule", auth.Schedule, general, nil, operation(slowTimeout, s.schedule)},
		{http.MethodPost, "/v1/reserve", auth.Schedule, general, nil, operation(engineTimeout, s.reserve)},
		{http.MethodPost, "/v1/confirm", auth.Schedule, general, nil, operation(engineTimeout, s.confirm)},
		{http.MethodPost, "/v1/unreserve", auth.Schedule, general, nil, operation(engineTimeout, s.unreserve)},

		{http.MethodGet, "/v1/reservations", auth.Read, general, []string{"limit", "continue", "namespace", "kind", "state", "target"}, s.listReservations},
		{http.MethodGet, "/v1/reservations/{namespace}/{name}", auth.Read, general, []string{"kind", "uid"}, s.getReservation},
		{http.MethodGet, "/v1/victims", auth.Read, general, []string{"limit", "continue", "namespace", "target"}, s.listVictims},
		{http.MethodGet, "/v1/preemptions", auth.Read, general, nil, s.listPreemptions},

		{http.MethodGet, "/v1/queue", auth.Read, general, []string{"limit", "continue"}, s.listQueue},
		{http.MethodGet, "/v1/queue/{namespace}/{name}", auth.Read, polls, []string{"kind", "uid", "waitSeconds", "while"}, s.pollQueueEntry},
		{http.MethodDelete, "/v1/queue/{namespace}/{name}", auth.Schedule, general, []string{"kind", "uid"}, s.withdraw},

		{http.MethodGet, "/v1/backup", auth.Admin, general, nil, s.backup},

		{http.MethodPost, "/extender/filter", auth.Schedule, extender, nil, s.extenderFilter},
		{http.MethodPost, "/extender/prioritize", auth.Schedule, extender, []string{"devicesOnly"}, s.extenderPrioritize},
		{http.MethodPost, "/extender/preempt", auth.Schedule, extender, nil, s.extenderPreempt},
		{http.MethodPost, "/extender/bind", auth.Schedule, extender, nil, s.extenderBind},

		{http.MethodPost, "/admission/place", auth.Schedule, admission, nil, review(s.webhook.Place)},
		{http.MethodPost, "/admission/reserve", auth.Schedule, admission, nil, review(s.webhook.Reserve)},
	}
}

// New returns the handler of every route.
func New(config Config) http.Handler {
	s := &server{
		engine:   config.Engine,
		extender: cmp.Or(config.Extender, kube.NewExtender(config.Engine, nil)),
		webhook:  cmp.Or(config.Webhook, karmada.NewWebhook(config.Engine, nil, false)),
		log:      cmp.Or(config.Logger, zap.NewNop()),
		metrics:  newMetrics(cmp.Or(config.Metrics, prometheus.NewRegistry())),
		serving:  cmp.Or(config.Serving, context.Background()),
		guard:    guard{config.Auth, config.LoopbackHosts, http.NewCrossOriginProtection()},
		limiters: newLimiters(cmp.Or(config.MaxRequests, defaultMaxRequests), cmp.Or(config.MaxRequestBytes, defaultMaxRequestBytes)),
	}
	router := chi.NewRouter()
	for _, rt := range s.routes() {
		router.Method(rt.method, rt.pattern, s.handler(rt))
	}
	if config.Profiling {
		router.Mount("/debug", s.forAdmins(middleware.Profiler()))
	}
	unmatched := func(w http.ResponseWriter, r *http.Request) {
		allowed := strings.Join(s.methodsFor(router, r), ", ")
		refusal := &statusError{http.StatusNotFound, "no such route; /openapi.yaml lists them"}
		if allowed != "" {
			w.Header().Set("Allow", allowed)
			refusal = &statusError{http.StatusMethodNotAllowed, "this route takes " + allowed}
		}
		// The labels are fixed, since a caller can make up any number of paths and methods.
		s.handler(route{"other", "unmatched", auth.Anyone, nil, nil, func(*http.Request) (answer, error) { return answer{}, refusal }})(w, r)
	}
	router.NotFound(unmatched)
	router.MethodNotAllowed(unmatched)
	return router
}

// methodsFor returns the methods that the request's path can be called with.
func (s *server) methodsFor(router *chi.Mux, r *http.Request) []string {
	var methods []string
	for _, rt := range s.routes() {
		if !slices.Contains(methods, rt.method) && router.Match(chi.NewRouteContext(), rt.method, cmp.Or(r.URL.RawPath, r.URL.Path)) {
			methods = append(methods, rt.method)
		}
	}
	return methods
}

func (s *server) handler(rt route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		var a answer
		r, err := s.guard.authorize(r, rt.needs)
		if err == nil {
			var release func()
			release, err = rt.limiter.acquire(r)
			defer release() // only once the answer is sent, since that takes memory too
		}
		if err == nil {
			a, err = rt.call(r)
		}
		if err != nil {
			a = s.problem(rt, err)
		}
		s.metrics.observe(rt, a.status, time.Since(started))
		a.write(w)
	}
}

func (s *server) forAdmins(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := s.guard.authorize(r, auth.Admin); err != nil {
			s.problem(route{}, err).write(w)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// call runs the endpoint. Endpoints write nothing themselves, so a panic still gets a whole answer.
func (rt route) call(r *http.Request) (a answer, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	// Probes, scrapers and kube-scheduler may add parameters of their own.
	if strings.HasPrefix(rt.pattern, "/v1/") {
		if err := checkQuery(r, rt.query); err != nil {
			return answer{}, err
		}
	}
	return rt.serve(r)
}

// engineContext bounds a call to the engine.
func engineContext(r *http.Request) (context.Context, context.CancelFunc) {
	return context.WithTimeout(r.Context(), engineTimeout)
}

// operation makes an endpoint of a function from a request body to an answer.
func operation[Request, Result any](timeout time.Duration, run func(context.Context, *Request) (Result, error)) endpoint {
	return func(r *http.Request) (answer, error) {
		request, err := decodeBody[Request](r, maxBody)
		if err != nil {
			return answer{}, err
		}
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		result, err := run(ctx, request)
		if err != nil {
			return answer{}, err
		}
		return jsonAnswer(http.StatusOK, result)
	}
}
