package cli_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/test/internal/harness"
)

func TestBookingsAreListedByTime(t *testing.T) {
	t.Parallel()
	term, now := openTerminal(t), time.Now()
	inHours := func(hours int) string { return now.Add(time.Duration(hours) * time.Hour).UTC().Format(time.RFC3339) }
	withOffset := now.Add(48 * time.Hour).In(time.FixedZone("", 9*3600)).Format(time.RFC3339)
	wantMention(t, term.berth(0, "reserve a --replicas 4 --requests nvidia.com/gpu=4 --ttl 2h --start "+withOffset).stdout,
		"default/a reserved: 4 on gpu-east, from "+inHours(48)+", until "+inHours(50))
	term.berth(0, "reserve b --replicas 2 --requests nvidia.com/gpu=8 --start "+inHours(24))
	term.berth(0, "reserve c --requests nvidia.com/gpu=1 --ttl 2h --start "+inHours(-1))
	term.berth(0, "reserve plain --requests cpu=1")
	wantSame(t, strings.Fields(term.berth(0, "get bookings").stdout), strings.Fields(fmt.Sprintf(`
		NAME START END REPLICAS REQUESTS TARGETS OUTLOOK
		c %s %s 1 nvidia.com/gpu=1 gpu-east 1/1 started
		b %s %s 2 nvidia.com/gpu=8 gpu-east 2/2 clear
		a %s %s 4 nvidia.com/gpu=4 gpu-east 4/4 clear`, inHours(-1), inHours(1), inHours(24), inHours(25), inHours(48), inHours(50))))

	wantMention(t, term.berth(3, "reserve d --requests nvidia.com/gpu=1 --start "+inHours(49)).stderr, "overlap it in time")
	wantMention(t, term.berth(2, "reserve d --requests cpu=1 --start 2030-01-08T09:00").stderr, "--start", "a time with an offset")
	wantMention(t, term.berth(1, "reserve d --requests cpu=1 --start "+inHours(9000)).stderr, "more than 365 days ahead")
	wantMention(t, term.berth(1, "reserve d --requests cpu=1 --start "+inHours(-2)).stderr, "has ended already")
	wantMention(t, term.berth(4, "get booking plain").stderr, `booking "plain" not found`)
}

func TestBorrowersAreListed(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	term.berth(0, "reserve share --lend --replicas 16 --requests nvidia.com/gpu=1")
	term.post("/v1/schedule", `{"workload": {"name": "guest", "requests": {"nvidia.com/gpu": 3}}}`)
	rows := linesOf(term.berth(0, "get reservations -o wide").stdout)
	wantMention(t, rows[1], "guest Held,Borrower")
	wantMention(t, rows[2], "share Held,Advance 0 16 16 0 16 3 gpu-east", "<none> default/guest")
}

func TestAnEstimatedStartIsShown(t *testing.T) {
	t.Parallel()
	term, now := openTerminal(t), time.Now().UTC()
	term.Call(t, http.MethodPut, "/v1/targets/gpu-east", fmt.Sprintf(`{"allocatable": {"nvidia.com/gpu": 16},
		"running": [{"name": "short", "requests": {"nvidia.com/gpu": 1}, "startTime": %q, "maxRuntimeSeconds": 3600}]}`, now.Format(time.RFC3339))).Want(t, http.StatusOK)
	term.post("/v1/schedule", `{"wait": true, "gather": true, "workload": {"name": "large", "requests": {"nvidia.com/gpu": 16}}}`)
	start := now.Add(time.Hour).Format(time.RFC3339)
	// The room is gathered in the background, just after the workload is queued.
	harness.Eventually(t, func() error {
		if queue := term.berth(0, "get queue").stdout; !strings.Contains(queue, start) {
			return fmt.Errorf("%s is missing from:\n%s", start, queue)
		}
		return nil
	})
	wantMention(t, term.berth(3, "explain large").stdout, "it can start at "+start)
}
