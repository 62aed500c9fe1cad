package karmada

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/karmada/object"
)

const (
	// restAfterFence is how long others have the room of a binding whose write was admitted in vain.
	restAfterFence = 10 * time.Second
)

// refusalError says why a placement cannot be stored, however much room the clusters have.
type refusalError struct {
	// reason is that of the Event.
	reason  string
	message string
}

func (*refusalError) Unwrap() error   { return engine.ErrConflict }
func (e *refusalError) Error() string { return e.message }

func refusalOf(denial *metav1.Status) *refusalError {
	reason := "PlacementRefused"
	if deniedForQuota(denial) {
		reason = quotaExceeded
	}
	return &refusalError{reason, "no room is kept and nobody is evicted for it, since its placement would not be admitted: " + denial.Message}
}

// foreignDenial returns the message of the Scheduled condition, if it says that someone else denied the scheduler's write.
func (b *binding) foreignDenial() string {
	i := slices.IndexFunc(b.Status.Conditions, func(c object.Condition) bool {
		return c.Type == "Scheduled" && c.Status == "False" && isForeignDenial(c.Message)
	})
	if i < 0 {
		return ""
	}
	return b.Status.Conditions[i].Message
}

// restsAfterFence reports whether the scheduler had failed to place the binding, and its next write has just been fenced.
// That covers the denials that a rehearsal does not get, such as one that depends on who writes.
func (b *binding) restsAfterFence(now time.Time) bool {
	fenced, err := time.Parse(time.RFC3339Nano, b.Metadata.Annotations[fenceAnnotation])
	return err == nil && b.unscheduled() && now.Sub(fenced).Abs() < restAfterFence
}

// knownRefusal returns why a stored binding, changed to b, should get no hold for a placement, or nil.
// It calls the API server only where a quota looks exceeded, or someone else denied the last write.
//
// It must not deny what the scheduler could store. So a rehearsal that fails counts for nothing,
// and nor does a denial that the scheduler has not had too: it may be meant for berth's user alone.
func (s *Source) knownRefusal(ctx context.Context, stored, b *binding, after []fleet.Assignment) *refusalError {
	if stored.restsAfterFence(s.engine.Now()) {
		return &refusalError{"PlacementRefused", fmt.Sprintf(
			"its last placement was given room and never stored, so others may have that room for %s. Look for another admission webhook that denies it", restAfterFence)}
	}
	if cluster := s.watched.clusterWithOldJob(stored, after); cluster != "" {
		return &refusalError{"PlacementRefused", fmt.Sprintf("its Job has yet to be deleted from %s, where its completions cannot change", cluster)}
	}
	if refusal := s.reservedQuotaRefusal(s.engine.Latest().Snapshot, stored, b, after, nil); refusal != nil {
		return refusal
	}
	if last := stored.foreignDenial(); last != "" {
		denial, _ := s.rehearsePlacement(ctx, b, after)
		if denial != nil && strings.Contains(last, denial.Message) {
			return refusalOf(denial)
		}
	}
	return s.knownQuotaRefusal(ctx, stored, b, after)
}

// refusalAfterEvictions returns why a placement would not be admitted once its victims have been evicted, or nil.
func (s *Source) refusalAfterEvictions(ctx context.Context, b *binding, after []fleet.Assignment, victims []fleet.Victim) (*refusalError, error) {
	if refusal := s.reservedQuotaRefusal(s.engine.Latest().Snapshot, b, b, after, s.evictionsOf(victims)); refusal != nil {
		return refusal, nil
	}
	// This comes before the rehearsal, or an eviction that lands just after it would be missing from both.
	freed := s.quotaFreedBy(b, victims)
	denial, err := s.rehearsePlacement(ctx, b, after)
	if err != nil {
		return nil, err
	}
	if denial != nil && (!deniedForQuota(denial) || freed.IsZero()) {
		return refusalOf(denial), nil
	}
	promised := s.quotaPromised(b, anyPriority, victims)
	if denial != nil || !promised.IsZero() {
		denial, err = s.rehearseUsage(ctx, b, after, b.quotaUsage(after).Add(promised).Sub(freed))
	}
	if !deniedForQuota(denial) {
		return nil, err
	}
	return quotaRefusal(denial, promised), nil
}
