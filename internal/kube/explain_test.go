package kube

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/reservation"
)

// urgentGang adds two members of the gang g, of 1 CPU each. They carry the time of a timeout, unless that is zero.
func (o *offline) urgentGang(size string, timedOutAt time.Time) *pod {
	return o.members("p", 2, 0, func(p *corev1.Pod) {
		withLabels(gangKey+"=g", gangSizeKey+"="+size)(p)
		p.Spec.Priority, p.Spec.Containers = new(int32(9)), []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: oneCPU}}}
		if !timedOutAt.IsZero() {
			metav1.SetMetaDataAnnotation(&p.ObjectMeta, timedOutAnnotation, timedOutAt.UTC().Format(time.RFC3339))
		}
	})
}

// wantExplained checks that an explanation's outcome, waits and preemption have some text in them.
func (o *offline) wantExplained(kind, name string, parts ...string) {
	o.t.Helper()
	pending, err := o.engine.Pending(o.t.Context(), []fleet.ID{{Kind: kind, Namespace: "test", Name: name}})
	check(o.t, err)
	x, err := o.engine.Explain(o.t.Context(), pending, 1)
	check(o.t, err)
	got := fmt.Sprintf("%s %q, with %d victims: %s", x.Outcome, x.WaitsFor, len(x.Victims), x.Preemption)
	for _, part := range parts {
		if !strings.Contains(got, part) {
			o.t.Errorf("%s is told %s; want %q in it", name, got, part)
		}
	}
}

func TestAGangIsToldWhatItWaitsFor(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		size       string
		timedOutAt time.Time
		isFull     bool
		want       []string
	}{
		"invalid":    {size: "two", want: []string{"Queued", "its gang g cannot start: on pod p0, berth.dev/gang-size is"}},
		"incomplete": {size: "3", want: []string{"Queued", "its gang g has 2 of its 3 members"}},
		"resting": {size: "2", timedOutAt: now, want: []string{
			"Queued", "its gang g was not bound in time, and rests until " + now.Add(DefaultGangTimeout).UTC().Format(time.RFC3339),
		}},
		"rested": {size: "2", timedOutAt: now.Add(-2 * DefaultGangTimeout), isFull: true, want: []string{
			"Unschedulable", "its gang has timed out, and evicts nobody for 20m0s",
		}},
		"not asked about": {size: "2", isFull: true, want: []string{"Unschedulable", "room for all of 2 × cpu=1", "evicts nobody until the scheduler has"}},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOffline(t, "a", "b")
			if c.isFull {
				o.put("low", "a", 0, nil)
			}
			o.urgentGang(c.size, c.timedOutAt)
			o.wantExplained("", "p1", c.want...)
			o.wantExplained(fleet.KindGang, "g", c.want...)
			o.wantExplained("", "g", c.want...)
		})
	}
}

func TestWhoAsksAboutAJobIsToldToNameAPod(t *testing.T) {
	o := newOffline(t, "a")
	for kind, wantHint := range map[string]bool{"Job": true, KindPod: false} {
		_, err := o.engine.Pending(t.Context(), []fleet.ID{{Kind: kind, Namespace: "test", Name: "train"}})
		if err == nil || strings.Contains(err.Error(), "name one of its pods") != wantHint {
			t.Errorf("the answer about a %s is %v, and a hint is wanted: %t", kind, err, wantHint)
		}
	}
}

func TestAGangIsToldOfItsVictims(t *testing.T) {
	o := newOffline(t, "a", "b")
	o.put("low", "a", 0, nil)
	member := o.urgentGang("2", time.Time{})
	check(t, o.engine.RememberPreemptCall(t.Context(), member.member.slotsID(), &reservation.PreemptCall{AskedAt: time.Now()}))
	view := o.engine.Latest()
	gang := engine.Gang{Parts: o.gangsToServe(view, time.Now())[0].requests, SlotsUntil: time.Now().Add(time.Hour)}
	_, err := o.engine.PlaceGang(t.Context(), view.Snapshot, gang)
	check(t, err)
	o.wantExplained("", "p1", "Preempting [], with 1 victims: the workload is nominated, and waits for its victims to leave")
}

func TestAPodThatNoSchedulerHasTriedIsToldSo(t *testing.T) {
	o := newOffline(t, "a")
	o.put("p", "", 0, nil)
	o.wantExplained("", "p", "Queued", "no scheduler has decided on it yet")
}

func TestAGangIsFoundUnderEachOfItsNames(t *testing.T) {
	id := gangID{Namespace: "test", Name: "train.9da6cebc"}
	for name, want := range map[string]bool{
		"train": true, "train.9da6cebc": true, "train.9da6cebc:50e329a4": true,
		"tra": false, "train.0000aaaa": false, "other:50e329a4": false,
	} {
		if got := meansGang(fleet.ID{Namespace: "test", Name: name}, id); got != want {
			t.Errorf("%q means the gang: %t, want %t", name, got, want)
		}
	}
	if meansGang(fleet.ID{Namespace: "other", Name: "train"}, id) {
		t.Error("a name in another namespace means the gang")
	}
}

func TestAGangOfExactlyTheNameAskedForComesFirst(t *testing.T) {
	o := newOffline(t, "a")
	o.members("a", 1, 0, withLabels(gangKey+"=train.v2", gangSizeKey+"=3"))
	o.members("b", 1, 0, withLabels(gangKey+"=train", gangSizeKey+"=2"))
	o.wantExplained(fleet.KindGang, "train", "its gang train has 1 of its 2 members")
}
