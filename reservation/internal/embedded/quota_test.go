package embedded

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// fillToQuota puts values of 1 MiB until one is refused, and returns how many were stored.
func fillToQuota(t *testing.T, s *Server, prefix string) int {
	t.Helper()
	value := strings.Repeat("v", 1<<20)
	for stored := range 100 {
		_, err := s.Client().Put(t.Context(), fmt.Sprint(prefix, stored), value)
		if errors.Is(err, rpctypes.ErrNoSpace) {
			return stored
		}
		must(t, err)
	}
	t.Fatal("100 MiB were stored, and nothing was refused")
	return 0
}

func TestAStoreAtItsQuotaTakesDeletionsAndThenPuts(t *testing.T) {
	s := start(t, Config{Dir: t.TempDir(), QuotaBytes: MinQuotaBytes})
	if stored := fillToQuota(t, s, "key"); stored < 32 || stored > 48 {
		t.Errorf("%d MiB were stored, want nearly the quota less the headroom, which is 48", stored)
	}

	deleted, err := s.Client().Delete(t.Context(), "key", clientv3.WithPrefix())
	must(t, err)
	_, err = s.Client().Compact(t.Context(), deleted.Header.Revision, clientv3.WithCompactPhysical())
	must(t, err)
	put(t, s, "k", "v")
}

func TestAStoreThatIsLargerThanItsNewQuotaKeepsWorking(t *testing.T) {
	if testing.Short() {
		t.Skip("a long test; `make test LONG=1` runs it")
	}
	// The new quota takes no puts beyond 48 MiB, so both stores would be full.
	for _, oldMiB := range []int{50, 70} {
		dir := t.TempDir()
		s := start(t, Config{Dir: dir})
		for i := range oldMiB {
			put(t, s, fmt.Sprint("old", i), strings.Repeat("v", 1<<20))
		}
		s.Close()

		s = start(t, Config{Dir: dir, QuotaBytes: MinQuotaBytes})
		get(t, s, fmt.Sprint("old", oldMiB-1))
		if stored := fillToQuota(t, s, "new"); stored < 32 {
			t.Errorf("beside %d MiB, %d more were stored, want about the allowance less the headroom, which is 48", oldMiB, stored)
		}
		s.Close()
	}
}

func TestAQuotaOutOfRangeIsRefused(t *testing.T) {
	for _, quota := range []int64{-1, MinQuotaBytes - 1, MaxQuotaBytes + 1} {
		if _, err := Start(t.Context(), Config{Dir: t.TempDir(), QuotaBytes: quota}); err == nil || !strings.Contains(err.Error(), "from 64 to 8192 MiB") {
			t.Errorf("a quota of %d gave %v", quota, err)
		}
	}
}
