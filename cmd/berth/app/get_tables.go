package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/openapi"
)

// maxShownTargets is how many of a reservation's targets fit a narrow table.
const maxShownTargets = 3

var targetListing = listing[openapi.Target]{
	aliases: []string{"targets", "target"}, noun: "target", global: true,
	page: func(ctx context.Context, c *openapi.Client, _ string, page openapi.Page) (*openapi.List[openapi.Target], error) {
		return c.Targets(ctx, page)
	},
	get:         (*openapi.Client).Target,
	id:          func(t openapi.Target) openapi.ID { return openapi.ID{Name: t.Name} },
	columns:     []string{"NAME", "RESOURCE", "ALLOCATABLE", "USED", "RESERVED", "NOMINATED", "FREE"},
	wideColumns: []string{"HEADROOM", "REGION", "LABELS", "NOTICE"},
	rows:        targetRows,
}

// targetRows gives a row for each resource that the target has or can get.
func targetRows(t openapi.Target) (rows [][]string) {
	var resources []string
	for resource := range t.Allocatable.Max(t.Headroom).All() {
		resources = append(resources, resource)
	}
	if len(resources) == 0 {
		resources = []string{""}
	}
	for _, resource := range resources {
		row := []string{t.Name, resource}
		for _, amounts := range []fleet.Resources{t.Allocatable, t.Occupied, t.Reserved, t.Nominated, t.Free, t.Headroom} {
			row = append(row, amountCell(amounts, resource))
		}
		rows = append(rows, append(row, t.Region, labels.Set(t.Labels).String(), t.Notice))
	}
	return rows
}

var reservationListing = listing[openapi.Reservation]{
	aliases: []string{"reservations", "reservation"}, noun: "reservation",
	page: func(ctx context.Context, c *openapi.Client, namespace string, page openapi.Page) (*openapi.List[openapi.Reservation], error) {
		return c.Reservations(ctx, openapi.ReservationFilter{Namespace: namespace}, page)
	},
	id:          func(r openapi.Reservation) openapi.ID { return r.ID },
	columns:     []string{"NAME", "STATE", "PRIORITY", "REPLICAS", "SIZE", "CLAIMED", "IDLE", "LENT", "TARGETS", "EXPIRES", "AGE"},
	wideColumns: []string{"KIND", "ASSIGNMENTS", "VICTIMS", "UNUSABLE", "BORROWERS"},
	rows:        reservationRows,
}

func reservationRows(r openapi.Reservation) [][]string {
	state, expires := string(r.State), "never"
	if r.Advance {
		state += ",Advance"
	}
	if r.OwnedByObject {
		state += ",Object"
	}
	if r.Landed {
		state += ",Landed"
	}
	if slices.ContainsFunc(r.Assignments, func(h openapi.Holding) bool { return h.OnLoan }) {
		state += ",Borrower"
	}
	if !r.ExpiresAt.IsZero() {
		expires = timeLeft(r.ExpiresAt)
	}
	var size, claimed, idle, lent, unusable, borrowers string
	if s := r.Slots; s != nil {
		size, claimed, idle, unusable = fmt.Sprint(s.Size), fmt.Sprint(s.Claimed), fmt.Sprint(s.Idle), unusableSlots(s)
		borrowers = strings.Join(slices.Compact(mapped(s.Borrowers, func(b openapi.Borrower) string { return namespacedName(b.ID) })), ",")
		if r.Lend {
			lent = fmt.Sprint(s.Lent)
		}
	}
	return [][]string{{
		r.Name, state, fmt.Sprint(r.Priority), fmt.Sprint(replicasOf(r)), size, claimed, idle, lent, targetsCell(r), expires, age(r.CreatedAt),
		r.Kind,
		strings.Join(mapped(r.Assignments, func(h openapi.Holding) string { return fmt.Sprintf("%s=%d", h.Target, h.Replicas) }), ","),
		victimNames(r.Victims, ","), unusable, borrowers,
	}}
}

func replicasOf(r openapi.Reservation) (replicas int64) {
	for _, h := range r.Assignments {
		replicas += int64(h.Replicas)
	}
	return replicas
}

func targetsCell(r openapi.Reservation) string {
	targets := mapped(r.Assignments, func(h openapi.Holding) string { return h.Target })
	if more := len(targets) - maxShownTargets; more > 0 {
		targets = append(targets[:maxShownTargets], fmt.Sprintf("+%d", more))
	}
	return strings.Join(targets, ",")
}

// bookingListing is the calendar: the reservations that have a start time, past or to come, soonest first.
var bookingListing = listing[openapi.Reservation]{
	aliases: []string{"bookings", "booking"}, noun: "booking",
	page: reservationListing.page,
	id:   reservationListing.id,
	arrange: func(all []openapi.Reservation) []openapi.Reservation {
		bookings := slices.DeleteFunc(all, func(r openapi.Reservation) bool { return r.StartTime.IsZero() })
		slices.SortStableFunc(bookings, func(a, b openapi.Reservation) int { return a.StartTime.Compare(b.StartTime) })
		return bookings
	},
	columns:     []string{"NAME", "START", "END", "REPLICAS", "REQUESTS", "TARGETS", "OUTLOOK"},
	wideColumns: []string{"KIND", "PRIORITY", "MESSAGE"},
	rows:        bookingRows,
}

func bookingRows(r openapi.Reservation) [][]string {
	var outlook, message string
	switch {
	case r.Booking != nil:
		outlook, message = fmt.Sprintf("%d/%d clear", r.Booking.Clear, r.Booking.Size), r.Booking.Message
	case r.Slots != nil:
		outlook, message = fmt.Sprintf("%d/%d started", r.Slots.Claimed+r.Slots.Idle, r.Slots.Size), unusableSlots(r.Slots)
	}
	return [][]string{{
		r.Name, timestamp(r.StartTime), cmp.Or(timestamp(r.ExpiresAt), "never"), fmt.Sprint(replicasOf(r)), r.Requests.String(), targetsCell(r), outlook,
		r.Kind, fmt.Sprint(r.Priority), message,
	}}
}

// unusableSlots accounts for the slots that are neither claimed nor idle.
func unusableSlots(slots *openapi.Slots) string {
	var parts []string
	if slots.Missing > 0 {
		parts = append(parts, fmt.Sprintf("%d missing", slots.Missing))
	}
	for _, s := range slots.Stranded[:min(len(slots.Stranded), maxShownTargets)] {
		parts = append(parts, fmt.Sprintf("%d on %s: %s", s.Slots, s.Target, s.Cause))
	}
	if more := len(slots.Stranded) - maxShownTargets; more > 0 {
		parts = append(parts, fmt.Sprintf("+%d", more))
	}
	return strings.Join(parts, "; ")
}

var queueListing = listing[openapi.QueueEntry]{
	aliases: []string{"queue", "queues"}, noun: "queue entry",
	page: func(ctx context.Context, c *openapi.Client, _ string, page openapi.Page) (*openapi.List[openapi.QueueEntry], error) {
		return c.Queue(ctx, page)
	},
	id:          func(e openapi.QueueEntry) openapi.ID { return e.ID },
	columns:     []string{"NAME", "POSITION", "PRIORITY", "PREEMPTED-BY", "AGE", "ESTIMATED-START"},
	wideColumns: []string{"KIND", "BACKOFF"},
	rows: func(e openapi.QueueEntry) [][]string {
		var preemptor, backoff string
		if e.PreemptedBy != nil {
			preemptor = namespacedName(*e.PreemptedBy)
		}
		if time.Until(e.NotBefore) > 0 {
			backoff = timeLeft(e.NotBefore)
		}
		kind := e.Kind
		if e.OwnedByObject {
			kind = v1alpha1.Kind
		}
		return [][]string{{e.Name, strconv.Itoa(e.Position), fmt.Sprint(e.Priority), preemptor, age(e.EnqueuedAt), timestamp(e.EstimatedStart), kind, backoff}}
	},
}

var victimListing = listing[openapi.Mark]{
	aliases: []string{"victims", "victim"}, noun: "victim", namesRepeat: true,
	page: func(ctx context.Context, c *openapi.Client, namespace string, page openapi.Page) (*openapi.List[openapi.Mark], error) {
		return c.Victims(ctx, openapi.VictimFilter{Namespace: namespace}, page)
	},
	id:          func(m openapi.Mark) openapi.ID { return m.ID },
	columns:     []string{"NAME", "TARGET", "PRIORITY", "LEAVING", "REMAINING", "PREEMPTOR"},
	wideColumns: []string{"KIND", "NODE", "OVER-BUDGET"},
	rows: func(m openapi.Mark) [][]string {
		return [][]string{{
			m.Name, m.Target, fmt.Sprint(m.Priority), fmt.Sprint(m.Replicas), fmt.Sprint(m.Remaining), namespacedName(m.Preemptor),
			m.Kind, m.Node, strconv.FormatBool(m.OverBudget),
		}}
	},
}

func namespacedName(id openapi.ID) string { return id.Namespace + "/" + id.Name }

func victimNames(victims []openapi.Victim, separator string) string {
	names := mapped(victims, func(v openapi.Victim) string { return namespacedName(v.ID) })
	slices.Sort(names)
	return strings.Join(slices.Compact(names), separator)
}

// timestamp is empty for the zero time.
func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// age and timeLeft stop at 0, since the server's clock is not this one.
func age(t time.Time) string { return duration.HumanDuration(max(0, time.Since(t))) }

func timeLeft(t time.Time) string {
	return duration.HumanDuration(max(0, time.Until(t).Round(time.Second)))
}
