package reservation

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/berth/berth/fleet"
)

func deleteTargets(count int) write {
	return func(tx *Tx) error {
		for _, target := range slices.Clone(tx.View().Targets()[:count]) {
			tx.PutReport(target.Name(), nil)
		}
		return nil
	}
}

func wantTargets(t *testing.T, l *Ledger, want int) {
	t.Helper()
	must(t, l.Sync(t.Context()))
	if got := len(l.Latest().Targets()); got != want {
		t.Fatalf("%d targets, want %d", got, want)
	}
}

// Only a served etcd checks the number of operations and the size of a request.
func TestTheLargestWriteIsOneTransaction(t *testing.T) {
	a, b := twoReplicas(t)
	empty, err := encode(&fleet.Report{})
	must(t, err)
	overhead := len(fmt.Sprint(DefaultPrefix, targets, "/", maxWrites)) + len(empty)
	apply(t, a, manyKeys(strings.Repeat("t", maxBatchBytes/maxWrites-overhead), maxWrites))
	wantTargets(t, b, maxWrites)
	apply(t, a, deleteTargets(maxWrites))
	wantTargets(t, b, 0)
	if commits := a.Stats().Commits; commits != 2 {
		t.Errorf("two writes took %d transactions", commits)
	}
}

func TestALargeWriteIsDecidedAgainAfterAConflict(t *testing.T) {
	a, b := twoReplicas(t)
	if decisions, _, err := decideStale(t, a, b, report("a", 1), manyKeys("t", 1000)); err != nil || decisions != 2 {
		t.Fatalf("got %v after %d decisions, want success the second time", err, decisions)
	}
	wantTargets(t, a, 1001)
}

func TestLargeWritesOnAFullStore(t *testing.T) {
	a, b := twoReplicas(t)
	apply(t, a, manyKeys("t", 1000))
	setNoSpace(t, a, pb.AlarmRequest_ACTIVATE)
	if err := a.Update(t.Context(), manyKeys("more", 500)); !errors.Is(err, ErrStoreFull) {
		t.Errorf("puts gave %v, want %v", err, ErrStoreFull)
	}
	apply(t, a, deleteTargets(500)) // this deletes the version key too
	if err := a.Update(t.Context(), deleteTargets(maxFlatWrites+1)); !errors.Is(err, ErrTooLarge) {
		t.Errorf("deletions gave %v, want %v", err, ErrTooLarge)
	}
	apply(t, a, deleteTargets(maxFlatWrites))
	wantTargets(t, a, 500-maxFlatWrites)

	setNoSpace(t, a, pb.AlarmRequest_DEACTIVATE)
	apply(t, a, deleteTargets(500-maxFlatWrites))
	wantTargets(t, b, 0)
}
