package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth/berth/fleet"
)

// topologyDomain is the options that have one value of a label or, for a preferred topology, a few.
type topologyDomain struct {
	value   string
	values  int
	options []*targetOption
	// current is the replicas that the workload has there, and room all that fit.
	current, room int64
}

func (d *topologyDomain) add(options ...*targetOption) {
	d.options = append(d.options, options...)
	for _, o := range options {
		d.current, d.room = d.current+int64(o.current), d.room+int64(o.totalRoom)
	}
}

// placeClose keeps the replicas within the workload's topology. It takes the domain that they fit
// most tightly, and so leaves the roomy ones to larger workloads. Of racks with room for 3, 5 and 8, 4 replicas get the second.
func (c *Cycle) placeClose(options []*targetOption) Placement {
	topology, replicas := c.Workload.Topology, int64(c.Workload.Replicas)
	domains := c.requiredDomains(options)
	var tries []*topologyDomain
	for _, domain := range domains {
		if topology.Preferred != "" {
			tries = append(tries, c.fewestValues(domain.options, topology.Preferred))
		}
		// Another rule, such as a spread, may need more of the domain.
		whole := *domain
		whole.values = len(options) + 1
		tries = append(tries, &whole)
	}
	slices.SortStableFunc(tries, func(a, b *topologyDomain) int {
		return cmp.Or(cmp.Compare(min(b.room, replicas), min(a.room, replicas)), cmp.Compare(a.values, b.values), cmp.Compare(a.room, b.room))
	})

	closest := Placement{Refusal: "no target has the label of the required topology"}
	for i, try := range tries {
		if i > 0 && try.room < replicas || c.Checkpoint() != nil {
			break
		}
		placement := c.placeAnywhere(try.options)
		if placement.Refusal == "" {
			return placement
		}
		if i == 0 {
			closest = placement
		}
	}
	if topology.Required != "" && len(tries) > 0 {
		closest.Refusal += fmt.Sprintf(" within one value of the label %q", topology.Required)
	}
	return closest
}

// requiredDomains returns the domains of the required topology that the workload may use, or else one with all the options.
func (c *Cycle) requiredDomains(options []*targetOption) []*topologyDomain {
	label := c.Workload.Topology.Required
	if label == "" {
		all := &topologyDomain{}
		all.add(options...)
		return []*topologyDomain{all}
	}
	domains, _ := domainsBy(options, label)
	if value, bound := c.currentValueOf(label); bound {
		return slices.DeleteFunc(domains, func(d *topologyDomain) bool { return d.value != value })
	}
	return domains
}

// currentValueOf returns the value of a label that most of the workload's replicas are on. It grows only
// there, since a roomier domain is no reason to move what runs.
func (c *Cycle) currentValueOf(label string) (value string, bound bool) {
	if c.Ask.Fresh() {
		return "", false
	}
	replicas := map[string]int64{}
	for i := range c.Candidates {
		candidate := &c.Candidates[i]
		if candidate.Room.Has == 0 || !candidate.Eligible() || candidate.Room.Preempted {
			continue
		}
		if on, labelled := candidate.Target.Report().Labels[label]; labelled {
			replicas[on] += int64(candidate.Room.Has)
			if !bound || replicas[on] > replicas[value] {
				value, bound = on, true
			}
		}
	}
	return value, bound
}

// domainsBy groups options by a label, in order of its values. Each that lacks the label is a domain apart.
func domainsBy(options []*targetOption, label string) (domains, unlabelled []*topologyDomain) {
	byValue := map[string]*topologyDomain{}
	for _, o := range options {
		value, labelled := o.Target.Report().Labels[label]
		domain := byValue[value]
		switch {
		case !labelled:
			domain = &topologyDomain{}
			unlabelled = append(unlabelled, domain)
		case domain == nil:
			domain = &topologyDomain{value: value}
			byValue[value], domains = domain, append(domains, domain)
		}
		domain.add(o)
	}
	slices.SortFunc(domains, func(a, b *topologyDomain) int { return cmp.Compare(a.value, b.value) })
	return domains, unlabelled
}

// fewestValues returns the options on as few values of a label as have room for the workload: those
// that it is on, then the roomiest, and for the rest the one that it fits most tightly.
func (c *Cycle) fewestValues(options []*targetOption, label string) *topologyDomain {
	domains := slices.Concat(domainsBy(options, label))
	isKept := func(d *topologyDomain) bool { return d.current > 0 && !c.Ask.Fresh() }
	chosen := &topologyDomain{}
	for _, d := range domains {
		if isKept(d) {
			chosen.add(d.options...)
			chosen.values++
		}
	}
	domains = slices.DeleteFunc(domains, isKept)
	slices.SortStableFunc(domains, func(a, b *topologyDomain) int { return cmp.Compare(b.room, a.room) })
	for ; len(domains) > 0 && (chosen.room < int64(c.Workload.Replicas) || chosen.values == 0); domains = domains[1:] {
		next, missing := domains[0], int64(c.Workload.Replicas)-chosen.room
		for _, d := range domains {
			if d.room < missing {
				break
			}
			if d.room < next.room {
				next = d
			}
		}
		chosen.add(next.options...)
		chosen.values++
	}
	slices.SortFunc(chosen.options, compareOptions)
	return chosen
}

// lacksTopologyLabel reports whether a target is in no domain of a workload's required topology.
func lacksTopologyLabel(w *fleet.Workload, t *fleet.Target) bool {
	_, labelled := t.Report().Labels[w.Topology.Required]
	return w.Topology.Required != "" && !labelled
}
