package handlers

import (
	"cmp"
	"net/http"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/openapi"
)

// markKey is a mark's place in the order of [fleet.Snapshot.Marks].
type markKey struct {
	Victim fleet.ID `json:"victim"`
	Target string   `json:"target"`
	By     fleet.ID `json:"by"`
	Keep   int32    `json:"keep"`
	Node   string   `json:"node"`
}

func (k markKey) before(o markKey) bool {
	return cmp.Or(k.Victim.Compare(o.Victim), cmp.Compare(k.Target, o.Target), k.By.Compare(o.By),
		cmp.Compare(o.Keep, k.Keep), cmp.Compare(k.Node, o.Node)) < 0
}

func (s *server) listVictims(r *http.Request) (answer, error) {
	page, err := pageOf[markKey](r, "victims")
	if err != nil {
		return answer{}, err
	}
	filter := openapi.VictimFilter{Namespace: r.URL.Query().Get("namespace"), Target: r.URL.Query().Get("target")}
	if err := openapi.Validate(&filter); err != nil {
		return answer{}, err
	}
	ctx, cancel := engineContext(r)
	defer cancel()
	// Only the source's reports say whether a victim still runs, so this fails while the source is down.
	view, err := s.engine.View(ctx)
	if err != nil {
		return answer{}, err
	}
	return listAnswer(page, func(yield func(markKey, openapi.Mark) bool) {
		for m := range view.Marks(page.from.Victim) {
			key := markKey{m.ID, m.Target, m.By.Workload.ID, m.Keep, m.Node}
			if m.Fate != fleet.Evict || key.before(page.from) || !filter.Matches(m.Victim) {
				continue
			}
			if engine.Awaits(view.Snapshot, m.Victim) && !yield(key, openapi.MarkOf(m)) {
				return
			}
		}
	})
}

func (s *server) listPreemptions(*http.Request) (answer, error) {
	var list openapi.List[openapi.Preemption]
	for _, p := range s.engine.Preemptions() {
		list.Items = append(list.Items, openapi.Preemption{
			Time: p.Time, Workload: openapi.ID(p.Workload), Priority: p.Priority, Victims: openapi.VictimsOf(p.Victims),
		})
	}
	return jsonAnswer(http.StatusOK, list)
}
