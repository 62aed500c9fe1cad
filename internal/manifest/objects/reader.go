package objects

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/karmada"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

const (
	kindTarget     = "Target"
	kindNode       = "Node"
	kindClass      = "PriorityClass"
	kindBudget     = "PodDisruptionBudget"
	kindDeployment = "Deployment"
	kindJob        = "Job"
)

// A kind is known within its API group only: other projects have a Job, a Cluster and a Workload too.
type kind struct {
	group  string
	decode func(*reader, manifest.Document) error
}

var kinds = map[string]kind{
	kindTarget:                {"berth.dev", (*reader).addTarget},
	openapi.DefaultKind:       {"berth.dev", (*reader).addWorkload},
	kindNode:                  {"", (*reader).addNode},
	kube.KindPod:              {"", (*reader).addPod},
	kindClass:                 {"scheduling.k8s.io", (*reader).addClass},
	kindBudget:                {"policy", (*reader).addBudget},
	kindDeployment:            {"apps", (*reader).addDeployment},
	kindJob:                   {"batch", (*reader).addJob},
	"DeviceClass":             {resourcev1.GroupName, (*reader).addDeviceClass},
	"ResourceSlice":           {resourcev1.GroupName, (*reader).addResourceSlice},
	"ResourceClaim":           {resourcev1.GroupName, (*reader).addResourceClaim},
	"ResourceClaimTemplate":   {resourcev1.GroupName, (*reader).addResourceClaimTemplate},
	object.KindCluster:        {"cluster.karmada.io", (*reader).addCluster},
	object.KindBinding:        {"work.karmada.io", (*reader).addBinding},
	object.KindClusterBinding: {"work.karmada.io", (*reader).addBinding},
}

// reader decodes all documents first and resolves them afterwards, since an object may come before those that it names.
type reader struct {
	Set
	// forServer says that the fleet and its priority classes need not be in the files.
	forServer bool
	warnings  warnings
	// registered has the document of each object so far, by the name that messages give it, such as `target "a"`.
	registered map[string]manifest.Document
	steps      []step

	classes     map[string]*schedulingv1.PriorityClass
	budgets     kube.Budgets
	devices     fileDevices
	pods        []*corev1.Pod
	controllers map[kube.Owner]*controller
	// deployments are by namespace.
	deployments map[string][]*controller
	// propagated are the resources that have a binding, and so are not pending themselves.
	propagated           map[kube.Owner]bool
	declared             karmada.Declarations
	budgetsWithoutStatus []budgetWithoutStatus
}

// step is what remains to be done for a document once all are decoded.
type step struct {
	document manifest.Document
	resolve  func() error
}

func newReader() *reader {
	return &reader{
		Set:        Set{Reports: map[string]*fleet.Report{}, Budgets: map[fleet.BudgetID]fleet.Budget{}},
		registered: map[string]manifest.Document{}, classes: systemClasses(), devices: newFileDevices(),
		controllers: map[kube.Owner]*controller{}, deployments: map[string][]*controller{}, propagated: map[kube.Owner]bool{},
		declared: karmada.Declarations{},
	}
}

func (r *reader) read(documents []manifest.Document) (*Set, error) {
	for _, d := range documents {
		if err := r.decodeIfKnown(d); err != nil {
			return nil, Locate(d, err)
		}
	}
	r.inferClasses()
	r.countPods()
	for _, s := range r.steps {
		if err := s.resolve(); err != nil {
			return nil, Locate(s.document, err)
		}
	}
	r.computeBudgetStatuses()
	r.countDevices()
	r.Warnings = r.warnings.lines()
	return &r.Set, nil
}

func (r *reader) resolveLater(d manifest.Document, resolve func() error) {
	r.steps = append(r.steps, step{d, resolve})
}

// header is what tells the kind of a document.
type header struct {
	APIVersion  string         `json:"apiVersion"`
	Allocatable jsontext.Value `json:"allocatable"`
	Nodes       jsontext.Value `json:"nodes"`
	Requests    jsontext.Value `json:"requests"`
	Components  jsontext.Value `json:"components"`
}

// decodeIfKnown decodes a document of a known kind, and counts any other.
func (r *reader) decodeIfKnown(d manifest.Document) error {
	h, err := openapi.DecodeKubernetes[header](d.JSON)
	switch {
	case err != nil:
		return err
	case d.Kind != "":
	case h.Allocatable != nil || h.Nodes != nil:
		d.Kind = kindTarget
	case h.Requests != nil || h.Components != nil:
		d.Kind = openapi.DefaultKind
	default:
		return &openapi.FieldError{Field: "kind", Reason: "is required"}
	}
	group, _, grouped := strings.Cut(h.APIVersion, "/")
	hasSettings := r.noteSettings(d)
	switch k, known := kinds[d.Kind]; {
	case !known && hasSettings && strings.HasSuffix(d.Kind, "PropagationPolicy"):
	case !known:
		r.warnings.addUnusedKind(d.Kind)
	case grouped && group != k.group:
		r.warnings.addUnusedKind(d.Kind + "." + group)
	default:
		return r.decode(d)
	}
	return nil
}

func (r *reader) decode(d manifest.Document) error {
	if err := r.checkAmounts(d); err != nil {
		return err
	}
	return kinds[d.Kind].decode(r, d)
}

// duplicateError is an object that is given twice.
type duplicateError struct {
	what  string
	first manifest.Document
}

func (e *duplicateError) Error() string { return e.what + " is already at " + e.first.Place("name") }

// registerOnce records an object, and refuses one that was given before.
func (r *reader) registerOnce(d manifest.Document, what string) error {
	if first, repeated := r.registered[what]; repeated {
		return &duplicateError{what, first}
	}
	r.registered[what] = d
	return nil
}

// registerNamespaced also fills in the namespace, and the name if it is to be generated.
func (r *reader) registerNamespaced(d manifest.Document, meta *metav1.ObjectMeta) error {
	meta.Namespace = cmp.Or(meta.Namespace, corev1.NamespaceDefault)
	if meta.Name == "" && meta.GenerateName != "" {
		meta.Name = fmt.Sprint(meta.GenerateName, len(r.registered))
	}
	id := openapi.ID{Kind: d.Kind, Namespace: meta.Namespace, Name: meta.Name, UID: string(meta.UID)}
	if err := openapi.Validate(&id); err != nil {
		return object.Within("metadata", err)
	}
	return r.registerOnce(d, id.ToFleet().String())
}

func checkName(name string) error {
	return object.Within("metadata", openapi.Validate(&openapi.ID{Name: name}))
}

// putTarget adds a target. A Target, a Node and a Cluster may not share a name.
func (r *reader) putTarget(d manifest.Document, name string, report *fleet.Report) error {
	r.Reports[name] = report
	return r.registerOnce(d, targetNamed(name))
}

func targetNamed(name string) string { return fmt.Sprintf("target %q", name) }

// reportOf returns a target's report, provided that it was given as that kind.
func (r *reader) reportOf(kind, name string) *fleet.Report {
	if r.registered[targetNamed(name)].Kind != kind {
		return nil
	}
	return r.Reports[name]
}

// targetDocument is a report with a name.
type targetDocument struct {
	Kind string `json:"kind"`
	Name string `json:"name" validate:"name"`
	openapi.Report
}

func (r *reader) addTarget(d manifest.Document) error {
	target, err := openapi.Decode[targetDocument](d.JSON)
	if err != nil {
		return err
	}
	return r.putTarget(d, target.Name, target.ToFleet())
}

func (r *reader) addWorkload(d manifest.Document) error {
	stated, err := openapi.Decode[openapi.Workload](d.JSON)
	if err != nil {
		return err
	}
	subject := openapi.Subject{Workload: stated}
	if err := openapi.Validate(&subject); err != nil {
		if fault, ok := errors.AsType[*openapi.FieldError](err); ok {
			fault.Field = strings.TrimPrefix(fault.Field, "workload.")
		}
		return err
	}
	w := stated.ToFleet()
	r.resolveLater(d, func() error {
		r.Pending = append(r.Pending, Pending{w, subject})
		return nil
	})
	return r.registerOnce(d, w.String())
}
