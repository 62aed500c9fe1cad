package app

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/policy"
)

const (
	sourceAPI        = "api"
	sourceKubernetes = "kubernetes"
	sourceKarmada    = "karmada"
)

const ignoredResourcesUsage = "resources that berth does not count, as `NAME,…` or in groups such as example.com/*"

type serveOptions struct {
	listen            listenOptions
	store             storeOptions
	source            string
	kubeconfig        string
	members           []string
	alwaysPlace       bool
	protectNodes      bool
	gangTimeout       time.Duration
	gatherTimeout     time.Duration
	holdTTL           time.Duration
	load              string
	fenceAfter        time.Duration
	logLevel          string
	preempt           bool
	profiles          config.Options
	protectionCeiling int32
	ignored           engine.IgnoredResources
	queueLimit        int
	recordLimit       int
	maxRequests       int
	maxRequestMiB     int64
	profiling         bool
}

func newServeCommand(plugins []policy.Factory) *cobra.Command {
	o := serveOptions{profiles: config.Options{Plugins: plugins}}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the service",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.complete(); err != nil {
				return err
			}
			return serve(cmd.Context(), o)
		},
	}
	flags := cmd.Flags()
	o.listen.addFlags(flags)
	o.store.addFlags(flags)
	flags.StringVar(&o.source, "source", sourceAPI, "where reports come from: api, kubernetes or karmada")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "`file` that names the watched API server (default $KUBECONFIG, ~/.kube/config, then the pod's own)")
	flags.StringSliceVar(&o.members, "member", nil, "`CLUSTER=KUBECONFIG` of a Karmada member whose nodes to watch; repeat it for each")
	flags.BoolVar(&o.alwaysPlace, "always-place", false, "replace karmada-scheduler's placement with berth's even when it fits")
	flags.BoolVar(&o.protectNodes, "protect-nodes", false, "annotate the nodes that have slots, so that autoscalers do not remove them")
	flags.DurationVar(&o.holdTTL, "hold-ttl", engine.DefaultTTL, "how long the nomination of a pod lasts, and how long a placed binding is held if its cluster never reports it")
	flags.DurationVar(&o.gangTimeout, "gang-timeout", kube.DefaultGangTimeout, "how long a gang of pods that has its room may take to be bound")
	flags.DurationVar(&o.gatherTimeout, "gather-timeout", engine.DefaultGatherTimeout,
		"how long a waiter without an estimated start keeps the room that it has gathered, while no more comes free")
	flags.StringVar(&o.profiles.File, "config", "", "`file` of policy profiles")
	flags.StringVar(&o.load, "load", "", "`file` of targets to add at start-up, unless they are stored already")
	flags.DurationVar(&o.fenceAfter, "fence-after", 10*time.Second, "how long a write to the API server may stay unseen before it is fenced")
	flags.BoolVar(&o.preempt, "preemption", true, "let workloads evict those of lower priority")
	flags.BoolVar(&o.profiles.Preemption.ViolateBudgets, "violate-budgets", false, "let a preemption exceed a disruption budget when nothing else helps")
	flags.DurationVar(&o.profiles.Preemption.MinRuntime, "min-runtime", 0, "how long every workload runs before it may be evicted")
	flags.Int32Var(&o.protectionCeiling, "protection-ceiling", engine.DefaultProtectionCeiling,
		"`number` of the priority from which a preemptor is not stopped by the berth.dev/ protections of its victims")
	flags.Var(&o.ignored, "ignored-resources", ignoredResourcesUsage)
	flags.IntVar(&o.queueLimit, "queue-limit", engine.DefaultQueueLimit, "the most workloads that may wait")
	flags.IntVar(&o.recordLimit, "record-limit", engine.DefaultRecordLimit, "the most reservations, and the most pushed targets, that are kept")
	flags.IntVar(&o.maxRequests, "max-requests", 1024, "the most requests under way, for the API, the extender, the webhooks and long polls each")
	flags.Int64Var(&o.maxRequestMiB, "max-request-mib", 256, "the most MiB of request bodies under way, likewise")
	flags.BoolVar(&o.profiling, "pprof", false, "serve /debug/pprof to administrators")
	flags.StringVar(&o.logLevel, "log-level", "info", "debug, info, warn or error")
	return cmd
}

// complete checks the flags against each other, and fills in the defaults that depend on others.
func (o *serveOptions) complete() error {
	switch {
	case o.source != sourceAPI && o.source != sourceKubernetes && o.source != sourceKarmada:
		return fmt.Errorf("--source: %q is not one of api, kubernetes, karmada", o.source)
	case o.source != sourceKarmada && len(o.members) > 0:
		return errors.New("--member needs --source karmada")
	case o.source != sourceKubernetes && o.protectNodes:
		return errors.New("--protect-nodes needs --source kubernetes")
	case o.gangTimeout <= 0:
		return errors.New("--gang-timeout must be positive")
	case o.gatherTimeout <= 0:
		return errors.New("--gather-timeout must be positive")
	case o.holdTTL <= 0:
		return errors.New("--hold-ttl must be positive")
	case o.source != sourceAPI && o.load != "":
		return errors.New("--load pushes targets, which needs --source api")
	case o.source == sourceAPI && o.kubeconfig != "":
		return errors.New("--kubeconfig has no use with --source api; name the source to watch")
	case min(o.queueLimit, o.recordLimit, o.maxRequests) < 1 || o.maxRequestMiB < 1 || o.maxRequestMiB > 1<<20:
		return errors.New("--queue-limit, --record-limit, --max-requests and --max-request-mib must be at least 1")
	case o.listen.readTimeout <= 0 || o.listen.drainDelay < 0:
		return errors.New("--read-timeout must be positive, and --drain-delay not negative")
	case o.profiles.Preemption.MinRuntime < 0:
		return errors.New("--min-runtime must not be negative")
	case o.fenceAfter <= 0:
		return errors.New("--fence-after must be positive")
	}
	o.profiles.NoPreemption = !o.preempt
	return nil
}
