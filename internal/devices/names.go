package devices

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
)

// Names says how a cluster's resource names relate to each other. It is immutable.
type Names struct {
	// ofClass has the resource names of each class.
	ofClass map[string][]string
	// provided has all of those names, each with the one that its class always has.
	provided map[string]string
	// implied has, for a resource name, all the names that its devices are sure to have.
	implied map[string][]string
	// listed has the extended resources that some node has in its own allocatable, as from a device plugin.
	listed sets.Set[string]
	hidden bool
}

// Names returns the relations as they are now.
func (v *Inventory) Names() *Names { return v.names }

// Counted returns what a request is counted as. Applying it again changes nothing.
//
// A request for a class also takes the other names that all of the class's devices have. That is
// how a reservation under one name keeps off the pods that ask under another. An extended resource
// that some node has from a device plugin implies nothing, since that node has none of the other names.
//
// While devices are hidden, a pod is not charged an extended resource that no node lists, which DRA may provide.
func (n *Names) Counted(requests fleet.Resources, isPod bool) fleet.Resources {
	if n.hidden && isPod {
		return requests.Without(func(name string) bool { return isExtended(name) && !n.listed.Has(name) })
	}
	if len(n.implied) == 0 {
		return requests
	}
	counted := requests
	for name, amount := range requests.All() {
		for _, other := range n.implied[name] {
			if counted.Get(other) < amount {
				counted = counted.With(other, amount)
			}
		}
	}
	return counted
}

// CountRequests is [Names.Counted] for a workload.
func (n *Names) CountRequests(id fleet.ID, requests fleet.Resources) fleet.Resources {
	return n.Counted(requests, id.Kind == "Pod")
}

// HasClass reports whether some of the requests are for a resource that a class provides.
func (n *Names) HasClass(requests fleet.Resources) bool {
	for name, amount := range requests.All() {
		if amount > 0 && n.provided[name] != "" {
			return true
		}
	}
	return false
}

// FromDRA returns the requests that a node with this counted allocatable meets through DRA. If it has
// more of an extended resource than of its class, it has a device plugin, which the scheduler uses instead.
func (n *Names) FromDRA(requests, allocatable fleet.Resources) (fromDRA fleet.Resources) {
	for name, amount := range requests.All() {
		if class := n.provided[name]; class != "" && amount > 0 && allocatable.Get(name) <= allocatable.Get(class) {
			fromDRA = fromDRA.With(name, amount)
		}
	}
	return fromDRA
}

func isExtended(name string) bool { return strings.Contains(name, "/") }

// UpdateNode takes in a change of a node's own allocatable. It is empty before the node comes, and after it goes.
func (v *Inventory) UpdateNode(before, after fleet.Resources) {
	if before.Equal(after) {
		return
	}
	count := func(allocatable fleet.Resources, sign int) {
		for name, amount := range allocatable.All() {
			if amount > 0 && isExtended(name) {
				tally(v.listed, name, sign)
			}
		}
	}
	count(before, -1)
	count(after, 1)
	if sets.KeySet(v.listed).Equal(v.names.listed) {
		return
	}
	if v.hidden {
		v.changed.Insert("")
	}
	v.deriveNames()
}

func (v *Inventory) deriveNames() {
	v.names = &Names{listed: sets.KeySet(v.listed), hidden: v.hidden}
	if v.hidden {
		return
	}
	v.names.ofClass, v.names.provided, v.names.implied = v.namesOfClasses(), map[string]string{}, map[string][]string{}
	containing := v.containingClasses()
	for class, own := range v.names.ofClass {
		implied := sets.New(own...)
		for other := range containing[class] {
			implied.Insert(v.names.ofClass[other]...)
		}
		for _, name := range own {
			v.names.provided[name] = resourceOf(class)
			if !v.names.listed.Has(name) {
				v.names.implied[name] = sets.List(implied)
			}
		}
	}
}

// namesOfClasses gives an extended resource name that several classes have to the newest, as the scheduler does.
func (v *Inventory) namesOfClasses() map[string][]string {
	newestFirst := slices.SortedFunc(maps.Values(v.classes), func(a, b *Class) int {
		return cmp.Or(b.created.Compare(a.created), strings.Compare(a.name, b.name))
	})
	names, taken := map[string][]string{}, sets.New("")
	for _, class := range newestFirst {
		names[class.name] = []string{resourceOf(class.name)}
		if !taken.Has(class.extendedName) {
			taken.Insert(class.extendedName)
			names[class.name] = append(names[class.name], class.extendedName)
		}
	}
	return names
}

// containingClasses returns, for each class that has devices, the classes that select all of them.
func (v *Inventory) containingClasses() map[string]sets.Set[string] {
	containing := map[string]sets.Set[string]{}
	for selection := range v.selections {
		together := sets.New(strings.Split(selection, ",")...)
		for class := range together {
			if containing[class] == nil {
				containing[class] = together
			} else {
				containing[class] = containing[class].Intersection(together)
			}
		}
	}
	return containing
}
