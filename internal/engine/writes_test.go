package engine

import (
	"errors"
	"testing"

	"github.com/berth/berth/fleet"
)

func TestAVictimIsNotWrittenBackWhileTheReportStillShowsIt(t *testing.T) {
	f := newFixture(t)
	f.report("a", 4, pod("victim", 0, 4, fleet.Protection{}))
	f.report("b", 4)
	f.expect("Preempting a -victim", job("urgent", 10, 4, "a"))

	victim := job("victim", 0, 4)
	if err := f.HoldWrite(t.Context(), Write{Request: victim, After: on("a")}); !errors.Is(err, ErrConflict) {
		t.Errorf("putting it back gave %v, want a conflict", err)
	}
	must(t, f.HoldWrite(t.Context(), Write{Request: victim, After: on("b")}))
}
