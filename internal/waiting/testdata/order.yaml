the highest priority goes first, then the oldest:
- targets: {a: {allocatable: {cpu: 0}}}
  wait: [{name: older}, {name: newer}, {name: high, priority: 5}]
  states: high=Blocked older=Blocked newer=Blocked
- targets: {a: {allocatable: {cpu: 2}}}
  tried: high older
  states: newer=Blocked

one that does not fit holds up nobody:
- targets: {a: {allocatable: {cpu: 2}}}
  wait: [{name: huge, priority: 9, cpu: 4}, {name: small}]
  tried: small
  states: huge=Blocked

a delay and a pause put off the first try:
- targets: {a: {allocatable: {cpu: 4}}}
  hold: [{name: preemptor, targets: [a]}]
  wait: [{name: victim, delay: 1s, pausedBy: preemptor}]
  states: victim=BackingOff
  next: 1s
- after: 1s
  states: victim=Ready
- release: [preemptor]
  tried: victim

a try that fails backs off, and the others go on:
- targets: {a: {allocatable: {cpu: 4}}}
  wait: [{name: broken, fails: try}, {name: sound}]
  tried: broken sound
  states: broken=BackingOff
  next: 125ms
- targets: {a: {allocatable: {cpu: 8}}}
  states: broken=BackingOff
  next: 125ms
- after: 125ms
  tried: broken
  states: broken=BackingOff
  next: 250ms
