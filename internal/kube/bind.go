package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/reservation"
)

const (
	// apiTimeout bounds one call to the API server, within the scheduler's 5 s for a bind.
	apiTimeout = 4 * time.Second
	// maxBindAttempts bounds the retries for a pod that keeps changing.
	maxBindAttempts = 3
)

// bind reserves a node for a pod, and then binds it there.
func (s *Source) bind(ctx context.Context, id fleet.ID, node string) error {
	p, _ := s.cluster.pod(id)
	var err error
	for range maxBindAttempts {
		if p == nil {
			// The watch has not seen the pod yet, or has an old version of it.
			if p, err = s.fetch(ctx, id); err != nil {
				return err
			}
		}
		switch p.running.Node {
		case "":
		case node:
			return nil
		default:
			return fmt.Errorf("the pod is already bound to node %q", p.running.Node)
		}
		err = s.reserveAndBind(ctx, p, node)
		if !apierrors.IsConflict(err) && !errors.Is(err, engine.ErrStaleWrite) {
			return err
		}
		p = nil
	}
	return err
}

func (s *Source) fetch(ctx context.Context, id fleet.ID) (*pod, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	object, err := s.client.CoreV1().Pods(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	p := podOf(object)
	if !p.running.Matches(id) {
		return nil, errors.New("the pod was deleted, and another has its name")
	}
	return p, nil
}

func (s *Source) reserveAndBind(ctx context.Context, p *pod, node string) error {
	write := engine.Write{
		Request: engine.Request{Workload: s.cluster.workloadToHold(p), TTL: s.fenceAfter},
		After:   []fleet.Assignment{{Target: node, Replicas: 1}}, ResourceVersion: p.version,
	}
	if err := s.engine.HoldWrite(ctx, write); err != nil {
		return err
	}
	// From here on the hold must be seen to, even if the scheduler has hung up.
	ctx = context.WithoutCancel(ctx)
	err := s.sendBinding(ctx, p, node)
	if err == nil {
		return nil
	}
	if cleanup := s.engine.WriteFailed(ctx, p.running.ID, p.version, wasRefused(err)); cleanup != nil {
		s.log.Warn("the hold of a failed bind stays until it is due", zap.Stringer("pod", p.key()), zap.Error(cleanup))
	}
	return err
}

func (s *Source) sendBinding(ctx context.Context, p *pod, node string) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	id := p.running.ID
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: id.Namespace, Name: id.Name, UID: types.UID(id.UID), ResourceVersion: strconv.FormatUint(p.version, 10),
		},
		Target: corev1.ObjectReference{Kind: "Node", Name: node},
	}
	// No retries: the refusal of a second send would say nothing about the first.
	return s.client.CoreV1().RESTClient().Post().MaxRetries(0).
		Namespace(id.Namespace).Resource("pods").Name(id.Name).SubResource("binding").
		Body(binding).Do(ctx).Error()
}

// wasRefused reports whether the API server has certainly not applied a request.
func wasRefused(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	return code >= http.StatusBadRequest && code < http.StatusInternalServerError && code != http.StatusRequestTimeout
}

// Settle implements [engine.Source]. A bind is over once the pod has changed or gone, whether or not it is bound.
func (s *Source) Settle(view *reservation.View, _ time.Time) (corrections []engine.Correction, next time.Time) {
	for r := range view.Reservations(fleet.ID{}) {
		if r.Write == nil || !s.Owns(r.Workload.Kind) {
			continue
		}
		p, read := s.cluster.pod(r.Workload.ID)
		if read < r.Write.ResourceVersion || p != nil && p.version <= r.Write.ResourceVersion {
			continue
		}
		end := engine.Correction{ID: r.Workload.ID, Replaces: r, Cause: "write abandoned"}
		if p != nil && p.running.Node != "" {
			end.Cause, end.EndsNomination, end.Watermarks = "landed", true, map[string]uint64{podWatch: p.version}
		}
		corrections = append(corrections, end)
	}
	return corrections, time.Time{}
}
