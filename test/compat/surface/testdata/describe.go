package app

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// cli_test.go adds this file to cmd/berth/app, in the release and in the present source. berth then
// prints what scripts can rely on, one fact a line, and exits. --help would not do: it hides types.
func init() {
	describeCommand(newCommand(options{}))
	os.Exit(0)
}

func describeCommand(cmd *cobra.Command) {
	path := cmd.CommandPath()
	fmt.Println(path, "is a command")
	for _, alias := range cmd.Aliases {
		fmt.Println(path, "has the alias", alias)
	}
	for count := range 4 {
		if cmd.Runnable() && cmd.ValidateArgs(strings.Fields(strings.Repeat("x ", count))) == nil {
			fmt.Println(path, "takes", count, "arguments")
		}
	}
	required := []string{}
	cmd.Flags().AddFlagSet(cmd.PersistentFlags())
	cmd.Flags().AddFlagSet(cmd.InheritedFlags())
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		describeFlag(path+" --"+flag.Name, flag)
		if flag.Annotations[cobra.BashCompOneRequiredFlag] != nil {
			required = append(required, flag.Name)
		}
	})
	fmt.Println(path, "requires the flags", required)
	for _, child := range cmd.Commands() {
		describeCommand(child)
	}
}

func describeFlag(subject string, flag *pflag.Flag) {
	fmt.Println(subject, "has the type", flag.Value.Type())
	fmt.Printf("%s has the default %q\n", subject, flag.DefValue)
	fmt.Printf("%s without a value means %q\n", subject, flag.NoOptDefVal)
	if flag.Shorthand != "" {
		fmt.Println(subject, "has the shorthand", flag.Shorthand)
	}

	// A string flag of the same name shows whether the variable is read.
	variable := "BERTH_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	value := flags.String(flag.Name, "", "")
	os.Setenv(variable, "set")
	if readEnvironment(flags) == nil && *value == "set" {
		fmt.Println(subject, "is read from", variable)
	}
}
