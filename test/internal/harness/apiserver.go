package harness

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// APIServer is a kube-apiserver with RBAC and an etcd of its own. No controller
// or kubelet runs, so a bound pod stays Pending and a deleted one stays
// terminating until the test says otherwise. A [Cluster] has both.
type APIServer struct {
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// Config and Client are the administrator's, with no rate limit.
	Config *rest.Config
	Client kubernetes.Interface
}

// StartAPIServer starts a kube-apiserver, with any further flags, and waits until it is ready.
func StartAPIServer(t testing.TB, flags ...string) *APIServer {
	t.Helper()
	binary := kubeBinary(t, "kube-apiserver")
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	must(t, err)
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	must(t, err)
	token, signingKeyFile := rand.Text(), writeFile(t, "signing.key", signingKey)
	flags = append([]string{
		"--etcd-servers", StartEtcd(t).URL,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--tls-cert-file", writeFile(t, "tls.crt", certificate),
		"--tls-private-key-file", writeFile(t, "tls.key", key),
		"--token-auth-file", writeFile(t, "tokens.csv", []byte(token+",admin,admin,system:masters\n")),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file", signingKeyFile,
		"--service-account-signing-key-file", signingKeyFile,
		"--service-cluster-ip-range=10.0.0.0/24",
		// These wait for controllers and kubelets.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
		"--endpoint-reconciler-type=none",
	}, flags...)

	for attempt := 1; ; attempt++ {
		port := strconv.Itoa(freePort(t))
		s := connect(t, &rest.Config{
			Host:            "https://127.0.0.1:" + port,
			BearerToken:     token,
			TLSClientConfig: rest.TLSClientConfig{CAData: certificate},
			QPS:             -1,
		})
		p := spawn(t, binary, append(flags, "--secure-port", port), nil).supervise(t)
		err := p.await(func() error { return s.ready(t) })
		if err != nil && attempt < 3 && strings.Contains(p.log.String(), "address already in use") {
			continue
		}
		must(t, err)
		return s
	}
}

func connect(t testing.TB, cfg *rest.Config) *APIServer {
	t.Helper()
	typed, err := kubernetes.NewForConfig(cfg)
	must(t, err)
	return &APIServer{Kubeconfig: writeKubeconfig(t, cfg), Config: cfg, Client: typed}
}

func (s *APIServer) ready(t testing.TB) error {
	if err := s.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Timeout(Patience).Do(t.Context()).Error(); err != nil {
		return fmt.Errorf("kube-apiserver /readyz: %w", err)
	}
	// The default namespace can come a moment after readiness.
	_, err := s.Client.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceDefault, metav1.GetOptions{})
	return err
}

// KubeconfigAs returns the path of a kubeconfig that has only the rights that RBAC gives user.
func (s *APIServer) KubeconfigAs(t testing.TB, user string) string {
	t.Helper()
	return writeKubeconfig(t, s.configAs(user))
}

func (s *APIServer) configAs(user string) *rest.Config {
	cfg := rest.CopyConfig(s.Config)
	cfg.Impersonate.UserName = user
	return cfg
}

func writeKubeconfig(t testing.TB, cfg *rest.Config) string {
	t.Helper()
	const name = "test"
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: cfg.Host, CertificateAuthorityData: cfg.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: cfg.BearerToken, Impersonate: cfg.Impersonate.UserName}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path))
	return path
}
