package policy

import (
	"cmp"
	"slices"

	"github.com/berth/berth/fleet"
)

// Placement is the result of a cycle.
type Placement struct {
	// Assignments are sorted by target.
	Assignments []fleet.Assignment
	// Term names the one of the ordered affinities that was used.
	Term string
	// LeftOut are feasible targets that a duplicated workload does without, for lack of room.
	LeftOut []Rejection

	// Refusal says why there are no assignments. It is empty on success.
	Refusal string
	// Missing is at least how many more replicas would have to fit, on one target or over several.
	Missing int32
	// Whole says that a target is of use only if it takes every replica.
	Whole bool

	// noFallback says that no later affinity term may be tried.
	noFallback bool
}

// Place filters, scores, selects targets and divides the replicas over them.
func (p *Profile) Place(c *Cycle) (Placement, error) {
	if err := p.Filter(c); err != nil {
		return Placement{}, err
	}
	return p.PlaceFiltered(c)
}

// PlaceFiltered is [Profile.Place] for a cycle that has been through [Profile.Filter].
func (p *Profile) PlaceFiltered(c *Cycle) (Placement, error) {
	if err := p.Score(c); err != nil {
		return Placement{}, err
	}
	c.preferRoom = p.preferRoom
	placement := c.PlaceWith(nil)
	if c.stopErr != nil {
		return Placement{}, c.stopErr
	}
	return placement, nil
}

// PlaceWith selects and divides again, as if some candidates had other room.
//
// It tries each affinity term on real room, and only then each with headroom. The
// refusal is that of the try that came closest. It also refuses once
// [Cycle.Checkpoint] has returned an error.
func (c *Cycle) PlaceWith(rooms map[*Candidate]fleet.Room) Placement {
	return c.PlaceAmong(rooms, nil)
}

// assumptions are what a placement takes to be true in place of what the filters found.
type assumptions struct {
	rooms    map[*Candidate]fleet.Room
	eligible map[*Candidate]bool
}

// PlaceAmong is [Cycle.PlaceWith], as if the filters had also judged some candidates
// otherwise: an entry in eligible takes the place of [Candidate.Eligible].
func (c *Cycle) PlaceAmong(rooms map[*Candidate]fleet.Room, eligible map[*Candidate]bool) Placement {
	assumed := assumptions{rooms, eligible}
	terms, restricted := termsKey.Get(c)
	if !restricted {
		terms = []affinityTerm{{}}
	}
	var closest Placement
	for _, headroom := range []bool{false, true} {
		anyHeadroom := false
		for i := range terms {
			placement, hasHeadroom := c.placeIn(&terms[i], assumed, headroom)
			if c.Checkpoint() != nil {
				return Placement{Refusal: "the cycle was stopped"}
			}
			placement.Whole = placement.Refusal != "" && c.division() == fleet.Duplicated
			switch {
			case placement.Refusal == "":
				placement.Term = terms[i].name
				return placement
			case placement.noFallback:
				return placement
			case closest.Refusal == "", placement.Missing > 0 && (closest.Missing == 0 || placement.Missing < closest.Missing):
				closest = placement
			}
			anyHeadroom = anyHeadroom || hasHeadroom
		}
		if !anyHeadroom {
			break
		}
	}
	return closest
}

// placeIn tries one term. A duplicated workload takes headroom at once, if that
// gains it a target or keeps one where it runs.
func (c *Cycle) placeIn(t *affinityTerm, assumed assumptions, headroom bool) (placement Placement, hasHeadroom bool) {
	options, hasHeadroom := c.optionsIn(t, assumed, headroom)
	placement = c.placeOn(options)
	if !headroom && hasHeadroom && c.division() == fleet.Duplicated && (placement.Refusal == "" || placement.noFallback) {
		options, _ = c.optionsIn(t, assumed, true)
		if wider := c.placeOn(options); placement.noFallback || len(wider.Assignments) > len(placement.Assignments) {
			placement = wider
		}
	}
	return placement, hasHeadroom
}

func (a assumptions) isEligible(candidate *Candidate) bool {
	if len(a.eligible) > 0 {
		if eligible, overruled := a.eligible[candidate]; overruled {
			return eligible
		}
	}
	return candidate.Eligible()
}

func (c *Cycle) division() fleet.Division {
	if c.Workload.HasNoReplicas() {
		return fleet.Duplicated
	}
	return c.Workload.Placement.Division()
}

// Constrained reports whether a placement needs more than enough room in all: the
// right targets for a spread, a weight or an affinity term.
func (c *Cycle) Constrained() bool {
	terms, _ := termsKey.Get(c)
	division := c.division()
	return len(terms) > 1 || c.Workload.Topology.Required != "" || len(c.Workload.Placement.SpreadConstraints) > 0 || division == fleet.Duplicated || division == fleet.ByStaticWeight
}

func (c *Cycle) placeOn(options []*targetOption) Placement {
	if len(c.Snapshot.Targets()) == 0 {
		return Placement{Refusal: "the fleet has no targets"}
	}
	if len(options) == 0 {
		return Placement{Refusal: "no target passes the filters"}
	}
	if c.Workload.Topology != (fleet.Topology{}) {
		return c.placeClose(options)
	}
	return c.placeAnywhere(options)
}

// placeAnywhere selects among options and divides the replicas, whatever the topology.
func (c *Cycle) placeAnywhere(options []*targetOption) Placement {
	for _, o := range options {
		o.replicas = 0 // An earlier try may have given it some.
	}
	if c.division() == fleet.Duplicated {
		return c.duplicate(options)
	}
	selected, refusal := c.selectAmong(options)
	if refusal != "" {
		return Placement{Refusal: refusal}
	}
	return c.divide(selected)
}

// Ranked returns the feasible candidates, best first.
func (c *Cycle) Ranked() []*Candidate {
	ranked := slices.Clone(c.feasible)
	slices.SortFunc(ranked, func(a, b *Candidate) int {
		return cmp.Or(cmp.Compare(b.weightedScore, a.weightedScore), cmp.Compare(a.feasibleIndex, b.feasibleIndex))
	})
	return ranked
}

// Usable returns the names of the candidates that a placement could draw on,
// whatever room they have; for a duplicated workload, only those with enough.
func (c *Cycle) Usable() []string {
	whole := c.division() == fleet.Duplicated
	names := make([]string, 0, len(c.Candidates))
	for i := range c.Candidates {
		if candidate := &c.Candidates[i]; candidate.Eligible() && (!whole || candidate.Room.Total() >= c.Workload.Replicas) {
			names = append(names, candidate.Target.Name())
		}
	}
	return names
}
