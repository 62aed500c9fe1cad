package karmada_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

func TestTheAPIServerAuthenticatesAsTheManualSays(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	const token = "0123456789abcdef"
	dir := t.TempDir()
	write := func(name, content string) string {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	serving, caBundle := harness.ServeTLS(t)
	b := &karmada.Berth{Berth: harness.StartBerth(t, append(serving, "--token-file", write("tokens", token+",karmada-apiserver,schedule"))...), CABundle: caBundle}
	b.Call(t, http.MethodPost, "/admission/reserve", `{"request": {}}`).Want(t, http.StatusUnauthorized)

	manual, err := os.ReadFile(harness.RepoPath(t, "docs/security.md"))
	must(t, err)
	filled := strings.NewReplacer("/etc/karmada/berth", dir, "berth.karmada-system.svc:8888", b.Address).Replace(string(manual))
	for _, name := range []string{"admission.yaml", "kubeconfig"} {
		_, example, _ := strings.Cut(filled, "# "+filepath.Join(dir, name)+"\n")
		example, _, _ = strings.Cut(example, "```")
		write(name, example)
	}
	write("token", token)

	p := karmada.StartAPIServer(t, "--admission-control-config-file", filepath.Join(dir, "admission.yaml"))
	// It waits for each webhook's own denial, which a caller without the role never gets.
	p.InstallWebhooks(t, b, b)
}
