package kube

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth/berth/fleet"
)

// A pod says with these labels or annotations how its gang starts.
const (
	gangSizeKey          = "berth.dev/gang-size"
	topologyKey          = "berth.dev/topology"
	preferredTopologyKey = "berth.dev/preferred-topology"

	coschedulingLabel = "scheduling.x-k8s.io/pod-group"
	lwsNameLabel      = "leaderworkerset.sigs.k8s.io/name"
	lwsIndexLabel     = "leaderworkerset.sigs.k8s.io/group-index"
	lwsSizeAnnotation = "leaderworkerset.sigs.k8s.io/size"
)

// boundAnnotation is on the members that berth has bound. The API server copies it there from the binding.
const boundAnnotation = "berth.dev/bound"

// gangID names the pods that start together.
type gangID = types.NamespacedName

// gangMember is what a pod says about its gang.
type gangMember struct {
	gang gangID
	GangTerms
	// podGroup and job are where the size comes from, if the pod states none. Either may be empty.
	podGroup PodGroupID
	job      types.UID
	// fault says what cannot be read, or is empty.
	fault string

	// workload is the pod's. Members that ask for the same have the same shape, and so can use one another's slots.
	workload *fleet.Workload
	shape    string

	createdAt, boundAt, wokenAt, timedOutAt time.Time
	nominatedNode                           string
	// boundByBerth is false until the pod is bound, and stays so if it is bound in another way.
	boundByBerth bool
	// refusedByScheduler says that the scheduler last gave the pod up for another cause than its gang.
	refusedByScheduler bool
}

// GangTerms are what all the members of a gang must say alike. A number is 0 where it is not stated.
type GangTerms struct {
	Size, MinReplicas int32
	Topology          fleet.Topology
}

// StartSize returns how many members must start together. ownersSize is what the gang's PodGroup or
// Job says, and counts if the pods state no size. A Job of 8 pods with MinReplicas 6 starts with 6.
func (t GangTerms) StartSize(ownersSize int32) int32 {
	size := cmp.Or(t.Size, ownersSize)
	if t.MinReplicas > 0 {
		return min(size, t.MinReplicas)
	}
	return size
}

// gangMemberOf returns nil for a pod that names no gang.
func gangMemberOf(p *corev1.Pod, w *fleet.Workload) *gangMember {
	group := podGroupOf(p, w.Namespace)
	if w.Gang == "" && group.Name == "" {
		return nil
	}
	m := &gangMember{
		podGroup: group, workload: w, shape: w.Fingerprint()[:8],
		createdAt: p.CreationTimestamp.UTC(), nominatedNode: p.Status.NominatedNodeName,
	}
	m.boundByBerth = p.Annotations[boundAnnotation] != ""
	m.GangTerms, m.fault = gangTermsOf(p)
	if owner := metav1.GetControllerOfNoCopy(p); owner != nil && owner.Kind == "Job" && owner.APIVersion == batchv1.SchemeGroupVersion.String() {
		m.job = owner.UID
	}
	m.gang = gangID{Namespace: w.Namespace, Name: plainName(cmp.Or(w.Gang, group.Name))}
	if m.Size == 0 && group.Name == "" && m.job != "" {
		// The size is one Job's. A CronJob gives each of its Jobs the same labels, and each starts by itself.
		m.gang.Name += "." + fmt.Sprintf("%.8s", m.job)
	}
	// A time that cannot be read stays zero, as if the annotation were not there.
	m.wokenAt, _ = time.Parse(time.RFC3339, p.Annotations[wakeAnnotation])
	m.timedOutAt, _ = time.Parse(time.RFC3339, p.Annotations[timedOutAnnotation])
	for _, condition := range p.Status.Conditions {
		switch {
		case condition.Type != corev1.PodScheduled:
		case condition.Status == corev1.ConditionTrue:
			m.boundAt = condition.LastTransitionTime.UTC()
		default:
			m.refusedByScheduler = !strings.Contains(condition.Message, waitsForGang)
		}
	}
	return m
}

// lwsGroupOf returns what tells one group of a LeaderWorkerSet from the others, which have the same pod templates. It is empty for any other pod.
func lwsGroupOf(p *corev1.Pod) string {
	if index, found := p.Labels[lwsIndexLabel]; found {
		return "." + p.Labels[lwsNameLabel] + "-" + index
	}
	return ""
}

// gangTermsOf reads a pod's terms. fault names one key that cannot be read, or is empty.
func gangTermsOf(p *corev1.Pod) (terms GangTerms, fault string) {
	size, sizeFault := declaredSize(p)
	minReplicas, minReplicasFault := declaredMinReplicas(p)
	required, requiredFault := declaredLabelKey(p, topologyKey)
	preferred, preferredFault := declaredLabelKey(p, preferredTopologyKey)
	terms = GangTerms{size, minReplicas, fleet.Topology{Required: required, Preferred: preferred}}
	return terms, cmp.Or(preferredFault, requiredFault, minReplicasFault, sizeFault)
}

func declaredSize(p *corev1.Pod) (size int32, fault string) {
	key := gangSizeKey
	if _, stated := labelOrAnnotation(p, key); !stated && lwsGroupOf(p) != "" {
		key = lwsSizeAnnotation
	}
	text, stated := labelOrAnnotation(p, key)
	if !stated {
		return 0, ""
	}
	size, _ = parseCount(text)
	if size == 0 {
		return 0, fmt.Sprintf("%s is %.63q, which is not a number of pods from 1 up", key, text)
	}
	return size, labelConflict(p, key)
}

func declaredMinReplicas(p *corev1.Pod) (minReplicas int32, fault string) {
	text, stated := labelOrAnnotation(p, minReplicasKey)
	if !stated {
		return 0, ""
	}
	count, readable := parseCount(text)
	if !readable {
		fault = fmt.Sprintf("%s is %.63q, which is not a number of pods", minReplicasKey, text)
	}
	return max(1, count), fault
}

// declaredLabelKey reads a key whose value is itself the key of a node label.
func declaredLabelKey(p *corev1.Pod, key string) (text, fault string) {
	text, stated := labelOrAnnotation(p, key)
	if stated && len(validation.IsQualifiedName(text)) > 0 {
		return text, fmt.Sprintf("%s is %.63q, which is not the key of a node label", key, text)
	}
	return text, labelConflict(p, key)
}

// labelOrAnnotation returns the value of a label, or else that of the annotation with the same key.
func labelOrAnnotation(p *corev1.Pod, key string) (text string, stated bool) {
	label, labelled := p.Labels[key]
	annotation, annotated := p.Annotations[key]
	return cmp.Or(label, annotation), labelled || annotated
}

// labelConflict says how a label differs from the annotation with the same key, or is empty.
func labelConflict(p *corev1.Pod, key string) string {
	label, labelled := p.Labels[key]
	annotation, annotated := p.Annotations[key]
	if labelled && annotated && label != annotation {
		return fmt.Sprintf("%s is %.63q as a label, and %.63q as an annotation", key, label, annotation)
	}
	return ""
}

// Disagreement says how two members' terms differ, or is empty.
func (t GangTerms) Disagreement(other GangTerms) string {
	switch {
	case t.Size != other.Size:
		return fmt.Sprintf("%s (%d and %d)", gangSizeKey, t.Size, other.Size)
	case t.MinReplicas != other.MinReplicas:
		return fmt.Sprintf("%s (%d and %d)", minReplicasKey, t.MinReplicas, other.MinReplicas)
	case t.Topology.Required != other.Topology.Required:
		return fmt.Sprintf("%s (%q and %q)", topologyKey, t.Topology.Required, other.Topology.Required)
	case t.Topology.Preferred != other.Topology.Preferred:
		return fmt.Sprintf("%s (%q and %q)", preferredTopologyKey, t.Topology.Preferred, other.Topology.Preferred)
	}
	return ""
}

// slotsID names the reservation for the members of one shape. No label can have that name, so no pod can claim it.
func (m *gangMember) slotsID() fleet.ID {
	return fleet.ID{Kind: fleet.KindGang, Namespace: m.gang.Namespace, Name: m.gang.Name + ":" + m.shape}
}

// isGangSlots tells the reservations that berth makes for gangs from any that a caller of the API has given that kind.
func isGangSlots(id fleet.ID) bool {
	return id.Kind == fleet.KindGang && strings.Contains(id.Name, ":")
}

// gangOfSlots is the reverse of [gangMember.slotsID].
func gangOfSlots(id fleet.ID) gangID {
	name, _, _ := strings.Cut(id.Name, ":")
	return gangID{Namespace: id.Namespace, Name: name}
}

// plainName returns a gang's name, or a digest if it could not be part of a reservation's. An annotation can hold any text.
func plainName(name string) string {
	if plainNames.MatchString(name) {
		return name
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(name)))
}

var plainNames = regexp.MustCompile(`^[\w.-]{1,200}$`)
