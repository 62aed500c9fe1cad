package karmada

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth/berth/internal/feed"
)

const (
	// directReadTTL lets both webhooks, and the scheduler's next write, share one read of an object that the watch lacks.
	directReadTTL  = 2 * time.Second
	maxDirectReads = 4096
)

// isCurrent is stricter than shows. A kind may have been installed, or a policy created, since the watch last told.
func (k *originKind) isCurrent(from origin) bool {
	switch {
	case !k.shows(from):
		return false
	case k.feed == nil || k.feed.Absence() == feed.NotServed:
		return from.version == 0
	}
	return from.policyID == "" || k.objects[from.name].policyID == from.policyID || k.feed.Absence() == feed.Forbidden
}

// current returns an object's settings from the watch, or from the API server if the watch lags or is down.
func (o *origins) current(ctx context.Context, from origin) (settings, error) {
	var resource schema.GroupVersionResource
	var watched settings
	o.mu.RLock()
	k := o.kinds[from.kind]
	isCurrent := k.isCurrent(from)
	if k != nil {
		resource, watched = k.resource, k.objects[from.name].settings
	}
	o.mu.RUnlock()
	if isCurrent {
		return watched, nil
	}
	if known, found := o.directReads.Get(from); found {
		declared, _ := known.(settings)
		return declared, nil
	}
	declared, err := o.readDirectly(ctx, resource, from)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return settings{}, fmt.Errorf("cannot read the berth.dev/ settings of %s %s: %w", from.kind.Kind, from.name.Name, err)
	}
	o.directReads.Add(from, declared, directReadTTL)
	return declared, nil
}

// readDirectly lists one name, which needs no right beyond those of the watch.
func (o *origins) readDirectly(ctx context.Context, resource schema.GroupVersionResource, from origin) (declared settings, err error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if resource.Empty() {
		resource, err = o.discover(ctx, from.kind)
		if err != nil {
			return declared, err
		}
	}
	named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", from.name.Name).String()}
	if kind := from.kind.GroupKind(); podSpecPaths[kind] != nil {
		list, err := o.whole.Resource(resource).Namespace(from.name.Namespace).List(ctx, named)
		if err == nil && len(list.Items) > 0 {
			declared = declarationWithTiming(kind, &list.Items[0]).settings
		}
		return declared, err
	}
	list, err := o.client.Resource(resource).Namespace(from.name.Namespace).List(ctx, named)
	if err == nil && len(list.Items) > 0 {
		declared = declarationOf(&list.Items[0]).settings
	}
	return declared, err
}
