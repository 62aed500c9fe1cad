package fleet

import (
	"iter"
	"math"
	"math/bits"
	"slices"
	"strings"
	"unique"
)

// Resource names that the arithmetic treats specially.
const (
	// CPU is counted in milli-units; every other resource in whole units.
	CPU = "cpu"
	// Pods is taken once by every replica, and is unlimited where it is not listed.
	Pods = "pods"
)

// maxAmount bounds every stated amount. Sums saturate above it, so a sum that
// overflowed exceeds any capacity and is refused rather than wrapped.
const maxAmount = 1 << 62

// Resources is an immutable vector of non-negative amounts. The zero value is
// empty, and a resource that is not listed reads as 0.
type Resources struct {
	amounts []amount // sorted by name
}

type amount struct {
	// key is the interned name, so that arithmetic compares pointers rather than text.
	key   unique.Handle[string]
	value int64
}

func amountOf(name string, value int64) amount { return amount{unique.Make(name), value} }

func (a amount) name() string { return a.key.Value() }

func compareNames(a, b amount) int { return strings.Compare(a.name(), b.name()) }

var onePod = Resources{[]amount{amountOf(Pods, 1)}}

// Get returns the amount of a resource.
func (r Resources) Get(name string) int64 {
	value, _ := r.Lookup(name)
	return value
}

// Lookup returns the amount of a resource, and whether it is listed.
func (r Resources) Lookup(name string) (int64, bool) {
	for i := range r.amounts {
		if r.amounts[i].name() == name {
			return r.amounts[i].value, true
		}
	}
	return 0, false
}

func (r Resources) get(key unique.Handle[string]) int64 {
	for _, a := range r.amounts {
		if a.key == key {
			return a.value
		}
	}
	return 0
}

// All yields the listed resources in order of name.
func (r Resources) All() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for _, a := range r.amounts {
			if !yield(a.name(), a.value) {
				return
			}
		}
	}
}

// IsZero reports whether no resource is listed.
func (r Resources) IsZero() bool { return len(r.amounts) == 0 }

// Covers reports whether r has at least as much of everything as need.
func (r Resources) Covers(need Resources) bool {
	for _, a := range need.amounts {
		if a.value > r.get(a.key) {
			return false
		}
	}
	return true
}

// Equal reports whether all amounts are the same.
func (r Resources) Equal(o Resources) bool {
	return slices.Equal(r.amounts, o.amounts) || r.Covers(o) && o.Covers(r)
}

// Add returns r + o.
func (r Resources) Add(o Resources) Resources {
	if o.IsZero() {
		return r
	}
	sum := r.clone()
	sum.accumulate(o, 1)
	return sum
}

// Sub returns r − o, never below 0. It lists the resources that r lists.
func (r Resources) Sub(o Resources) Resources {
	if o.IsZero() {
		return r
	}
	rest := r.clone()
	rest.deduct(o, 1)
	return rest
}

// Times returns n × r.
func (r Resources) Times(n int64) Resources {
	if n == 1 {
		return r
	}
	product := r.clone()
	for i := range product.amounts {
		product.amounts[i].value = multiply(product.amounts[i].value, n)
	}
	return product
}

// Max returns the larger amount of each resource.
func (r Resources) Max(o Resources) Resources {
	if r.IsZero() {
		return o
	}
	return r.Add(o.Sub(r))
}

// Min returns the smaller amount of each resource that r lists.
func (r Resources) Min(o Resources) Resources { return r.Sub(r.Sub(o)) }

// With returns r with the amount of one resource set.
func (r Resources) With(name string, value int64) Resources {
	return r.Without(func(listed string) bool { return listed == name }).Add(Resources{[]amount{amountOf(name, min(max(0, value), maxAmount))}})
}

// Without returns r less the resources that drop picks.
func (r Resources) Without(drop func(name string) bool) Resources {
	dropped := func(a amount) bool { return drop(a.name()) }
	if !slices.ContainsFunc(r.amounts, dropped) {
		return r
	}
	return Resources{slices.DeleteFunc(r.clone().amounts, dropped)}
}

// fitCount returns how many times cost fits into r.
func (r Resources) fitCount(cost Resources) int64 {
	n := int64(math.MaxInt64)
	for _, a := range cost.amounts {
		if a.value > 0 {
			n = min(n, r.get(a.key)/a.value)
		}
	}
	return n
}

// saturated reports whether a sum overflowed, and so cannot be taken apart again.
func (r Resources) saturated() bool {
	return slices.ContainsFunc(r.amounts, func(a amount) bool { return a.value == math.MaxInt64 })
}

// nonZero drops the resources of which there is none.
func (r Resources) nonZero() Resources {
	isZero := func(a amount) bool { return a.value == 0 }
	if !slices.ContainsFunc(r.amounts, isZero) {
		return r
	}
	return Resources{slices.DeleteFunc(r.clone().amounts, isZero)}
}

// restrictTo returns r's amounts of exactly the resources that limits lists.
func (r Resources) restrictTo(limits Resources) Resources {
	kept := limits.clone()
	for i := range kept.amounts {
		kept.amounts[i].value = r.get(kept.amounts[i].key)
	}
	return kept
}

// asCapacity makes pod slots unlimited where they are not listed.
func (r Resources) asCapacity() Resources {
	if _, listed := r.Lookup(Pods); listed {
		return r
	}
	return r.Add(onePod.Times(maxAmount))
}

func (r Resources) clone() Resources { return Resources{slices.Clone(r.amounts)} }

// accumulate adds n × o in place. The caller must own r's memory.
func (r *Resources) accumulate(o Resources, n int64) {
	for _, a := range o.amounts {
		i := slices.IndexFunc(r.amounts, func(listed amount) bool { return listed.key == a.key })
		if i < 0 {
			i, _ = slices.BinarySearchFunc(r.amounts, a, compareNames)
			r.amounts = slices.Insert(r.amounts, i, amount{key: a.key})
		}
		r.amounts[i].value = add(r.amounts[i].value, multiply(a.value, n))
	}
}

// accumulateNonZero is accumulate for a long-lived sum: it lists no resource for an amount
// of 0. Arithmetic takes time with each listed name, and callers can make up any number of them.
func (r *Resources) accumulateNonZero(o Resources, n int64) {
	for i, a := range o.amounts {
		if a.value > 0 && n > 0 {
			r.accumulate(Resources{o.amounts[i : i+1]}, n)
		}
	}
}

// deduct takes n × o away in place. The caller must own r's memory.
func (r *Resources) deduct(o Resources, n int64) {
	for i := range r.amounts {
		a := &r.amounts[i]
		a.value = max(0, a.value-multiply(o.get(a.key), n))
	}
}

func add(a, b int64) int64 {
	if a > math.MaxInt64-b {
		return math.MaxInt64
	}
	return a + b
}

func multiply(a, b int64) int64 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high != 0 || low > math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(low)
}

// capped lowers, in place, a sum of capacities to below the level at which sums of requests saturate.
func (r Resources) capped() Resources {
	for i := range r.amounts {
		r.amounts[i].value = min(r.amounts[i].value, maxAmount)
	}
	return r
}

// withDefaults adds from o the resources that r does not list.
func (r Resources) withDefaults(o Resources) Resources { return r.Add(o.Sub(o.restrictTo(r))) }
