// Package app is the berth command, for programs that build their own binary of it.
package app

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth/berth/policy"
)

// An Option changes the command.
type Option func(*options)

type options struct{ plugins []policy.Factory }

// WithPlugins adds plugins that profiles in the --config file can name.
func WithPlugins(factories ...policy.Factory) Option {
	return func(o *options) { o.plugins = append(o.plugins, factories...) }
}

// Main runs the command line of the process, and returns its exit code.
func Main(with ...Option) int {
	var o options
	for _, apply := range with {
		apply(&o)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)

	// cobra's errors have no type. Those that come before this hook are about the command line.
	root, parsed := newCommand(o), false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		parsed = true
		return prepare(cmd)
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !parsed {
		err = usageError{err}
	}
	if err != nil {
		printError(os.Stderr, cmd.CommandPath(), err)
	}
	return exitCode(err)
}

// prepare completes the flags from the environment, and then checks that they go together.
func prepare(cmd *cobra.Command) error {
	if err := readEnvironment(cmd.Flags()); err != nil {
		return err
	}
	if err := cmp.Or(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
		return usageError{err}
	}
	return nil
}

func newCommand(o options) *cobra.Command {
	root := &cobra.Command{
		Use:   "berth",
		Short: "Reservations for stock Kubernetes and Karmada schedulers",
		Long: "berth keeps reservations behind a scheduler's hooks, so that the same room is never given away twice.\n\n" +
			"Every flag has a variable: --data-dir is BERTH_DATA_DIR. The flag wins.",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newServeCommand(o.plugins), newBackupCommand(), newRestoreCommand())
	root.AddCommand(newGetCommand(), newReserveCommand(), newReleaseCommand(), newExplainCommand(), newDemoCommand(), newVersionCommand())
	root.AddCommand(newSimulateCommand(o.plugins))
	return root
}

// readEnvironment fills the flags that were not given from their BERTH_ variables.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "BERTH_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !flag.Changed && err == nil {
			err = flags.Set(flag.Name, value)
			if err != nil {
				err = fmt.Errorf("%s: %w", variable, err)
			}
		}
	})
	return err
}
