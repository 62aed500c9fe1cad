package app

import (
	"context"
	"fmt"
	"strings"

	"github.com/berth/berth/openapi"
)

// withNotes adds to a refusal what an explanation would point out about the request, such as a misspelled resource. Nil stays nil.
func withNotes(ctx context.Context, client *openapi.Client, question openapi.Question, refusal error) error {
	if refusal == nil {
		return nil
	}
	// The notes about a request do not depend on the targets, and with none the server searches for nothing.
	question.Targets = []string{}
	x, err := client.Explain(ctx, openapi.ExplainRequest{Question: question})
	if err != nil || len(x.Notes) == 0 {
		return refusal
	}
	return fmt.Errorf("%w\nNote: %s", refusal, strings.Join(x.Notes, "\nNote: "))
}
