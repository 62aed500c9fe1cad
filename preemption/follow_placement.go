package preemption

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// Room alone does not place every workload. A spread may allow only three regions, a Duplicated workload may
// need several targets, and a weight may be 0. Only the placement knows these rules, so it is asked: it is offered the
// seats that evictions could make, cheapest first, until it accepts. Room is then made where it would go. This proves nothing.

const (
	// maxOfferRounds bounds how often the placement is asked again, after room could not be made where it would go.
	maxOfferRounds = 32
	// offersPerBin bounds the numbers of seats that one bin offers.
	offersPerBin = 16
)

// offer is a number of seats in one bin.
type offer struct {
	bin *bin
	seatOption
}

// compareOffers goes by the victims' highest priority, and then by how many of those a seat takes.
func compareOffers(a, b offer) int {
	x, y := a.cost.top(), b.cost.top()
	return cmp.Or(cmp.Compare(x.priority, y.priority), cmp.Compare(x.replicas*int64(b.seats), y.replicas*int64(a.seats)), a.cost.compare(b.cost))
}

// followPlacement improves on the best plan, if it can. With whole, a target is of use only if it takes all the replicas.
func (s *search) followPlacement(whole bool, best *bestPlan) {
	empty := emptyPlan()
	o := offering{search: s, offers: s.offersOf(empty, whole), empty: empty, ceilings: map[*policy.Candidate]int32{}}
	p, used := o.makeAcceptedRoom(whole)
	if p == nil {
		return
	}
	p = s.removeNeedlessVictims(p)
	if c := s.costOf(p.units...); !best.beats(c) {
		*best = bestPlan{p, c}
	}
	// The targets that it has chosen meet its rules, so the best victims among those are worth a try.
	if !whole && len(used) > 1 {
		s.searchDomain(empty, used, false, best)
	}
}

func (s *search) offersOf(empty *plan, whole bool) (offers []offer) {
	for _, c := range s.candidates {
		has := s.usableRoom(empty, c)
		missing := int(s.cycle.Workload.Replicas - has)
		if missing <= 0 || s.stopped() {
			continue
		}
		bins := []*bin{s.targetBin(empty, c, has)}
		if !whole {
			bins = s.binsOf(empty, c, has)
		}
		for _, b := range bins {
			e := evictablesOf(b.choices(), b.target.Name(), b.nodeName())
			most := b.mostSeats(e, missing)
			for _, option := range b.optionsFor(e, fromChoices, most, 1+most/offersPerBin) {
				if !whole || option.seats == missing {
					offers = append(offers, offer{b, option})
				}
			}
		}
	}
	slices.SortStableFunc(offers, compareOffers)
	return offers
}

// offering is the state of followPlacement.
type offering struct {
	*search
	offers []offer
	empty  *plan
	// ceilings has the most replicas that a candidate has turned out to take.
	ceilings map[*policy.Candidate]int32
}

// makeAcceptedRoom returns a plan that places the workload, or nil, and the candidates that it would go to.
func (o *offering) makeAcceptedRoom(whole bool) (p *plan, used []*policy.Candidate) {
	p = o.empty
	for range maxOfferRounds {
		accepts := func(count int) bool { return o.placeWith(p, o.roomsWith(p, count)).Refusal == "" }
		if o.exhausted() || !accepts(len(o.offers)) {
			return nil, nil
		}
		offered, wanted := o.roomsWith(p, sort.Search(len(o.offers), accepts)), map[*policy.Candidate]int32{}
		used = nil
		for _, a := range o.placeWith(p, offered).Assignments {
			c := o.cycle.Candidate(a.Target)
			used, wanted[c] = append(used, c), a.Replicas
		}
		next, complete := o.makeRooms(p, wanted, whole)
		if complete && !o.suffices(next) { // Its choice also depended on room that it would not use.
			next, complete = o.makeRooms(next, offered, whole)
		}
		if o.suffices(next) {
			return next, used
		}
		if complete {
			break
		}
		p = next
	}
	return nil, nil
}

// roomsWith returns the replicas that the first offers give room for, on the candidates where a plan gives less.
func (o *offering) roomsWith(p *plan, count int) map[*policy.Candidate]int32 {
	seats, rooms := map[*bin]int{}, map[*policy.Candidate]int32{}
	for _, offered := range o.offers[:count] {
		seats[offered.bin] = max(seats[offered.bin], offered.seats)
	}
	for b, n := range seats {
		rooms[b.candidate] = clamp(int64(rooms[b.candidate]) + int64(n))
	}
	for c, more := range rooms {
		rooms[c] = clamp(min(int64(o.usableRoom(o.empty, c))+int64(more), int64(o.cycle.Workload.Replicas)))
		if ceiling, known := o.ceilings[c]; known {
			rooms[c] = min(rooms[c], ceiling)
		}
	}
	maps.DeleteFunc(rooms, func(c *policy.Candidate, replicas int32) bool { return replicas <= o.usableRoom(p, c) })
	return rooms
}

// placeWith places the workload as if some candidates had room for more replicas than under a plan.
func (o *offering) placeWith(p *plan, replicas map[*policy.Candidate]int32) policy.Placement {
	trial := *p
	trial.rooms, trial.assumedCured = maps.Clone(p.rooms), map[*policy.Candidate]bool{}
	for c, n := range replicas {
		room := o.room(p, c)
		room.Capacity, room.Quota = n, fleet.Unlimited
		trial.rooms[c], trial.assumedCured[c] = room, true
	}
	return o.place(&trial)
}

// makeRooms makes as much of the wanted room as it can, and reports whether that is all of it.
func (o *offering) makeRooms(p *plan, wanted map[*policy.Candidate]int32, whole bool) (next *plan, complete bool) {
	complete = true
	for _, c := range o.candidates {
		if wanted[c] == 0 {
			continue
		}
		next = o.makeRoom(p, c, wanted[c])
		if next == nil {
			next, complete = p, false
			if !whole {
				next = o.makeMostRoom(p, c, wanted[c]-1)
			}
			o.ceilings[c] = o.usableRoom(next, c)
		}
		p = next
	}
	return p, complete
}

// makeMostRoom returns the plan that makes room for the most replicas on a candidate, up to a limit.
func (s *search) makeMostRoom(p *plan, c *policy.Candidate, high int32) *plan {
	best := p
	for low := s.usableRoom(p, c) + 1; low <= high; {
		middle := low + (high-low)/2
		if next := s.makeRoom(p, c, middle); next != nil {
			best, low = next, middle+1
		} else {
			high = middle - 1
		}
	}
	return best
}
