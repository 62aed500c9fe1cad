no more are woken than fit, and the room passes on when one leaves:
- targets: {a: {allocatable: {cpu: 5}}}
  wait: [{name: first, cpu: 4, scheduled: true}, {name: second, cpu: 4, scheduled: true}, {name: small, scheduled: true}]
  tried: first second small
  states: first=Woken second=Blocked small=Woken
  next: 2s
- leave: [first]
  tried: second
  states: second=Woken small=Woken
  next: 2s

the room passes on when the scheduler does not answer:
- targets: {a: {allocatable: {cpu: 1}}}
  wait: [{name: deaf, scheduled: true}, {name: next, scheduled: true}]
  tried: deaf next
  states: deaf=Woken next=Blocked
  next: 2s
- after: 2s
  tried: next
  states: deaf=BackingOff next=Woken
  next: 250ms
- after: 250ms
  tried: deaf(unanswered)
  states: deaf=Woken next=Woken
  next: 1.75s

a higher priority is woken for room that is set aside for a lower one:
- targets: {a: {allocatable: {cpu: 1}}}
  wait: [{name: low, scheduled: true}]
  tried: low
  states: low=Woken
  next: 2s
- wait: [{name: high, priority: 1, scheduled: true}]
  tried: high
  states: high=Woken low=Woken
  next: 2s

one that keeps coming back rests longer each time, and in the end keeps no room:
- targets: {a: {allocatable: {cpu: 1}}}
  wait: [&w {name: w, scheduled: true}]
  tried: w
  states: w=Woken
  next: 2s
- {wait: [*w], states: w=BackingOff, next: 250ms}
- {after: 250ms, tried: w(refused 1), states: w=Woken, next: 2s}
- {wait: [*w], states: w=BackingOff, next: 500ms}
- {after: 500ms, tried: w(refused 2), states: w=Woken, next: 2s}
- {wait: [*w], states: w=BackingOff, next: 1s}
- {after: 1s, tried: w(refused 3), states: w=Woken, next: 2s}
- {wait: [*w], states: w=BackingOff, next: 2s}
- after: 2s
  wait: [{name: behind}]
  tried: w(refused 4) behind
  states: w=Woken
  next: 2s

new room, or a new request, starts afresh:
- targets: {a: {allocatable: {cpu: 2}}}
  wait: [{name: w, scheduled: true}]
  tried: w
  states: w=Woken
  next: 2s
- wait: [&bigger {name: w, cpu: 2, scheduled: true}]
  tried: w
  states: w=Woken
  next: 2s
- {hold: [{name: rival, targets: [a]}], wait: [*bigger], states: w=BackingOff, next: 250ms}
- {after: 250ms, states: w=Blocked}
- {release: [rival], tried: w, states: w=Woken, next: 2s}

a wake that cannot be sent gives its room up:
- targets: {a: {allocatable: {cpu: 1}}}
  wait: [{name: broken, scheduled: true, fails: wake}, {name: next}]
  tried: broken next
  states: broken=BackingOff next=Blocked
  next: 125ms
- tried: next
  states: broken=BackingOff
  next: 125ms
