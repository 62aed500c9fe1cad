package cli_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestGetCountsSlotsAndSaysWhySomeAreUnusable(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	term.berth(0, "reserve team --replicas 4 --requests nvidia.com/gpu=4")
	term.post("/v1/schedule", `{"workload": {"name": "member", "reservation": "team", "requests": {"nvidia.com/gpu": 4}}}`)
	wantSame(t, linesOf(term.berth(0, "get reservation team").stdout), []string{
		"NAME STATE PRIORITY REPLICAS SIZE CLAIMED IDLE LENT TARGETS EXPIRES AGE",
		"team Held,Advance 0 4 4 1 3 <none> gpu-east SPAN SPAN",
	})
	term.post("/v1/schedule", `{"workload": {"name": "high", "priority": 9, "preemptionPolicy": "PreemptLowerPriority", "requests": {"nvidia.com/gpu": 5}}}`)
	wantSame(t, linesOf(term.berth(0, "get reservation team -o wide").stdout)[1],
		"team Held,Advance 0 3 4 1 1 <none> gpu-east SPAN SPAN Workload gpu-east=3 <none> 1 missing; 1 on gpu-east: preemption has taken nvidia.com/gpu=1 <none>")
}

func TestGetShowsTheKindWhereNamesAreShared(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	term.berth(0, "reserve twin --requests cpu=1 --target cpu-west")
	term.post("/v1/schedule", `{"targets": ["cpu-west"], "workload": {"kind": "Pod", "name": "twin", "requests": {"cpu": 1}}}`)
	rows := linesOf(term.berth(0, "get reservations").stdout)
	wantSame(t, len(rows), 3)
	wantMention(t, rows[0], "AGE KIND")
	wantMention(t, rows[1], "SPAN Pod")
	wantMention(t, rows[2], "SPAN Workload")
}

func TestTheReservationOfAnObjectIsMarked(t *testing.T) {
	t.Parallel()
	// Only a cluster has such objects, so the answers are canned.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := "{}"
		if r.URL.Path == "/v1/reservations" {
			answer = `{"items": [{"kind": "Workload", "namespace": "default", "name": "team", "state": "Confirmed", "advance": true,
				"ownedByObject": true, "assignments": [], "slots": {"size": 2, "missing": 2}}]}`
		}
		_, _ = io.WriteString(w, answer) // The command fails if it gets none.
	}))
	t.Cleanup(server.Close)
	term := openTerminal(t)
	wantMention(t, linesOf(term.berth(0, "get reservations -s "+server.URL).stdout)[1], "team Confirmed,Advance,Object 0 0 2 0 0 <none> <none> never")
	wantMention(t, term.berth(0, "release team -s "+server.URL).stdout, "its Reservation object will ask again")
}
