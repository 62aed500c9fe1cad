# Generated from deploy/chart by `make manifests`, with --namespace kube-system --set source=kubernetes,part=scheduler-config,url=http://127.0.0.1:8888,scheduler.devicePodsOnly=true
# For kube-scheduler --config. docs/kube-scheduler.md explains the choices.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
leaderElection:
  leaderElect: true
profiles:
  - schedulerName: default-scheduler
extenders:
  - urlPrefix: http://127.0.0.1:8888/extender
    # berth watches the nodes, so their names are enough. Node objects are many times slower.
    nodeCacheCapable: true
    filterVerb: filter
    # Without it, the scheduler evicts for room that berth may then refuse.
    preemptVerb: preempt
    # Bind is the atomic step: berth reserves the room, then binds the pod.
    bindVerb: bind
    # With true, the scheduler would bind a pod that berth has refused.
    ignorable: false
    prioritizeVerb: prioritize
    # With less, the scheduler's own scores would spread small pods over all nodes.
    weight: 10
    # This entry is called only for pods that ask for one of these. Add your own devices.
    managedResources:
      - name: nvidia.com/gpu
      - name: amd.com/gpu
      - name: gpu.intel.com/i915
      - name: habana.ai/gaudi
      - name: google.com/tpu
      - name: aws.amazon.com/neuron
