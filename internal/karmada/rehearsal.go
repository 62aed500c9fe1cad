package karmada

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/openapi"
)

// berth is only one of the webhooks that judge a placement, and is never told what the others said.
// Say that a policy engine denies every placement in one namespace. berth would hold room for each
// retry, and evict for a binding that can never use it. So it asks: a rehearsal is a server-side
// dry run of the write, which goes through all of admission and stores nothing.

const (
	// rehearsalManager is the field manager by which every replica of berth knows a rehearsal.
	rehearsalManager = "berth-rehearsal"
	// quotaExceeded is the reason with which Karmada's webhook, and berth's, deny a write for lack of room.
	quotaExceeded = "QuotaExceeded"
	// restAfterFence is how long others have the room of a binding whose write was admitted in vain.
	restAfterFence = 10 * time.Second
	// evictionDeniedFor is how long a binding whose eviction would be denied is no victim.
	evictionDeniedFor  = 30 * time.Second
	maxDeniedEvictions = 10_000
)

// refusalError says why a placement cannot be stored, however much room the clusters have.
type refusalError struct {
	// reason is that of the Event.
	reason  string
	message string
}

func (*refusalError) Unwrap() error   { return engine.ErrConflict }
func (e *refusalError) Error() string { return e.message }

// isRehearsal reports whether a request is a rehearsal. Anyone may send one, since it stores nothing.
func isRehearsal(request *admissionv1.AdmissionRequest) bool {
	if request.DryRun == nil || !*request.DryRun {
		return false
	}
	options, err := openapi.DecodeKubernetes[struct {
		FieldManager string `json:"fieldManager"`
	}](request.Options.Raw)
	return err == nil && options.FieldManager == rehearsalManager
}

// rehearse returns how admission denies a change to a binding's spec, or nil. An error means that it gave no verdict.
func rehearse[Spec any](ctx context.Context, s *Source, id fleet.ID, spec Spec) (denial *metav1.Status, err error) {
	data, err := json.Marshal(struct {
		Spec Spec `json:"spec"`
	}{spec}, json.FormatNilSliceAsNull(true))
	if err != nil {
		return nil, err
	}
	bindings := s.dynamic.Resource(bindingResources[id.Kind])
	namespace := id.Namespace
	if id.Kind == object.KindClusterBinding {
		namespace = ""
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	_, err = bindings.Namespace(namespace).Patch(ctx, id.Name, types.MergePatchType, data,
		metav1.PatchOptions{FieldManager: rehearsalManager, DryRun: []string{metav1.DryRunAll}})
	failure, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case answered && isForeignDenial(failure.ErrStatus.Message):
		return &failure.ErrStatus, nil
	case apierrors.IsNotFound(err):
		err = waiting.ErrStale
	case err != nil:
		err = fmt.Errorf("make a dry run of its placement: %w", err)
	}
	return denial, err
}

// rehearsePlacement rehearses the write that the scheduler would make.
func (s *Source) rehearsePlacement(ctx context.Context, b *binding, after []fleet.Assignment) (*metav1.Status, error) {
	return rehearse(ctx, s, b.id(), clustersSpec{b.clustersFor(after)})
}

type clustersSpec struct {
	Clusters []object.TargetCluster `json:"clusters"`
}

// isForeignDenial reports whether a message quotes a denial by an admission policy, or by a webhook other than berth's.
func isForeignDenial(message string) bool {
	denials := strings.Count(message, `" denied the request`) + strings.Count(message, `" denied request`) + strings.Count(message, `' denied request`)
	return denials > strings.Count(message, `.berth.dev" denied the request`)
}

func deniedForQuota(denial *metav1.Status) bool {
	return denial != nil && denial.Code == http.StatusForbidden && denial.Reason == quotaExceeded
}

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
	// This comes first, or an eviction that lands just after the rehearsal would be missing from both.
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

// evictionsAdmitted rehearses the writes that would evict some victims. One that is denied is no victim for a while.
// Karmada, for one, denies a decrease that leaves a namespace beyond its quota, as after the quota was lowered.
func (s *Source) evictionsAdmitted(ctx context.Context, victims []fleet.Victim) (bool, error) {
	var denied atomic.Bool
	err := waiting.InParallel(s.evictionsOf(victims), func(e eviction) error {
		denial, err := rehearse(ctx, s, e.victim.id(), clustersSpec{e.left})
		if denial != nil {
			denied.Store(true)
			s.evictionDenied.Add(e.victim.id(), struct{}{}, evictionDeniedFor)
			s.warn(e.victim, "EvictionRefused", "berth passes it over as a victim, since its eviction would not be admitted: "+denial.Message)
		}
		return err
	})
	return !denied.Load(), err
}

// eviction is a victim, and the spec.clusters that it would be left with.
type eviction struct {
	victim *binding
	left   []object.TargetCluster
}

// evictionsOf returns one for each binding among the victims that has yet to be shrunk.
func (s *Source) evictionsOf(victims []fleet.Victim) (all []eviction) {
	seen := map[fleet.ID]bool{}
	for _, v := range victims {
		victim, _ := s.watched.binding(v.ID)
		if victim == nil || seen[v.ID] {
			continue
		}
		seen[v.ID] = true
		if patch, needed := victim.shrunkFor(&fleet.Reservation{Victims: victims}); needed {
			all = append(all, eviction{victim, *patch.clusters})
		}
	}
	return all
}
