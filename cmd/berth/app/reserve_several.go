package app

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth/berth/openapi"
)

// reserveAll makes the reservations in turn, and stops at the first that the server does not grant. If there are several,
// it then releases those that did not exist before, since a head without its workers holds room for nothing.
// It returns the decisions of the requests that it has sent.
func reserveAll(ctx context.Context, client *openapi.Client, requests []openapi.ScheduleRequest) (decisions []openapi.Decision, err error) {
	var made []openapi.ID
	for _, request := range requests {
		if len(requests) > 1 && !request.DryRun {
			if _, err := client.Reservation(ctx, request.Workload.ID); answeredNotFound(err) {
				made = append(made, request.Workload.ID)
			}
		}
		decision, err := client.Schedule(ctx, request)
		if err != nil {
			return nil, errors.Join(err, releaseAll(ctx, client, made))
		}
		decisions = append(decisions, *decision)
		if !granted(decision) {
			return decisions, releaseAll(ctx, client, made)
		}
	}
	return decisions, nil
}

func releaseAll(ctx context.Context, client *openapi.Client, ids []openapi.ID) (err error) {
	for _, id := range ids {
		if _, failure := client.Unreserve(ctx, openapi.UnreserveRequest{ID: id}); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s may still be reserved: %w", namespacedName(id), failure))
		}
	}
	return err
}
