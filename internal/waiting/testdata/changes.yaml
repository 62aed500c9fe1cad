a grant is no reason to try again, and a release is:
- targets: {a: {allocatable: {cpu: 3}}, b: {allocatable: {cpu: 3}}}
  hold: [{name: first, targets: [a]}, {name: second, targets: [b]}]
  wait: [{name: w, replicas: 3}]
  tried: w
  states: w=Blocked
- hold: [{name: third, targets: [b]}]
  states: w=Blocked
- release: [first]
  tried: w

room on a target that it may not use is no reason:
- targets:
    a: {allocatable: {cpu: 1}, labels: {gpu: "yes"}}
    b: {allocatable: {cpu: 2}}
  hold: [{name: on-a, targets: [a]}, {name: on-b, targets: [b]}]
  wait: [{name: listed, targets: [a]}, {name: selective, needs: gpu}]
  tried: listed selective
  states: listed=Blocked selective=Blocked
- release: [on-b]
  states: listed=Blocked selective=Blocked
- targets: {b: {allocatable: {cpu: 2}, labels: {gpu: "yes"}}}
  tried: selective
  states: listed=Blocked

a preemptor is not tried while all lower priorities together are too little:
- targets:
    a:
      allocatable: {cpu: 8}
      running:
      - {name: low, priority: 0, replicas: 1, requests: {cpu: 2}}
      - {name: equal, priority: 10, replicas: 1, requests: {cpu: 2}}
  hold: [{name: high, priority: 50, cpu: 2, targets: [a]}, {name: higher, priority: 60, cpu: 2, targets: [a]}]
  wait: [{name: w, priority: 10, cpu: 3, replicas: 2, preempts: true}]
  states: w=Blocked
- release: [high]
  states: w=Blocked
- release: [higher]
  tried: w
  states: w=Blocked

terminating pods count for a preemptor whatever their priority:
- targets: {a: {allocatable: {cpu: 2}, running: [{name: high, priority: 50, replicas: 1, requests: {cpu: 2}}]}}
  wait: [{name: preemptor, preempts: true}, {name: patient}]
  states: preemptor=Blocked patient=Blocked
- targets: {a: {allocatable: {cpu: 2}, running: [{name: high, priority: 50, replicas: 1, requests: {cpu: 2}, terminating: true}]}}
  tried: preemptor
  states: preemptor=Blocked patient=Blocked

once the first has taken the freed room the others are not tried:
- targets: {a: {allocatable: {cpu: 1}}, b: {allocatable: {cpu: 9}}}
  hold: [{name: old, targets: [a]}]
  wait: [{name: w1, targets: [a]}, {name: w2, targets: [a]}, {name: w3, targets: [a]}]
  tried: w1 w2 w3
  states: w1=Blocked w2=Blocked w3=Blocked
- release: [old]
  tried: w1
  states: w2=Blocked w3=Blocked

headroom counts as room:
- targets: {a: {allocatable: {cpu: 0}, headroom: {cpu: 1}}}
  wait: [{name: w}]
  tried: w

the time of a retry outlasts a change that does not help:
- targets: {a: {allocatable: {cpu: 1}, running: [{name: young, replicas: 1, requests: {cpu: 1}}]}}
  wait: [{name: w, priority: 1, preempts: true, needs: gpu, retryAfter: 1m}]
  tried: w
  states: w=Blocked
  next: 1m0s
- after: 10s
  targets: {b: {allocatable: {cpu: 1}}}
  states: w=Blocked
  next: 50s
- after: 50s
  tried: w
  states: w=Blocked
  next: 1m0s

room that it has already counts toward what it asks for:
- targets: {a: {allocatable: {cpu: 3}}}
  hold: [{name: w, replicas: 2, targets: [a]}, {name: other, targets: [a]}]
  wait: [{name: w, replicas: 3}]
  tried: w
  states: w=Blocked
- release: [other]
  tried: w

a waiter that a report shows running is tried:
- targets: {a: {allocatable: {cpu: 0}}}
  wait: [{name: w}]
  states: w=Blocked
- targets: {a: {allocatable: {cpu: 1}, running: [{kind: Job, namespace: test, name: w, replicas: 1, requests: {cpu: 1}}]}}
  tried: w

a claimant is tried when its reservation changes, wherever that is:
- targets: {a: {allocatable: {cpu: 0}}, b: {allocatable: {cpu: 2}}}
  wait: [{name: w, claim: team, targets: [a]}]
  tried: w
  states: w=Blocked
- hold: [{name: stranger, targets: [b]}]
  states: w=Blocked
- hold: [{name: team, advance: true, targets: [b]}]
  tried: w
  states: w=Blocked

a workload is tried when a peer of its affinity group is placed:
- targets: {a: {allocatable: {cpu: 9}}}
  wait: [{name: w, near: db, needs: gpu}]
  tried: w
  states: w=Blocked
- hold: [{name: stranger, targets: [a]}]
  states: w=Blocked
- hold: [{name: peer, near: db, targets: [a]}]
  tried: w
  states: w=Blocked

a workload that is divided by a rule is tried when a target drops out:
- targets: {a: {allocatable: {cpu: 0}}, b: {allocatable: {cpu: 9}}}
  wait: [{name: spread, spread: true, needs: gpu}, {name: plain, needs: gpu}]
  tried: spread plain
  states: spread=Blocked plain=Blocked
- targets: {a: {allocatable: {cpu: 0}, taints: [{key: down, effect: NoSchedule}]}}
  tried: spread
  states: spread=Blocked plain=Blocked
- targets: {a: null}
  tried: spread
  states: spread=Blocked plain=Blocked

a spent quota rules out all but a preemptor:
- targets: {a: {allocatable: {cpu: 9}, quotas: [{namespace: test, hard: {cpu: 1}}]}}
  hold: [{name: first, targets: [a]}]
  wait: [{name: preemptor, priority: 1, preempts: true}, {name: patient}]
  tried: preemptor
  states: preemptor=Blocked patient=Blocked
- leave: [preemptor]
  release: [first]
  tried: patient

what has opted out is no room for a preemptor:
- targets: {a: {allocatable: {cpu: 2}, running: [{name: low, replicas: 1, requests: {cpu: 2}, neverEvict: true}]}}
  wait: [{name: w, priority: 1, preempts: true}]
  states: w=Blocked
- targets: {a: {allocatable: {cpu: 2}, running: [{name: low, replicas: 1, requests: {cpu: 2}}]}}
  tried: w
  states: w=Blocked

room that is spread over nodes is no reason:
- targets:
    a:
      nodes: [{name: n1, allocatable: {cpu: 8}}, {name: n2, allocatable: {cpu: 8}}]
      running: [{name: p, priority: 50, node: n1, replicas: 1, requests: {cpu: 4}}, {name: q, priority: 50, node: n2, replicas: 1, requests: {cpu: 4}}]
  hold: [{name: small, targets: [a]}]
  wait: [{name: above, priority: 60, cpu: 5, preempts: true}, {name: below, priority: 10, cpu: 5, preempts: true}, {name: patient, cpu: 5}]
  tried: above
  states: above=Blocked below=Blocked patient=Blocked
- release: [small]
  tried: above
  states: above=Blocked below=Blocked patient=Blocked
- leave: [above]
  targets:
    a:
      nodes: [{name: n1, allocatable: {cpu: 8}}, {name: n2, allocatable: {cpu: 8}}]
      running: [{name: p, priority: 50, node: n1, replicas: 1, requests: {cpu: 4}}]
  tried: below
  states: patient=Blocked

a node for only some of its pods is no reason:
- targets:
    a:
      nodes: [{name: n1, allocatable: {cpu: 8}}, {name: n2, allocatable: {cpu: 8}}, {name: n3, allocatable: {cpu: 4}}, {name: n4, allocatable: {cpu: 4}}]
  hold: [{name: first, cpu: 8, targets: [a]}, {name: second, cpu: 8, targets: [a]}]
  wait: [{name: twice, cpu: 6, replicas: 2}, {name: pair, cpu: 6, helper: 7}, {name: just-over, cpu: 9}]
  states: twice=Blocked pair=Blocked just-over=Blocked
- release: [first]
  states: twice=Blocked pair=Blocked just-over=Blocked
- release: [second]
  leave: [twice]
  tried: pair
  states: just-over=Blocked

room on a tainted node is a reason for those that tolerate it:
- targets:
    a:
      nodes: [{name: n1, allocatable: {cpu: 2}, taints: [{key: gpu, effect: NoSchedule}]}, {name: n2, allocatable: {cpu: 1}}]
  hold: [{name: on-gpu, cpu: 2, tolerates: gpu, targets: [a]}]
  wait: [{name: plain, cpu: 2}, {name: tolerant, cpu: 2, tolerates: gpu}]
  states: plain=Blocked tolerant=Blocked
- release: [on-gpu]
  tried: tolerant
  states: plain=Blocked

room on nodes that it does not select is no reason:
- targets:
    a:
      nodes: [{name: n1, allocatable: {cpu: 2}, labels: {pool: gpu}}, {name: n2, allocatable: {cpu: 8}}]
  hold: [{name: on-gpu, cpu: 2, selects: {pool: gpu}, targets: [a]}, {name: elsewhere, targets: [a]}]
  wait: [{name: w, selects: {pool: gpu}}]
  states: w=Blocked
- release: [elsewhere]
  states: w=Blocked
- release: [on-gpu]
  tried: w
