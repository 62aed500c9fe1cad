package kube

import (
	"maps"
	"slices"

	"github.com/berth/berth/fleet"
)

// waitingSizes counts the pods that wait for devices, by their requests. The fragmentation score keeps room
// for such sizes. A pod that asks by a claim counts only once it is bound, since its size is not in the pod.
type waitingSizes struct {
	byRequests map[string]fleet.Share
	changed    bool
}

// replacePod takes in a change of a pod. Either version may be nil.
func (w *waitingSizes) replacePod(old, current *pod) {
	if old != nil && current != nil && old.waits() == current.waits() && old.running.Requests.Equal(current.running.Requests) {
		return
	}
	w.add(old, -1)
	w.add(current, 1)
}

func (w *waitingSizes) add(p *pod, pods int64) {
	if p == nil || !p.waits() || !p.running.Requests.HasDevices() {
		return
	}
	if w.byRequests == nil {
		w.byRequests = map[string]fleet.Share{}
	}
	key := p.running.Requests.String()
	share := fleet.Share{Replicas: w.byRequests[key].Replicas + pods, Cost: p.running.Requests}
	if share.Replicas == 0 {
		delete(w.byRequests, key)
	} else {
		w.byRequests[key] = share
	}
	w.changed = true
}

// takeChange returns all the sizes if any has changed since the last call, and otherwise nil.
func (w *waitingSizes) takeChange() []fleet.Share {
	if !w.changed {
		return nil
	}
	w.changed = false
	return slices.AppendSeq([]fleet.Share{}, maps.Values(w.byRequests))
}
