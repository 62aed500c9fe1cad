// Package reference works out which workload somebody means by a kind and a name as they typed them.
// The server and the command line share it, so that the page and every command understand the same spellings.
package reference

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/openapi"
)

// spellings are kubectl's, in lower case and in the singular.
var spellings = map[string]string{
	"po": kube.KindPod, "pod": kube.KindPod,
	"rb": object.KindBinding, "binding": object.KindBinding, "resourcebinding": object.KindBinding,
	"crb": object.KindClusterBinding, "clusterresourcebinding": object.KindClusterBinding,
	"workload": openapi.DefaultKind, "reservation": v1alpha1.Kind, "gang": fleet.KindGang,
}

// KnownKind returns the kind that a spelling such as "pods" or "rb" stands for, or "" if it is none that berth knows.
func KnownKind(spelling string) string {
	return spellings[strings.TrimSuffix(strings.ToLower(spelling), "s")]
}

// Readings returns the IDs that a reference may mean, the most likely first. There is at least one, and an empty kind stands for any.
//
// "pod/web" is most likely the Pod web, and "batch/job-01" is most likely job-01 in the namespace batch.
// But either prefix can be the other thing, unless the reference gives a kind or a namespace of its own.
func Readings(typed openapi.ID) []fleet.ID {
	id := fleet.ID(typed)
	id.Namespace = cmp.Or(id.Namespace, openapi.DefaultNamespace)
	prefix, name, hasPrefix := strings.Cut(id.Name, "/")
	var ofKind, inNamespace []fleet.ID
	if hasPrefix && prefix != "" && name != "" {
		if id.Kind == "" {
			ofKind = withKinds(fleet.ID{Kind: prefix, Namespace: id.Namespace, Name: name, UID: id.UID})
		}
		if id.Namespace == openapi.DefaultNamespace || id.Namespace == prefix {
			inNamespace = withKinds(fleet.ID{Kind: id.Kind, Namespace: prefix, Name: name, UID: id.UID})
		}
	}
	switch {
	case ofKind == nil && inNamespace == nil:
		return withKinds(id)
	case KnownKind(prefix) != "":
		return slices.Concat(ofKind, inNamespace)
	}
	return slices.Concat(inNamespace, ofKind)
}

// withKinds returns an ID with the kind that its spelling stands for, and then as it was written, since a workload's kind can be any text.
func withKinds(written fleet.ID) []fleet.ID {
	known := written
	known.Kind = cmp.Or(KnownKind(written.Kind), written.Kind)
	switch known.Kind {
	case object.KindClusterBinding:
		known.Namespace = fleet.ClusterScope
	case v1alpha1.Kind:
		// The ledger keeps a reservation under the default kind, however it was made.
		stored := known
		stored.Kind = openapi.DefaultKind
		return []fleet.ID{known, stored}
	}
	return slices.Compact([]fleet.ID{known, written})
}
