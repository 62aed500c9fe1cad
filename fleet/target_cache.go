package fleet

import "hash/maphash"

// targetCache is what a cycle reads of nearly every target, copied into the target
// itself. Over thousands of targets, each pointer followed costs more than all the arithmetic.
type targetCache struct {
	reportFlags
	// inlineRoom and inlineTotal back the room and the capacity, unless they list more than a node with GPUs does.
	inlineRoom   [inlineResources]amount
	runningNames nameFilter
	allocatable  Resources
	inlineTotal  [inlineResources]amount
}

const inlineResources = 7

// reportFlags are the facts about a report that let a cycle skip work.
type reportFlags struct {
	// totalsOnly says that only totals limit the room: no quota, no headroom, at most one node.
	totalsOnly bool
	// tainted is set for a taint on the target or on any node.
	tainted, deleting bool
	// multiNode is set where pods must be laid on nodes one by one.
	multiNode bool
	// hasUncounted is set where the report leaves some resource uncounted.
	hasUncounted bool
}

func (s *reportState) setFlags() {
	s.multiNode, s.hasUncounted = s.spansNodes(), len(s.report.Uncounted) > 0
	s.totalsOnly = len(s.quotaLeft) == 0 && s.withoutHeadroom == nil && !s.spansNodes()
	s.tainted, s.deleting = len(s.report.Taints) > 0, s.report.Deleting
	for i := range s.nodes {
		s.tainted = s.tainted || len(s.nodes[i].Taints) > 0
	}
	for _, r := range s.running {
		s.runningNames.add(hashOf(r.Name))
	}
}

// fillCache fills in the cache of a target that is otherwise complete.
func (t *Target) fillCache() {
	t.reportFlags, t.runningNames = t.state.reportFlags, t.state.runningNames
	t.room = Resources{append(t.inlineRoom[:0], t.room.amounts...)}
	t.allocatable = Resources{append(t.inlineTotal[:0], t.state.allocatable.amounts...)}
	if t.state.withoutHeadroom == nil {
		t.realRoom = t.room
	}
}

// nameFilter is a Bloom filter of the names that run on a target. Its seed is
// random, which changes how soon a name is ruled out, and never the answer.
type nameFilter [8]uint64

var nameSeed = maphash.MakeSeed()

func hashOf(name string) uint64 { return maphash.String(nameSeed, name) }

func maskOf(hash uint64) uint64 { return 1<<(hash>>8%64) | 1<<(hash>>16%64) | 1<<(hash>>24%64) }

func (f *nameFilter) add(hash uint64) { f[hash%8] |= maskOf(hash) }

func (f *nameFilter) mayHave(hash uint64) bool { return f[hash%8]&maskOf(hash) == maskOf(hash) }
