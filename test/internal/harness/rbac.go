package harness

import (
	"os"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// BerthUser is the subject of deploy/kube-scheduler/rbac.yaml.
const BerthUser = "system:serviceaccount:kube-system:berth"

// ApplyShippedRBAC gives [BerthUser] the rights of deploy/kube-scheduler/rbac.yaml, and creates that file's other roles.
func (s *APIServer) ApplyShippedRBAC(t testing.TB) {
	t.Helper()
	shipped, err := os.ReadFile(RepoPath(t, "deploy/kube-scheduler/rbac.yaml"))
	must(t, err)
	for document := range strings.SplitSeq(string(shipped), "\n---\n") {
		var header metav1.TypeMeta
		must(t, yaml.Unmarshal([]byte(document), &header))
		if header.Kind == "ClusterRoleBinding" {
			var binding rbacv1.ClusterRoleBinding
			must(t, yaml.UnmarshalStrict([]byte(document), &binding))
			_, err = s.Client.RbacV1().ClusterRoleBindings().Create(t.Context(), &binding, metav1.CreateOptions{})
		} else {
			var role rbacv1.ClusterRole
			must(t, yaml.UnmarshalStrict([]byte(document), &role))
			_, err = s.Client.RbacV1().ClusterRoles().Create(t.Context(), &role, metav1.CreateOptions{})
		}
		must(t, err)
	}
}
