package kube

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/policy"
)

const (
	// reasonPrefix starts every text that ends up in a pod's status.
	reasonPrefix = "berth: "
	unknownNode  = reasonPrefix + "the node is not known"
)

var errNoCluster = errors.New("bind needs a cluster; start berth with --source kubernetes")

// Extender answers kube-scheduler's extender verbs.
type Extender struct {
	engine *engine.Engine
	source *Source
}

// NewExtender returns an extender. Without a source it filters and scores the
// pushed targets, or the nodes in the request, and cannot bind.
func NewExtender(e *engine.Engine, source *Source) *Extender { return &Extender{e, source} }

// Offer is a pod, and the nodes that the scheduler asks about in either shape. It
// keeps its filtering for the next verb, and so serves one call at a time.
type Offer struct {
	args    *extenderv1.ExtenderArgs
	names   []string
	request engine.Request
	cycle   *policy.Cycle
	unknown []string
}

// NewOffer returns the offer that the arguments of filter or prioritize make.
func NewOffer(args *extenderv1.ExtenderArgs) (*Offer, error) {
	o := &Offer{args: args}
	switch {
	case args.Pod == nil:
		return nil, &engine.InvalidError{Field: "Pod", Reason: "is required"}
	case args.Nodes != nil:
		for i := range args.Nodes.Items {
			o.names = append(o.names, args.Nodes.Items[i].Name)
		}
	case args.NodeNames != nil:
		o.names = *args.NodeNames
	default:
		return nil, &engine.InvalidError{Field: "NodeNames", Reason: "is required, unless Nodes is given"}
	}
	return o, nil
}

// filter runs the filters, unless they have run and nothing has changed since.
func (x *Extender) filter(ctx context.Context, o *Offer) error {
	w, err := x.workloadOf(ctx, o.args.Pod)
	if err != nil {
		return err
	}
	if x.source != nil {
		x.source.awaitTurn(ctx, w)
	}
	view, err := x.engine.View(ctx)
	if err != nil {
		return err
	}
	snapshot := view.Snapshot
	if o.cycle != nil && o.cycle.Snapshot == snapshot {
		return nil
	}
	if o.args.Nodes != nil && x.source == nil {
		snapshot = withNodes(snapshot, o.args.Nodes.Items)
	}
	targets, unknown := snapshot.Select(o.names)
	req := engine.Request{Workload: w, Unsteered: schedulerRefusesSlot(snapshot, w, o.args.Pod.Status.NominatedNodeName, o.names)}
	cycle, err := x.engine.FilterAmong(snapshot, req, targets)
	if err == nil {
		o.request, o.cycle, o.unknown = req, cycle, unknown
	}
	return err
}

// withNodes adds, for one request, the nodes that nobody has pushed.
func withNodes(snapshot *fleet.Snapshot, nodes []corev1.Node) *fleet.Snapshot {
	draft := snapshot.Edit()
	for i := range nodes {
		if snapshot.Target(nodes[i].Name) == nil {
			draft.SetReport(nodes[i].Name, ReportOf(NodeOf(&nodes[i]), nil))
		}
	}
	return draft.Snapshot()
}

// Filter answers in the shape that was asked, and names only nodes that were offered.
//
// Every rejection is "unresolvable", with a constant text: anything else makes
// the scheduler retry the pod in a hot loop.
func (x *Extender) Filter(ctx context.Context, o *Offer) *extenderv1.ExtenderFilterResult {
	if err := x.filter(ctx, o); err != nil {
		return &extenderv1.ExtenderFilterResult{Error: errorText(err)}
	}
	failed := o.failures()
	var gang admission
	if x.source != nil {
		gang = x.source.admissionOf(o.cycle.Snapshot, memberOf(o.args.Pod, o.cycle.Workload))
		x.source.warnOfInvalidRuntime(o.args.Pod, o.cycle.Workload.ID)
		x.source.warnOfUnknownClaim(o.cycle.Snapshot, o.cycle.Workload)
	}
	if x.source != nil && !gang.held {
		if exceeded := x.engine.CheckQuotas(o.cycle.Snapshot, o.cycle.Workload, false, 1); exceeded != nil {
			x.source.warnOfReservedQuota(o.cycle.Workload.ID, exceeded)
			for _, name := range o.names {
				failed[name] = quotaIsReserved
			}
		}
	}
	if gang.pod != nil {
		gang.narrow(o.cycle.Snapshot, o.names, failed)
		x.source.warnOfUnknownSize(gang.pod)
	}
	passed := o.names
	if len(failed) > 0 {
		passed = slices.DeleteFunc(slices.Clone(o.names), func(name string) bool { return failed[name] != "" })
	}
	result := &extenderv1.ExtenderFilterResult{FailedAndUnresolvableNodes: failed}
	if nodes := o.args.Nodes; nodes != nil {
		result.Nodes = &corev1.NodeList{Items: slices.DeleteFunc(nodes.Items, func(n corev1.Node) bool { return failed[n.Name] != "" })}
	} else {
		result.NodeNames = &passed
	}

	switch w := o.cycle.Workload; {
	case x.source == nil:
	case len(passed) > 0:
		x.source.takeTurn(o.cycle)
		x.source.notePassed(ctx, w.ID)
		if gang.held {
			x.source.noteAdmitted(ctx, o.cycle.Snapshot, gang, o.names)
		}
	case gang.held:
		x.source.noteSuitable(ctx, o.cycle.Snapshot, gang, o.names, nil)
	default:
		x.source.noteRejected(w, slices.DeleteFunc(slices.Clone(o.names), func(node string) bool { return failed[node] == outsideGangDomain }))
		x.source.explainRejection(o.cycle)
	}
	return result
}

func (o *Offer) failures() extenderv1.FailedNodesMap {
	failed := make(extenderv1.FailedNodesMap, len(o.names)-len(o.cycle.Feasible()))
	texts := map[string]string{}
	for i := range o.cycle.Candidates {
		if rejection, rejected := o.cycle.Candidates[i].Rejection(); rejected {
			if texts[rejection.Reason] == "" {
				texts[rejection.Reason] = reasonPrefix + rejection.Reason
			}
			failed[rejection.Target] = texts[rejection.Reason]
		}
	}
	for _, name := range o.unknown {
		failed[name] = unknownNode
	}
	return failed
}

// Bind reserves the node and binds the pod. It succeeds only if the pod is bound there.
func (x *Extender) Bind(ctx context.Context, args *extenderv1.ExtenderBindingArgs) *extenderv1.ExtenderBindingResult {
	var err error
	switch {
	case x.source == nil:
		err = errNoCluster
	case args.PodName == "" || args.PodNamespace == "" || args.Node == "":
		err = errors.New("PodName, PodNamespace and Node are required")
	default:
		err = x.source.bind(ctx, fleet.ID{Kind: KindPod, Namespace: args.PodNamespace, Name: args.PodName, UID: string(args.PodUID)}, args.Node)
	}
	if invalid, ok := errors.AsType[*engine.InvalidError](err); ok {
		err = errors.New(invalid.Reason) // its field is one of the REST API's
	}
	return &extenderv1.ExtenderBindingResult{Error: errorText(err)}
}

// errorText keeps an outage's details, which vary and name internal addresses, out of pods' statuses.
func errorText(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, engine.ErrBusy):
		err = engine.ErrBusy
	case errors.Is(err, engine.ErrUnavailable):
		err = engine.ErrUnavailable
	case errors.Is(err, engine.ErrSourceDown):
		err = engine.ErrSourceDown
	}
	return reasonPrefix + err.Error()
}
