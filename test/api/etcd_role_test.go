package api_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

// etcdWithRoles is an etcd with authentication on, where berth's role starts with no permission.
type etcdWithRoles struct {
	t     *testing.T
	root  *clientv3.Client
	flags []string
}

func startEtcdWithRoles(t *testing.T) etcdWithRoles {
	t.Helper()
	authority := certify(t, nil, "authority")
	endpoint := startEtcdWith(t, "https", func(cfg *embed.Config) {
		serving := certify(t, authority, "etcd")
		cfg.ClientTLSInfo.CertFile, cfg.ClientTLSInfo.KeyFile = fileOf(t, serving.certPEM), fileOf(t, serving.keyPEM)
		cfg.ClientTLSInfo.TrustedCAFile, cfg.ClientTLSInfo.ClientCertAuth = fileOf(t, authority.certPEM), true
	})
	admin, user := certify(t, authority, "root"), certify(t, authority, "berth")
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(authority.certPEM))
	root, err := clientv3.New(clientv3.Config{
		Endpoints: []string{endpoint}, Logger: zap.NewNop(),
		TLS: &tls.Config{Certificates: []tls.Certificate{admin.Certificate}, RootCAs: trusted, MinVersion: tls.VersionTLS12},
	})
	must(t, err)
	t.Cleanup(func() { _ = root.Close() })
	for _, name := range []string{"root", "berth"} {
		_, err = root.RoleAdd(t.Context(), name)
		must(t, err)
		_, err = root.UserAddWithOptions(t.Context(), name, "", &clientv3.UserAddOptions{NoPassword: true})
		must(t, err)
		_, err = root.UserGrantRole(t.Context(), name, name)
		must(t, err)
	}
	_, err = root.AuthEnable(t.Context())
	must(t, err)
	return etcdWithRoles{t, root, []string{
		"--etcd-endpoints", endpoint, "--etcd-ca-file", fileOf(t, authority.certPEM),
		"--etcd-cert-file", fileOf(t, user.certPEM), "--etcd-key-file", fileOf(t, user.keyPEM),
	}}
}

// permit sets what berth may do below a prefix.
func (e etcdWithRoles) permit(prefix string, permission clientv3.PermissionType) {
	e.t.Helper()
	_, err := e.root.RoleGrantPermission(e.t.Context(), "berth", prefix, clientv3.GetPrefixRangeEnd(prefix), permission)
	must(e.t, err)
}

const (
	readOnly  = clientv3.PermissionType(clientv3.PermRead)
	readWrite = clientv3.PermissionType(clientv3.PermReadWrite)
)

func TestAnEtcdRoleNeedsThePrefixAndNoMore(t *testing.T) {
	t.Parallel()
	etcd := startEtcdWithRoles(t)
	serve := slices.Concat([]string{"serve", "--listen", "127.0.0.1:0"}, etcd.flags)
	wantExit(t, 1, "may not read every key below /berth/", serve...)
	etcd.permit("/berth/", readOnly)
	etcd.permit("/berth/format", readWrite)
	etcd.permit("/berth/version", readWrite)
	wantExit(t, 1, "may not write every key below /berth/", serve...)

	etcd.permit("/berth/", readWrite)
	s := start(t, etcd.flags...)
	s.put("a", openapi.Report{Allocatable: res("cpu=1")})
	s.Restart() // the check of its permissions deletes nothing
	s.Call(t, http.MethodPost, "/v1/reserve", `{"workload": {"name": "w", "requests": {"cpu": 1}}, "assignments": [{"target": "a"}], "ttlSeconds": 1}`).Want(t, http.StatusOK)
	harness.Eventually(t, func() error {
		if left := s.reservations(); len(left) > 0 {
			return fmt.Errorf("%v has not expired", left)
		}
		return nil
	})
}

func TestAReplicaIsUnreadyWhileEtcdAllowsOnlyReads(t *testing.T) {
	t.Parallel()
	etcd := startEtcdWithRoles(t)
	etcd.permit("/berth/", readWrite)
	s := start(t, etcd.flags...)
	etcd.permit("/berth/", readOnly)
	// Without its lease the replica must be elected again.
	leases, err := etcd.root.Leases(t.Context())
	must(t, err)
	for _, lease := range leases.Leases {
		_, _ = etcd.root.Revoke(t.Context(), lease.ID) // berth may have given it back already
	}

	s.Call(t, http.MethodPut, "/v1/targets/a", "{}").Want(t, http.StatusServiceUnavailable)
	harness.Eventually(t, func() error {
		got := s.Call(t, http.MethodGet, "/readyz", nil)
		if got.Status != http.StatusServiceUnavailable || !strings.Contains(got.String(), "permission denied") {
			return fmt.Errorf("/readyz: %v", got)
		}
		for _, warning := range []string{"the election failed", "writes do not get through"} {
			if !strings.Contains(s.Logs(), warning) {
				return fmt.Errorf("the log lacks %q", warning)
			}
		}
		return nil
	})
	s.Call(t, http.MethodGet, "/v1/targets", nil).Want(t, http.StatusOK)

	etcd.permit("/berth/", readWrite)
	s.WaitReady()
}
