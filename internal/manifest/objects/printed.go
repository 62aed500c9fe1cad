package objects

import (
	"fmt"

	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

// printedReader returns the reader of an item that berth get has printed, or nil for any other document. Such an
// item is known by its fields, since its kind is that of its workload: a queued Job has the kind Job, but is no Job.
func printedReader(h *header) func(*reader, manifest.Document) error {
	switch {
	case h.APIVersion != "":
	case h.Occupied != nil && h.Free != nil:
		return (*reader).addPrintedTarget
	case h.State != nil && h.Assignments != nil:
		return (*reader).addPrintedReservation
	case h.EnqueuedAt != nil:
		return (*reader).addQueueEntry
	case h.Preemptor != nil:
		return (*reader).skipVictim
	}
	return nil
}

func (r *reader) skipVictim(manifest.Document) error {
	r.warnings.addUnusedKind("victim")
	return nil
}

func (r *reader) addPrintedTarget(d manifest.Document) error {
	t, err := openapi.DecodeKubernetes[openapi.Target](d.JSON)
	if err != nil {
		return err
	}
	if err := openapi.Validate(&targetDocument{Name: t.Name, Report: t.Report}); err != nil {
		return err
	}
	report := t.ToFleet()
	// A listing leaves out what runs, so only the amount that is occupied shows it.
	report.Used, r.Reserved[t.Name] = report.Used.Max(t.Occupied), ReservedRoom{All: t.Reserved, Promised: t.Promised}
	if len(t.Nodes)+len(t.Running) == 0 && !r.forServer && !r.warnings.has(targetSummaries) {
		r.warnings.add(targetSummaries, d, "", "a list of targets from berth get has neither their nodes nor what runs on them, "+
			"so no node's taints or labels apply and nothing that runs can be evicted; `berth get target NAME -o json` prints both")
	}
	d.Kind = kindTarget
	return r.putTarget(d, t.Name, report)
}

func (r *reader) addQueueEntry(d manifest.Document) error {
	entry, err := openapi.DecodeKubernetes[openapi.QueueEntry](d.JSON)
	if err != nil {
		return err
	}
	if err := openapi.Validate(&openapi.Workload{ID: entry.ID, Replicas: &entry.Replicas}); err != nil {
		return err
	}
	r.resolveLater(d, func() error {
		r.resolveQueueEntry(d, entry)
		return nil
	})
	return r.registerOnce(d, "the queue entry of "+entry.ToFleet().String())
}

func (r *reader) resolveQueueEntry(d manifest.Document, entry *openapi.QueueEntry) {
	switch id := entry.ToFleet(); {
	case r.isInFiles(id):
	case r.forServer && !r.forReserving:
		r.Known = append(r.Known, entry.ID)
	case r.forReserving || entry.Requests == nil || entry.Replicas == 0:
		r.warnings.add(unknownSizes, d, "", fmt.Sprintf("%s is queued, but its entry does not say all that it asks for, so it is left out; add the workload's own file", id))
	default:
		text := fmt.Sprintf("%s is queued, and berth get prints only its size, so it may go to any target and evicts nothing; add the workload's own file", id)
		r.warnings.add(unknownSizes, d, "", text)
		stated := &openapi.Workload{ID: entry.ID, Priority: entry.Priority, Replicas: &entry.Replicas, Requests: *entry.Requests}
		stated.UID = "" // What it has gathered is restored without one, and the two must match.
		stated.Tolerations = tolerateAll()
		r.Pending = append(r.Pending, Pending{Workload: stated.ToFleet(), Subject: openapi.Subject{Workload: stated}})
	}
}
