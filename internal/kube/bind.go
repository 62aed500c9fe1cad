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
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/reservation"
)

const (
	// apiTimeout bounds one call to the API server, within the scheduler's 5 s for a bind.
	apiTimeout = 4 * time.Second
	// maxBindAttempts bounds the retries for a pod that keeps changing.
	maxBindAttempts = 3
	// bindDeadline is when the retries of a throttled bind end, so that the answer reaches the scheduler within its 5 s.
	bindDeadline = 4500 * time.Millisecond
	// minSendTime is the least time that a retry is given. One that is cut short has an unknown outcome, and must be fenced.
	minSendTime = 500 * time.Millisecond
	// defaultRetryAfter is the wait after a 429 that names none.
	defaultRetryAfter = 250 * time.Millisecond
)

// bind reserves a node for a pod, and then binds it there.
func (s *Source) bind(ctx context.Context, id fleet.ID, node string) error {
	deadline := time.Now().Add(bindDeadline)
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
		err = s.reserveAndBind(ctx, p, node, deadline)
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
	p := podOf(object).claiming(s.cluster.currentClaimSelectors())
	if !p.running.Matches(id) {
		return nil, errors.New("the pod was deleted, and another has its name")
	}
	return p, nil
}

func (s *Source) reserveAndBind(ctx context.Context, p *pod, node string, deadline time.Time) error {
	w, err := s.awaitClaims(ctx, p.pending, p.claims)
	if err != nil {
		return err
	}
	if err := s.finishGangs(ctx, p.running.ID); err != nil {
		return err
	}
	slots, err := s.slotsToTake(ctx, p)
	if err != nil {
		return err
	}
	write := engine.Write{
		// The filter has done the steering. If a claimant is bound outside its slots, one of them follows it.
		Request: engine.Request{Workload: w, TTL: s.fenceAfter, Unsteered: true},
		After:   []fleet.Assignment{{Target: node, Replicas: 1}}, ResourceVersion: p.version, TakesSlotOf: slots,
	}
	if err := s.engine.HoldWrite(ctx, write); err != nil {
		return err
	}
	err = s.sendWhileThrottled(ctx, p, node, deadline)
	if err == nil {
		return nil
	}
	// The hold must be seen to, even if the scheduler has hung up.
	ctx = context.WithoutCancel(ctx)
	if cleanup := s.engine.WriteFailed(ctx, p.running.ID, p.version, wasRefused(err)); cleanup != nil {
		s.log.Warn("the hold of a failed bind stays until it is due", zap.Stringer("pod", p.key()), zap.Error(cleanup))
	}
	return err
}

// sendWhileThrottled sends a binding, and sends it again for as long as the API server answers 429,
// the deadline allows and the scheduler waits. It returns the outcome of the last send.
//
// A send is repeated only after a definite refusal, so at most one is ever open, and the last outcome
// is that of them all. To the hold they are one write. For example, 429, 429 and a time-out leave the hold
// to be fenced, and three 429s end it. If the hold is fenced during a wait, the next send fails its precondition.
//
// A Retry-After that reaches past the deadline is cut short for one last send. To fail instead would not
// spare the API server, since the scheduler would then write the pod's status and bind it again.
func (s *Source) sendWhileThrottled(ctx context.Context, p *pod, node string, deadline time.Time) error {
	lastSend := deadline.Add(-minSendTime)
	err := s.sendBinding(ctx, p, node, apiTimeout)
	for wasThrottled(err) && time.Now().Before(lastSend) {
		select {
		case <-ctx.Done():
			return err
		case <-time.After(min(retryAfter(err), time.Until(lastSend))):
		}
		err = s.sendBinding(ctx, p, node, max(time.Until(deadline), minSendTime))
	}
	return err
}

// retryAfter returns how long to wait after a 429. It adds up to a fifth, so that the binds of one burst do not return together.
func retryAfter(err error) time.Duration {
	delay := defaultRetryAfter
	if seconds, _ := apierrors.SuggestsClientDelay(err); seconds > 0 {
		delay = time.Duration(seconds) * time.Second
	}
	return wait.Jitter(delay, 0.2)
}

// sendBinding sends a binding once. It waits for the answer even if the scheduler hangs up, since that decides how the hold ends.
func (s *Source) sendBinding(ctx context.Context, p *pod, node string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	id := p.running.ID
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: id.Namespace, Name: id.Name, UID: types.UID(id.UID), ResourceVersion: strconv.FormatUint(p.version, 10),
		},
		Target: corev1.ObjectReference{Kind: "Node", Name: node},
	}
	if p.member != nil {
		binding.Annotations = map[string]string{boundAnnotation: "true"}
	}
	// The client must not retry, as it would after some 5xx: the refusal of a second send would say nothing about the first.
	return s.client.CoreV1().RESTClient().Post().MaxRetries(0).
		Namespace(id.Namespace).Resource("pods").Name(id.Name).SubResource("binding").
		Body(binding).Do(ctx).Error()
}

// wasThrottled reports whether the API server has refused a request only because it is busy.
func wasThrottled(err error) bool {
	return wasRefused(err) && apierrors.IsTooManyRequests(err)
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
func (s *Source) Settle(view *reservation.View, _ time.Time) (writes []engine.SettledWrite, next time.Time) {
	for r := range view.Reservations(fleet.ID{}) {
		if r.Write == nil || !s.Owns(r.Workload.Kind) {
			continue
		}
		p, read := s.cluster.pod(r.Workload.ID)
		if read < r.Write.ResourceVersion || p != nil && p.version <= r.Write.ResourceVersion {
			continue
		}
		end := engine.SettledWrite{ID: r.Workload.ID, Replaces: r, Cause: "write abandoned"}
		if p != nil && p.running.Node != "" {
			end.Cause, end.EndsNomination, end.Watermarks = "landed", true, map[string]uint64{podWatch: p.version}
		}
		writes = append(writes, end)
	}
	return writes, time.Time{}
}
