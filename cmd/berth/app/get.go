package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/openapi"
)

// completionTimeout keeps a shell from hanging on a server that does not answer.
const completionTimeout = 3 * time.Second

type getOptions struct {
	remote        remoteOptions
	output        outputOptions
	namespace     string
	allNamespaces bool
}

// A resourceType is a [listing] of any item.
type resourceType interface {
	spellings() []string
	show(cmd *cobra.Command, o *getOptions, name string) error
	names(ctx context.Context, client *openapi.Client, namespace string) ([]string, error)
}

var resourceTypes = []resourceType{targetListing, reservationListing, bookingListing, queueListing, victimListing}

func newGetCommand() *cobra.Command {
	var o getOptions
	cmd := &cobra.Command{
		Use:   "get (" + strings.Join(resourceTypeNames(), "|") + ") [NAME]",
		Short: "List targets, reservations, bookings, the queue or victims",
		Example: "  berth get targets\n" +
			"  berth get reservations -A -o wide\n" +
			"  berth get reservation train -n ml -o yaml",
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: o.complete,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usageError{errors.New("say what to get: " + strings.Join(resourceTypeNames(), ", "))}
			}
			if len(args) == 1 {
				args = strings.SplitN(args[0], "/", 2)
			}
			what, name := findResourceType(args[0]), ""
			if what == nil {
				return usageError{fmt.Errorf("%q is not one of %s", args[0], strings.Join(resourceTypeNames(), ", "))}
			}
			if len(args) == 2 {
				name = args[1]
				if name == "" {
					return usageError{errors.New("NAME is empty")}
				}
			}
			return what.show(cmd, &o, name)
		},
	}
	o.remote.addFlags(cmd.Flags())
	o.output.addFlags(cmd)
	addNamespaceFlag(cmd, &o.namespace, &o.remote)
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "look in every namespace")
	return cmd
}

// scope is the namespace to look in, or "" for all.
func (o *getOptions) scope() string {
	if o.allNamespaces {
		return ""
	}
	return cmp.Or(o.namespace, openapi.DefaultNamespace)
}

func resourceTypeNames() (names []string) {
	for _, g := range resourceTypes {
		names = append(names, g.spellings()[0])
	}
	return names
}

func findResourceType(spelling string) resourceType {
	for _, g := range resourceTypes {
		if slices.Contains(g.spellings(), strings.ToLower(spelling)) {
			return g
		}
	}
	return nil
}

func (o *getOptions) complete(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	switch {
	case len(args) == 0:
		return startingWith(prefix, resourceTypeNames()), cobra.ShellCompDirectiveNoFileComp
	case len(args) > 1 || findResourceType(args[0]) == nil:
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return completeFromServer(&o.remote, func(ctx context.Context, client *openapi.Client) ([]string, error) {
		return findResourceType(args[0]).names(ctx, client, o.scope())
	})(cmd, args, prefix)
}

// addNamespaceFlag adds -n, which completes to the namespaces that have a reservation.
func addNamespaceFlag(cmd *cobra.Command, namespace *string, remote *remoteOptions) {
	cmd.Flags().StringVarP(namespace, "namespace", "n", "", "the `namespace` (default \""+openapi.DefaultNamespace+"\")")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("namespace",
		completeFromServer(remote, func(ctx context.Context, client *openapi.Client) ([]string, error) {
			reservations, err := reservationListing.find(ctx, client, "", "")
			return mapped(reservations, func(r openapi.Reservation) string { return r.Namespace }), err
		})))
}

// completeFromServer offers the words that ask returns, and none if the server cannot be asked.
func completeFromServer(remote *remoteOptions, ask func(context.Context, *openapi.Client) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		// cobra runs no hooks of the command that it completes.
		envErr := readEnvironment(cmd.Flags())
		client, err := remote.client()
		var words []string
		err = cmp.Or(envErr, err)
		if err == nil {
			words, err = ask(ctx, client)
		}
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		slices.Sort(words)
		return startingWith(prefix, slices.Compact(words)), cobra.ShellCompDirectiveNoFileComp
	}
}

// shellWord matches what is safe to offer. The completion scripts expand the words that they are given.
var shellWord = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.:@+-]*$`)

func startingWith(prefix string, words []string) []string {
	return slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, prefix) || !shellWord.MatchString(word) })
}

func mapped[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}
