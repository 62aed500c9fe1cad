package karmada

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/openapi"
)

// createTimeout is longer than an API server lets a creation take.
const createTimeout = 35 * time.Second

// Webhook answers the API server's admission requests for bindings.
type Webhook struct {
	engine *engine.Engine
	source *Source
	// alwaysPlace replaces the scheduler's proposal even if it fits.
	alwaysPlace bool
}

// NewWebhook returns a webhook. Without a source it works on the pushed targets, and its holds end like any other.
func NewWebhook(e *engine.Engine, source *Source, alwaysPlace bool) *Webhook {
	return &Webhook{e, source, alwaysPlace}
}

// write is a change to a binding. old is nil for a creation.
type write struct {
	old, new *binding
	dryRun   bool
}

// writeOf returns nil for a request that is none of berth's business.
func writeOf(request *admissionv1.AdmissionRequest) (w *write, err error) {
	kind := request.Kind.Kind
	if _, known := bindingResources[kind]; !known || request.SubResource != "" || len(request.Object.Raw) == 0 || isRehearsal(request) {
		return w, nil
	}
	read := func(field string, data []byte) (*binding, error) {
		b, err := openapi.DecodeKubernetes[object.Binding](data)
		if err != nil {
			return nil, object.Within(field, err)
		}
		b.Kind = kind
		if b.Metadata.Namespace == "" {
			b.Metadata.Namespace = request.Namespace
		}
		return bindingOf(b), nil
	}
	w = &write{dryRun: request.DryRun != nil && *request.DryRun}
	w.new, err = read("object", request.Object.Raw)
	if err == nil && len(request.OldObject.Raw) > 0 {
		w.old, err = read("oldObject", request.OldObject.Raw)
	}
	if err != nil || w.new.ignored() {
		return nil, err
	}
	return w, nil
}

// writeWithSettings is [writeOf] with the settings that the binding inherits, which may opt it out.
func (h *Webhook) writeWithSettings(ctx context.Context, request *admissionv1.AdmissionRequest) (*write, error) {
	w, err := writeOf(request)
	if w == nil || h.source == nil || len(w.added()) == 0 {
		return w, err
	}
	w.new, err = h.source.withCurrentSettings(ctx, w.new)
	if err != nil || w.new.ignored() {
		return nil, err
	}
	w.new = &binding{w.new.Binding, h.source.requestFor(w.new).Workload}
	return w, nil
}

func (w *write) added() []fleet.Assignment { return added(w.old.placed(), w.new.placed()) }

// request asks for the new binding, from where the old one is.
func (w *write) request() engine.Request {
	asking := *w.new.workload
	asking.Assigned = w.old.placed()
	for i, a := range asking.Assigned {
		asking.Assigned[i].Base = w.old.workload.Shares(a.Replicas)
	}
	return engine.Request{Workload: &asking, Profile: engine.KarmadaProfile}
}

func (h *Webhook) admit(ctx context.Context, w *write, dryRun bool) error {
	named := sets.New[string]()
	for i, c := range w.new.Spec.Clusters {
		if named.Has(c.Name) {
			return &openapi.FieldError{Field: fmt.Sprintf("spec.clusters[%d].name", i), Reason: fmt.Sprintf("%.80q is repeated", c.Name)}
		}
		named.Insert(c.Name)
	}
	a := engine.Write{Request: w.request(), After: w.new.placed()}
	a.DryRun, a.Before = dryRun, a.Workload.Assigned
	if w.old != nil {
		a.ResourceVersion = w.old.workload.Version
	}
	if h.source != nil && w.old == nil {
		a.TTL = createTimeout
	} else if h.source != nil {
		a.TTL, a.Before = h.source.fenceAfter, h.source.watched.included(w.old)
		// Retries do not put the fence off, or a write that someone else always denies would hold its room for ever.
		if open := h.source.openWrite(w.old); open != nil {
			a.TTL = max(open.ExpiresAt.Sub(h.engine.Now()), time.Millisecond)
		}
	}
	if h.source != nil {
		a.Veto = func(snapshot *fleet.Snapshot) error {
			if refusal := h.source.reservedQuotaRefusal(snapshot, w.old, w.new, a.After, nil); refusal != nil {
				return refusal
			}
			return nil
		}
	}
	// A stale write is let through: it fails the API server's own comparison, and is sent again.
	if err := h.engine.HoldWrite(ctx, a); !errors.Is(err, engine.ErrStaleWrite) {
		return err
	}
	return nil
}

// Reserve is the validating webhook, and the authority: it admits no added replica without a hold.
func (h *Webhook) Reserve(ctx context.Context, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	w, err := h.writeWithSettings(ctx, request)
	if w == nil {
		return h.answer(w, err)
	}
	grows, warning := len(w.added()) > 0, resizeWarning(w.old, w.new)
	switch {
	case grows && w.new.parked():
		err = errParked
	case grows:
		err = h.admit(ctx, w, w.dryRun)
	case warning != "":
		_ = h.admit(ctx, w, w.dryRun) // it cannot be refused, and the watch charges it too
	}
	if grows && err == nil && !w.dryRun && h.source != nil {
		h.source.warnOfUnknownClaim(h.engine.Latest().Snapshot, w.new)
	}
	response := h.answer(w, err)
	if warning != "" && response.Allowed {
		response.Warnings = []string{warning}
	}
	return response
}

// errParked stops a retry that was under way when the victim was suspended.
var errParked = fmt.Errorf("%w: it is parked after a preemption; unset spec.suspension.scheduling to schedule it again", engine.ErrConflict)

// Place is the mutating webhook. It keeps a proposal that fits on free room, and otherwise puts berth's placement in its stead.
func (h *Webhook) Place(ctx context.Context, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	w, err := h.writeWithSettings(ctx, request)
	switch {
	case w == nil || len(w.added()) == 0:
		return h.answer(w, err)
	case w.new.parked():
		return h.answer(w, errParked)
	}
	// This also makes sure that the mirror is current, should the answer be no.
	err = h.admit(ctx, w, true)
	fits := err == nil && !h.alwaysPlace
	keepsProposal := fits
	if fits {
		keepsProposal = !h.mayBorrowNeedlessly(ctx, w)
	}
	if keepsProposal {
		return h.answer(w, h.checkOthers(ctx, w, w.new.placed()))
	}
	if err != nil && !isRefusal(err) {
		return h.answer(w, err)
	}
	refusal := err
	assignments, err := h.ownPlacement(ctx, w)
	if fits && err != nil {
		assignments, err = w.new.placed(), nil
	}
	if short, ok := errors.AsType[*noRoomError](err); ok {
		short.proposal = refusal
		if h.source != nil && !w.dryRun {
			h.source.warnOfHolders(h.engine.Latest().Snapshot, w, short.Rejected)
		}
	}
	if err == nil {
		err = h.checkOthers(ctx, w, assignments)
	}
	response := h.answer(w, err)
	if err != nil || len(added(assignments, w.new.placed())) == 0 && len(added(w.new.placed(), assignments)) == 0 {
		return response
	}
	type operation struct {
		Op    string                 `json:"op"`
		Path  string                 `json:"path"`
		Value []object.TargetCluster `json:"value"`
	}
	if response.Patch, err = json.Marshal([]operation{{"add", "/spec/clusters", w.new.clustersFor(assignments)}}); err != nil {
		return h.answer(w, err)
	}
	response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	return response
}

// checkOthers denies a placement that a quota or another webhook is known to deny, so that it gets no hold.
// It belongs to the mutating webhook: validating ones run side by side, and Karmada's would count the write twice.
func (h *Webhook) checkOthers(ctx context.Context, w *write, after []fleet.Assignment) error {
	if h.source == nil || w.old == nil || len(added(w.old.placed(), after)) == 0 {
		return nil
	}
	// The API server waits 10 s for this webhook, and the verdict is only advice.
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if refusal := h.source.knownRefusal(ctx, w.old, w.new, after); refusal != nil {
		return refusal
	}
	return nil
}

func isRefusal(err error) bool {
	_, unknownCluster := errors.AsType[*engine.InvalidError](err)
	return unknownCluster || errors.Is(err, engine.ErrConflict)
}

// answer never uses 429, which would stall the scheduler's only worker.
func (h *Webhook) answer(w *write, err error) *admissionv1.AdmissionResponse {
	if err == nil {
		return &admissionv1.AdmissionResponse{Allowed: true}
	}
	status := metav1.Status{Status: metav1.StatusFailure, Code: http.StatusServiceUnavailable, Reason: metav1.StatusReasonServiceUnavailable, Message: err.Error()}
	if _, malformed := errors.AsType[*openapi.FieldError](err); malformed {
		status.Code, status.Reason = http.StatusBadRequest, metav1.StatusReasonBadRequest
	}
	if isRefusal(err) {
		// With this code and reason, the scheduler shows the message in the Scheduled condition, and retries.
		status.Code, status.Reason = http.StatusForbidden, quotaExceeded
		if h.source != nil && !w.dryRun {
			h.source.watched.noteDenied(w.new.id())
		}
	}
	return &admissionv1.AdmissionResponse{Result: &status}
}
