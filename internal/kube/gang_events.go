package kube

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/events"
)

const (
	reasonGangWaiting  = "GangWaiting"
	reasonGangInvalid  = "GangInvalid"
	reasonGangTimedOut = "GangTimedOut"

	// quietFor is how long a gang waits before its members are told why. Most wait that long only for their controller to make them all.
	quietFor = 3 * time.Second
	// tellAgainAfter is how often they are told the same, since Events expire.
	tellAgainAfter = 20 * time.Minute
)

// gangNotice is what a gang's members were told.
type gangNotice struct {
	reason, message string
	members         int
	at              time.Time
}

// tellWhyItWaits records an Event on each pending member, unless they have been told the same lately. It returns what they were last told.
func (s *Source) tellWhyItWaits(g *gangState, last gangNotice, now time.Time) gangNotice {
	if len(g.pending) == 0 || !g.isInvalid && now.Sub(g.pending[len(g.pending)-1].member.createdAt) < quietFor {
		return last
	}
	notice := gangNotice{reason: reasonGangWaiting, members: len(g.pending), at: last.at}
	if g.isInvalid {
		notice.reason = reasonGangInvalid
	}
	switch obstacle := g.describeObstacle(); {
	case obstacle != "":
		notice.message = fmt.Sprintf("Gang %s %s", g.id.Name, obstacle)
	case g.step == findRoom && len(g.standing) == 0:
		notice.message = fmt.Sprintf("Gang %s %s", g.id.Name, g.describeWaitForRoom(s.engine.Latest().Snapshot))
		// An estimate moves by seconds as pods start, and each new text is a new Event.
		if start := engine.EstimatedStart(s.engine.Latest().Snapshot, g.requests[0].Workload.ID); !start.IsZero() {
			notice.message += ". It is expected to start by " + start.Add(time.Minute-time.Nanosecond).Truncate(time.Minute).UTC().Format(time.RFC3339)
		}
	default:
		return last
	}
	if notice == last && now.Sub(last.at) < tellAgainAfter {
		return last
	}
	for _, p := range g.pending {
		s.warn(p.running.ID, notice.reason, notice.message)
	}
	notice.at = now
	return notice
}

// describeObstacle says what keeps a gang from asking for room, or is empty. The text follows the gang's name in a sentence.
func (g *gang) describeObstacle() string {
	switch {
	case g.isInvalid:
		return "cannot start: " + g.fault
	case g.fault != "":
		return "waits, since " + g.fault
	case g.lacksMembers():
		return fmt.Sprintf("has %d of its %d members, and takes no room until all exist", len(g.pending), g.Size)
	}
	return ""
}

// describeWaitForRoom says what room a gang waits for. The text follows the gang's name in a sentence.
func (g *gangState) describeWaitForRoom(snapshot *fleet.Snapshot) string {
	var needs []string
	for _, req := range g.requests {
		needs = append(needs, fmt.Sprintf("%d × %s", req.Workload.Replicas, requestsOf(req.Workload)))
	}
	text := "waits until there is room for all of " + strings.Join(needs, " and ")
	switch value, bound := g.domain(snapshot); {
	case bound:
		text += fmt.Sprintf(" on nodes with %s=%s, where its other members run", g.Topology.Required, value)
	case g.Topology.Required != "":
		text += fmt.Sprintf(" within one value of the node label %q", g.Topology.Required)
	}
	return text
}

// warnOfUnknownSize is for a member whose size would be its Job's, where berth may not read Jobs. Such pods start one by one.
func (s *Source) warnOfUnknownSize(p *pod) {
	if m := p.member; m.Size == 0 && m.podGroup.Name == "" && m.job != "" && s.cluster.lacksJobs() {
		s.warn(p.running.ID, reasonGangInvalid, fmt.Sprintf(
			"Gang %s may start in part, since its size is not known. Let berth list and watch jobs, or give the pods %s", m.gang.Name, gangSizeKey))
	}
}

// tellOfVictims tells a gang's members whom one of its nominations evicts.
func (s *Source) tellOfVictims(nomination *fleet.Reservation) {
	var names []string
	for _, v := range nomination.Victims {
		if v.Fate == fleet.Evict {
			names = append(names, v.Namespace+"/"+v.Name)
		}
	}
	if len(names) == 0 {
		return
	}
	which := "pods of lower priority"
	if slices.ContainsFunc(nomination.Victims, func(v fleet.Victim) bool { return v.Recalled }) {
		which = "pods that have borrowed it"
	}
	g := s.cluster.gang(s.engine.Latest().Snapshot, gangOfSlots(nomination.Workload.ID))
	message := fmt.Sprintf("Gang %s gets its room by evicting %s: %s", g.id.Name, which, events.Abridge(names))
	for _, p := range slices.Concat(g.pending, g.placed) {
		s.events.Add(events.New("v1", p.running.ID, s.engine.Now(), message, "Preempting", message))
	}
}
