package karmada

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/berth/berth/internal/karmada/object"
)

// statusFields are the fields that berth reads in the status of any kind. Counts of zero are left out of a status.
type statusFields struct {
	Generation         int64              `json:"generation"`
	ObservedGeneration *int64             `json:"observedGeneration"`
	Conditions         []object.Condition `json:"conditions"`

	Replicas        int64  `json:"replicas"`
	UpdatedReplicas *int64 `json:"updatedReplicas"`

	jobCounts
	// ReplicaStatuses are those of Kubeflow's jobs, by role.
	ReplicaStatuses map[string]jobCounts `json:"replicaStatuses"`
	// Pending and Running count a Volcano job's pods.
	Pending int64 `json:"pending"`
	Running int64 `json:"running"`

	Phase               string  `json:"phase"`
	JobDeploymentStatus string  `json:"jobDeploymentStatus"`
	JobStatus           stateIn `json:"jobStatus"`
	ApplicationState    stateIn `json:"applicationState"`
	State               stateIn `json:"state"`
}

type jobCounts struct {
	Active    int64 `json:"active"`
	Succeeded int64 `json:"succeeded"`
	Failed    int64 `json:"failed"`
}

// stateIn is the state that a nested object names. Kinds use the same field names for values of other shapes, which name none.
type stateIn string

// UnmarshalJSON implements json.Unmarshaler.
func (s *stateIn) UnmarshalJSON(data []byte) error {
	var nested struct {
		State string `json:"state"`
		Phase string `json:"phase"`
	}
	if json.Unmarshal(data, &nested) == nil {
		*s = stateIn(cmp.Or(nested.State, nested.Phase))
	}
	return nil
}

func (f *statusFields) hasCondition(types ...string) bool {
	return slices.ContainsFunc(f.Conditions, func(c object.Condition) bool { return c.Status == "True" && slices.Contains(types, c.Type) })
}

// statusReader says what one kind's status, and Karmada's verdict on its health, prove about its pods.
type statusReader func(f *statusFields, healthy bool) clusterStatus

// statusReaders are by kind, or by kind and group where two kinds share a name.
//
// Healthy alone proves nothing. Karmada says it of every kind that it has no health check for, and
// several of its checks pass for a workload that is pending or suspended.
var statusReaders = map[string]statusReader{
	"Deployment":           readRollout,
	"StatefulSet":          readRollout,
	"CloneSet":             readRollout,
	"UnitedDeployment":     readRollout,
	"ReplicaSet":           readReplicaSet,
	"Pod":                  readPod,
	"Job":                  readJob,
	"Job.batch.volcano.sh": readVolcanoJob,
	"PyTorchJob":           readKubeflowJob,
	"TFJob":                readKubeflowJob,
	"MPIJob":               readKubeflowJob,
	"FlinkDeployment":      readFlinkDeployment,
	"SparkApplication":     readSparkApplication,
	"RayJob":               readRayJob,
	"RayCluster":           readHealth,
	"RayService":           readHealth,
	"Notebook":             readHealth,
}

func statusReaderFor(r object.Reference) statusReader {
	group, _, _ := strings.Cut(r.APIVersion, "/")
	for _, key := range []string{r.Kind + "." + group, r.Kind} {
		if reader, known := statusReaders[key]; known {
			return reader
		}
	}
	return readUnknownKind
}

// readHealth is for kinds whose health check passes only once their pods exist.
func readHealth(_ *statusFields, healthy bool) clusterStatus {
	return clusterStatus{allCreated: healthy}
}

// readRollout is for kinds that replace their pods gradually, so that replicas may count those of an old template.
func readRollout(f *statusFields, healthy bool) clusterStatus {
	switch {
	case f.UpdatedReplicas != nil:
		return clusterStatus{created: *f.UpdatedReplicas}
	case healthy:
		return readReplicaSet(f, healthy)
	}
	return clusterStatus{}
}

// readReplicaSet goes by health only where an interpreter has left out the counts. With a generation, they are zero.
func readReplicaSet(f *statusFields, healthy bool) clusterStatus {
	return clusterStatus{created: f.Replicas, allCreated: healthy && f.Replicas == 0 && f.Generation == 0}
}

func readPod(f *statusFields, healthy bool) clusterStatus {
	return clusterStatus{allCreated: healthy || f.Phase != "", finished: f.Phase == "Succeeded" || f.Phase == "Failed"}
}

func readJob(f *statusFields, _ bool) clusterStatus {
	return clusterStatus{
		created: f.Active, succeeded: f.Succeeded, failed: f.Failed,
		suspended: f.hasCondition("Suspended"), finished: f.hasCondition("Complete", "Failed"),
	}
}

func readVolcanoJob(f *statusFields, _ bool) clusterStatus {
	return clusterStatus{
		created: f.Pending + f.Running, suspended: f.State == "Aborted",
		finished: f.State == "Completed" || f.State == "Failed" || f.State == "Terminated",
	}
}

func readKubeflowJob(f *statusFields, _ bool) clusterStatus {
	status := clusterStatus{suspended: f.hasCondition("Suspended"), finished: f.hasCondition("Succeeded", "Failed")}
	for _, role := range f.ReplicaStatuses {
		status.created += role.Active + role.Succeeded
	}
	return status
}

// readFlinkDeployment never says finished, since the job manager outlives its job. A session cluster has no job.
func readFlinkDeployment(f *statusFields, healthy bool) clusterStatus {
	return clusterStatus{allCreated: f.JobStatus == "RUNNING" || f.JobStatus == "" && healthy, suspended: f.JobStatus == "SUSPENDED"}
}

func readSparkApplication(f *statusFields, _ bool) clusterStatus {
	state := f.ApplicationState
	return clusterStatus{allCreated: state == "RUNNING", suspended: state == "SUSPENDED", finished: state == "COMPLETED" || state == "FAILED"}
}

// readRayJob never says finished, since by default the Ray cluster outlives its job.
func readRayJob(f *statusFields, _ bool) clusterStatus {
	return clusterStatus{allCreated: f.JobDeploymentStatus == "Running", suspended: f.JobDeploymentStatus == "Suspended"}
}

// readUnknownKind believes the counts that most controllers name as Kubernetes' own do.
func readUnknownKind(f *statusFields, _ bool) clusterStatus {
	status := clusterStatus{created: cmp.Or(f.Replicas, f.Active), suspended: f.hasCondition("Suspended")}
	if f.UpdatedReplicas != nil {
		status.created = *f.UpdatedReplicas
	}
	return status
}
