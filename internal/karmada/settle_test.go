package karmada

import (
	"net/http"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
)

// place shows a binding that is new, and then placed, so that no summary includes it.
func (s *idleSource) place(name string, replicas int) *binding {
	s.t.Helper()
	s.see(cpuBinding(s.t, name, replicas, 0))
	return s.see(cpuBinding(s.t, name, replicas, replicas))
}

// Replicas learn of inherited settings at different times. If each wrote its own into the hold, they would never stop.
func TestOnlyTheElectedReplicaPutsNewSettingsInAHold(t *testing.T) {
	for name, c := range map[string]struct{ leading, known, rewrites bool }{
		"elected":                    {leading: true, known: true, rewrites: true},
		"not elected":                {known: true},
		"elected, its watch is down": {leading: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newIdleSource(t, http.NotFound)
			s.FollowWaiters(&waiting.List{}, nil, c.leading, time.Now())
			b := s.place("web", 4)
			if c.known {
				s.withoutOrigins()
			}
			hold := &fleet.Reservation{Workload: *b.workload, Assignments: b.placed(), Write: &fleet.Write{ResourceVersion: b.workload.Version}}
			hold.Workload.Claim = "gpus"
			if _, rewrites := s.settledWriteOf(b.id(), hold, time.Now()); rewrites != c.rewrites {
				t.Errorf("rewrites is %t, want %t", rewrites, c.rewrites)
			}
		})
	}
}

func TestAHoldKeepsTheClaimThatAdmissionRead(t *testing.T) {
	s := newIdleSource(t, http.NotFound)
	b := s.place("web", 4)
	hold := &fleet.Reservation{Workload: *b.workload, Assignments: b.placed(), Write: &fleet.Write{ResourceVersion: b.workload.Version - 1, Attempts: 1}}
	hold.Workload.Claim = "gpus"
	if write, _ := s.settledWriteOf(b.id(), hold, time.Now()); write.Workload.Claim != "gpus" {
		t.Errorf("before its workload is listed, the hold claims %q", write.Workload.Claim)
	}
}

// Until then the slots of an advance reservation look free, although bindings that inherit their claim fill them.
func TestStartUpWaitsForInheritedSettings(t *testing.T) {
	for name, c := range map[string]struct {
		listed, write bool
		after         time.Duration
	}{
		"not listed":   {},
		"listed":       {listed: true, write: true},
		"never listed": {after: listingTime, write: true},
	} {
		t.Run(name, func(t *testing.T) {
			s, now := newIdleSource(t, http.NotFound), time.Now()
			s.feeds = nil
			s.see(cpuBinding(t, "web", 4, 0))
			if c.listed {
				s.withoutOrigins()
			}
			s.Settle(s.engine.Latest(), now)
			s.Settle(s.engine.Latest(), now.Add(c.after))
			if err := s.Health(); (err == nil) != c.write {
				t.Errorf("the health is %v, want write: %t", err, c.write)
			}
		})
	}
}
