package policy

import "container/heap"

// weightedTarget is a target among which replicas are divided by weight.
type weightedTarget struct {
	*targetOption
	weight int64 // above 0
	// given is the replicas that it gets, up to limit.
	given, limit int32
}

// apportion divides replicas by Webster's method: each in turn goes to the target with the highest
// weight ÷ (2 × given + 1) that is not full. Ties go to the target with fewer replicas, then by name,
// in reverse if reversed is set. It reorders targets.
//
// With weights 5 and 2, the quotients are 5, 1.67, 1 and 2, 0.67. So 4 replicas are divided 3 to 1.
func apportion(targets []weightedTarget, replicas int32, reversed bool) {
	queue := &shareHeap{targets, reversed}
	for queue.giveCertain(&replicas) {
	}
	heap.Init(queue)
	for ; replicas > 0 && len(queue.open) > 0; replicas-- {
		queue.open[0].given++
		if queue.open[0].given == queue.open[0].limit {
			queue.markFull(0)
		}
		if len(queue.open) > 0 {
			heap.Fix(queue, 0)
		}
	}
}

// shareHeap holds the targets that are not full, with the one that gets the next replica on top.
type shareHeap struct {
	open     []weightedTarget
	reversed bool
}

// giveCertain gives each target the replicas that it is sure to get, so that a million are not handed
// out one by one. It reports whether that filled any target, which leaves more for the others.
func (h *shareHeap) giveCertain(left *int32) (filled bool) {
	var totalWeight float64
	// Webster's method rounds each share to the nearest, so rounding takes at most half a replica per target from the pool.
	const nearlyHalf = 0.499
	pool := int64(*left) - int64(len(h.open)+1)/2
	for _, t := range h.open {
		totalWeight, pool = totalWeight+float64(t.weight), pool+int64(t.given)
	}
	for i := len(h.open) - 1; i >= 0 && pool > 0; i-- {
		t := &h.open[i]
		if sure := min(int32(float64(pool)*(float64(t.weight)/totalWeight)+nearlyHalf), t.limit); sure > t.given {
			*left, t.given = *left-(sure-t.given), sure
		}
		if t.given == t.limit {
			h.markFull(i)
			filled = true
		}
	}
	return filled
}

// markFull takes a target off the heap. It stays in the caller's slice.
func (h *shareHeap) markFull(i int) {
	last := len(h.open) - 1
	h.Swap(i, last)
	h.open = h.open[:last]
}

func (h *shareHeap) Len() int      { return len(h.open) }
func (h *shareHeap) Swap(i, j int) { h.open[i], h.open[j] = h.open[j], h.open[i] }

func (h *shareHeap) Less(i, j int) bool {
	a, b := &h.open[i], &h.open[j]
	switch x, y := float64(a.weight)/(2*float64(a.given)+1), float64(b.weight)/(2*float64(b.given)+1); {
	case x != y:
		return x > y
	case a.given != b.given:
		return a.given < b.given
	}
	return (a.index < b.index) != h.reversed
}

// Push and Pop complete heap.Interface. Targets only ever leave, through markFull.
func (*shareHeap) Push(any) { panic("unused") }
func (*shareHeap) Pop() any { panic("unused") }
