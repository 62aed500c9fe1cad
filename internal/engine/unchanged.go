package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// A controller may repeat the same schedule call on every reconcile. So a grant stores a
// fingerprint of its request, its usable targets and its assignments. A repeat that comes
// to the same fingerprint is answered Unchanged, with no scoring and no write.

// fingerprint returns what a repeat of the request must find, once the assignments are granted.
func (p *Plan) fingerprint(assignments []fleet.Assignment) string {
	return p.digest(p.usableAfter(assignments), assignments)
}

// digest sums up what was asked, which targets are eligible, and the assignments.
// It leaves out how much room there is.
func (p *Plan) digest(usable []string, assignments []fleet.Assignment) string {
	text := fmt.Appendf(nil, "%s %q %d %t\x00", p.request.Workload.Fingerprint(), cmp.Or(p.request.Profile, DefaultProfile), p.request.lifetime(), p.request.Advance)
	if p.request.Lend || !p.request.StartsAt.IsZero() {
		text = fmt.Appendf(text, "%t %d\x00", p.request.Lend, p.request.StartsAt.Unix())
	}
	for _, name := range usable {
		text = append(append(text, name...), 0)
	}
	for _, assignment := range assignments {
		text = fmt.Appendf(text, "\x01%s\x00%d", assignment.Target, assignment.Replicas)
	}
	digest := sha256.Sum256(text)
	return hex.EncodeToString(digest[:16])
}

// usableAfter filters again where the grant itself narrows the targets: it closes
// the affinity terms that it passed over, and a target that it leaves no longer
// forgives a taint.
func (p *Plan) usableAfter(assignments []fleet.Assignment) []string {
	c := p.cycle
	granted := &fleet.Reservation{Assignments: assignments}
	leaves := func(t policy.Candidate) bool { return t.Room.Present && granted.On(t.Target.Name()) == nil }
	if p.placement.Term == "" && !slices.ContainsFunc(c.Candidates, leaves) {
		return c.Usable()
	}
	granted = c.Ask.Reserve(assignments, c.Now, c.Now.Add(p.request.lifetime()))
	granted.Workload.Term = p.placement.Term
	draft := c.Snapshot.Edit()
	if standing := c.Ask.Standing(); standing != nil {
		draft.Delete(standing.Workload.ID)
	}
	if nomination := c.Ask.Nomination(); nomination != nil {
		draft.DeleteNomination(nomination.Workload.ID)
	}
	draft.Put(granted)
	in := policy.Input{Snapshot: draft.Snapshot(), Workload: p.request.Workload, Advance: p.request.Advance, Now: c.Now, WithinTerm: p.request.WithinTerm}
	for i := range c.Candidates {
		in.Targets = append(in.Targets, in.Snapshot.Target(c.Candidates[i].Target.Name()))
	}
	repeat := policy.NewCycle(in)
	if err := p.profile.Filter(repeat); err != nil {
		return c.Usable() // at worst the repeat runs a cycle, and reports the fault
	}
	return repeat.Usable()
}

// findsNothingChanged reports whether the standing reservation was decided on what holds
// now, and every part of it is still held, confirmed or running.
func (p *Plan) findsNothingChanged() bool {
	ask := p.cycle.Ask
	standing := ask.Standing()
	if standing == nil || standing.Terms == nil || standing.Expired(p.cycle.Now) || ask.Nomination() != nil ||
		standing.Workload.UID != p.request.Workload.UID && p.request.Workload.UID != "" || len(p.cycle.Snapshot.MarksOn(p.request.Workload.ID)) > 0 {
		return false
	}
	lost := func(held fleet.Assignment) bool {
		candidate := p.cycle.Candidate(held.Target)
		return candidate == nil || held.Landed && candidate.Room.Has < held.Replicas
	}
	// A reserve keeps the terms and replaces the workload, so what is held is compared too.
	return standing.Terms.Fingerprint == p.digest(p.cycle.Usable(), standing.Assignments) &&
		standing.Workload.Fingerprint() == p.request.Workload.Fingerprint() && !slices.ContainsFunc(standing.Assignments, lost)
}
