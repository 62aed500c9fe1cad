package feed

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

var (
	errNotServed = apierrors.NewNotFound(corev1.Resource("nodes"), "")
	errForbidden = apierrors.NewForbidden(corev1.Resource("nodes"), "", errors.New("no rule allows it"))
)

// optionalServer has one node, and fails each verb as the test says.
type optionalServer struct {
	mu                sync.Mutex
	listErr, watchErr error
	open              *watch.RaceFreeFakeWatcher
	// seen has what the feed has passed on.
	seen []string
}

func (s *optionalServer) List(ctx context.Context, options metav1.ListOptions) (*corev1.NodeList, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list, _ := server{}.List(ctx, options)
	return list, s.listErr
}

func (s *optionalServer) Watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if options.SendInitialEvents != nil {
		return nil, apierrors.NewBadRequest("streamed listings are off")
	}
	s.open = watch.NewRaceFreeFake()
	return s.open, s.watchErr
}

// fail ends the open watch, and gives the feed time to notice the new answers.
func (s *optionalServer) fail(listErr, watchErr error) {
	s.mu.Lock()
	s.listErr, s.watchErr = listErr, watchErr
	s.open.Stop()
	s.mu.Unlock()
	time.Sleep(2 * lastLookAgain)
}

func (s *optionalServer) note(event string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = append(s.seen, event)
}

func (s *optionalServer) wantSeen(t *testing.T, want ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if diff := cmp.Diff(want, s.seen); diff != "" {
		t.Fatalf("the feed passed on (-want +got):\n%s", diff)
	}
	s.seen = nil
}

func followOptional(t *testing.T, s *optionalServer) (*Feed, *observer.ObservedLogs) {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	names := map[Absence]string{Present: "present", NotServed: "not served", Forbidden: "forbidden"}
	f := New(s, Config[*corev1.Node, string]{
		Name: "nodes", Example: &corev1.Node{}, Convert: (*corev1.Node).GetName, Logger: zap.New(core),
		Apply:    func(c Change[string]) { s.note(fmt.Sprint(c.Put)) },
		Optional: &Optional{Group: "example.com", Changed: func(a Absence) { s.note(names[a]) }},
	})
	wantDown(t, f, "not listed")
	go f.Run(t.Context())
	time.Sleep(5 * lastLookAgain)
	return f, logs
}

func TestOptionalKindComesAndGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &optionalServer{listErr: errNotServed, open: watch.NewRaceFreeFake()}
		f, _ := followOptional(t, s)
		wantUp(t, f)
		s.wantSeen(t, "not served", "[]")

		s.fail(nil, nil)
		wantUp(t, f)
		s.wantSeen(t, "[a]", "present")

		s.fail(errNotServed, errNotServed)
		wantUp(t, f)
		s.wantSeen(t, "not served", "[]")
	})
}

func TestKindThatCannotBeWatchedIsForbiddenAndLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &optionalServer{watchErr: errForbidden}
		f, logs := followOptional(t, s)
		wantUp(t, f)
		s.wantSeen(t, "forbidden", "[]")
		if f.Absence() != Forbidden || logs.Len() != 1 || logs.FilterField(zap.String("resource", "nodes.example.com")).Len() != 1 {
			t.Errorf("Absence() = %v, with the log %v", f.Absence(), logs.All())
		}
	})
}

func TestOutageIsNotAnAbsence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &optionalServer{}
		f, _ := followOptional(t, s)
		s.wantSeen(t, "[a]")
		outage := apierrors.NewServiceUnavailable("etcd is away")
		s.fail(outage, outage)
		wantDown(t, f, "etcd is away")
		s.wantSeen(t)
	})
}
