package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/reference"
	"github.com/berth/berth/openapi"
)

type releaseOptions struct {
	remote          remoteOptions
	namespace, kind string
	ignoreNotFound  bool
}

func newReleaseCommand() *cobra.Command {
	var o releaseOptions
	cmd := &cobra.Command{
		Use:     "release NAME",
		Short:   "End a reservation, a nomination or a wait in the queue",
		Long:    "End a reservation, a nomination or a wait in the queue. Pods that run are not touched.",
		Example: "  berth release train -n ml",
		Args:    cobra.ExactArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return completeFromServer(&o.remote, o.names)(cmd, args, prefix)
		},
		RunE: o.run,
	}
	o.remote.addFlags(cmd.Flags())
	addNamespaceFlag(cmd, &o.namespace, &o.remote)
	cmd.Flags().StringVar(&o.kind, "kind", "", "the workload's `kind`, if several have the name")
	cmd.Flags().BoolVar(&o.ignoreNotFound, "ignore-not-found", false, "succeed if there is nothing to release")
	return cmd
}

func (o *releaseOptions) scope() string { return cmp.Or(o.namespace, openapi.DefaultNamespace) }

func (o *releaseOptions) names(ctx context.Context, client *openapi.Client) ([]string, error) {
	reserved, err := reservationListing.names(ctx, client, o.scope())
	if err != nil {
		return nil, err
	}
	queued, err := queueListing.names(ctx, client, o.scope())
	return append(reserved, queued...), err
}

func (o *releaseOptions) run(cmd *cobra.Command, args []string) error {
	id := openapi.ID{Kind: o.kind, Namespace: o.scope(), Name: args[0]}
	if err := openapi.Validate(new(openapi.ID(reference.Readings(id)[0]))); err != nil {
		return usageError{err}
	}
	client, err := o.remote.client()
	if err != nil {
		return err
	}
	id, done, err := releaseAsTyped(cmd.Context(), client, id)
	if err == nil {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), printable(namespacedName(id)), done)
	}
	if o.ignoreNotFound && errors.Is(err, errNotFound) {
		return nil
	}
	return err
}

// releaseAsTyped releases the first thing that a reference can mean, and returns which that was.
func releaseAsTyped(ctx context.Context, client *openapi.Client, typed openapi.ID) (id openapi.ID, done string, err error) {
	for _, reading := range reference.Readings(typed) {
		done, err = release(ctx, client, openapi.ID(reading))
		if !errors.Is(err, errNotFound) {
			return openapi.ID(reading), done, err
		}
	}
	return typed, "", fmt.Errorf("reservation %q %w in namespace %q", typed.Name, errNotFound, typed.Namespace)
}

// release ends the reservation or the wait, and returns a phrase for what it did. It looks first, since the API also succeeds for a mistyped name.
func release(ctx context.Context, client *openapi.Client, id openapi.ID) (done string, err error) {
	found, err := findKinds(ctx, client, id)
	if err != nil {
		return "", err
	}
	kinds := slices.Sorted(maps.Keys(found))
	switch {
	case len(kinds) == 0:
		return "", errNotFound
	case len(kinds) > 1:
		return "", usageError{fmt.Errorf("%s is the name of several kinds; give --kind, one of %s", namespacedName(id), strings.Join(kinds, ", "))}
	}
	id.Kind = kinds[0]
	reserved := found[id.Kind]
	if reserved == nil {
		// An entry that is gone has been granted meanwhile.
		if err := client.Withdraw(ctx, id); !answeredNotFound(err) {
			return "withdrawn from the queue", err
		}
	}
	result, err := client.Unreserve(ctx, openapi.UnreserveRequest{ID: id})
	if err == nil && result.Remaining != nil {
		return "will be released once its write to the API server is settled", nil
	}
	if reserved != nil && reserved.OwnedByObject {
		return "released, but its Reservation object will ask again; delete that with kubectl", err
	}
	return "released", err
}

// findKinds returns the kinds that match id, each with its reservation, or with nil if it only waits.
func findKinds(ctx context.Context, client *openapi.Client, id openapi.ID) (map[string]*openapi.Reservation, error) {
	// The queue is read first, so that an entry which is granted in between is not missed.
	entries, err := queueListing.find(ctx, client, id.Namespace, id.Name)
	if err != nil {
		return nil, err
	}
	reservations, err := reservationListing.find(ctx, client, id.Namespace, id.Name)
	reserved := map[string]*openapi.Reservation{}
	for _, e := range entries {
		reserved[e.Kind] = nil
	}
	for _, r := range reservations {
		reserved[r.Kind] = &r
	}
	if exact, found := reserved[id.Kind]; found {
		reserved = map[string]*openapi.Reservation{id.Kind: exact}
	}
	maps.DeleteFunc(reserved, func(kind string, _ *openapi.Reservation) bool { return !isOfKind(kind, id.Kind) })
	for _, e := range entries {
		if r, meant := reserved[e.Kind]; meant && r == nil && e.OwnedByObject && err == nil {
			return nil, fmt.Errorf("%s is a Reservation object that waits; delete it with kubectl", namespacedName(e.ID))
		}
	}
	return reserved, err
}
