package waiting

import (
	"context"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/berth/berth/reservation"
)

func TestAPassThatPanicsIsLoggedAndMadeAgain(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	core, logged := observer.New(zap.WarnLevel)
	passes := 0
	Job{
		Now: time.Now, Log: zap.New(core),
		View: func(context.Context) (*reservation.View, error) { return &reservation.View{}, nil },
		Pass: func(context.Context, *reservation.View) (time.Time, error) {
			passes++
			if passes == 2 {
				stop()
			}
			panic("a fault")
		},
	}.Run(ctx)
	if passes != 2 || logged.Len() != 1 {
		t.Errorf("got %d passes and %d warnings, want 2 and 1", passes, logged.Len())
	}
}
