package reservation

import (
	"maps"

	"github.com/berth/berth/fleet"
)

// View is the ledger at one moment, with what the watched sources had seen by
// then. It is immutable.
type View struct {
	*fleet.Snapshot

	// version is the revision at which the version key was last written.
	version int64
	// revision is the last revision of the store that the view includes.
	revision int64
	format   int
	// reportParts has the targets whose reports are split.
	reportParts map[string]partList
	queue       queue
	calls       map[fleet.ID]*PreemptCall
	watermarks  map[string]uint64
	observed    map[string]uint64
	// waiting is the latest [Observation.Waiting].
	waiting []fleet.Share
	// observedTargets came from a watch, and so outlive a reload of the store.
	observedTargets bool
	superseded      chan struct{}
}

func emptyView() *View {
	return &View{Snapshot: fleet.NewSnapshot(), superseded: make(chan struct{})}
}

// Superseded is closed once the ledger has a newer view.
func (v *View) Superseded() <-chan struct{} { return v.superseded }

// Observed returns the resourceVersion up to which the view has read a watch.
func (v *View) Observed(watch string) uint64 { return v.observed[watch] }

// Behind reports whether another replica has ended a hold because of an event
// that this view has not seen. The view then counts neither the hold nor the
// workload, and must not decide for that watch's targets.
func (v *View) Behind(watch string) bool { return v.observed[watch] < v.watermarks[watch] }

// editor builds the next view.
type editor struct {
	next  View
	fleet *fleet.Draft
	// ownsQueue and ownsCalls are set once next has its own copy, which may be changed.
	ownsQueue bool
	ownsCalls bool
	// reportsChanged is set while next lacks a report that the draft has.
	reportsChanged bool
}

func (v *View) edit() *editor {
	e := &editor{next: *v, fleet: v.Edit()}
	e.next.Snapshot, e.next.superseded = e.fleet.Snapshot(), nil
	return e
}

// view returns the result so far. The next change invalidates it.
func (e *editor) view() *View {
	e.next.Snapshot, e.reportsChanged = e.fleet.Snapshot(), false
	return &e.next
}

// records returns the result so far, except that the targets' room may be out of date.
func (e *editor) records() *View {
	if e.reportsChanged {
		return e.view()
	}
	return &e.next
}

func (e *editor) setWatermark(watch string, value *uint64) (old *uint64) {
	if was, found := e.next.watermarks[watch]; found {
		old = &was
	}
	e.next.watermarks = cloned(e.next.watermarks)
	if value == nil {
		delete(e.next.watermarks, watch)
	} else {
		e.next.watermarks[watch] = *value
	}
	return old
}

func (e *editor) setReportParts(target string, parts partList) (old partList) {
	old = e.next.reportParts[target]
	if parts == old {
		return old
	}
	e.next.reportParts = cloned(e.next.reportParts)
	if parts.count == 0 {
		delete(e.next.reportParts, target)
	} else {
		e.next.reportParts[target] = parts
	}
	return old
}

func (v *View) observing(o Observation) *View {
	next := *v
	next.observed = cloned(v.observed)
	next.observed[o.Watch] = o.ResourceVersion
	if len(o.Reports) > 0 || o.Budgets != nil || o.Waiting != nil {
		draft := v.Edit()
		if o.Waiting != nil {
			draft.CountWaiting(v.waiting, -1)
			draft.CountWaiting(o.Waiting, 1)
			next.waiting = o.Waiting
		}
		if o.Budgets != nil {
			draft.SetWatchedBudgets(o.Budgets)
		}
		for target, report := range o.Reports {
			draft.SetReport(target, report)
		}
		next.Snapshot, next.observedTargets = draft.Snapshot(), true
	}
	return &next
}

// editObservations returns an editor that has what the sources saw, and nothing from the store.
func (v *View) editObservations() *editor {
	e := emptyView().edit()
	e.next.observed, e.next.observedTargets = v.observed, v.observedTargets
	if v.observedTargets {
		e.next.waiting = v.waiting
		e.fleet.CountWaiting(v.waiting, 1)
		e.fleet.SetWatchedBudgets(v.WatchedBudgets())
		for _, t := range v.Targets() {
			e.fleet.SetReport(t.Name(), t.Report())
		}
	}
	return e
}

func cloned[V uint64 | partList](m map[string]V) map[string]V {
	clone := make(map[string]V, len(m)+1)
	maps.Copy(clone, m)
	return clone
}
