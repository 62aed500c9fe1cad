package fleet

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
)

// ClusterScope is the namespace of objects that have none.
const ClusterScope = "_"

// kindPod is the kind of a workload that kube-scheduler places, and berth only checks.
const kindPod = "Pod"

// KindGang is the kind of the reservations that berth makes for the pods of a gang.
const KindGang = "Gang"

// KindGathering is the kind of the reservations that keep room for a waiter as it comes free.
const KindGathering = "Gathering"

// ID names a workload. Workloads of different kinds never collide.
type ID struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// UID tells apart workloads that had the same name. It is optional.
	UID string `json:"uid,omitempty"`
}

// Matches reports whether both name the same workload. An empty UID matches any.
func (id ID) Matches(o ID) bool {
	return id.Name == o.Name && id.Namespace == o.Namespace && id.Kind == o.Kind &&
		(id.UID == o.UID || id.UID == "" || o.UID == "")
}

// Compare orders by namespace, name, kind and UID.
func (id ID) Compare(o ID) int {
	if c := strings.Compare(id.Namespace, o.Namespace); c != 0 {
		return c
	}
	if c := strings.Compare(id.Name, o.Name); c != 0 {
		return c
	}
	return cmp.Or(strings.Compare(id.Kind, o.Kind), strings.Compare(id.UID, o.UID))
}

// String returns "Kind namespace/name".
func (id ID) String() string { return id.Kind + " " + id.Namespace + "/" + id.Name }

// Workload is something that asks for room.
//
// One replica of a workload is one whole set of its components. An ordinary
// workload has a single component of one replica, and a pod is one such replica.
type Workload struct {
	ID
	Priority          int32                   `json:"priority,omitzero"`
	PriorityClassName string                  `json:"priorityClassName,omitempty"`
	PreemptionPolicy  corev1.PreemptionPolicy `json:"preemptionPolicy,omitempty"`
	Replicas          int32                   `json:"replicas"`
	Components        []Component             `json:"components"`
	Placement         Placement               `json:"placement,omitzero"`
	Topology          Topology                `json:"topology,omitzero"`
	Groups            Groups                  `json:"groups,omitzero"`
	Resource          Resource                `json:"resource,omitzero"`
	// EvictedFrom names targets that it is being moved away from.
	EvictedFrom  []string     `json:"evictedFrom,omitempty"`
	Rescheduling Rescheduling `json:"rescheduling,omitzero"`
	// Term names the one of its ordered affinities that it was last placed by.
	Term string `json:"term,omitempty"`
	Protection
	Runtime
	// OnPreemption says what becomes of the workload once it is a victim.
	OnPreemption Aftermath `json:"onPreemption,omitempty"`
	// Version is the resourceVersion at which a watched source saw the workload.
	Version uint64 `json:"version,omitzero"`
	// Claim names the advance reservation, in the same namespace, whose slots the workload uses.
	Claim string `json:"claim,omitempty"`
	// Assigned is where the caller says that the workload is now. Only Target,
	// Replicas and, where the requests were different, Base are read.
	Assigned []Assignment `json:"-"`
	// NeverBorrows is for a workload that will be protected once it runs, as a pod is that a disruption budget selects.
	NeverBorrows bool `json:"-"`
	// GoesFirst puts it ahead of the waiters of its own priority, so that it may use the room that they gather.
	GoesFirst bool `json:"-"`
	// ImpliedResources are those among the requests that the workload did not ask for. They are
	// other names of what it did ask for, as a device can have.
	ImpliedResources []string `json:"-"`
}

// HasNoReplicas reports whether the workload is a resource such as a ConfigMap,
// which is placed on targets and takes no room.
func (w *Workload) HasNoReplicas() bool { return len(w.Components) == 0 }

func (w *Workload) preempts() bool { return w.PreemptionPolicy == corev1.PreemptLowerPriority }

// Runtime is what a workload declares about its end.
type Runtime struct {
	// MaxRuntimeSeconds is how long it runs at most, or 0 if it does not say.
	MaxRuntimeSeconds int32 `json:"maxRuntimeSeconds,omitzero"`
	// GraceSeconds is how long it may take to stop, after that or after an eviction.
	GraceSeconds int32 `json:"graceSeconds,omitzero"`
}

// endFrom returns when a workload that starts at some time is gone, or zero if either is not known.
func (r Runtime) endFrom(start time.Time) time.Time {
	if r.MaxRuntimeSeconds == 0 || start.IsZero() {
		return time.Time{}
	}
	return start.Add(seconds(r.MaxRuntimeSeconds) + seconds(r.GraceSeconds))
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

// Resource is the object that a workload stands for.
type Resource struct {
	// APIVersion and Kind must be served by a target that lists its APIs.
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	// UID decides which target gets the odd replica.
	UID string `json:"uid,omitempty"`
}

// Rescheduling asks for a placement that disregards the current one.
type Rescheduling struct {
	// TriggeredAt counts if it is later than the last placement.
	TriggeredAt   time.Time `json:"triggeredAt,omitzero"`
	LastScheduled time.Time `json:"lastScheduled,omitzero"`
}

// Aftermath is what becomes of a preempted workload.
type Aftermath string

// The aftermaths. The default is Requeue.
const (
	Requeue Aftermath = "Requeue"
	Drop    Aftermath = "Drop"
)

// Component is a group of like pods.
type Component struct {
	Name     string    `json:"name,omitempty"`
	Replicas int32     `json:"replicas"`
	Requests Resources `json:"requests,omitzero"`
	NodeRules
}

// NodeRules say which nodes a pod may run on. They have no effect on a target
// that is known by totals only.
type NodeRules struct {
	NodeSelector map[string]string    `json:"nodeSelector,omitempty"`
	NodeAffinity *corev1.NodeSelector `json:"nodeAffinity,omitzero"`
	Tolerations  []corev1.Toleration  `json:"tolerations,omitempty"`
}

// Share is a number of like pods, as an assignment's base stores them.
type Share struct {
	Replicas int64 `json:"replicas"`
	// Cost is what each pod takes, its pod slot included.
	Cost Resources `json:"cost"`
}

// Shares returns the pods of a number of the workload's replicas.
func (w *Workload) Shares(replicas int32) []Share {
	shares := make([]Share, len(w.Components))
	for i, c := range w.Components {
		shares[i] = Share{int64(replicas) * int64(c.Replicas), podCost(c.Requests)}
	}
	return shares
}

// podCost adds the pod slot to a pod's requests.
func podCost(requests Resources) Resources { return requests.Max(onePod) }

// Fingerprint is equal for workloads that ask for the same. It leaves out who
// asks, where the workload is now, and when it was seen.
func (w *Workload) Fingerprint() string {
	asked := *w
	asked.ID, asked.Version, asked.Term, asked.Rescheduling.LastScheduled = ID{}, 0, "", time.Time{}
	digest := sha256.New()
	_ = json.MarshalWrite(digest, &asked, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // every field encodes
	return hex.EncodeToString(digest.Sum(nil)[:16])
}
