package preemption

import (
	"strings"
	"time"

	"github.com/berth/berth/fleet"
)

// obstacles are the protections that the search ran into.
type obstacles uint8

const (
	optedOut obstacles = 1 << iota
	tooYoung
	overBudget
)

// protected reports whether a tenant must stay, and notes why for the refusal.
func (s *search) protected(m *locatedTenant) bool {
	w := s.cycle.Workload
	switch {
	case !s.outranks(m.Priority), m.Matches(w.ID), m.Terminating:
		return true
	case m.Namespace == fleet.ClusterScope && !m.fate.Cancels(), m.Pods == 0 && !m.fate.Cancels(), m.Static:
		return true
	case m.Namespace == w.Namespace && (m.Gang != "" && m.Gang == w.Gang || w.Claim != "" && m.fate == fleet.CancelAdvance && m.Name == w.Claim):
		return true
	case m.NeverEvict:
		s.obstacles |= optedOut
		return true
	}
	started := m.StartTime
	if started.IsZero() && m.Reservation != nil {
		started = m.Reservation.CreatedAt
	}
	runtime := s.MinRuntime
	if !s.overridesOptOuts {
		runtime = max(runtime, time.Duration(m.MinRuntimeSeconds)*time.Second)
	}
	if until := started.Add(runtime); runtime > 0 && !m.fate.Cancels() && s.cycle.Now.Before(until) {
		s.obstacles |= tooYoung
		if s.retryAt.IsZero() || until.Before(s.retryAt) {
			s.retryAt = until
		}
		return true
	}
	// This comes last, because a source may exempt a tenant only for its minimum runtime, whose end must be noted.
	if exempt := s.cycle.Eviction.Exempt; exempt != nil && exempt(&m.Tenant) {
		s.obstacles |= optedOut
		return true
	}
	return false
}

func (s *search) refusal() string {
	if s.exhausted() || s.seatingSteps > s.Steps*seatingStepsPerStep+stepsToFindAny {
		return "the search for victims reached its limit"
	}
	var kept []string
	for bit, text := range []string{"have opted out", "are within their minimum runtime", "are limited by a disruption budget"} {
		if s.obstacles&(1<<bit) != 0 {
			kept = append(kept, text)
		}
	}
	if s.recall != nil {
		return strings.Join(append([]string{"evicting borrowers would not be enough"}, kept...), "; some ")
	}
	if len(kept) == 0 {
		return "evicting workloads of lower priority would not be enough"
	}
	return "evicting workloads of lower priority would not be enough, since some " + strings.Join(kept, " or ")
}
