package objects

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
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
	kindLimitRange = "LimitRange"
)

// A kind is known within its API group only: other projects have a Job, a Cluster and a Workload too.
type kind struct {
	group  string
	decode func(*reader, manifest.Document) error
}

// kinds are those that berth reads apart from the [workloadKinds].
var kinds = map[string]kind{
	kindTarget:                {"berth.dev", (*reader).addTarget},
	openapi.DefaultKind:       {"berth.dev", (*reader).addWorkload},
	kindNode:                  {"", (*reader).addNode},
	kube.KindPod:              {"", (*reader).addPod},
	kindClass:                 {"scheduling.k8s.io", (*reader).addClass},
	kindBudget:                {"policy", (*reader).addBudget},
	KindReservation:           {"berth.dev", (*reader).addReservation},
	"RuntimeClass":            {nodev1.GroupName, (*reader).addRuntimeClass},
	kindLimitRange:            {"", (*reader).addLimitRange},
	"ResourceQuota":           {"", (*reader).addQuota},
	kindPolicy:                {"policy.karmada.io", (*reader).addPolicy},
	kindClusterPolicy:         {"policy.karmada.io", (*reader).addPolicy},
	"DeviceClass":             {resourcev1.GroupName, (*reader).addDeviceClass},
	"ResourceSlice":           {resourcev1.GroupName, (*reader).addResourceSlice},
	"ResourceClaim":           {resourcev1.GroupName, (*reader).addResourceClaim},
	"ResourceClaimTemplate":   {resourcev1.GroupName, (*reader).addResourceClaimTemplate},
	kindFederatedQuota:        {"policy.karmada.io", (*reader).addFederatedQuota},
	object.KindCluster:        {"cluster.karmada.io", (*reader).addCluster},
	object.KindBinding:        {"work.karmada.io", (*reader).addBinding},
	object.KindClusterBinding: {"work.karmada.io", (*reader).addBinding},
}

func kindNamed(name, apiGroup string) (k kind, known bool) {
	if name == "PodGroup" {
		minimumField, known := kube.PodGroupMinimumFields[apiGroup]
		return podGroupKind(apiGroup, minimumField), known
	}
	if described := workloadKinds[name]; described != nil {
		group, _, _ := strings.Cut(described.apiVersion, "/")
		return kind{group, (*reader).addController}, true
	}
	k, known = kinds[name]
	return k, known
}

// reader decodes all documents first and resolves them afterwards, since an object may come before those that it names.
type reader struct {
	Set
	// forServer says that the fleet and its priority classes need not be in the files.
	forServer    bool
	forReserving bool
	namespace    string
	now          time.Time
	warnings     warnings
	// registered has the document of each object so far, by the name that messages give it, such as `target "a"`.
	registered map[string]manifest.Document
	steps      []step

	classes        kube.PriorityClasses
	budgets        kube.Budgets
	devices        fileDevices
	pods           []*corev1.Pod
	owners         owners
	podGroups      map[kube.PodGroupID]kube.PodGroup
	policies       []*propagationPolicy
	claimSelectors kube.ClaimSelectors
	runtimeClasses map[string]*nodev1.RuntimeClass
	// limitRanges and quotas are by namespace. The quotas include the federated ones.
	limitRanges map[string][]*corev1.LimitRange
	quotas      map[string][]*resourceQuota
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

func newReader(options Options) *reader {
	return &reader{
		Set:       Set{Reports: map[string]*fleet.Report{}, Budgets: map[fleet.BudgetID]fleet.Budget{}, Reserved: map[string]ReservedRoom{}},
		forServer: options.Purpose != ToSimulate, forReserving: options.Purpose == ToReserve,
		namespace: cmp.Or(options.Namespace, corev1.NamespaceDefault), now: options.Now,
		registered: map[string]manifest.Document{}, classes: systemClasses(), devices: newFileDevices(), owners: newOwners(),
		claimSelectors: kube.ClaimSelectors{}, runtimeClasses: map[string]*nodev1.RuntimeClass{},
		limitRanges: map[string][]*corev1.LimitRange{}, quotas: map[string][]*resourceQuota{},
		propagated: map[kube.Owner]bool{}, declared: karmada.Declarations{}, podGroups: map[kube.PodGroupID]kube.PodGroup{},
	}
}

func (r *reader) read(documents []manifest.Document) (*Set, error) {
	for _, d := range documents {
		if err := r.decodeIfKnown(d); err != nil {
			return nil, locate(d, err)
		}
	}
	r.inferClasses()
	r.assumeAPIs()
	r.owners.count(r.pods)
	for _, s := range r.steps {
		if err := s.resolve(); err != nil {
			return nil, locate(s.document, err)
		}
	}
	r.formGangs()
	r.computeBudgetStatuses()
	r.trustQuotaStatuses()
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
	// These are for [printedReader].
	Occupied    jsontext.Value `json:"occupied"`
	Free        jsontext.Value `json:"free"`
	State       jsontext.Value `json:"state"`
	Assignments jsontext.Value `json:"assignments"`
	EnqueuedAt  jsontext.Value `json:"enqueuedAt"`
	Preemptor   jsontext.Value `json:"preemptor"`
}

// decodeIfKnown decodes a document of a known kind, and counts any other.
func (r *reader) decodeIfKnown(d manifest.Document) error {
	h, err := openapi.DecodeKubernetes[header](d.JSON)
	if err != nil {
		return err
	}
	if read := printedReader(h); read != nil {
		return r.decode(d, read)
	}
	switch {
	case d.Kind != "":
	case h.Allocatable != nil || h.Nodes != nil:
		d.Kind = kindTarget
	case h.Requests != nil || h.Components != nil:
		d.Kind = openapi.DefaultKind
	default:
		return &openapi.FieldError{Field: "kind", Reason: "is required"}
	}
	group, _, grouped := strings.Cut(h.APIVersion, "/")
	r.noteSettings(d)
	switch k, known := kindNamed(d.Kind, group); {
	case !known:
		r.skip(d, d.Kind)
	case grouped && group != k.group:
		r.skip(d, d.Kind+"."+group)
	default:
		return r.decode(d, k.decode)
	}
	return nil
}

// templateHolders are kinds that have a pod template, and run nothing.
var templateHolders = []string{"ControllerRevision", "PodTemplate", "CustomResourceDefinition"}

// containerList finds the containers of a pod template in JSON. Within a string, the quotes would be escaped.
var containerList = regexp.MustCompile(`[{,]\s*"containers"\s*:\s*\[`)

// computeRequest finds the size of a pod in a kind that has no template, such as a TrainJob or an InferenceService.
var computeRequest = regexp.MustCompile(`[{,]\s*"(requests|limits)"\s*:\s*\{[^}]*"(cpu|memory|[^"]*/gpu)"`)

// skip counts an object of a kind that berth does not read. One that would make pods gets a warning of its own.
func (r *reader) skip(d manifest.Document, kind string) {
	r.warnings.addUnusedKind(kind)
	var sign string
	switch {
	case slices.Contains(templateHolders, kind):
		return
	case containerList.Match(d.JSON):
		sign = "has a pod template"
	case computeRequest.Match(d.JSON):
		sign = "asks for resources"
	default:
		return
	}
	name := valueOf[string](documentField(d.JSON).at("metadata.name"))
	text := fmt.Sprintf("%.80s %.80q %s, but berth does not know that kind, so it gets no decision; give its pods as Pods or as a Job", kind, name, sign)
	r.warnings.add(unknownWorkloads, d, "kind", text)
}

func (r *reader) decode(d manifest.Document, read func(*reader, manifest.Document) error) error {
	if err := r.checkAmounts(d); err != nil {
		return err
	}
	return read(r, d)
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
	meta.Namespace = cmp.Or(meta.Namespace, r.namespace)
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
