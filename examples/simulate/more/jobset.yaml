# A launcher and two workers, under a quota that has room for them. docs/simulate.md shows the result.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {namespace: research, name: finetune}
spec:
  replicatedJobs:
    - name: launcher
      template:
        spec:
          template:
            spec:
              containers:
                - {name: main, image: trainer}
    - name: workers
      template:
        spec:
          parallelism: 2
          completions: 2
          template:
            spec:
              containers:
                - name: main
                  image: trainer
                  resources:
                    limits: {cpu: 4, memory: 32Gi, nvidia.com/gpu: 2}
---
apiVersion: v1
kind: LimitRange
metadata: {namespace: research, name: defaults}
spec:
  limits:
    - type: Container
      defaultRequest: {cpu: 2, memory: 4Gi}
---
apiVersion: v1
kind: ResourceQuota
metadata: {namespace: research, name: gpus}
spec:
  hard: {requests.nvidia.com/gpu: 4}
