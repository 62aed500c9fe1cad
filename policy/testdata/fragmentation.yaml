small pods fill one node of an empty fleet before the next:
- targets:
    a: &eight {nodes: [{name: node, allocatable: {cpu: 64, memory: 64Gi, nvidia.com/gpu: 8}}]}
    b: *eight
    c: *eight
  profile: default
  replicas: 1
  requests: &one {cpu: 1, nvidia.com/gpu: 1}
  want: a=1
- {name: second, profile: default, replicas: 1, requests: *one, want: a=1}
- {name: third, profile: default, replicas: 6, requests: *one, want: a=6}
- {name: whole, profile: default, replicas: 2, requests: {nvidia.com/gpu: 8}, want: "b=1 c=1 a:capacity"}

an empty fleet keeps its large nodes whole:
- targets:
    a: *eight
    b: &two {nodes: [{name: node, allocatable: {cpu: 16, memory: 16Gi, nvidia.com/gpu: 2}}]}
  profile: default
  replicas: 1
  requests: *one
  want: b=1

the sizes that run outweigh best fit:
- targets:
    four: &four {nodes: [{name: node, allocatable: {cpu: 64, nvidia.com/gpu: 4}}]}
    seven: &seven {nodes: [{name: node, allocatable: {cpu: 64, nvidia.com/gpu: 7}}]}
    full:
      allocatable: {nvidia.com/gpu: 40}
      running: [{name: fours, replicas: 10, requests: {nvidia.com/gpu: 4}}]
  profile: default
  replicas: 1
  requests: *one
  want: seven=1 full:capacity

a pod does not strand the GPUs of a node by taking its last CPU:
- targets:
    lean: {allocatable: {cpu: 12, nvidia.com/gpu: 3}}
    rich: {allocatable: {cpu: 64, nvidia.com/gpu: 3}}
    tight: {allocatable: {cpu: 10, nvidia.com/gpu: 2}}
    full:
      allocatable: {cpu: 40, nvidia.com/gpu: 10}
      running: [{name: ones, replicas: 10, requests: {cpu: 4, nvidia.com/gpu: 1}}]
  profile: default
  replicas: 1
  requests: {cpu: 10, nvidia.com/gpu: 1}
  want: rich=1 full:capacity

nor by taking its last memory, even if it asks for no GPU:
- targets:
    lean: {allocatable: {memory: 10Gi, nvidia.com/gpu: 1}}
    rich: {allocatable: {memory: 64Gi, nvidia.com/gpu: 8}}
    full:
      allocatable: {memory: 40Gi, nvidia.com/gpu: 10}
      running: [{name: ones, replicas: 10, requests: {memory: 4Gi, nvidia.com/gpu: 1}}]
  profile: default
  replicas: 1
  requests: {memory: 8Gi}
  want: rich=1 full:capacity

pods without devices spread over the nodes that have none:
- targets:
    gpus: *eight
    small: {allocatable: {cpu: 8}}
    smaller: {allocatable: {cpu: 7}}
  profile: default
  replicas: 1
  requests: {cpu: 3}
  want: small=1
- {name: second, profile: default, replicas: 1, requests: {cpu: 3}, want: smaller=1}

an extended resource that nobody is short of does not outweigh the GPUs:
- targets:
    a: {allocatable: {cpu: 9, nvidia.com/gpu: 1, example.com/rdma: 1000}}
    b: {allocatable: {cpu: 64, nvidia.com/gpu: 8, example.com/rdma: 1000}}
    full:
      allocatable: {cpu: 64, nvidia.com/gpu: 8, example.com/rdma: 1000}
      running: [{name: ones, replicas: 8, requests: {cpu: 8, nvidia.com/gpu: 1, example.com/rdma: 1}}]
  profile: default
  replicas: 1
  requests: {cpu: 8, nvidia.com/gpu: 1, example.com/rdma: 1}
  want: a=1 full:capacity

several replicas use up odd devices before they break a whole node:
- {targets: {a: *eight, b: *two, c: *two}, profile: default, replicas: 4, requests: *one, want: b=2 c=2}

they are not split where that saves nothing:
- {targets: {a: *eight, b: *four, c: {nodes: [{name: node, allocatable: {cpu: 8, nvidia.com/gpu: 3}}]}}, profile: default, replicas: 4, requests: *one, want: b=4}

they are not split if they ask to be aggregated:
- targets: {a: *eight, b: *two, c: *two}
  profile: default
  replicas: 4
  requests: *one
  placement: {replicaScheduling: {replicaDivisionPreference: Aggregated}}
  want: a=4

they are not split over clusters:
- targets:
    east: {allocatable: {cpu: 900, nvidia.com/gpu: 80}}
    north: {allocatable: {cpu: 900, nvidia.com/gpu: 3}}
    west: {allocatable: {cpu: 900, nvidia.com/gpu: 40}}
  profile: default
  replicas: 4
  requests: *one
  want: west=4

a cluster is judged by the node that the pod would be counted on:
- targets:
    odd: {nodes: [{name: a, allocatable: {cpu: 9, nvidia.com/gpu: 1}}, {name: b, allocatable: {cpu: 9, nvidia.com/gpu: 8}}, {name: c, allocatable: {cpu: 9, nvidia.com/gpu: 8}}]}
    whole: {nodes: [{name: a, allocatable: {cpu: 9, nvidia.com/gpu: 8}}, {name: b, allocatable: {cpu: 9, nvidia.com/gpu: 8}}]}
  profile: default
  replicas: 1
  requests: *one
  want: odd=1

what runs does not move for less waste:
- targets: {a: *eight}
  profile: default
  replicas: 1
  requests: *one
  placement: &oneTarget {replicaScheduling: {replicaSchedulingType: Duplicated}, spreadConstraints: [{spreadByField: cluster, minGroups: 1, maxGroups: 1}]}
  want: a=1
- {targets: {b: {allocatable: {cpu: 64, nvidia.com/gpu: 1}}}, profile: default, replicas: 1, requests: *one, placement: *oneTarget, want: a=1}

an extended resource that nobody asks for does not pile pods up:
- targets:
    a: {allocatable: {cpu: 16, example.com/eni: 38}}
    b: {allocatable: {cpu: 16, example.com/eni: 38}}
    c: {allocatable: {cpu: 4, example.com/eni: 9}}
  profile: default
  replicas: 1
  want: a=1
- {name: second, profile: default, replicas: 1, want: b=1}

a workload grows where it is:
- {targets: {a: *eight}, profile: default, replicas: 2, requests: *one, want: a=2}
- {targets: {b: *two, c: *two}, profile: default, replicas: 4, requests: *one, want: a=4}

the least wasteful target of a term is taken, although a later term has a better one:
- targets: {a: *eight, b: *seven, c: {allocatable: {cpu: 64, nvidia.com/gpu: 3}}, z: {allocatable: {cpu: 1, nvidia.com/gpu: 1}}}
  profile: default
  replicas: 1
  requests: *one
  placement: {clusterAffinities: [{affinityName: first, clusterNames: [a, b, c]}, {affinityName: second, clusterNames: [z]}]}
  want: c=1

a small pod breaks a block of four before the last whole node:
- {targets: {a: *eight, b: *eight, c: *eight}, profile: default, replicas: 3, requests: {nvidia.com/gpu: 4}, want: a=2 b=1}
- {name: small, profile: default, replicas: 1, requests: *one, want: "b=1 a:capacity"}

of like nodes, the one with the most CPU is kept for last:
- {targets: {large: {allocatable: {cpu: 128, nvidia.com/gpu: 8}}, usual: {allocatable: {cpu: 96, nvidia.com/gpu: 8}}}, profile: default, replicas: 1, requests: *one, want: usual=1}
