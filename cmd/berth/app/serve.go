package app

import (
	"context"
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/berth/berth/handlers"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/reservation"
)

// serve reads everything that can be wrong before it touches the store.
func serve(ctx context.Context, o serveOptions) error {
	log, err := newLogger(o.logLevel)
	if err != nil {
		return err
	}
	profiles, err := config.Profiles(o.profiles)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	servers, err := o.apiServers()
	if err != nil {
		return err
	}
	targets, err := readTargets(o.load)
	if err != nil {
		return fmt.Errorf("--load: %w", err)
	}
	store, err := o.store.config(log)
	if err != nil {
		return err
	}
	listener, err := o.listen.open(ctx, log)
	if err != nil {
		return err
	}
	defer listener.Close()

	ledger, err := reservation.Open(ctx, store)
	if err != nil {
		return err
	}
	defer ledger.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	e := engine.New(engine.Config{
		Ledger: ledger, Profiles: profiles, Logger: log, Metrics: registry, QueueLimit: o.queueLimit, RecordLimit: o.recordLimit,
		ProtectionCeiling: &o.protectionCeiling, Ignored: o.ignored, GatherTimeout: o.gatherTimeout, Stopping: ctx.Done(),
	})
	if err := pushTargets(ctx, e, targets, log); err != nil {
		return fmt.Errorf("--load: %w", err)
	}
	h, err := o.newHooks(e, servers, log, registry)
	if err != nil {
		return err
	}

	// The background work outlives the signal, since requests that drain depend on it.
	defer inBackground(context.WithoutCancel(ctx), append(h.work, e.Run))()
	return listener.serve(ctx, handlers.New(handlers.Config{
		Engine: e, Extender: h.extender, Webhook: h.webhook, Logger: log, Metrics: registry, Serving: ctx,
		Auth: listener.auth, LoopbackHosts: listener.loopbackHosts,
		MaxRequests: o.maxRequests, MaxRequestBytes: o.maxRequestMiB << 20, Profiling: o.profiling,
	}), log)
}

// inBackground starts work, and returns the function that ends it and waits.
func inBackground(ctx context.Context, work []func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	for _, run := range work {
		workers.Go(func() { run(ctx) })
	}
	return func() {
		cancel()
		workers.Wait()
	}
}
