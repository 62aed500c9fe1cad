package waiting

import (
	"math"
	"math/bits"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
)

// neverPreempts is the priority of a demand that can use only free room.
const neverPreempts = math.MinInt32

var emptyFleet = fleet.NewSnapshot()

// demand is what one replica asks for. Waiters that ask for the same share one, so that
// the fleet is measured once for all of them.
type demand struct {
	key   demandKey
	cost  fleet.Resources
	class *sizeClass
	// newcomer asks for the same, and has nothing anywhere. It measures quotas. A class has none.
	newcomer *fleet.Ask
	// waiters counts those that share it.
	waiters int
	// counted is how many replicas fitted in the whole fleet at a time when the class had gained gainedWhenCounted.
	counted, gainedWhenCounted int64
	// promising is what promisingTargets returned when the class had gained gainedWhenListed.
	promising        []*fleet.Target
	gainedWhenListed int64
}

type demandKey struct {
	cost, namespace, priorityClass string
	priority                       int32
}

// sizeClass stands for all the demands of one priority whose costs round down to the same. Its own demand is that
// rounded cost, so it fits wherever one of them does. A change to the fleet is measured only for each class.
//
// Say that 10,000 waiters ask for 10,000 different amounts between 66 and 80 CPU. They make one class, of 65,536
// milli-CPU. A release that leaves 60 CPU on a node is compared with that, and none of the 10,000 demands is read.
// One that leaves 70 CPU passes the class, and only then are its demands compared with that node one by one.
type sizeClass struct {
	demand
	// gained adds up the replicas that each target could take when it loosened. It never falls.
	gained int64
	// loosened are the targets of the latest change that may take a replica.
	loosened []*reclaimable
	// inactive are its waiters that wait only for room. None of them asks for fewer replicas than fewestReplicas.
	inactive       sets.Set[*status]
	fewestReplicas int64
}

// significantBits is how many leading bits of an amount tell classes apart. With 3, rounding takes off less than a fifth.
const significantBits = 3

func roundedDown(cost fleet.Resources) (rounded fleet.Resources) {
	for resource, amount := range cost.All() {
		dropped := max(0, bits.Len64(uint64(amount))-significantBits)
		rounded = rounded.With(resource, amount>>dropped<<dropped)
	}
	return rounded
}

// demandOf returns what one replica of a waiter costs, and the key that it shares with those that ask for the same.
func demandOf(w *Waiter) (key demandKey, cost fleet.Resources) {
	for _, pods := range w.Workload.Shares(1) {
		cost = cost.Add(pods.Cost.Times(pods.Replicas))
	}
	key = demandKey{cost.String(), w.Workload.Namespace, w.Workload.PriorityClassName, neverPreempts}
	if w.Preempts {
		key.priority = w.Workload.Priority
	}
	return key, cost
}

// newDemand returns a demand that has not been counted yet, and so may fit any number of times.
func newDemand(key demandKey, cost fleet.Resources, class *sizeClass) *demand {
	return &demand{key: key, cost: cost, class: class, counted: fleet.Unlimited, gainedWhenCounted: class.gained}
}

// most is never less than the replicas that fit in the whole fleet.
func (d *demand) most() int64 { return d.counted + (d.class.gained - d.gainedWhenCounted) }

// promisingTargets returns the targets that loosened in the latest change, and may take a replica.
func (d *demand) promisingTargets() []*fleet.Target {
	if len(d.class.loosened) == 0 {
		return nil
	}
	if d.gainedWhenListed != d.class.gained {
		d.promising, d.gainedWhenListed = nil, d.class.gained
		for _, room := range d.class.loosened {
			if room.replicasOf(d) > 0 {
				d.promising = append(d.promising, room.target)
			}
		}
	}
	return d.promising
}
