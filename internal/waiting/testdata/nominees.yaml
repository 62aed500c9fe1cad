a nominee is tried when its own target changes, although no room shows as free:
- targets:
    a: {allocatable: {cpu: 2}, running: [{name: victim, replicas: 1, requests: {cpu: 2}}]}
    b: {allocatable: {cpu: 2}, running: [{name: other, replicas: 1, requests: {cpu: 2}}]}
  wait: [{name: w, priority: 1, cpu: 2, preempts: true, nominates: a}]
  tried: w
  states: w=Nominated
- tried: w # Its nomination is itself a change to the target.
  states: w=Nominated
- targets: {b: {allocatable: {cpu: 2}, running: [{name: another, replicas: 1, requests: {cpu: 2}}]}}
  states: w=Nominated
- targets: {a: {allocatable: {cpu: 2}}}
  tried: w

a nominee takes free room elsewhere:
- targets: {a: {allocatable: {cpu: 2}, running: [{name: victim, replicas: 1, requests: {cpu: 2}}]}}
  wait: [{name: w, priority: 1, cpu: 2, preempts: true, nominates: a}]
  tried: w
  states: w=Nominated
- tried: w
  states: w=Nominated
- targets: {b: {allocatable: {cpu: 2}}}
  tried: w

a nominee is tried when its nomination ends, and when its node dies:
- targets: {a: {allocatable: {cpu: 2}, running: [{name: victim, replicas: 1, requests: {cpu: 2}}]}}
  wait: [{name: w, priority: 1, cpu: 2, preempts: true, nominates: a}]
  tried: w
  states: w=Nominated
- release: [w]
  tried: w
  states: w=Nominated
- targets: {a: null}
  tried: w
  states: w=Blocked

another's nomination is no reason to try a nominee again:
- targets: {a: {allocatable: {cpu: 2}, running: [{name: low, replicas: 2, requests: {cpu: 1}}]}}
  wait: [{name: first, priority: 10, preempts: true, nominates: a}]
  tried: first
  states: first=Nominated
- tried: first
  states: first=Nominated
- wait: [{name: second, priority: 10, preempts: true, nominates: a}]
  tried: second
  states: first=Nominated second=Nominated
- tried: second
  states: first=Nominated second=Nominated
