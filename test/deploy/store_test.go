package deploy_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// quotaOf returns the value of a pod's --store-quota-mib, or "".
func quotaOf(pod *corev1.Pod) string {
	for _, arg := range pod.Spec.Containers[0].Args {
		if value, found := strings.CutPrefix(arg, "--store-quota-mib="); found {
			return value
		}
	}
	return ""
}

func TestQuotaFollowsTheVolume(t *testing.T) {
	for _, tc := range []struct{ flag, want string }{
		{"--set=source=api", "1888"},
		{"--set=persistence.size=448Mi", "64"},
		{"--set=persistence.size=500Mi", "90"},
		{"--set=persistence.size=1Gi", "352"},
		{"--set=persistence.size=1.5Gi", "608"},
		{"--set=persistence.size=.5Gi", "96"},
		{"--set=persistence.size=1048576Ki", "352"},
		{"--set=persistence.size=2G", "793"},
		{"--set=persistence.size=2000000k", "793"},
		{"--set=persistence.size=2e9", "793"},
		{"--set=persistence.size=2E9", "793"},
		{"--set=persistence.size=2000000000000m", "793"},
		{"--set=persistence.size=1073741824", "352"},
		{"--set-string=persistence.size=1073741824", "352"},
		{"--set-json=persistence.size=1073741824", "352"}, // A float, as from a values file.
		{"--set=persistence.size=100Gi", "8192"},
		{"--set=persistence.size=20E", "8192"},
		{"--set=persistence.existingClaim=unseen", ""},
		{"--set=persistence.size=1Mi,etcd.endpoints={http://etcd}", ""},
	} {
		t.Run(tc.flag, func(t *testing.T) {
			quota := "no Deployment"
			for _, object := range render(t, "default", "--set=certificates.mode=existing", tc.flag) {
				if object.GetKind() == "Deployment" {
					quota = quotaOf(podOf(typed[appsv1.Deployment](t, object)))
				}
			}
			if quota != tc.want {
				t.Errorf("the quota is %q, want %q", quota, tc.want)
			}
		})
	}
}

func (c cluster) volumesThatExistKeepWorking(t *testing.T) {
	r := release{c, c.namespace(t, "volumes")}
	claims := c.Client.CoreV1().PersistentVolumeClaims(r.namespace)
	createClaim := func(name, size string) *corev1.PersistentVolumeClaim {
		claim, err := claims.Create(t.Context(), &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Name:        name,
				Labels:      map[string]string{"app.kubernetes.io/managed-by": "Helm"},
				Annotations: map[string]string{"meta.helm.sh/release-name": "berth", "meta.helm.sh/release-namespace": r.namespace},
			},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}},
			},
		}, metav1.CreateOptions{})
		must(t, err)
		return claim
	}
	// The first is as an earlier chart, which took any size, has left it.
	createClaim("berth", "300Mi")
	createClaim("unbound", "1Gi")
	bound := createClaim("bound", "1Gi")
	bound.Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("2Gi")}
	_, err := claims.UpdateStatus(t.Context(), bound, metav1.UpdateOptions{})
	must(t, err)

	for _, tc := range []struct{ values, want string }{
		{"persistence.size=300Mi", ""},
		{"persistence.existingClaim=unbound", "352"},
		{"persistence.existingClaim=bound", "864"},
	} {
		r.upgrade(t, tc.values)
		if quota := quotaOf(r.pod(t, "berth")); quota != tc.want {
			t.Errorf("with %s the quota is %q, want %q", tc.values, quota, tc.want)
		}
	}
	r.startBerth(t)
}
