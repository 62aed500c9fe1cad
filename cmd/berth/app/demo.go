package app

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/handlers"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/openapi"
	"github.com/berth/berth/reservation"
)

const demoTimeout = 30 * time.Second

func newDemoCommand() *cobra.Command {
	var exit bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Play a burst and a preemption on a throwaway server",
		Long: "Start a server on a loopback port and a temporary directory, play a burst and a preemption through its API, " +
			"and leave its page up until interrupted. No cluster is touched.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := demo(cmd.Context(), cmd.OutOrStdout(), exit)
			if cmd.Context().Err() != nil {
				return nil //nolint:nilerr // An interrupt is how a demo ends, at any step.
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&exit, "exit", false, "end once the demo has played")
	return cmd
}

func demo(ctx context.Context, out io.Writer, exit bool) (err error) {
	// Without this, a reader such as head that leaves early would end the process before it cleans up.
	signal.Ignore(syscall.SIGPIPE)
	dir, err := os.MkdirTemp("", "berth-demo-")
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, os.RemoveAll(dir)) }()
	log, err := newLogger("error")
	if err != nil {
		return err
	}
	listen := listenOptions{address: "127.0.0.1:0", readTimeout: demoTimeout}
	l, err := listen.open(ctx, log)
	if err != nil {
		return err
	}
	defer l.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return serveDemo(ctx, l, dir, log) })
	parts.Go(func() error {
		url := "http://" + l.Addr().String()
		roundTripper := &http.Transport{DisableKeepAlives: true}
		err := playDemo(ctx, out, openapi.NewClient(url, &http.Client{Transport: roundTripper, Timeout: demoTimeout}))
		if err == nil && !exit {
			_, err = fmt.Fprintf(out, "\nThe page is at %[1]s/\nIn another terminal, try: berth get reservations -A -s %[1]s\nCtrl-C ends the demo and removes its data.\n", url)
		} else if err == nil {
			stop()
		}
		return err
	})
	return parts.Wait()
}

// serveDemo is berth serve with its defaults, on a listener whose address the caller knows.
func serveDemo(ctx context.Context, l *listener, dir string, log *zap.Logger) error {
	profiles, err := config.Profiles(config.Options{})
	if err != nil {
		return err
	}
	ledger, err := reservation.Open(ctx, reservation.Config{DataDir: dir, Logger: log})
	if err != nil {
		return err
	}
	defer ledger.Close()
	registry := prometheus.NewRegistry()
	e := engine.New(engine.Config{Ledger: ledger, Profiles: profiles, Logger: log, Metrics: registry, Stopping: ctx.Done()})
	h, err := (&serveOptions{source: sourceAPI}).newHooks(e, apiServers{}, log, registry)
	if err != nil {
		return err
	}
	defer inBackground(context.WithoutCancel(ctx), append(h.work, e.Run))()
	return l.serve(ctx, handlers.New(handlers.Config{
		Engine: e, Extender: h.extender, Webhook: h.webhook, Logger: log, Metrics: registry, Serving: ctx, LoopbackHosts: true,
	}), log)
}
