a preemptor searches only the target that has loosened, and is tried in full once that helps:
- targets: {a: {allocatable: {cpu: 4}}, b: {allocatable: {cpu: 4}}}
  hold: [{name: small, targets: [a]}, {name: large, cpu: 3, targets: [a]}, {name: other, cpu: 4, targets: [b]}]
  wait: [{name: w, priority: 10, cpu: 2, preempts: true, searches: true}]
  tried: w
  states: w=Blocked
- release: [small]
  tried: w(on a)
  states: w=Blocked
- release: [large]
  tried: w(on a) w

a search of one target keeps the time of the next full try:
- targets: {a: {allocatable: {cpu: 4}}, b: {allocatable: {cpu: 4}}}
  hold: [{name: small, targets: [a]}, {name: large, cpu: 3, targets: [a]}, {name: other, cpu: 4, targets: [b]}]
  wait: [{name: w, priority: 10, cpu: 2, preempts: true, searches: true, retryAfter: 60s}]
  tried: w
  states: w=Blocked
  next: 1m0s
- after: 20s
  release: [small]
  tried: w(on a)
  states: w=Blocked
  next: 40s
- after: 40s
  tried: w
  states: w=Blocked
  next: 1m0s

a preemptor with a spread is always tried in full:
- targets: {a: {allocatable: {cpu: 4}}, b: {allocatable: {cpu: 4}}}
  hold: [{name: small, targets: [a]}, {name: large, cpu: 3, targets: [a]}, {name: other, cpu: 4, targets: [b]}]
  wait: [{name: w, priority: 10, cpu: 2, preempts: true, searches: true, spread: true}]
  tried: w
  states: w=Blocked
- release: [small]
  tried: w
  states: w=Blocked

a preemptor whose last try proved nothing is tried in full:
- targets: {a: {allocatable: {cpu: 4}}, b: {allocatable: {cpu: 4}}}
  hold: [{name: small, targets: [a]}, {name: large, cpu: 3, targets: [a]}, {name: other, cpu: 4, targets: [b]}]
  wait: [{name: w, priority: 10, cpu: 2, preempts: true, searches: true, givesUp: true}]
  tried: w
  states: w=Blocked
- release: [small]
  tried: w
  states: w=Blocked

a change beside a gang is no change to the gang:
- targets:
    small: {allocatable: {cpu: 3}, running: [{name: launcher, gang: g, replicas: 1, requests: {cpu: 1}}]}
    large: {allocatable: {cpu: 4}}
  hold: [{name: member, gang: g, targets: [small]}, {name: worker, gang: g, cpu: 4, targets: [large]}]
  wait: [{name: w, priority: 10, cpu: 4, preempts: true}]
  tried: w
  states: w=Blocked
- hold: [{name: other, targets: [small]}]
  states: w=Blocked
- targets:
    small: {allocatable: {cpu: 3}, running: [{name: launcher, gang: g, replicas: 1, requests: {cpu: 1}}]}
  states: w=Blocked
- targets: {small: null}
  tried: w
  states: w=Blocked

a change to a gang has a preemptor search the targets of its other members, and no others:
- targets:
    small: {allocatable: {cpu: 1}}
    large: {allocatable: {cpu: 4}}
    other: {allocatable: {cpu: 4}}
  hold:
  - {name: launcher, gang: g, targets: [small]}
  - {name: worker, gang: g, cpu: 4, targets: [large]}
  - {name: stranger, gang: h, cpu: 4, targets: [other]}
  wait: [{name: w, priority: 10, cpu: 4, preempts: true, searches: true}, {name: patient, cpu: 4}]
  tried: w
  states: w=Blocked patient=Blocked
- release: [launcher]
  tried: w(on large)
  states: w=Blocked patient=Blocked
