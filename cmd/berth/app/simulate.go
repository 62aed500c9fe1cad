package app

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/manifest/objects"
	"github.com/berth/berth/internal/simulate"
	"github.com/berth/berth/policy"
)

// progressInterval is how long a run is silent, at its start and between updates.
const progressInterval = 250 * time.Millisecond

type simulateOptions struct {
	files    []string
	profiles config.Options
	profile  string
	preempt  bool
	ignored  engine.IgnoredResources
	output   outputOptions
}

func newSimulateCommand(plugins []policy.Factory) *cobra.Command {
	o := simulateOptions{profiles: config.Options{Plugins: plugins}}
	cmd := &cobra.Command{
		Use:   "simulate -f FILE [-f FILE]...",
		Short: "Place what is pending in some files, with no server and no cluster",
		Long: "Place what is pending in some files, highest priority first, and print the placements, the victims and the utilisation.\n\n" +
			"The files hold berth's Targets, Workloads and Reservations, what berth get prints, or the objects of Kubernetes and Karmada:\n" +
			"Nodes and Clusters, Pods and their controllers, JobSets, LeaderWorkerSets, RayClusters, RayJobs, PyTorchJobs, bindings and\n" +
			"policies, and the classes, limits, quotas, budgets and devices that apply to them. The exit code is 0 even if something does not fit.",
		Example: "  kubectl get nodes,pods,priorityclasses,runtimeclasses,limitranges,resourcequotas,pdb -A -o json | berth simulate -f - -f job.yaml",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("files follow -f: write -f %s", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "YAML or JSON `file`, a directory of them, or - for standard input; repeat it for each")
	flags.StringVar(&o.profiles.File, "config", "", "`file` of policy profiles")
	flags.StringVar(&o.profile, "profile", "", "`name` of the profile for every workload (default \"default\", and \"karmada\" for bindings)")
	flags.BoolVar(&o.preempt, "preemption", true, "let workloads evict those of lower priority")
	flags.Var(&o.ignored, "ignored-resources", ignoredResourcesUsage)
	o.output.addFlags(cmd)
	return cmd
}

func (o *simulateOptions) run(cmd *cobra.Command) error {
	switch {
	case len(o.files) == 0:
		return usageError{errors.New("name the files to read with -f")}
	case o.profiles.File == "-" && slices.Contains(o.files, "-"):
		return usageError{errors.New("--config and -f cannot both read standard input")}
	}
	o.profiles.NoPreemption = !o.preempt
	profiles, err := config.Profiles(o.profiles)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	if o.profile != "" && profiles[o.profile] == nil {
		return usageError{fmt.Errorf("--profile: %q is not one of %s", o.profile, strings.Join(slices.Sorted(maps.Keys(profiles)), ", "))}
	}
	now := time.Now().UTC()
	set, err := o.read(cmd, now)
	if err != nil {
		return err
	}
	progress := newProgressLine(cmd.ErrOrStderr())
	result, err := simulate.Run(cmd.Context(), simulate.Config{
		Profiles: profiles, Profile: o.profile, Ignored: o.ignored, Now: now, Progress: progress.show,
	}, set)
	progress.erase()
	switch {
	case err != nil:
		return err
	case o.output.structured():
		if len(result.Decisions) == 0 {
			fmt.Fprintln(cmd.ErrOrStderr(), nothingDecided)
		}
		return printStructured(cmd.OutOrStdout(), o.output, result)
	}
	return printSimulation(cmd.OutOrStdout(), result, o.output.wide())
}

func (o *simulateOptions) read(cmd *cobra.Command, now time.Time) (*objects.Set, error) {
	documents, err := readDocuments(cmd, o.files)
	if err != nil {
		return nil, err
	}
	set, err := readObjects(cmd, documents, objects.Options{Now: now})
	if err != nil {
		return nil, err
	}
	if len(set.Reports) == 0 {
		return nil, fmt.Errorf("%s: there is no Target, Node or Cluster to place anything on", strings.Join(o.files, ", "))
	}
	if names := slices.DeleteFunc(set.UncountedResources(), o.ignored.Has); len(names) > 0 {
		printFileWarnings(cmd.ErrOrStderr(), []string{"no target has a count of " + strings.Join(names, ", ") +
			"; add the DeviceClasses and ResourceSlices if DRA provides whole devices, and check that the selectors work on them, or else use --ignored-resources"})
	}
	return set, nil
}

// progressLine rewrites one line of a terminal. Anything else gets nothing.
type progressLine struct {
	to    io.Writer
	last  time.Time
	width int
}

func newProgressLine(w io.Writer) *progressLine {
	if file, ok := w.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return &progressLine{to: w, last: time.Now()}
		}
	}
	return &progressLine{to: io.Discard}
}

func (p *progressLine) show(done, all int) {
	if time.Since(p.last) >= progressInterval {
		p.width, _ = fmt.Fprintf(p.to, "\rdecided %d of %d", done, all)
		p.last = time.Now()
	}
}

func (p *progressLine) erase() {
	if p.width > 0 {
		fmt.Fprintf(p.to, "\r%*s\r", p.width, "")
	}
}
