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
	id := printed.ToFleet()
	switch {
	case printed.Landed || r.hasExpired(d, id, printed.ExpiresAt) || r.isGangInFiles(id):
	case r.forServer && !printed.Advance && r.isInFiles(id):
	case printed.State == fleet.Nominated && r.forServer && !r.forReserving:
		r.Known = append(r.Known, printed.ID)
	case r.forReserving && (!printed.Advance || printed.State == fleet.Nominated):
		r.warnings.add(unknownSizes, d, "", fmt.Sprintf("%s is left out, since it is not an advance reservation that has been granted", id))
	case printed.Advance || printed.State == fleet.Gathering:
		r.addPrintedSlots(d, printed)
	default:
		r.addPrintedHold(d, printed)
	}
}

// addPrintedSlots is for an advance reservation, a booking or a gathering.
func (r *reader) addPrintedSlots(d manifest.Document, printed *openapi.Reservation) {
	held := &fleet.Reservation{Advance: printed.Advance, Assignments: assignmentsOf(printed.Assignments)}
	if printed.State == fleet.Nominated {
		r.warnIfUncounted(d, printed, "only the slots that %s has been granted count, and not those that it is nominated for")
		held.Assignments = assignmentsOf(printed.Granted)
	}
	slots := Slots{StartsAt: printed.StartTime, ExpiresAt: printed.ExpiresAt, Lend: printed.Lend}
	if printed.State == fleet.Gathering {
		if r.isInFiles(printed.ToFleet()) && !printed.Advance {
			return // The waiter takes the room itself.
		}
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
	stated.Tolerations = tolerateAll()
	held.Workload = *stated.ToFleet()
	r.hold(d, "assignments", held, slots)
}

// addPrintedHold is for the room that a workload has been granted or nominated for, and does not run on yet.
func (r *reader) addPrintedHold(d manifest.Document, printed *openapi.Reservation) {
	isInFiles := r.isInFiles(printed.ToFleet())
	if printed.Requests.IsZero() {
		if !isInFiles {
			r.warnIfUncounted(d, printed, "the server has not printed the requests of %s, so its room counts as free")
		}
		return
	}
	// A workload in the files takes its room itself. But a printed target counts that room as reserved, and only the hold lets the workload have it.
	holdings := slices.DeleteFunc(slices.Clone(printed.Assignments), func(h openapi.Holding) bool { return h.Landed || isInFiles && !r.isPrinted(h.Target) })
	held := &fleet.Reservation{Assignments: assignmentsOf(holdings)}
	stated := openapi.Workload{ID: printed.ID, Priority: printed.Priority, Replicas: new(held.SlotCount()), Requests: printed.Requests}
	stated.Tolerations = tolerateAll()
	stated.OnPreemption = fleet.Drop // Victims are not placed again within a run.
	held.Workload = *stated.ToFleet()
	r.hold(d, "assignments", held, Slots{ExpiresAt: printed.ExpiresAt})
}

// tolerateAll stands for the tolerations of a workload, which berth get does not print. The server has applied the real ones.
func tolerateAll() []corev1.Toleration {
	return []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

func assignmentsOf(holdings []openapi.Holding) (assignments []fleet.Assignment) {
	for _, h := range holdings {
		assignments = append(assignments, fleet.Assignment{Target: h.Target, Replicas: h.Replicas, OnLoan: h.OnLoan, Lost: *cmp.Or(h.Lost, &fleet.Resources{})})
	}
	return assignments
}

// isInFiles reports whether the files have the object or the workload that berth get names.
func (r *reader) isInFiles(id fleet.ID) bool {
	_, given := r.registered[id.String()]
	return given
}

// isGangInFiles reports whether slots are for a gang whose waiting pods are in the files. Those then take the room themselves.
func (r *reader) isGangInFiles(slots fleet.ID) bool {
	name, _, _ := strings.Cut(slots.Name, ":")
	return slots.Kind == fleet.KindGang && slices.ContainsFunc(r.pods, func(p *corev1.Pod) bool {
		m, _ := kube.MembershipOf(p)
		return m != nil && p.Namespace == slots.Namespace && p.Spec.NodeName == "" && m.Gang.Name == name
	})
}

// isPrinted reports whether a target comes from berth get, and so says how much is reserved on it.
func (r *reader) isPrinted(target string) bool {
	_, printed := r.Reserved[target]
	return printed
}

// warnIfUncounted is for room that is not restored. The format takes the reservation's ID.
func (r *reader) warnIfUncounted(d manifest.Document, printed *openapi.Reservation, format string) {
	isUncounted := func(h openapi.Holding) bool { return !r.isPrinted(h.Target) && !h.Landed }
	if !r.forServer && slices.ContainsFunc(printed.Assignments, isUncounted) {
		r.warnings.add(unknownSizes, d, "", fmt.Sprintf(format, printed.ToFleet())+"; take the targets from `berth get targets -o json` to count it all")
	}
}

func (r *reader) warnOfUnseenClaimants(d manifest.Document, printed *openapi.Reservation) {
	id := printed.ToFleet()
	isClaimed := func(h openapi.Holding) bool {
		report := r.Reports[h.Target]
		claims := func(running *fleet.Running) bool {
			return running.Namespace == id.Namespace && running.Claim == id.Name
		}
		return report == nil || !r.isPrinted(h.Target) || slices.ContainsFunc(report.Running, claims)
	}
	if printed.Slots.Claimed > 0 && !slices.ContainsFunc(printed.Assignments, isClaimed) {
		text := fmt.Sprintf("%d slots of %s are claimed, but the claimants are not in the files, so a new claimant finds those slots idle", printed.Slots.Claimed, id)
		r.warnings.add(unknownSizes, d, "slots.claimed", text)
	}
}
