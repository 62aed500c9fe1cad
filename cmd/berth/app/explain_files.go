package app

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/manifest/objects"
	"github.com/berth/berth/openapi"
)

// requestsInFiles returns a request for each workload that waits in the files of -f, in their order. It is an error if none does.
func (o *explainOptions) requestsInFiles(cmd *cobra.Command) (requests []openapi.ExplainRequest, err error) {
	documents, err := readDocuments(cmd, o.files)
	if err != nil {
		return nil, err
	}
	set, err := readObjects(cmd, documents, objects.Options{Purpose: objects.ToExplain, Namespace: o.namespace})
	if err != nil {
		return nil, err
	}
	if len(set.Pending)+len(set.Known) == 0 {
		return nil, fmt.Errorf("%s: %s", strings.Join(o.files, ", "), nothingWaits)
	}
	for _, p := range set.Pending {
		if w := p.Subject.Workload; w != nil && cmd.Flags().Changed("namespace") {
			if !slices.Contains([]string{"", openapi.DefaultNamespace, o.namespace}, w.Namespace) {
				return nil, usageError{fmt.Errorf("-n %s: the files put %q in namespace %q", o.namespace, w.Name, w.Namespace)}
			}
			w.Namespace = o.namespace
		}
		requests = append(requests, openapi.ExplainRequest{Question: openapi.Question{Subject: p.Subject}})
	}
	for _, id := range set.Known {
		requests = append(requests, openapi.ExplainRequest{Pending: &id})
	}
	return requests, admissionErrors(set.Pending)
}

// admissionErrors judges each object by itself, as the server does, but all the pod templates of one object together.
func admissionErrors(pending []objects.Pending) error {
	var refusals []error
	for len(pending) > 0 {
		parts := 1
		for parts < len(pending) && pending[0].Gang != "" && pending[parts].Gang == pending[0].Gang {
			parts++
		}
		refusals = append(refusals, admissionError(pending[:parts]...))
		pending = pending[parts:]
	}
	return errors.Join(refusals...)
}

// admissionError is for a workload that a quota or a LimitRange in the files keeps out. The server does not know of those, and could say that it fits.
func admissionError(together ...objects.Pending) error {
	if refusal := objects.Admit(together); refusal != "" {
		return fmt.Errorf("%s %w: %s", printable(together[0].Workload.String()), errRefused, printable(refusal))
	}
	return nil
}
