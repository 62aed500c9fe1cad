package simulate

import (
	"fmt"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/manifest/objects"
)

// batch is one request to the engine: for one workload, or for the Pods of a gang that ask for the same.
// As on a server, 8 such Pods are one request for 8 replicas, so that their victims are chosen once for all of them.
type batch struct {
	request engine.Request
	// members are the indexes of its workloads within their turn, which is the list of those that start together.
	members []int
}

func (s *simulation) batchesOf(turn []objects.Pending) (batches []*batch) {
	podsByShape := map[string]*batch{}
	for i, p := range turn {
		own := &batch{request: s.requestOf(p), members: []int{i}}
		if len(turn) == 1 || p.Workload.Kind != kube.KindPod {
			batches = append(batches, own)
			continue
		}
		shape := p.Workload.Fingerprint()
		if like := podsByShape[shape]; like != nil {
			like.members = append(like.members, i)
			like.request.Workload.Replicas++
		} else {
			podsByShape[shape] = own
			batches = append(batches, own)
		}
	}
	return batches
}

// share gives each member its part of the batch's decision. The first has all the victims, so that each is listed once.
func (b *batch) share(whole engine.Decision, byWorkload []engine.Decision) {
	if len(b.members) == 1 {
		byWorkload[b.members[0]] = whole
		return
	}
	if whole.Outcome == engine.Unschedulable {
		whole.Reason = fmt.Sprintf("it is one of %d like pods that start together: %s", len(b.members), whole.Reason)
	}
	var places []fleet.Assignment
	for _, a := range whole.Assignments {
		for range a.Replicas {
			places = append(places, fleet.Assignment{Target: a.Target, Replicas: 1, OnLoan: a.OnLoan})
		}
	}
	for n, member := range b.members {
		own := whole
		if n < len(places) {
			own.Assignments = places[n : n+1]
		}
		if n > 0 {
			own.Victims = nil
		}
		byWorkload[member] = own
	}
}
