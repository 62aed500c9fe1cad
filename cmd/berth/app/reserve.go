package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/openapi"
)

// maxTTL is the API's limit.
const maxTTL = 30 * 24 * time.Hour

type reserveOptions struct {
	remote             remoteOptions
	output             outputOptions
	namespace          string
	files, tolerations []string
	replicas, priority int32
	requests, targets  []string
	topology           fleet.Topology
	ttl                time.Duration
	start              string
	lend, dryRun       bool
}

func newReserveCommand() *cobra.Command {
	var o reserveOptions
	cmd := &cobra.Command{
		Use:   "reserve (NAME --requests LIST | [NAME] -f FILE)",
		Short: "Hold room for pods that come later",
		Long: "Make an advance reservation, for all the replicas or none. " +
			"Pods of its namespace claim it with the label berth.dev/reservation=NAME.",
		Example:           "  berth reserve train --replicas 4 --requests nvidia.com/gpu=8 --toleration nvidia.com/gpu --ttl 2h\n  berth reserve -f job.yaml",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              o.run,
	}
	flags := cmd.Flags()
	o.remote.addFlags(flags)
	o.output.addFlags(cmd)
	addNamespaceFlag(cmd, &o.namespace, &o.remote)
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "`file` of a workload, such as a Job, or - for standard input; repeat it for each")
	flags.Int32Var(&o.replicas, "replicas", 1, "how many pods to hold room for")
	flags.StringArrayVar(&o.requests, "requests", nil, "`list` of what each pod takes, such as cpu=4,memory=16Gi")
	flags.Int32Var(&o.priority, "priority", 0, "only a higher priority can preempt the reservation")
	flags.StringSliceVar(&o.targets, "target", nil, "`names` of the targets to choose from (default all)")
	flags.StringSliceVar(&o.tolerations, "toleration", nil, "`taints` that the slots tolerate, each as KEY[=VALUE][:EFFECT], such as nvidia.com/gpu:NoSchedule")
	flags.StringVar(&o.topology.Required, "topology", "", "`label` of targets, such as rack; all the room is within one value of it")
	flags.StringVar(&o.topology.Preferred, "preferred-topology", "", "`label` of targets; the room is on as few values of it as possible")
	flags.DurationVar(&o.ttl, "ttl", time.Hour, "how long the room is held from its start, up to 720h")
	flags.StringVar(&o.start, "start", "", "`time` to book the room for, such as 2030-01-08T09:00:00+01:00 (default now)")
	flags.BoolVar(&o.lend, "lend", false, "let others borrow the room while it is idle")
	flags.BoolVar(&o.dryRun, "dry-run", false, "say where the room would be, and hold nothing")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("target",
		completeFromServer(&o.remote, func(ctx context.Context, client *openapi.Client) ([]string, error) {
			return targetListing.names(ctx, client, "")
		})))
	return cmd
}

func (o *reserveOptions) run(cmd *cobra.Command, args []string) error {
	wanted, err := o.readWanted(cmd)
	if err != nil {
		return err
	}
	requests, err := o.requestsFor(cmd, args, wanted)
	if err != nil {
		return usageError{err}
	}
	client, err := o.remote.client()
	if err != nil {
		return err
	}
	decisions, err := reserveAll(cmd.Context(), client, requests)
	if err != nil {
		return err
	}
	last := len(decisions) - 1
	refusal := withNotes(cmd.Context(), client, requests[last].Question, o.refusal(requests[last].Workload.ID, &decisions[last]))
	switch out := cmd.OutOrStdout(); {
	case o.output.structured() && len(requests) == 1:
		err = printStructured(out, o.output, decisions[0])
	case o.output.structured():
		err = printStructured(out, o.output, openapi.List[openapi.Decision]{Items: decisions})
	case refusal == nil:
		for i := range decisions {
			err = cmp.Or(err, o.print(out, requests[i], &decisions[i]))
		}
	}
	if refusal != nil && len(requests) > 1 && !o.dryRun {
		refusal = fmt.Errorf("%w\nThe files make %d reservations, and none that is new was kept", refusal, len(requests))
	}
	return cmp.Or(err, refusal)
}

func (o *reserveOptions) requestsFor(cmd *cobra.Command, args []string, wanted []wantedSlots) (requests []openapi.ScheduleRequest, err error) {
	if err := checkSeveral(cmd, args, wanted); err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, slots := range wanted {
		request, err := o.request(slots, cmd.Flags(), args)
		if err != nil {
			return nil, err
		}
		name := namespacedName(request.Workload.ID)
		if names[name] {
			return nil, fmt.Errorf("two reservations would be named %s; pods of different sizes must claim different reservations", printable(name))
		}
		warnOfTinyMemory(cmd.ErrOrStderr(), request.Workload)
		requests, names[name] = append(requests, request), true
	}
	return requests, nil
}

// request builds the API request. Arguments and flags override what the file says.
func (o *reserveOptions) request(slots wantedSlots, flags *pflag.FlagSet, args []string) (request openapi.ScheduleRequest, err error) {
	w, ttl, now := slots.workload, o.ttl, time.Now()
	if len(args) > 0 {
		w.Name = slots.named(args[0])
	}
	if !flags.Changed("ttl") {
		ttl = cmp.Or(slots.lifetime(now), ttl)
	}
	if slots.StartsAt.After(now) {
		request.StartTime = slots.StartsAt
	}
	if err := addTolerations(w, o.tolerations); err != nil {
		return request, fmt.Errorf("--toleration: %w", err)
	}
	if flags.Changed("replicas") {
		w.Replicas = &o.replicas
	}
	w.Topology.Required, w.Topology.Preferred = cmp.Or(o.topology.Required, w.Topology.Required), cmp.Or(o.topology.Preferred, w.Topology.Preferred)
	if flags.Changed("priority") {
		w.Priority = o.priority
	}
	if flags.Changed("requests") {
		w.Requests, err = fleet.ParseResources(strings.Join(o.requests, ","))
		if err != nil {
			return request, fmt.Errorf("--requests: %w", err)
		}
	}
	if flags.Changed("start") {
		request.StartTime, err = time.Parse(time.RFC3339, o.start)
		if err != nil {
			return request, fmt.Errorf("--start: %q is not a time with an offset, such as 2030-01-08T09:00:00+01:00 or 2030-01-08T08:00:00Z", o.start)
		}
	}
	switch {
	case w.Name == "":
		return request, errors.New("the reservation needs a NAME")
	case w.Requests.IsZero() && len(w.Components) == 0:
		return request, errors.New("--requests must say what each pod takes, such as cpu=4,memory=16Gi")
	case w.Replicas != nil && *w.Replicas < 1:
		return request, errors.New("replicas must be at least 1; berth release ends a reservation")
	case ttl < time.Second || ttl > maxTTL || ttl%time.Second != 0:
		return request, fmt.Errorf("--ttl: %v is not whole seconds from 1s to 720h", ttl)
	case flags.Changed("target") && len(o.targets) == 0:
		return request, errors.New("--target is empty")
	case o.namespace != "" && w.Namespace != "" && o.namespace != w.Namespace:
		return request, fmt.Errorf("--namespace is %q, but the file says %q", o.namespace, w.Namespace)
	}
	w.Namespace = cmp.Or(w.Namespace, o.namespace, openapi.DefaultNamespace)
	request.Workload, request.Targets, request.TTLSeconds = w, o.targets, new(int32(ttl/time.Second))
	request.Advance, request.Lend, request.DryRun = true, o.lend || slots.Lend && !flags.Changed("lend"), o.dryRun
	err = openapi.Validate(&request)
	return request, err
}

// warnOfTinyMemory catches 100m or 16, where 100Mi or 16Gi was meant.
func warnOfTinyMemory(w io.Writer, workload *openapi.Workload) {
	for _, c := range workload.ToFleet().Components {
		if bytes := c.Requests.Get("memory"); bytes > 0 && bytes < 1<<20 {
			fmt.Fprintf(w, "warning: each pod gets only %d B of memory; m means thousandths, so did you mean Mi or Gi?\n", bytes)
		}
	}
}

func granted(d *openapi.Decision) bool {
	return d.Outcome == openapi.Scheduled || d.Outcome == openapi.Unchanged
}

func (o *reserveOptions) print(w io.Writer, request openapi.ScheduleRequest, d *openapi.Decision) error {
	verb, window := "reserved", ""
	if d.Outcome == openapi.Unchanged {
		verb = "unchanged, and not renewed"
	} else if o.dryRun {
		verb = "would be reserved"
	}
	if !request.StartTime.IsZero() {
		window = ", from " + timestamp(request.StartTime)
	}
	if !d.ExpiresAt.IsZero() {
		window += ", until " + timestamp(d.ExpiresAt)
	}
	_, err := fmt.Fprintln(w, printable(fmt.Sprintf("%s %s: %s%s", namespacedName(request.Workload.ID), verb, describeAssignments(d), window)))
	return err
}

// refusal returns nil only if the room is held, or would be.
func (o *reserveOptions) refusal(id openapi.ID, d *openapi.Decision) error {
	reason := cmp.Or(d.Reason, string(d.Outcome))
	switch {
	case granted(d):
		return nil
	case d.Outcome == openapi.Preempting:
		reason = "there is room once these have left: " + cmp.Or(victimNames(d.Victims, ", "), "pods that are terminating")
		if !o.dryRun {
			reason += "\nIt is nominated for that room, which berth release gives up. A server that watches a cluster grants it by itself." +
				"\nWhere reports are pushed, repeat the command once they have left."
		}
	default:
		for _, r := range d.Rejected[:min(len(d.Rejected), maxShownTargets)] {
			reason += fmt.Sprintf("\n  %s: %s", cmp.Or(r.Target, r.Plugin), r.Reason)
		}
		if more := len(d.Rejected) - maxShownTargets; more > 0 {
			reason += fmt.Sprintf("\n  and %d more, which -o yaml lists", more)
		}
	}
	return fmt.Errorf("%s %w: %s", namespacedName(id), errRefused, reason)
}

func describeAssignments(d *openapi.Decision) string {
	return strings.Join(mapped(d.Assignments, func(a openapi.Assignment) string { return fmt.Sprintf("%d on %s", a.Replicas, a.Target) }), ", ")
}
