package reservation

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth/berth/fleet"
)

func TestGrantIsAllOrNothingAndHarmlessToRepeat(t *testing.T) {
	onEachStore(t, func(t *testing.T, l *Ledger) {
		apply(t, l, report("a", 4), report("b", 2), grant("w", 2, "a", "b"), grant("w", 2, "a", "b"))
		if err := l.Update(t.Context(), grant("w", 3, "a", "b")); !isMisfit(err) {
			t.Errorf("got %v, want a misfit", err)
		}
		wantContent(t, l, "[a:cpu=2 b:cpu=0 w@a×2 w@b×2]")
		apply(t, l, release("w", "b"))
		wantContent(t, l, "[a:cpu=2 b:cpu=2 w@a×2]")
	})
}

func TestReadsIncludeEveryAnsweredWrite(t *testing.T) {
	onEachStore(t, func(t *testing.T, l *Ledger) {
		for cpu := range 50 {
			apply(t, l, report("odd/name %2F", cpu))
			wantContent(t, l, fmt.Sprintf("[odd/name %%2F:cpu=%d]", cpu))
		}
	})
}

func TestWaitingWritesShareATransactionAndSeeEachOther(t *testing.T) {
	onEachStore(t, func(t *testing.T, l *Ledger) {
		writes := []write{report("a", 1), report("a", 30)}
		for i := range 40 {
			writes = append(writes, grant(fmt.Sprint(i), 1, "a"))
		}
		for i, err := range together(t, l, writes...)[2:] {
			if i < 30 && err != nil || i >= 30 && !isMisfit(err) {
				t.Errorf("grant %d: %v", i, err)
			}
		}
		// A busy machine may cut a batch short, so the count is not exact.
		if commits := l.Stats().Commits; commits > 16 {
			t.Errorf("32 writes took %d transactions", commits)
		}
	})
}

func TestFailedWriteLeavesNoTraceInItsBatch(t *testing.T) {
	onEachStore(t, func(t *testing.T, l *Ledger) {
		var aborted []string
		meddle := func(name string, end write) write {
			return func(tx *Tx) error {
				tx.OnAbort(func() { aborted = append(aborted, name) })
				tx.RaiseWatermark("pods", 9)
				return errors.Join(release("first")(tx), report("b", 5)(tx), grant(name, 2, "a")(tx), end(tx))
			}
		}
		outcomes := together(t, l,
			report("a", 2), grant("first", 1, "a"),
			meddle("fails", func(*Tx) error { return errors.New("no") }),
			meddle("panics", func(*Tx) error { panic("no") }),
			meddle("panics within a change", report("a", 9, nil)),
			grant("last", 1, "a"))
		for i, err := range outcomes {
			if failed := i >= 2 && i <= 4; failed != (err != nil) {
				t.Errorf("write %d: %v", i, err)
			}
		}
		wantContent(t, l, "[a:cpu=0 first@a×1 last@a×1]")
		if len(aborted) != 3 || l.Latest().Behind("pods") {
			t.Errorf("aborted %q; the watermark is raised: %v", aborted, l.Latest().Behind("pods"))
		}
	})
}

// bulky is a report that takes about that many bytes once compressed.
func bulky(target string, size int) write {
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	r := &fleet.Report{Region: base64.StdEncoding.EncodeToString(noise)}
	return func(tx *Tx) error { tx.PutReport(target, r); return nil }
}

func manyKeys(prefix string, count int) write {
	return func(tx *Tx) error {
		for i := range count {
			tx.PutReport(fmt.Sprint(prefix, i), &fleet.Report{})
		}
		return nil
	}
}

func TestBatchesAreCutAtEtcdsLimits(t *testing.T) {
	onEachStore(t, func(t *testing.T, l *Ledger) {
		must(t, errors.Join(together(t, l, manyKeys("a", 70), manyKeys("b", 70), manyKeys("c", maxFlatWrites))...))
		if got := len(l.Latest().Targets()); got != 140+maxFlatWrites {
			t.Errorf("%d targets, want %d", got, 140+maxFlatWrites)
		}
		// Built by hand, since compressing so much would end a batch by its time.
		b, large := newBatch(l.Latest()), &request{decide: bulky("large", 900<<10), upload: &upload{}}
		if !b.add(large, l.keys) || large.outcome != nil || b.add(&request{decide: bulky("next", 700<<10)}, l.keys) {
			t.Error("two writes that exceed a transaction together were not split")
		}
		apply(t, l, large.decide)
	})
}

func TestResourcesThatNoUserMayWriteAreReadBack(t *testing.T) {
	wide := corev1.ResourceList{"not a name": resource.MustParse("1")}
	for i := range 300 {
		wide[corev1.ResourceName(fmt.Sprint("example.com/r", i))] = resource.MustParse("1E")
	}
	onEachStore(t, func(t *testing.T, l *Ledger) {
		requests := fleet.ResourcesOf(wide).Times(100)
		apply(t, l, func(tx *Tx) error {
			tx.Put(&fleet.Reservation{Workload: fleet.Workload{ID: id("w"), Components: []fleet.Component{{Requests: requests}}}})
			return nil
		})
		if err := l.load(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got := l.Latest().Reservation(id("w")).Workload.Components[0].Requests; got.Get("not a name") != 100 || got.Get("example.com/r299") != 1<<62 {
			t.Errorf("got %v", got)
		}
	})
}

func TestWhatCannotBeStoredIsRefused(t *testing.T) {
	onEachStore(t, func(t *testing.T, l *Ledger) {
		apply(t, l, report("a", 1))
		for name, w := range map[string]write{
			"bytes": func(tx *Tx) error { return errors.Join(bulky("a", 800<<10)(tx), bulky("b", 800<<10)(tx)) },
			"keys":  manyKeys("t", maxWrites+1),
		} {
			if err := l.Update(t.Context(), w); !errors.Is(err, ErrTooLarge) {
				t.Errorf("too many %s: got %v, want ErrTooLarge", name, err)
			}
		}
		wantContent(t, l, "[a:cpu=1]")
	})
}

func TestAbandonedWriteIsAnErrorAndChangesNothing(t *testing.T) {
	onEachStore(t, func(t *testing.T, l *Ledger) {
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		errs := []error{l.Update(gone, report("a", 1))}
		l.Close()
		errs = append(errs, l.Update(t.Context(), report("a", 1)))
		if slices.ContainsFunc(errs, func(err error) bool { return !errors.Is(err, ErrUnavailable) }) {
			t.Errorf("got %v, want ErrUnavailable", errs)
		}
		wantContent(t, l, "[]")
	})
}

func TestHoldEndsPerTargetAsItLandsOrExpires(t *testing.T) {
	onEachStore(t, func(t *testing.T, l *Ledger) {
		seen := func(replicas int32) *fleet.Running {
			return &fleet.Running{ID: id("w"), Replicas: replicas, Requests: cpus(1)}
		}
		settle := func(tx *Tx) error { tx.Settle(tx.View().Reservation(id("w"))); return nil }
		expire := func(tx *Tx) error { tx.Expire(tx.View().Reservation(id("w"))); return nil }
		confirm := func(tx *Tx) error { _, err := tx.Confirm(tx.View().Reservation(id("w"))); return err }

		apply(t, l, report("a", 4), report("b", 4), grant("w", 2, "a", "b"), report("a", 4, seen(2)), report("b", 4, seen(1)), settle, expire)
		wantContent(t, l, "[a:cpu=2 b:cpu=3 w@a×2]")
		apply(t, l, report("a", 4, seen(1)), settle)
		wantContent(t, l, "[a:cpu=3 b:cpu=3 w@a×2]") // a record costs nothing
		apply(t, l, report("a", 4), settle)
		wantContent(t, l, "[a:cpu=4 b:cpu=3]")

		apply(t, l, grant("w", 2, "a"), confirm, report("a", 4, seen(2)), settle, report("a", 4), settle)
		wantContent(t, l, "[a:cpu=2 b:cpu=3 w@a×2]")
	})
}

func TestNewerOrDamagedDataIsRefused(t *testing.T) {
	t.Parallel()
	for cause, kv := range map[string][2]string{"newer": {"format", "3"}, "damaged": {"targets/a", "{"}} {
		for _, config := range []Config{{DataDir: t.TempDir()}, startEtcd(t).config()} {
			l := open(t, config)
			_, err := l.client.Put(t.Context(), DefaultPrefix+kv[0], kv[1])
			must(t, err)
			l.Close()
			if _, err := Open(t.Context(), config); !errors.Is(err, ErrFormat) || !strings.Contains(err.Error(), " "+cause) {
				t.Errorf("%s: got %v, want ErrFormat and %q", config.location(), err, cause)
			}
		}
	}
}
