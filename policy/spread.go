package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/berth/berth/fleet"
)

// spreadBounds is a spread constraint with its defaults filled in.
type spreadBounds struct {
	fleet.SpreadConstraint
	minGroups, maxGroups int
}

func boundsOf(constraint fleet.SpreadConstraint) spreadBounds {
	return spreadBounds{constraint, max(1, constraint.MinGroups), cmp.Or(max(0, constraint.MaxGroups), math.MaxInt32)}
}

func (b spreadBounds) noun() string {
	if b.SpreadByLabel != "" {
		return fmt.Sprintf("values of the label %q", b.SpreadByLabel)
	}
	return cmp.Or(b.SpreadByField, fleet.FieldCluster) + "s"
}

func byCluster(constraint fleet.SpreadConstraint) bool {
	return constraint.SpreadByLabel == "" && cmp.Or(constraint.SpreadByField, fleet.FieldCluster) == fleet.FieldCluster
}

// groupsOf returns the groups that a target is in. Only zones can be several.
func groupsOf(t *fleet.Target, constraint fleet.SpreadConstraint, one *[1]string) []string {
	if constraint.SpreadByLabel == "" {
		return fieldValues(t.Report(), constraint.SpreadByField, one)
	}
	value, labelled := t.Report().Labels[constraint.SpreadByLabel]
	if !labelled {
		return nil
	}
	one[0] = value
	return one[:]
}

// spread is a placement's constraints: one on the number of targets, and any on groups of them.
type spread struct {
	cycle    *Cycle
	clusters spreadBounds
	groups   []spreadBounds
	// replicas is how many the selection must have room for in all. A duplicated workload needs none.
	replicas int64
}

// selectAmong picks the targets that the spread constraints allow, from options
// that are sorted best first. The constraints bound the selection, not the
// targets that end up with replicas.
func (c *Cycle) selectAmong(options []*targetOption) (selected []*targetOption, refusal string) {
	constraints := c.Workload.Placement.SpreadConstraints
	if len(constraints) == 0 || c.ignoresSpread() {
		return options, ""
	}
	s := spread{cycle: c, clusters: boundsOf(fleet.SpreadConstraint{})}
	if c.division() != fleet.Duplicated {
		s.replicas = int64(c.Workload.Replicas)
	}
	for _, constraint := range constraints {
		if byCluster(constraint) {
			s.clusters = boundsOf(constraint)
		} else {
			s.groups = append(s.groups, boundsOf(constraint))
		}
	}
	if len(options) < s.clusters.minGroups {
		return nil, tooFew(s.clusters, len(options))
	}
	if len(s.groups) == 0 {
		return s.bestTargets(options), ""
	}
	for i, b := range s.groups {
		if c.Checkpoint() != nil {
			return nil, "the cycle was stopped"
		}
		groups := c.groupBy(options, b, s.clusters)
		if len(groups) < b.minGroups {
			return nil, tooFew(b, len(groups))
		}
		if i == 0 && len(s.groups) == 1 {
			selected = s.fromGroups(c.chooseGroups(groups, b, s.clusters.minGroups))
		}
	}
	// Karmada does not look beyond the regions that it ranks best, even if they lack room.
	settled := s.groups[0].SpreadByField == fleet.FieldRegion || roomOf(selected) >= s.replicas
	if !settled || len(selected) < s.clusters.minGroups || len(selected) > s.clusters.maxGroups {
		selected = s.search(options)
	}
	if selected == nil {
		return nil, "no selection of targets meets all the spread constraints"
	}
	return selected, ""
}

// ignoresSpread follows Karmada: a list of weights already says where replicas go.
func (c *Cycle) ignoresSpread() bool {
	if c.Workload.Placement.Division() != fleet.ByStaticWeight {
		return false
	}
	weights := c.Workload.Placement.ReplicaScheduling.WeightPreference
	return weights == nil || len(weights.StaticWeightList) > 0
}

func tooFew(b spreadBounds, have int) string {
	return fmt.Sprintf("the spread needs %d %s, and there are %d", b.minGroups, b.noun(), have)
}

// bestTargets takes as many as it may. While they lack room, it trades the worst
// of them for the roomiest of the others.
func (s *spread) bestTargets(options []*targetOption) []*targetOption {
	if s.clusters.maxGroups >= len(options) {
		return options
	}
	options = slices.Clone(options)
	selected, others := options[:s.clusters.maxGroups], options[s.clusters.maxGroups:]
	room := roomOf(selected)
	for i := len(selected) - 1; i >= 0 && room < s.replicas; i-- {
		if s.cycle.checkpointAt(i) != nil {
			break
		}
		roomiest := 0
		for j, o := range others {
			if o.totalRoom > others[roomiest].totalRoom {
				roomiest = j
			}
		}
		if gain := others[roomiest].totalRoom - selected[i].totalRoom; gain > 0 {
			selected[i], others[roomiest], room = others[roomiest], selected[i], room+int64(gain)
		}
	}
	return selected
}

func roomOf(options []*targetOption) (room int64) {
	for _, o := range options {
		room += int64(o.totalRoom)
	}
	return room
}

// fromGroups takes the best target of each group, and then the best of their others.
func (s *spread) fromGroups(groups []*spreadGroup) []*targetOption {
	var selected, others []*targetOption
	taken := map[*targetOption]bool{} // a target in several zones is in several groups
	for _, g := range groups {
		if best := g.members[0]; !taken[best] {
			selected, taken[best] = append(selected, best), true
		}
	}
	for _, g := range groups {
		others = append(others, g.members[1:]...)
	}
	slices.SortFunc(others, compareOptions)
	others = slices.DeleteFunc(slices.Compact(others), func(o *targetOption) bool { return taken[o] })
	return append(selected, others[:min(len(others), max(0, s.clusters.maxGroups-len(selected)))]...)
}
