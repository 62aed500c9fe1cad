package reservation

import (
	"maps"
	"time"

	"github.com/berth/berth/fleet"
)

// PreemptCall is what kube-scheduler said in a preempt call that berth declined. The
// scheduler may not ask again for five minutes, so the call is stored for whichever
// replica is running when victims become available.
//
// It holds no room. A build that ignores it cannot over-commit, so it leaves the
// store's format as it is.
type PreemptCall struct {
	// Victims has the nodes where the scheduler's own rules would admit the pod, each
	// with the UIDs of the pods that the scheduler would evict there.
	Victims map[string][]string `json:"victims"`
	// Suitable and Refused are for the members of a gang, in place of Victims: the nodes that the
	// scheduler has offered or named so far, and those whose room it would not use. Both are sorted.
	Suitable []string  `json:"suitable,omitempty"`
	Refused  []string  `json:"refused,omitempty"`
	AskedAt  time.Time `json:"askedAt"`
}

// PreemptCalls returns the stored calls, by pod. The map must not be changed.
func (v *View) PreemptCalls() map[fleet.ID]*PreemptCall { return v.calls }

// PutPreemptCall stores a pod's declined call. Nil forgets it.
func (tx *Tx) PutPreemptCall(pod fleet.ID, call *PreemptCall) { tx.write(preemptCallRecord{pod, call}) }

type preemptCallRecord struct {
	pod   fleet.ID
	value *PreemptCall
}

func (r preemptCallRecord) path() string            { return idPath(preemptCalls, r.pod) }
func (preemptCallRecord) minFormat() int            { return format1 }
func (r preemptCallRecord) encode() ([]byte, error) { return encode(r.value) }

func (r preemptCallRecord) apply(e *editor) record {
	if !e.ownsCalls {
		own := make(map[fleet.ID]*PreemptCall, len(e.next.calls)+1)
		maps.Copy(own, e.next.calls)
		e.next.calls, e.ownsCalls = own, true
	}
	undo := preemptCallRecord{r.pod, e.next.calls[r.pod]}
	if r.value == nil {
		delete(e.next.calls, r.pod)
	} else {
		e.next.calls[r.pod] = r.value
	}
	return undo
}
