package app

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/openapi"
)

// maxShownPerCause is how many targets are shown per cause, unless the output is wide.
const maxShownPerCause = 3

type explainOptions struct {
	remote             remoteOptions
	output             outputOptions
	files, targets     []string
	namespace, profile string
	limit              int32
}

func newExplainCommand() *cobra.Command {
	var o explainOptions
	cmd := &cobra.Command{
		Use:     "explain ([KIND/]NAME | -f FILE)",
		Short:   "Say why a workload can or cannot be placed",
		Example: "  berth explain pod/train-0 -n ml\n  berth explain reservation/train -n ml\n  berth explain -f job.yaml",
		Args: func(cmd *cobra.Command, args []string) error {
			if (len(args) > 0) == (len(o.files) > 0) {
				return errors.New("name one pending workload, or give -f")
			}
			if cmd.Flags().Changed("limit") && o.limit < 1 {
				return errors.New("--limit must be at least 1")
			}
			return cobra.MaximumNArgs(2)(cmd, args)
		},
		RunE: o.run,
	}
	o.remote.addFlags(cmd.Flags())
	o.output.addFlags(cmd)
	cmd.Flags().StringArrayVarP(&o.files, "filename", "f", nil, "`file` of workloads, or - for standard input")
	cmd.Flags().StringVarP(&o.namespace, "namespace", "n", openapi.DefaultNamespace, "namespace of the workload")
	cmd.Flags().StringVar(&o.profile, "profile", "", "policy profile")
	cmd.Flags().StringSliceVar(&o.targets, "target", nil, "consider only these targets")
	cmd.Flags().Int32Var(&o.limit, "limit", 0, "list this `many` targets per cause and holders per target (default 3, or 10 with -o)")
	return cmd
}

func (o *explainOptions) run(cmd *cobra.Command, args []string) error {
	requests, err := o.requests(cmd, args)
	if err != nil {
		return err
	}
	client, err := o.remote.client()
	if err != nil {
		return err
	}
	var answers openapi.List[openapi.Explanation]
	var unplaced int
	for _, request := range requests {
		request.Targets, request.Profile = o.targets, cmp.Or(o.profile, request.Profile)
		if o.limit > 0 {
			request.Limit = &o.limit
		}
		x, err := client.Explain(cmd.Context(), request)
		if err != nil {
			return err
		}
		answers.Items = append(answers.Items, *x)
		if x.Decision.Outcome != openapi.Fits {
			unplaced++
		}
	}
	if err := o.print(cmd.OutOrStdout(), answers); err != nil || unplaced == 0 {
		return err
	}
	return fmt.Errorf("%w: %d of %d cannot be placed now", errRefused, unplaced, len(requests))
}

func (o *explainOptions) requests(cmd *cobra.Command, args []string) (requests []openapi.ExplainRequest, err error) {
	if len(args) > 0 {
		return []openapi.ExplainRequest{{Pending: pendingID(o.namespace, args)}}, nil
	}
	return o.requestsInFiles(cmd)
}

func (o *explainOptions) print(w io.Writer, answers openapi.List[openapi.Explanation]) error {
	switch {
	case o.output.structured() && len(answers.Items) == 1:
		return printStructured(w, o.output, answers.Items[0])
	case o.output.structured():
		return printStructured(w, o.output, answers)
	}
	for i := range answers.Items {
		if i > 0 {
			fmt.Fprintln(w)
		}
		if err := o.printExplanation(w, &answers.Items[i]); err != nil {
			return err
		}
	}
	return nil
}

// printSummary prints what is true of the workload, whatever the target.
func printSummary(w io.Writer, x *openapi.Explanation) {
	fmt.Fprintln(w, printable(x.Workload.ToFleet().String()+" "+verdictOf(x)))
	if len(x.WaitsFor) > 0 && x.Decision.Outcome != openapi.Queued {
		fmt.Fprintln(w, printable("It also waits: "+strings.Join(x.WaitsFor, "; ")))
	}
	for _, note := range x.Notes {
		fmt.Fprintln(w, printable("Note: "+note))
	}
	if x.Term != "" {
		fmt.Fprintf(w, "It uses the affinity %q, the first with room. That counts before any score.\n", x.Term)
	}
	if x.QueuePosition > 0 {
		fmt.Fprintf(w, "It is number %d in the queue.\n", x.QueuePosition)
	}
	if !x.EstimatedStart.IsZero() {
		fmt.Fprintf(w, "Room is being gathered for it. By what is declared, it can start at %s.\n", timestamp(x.EstimatedStart))
	}
}

func (o *explainOptions) printExplanation(w io.Writer, x *openapi.Explanation) error {
	printSummary(w, x)
	if x.Decision.Outcome == openapi.Queued && x.Candidates == 0 {
		return nil
	}
	fmt.Fprintf(w, "\n%d of %d targets pass the filters.\n", x.FeasibleCount, x.Candidates)
	rows := [][]string{{"", "TARGET", "SCORE", "ROOM FOR", "MISSING", "HELD BY", "PLUGINS"}}
	for _, p := range sample(x.Feasible, o) {
		var scores []string
		for _, plugin := range slices.Sorted(maps.Keys(p.Plugins)) {
			scores = append(scores, fmt.Sprintf("%s=%d", plugin, p.Plugins[plugin]))
		}
		holders := o.heldBy(p.HeldBy, p.HolderCount, p.Unnamed)
		rows = append(rows, []string{"", p.Target, strconv.FormatInt(p.Score.Score, 10), roomFor(p), amountsCell(p.Missing), holders, strings.Join(scores, ",")})
	}
	err := printSample(w, rows, x.FeasibleCount)

	for _, refusal := range x.Refusals {
		cause := refusal.Cause
		if !refusal.Resolvable {
			cause += " (no eviction would help)"
		}
		fmt.Fprintf(w, "\n%d refused by %s: %s\n", refusal.Count, printable(refusal.Plugin), printable(cause))
		rows = [][]string{{"", "TARGET", "MISSING", "HELD BY"}}
		for _, t := range sample(refusal.Targets, o) {
			missing := amountsCell(t.Missing)
			if t.Reason != refusal.Cause {
				missing += " (" + t.Reason + ")"
			}
			rows = append(rows, []string{"", t.Target, missing, o.heldBy(t.HeldBy, t.HolderCount, t.Unnamed)})
		}
		err = errors.Join(err, printSample(w, rows, refusal.Count))
	}

	fmt.Fprintf(w, "\nPreemption: %s.\n", printable(x.Preemption))
	rows = [][]string{{"", "VICTIM", "TARGET", "PRIORITY", "REPLICAS"}}
	for _, v := range x.Decision.Victims {
		rows = append(rows, []string{"", v.ToFleet().String(), v.Target, strconv.Itoa(int(v.Priority)), strconv.Itoa(int(v.Replicas))})
	}
	return errors.Join(err, printSample(w, rows, len(x.Decision.Victims)))
}

func verdictOf(x *openapi.Explanation) string {
	var places []string
	for _, a := range x.Decision.Assignments {
		place := fmt.Sprintf("%d on %s", a.Replicas, a.Target)
		if a.OnLoan {
			place += " as a borrower"
		}
		places = append(places, place)
	}
	switch x.Decision.Outcome {
	case openapi.Fits:
		return "fits: " + cmp.Or(strings.Join(places, ", "), "it needs no room")
	case openapi.Preempting:
		return "fits only by preemption: " + strings.Join(places, ", ")
	case openapi.Queued:
		return "waits: " + x.Decision.Reason
	default:
		return "does not fit: " + x.Decision.Reason
	}
}

func roomFor(p openapi.Prospect) string {
	switch {
	case p.AvailableReplicas == fleet.Unlimited:
		return "any"
	case p.QuotaBound:
		return fmt.Sprint(p.AvailableReplicas, " (quota)")
	}
	return fmt.Sprint(p.AvailableReplicas)
}

// heldBy names the largest holders, counts the rest, and adds what nobody is named for.
func (o *explainOptions) heldBy(holders []openapi.Holder, count int, unnamed fleet.Resources) string {
	var names []string
	for _, h := range sample(holders, o) {
		state := string(h.State)
		if !h.StartTime.IsZero() {
			state += " for " + timestamp(h.StartTime)
		}
		if h.Holds != nil { // An older server does not say.
			state += ": " + amountsCell(*h.Holds)
		}
		names = append(names, fmt.Sprintf("%s (%d %s)", namespacedName(h.ID), h.Replicas, state))
	}
	if more := count - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	if !unnamed.IsZero() {
		names = append(names, fmt.Sprintf("unnamed work (%s)", amountsCell(unnamed)))
	}
	return cmp.Or(strings.Join(names, ", "), "-")
}

func sample[T any](list []T, o *explainOptions) []T {
	if o.output.wide() || o.limit > 0 {
		return list
	}
	return list[:min(len(list), maxShownPerCause)]
}

// printSample prints a heading and some of a total of rows, or nothing if there are none.
func printSample(w io.Writer, rows [][]string, total int) error {
	shown := len(rows) - 1
	if shown == 0 {
		return nil
	}
	err := printRows(w, rows)
	if shown < total {
		fmt.Fprintf(w, "   and %d more\n", total-shown)
	}
	return err
}
