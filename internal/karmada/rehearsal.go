package karmada

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/fleet"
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
	// evictionDeniedFor is how long a binding whose eviction would be denied is no victim.
	evictionDeniedFor  = 30 * time.Second
	maxDeniedEvictions = 10_000
)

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
