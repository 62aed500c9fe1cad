package devices

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
)

// HasClaims reports whether the inventory has seen all of a pod's own claims, or will not.
func (v *Inventory) HasClaims(claims *PodClaims) bool {
	return claims == nil || v.hidden || !slices.ContainsFunc(claims.named, func(key types.NamespacedName) bool { return v.claims[key] == nil })
}

// Wanted returns what the claims of a pod that is not bound add to its requests.
//
// A claim counts even if it is allocated, as it is just before the pod's bind, because a node is
// charged only for the claims of bound pods. The claim that the scheduler generates adds nothing,
// since it stands for requests that the pod has already. Nor does a claim that another pod pays
// for: one that is bound, or one for which it was reserved first. isBound is asked about pods of the same namespace.
func (v *Inventory) Wanted(pod string, claims *PodClaims, isBound func(pod string) bool) (wanted fleet.Resources) {
	if claims == nil || v.hidden {
		return wanted
	}
	for _, key := range claims.named {
		claim := v.claims[key]
		switch {
		case claim == nil:
		case len(claim.consumers) > 0 && claim.consumers[0] != pod, slices.ContainsFunc(claim.consumers, isBound):
		case claim.allocated:
			// An allocation outlasts its class and its devices, and the scheduler then still binds the pod.
			wanted = wanted.Add(v.WantedBy(claim).Min(v.allocatedTo(claim)))
		default:
			wanted = wanted.Add(v.WantedBy(claim))
		}
	}
	return wanted
}

// allocatedTo returns what a claim's devices count as, on whichever node they are.
func (v *Inventory) allocatedTo(claim *Claim) (allocated fleet.Resources) {
	for _, id := range claim.devices {
		allocated = allocated.Add(v.amountOf(v.findDevice(id)))
	}
	return allocated
}

// findDevice returns a device that is on one node and in its pool's newest generation, or nil.
func (v *Inventory) findDevice(id deviceID) *device {
	for slice := range v.pools[id.pool] {
		for _, d := range slice.devices {
			if d.id == id && v.onNode[d.node][id] == d {
				return d
			}
		}
	}
	return nil
}

// WantedBy returns what a claim is sure to take once it is allocated.
func (v *Inventory) WantedBy(claim *Claim) (wanted fleet.Resources) {
	for class, count := range claim.wanted {
		wanted = wanted.Add(v.names.Counted(fleet.Resources{}.With(resourceOf(class), count), false))
	}
	return wanted
}

// Count adds devices to the report of one node: those that it has, and those that its pods use.
// It changes nothing that the report points to.
func (v *Inventory) Count(report *fleet.Report, claimsOf func(*fleet.Running) *PodClaims) {
	if !v.hidden && len(v.classes) == 0 {
		return
	}
	node := report.Nodes[0]
	uncounted := v.uncountedOn(node)
	if !v.hidden {
		report.Running, node.Used = v.chargePods(node, report.Running, claimsOf)
		for _, d := range v.onNode[node.Name] {
			node.Allocatable = node.Allocatable.Add(v.amountOf(d))
		}
	}
	node.Allocatable = node.Allocatable.Without(uncounted.Has)
	report.Nodes, report.Uncounted = []fleet.Node{node}, sets.List(uncounted)
}

// uncountedOn returns the resources of which the scheduler may find more on a node than berth can count.
func (v *Inventory) uncountedOn(node fleet.Node) sets.Set[string] {
	uncounted := sets.New[string]()
	if v.hidden {
		for name := range v.listed {
			// The scheduler turns to DRA only where the node itself has none.
			if node.Allocatable.Get(name) == 0 {
				uncounted.Insert(name)
			}
		}
		return uncounted
	}
	for class := range v.remote {
		uncounted.Insert(v.names.ofClass[class]...)
	}
	for _, d := range v.onNode[node.Name] {
		doubtful := d.unsure
		if !d.whole {
			doubtful = d.classes
		}
		for _, class := range doubtful {
			uncounted.Insert(v.names.ofClass[class]...)
		}
	}
	return uncounted
}

// amountOf returns one of each name that a device has. A tainted device has 0 of each, and nil has no names.
func (v *Inventory) amountOf(d *device) (amount fleet.Resources) {
	if d == nil {
		return amount
	}
	count := int64(1)
	if d.tainted {
		count = 0
	}
	for _, class := range d.classes {
		for _, name := range v.names.ofClass[class] {
			amount = amount.With(name, count)
		}
	}
	return amount
}

// chargePods returns a node's pods with their devices in their requests, and all that is used there if that is more.
//
// A claim that several pods share is charged once, and to none of them, because evicting one would
// not free it. The exception is a pod with slots in an advance reservation: those must be seen to be in use.
func (v *Inventory) chargePods(node fleet.Node, pods []*fleet.Running, claimsOf func(*fleet.Running) *PodClaims) (charged []*fleet.Running, used fleet.Resources) {
	charged = slices.Clone(pods)
	users := map[types.NamespacedName][]*fleet.Running{}
	for i, running := range pods {
		claims := valueOf(claimsOf(running))
		requests := v.requestsOn(node, running.Requests, claims)
		if claims.named == nil && requests.Equal(running.Requests) {
			continue
		}
		charged[i] = new(*running)
		charged[i].Requests = requests
		for _, key := range claims.named {
			users[key] = append(users[key], charged[i])
		}
	}
	var shared fleet.Resources
	for key, sharers := range users {
		// The order of the pods must not decide who pays.
		slices.SortFunc(sharers, func(a, b *fleet.Running) int { return a.Compare(b.ID) })
		cost, payer := v.usedBy(node.Name, v.claims[key]), 0
		if len(sharers) > 1 {
			payer = slices.IndexFunc(sharers, func(r *fleet.Running) bool { return r.Claim != "" })
		}
		if payer < 0 {
			shared = shared.Add(cost)
		} else {
			sharers[payer].Requests = sharers[payer].Requests.Add(cost)
		}
	}
	if !shared.IsZero() {
		used = shared.Add(fleet.CostOf(charged...))
	}
	return charged, used
}

// requestsOn returns a bound pod's requests, with those that DRA has served replaced by the devices that it got.
//
// A pod may also ask for a class's resource and have no claim for it: a device plugin that has since been
// removed served it, or it was bound without the scheduler. The scheduler takes no device to be its own, so nor does berth.
func (v *Inventory) requestsOn(node fleet.Node, requests fleet.Resources, claims PodClaims) fleet.Resources {
	generated := func(name string) bool { return slices.Contains(claims.generatedFor, name) }
	rest := requests.Without(func(name string) bool {
		return generated(name) || v.names.provided[name] != "" && node.Allocatable.Get(name) == 0
	})
	if claims.generatedFor == nil {
		return rest
	}
	if claim := v.claims[claims.generated]; claim != nil && claim.allocated {
		return rest.Add(v.usedBy(node.Name, claim))
	}
	// The watch of claims is behind that of pods.
	return rest.Add(v.names.Counted(requests.Without(func(name string) bool { return !generated(name) }), false))
}

// usedBy returns what a bound pod's claim takes. A device that has left the slices is no longer
// in the node's allocatable, and so is not charged either.
func (v *Inventory) usedBy(node string, claim *Claim) (used fleet.Resources) {
	switch {
	case claim == nil:
		return used
	case !claim.allocated:
		return v.WantedBy(claim) // The watch of claims is behind that of pods.
	}
	for _, id := range claim.devices {
		used = used.Add(v.amountOf(v.onNode[node][id]))
	}
	return used
}
