package cli_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/test/internal/harness"
)

// These run the commands of the pages that set berth up, with loopback addresses and scratch paths put in.

const adminToken = "0123456789abcdef"

// secured returns a shell with the files that the manual names for TLS and tokens.
func secured(t *testing.T, tools ...string) *harness.Shell {
	t.Helper()
	sh := harness.NewShell(t, tools...)
	flags, _ := harness.ServeTLS(t)
	sh.Link(flags[1], "tls.crt")
	sh.Link(flags[1], "ca.crt")
	sh.Link(flags[3], "tls.key")
	noError(t, os.WriteFile(filepath.Join(sh.Dir, "tokens.csv"), []byte(adminToken+",operator,admin\n"), 0o600))
	return sh
}

func TestThePagesOnSecurityAndOperations(t *testing.T) {
	t.Parallel()
	sh := secured(t, "curl", "openssl", "etcdctl", "jq")
	security, operations := harness.ShellBlocks(t, "docs/security.md", 2), harness.ShellBlocks(t, "docs/operations.md", 2)
	etcd := harness.StartEtcd(t)
	etcd.Restart() // so that it advertises the port that it got

	flags := sh.ServeFlags(strings.Replace(security[0], "--listen :8888", "", 1))
	b := harness.StartBerth(t, append(flags, "--load", harness.RepoPath(t, "examples/fleet.yaml"))...)
	sh.Put(b.Address, "berth.example:8888")
	sh.Put("curl --fail --retry 60 --retry-all-errors --retry-delay 1 ", "curl ") // until the token file is read again
	wantMention(t, sh.Run(security[1]), `"cpu-west"`)

	sh.Put(sh.Dir+"/", "/var/lib/")
	sh.Put(etcd.URL, "http://127.0.0.1:2379")
	sh.Env = []string{"TOKEN=" + adminToken, "ETCDCTL_ENDPOINTS=" + etcd.URL}
	sh.Run(operations[0])
	wantMention(t, sh.Run(operations[1]), "compacted revision", "Finished defragmenting")
	for _, store := range [][]string{{"--data-dir", sh.Dir + "/berth-new"}, {"--etcd-endpoints", etcd.URL, "--etcd-prefix", "/berth-new/"}} {
		harness.StartBerth(t, store...).Call(t, http.MethodGet, "/v1/targets/cpu-west", nil).Want(t, http.StatusOK)
	}
}

func TestThePagesOnClusters(t *testing.T) {
	t.Parallel()
	api := harness.StartAPIServer(t)
	withCluster := func(t *testing.T) *harness.Shell {
		sh := secured(t, "curl", "kubectl")
		sh.Env = []string{"KUBECONFIG=" + filepath.Join(sh.Dir, "kubeconfig")}
		sh.Run("cp " + api.Kubeconfig + " kubeconfig")
		sh.Link(api.KubeconfigAs(t, "berth"), "berth.conf")
		return sh
	}

	t.Run("the chart", func(t *testing.T) {
		sh := withCluster(t)
		sh.Link(harness.Helm(t), "helm")
		sh.Put("example.com/berth", "REPOSITORY")
		api.CreateNamespace(t, "karmada-system")
		sh.Run(`for name in karmada MEMBER; do kubectl config set-context $name --cluster test --user test; done`)
		output := sh.Run(strings.Join(harness.ShellBlocks(t, "deploy/chart/README.md", 4), "\n"))
		wantMention(t, output, "STATUS: deployed", "https://10.96.0.88:8888/extender", "validatingwebhookconfiguration")
	})

	// This API server lacks Karmada's kinds. The page's other commands need them, and test/controlplane covers those.
	t.Run("Karmada", func(t *testing.T) {
		sh := harness.NewShell(t, "curl", "kubectl", "openssl")
		sh.Env = []string{"KUBECONFIG=" + api.Kubeconfig}
		sh.Link(api.Kubeconfig, "karmada.conf")
		sh.Put(filepath.Join(sh.Dir, "berth-karmada"), "berth-karmada")
		steps := strings.SplitN(harness.ShellBlocks(t, "docs/karmada.md", 3)[0], "\n", 4)
		sh.Run(steps[0])
		sh.Run(steps[1])
		b := harness.LaunchBerth(t, sh.ServeFlags(strings.TrimSuffix(steps[2], " &"))...)
		sh.Run("curl --fail --cacert tls.crt https://" + b.Address + "/healthz")
		sh.Run(steps[3])
		wantMention(t, sh.Run("kubectl get validatingwebhookconfiguration berth -o yaml"), "https://127.0.0.1:8888/admission/reserve", "caBundle: LS0t")
	})
}
