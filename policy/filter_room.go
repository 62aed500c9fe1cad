package policy

import "github.com/berth/berth/fleet"

const (
	capacityName = "capacity"
	quotaName    = "quota"
)

// Capacity measures every candidate's room, and rejects those where the workload
// has no replica and could put none.
func Capacity() Plugin { return capacity{measure: (*fleet.Ask).Room} }

type capacity struct {
	measure func(*fleet.Ask, *fleet.Target) fleet.Room
}

func (capacity) Name() string { return capacityName }

func (p capacity) PreFilter(c *Cycle) error {
	c.noneTainted, c.noneDeleting = true, true
	for i := range c.Candidates {
		t := c.Candidates[i].Target
		if t.SpansNodes() || i%checkpointInterval == checkpointInterval-1 {
			if err := c.Checkpoint(); err != nil {
				return err
			}
		}
		c.Candidates[i].Room = p.measure(c.Ask, t)
		c.noneTainted, c.noneDeleting = c.noneTainted && !t.Tainted(), c.noneDeleting && !t.Deleting()
	}
	return nil
}

func (capacity) Filter(c *Cycle, candidate *Candidate) (Verdict, error) {
	if !needsRoom(c, candidate) || candidate.Room.Capacity > 0 {
		return Verdict{}, nil
	}
	return capacityVerdict(c, candidate), c.checkpointOn(candidate.Target)
}

func capacityVerdict(c *Cycle, candidate *Candidate) Verdict {
	if candidate.Room.Preempted {
		return Verdict{Reason: "the workload is being preempted there"}
	}
	verdict := Verdict{Resolvable: c.Ask.FitsEmpty(candidate.Target)}
	switch lacking := c.Ask.Lacks(candidate.Target); lacking {
	case "":
		verdict.Reason = "no single node has room for a replica"
	case fleet.CPU: // the common cases, spelled out so that they cost no allocation
		verdict.Reason = "insufficient cpu"
	case "memory":
		verdict.Reason = "insufficient memory"
	default:
		verdict.Reason = "insufficient " + lacking
	}
	return verdict
}

func needsRoom(c *Cycle, candidate *Candidate) bool {
	return c.Workload.Replicas > 0 && candidate.Room.Has == 0
}

// Quota rejects targets where a quota allows the workload no replica.
func Quota() Plugin { return quota{} }

type quota struct{}

var overQuota = Verdict{Reason: "a quota of the namespace is used up", Resolvable: true}

func (quota) Name() string { return quotaName }

func (quota) Filter(c *Cycle, candidate *Candidate) (Verdict, error) {
	if needsRoom(c, candidate) && candidate.Room.Quota == 0 {
		return overQuota, nil
	}
	return Verdict{}, nil
}

// AboutRoom reports whether the objection is a shortage rather than a rule.
func (r Rejection) AboutRoom() bool { return aboutRoom(r.Plugin) }

func aboutRoom(plugin string) bool { return plugin == capacityName || plugin == quotaName }

// RejectionOf presents a failed [fleet.Snapshot.Check] as the objection of the plugin that guards that limit.
func RejectionOf(misfit *fleet.MisfitError) Rejection {
	rejection := Rejection{misfit.Target, capacityName, Verdict{misfit.Reason(), misfit.Limit != fleet.LimitNoTarget && misfit.Limit != fleet.LimitPreempted}}
	if misfit.Limit == fleet.LimitQuota {
		rejection.Plugin = quotaName
	}
	return rejection
}
