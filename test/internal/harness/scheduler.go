package harness

import (
	"errors"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"
)

// Scheduler is a kube-scheduler process.
type Scheduler struct{ process *process }

// The shipped configurations of kube-scheduler.
const (
	ShippedConfig    = "deploy/kube-scheduler/config.yaml"
	DevicePodsConfig = "deploy/kube-scheduler/config-device-pods.yaml"
)

// SchedulerConfig writes [ShippedConfig] with only what must
// differ in a test, and returns the path. The scheduler takes the pods that name
// it ("default-scheduler" takes those that name none) and calls berth at
// berthAddress, a host:port. With no address it has no extender.
func SchedulerConfig(t testing.TB, kubeconfig, name, berthAddress string) string {
	t.Helper()
	return WriteSchedulerConfig(t, ReadSchedulerConfig(t, RepoPath(t, ShippedConfig)), kubeconfig, name, berthAddress)
}

// ReadSchedulerConfig reads a configuration of kube-scheduler.
func ReadSchedulerConfig(t testing.TB, file string) configv1.KubeSchedulerConfiguration {
	t.Helper()
	shipped, err := os.ReadFile(file)
	must(t, err)
	var cfg configv1.KubeSchedulerConfiguration
	must(t, yaml.UnmarshalStrict(shipped, &cfg))
	return cfg
}

// RenderSchedulerConfig returns the configuration that the chart gives with these flags of helm.
func RenderSchedulerConfig(t testing.TB, flags ...string) configv1.KubeSchedulerConfiguration {
	t.Helper()
	args := []string{"template", "berth", RepoPath(t, "deploy/chart"), "--set", "source=kubernetes,part=scheduler-config,url=http://127.0.0.1:8888"}
	rendered, err := exec.CommandContext(t.Context(), Helm(t), append(args, flags...)...).Output()
	must(t, err)
	return ReadSchedulerConfig(t, writeFile(t, "rendered.yaml", rendered))
}

// WriteSchedulerConfig is [SchedulerConfig] for any configuration.
func WriteSchedulerConfig(t testing.TB, cfg configv1.KubeSchedulerConfiguration, kubeconfig, name, berthAddress string) string {
	t.Helper()
	cfg.ClientConnection.Kubeconfig = kubeconfig
	cfg.LeaderElection.LeaderElect = new(false)
	cfg.Profiles[0].SchedulerName = &name
	for i := range cfg.Extenders {
		prefix, err := url.Parse(cfg.Extenders[i].URLPrefix)
		must(t, err)
		prefix.Host = berthAddress
		cfg.Extenders[i].URLPrefix = prefix.String()
	}
	if berthAddress == "" {
		cfg.Extenders = nil
	}

	content, err := yaml.Marshal(&cfg)
	must(t, err)
	return writeFile(t, "scheduler.yaml", content)
}

// StartScheduler runs kube-scheduler from a configuration file, and waits until
// it has listed the cluster's nodes and pods.
func StartScheduler(t testing.TB, configFile string, flags ...string) *Scheduler {
	t.Helper()
	s := launchScheduler(t, configFile, flags)
	s.waitListed(t)
	return s
}

// StartSchedulers is [StartScheduler] for several that start at the same moment.
func StartSchedulers(t testing.TB, configFiles ...string) []*Scheduler {
	t.Helper()
	schedulers := make([]*Scheduler, len(configFiles))
	for i, configFile := range configFiles {
		schedulers[i] = launchScheduler(t, configFile, nil)
	}
	for _, s := range schedulers {
		s.waitListed(t)
	}
	return schedulers
}

func launchScheduler(t testing.TB, configFile string, flags []string) *Scheduler {
	t.Helper()
	// It opens no port, so its log is the only sign of life.
	flags = append([]string{"--config", configFile, "--secure-port=0", "-v=2"}, flags...)
	return &Scheduler{spawn(t, kubeBinary(t, "kube-scheduler"), flags, nil).supervise(t)}
}

func (s *Scheduler) waitListed(t testing.TB) {
	t.Helper()
	must(t, s.process.await(func() error {
		if log := s.Logs(); !strings.Contains(log, `"Caches populated" type="*v1.Node"`) ||
			!strings.Contains(log, `"Caches populated" type="*v1.Pod"`) {
			return errors.New("kube-scheduler has not listed nodes and pods")
		}
		return nil
	}))
}

// Kill ends the scheduler and waits until it is gone.
func (s *Scheduler) Kill() { s.process.kill() }

// Logs returns all that the scheduler has printed.
func (s *Scheduler) Logs() string { return s.process.log.String() }
