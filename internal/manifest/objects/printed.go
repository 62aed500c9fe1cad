package objects

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/kube"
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
			"so no node's taints or labels apply and nothing can be evicted; `berth get target NAME -o json` prints both")
	}
	d.Kind = kindTarget
	return r.putTarget(d, t.Name, report)
}

func (r *reader) addPrintedReservation(d manifest.Document) error {
	printed, err := openapi.DecodeKubernetes[openapi.Reservation](d.JSON)
	if err != nil {
		return err
	}
	if err := openapi.Validate(&printed.ID); err != nil {
		return err
	}
	printed.UID = ""
	r.resolveLater(d, func() error {
		r.resolvePrintedReservation(d, printed)
		return nil
	})
	return r.registerOnce(d, fmt.Sprintf("the reservation of %s in the state %s", printed.ToFleet(), printed.State))
}

func (r *reader) resolvePrintedReservation(d manifest.Document, printed *openapi.Reservation) {
	id, holdings := printed.ToFleet(), printed.Assignments
	hasSize := printed.Advance || printed.State == fleet.Gathering
	switch {
	case printed.Landed || r.hasExpired(d, id, printed.ExpiresAt) || r.isDescribedElsewhere(printed):
		return
	case printed.State == fleet.Nominated && r.forServer && !r.forReserving:
		r.Known = append(r.Known, printed.ID)
		return
	case r.forReserving && (!printed.Advance || printed.State == fleet.Nominated):
		r.warnings.add(unknownSizes, d, "", fmt.Sprintf("%s is left out, since it is not an advance reservation that has been granted", id))
		return
	case !hasSize || printed.State == fleet.Nominated:
		r.warnIfUncounted(d, printed)
		holdings = printed.Granted
	}
	if !hasSize {
		return
	}
	held := &fleet.Reservation{Advance: printed.Advance}
	for _, h := range holdings {
		held.Assignments = append(held.Assignments, fleet.Assignment{Target: h.Target, Replicas: h.Replicas, Lost: *cmp.Or(h.Lost, &fleet.Resources{})})
	}
	slots := Slots{StartsAt: printed.StartTime, ExpiresAt: printed.ExpiresAt, Lend: printed.Lend}
	if printed.State == fleet.Gathering {
		held.State, slots.StartsAt = fleet.Gathering, printed.EstimatedStart
		for _, waiter := range printed.For {
			waiter.UID = ""
			held.For = append(held.For, waiter.ToFleet())
		}
	}
	if printed.Slots != nil {
		held.Missing = printed.Slots.Missing
		r.warnOfUnseenClaimants(d, printed)
	}
	stated := openapi.Workload{ID: printed.ID, Priority: printed.Priority, Replicas: new(held.SlotCount()), Requests: printed.Requests}
	if r.forReserving {
		r.addSlots(stated.ToFleet(), slots)
	}
	// The reservation's tolerations are not printed. The server has put it there, so it tolerates those targets.
	stated.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	held.Workload = *stated.ToFleet()
	r.hold(d, "assignments", held, slots)
}

// isDescribedElsewhere reports whether the files have what a reservation keeps room for. That then takes the room itself.
func (r *reader) isDescribedElsewhere(printed *openapi.Reservation) bool {
	id := printed.ToFleet()
	if id.Kind == fleet.KindGang {
		name, _, _ := strings.Cut(id.Name, ":")
		return slices.ContainsFunc(r.pods, func(p *corev1.Pod) bool {
			return p.Namespace == id.Namespace && p.Spec.NodeName == "" && kube.GangOf(p) == name
		})
	}
	_, given := r.registered[id.String()]
	return given && !printed.Advance
}

// warnIfUncounted is for a hold or a nomination, whose size is not printed. A printed target includes it in what is reserved.
func (r *reader) warnIfUncounted(d manifest.Document, printed *openapi.Reservation) {
	isUncounted := func(h openapi.Holding) bool {
		_, counted := r.Reserved[h.Target]
		return !counted && !h.Landed
	}
	if !r.forServer && slices.ContainsFunc(printed.Assignments, isUncounted) {
		text := fmt.Sprintf("berth get does not print the room that %s is %s for, so it counts as free; take the targets from `berth get targets -o json` to count it",
			printed.ToFleet(), strings.ToLower(string(printed.State)))
		r.warnings.add(unknownSizes, d, "", text)
	}
}

func (r *reader) warnOfUnseenClaimants(d manifest.Document, printed *openapi.Reservation) {
	id := printed.ToFleet()
	isClaimed := func(h openapi.Holding) bool {
		report := r.Reports[h.Target]
		_, isPrinted := r.Reserved[h.Target]
		claims := func(running *fleet.Running) bool {
			return running.Namespace == id.Namespace && running.Claim == id.Name
		}
		return report == nil || !isPrinted || slices.ContainsFunc(report.Running, claims)
	}
	if printed.Slots.Claimed > 0 && !slices.ContainsFunc(printed.Assignments, isClaimed) {
		text := fmt.Sprintf("%d slots of %s are claimed, but the claimants are not in the files, so a new claimant finds those slots idle", printed.Slots.Claimed, id)
		r.warnings.add(unknownSizes, d, "slots.claimed", text)
	}
}

func (r *reader) addQueueEntry(d manifest.Document) error {
	entry, err := openapi.DecodeKubernetes[openapi.QueueEntry](d.JSON)
	if err != nil {
		return err
	}
	r.resolveLater(d, func() error {
		id := entry.ToFleet()
		switch _, given := r.registered[id.String()]; {
		case given:
		case r.forServer && !r.forReserving:
			r.Known = append(r.Known, entry.ID)
		default:
			r.warnings.add(unknownSizes, d, "", fmt.Sprintf("%s is queued, but berth get does not print what it asks for, so it is left out; add the workload's own file", id))
		}
		return nil
	})
	return openapi.Validate(&entry.ID)
}
