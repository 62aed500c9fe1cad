a required topology takes the rack that fits most tightly:
- targets: &racks
    a1: {labels: {zone: east, rack: a}, allocatable: {cpu: 3}}
    b1: {labels: {zone: east, rack: b}, allocatable: {cpu: 3}}
    b2: {labels: {zone: east, rack: b}, allocatable: {cpu: 2}}
    c1: {labels: {zone: west, rack: c}, allocatable: {cpu: 4}}
    c2: {labels: {zone: west, rack: c}, allocatable: {cpu: 4}}
    d1: {labels: {zone: west, rack: d}, allocatable: {cpu: 1}}
    x: {allocatable: {cpu: 2}}
  topology: {required: rack}
  replicas: 5
  want: b1=3 b2=2 x:spread-properties
- {name: second, topology: {required: rack}, replicas: 2, want: "a1=2 b1:capacity b2:capacity x:spread-properties"}
- name: third
  topology: {required: rack}
  replicas: 9
  want: 'refused: there is room for 8 of 9 replicas within one value of the label "rack"'

it grows only in the rack that it is in:
- {targets: *racks, topology: {required: rack}, replicas: 2, want: "a1=2 x:spread-properties"}
- {topology: {required: rack}, replicas: 3, want: "a1=3 x:spread-properties"}
- topology: {required: rack}
  replicas: 4
  want: 'refused: there is room for 3 of 4 replicas within one value of the label "rack"'

a preferred topology uses as few racks as it can, and the last tightly:
- {targets: *racks, topology: {preferred: rack}, replicas: 11, want: a1=3 c1=4 c2=4}
- {name: second, topology: {preferred: rack}, replicas: 7, want: "b1=3 b2=2 x=2 a1:capacity c1:capacity c2:capacity"}
- {name: third, topology: {preferred: rack}, replicas: 2, want: "refused: there is room for 1 of 2 replicas"}

both together choose the zone where the fewest racks do:
- {targets: *racks, topology: {required: zone, preferred: rack}, replicas: 8, want: "c1=4 c2=4 x:spread-properties"}
- {name: second, topology: {required: zone, preferred: rack}, replicas: 8, want: "a1=3 b1=3 b2=2 c1:capacity c2:capacity x:spread-properties"}

a label that no target has:
- {targets: *racks, topology: {required: row}, replicas: 1, want: "refused: no target passes the filters"}
