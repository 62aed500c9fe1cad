# Policy profiles, for `berth serve --config`. docs/policy.md lists the plugins.
profiles:
  # A built-in name changes that profile.
  - name: default
    plugins:
      - name: preemption
        args:
          minRuntimeSeconds: 60

  # Fills the fullest target first, also where there are no GPUs, so that an autoscaler can remove the others.
  - name: packed
    extends: default
    disabled: [least-allocated, available-replicas]
    plugins:
      - name: most-allocated
        weight: 2
        args:
          resources:
            nvidia.com/gpu: 5
            cpu: 1

  # Karmada's choices, and never a victim.
  - name: gentle
    extends: karmada
    disabled: [preemption]
