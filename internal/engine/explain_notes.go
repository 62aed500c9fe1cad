package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

const maxSuggestions = 3

// notesOn points out what looks like a mistake in the question. Without that, a request for CPU=4
// would be told "insufficient CPU" by an idle fleet, and one that asks for nothing just that it fits.
func notesOn(cycle *policy.Cycle) (notes []string) {
	w := cycle.Workload
	requests := RequestsOf(w)
	known := resourceNames(cycle.Snapshot)
	asksForSomething := false
	for name, amount := range requests.All() {
		asksForSomething = asksForSomething || amount > 0
		if amount > 0 && len(known) > 0 && !slices.Contains(known, name) && !slices.Contains(w.ImpliedResources, name) {
			notes = append(notes, describeUnknownResource(name, known))
		}
	}
	switch {
	case w.Replicas == 0:
		notes = append(notes, "it has no replicas, so it needs no room")
	case !asksForSomething:
		notes = append(notes, "it requests no resources, so the answer says nothing about free room")
	}
	if w.Claim == "" {
		return notes
	}
	switch claimed := cycle.Snapshot.Advance(w.Namespace, w.Claim); {
	case claimed == nil:
		notes = append(notes, fmt.Sprintf("it claims reservation %s/%s, which does not exist, has ended or is still Pending", w.Namespace, w.Claim))
	case claimed.IsFuture():
		notes = append(notes, fmt.Sprintf("it claims reservation %s/%s, which starts at %s", w.Namespace, w.Claim, claimed.StartsAt.UTC().Format(time.RFC3339)))
	}
	return notes
}

// notesOnRefusal says what the tables of missing room cannot show about a workload that does not fit.
func (e *Engine) notesOnRefusal(req Request, cycle *policy.Cycle) (notes []string) {
	if target := firstHiddenByModels(cycle); target != "" {
		notes = append(notes, target+" has enough free in total, but Karmada divides by its resource models, which round each node's room down")
	}
	if len(cycle.Candidates) > 0 && !e.fitsEmptyFleet(req, cycle.Snapshot) {
		notes = append(notes, "it would not fit even if its targets were empty")
	}
	return notes
}

// firstHiddenByModels names a cluster that takes too few replicas although its totals lack nothing. The cause is then
// Karmada's resource models, which can count a node with 4 free CPU as 2. It returns "" if there is no such cluster.
func firstHiddenByModels(cycle *policy.Cycle) string {
	for i := range cycle.Candidates {
		candidate := &cycle.Candidates[i]
		rejection, filtered := candidate.Rejection()
		if filtered && !rejection.AboutRoom() || len(candidate.Target.Report().Models) == 0 {
			continue
		}
		if candidate.Room.Total() < replicasWantedOn(cycle, candidate) && missingOn(cycle, candidate).IsZero() {
			return candidate.Target.Name()
		}
	}
	return ""
}

// fitsEmptyFleet reports whether a request could be placed if nothing ran, and nothing were reserved.
// It returns true if that trial fails with an error, so that a note never claims more than is known.
func (e *Engine) fitsEmptyFleet(req Request, snapshot *fleet.Snapshot) bool {
	empty := fleet.NewSnapshot().Edit()
	for _, t := range snapshot.Emptied(fleet.Window{From: e.now()}).Targets() {
		empty.SetReport(t.Name(), t.Report())
	}
	profile, cycle, err := e.begin(empty.Snapshot(), req, "targets[%d]")
	if err != nil {
		return true
	}
	placement, err := profile.Place(cycle)
	return err != nil || placement.Refusal == ""
}

// RequestsOf returns what one replica of a workload asks for, without its pod slots.
func RequestsOf(w *fleet.Workload) (requests fleet.Resources) {
	for _, c := range w.Components {
		requests = requests.Add(c.Requests.Times(int64(c.Replicas)))
	}
	return requests.Without(func(name string) bool { return name == fleet.Pods })
}

// resourceNames returns, sorted, the resources that any target has or can get.
func resourceNames(snapshot *fleet.Snapshot) []string {
	names := map[string]bool{}
	for _, t := range snapshot.Targets() {
		for name := range t.Allocatable().Max(t.Report().Headroom).All() {
			names[name] = true
		}
		for _, name := range t.Report().Uncounted {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func describeUnknownResource(name string, known []string) string {
	text := fmt.Sprintf("no target has a resource named %q", name)
	alike := slices.DeleteFunc(slices.Clone(known), func(other string) bool { return !strings.HasPrefix(stemOf(other), stemOf(name)) })
	if len(alike) == 0 {
		return text
	}
	return fmt.Sprintf("%s; did you mean %s?", text, strings.Join(alike[:min(len(alike), maxSuggestions)], " or "))
}

// stemOf drops what people get wrong in a resource's name: the case, the vendor and a plural.
func stemOf(resource string) string {
	return strings.TrimSuffix(strings.ToLower(resource[strings.LastIndex(resource, "/")+1:]), "s")
}
