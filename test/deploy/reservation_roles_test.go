package deploy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth/berth/test/internal/harness"
)

func (c cluster) reservationRolesGiveNoMoreThanTheyShould(t *testing.T) {
	const read = "get list watch"
	for _, source := range []string{"kubernetes", "karmada"} {
		// The release's name keeps these roles apart from those of other tests.
		name, team := "berth-"+source, c.namespace(t, "team-"+source)
		manifest, err := helm(t, "template", name, "--namespace=system", "--set=part=rbac,karmada.user=planner,source="+source)
		must(t, err)
		for _, object := range parse(t, manifest) {
			c.create(t, object)
		}
		viewer, editor := name+"-reservation-viewer", name+"-reservation-editor"
		berth := map[string]string{"kubernetes": "system:serviceaccount:system:" + name, "karmada": "planner"}[source]
		c.bindToUserOfSameName(t, team, viewer)
		c.bindToUserOfSameName(t, team, editor)

		c.wantRights(t, viewer, team, reservationRights{object: read, status: read, scale: read})
		c.wantRights(t, editor, team, reservationRights{object: read + " create update patch delete deletecollection", status: "get", scale: "get update patch"})
		c.wantRights(t, editor, metav1.NamespaceDefault, reservationRights{})
		c.wantRights(t, berth, metav1.NamespaceAll, reservationRights{object: "list watch", status: "patch"})

		if got := c.aggregatedInto(t, viewer); !slices.Equal(got, []string{"view"}) {
			t.Errorf("%s is aggregated into %v, want view", viewer, got)
		}
		if got := c.aggregatedInto(t, editor); len(got) > 0 {
			t.Errorf("%s is aggregated into %v, want none", editor, got)
		}
	}
}

func (c cluster) bindToUserOfSameName(t *testing.T, namespace, role string) {
	t.Helper()
	_, err := c.Client.RbacV1().RoleBindings(namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: role}},
	}, metav1.CreateOptions{})
	must(t, err)
}

// reservationRights are the verbs that a user has on Reservations and on their subresources.
type reservationRights struct{ object, status, scale string }

func (c cluster) wantRights(t *testing.T, user, namespace string, want reservationRights) {
	t.Helper()
	verbsOn := func(subresource string) string {
		var allowed []string
		for verb := range strings.FieldsSeq("get list watch create update patch delete deletecollection") {
			review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{
					Namespace: namespace, Verb: verb, Group: "berth.dev", Resource: "reservations", Subresource: subresource,
				}},
			}, metav1.CreateOptions{})
			must(t, err)
			if review.Status.Allowed {
				allowed = append(allowed, verb)
			}
		}
		return strings.Join(allowed, " ")
	}
	// The authorizer learns of a new role a moment after it is stored.
	harness.Eventually(t, func() error {
		if got := (reservationRights{verbsOn(""), verbsOn("status"), verbsOn("scale")}); got != want {
			return fmt.Errorf("in the namespace %q, %s may %+v, want %+v", namespace, user, got, want)
		}
		return nil
	})
}

// aggregatedInto returns the cluster's roles whose aggregation rule selects a role.
func (c cluster) aggregatedInto(t *testing.T, name string) (names []string) {
	t.Helper()
	roles := c.Client.RbacV1().ClusterRoles()
	part, err := roles.Get(t.Context(), name, metav1.GetOptions{})
	must(t, err)
	all, err := roles.List(t.Context(), metav1.ListOptions{})
	must(t, err)
	for _, role := range all.Items {
		if role.AggregationRule == nil {
			continue
		}
		for _, rule := range role.AggregationRule.ClusterRoleSelectors {
			selector, err := metav1.LabelSelectorAsSelector(&rule)
			must(t, err)
			if selector.Matches(labels.Set(part.Labels)) {
				names = append(names, role.Name)
			}
		}
	}
	return names
}
