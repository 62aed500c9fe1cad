package kube

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// A node whose slots are idle looks empty to an autoscaler, which would remove it. So berth sets the
// annotations that autoscalers respect. It lists those that it has set in one of its own, and removes
// no others. That record is on the node, so it holds across restarts and changes of leader.

// protectedAnnotation lists the annotations that berth has set, separated by commas.
const protectedAnnotation = "berth.dev/protected-by"

// autoscalerAnnotations keep a node when their value is "true".
var autoscalerAnnotations = []string{"cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"}

// watchedNode is what berth keeps of a Node.
type watchedNode struct {
	fleet.Node
	protection nodeProtection
}

func watchedNodeOf(n *corev1.Node) watchedNode { return watchedNode{NodeOf(n), protectionOfNode(n)} }

// nodeProtection is how a node's autoscaler annotations stand.
type nodeProtection struct {
	resourceVersion string
	// absent are those that the node does not have. own are those that berth has set, and that nobody has changed since.
	absent, own []string
	marked      bool
}

func protectionOfNode(n *corev1.Node) nodeProtection {
	listed, marked := n.Annotations[protectedAnnotation]
	p := nodeProtection{resourceVersion: n.ResourceVersion, marked: marked}
	for _, key := range autoscalerAnnotations {
		switch value, found := n.Annotations[key]; {
		case !found:
			p.absent = append(p.absent, key)
		case value == "true" && slices.Contains(strings.Split(listed, ","), key):
			p.own = append(p.own, key)
		}
	}
	return p
}

// changes returns the annotations to set, with nil for those to remove. It is empty if the node is as it should be.
func (p nodeProtection) changes(protect bool) map[string]*string {
	changes := map[string]*string{}
	switch {
	case protect && len(p.absent) > 0:
		for _, key := range p.absent {
			changes[key] = new("true")
		}
		changes[protectedAnnotation] = new(strings.Join(slices.Sorted(slices.Values(slices.Concat(p.own, p.absent))), ","))
	case !protect && p.marked:
		for _, key := range p.own {
			changes[key] = nil
		}
		changes[protectedAnnotation] = nil
	}
	return changes
}

type nodePatch struct {
	node     string
	Metadata struct {
		// ResourceVersion is a precondition, so that an annotation which someone has just set is not taken for berth's.
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations"`
	} `json:"metadata"`
}

// keepNodesProtected is the job that annotates the nodes which have slots. It runs without
// --protect-nodes too, so that turning the flag off takes the annotations away.
func (s *Source) keepNodesProtected(ctx context.Context, view *reservation.View) (next time.Time, err error) {
	protected := sets.New[string]()
	if s.protectNodes {
		protected = nodesWithSlots(view.Snapshot)
	}
	patches := s.cluster.protectionPatches(protected)
	if len(patches) == 0 {
		return next, nil
	}
	// A patch that has lost to another writer is made again once the watch shows what that wrote.
	return s.engine.Now().Add(time.Second), waiting.InParallel(patches, func(patch nodePatch) error { return s.patchNode(ctx, patch) })
}

// nodesWithSlots leaves out the slots of gangs, which last only until their pods are bound.
func nodesWithSlots(snapshot *fleet.Snapshot) sets.Set[string] {
	nodes := sets.New[string]()
	for r := range snapshot.Advances("") {
		for _, a := range r.Assignments {
			if r.Workload.Kind != fleet.KindGang {
				nodes.Insert(a.Target)
			}
		}
	}
	return nodes
}

func (c *cluster) protectionPatches(protected sets.Set[string]) (patches []nodePatch) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for name := range protected.Union(c.markedNodes) {
		protection, exists := c.protections[name]
		if changes := protection.changes(protected.Has(name)); exists && len(changes) > 0 {
			patch := nodePatch{node: name}
			patch.Metadata.ResourceVersion, patch.Metadata.Annotations = protection.resourceVersion, changes
			patches = append(patches, patch)
		}
	}
	return patches
}

// noteProtection reports whether the job has to look at a node again because of its annotations. It is called with the lock held.
func (c *cluster) noteProtection(n watchedNode) (changed bool) {
	old := c.protections[n.Name]
	c.protections[n.Name] = n.protection
	if n.protection.marked {
		c.markedNodes.Insert(n.Name)
	} else {
		c.markedNodes.Delete(n.Name)
	}
	return old.marked != n.protection.marked || !slices.Equal(old.absent, n.protection.absent)
}

func (s *Source) patchNode(ctx context.Context, patch nodePatch) error {
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	_, err = s.client.CoreV1().Nodes().Patch(ctx, patch.node, types.MergePatchType, body, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
