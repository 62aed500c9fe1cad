package app

import (
	"context"
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth/berth/internal/controller"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/karmada"
	"github.com/berth/berth/internal/kube"
)

// apiServers are those that a source watches. watched is nil under --source api.
type apiServers struct {
	watched *rest.Config
	members map[string]*rest.Config
}

func (o *serveOptions) apiServers() (servers apiServers, err error) {
	if o.source == sourceAPI {
		return servers, nil
	}
	if servers.watched, err = readKubeconfig(o.kubeconfig); err != nil {
		return servers, fmt.Errorf("--kubeconfig: %w", err)
	}
	servers.members = map[string]*rest.Config{}
	for _, member := range o.members {
		name, path, _ := strings.Cut(member, "=")
		if name == "" || path == "" || servers.members[name] != nil {
			return servers, fmt.Errorf("--member: %q is not CLUSTER=KUBECONFIG, with each cluster given once", member)
		}
		if servers.members[name], err = readKubeconfig(path); err != nil {
			return servers, fmt.Errorf("--member %s: %w", name, err)
		}
	}
	return servers, nil
}

func readKubeconfig(path string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err == nil {
		config.UserAgent = "berth"
	}
	return config, err
}

// hooks are what the schedulers call, with the source's watches, which run in the background.
type hooks struct {
	extender *kube.Extender
	webhook  *karmada.Webhook
	work     []func(context.Context)
}

func (o *serveOptions) newHooks(e *engine.Engine, servers apiServers, log *zap.Logger, registry prometheus.Registerer) (h hooks, err error) {
	var cluster *kube.Source
	var plane *karmada.Source
	objects := controller.Config{Engine: e, REST: servers.watched, Logger: log}
	switch o.source {
	case sourceKubernetes:
		cluster, err = kube.NewSource(kube.Config{
			Engine: e, REST: servers.watched, FenceAfter: o.fenceAfter, NominationTTL: o.holdTTL, GangTimeout: o.gangTimeout,
			MinRuntime: o.profiles.Preemption.MinRuntime, ProtectNodes: o.protectNodes, Logger: log,
		})
		h.work = append(h.work, cluster.Run)
		objects.SetClaimSelectors, objects.PolicyWithoutClass, objects.EndsWithNamespace = cluster.SetClaimSelectors, corev1.PreemptLowerPriority, true
	case sourceKarmada:
		plane, err = karmada.NewSource(karmada.Config{
			Engine: e, REST: servers.watched, Members: servers.members, FenceAfter: o.fenceAfter, HoldTTL: o.holdTTL, Logger: log, Metrics: registry,
		})
		h.work = append(h.work, plane.Run)
		objects.SetClaimSelectors, objects.PolicyWithoutClass = plane.SetClaimSelectors, corev1.PreemptNever
	}
	if err != nil {
		return h, err
	}
	h.extender, h.webhook = kube.NewExtender(e, cluster), karmada.NewWebhook(e, plane, o.alwaysPlace)
	if objects.SetClaimSelectors == nil {
		return h, nil
	}
	reservations, err := controller.New(objects)
	h.work = append(h.work, reservations.Run)
	return h, err
}
