package deploy_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/test/internal/harness"
)

// commandsAfter returns the first indented block of the notes that follows a text.
func commandsAfter(t *testing.T, notes, text string) string {
	t.Helper()
	_, rest, found := strings.Cut(notes, text)
	_, rest, indented := strings.Cut(rest, "\n\n    ")
	if !found || !indented {
		t.Fatalf("the notes have no commands after %q:\n%s", text, notes)
	}
	block, _, _ := strings.Cut(rest, "\n\n")
	return block
}

func (r release) notes(t *testing.T) string {
	t.Helper()
	notes, err := runHelm(t, "get", "notes", "berth", "--kubeconfig", r.Kubeconfig, "--namespace", r.namespace)
	must(t, err)
	return notes
}

func (c cluster) notesLeadToTheCLIAndThePage(t *testing.T) {
	r := c.install(t, "notes", "source=kubernetes")
	notes := r.notes(t)
	sh := harness.NewShell(t, "kubectl", "openssl", "curl")
	sh.Link(harness.Helm(t), "helm")
	sh.Env = []string{"KUBECONFIG=" + c.Kubeconfig}
	// berth listens on loopback here, which is what a port forward looks like to its clients.
	_, port, err := net.SplitHostPort(r.startBerth(t))
	must(t, err)
	sh.Put("localhost:"+port, "localhost:8888")
	sh.Put("-passout pass: -out ", "-out ")
	c.CreateNode(t, harness.Node("seen-by-the-cli", "cpu=1m"))
	cli := commandsAfter(t, notes, "In another terminal")
	harness.Eventually(t, func() error { return wantText(sh.Run(cli), "seen-by-the-cli") })
	must(t, c.Client.CoreV1().Nodes().Delete(t.Context(), "seen-by-the-cli", metav1.DeleteOptions{}))

	withoutName := strings.Replace(cli, "berth get targets", "BERTH_TLS_SERVER_NAME= berth get targets || true", 1)
	must(t, wantText(sh.Run(withoutName), "--tls-server-name berth.notes.svc"))

	sh.Run(commandsAfter(t, notes, "import this file"))
	must(t, wantText(sh.Run("curl --fail --insecure --cert-type P12 --cert berth.p12: https://localhost:8888/v1/targets"), `"items"`))
	must(t, wantText(sh.Run(commandsAfter(t, notes, "add the extenders")), "https://berth.notes.svc:8888/extender"))

	r.upgrade(t, "source=kubernetes,scheduler.enabled=true,scheduler.image=kube-scheduler,tokenSecret=tokens")
	must(t, wantText(r.notes(t), "schedulerName: berth", "tokens in the Secret tokens"))
	r.upgrade(t, "source=karmada,karmada.kubeconfig.secret=berth-kubeconfig")
	must(t, wantText(r.notes(t), "berth-apiserver", "part=webhooks"))
}

func wantText(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is not in:\n%s", part, text)
		}
	}
	return nil
}

func TestTheChartAndThePlainRolesGoInEitherOrder(t *testing.T) {
	harness.Long(t)
	c := cluster{harness.StartAPIServer(t)}
	sh := harness.NewShell(t, "kubectl")
	sh.Env = []string{"KUBECONFIG=" + c.Kubeconfig}
	const applyRoles = "kubectl apply -f deploy/kube-scheduler/rbac.yaml"
	mayBind := func(namespaces ...string) {
		t.Helper()
		for _, namespace := range namespaces {
			harness.Eventually(t, func() error {
				return wantText(sh.Run("kubectl auth can-i create pods --subresource binding --as system:serviceaccount:"+namespace+":berth || true"), "yes")
			})
		}
	}

	first := c.install(t, "first", "source=kubernetes")
	sh.Run(applyRoles)
	mayBind("first", "kube-system")
	_, err := runHelm(t, "uninstall", "berth", "--kubeconfig", c.Kubeconfig, "--namespace", first.namespace)
	must(t, err)

	sh.Run(applyRoles)
	second := c.install(t, "second", "source=kubernetes")
	second.upgrade(t, "source=kubernetes,protectNodes=true")
	mayBind("second", "kube-system")
}
