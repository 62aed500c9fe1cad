package karmada

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/reservation"
)

// clusterWatch names the watch whose watermark guards the handover from a hold to a summary.
const clusterWatch = "clusters"

// summary is a Cluster, as a report that names no workload.
type summary struct {
	name    string
	version uint64
	report  *fleet.Report
}

// watchedState is what the watches show of the control plane. Events are applied as they
// come, since whether a summary is later than a binding's status depends on their order.
type watchedState struct {
	// holdTTL is how long placed pods are held if no report ever shows them.
	holdTTL time.Duration
	now     func() time.Time
	ledger  func() *reservation.View
	// notify asks for the changes to be published.
	notify func()

	mu        sync.Mutex
	summaries map[string]*fleet.Report
	// versions are those at which the summaries' figures last changed.
	versions map[string]uint64
	bindings map[fleet.ID]*binding
	// usage is by cluster, whether or not it is known.
	usage map[string]map[fleet.ID]*bindingUsage
	// read is how far the Clusters, and each kind of binding, have been read.
	read map[string]uint64
	// unsettled holds the bindings with pods that are not included yet, or are leaving.
	unsettled map[fleet.ID]sets.Set[string]
	// waiting holds the bindings that the scheduler, or berth, could not place, as each was when it began to wait.
	waiting map[fleet.ID]*binding
	// dirty holds the clusters whose published report is out of date.
	dirty sets.Set[string]
}

func newWatchedState(holdTTL time.Duration, now func() time.Time, ledger func() *reservation.View, notify func()) *watchedState {
	return &watchedState{
		holdTTL: holdTTL, now: now, ledger: ledger, notify: notify,
		summaries: map[string]*fleet.Report{}, versions: map[string]uint64{},
		bindings: map[fleet.ID]*binding{}, usage: map[string]map[fleet.ID]*bindingUsage{},
		read: map[string]uint64{}, unsettled: map[fleet.ID]sets.Set[string]{}, waiting: map[fleet.ID]*binding{}, dirty: sets.New[string](),
	}
}

func (w *watchedState) applyClusters(change feed.Change[summary]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.notify()
	gone := sets.New[string]()
	if change.Reset {
		gone = sets.KeySet(w.summaries)
	}
	for _, c := range change.Put {
		gone.Delete(c.name)
		w.putSummary(c)
	}
	for _, c := range change.Deleted {
		gone.Insert(c.name)
	}
	for name := range gone {
		delete(w.summaries, name)
		delete(w.versions, name)
		w.dirty.Insert(name)
	}
	w.read[clusterWatch] = change.ResourceVersion
}

func (w *watchedState) putSummary(c summary) {
	old, known := w.summaries[c.name]
	if known && reflect.DeepEqual(old, c.report) {
		return
	}
	w.summaries[c.name] = c.report
	w.dirty.Insert(c.name)
	if !known {
		old = &fleet.Report{}
	} else if old.Used.Equal(c.report.Used) && old.Allocatable.Equal(c.report.Allocatable) && reflect.DeepEqual(old.Models, c.report.Models) {
		return // only a label or the like has changed
	}
	w.versions[c.name] = c.version
	fall := old.Used.Sub(c.report.Used)
	for _, u := range w.usageOn(c.name) {
		u.takeInSummary(old.Used, c, !known)
		fall = u.dropLeaving(fall)
	}
}

func (w *watchedState) applyBindings(kind string, change feed.Change[*binding]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.notify()
	_, listedBefore := w.read[kind]
	gone, now := map[fleet.ID]*binding{}, w.now()
	if change.Reset {
		gone = maps.Clone(w.bindings)
		maps.DeleteFunc(gone, func(id fleet.ID, _ *binding) bool { return id.Kind != kind })
	}
	for _, b := range change.Put {
		delete(gone, b.id())
		w.putBinding(b, b.placed(), b.underGracefulEviction(), now)
		if !listedBefore {
			w.restore(b, now)
		}
	}
	for _, b := range change.Deleted {
		gone[b.id()] = b
	}
	for id, b := range gone {
		w.putBinding(b, nil, nil, now)
		delete(w.bindings, id)
		delete(w.waiting, id)
	}
	w.read[kind] = change.ResourceVersion
}

func (w *watchedState) putBinding(b *binding, placed, draining []fleet.Assignment, now time.Time) {
	id, old := b.id(), w.bindings[b.id()]
	type podsOnCluster struct{ placed, draining shares }
	clusters := map[string]podsOnCluster{}
	for _, a := range slices.Concat(old.placed(), old.underGracefulEviction()) {
		clusters[a.Target] = podsOnCluster{}
	}
	for _, a := range draining {
		clusters[a.Target] = podsOnCluster{draining: b.workload.Shares(a.Replicas)}
	}
	for _, a := range placed {
		clusters[a.Target] = podsOnCluster{placed: b.workload.Shares(a.Replicas)}
	}
	sameRequest := old != nil && old.workload.Fingerprint() == b.workload.Fingerprint()
	startMoved := old != nil && b.workload.MaxRuntimeSeconds > 0 && !old.placedAt().Equal(b.placedAt())
	for cluster, pods := range clusters {
		u := w.usageOf(cluster, id)
		before := u.reportInputs()
		u.takeInBinding(b, cluster, pods.placed, pods.draining, textOf(old.entryOn(cluster)), now)
		if !sameRequest || startMoved || u.reportInputs() != before {
			w.dirty.Insert(cluster)
		}
		w.track(id, cluster)
	}
	w.bindings[id] = b
	w.noteWaiting(old, b)
}

// restore decides what the summaries include of a binding that was there before this process.
func (w *watchedState) restore(b *binding, now time.Time) {
	hold := w.ledger().Reservation(b.id())
	for _, a := range b.placed() {
		u := w.usage[a.Target][b.id()]
		switch {
		case u == nil || len(u.wanted) == 0: // it has finished there
			continue
		case hold.On(a.Target) != nil && hold.On(a.Target).Landed: // It is a borrower, and its hold had ended.
			u.include(hold.Workload.Shares(hold.On(a.Target).Replicas))
		case hold.On(a.Target) != nil:
			u.include(hold.On(a.Target).Base)
			if hold.Write != nil && hold.Write.Attempts == 0 {
				u.since = hold.ExpiresAt.Add(-w.holdTTL)
			}
		case now.Sub(b.placedAt()) >= w.holdTTL:
			u.include(u.wanted)
		default:
			u.unrecorded = true
		}
		if report := w.summaries[a.Target]; report != nil {
			u.takeInSummary(fleet.Resources{}, summary{a.Target, w.versions[a.Target], report}, true)
		}
	}
}

func (w *watchedState) usageOf(cluster string, id fleet.ID) *bindingUsage {
	if w.usage[cluster] == nil {
		w.usage[cluster] = map[fleet.ID]*bindingUsage{}
	}
	if w.usage[cluster][id] == nil {
		w.usage[cluster][id] = &bindingUsage{}
	}
	return w.usage[cluster][id]
}

// usageOn returns the usage of a cluster in order of binding.
func (w *watchedState) usageOn(cluster string) []*bindingUsage {
	usage := slices.Collect(maps.Values(w.usage[cluster]))
	slices.SortFunc(usage, func(a, b *bindingUsage) int { return a.binding.id().Compare(b.binding.id()) })
	return usage
}

// track files a usage after a change: as unsettled, as settled, or not at all.
func (w *watchedState) track(id fleet.ID, cluster string) {
	u := w.usage[cluster][id]
	if !u.settled() {
		if w.unsettled[id] == nil {
			w.unsettled[id] = sets.New[string]()
		}
		w.unsettled[id].Insert(cluster)
		return
	}
	w.unsettled[id].Delete(cluster)
	if len(w.unsettled[id]) == 0 {
		delete(w.unsettled, id)
	}
	if u.over() {
		delete(w.usage[cluster], id)
		if len(w.usage[cluster]) == 0 {
			delete(w.usage, cluster)
		}
	}
}

// binding returns the binding with that ID, or nil, and how far its kind has been read.
func (w *watchedState) binding(id fleet.ID) (*binding, uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.bindings[id], w.read[id.Kind]
}

// named returns the binding that a reference means, or nil.
func (w *watchedState) named(reference fleet.ID) *binding {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, b := range w.bindings {
		if engine.Names(reference, id) {
			return b
		}
	}
	return nil
}

// included returns a stored placement, each part with what the reports count of it as its base.
func (w *watchedState) included(b *binding) []fleet.Assignment {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.basesOf(b)
}

func (w *watchedState) basesOf(b *binding) []fleet.Assignment {
	placed := b.placed()
	for i, a := range placed {
		if u := w.usage[a.Target][b.id()]; u != nil {
			placed[i].Base = u.included.within(b.workload.Shares(a.Replicas))
		}
	}
	return placed
}

// mayCountTwice reports whether a cluster is probably counting some pods twice, and is about to know.
func (w *watchedState) mayCountTwice(cluster string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, u := range w.usage[cluster] {
		if u.probablyIncluded() {
			return true
		}
	}
	return false
}
