# Generated from internal/apis/v1alpha1 by `make manifests`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: reservations.berth.dev
spec:
  group: berth.dev
  names:
    kind: Reservation
    listKind: ReservationList
    plural: reservations
    shortNames:
    - resv
    singular: reservation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.claimed
      name: Claimed
      type: integer
    - jsonPath: .status.idle
      name: Idle
      type: integer
    - jsonPath: .status.lent
      name: Lent
      type: integer
    - jsonPath: .status.estimatedStart
      name: Starts
      type: string
    - jsonPath: .status.expiresAt
      name: Expires
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Reservation keeps room for a number of like pods. A pod of the same namespace claims one of its
          slots with the label berth.dev/reservation, whose value is the reservation's name.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ReservationSpec is the room that is asked for.
            properties:
              duration:
                description: How long the reservation lasts from its startTime, or
                  else from its creation, such as 90m or 48h. Without it, it lasts
                  until it is deleted.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a positive time in hours, minutes or seconds, such
                    as 90m or 48h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(h|m|s|ms))+$') && duration(self)
                    > duration('0s')
              lend:
                description: Lets pods that can be evicted use the slots while they
                  are idle. A claimant gets its slot back.
                type: boolean
              nodeAffinity:
                description: Which nodes a slot may be on. It takes a pod's nodeAffinity
                  whole, or just its nodeSelectorTerms.
                properties:
                  nodeSelectorTerms:
                    description: Short for requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.
                    items:
                      description: NodeSelectorTerm selects the nodes that meet all
                        of its requirements.
                      properties:
                        matchExpressions:
                          description: Requirements on a node's labels.
                          items:
                            description: NodeSelectorRequirement compares one label
                              or field of a node with some values.
                            properties:
                              key:
                                description: The label or field.
                                maxLength: 317
                                type: string
                                x-kubernetes-validations:
                                - message: must be the key of a label, such as rack
                                    or topology.kubernetes.io/zone
                                  rule: self.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                              operator:
                                description: How it is compared.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                - Gt
                                - Lt
                                type: string
                              values:
                                description: What it is compared with.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values
                              rule: '!(self.operator in [''In'', ''NotIn'']) || has(self.values)
                                && self.values.size() > 0'
                            - message: Exists and DoesNotExist take no values
                              rule: '!(self.operator in [''Exists'', ''DoesNotExist''])
                                || !has(self.values) || self.values.size() == 0'
                            - message: Gt and Lt take one value
                              rule: '!(self.operator in [''Gt'', ''Lt'']) || has(self.values)
                                && self.values.size() == 1'
                          maxItems: 32
                          type: array
                        matchFields:
                          description: Requirements on a node's metadata.name.
                          items:
                            description: NodeSelectorRequirement compares one label
                              or field of a node with some values.
                            properties:
                              key:
                                description: The label or field.
                                maxLength: 317
                                type: string
                                x-kubernetes-validations:
                                - message: must be the key of a label, such as rack
                                    or topology.kubernetes.io/zone
                                  rule: self.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                              operator:
                                description: How it is compared.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                - Gt
                                - Lt
                                type: string
                              values:
                                description: What it is compared with.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values
                              rule: '!(self.operator in [''In'', ''NotIn'']) || has(self.values)
                                && self.values.size() > 0'
                            - message: Exists and DoesNotExist take no values
                              rule: '!(self.operator in [''Exists'', ''DoesNotExist''])
                                || !has(self.values) || self.values.size() == 0'
                            - message: Gt and Lt take one value
                              rule: '!(self.operator in [''Gt'', ''Lt'']) || has(self.values)
                                && self.values.size() == 1'
                          maxItems: 32
                          type: array
                      type: object
                    maxItems: 32
                    minItems: 1
                    type: array
                  preferredDuringSchedulingIgnoredDuringExecution:
                    description: Accepted so that a pod's nodeAffinity can be copied
                      whole. It has no effect.
                    items:
                      description: |-
                        An empty preferred scheduling term matches all objects with implicit weight 0
                        (i.e. it's a no-op). A null preferred scheduling term matches no objects (i.e. is also a no-op).
                      properties:
                        preference:
                          description: A node selector term, associated with the corresponding
                            weight.
                          properties:
                            matchExpressions:
                              description: A list of node selector requirements by
                                node's labels.
                              items:
                                description: |-
                                  A node selector requirement is a selector that contains values, a key, and an operator
                                  that relates the key and values.
                                properties:
                                  key:
                                    description: The label key that the selector applies
                                      to.
                                    type: string
                                  operator:
                                    description: |-
                                      Represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                    type: string
                                  values:
                                    description: |-
                                      An array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. If the operator is Gt or Lt, the values
                                      array must have a single element, which will be interpreted as an integer.
                                      This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchFields:
                              description: A list of node selector requirements by
                                node's fields.
                              items:
                                description: |-
                                  A node selector requirement is a selector that contains values, a key, and an operator
                                  that relates the key and values.
                                properties:
                                  key:
                                    description: The label key that the selector applies
                                      to.
                                    type: string
                                  operator:
                                    description: |-
                                      Represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                    type: string
                                  values:
                                    description: |-
                                      An array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. If the operator is Gt or Lt, the values
                                      array must have a single element, which will be interpreted as an integer.
                                      This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                          type: object
                          x-kubernetes-map-type: atomic
                        weight:
                          description: Weight associated with matching the corresponding
                            nodeSelectorTerm, in the range 1-100.
                          format: int32
                          type: integer
                      required:
                      - preference
                      - weight
                      type: object
                    type: array
                  requiredDuringSchedulingIgnoredDuringExecution:
                    description: What a slot's node must match.
                    properties:
                      nodeSelectorTerms:
                        description: NodeSelectorTerms selects the nodes that match
                          any one of the terms.
                        items:
                          description: NodeSelectorTerm selects the nodes that meet
                            all of its requirements.
                          properties:
                            matchExpressions:
                              description: Requirements on a node's labels.
                              items:
                                description: NodeSelectorRequirement compares one
                                  label or field of a node with some values.
                                properties:
                                  key:
                                    description: The label or field.
                                    maxLength: 317
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be the key of a label, such as
                                        rack or topology.kubernetes.io/zone
                                      rule: self.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                                  operator:
                                    description: How it is compared.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    - Gt
                                    - Lt
                                    type: string
                                  values:
                                    description: What it is compared with.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values
                                  rule: '!(self.operator in [''In'', ''NotIn'']) ||
                                    has(self.values) && self.values.size() > 0'
                                - message: Exists and DoesNotExist take no values
                                  rule: '!(self.operator in [''Exists'', ''DoesNotExist''])
                                    || !has(self.values) || self.values.size() ==
                                    0'
                                - message: Gt and Lt take one value
                                  rule: '!(self.operator in [''Gt'', ''Lt'']) || has(self.values)
                                    && self.values.size() == 1'
                              maxItems: 32
                              type: array
                            matchFields:
                              description: Requirements on a node's metadata.name.
                              items:
                                description: NodeSelectorRequirement compares one
                                  label or field of a node with some values.
                                properties:
                                  key:
                                    description: The label or field.
                                    maxLength: 317
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be the key of a label, such as
                                        rack or topology.kubernetes.io/zone
                                      rule: self.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                                  operator:
                                    description: How it is compared.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    - Gt
                                    - Lt
                                    type: string
                                  values:
                                    description: What it is compared with.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values
                                  rule: '!(self.operator in [''In'', ''NotIn'']) ||
                                    has(self.values) && self.values.size() > 0'
                                - message: Exists and DoesNotExist take no values
                                  rule: '!(self.operator in [''Exists'', ''DoesNotExist''])
                                    || !has(self.values) || self.values.size() ==
                                    0'
                                - message: Gt and Lt take one value
                                  rule: '!(self.operator in [''Gt'', ''Lt'']) || has(self.values)
                                    && self.values.size() == 1'
                              maxItems: 32
                              type: array
                          type: object
                        maxItems: 32
                        minItems: 1
                        type: array
                    required:
                    - nodeSelectorTerms
                    type: object
                type: object
                x-kubernetes-validations:
                - message: nodeSelectorTerms cannot stand beside requiredDuringSchedulingIgnoredDuringExecution
                  rule: '!has(self.nodeSelectorTerms) || !has(self.requiredDuringSchedulingIgnoredDuringExecution)'
              nodeSelector:
                additionalProperties:
                  description: LabelValue is the value of a label.
                  maxLength: 63
                  type: string
                  x-kubernetes-validations:
                  - message: 'must be the value of a label: letters and digits, with
                      ''-'', ''_'' or ''.'' between them'
                    rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                description: The labels that a slot's node must have, as in a pod.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: each key must be the key of a label, such as rack or topology.kubernetes.io/zone
                  rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
              placement:
                description: On Karmada, which clusters the slots may be in and how
                  they are divided, as in a PropagationPolicy.
                properties:
                  clusterAffinities:
                    description: ClusterAffinities are tried in order, until one can
                      take the workload.
                    items:
                      description: AffinityTerm is one choice of targets.
                      properties:
                        affinityName:
                          type: string
                        clusterNames:
                          items:
                            type: string
                          type: array
                        exclude:
                          items:
                            type: string
                          type: array
                        fieldSelector:
                          description: FieldSelector selects by provider, region and
                            zone.
                          properties:
                            matchExpressions:
                              items:
                                description: |-
                                  A node selector requirement is a selector that contains values, a key, and an operator
                                  that relates the key and values.
                                properties:
                                  key:
                                    description: The label key that the selector applies
                                      to.
                                    type: string
                                  operator:
                                    description: |-
                                      Represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                    type: string
                                  values:
                                    description: |-
                                      An array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. If the operator is Gt or Lt, the values
                                      array must have a single element, which will be interpreted as an integer.
                                      This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                          type: object
                        labelSelector:
                          description: |-
                            A label selector is a label query over a set of resources. The result of matchLabels and
                            matchExpressions are ANDed. An empty label selector matches all objects. A null
                            label selector matches no objects.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        overflowAffinities:
                          description: OverflowAffinities take, in order, the replicas
                            that the term has no room for.
                          items:
                            description: NamedAffinity is an affinity that a status
                              can refer to.
                            properties:
                              affinityName:
                                type: string
                              clusterNames:
                                items:
                                  type: string
                                type: array
                              exclude:
                                items:
                                  type: string
                                type: array
                              fieldSelector:
                                description: FieldSelector selects by provider, region
                                  and zone.
                                properties:
                                  matchExpressions:
                                    items:
                                      description: |-
                                        A node selector requirement is a selector that contains values, a key, and an operator
                                        that relates the key and values.
                                      properties:
                                        key:
                                          description: The label key that the selector
                                            applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            Represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                          type: string
                                        values:
                                          description: |-
                                            An array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. If the operator is Gt or Lt, the values
                                            array must have a single element, which will be interpreted as an integer.
                                            This array is replaced during a strategic merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                type: object
                              labelSelector:
                                description: |-
                                  A label selector is a label query over a set of resources. The result of matchLabels and
                                  matchExpressions are ANDed. An empty label selector matches all objects. A null
                                  label selector matches no objects.
                                properties:
                                  matchExpressions:
                                    description: matchExpressions is a list of label
                                      selector requirements. The requirements are
                                      ANDed.
                                    items:
                                      description: |-
                                        A label selector requirement is a selector that contains values, a key, and an operator that
                                        relates the key and values.
                                      properties:
                                        key:
                                          description: key is the label key that the
                                            selector applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            operator represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists and DoesNotExist.
                                          type: string
                                        values:
                                          description: |-
                                            values is an array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. This array is replaced during a strategic
                                            merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    description: |-
                                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                                    type: object
                                type: object
                                x-kubernetes-map-type: atomic
                            required:
                            - affinityName
                            type: object
                          type: array
                      required:
                      - affinityName
                      type: object
                    type: array
                  clusterAffinity:
                    description: ClusterAffinity selects the targets that meet all
                      of its parts.
                    properties:
                      clusterNames:
                        items:
                          type: string
                        type: array
                      exclude:
                        items:
                          type: string
                        type: array
                      fieldSelector:
                        description: FieldSelector selects by provider, region and
                          zone.
                        properties:
                          matchExpressions:
                            items:
                              description: |-
                                A node selector requirement is a selector that contains values, a key, and an operator
                                that relates the key and values.
                              properties:
                                key:
                                  description: The label key that the selector applies
                                    to.
                                  type: string
                                operator:
                                  description: |-
                                    Represents a key's relationship to a set of values.
                                    Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                  type: string
                                values:
                                  description: |-
                                    An array of string values. If the operator is In or NotIn,
                                    the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                    the values array must be empty. If the operator is Gt or Lt, the values
                                    array must have a single element, which will be interpreted as an integer.
                                    This array is replaced during a strategic merge patch.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                        type: object
                      labelSelector:
                        description: |-
                          A label selector is a label query over a set of resources. The result of matchLabels and
                          matchExpressions are ANDed. An empty label selector matches all objects. A null
                          label selector matches no objects.
                        properties:
                          matchExpressions:
                            description: matchExpressions is a list of label selector
                              requirements. The requirements are ANDed.
                            items:
                              description: |-
                                A label selector requirement is a selector that contains values, a key, and an operator that
                                relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector
                                    applies to.
                                  type: string
                                operator:
                                  description: |-
                                    operator represents a key's relationship to a set of values.
                                    Valid operators are In, NotIn, Exists and DoesNotExist.
                                  type: string
                                values:
                                  description: |-
                                    values is an array of string values. If the operator is In or NotIn,
                                    the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                    the values array must be empty. This array is replaced during a strategic
                                    merge patch.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: |-
                              matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                              map is equivalent to an element of matchExpressions, whose key field is "key", the
                              operator is "In", and the values array contains only "value". The requirements are ANDed.
                            type: object
                        type: object
                        x-kubernetes-map-type: atomic
                    type: object
                  clusterTolerations:
                    items:
                      description: |-
                        The pod this Toleration is attached to tolerates any taint that matches
                        the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: |-
                            Effect indicates the taint effect to match. Empty means match all taint effects.
                            When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: |-
                            Key is the taint key that the toleration applies to. Empty means match all taint keys.
                            If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: |-
                            Operator represents a key's relationship to the value.
                            Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                            Exists is equivalent to wildcard for value, so that a pod can
                            tolerate all taints of a particular category.
                            Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                          type: string
                        tolerationSeconds:
                          description: |-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                            it is not set, which means tolerate the taint forever (do not evict). Zero and
                            negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: |-
                            Value is the taint value the toleration matches to.
                            If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                  replicaScheduling:
                    description: ReplicaScheduling defaults to Aggregated.
                    properties:
                      replicaDivisionPreference:
                        type: string
                      replicaSchedulingType:
                        type: string
                      weightPreference:
                        description: WeightPreference weighs targets by a list, or
                          by their room.
                        properties:
                          dynamicWeight:
                            type: string
                          staticWeightList:
                            items:
                              description: StaticWeight gives a weight to each target
                                that an affinity selects.
                              properties:
                                targetCluster:
                                  description: ClusterAffinity selects the targets
                                    that meet all of its parts.
                                  properties:
                                    clusterNames:
                                      items:
                                        type: string
                                      type: array
                                    exclude:
                                      items:
                                        type: string
                                      type: array
                                    fieldSelector:
                                      description: FieldSelector selects by provider,
                                        region and zone.
                                      properties:
                                        matchExpressions:
                                          items:
                                            description: |-
                                              A node selector requirement is a selector that contains values, a key, and an operator
                                              that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the
                                                  selector applies to.
                                                type: string
                                              operator:
                                                description: |-
                                                  Represents a key's relationship to a set of values.
                                                  Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: |-
                                                  An array of string values. If the operator is In or NotIn,
                                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                                  the values array must be empty. If the operator is Gt or Lt, the values
                                                  array must have a single element, which will be interpreted as an integer.
                                                  This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                      type: object
                                    labelSelector:
                                      description: |-
                                        A label selector is a label query over a set of resources. The result of matchLabels and
                                        matchExpressions are ANDed. An empty label selector matches all objects. A null
                                        label selector matches no objects.
                                      properties:
                                        matchExpressions:
                                          description: matchExpressions is a list
                                            of label selector requirements. The requirements
                                            are ANDed.
                                          items:
                                            description: |-
                                              A label selector requirement is a selector that contains values, a key, and an operator that
                                              relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key
                                                  that the selector applies to.
                                                type: string
                                              operator:
                                                description: |-
                                                  operator represents a key's relationship to a set of values.
                                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: |-
                                                  values is an array of string values. If the operator is In or NotIn,
                                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                                  the values array must be empty. This array is replaced during a strategic
                                                  merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: |-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                  type: object
                                weight:
                                  format: int64
                                  type: integer
                              required:
                              - targetCluster
                              - weight
                              type: object
                            type: array
                        type: object
                    type: object
                  spreadConstraints:
                    items:
                      description: SpreadConstraint bounds the number of groups that
                        the selected targets fall into.
                      properties:
                        maxGroups:
                          description: MaxGroups of 0 is no limit, and MinGroups of
                            0 is 1.
                          type: integer
                        minGroups:
                          type: integer
                        spreadByField:
                          description: SpreadByField defaults to [FieldCluster], unless
                            SpreadByLabel is set.
                          type: string
                        spreadByLabel:
                          type: string
                      type: object
                    type: array
                  workloadAffinity:
                    description: WorkloadAffinity names the labels from which a caller
                      derives the workload's [Groups].
                    properties:
                      affinity:
                        description: GroupBy names a label of workloads.
                        properties:
                          groupByLabelKey:
                            type: string
                        required:
                        - groupByLabelKey
                        type: object
                      antiAffinity:
                        description: GroupBy names a label of workloads.
                        properties:
                          groupByLabelKey:
                            type: string
                        required:
                        - groupByLabelKey
                        type: object
                    type: object
                type: object
                x-kubernetes-validations:
                - message: clusterAffinities cannot stand beside clusterAffinity
                  rule: '!has(self.clusterAffinity) || !has(self.clusterAffinities)
                    || self.clusterAffinities.size() == 0'
                - message: an operator of clusterAffinity.labelSelector must be one
                    of In, NotIn, Exists, DoesNotExist
                  rule: '!has(self.clusterAffinity) || !has(self.clusterAffinity.labelSelector)
                    || !has(self.clusterAffinity.labelSelector.matchExpressions) ||
                    self.clusterAffinity.labelSelector.matchExpressions.all(e, e.operator
                    in [''In'', ''NotIn'', ''Exists'', ''DoesNotExist''])'
                - message: replicaSchedulingType must be one of Duplicated, Divided
                  rule: '!has(self.replicaScheduling) || !has(self.replicaScheduling.replicaSchedulingType)
                    || self.replicaScheduling.replicaSchedulingType in [''Duplicated'',
                    ''Divided'']'
                - message: replicaDivisionPreference must be one of Aggregated, Weighted
                  rule: '!has(self.replicaScheduling) || !has(self.replicaScheduling.replicaDivisionPreference)
                    || self.replicaScheduling.replicaDivisionPreference in [''Aggregated'',
                    ''Weighted'']'
              priorityClassName:
                description: The PriorityClass that gives the reservation its priority,
                  and says whether it preempts.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: must be the name of a PriorityClass
                  rule: self.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$')
              replicas:
                description: The number of slots. Each is the room for one pod.
                format: int32
                maximum: 1000000
                minimum: 1
                type: integer
              requests:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: What each slot keeps, as in a container's resources.requests.
                maxProperties: 24
                type: object
                x-kubernetes-validations:
                - message: must ask for more than 0 of some resource
                  rule: 'self.exists(k, type(self[k]) == int ? self[k] != 0 : self[k]
                    != ''0'')'
                - message: a resource name must be cpu, memory, ephemeral-storage,
                    hugepages-SIZE, or have a domain as nvidia.com/gpu does
                  rule: self.all(k, k.matches('^(cpu|memory|ephemeral-storage|hugepages-[0-9]+[kKMG]?i?|[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)$'))
                - message: a resource name must not start with 'requests.', as it
                    does in a ResourceQuota
                  rule: self.all(k, !k.startsWith('requests.'))
                - message: an amount must not be negative
                  rule: 'self.all(k, type(self[k]) == int ? self[k] >= 0 : !self[k].startsWith(''-''))'
                - message: an amount must be a quantity such as 2, 500m or 4Gi, with
                    no exponent and at most 20 characters
                  rule: self.all(k, type(self[k]) == int || self[k].size() <= 20 &&
                    !self[k].matches('[eE]') && !self[k].endsWith('B'))
                - message: the amount of a resource such as nvidia.com/gpu must be
                    a whole number, since it cannot be divided
                  rule: self.all(k, !k.contains('/') || type(self[k]) == int || !(self[k].contains('.')
                    || self[k].endsWith('m') || self[k].endsWith('u') || self[k].endsWith('n')))
              selector:
                description: Pods of the namespace that claim the slots, besides those
                  with the label berth.dev/reservation.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: must not be empty, since that would make every pod of the
                    namespace a claimant
                  rule: has(self.matchLabels) && self.matchLabels.size() > 0 || has(self.matchExpressions)
                    && self.matchExpressions.size() > 0
                - message: an operator must be one of In, NotIn, Exists, DoesNotExist
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    e.operator in [''In'', ''NotIn'', ''Exists'', ''DoesNotExist''])'
                - message: In and NotIn need values, and Exists and DoesNotExist take
                    none
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    has(e.values) && e.values.size() > 0 ? !(e.operator in [''Exists'',
                    ''DoesNotExist'']) : !(e.operator in [''In'', ''NotIn'']))'
              startTime:
                description: |-
                  When the reservation starts, such as 2027-01-05T09:00:00+01:00, at most 365 days ahead. Until then its room is lent.
                  Without it, it starts now.
                format: date-time
                type: string
              tolerations:
                description: The taints that a slot tolerates, as in a pod. On Karmada
                  they cover the taints of clusters too.
                items:
                  description: |-
                    The pod this Toleration is attached to tolerates any taint that matches
                    the triple <key,value,effect> using the matching operator <operator>.
                  properties:
                    effect:
                      description: |-
                        Effect indicates the taint effect to match. Empty means match all taint effects.
                        When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: |-
                        Key is the taint key that the toleration applies to. Empty means match all taint keys.
                        If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                      type: string
                    operator:
                      description: |-
                        Operator represents a key's relationship to the value.
                        Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                        Exists is equivalent to wildcard for value, so that a pod can
                        tolerate all taints of a particular category.
                        Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                      type: string
                    tolerationSeconds:
                      description: |-
                        TolerationSeconds represents the period of time the toleration (which must be
                        of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                        it is not set, which means tolerate the taint forever (do not evict). Zero and
                        negative values will be treated as 0 (evict immediately) by the system.
                      format: int64
                      type: integer
                    value:
                      description: |-
                        Value is the taint value the toleration matches to.
                        If the operator is Exists, the value should be empty, otherwise just a regular string.
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: operator must be one of Equal, Exists, Lt, Gt
                    rule: '!has(self.operator) || self.operator in ['''', ''Equal'',
                      ''Exists'', ''Lt'', ''Gt'']'
                  - message: effect must be one of NoSchedule, PreferNoSchedule, NoExecute
                    rule: '!has(self.effect) || self.effect in ['''', ''NoSchedule'',
                      ''PreferNoSchedule'', ''NoExecute'']'
                  - message: key is required unless the operator is Exists
                    rule: has(self.operator) && self.operator == 'Exists' || has(self.key)
                      && self.key.size() > 0
                  - message: value must be empty when the operator is Exists
                    rule: '!has(self.operator) || self.operator != ''Exists'' || !has(self.value)
                      || self.value.size() == 0'
                maxItems: 64
                type: array
              topology:
                description: Keeps the slots close together.
                properties:
                  preferred:
                    description: The same if there is room for that. Otherwise the
                      slots use as few values as possible.
                    maxLength: 317
                    type: string
                    x-kubernetes-validations:
                    - message: must be the key of a label, such as rack or topology.kubernetes.io/zone
                      rule: self.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                  required:
                    description: All slots stay within one value of this label, such
                      as one rack.
                    maxLength: 317
                    type: string
                    x-kubernetes-validations:
                    - message: must be the key of a label, such as rack or topology.kubernetes.io/zone
                      rule: self.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                type: object
            required:
            - replicas
            - requests
            type: object
          status:
            description: ReservationStatus is what berth holds for a reservation.
              Changing it changes nothing that is held.
            properties:
              assignments:
                description: Where the slots are.
                items:
                  description: Assignment is a number of slots in one place.
                  properties:
                    replicas:
                      description: The number of slots there.
                      format: int32
                      type: integer
                    target:
                      description: A node, or on Karmada a cluster.
                      type: string
                  required:
                  - replicas
                  - target
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              claimed:
                description: How many of the slots are in use.
                format: int32
                type: integer
              conditions:
                description: Ready is true while the reservation has all that its
                  spec asks for. Otherwise it says why not.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              estimatedStart:
                description: When it will have its room, where that follows from its
                  startTime, or from declared runtimes and expiries.
                format: date-time
                type: string
              expiresAt:
                description: When the reservation ends, if it has a duration.
                format: date-time
                type: string
              idle:
                description: How many of the slots are free.
                format: int32
                type: integer
              lent:
                description: How many of the idle slots borrowers use.
                format: int32
                type: integer
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                type: integer
              phase:
                description: Pending until the reservation has room, Booked until
                  its startTime, then Active, and Expired once its duration is over.
                enum:
                - Pending
                - Booked
                - Active
                - Expired
                type: string
              slots:
                description: How many slots it holds that a claimant uses or can use.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 characters long, since pods name
            the reservation in a label
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.slots
      status: {}
