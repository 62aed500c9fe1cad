openapi: 3.0.3
info:
  title: berth
  version: v1
  description: |
    berth reserves capacity for schedulers, so that the same room is never given away twice.

    Bodies are read as JSON whatever their Content-Type. Unknown fields are refused, except in the Kubernetes objects
    under /extender. A refused request changes nothing. After a 503 a write may or may not have happened, and is safe to repeat.
  license:
    name: Apache-2.0
tags:
  - {name: targets, description: The places to run.}
  - {name: decisions, description: Where a workload can and should go.}
  - {name: reservations, description: Room that is promised.}
  - {name: queue, description: Workloads that wait for room.}
  - {name: extender, description: kube-scheduler's extender protocol.}
  - {name: admission, description: Webhooks for Karmada's API server.}
  - {name: service, description: The process itself.}

# Where berth authenticates, a TLS client certificate can stand in for the token. x-role is the role that a route needs.
security: [{}, {token: []}]

paths:
  /v1/targets:
    get:
      operationId: listTargets
      tags: [targets]
      x-role: read
      summary: List targets by name, without their nodes and running workloads
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Continue"
      responses:
        "200":
          description: A page of targets.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/TargetList"}
        "400": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /v1/targets/{name}:
    parameters:
      - $ref: "#/components/parameters/Name"
    get:
      operationId: getTarget
      tags: [targets]
      x-role: read
      summary: Get a target
      responses:
        "200":
          description: The target.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Target"}
        "400": {$ref: "#/components/responses/Invalid"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
    put:
      operationId: putTarget
      tags: [targets]
      x-role: admin
      summary: Create a target or replace its report
      description: Holds that the report shows running end. Under a watched source the answer is 409.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              anyOf: [{$ref: "#/components/schemas/Report"}, {$ref: "#/components/schemas/Cluster"}]
      responses:
        "200":
          description: The report was replaced.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Target"}
        "201":
          description: The target is new.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Target"}
        "400": {$ref: "#/components/responses/Invalid"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
    delete:
      operationId: deleteTarget
      tags: [targets]
      x-role: admin
      summary: Remove a target
      description: Holds on it stay until they end, and count again if it returns.
      responses:
        "200":
          description: It is gone.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Empty"}
        "400": {$ref: "#/components/responses/Invalid"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /v1/filter:
    post:
      operationId: filter
      tags: [decisions]
      x-role: read
      summary: Say where a workload can go
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Question"}
      responses:
        "200":
          description: Each candidate, in one list or the other.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FilterResult"}
        "400": {$ref: "#/components/responses/Invalid"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /v1/score:
    post:
      operationId: score
      tags: [decisions]
      x-role: read
      summary: Rank the targets where a workload can go
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Question"}
      responses:
        "200":
          description: The feasible targets.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ScoreResult"}
        "400": {$ref: "#/components/responses/Invalid"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /v1/explain:
    post:
      operationId: explain
      tags: [decisions]
      x-role: read
      summary: Say why a workload can or cannot be placed
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ExplainRequest"}
      responses:
        "200":
          description: The decision with its grounds. Nothing is stored.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Explanation"}
        "400": {$ref: "#/components/responses/Invalid"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /v1/preemptions:
    get:
      operationId: listPreemptions
      tags: [decisions]
      x-role: read
      summary: List the last 100 preemptions that this replica decided, newest first
      responses:
        "200":
          description: The preemptions since the replica started.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/PreemptionList"}
        "400": {$ref: "#/components/responses/Invalid"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /v1/postfilter:
    post:
      operationId: postFilter
      tags: [decisions]
      x-role: schedule
      summary: Find victims for a workload that does not fit, and nominate it for their room
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PostFilterRequest"}
      responses:
        "200":
          description: The decision, which is Preempting, Unschedulable or Fits.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Decision"}
        "400": {$ref: "#/components/responses/Invalid"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /v1/schedule:
    post:
      operationId: schedule
      tags: [decisions]
      x-role: schedule
      summary: Place a workload and reserve the room
      description: A name that a Reservation object owns is refused with 409.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ScheduleRequest"}
      responses:
        "200":
          description: The decision, also when there is no room.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Decision"}
        "400": {$ref: "#/components/responses/Invalid"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Full"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
  /v1/reserve:
    post:
      operationId: reserve
      tags: [reservations]
      x-role: schedule
      summary: Hold replicas on all the given targets or on none
      description: The assignments are totals, and replace the workload's standing reservation. A name that a Reservation object owns is refused with 409.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ReserveRequest"}
      responses:
        "200":
          description: Granted.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Reservation"}
        "400": {$ref: "#/components/responses/Invalid"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /v1/confirm:
    post:
      operationId: confirm
      tags: [reservations]
      x-role: schedule
      summary: Make a reservation last until it is released
      description: A name that a Reservation object owns is refused with 409.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ConfirmRequest"}
      responses:
        "200":
          description: Confirmed.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Reservation"}
        "400": {$ref: "#/components/responses/Invalid"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /v1/unreserve:
    post:
      operationId: unreserve
      tags: [reservations]
      x-role: schedule
      summary: End a reservation, everywhere or on some targets
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/UnreserveRequest"}
      responses:
        "200":
          description: Done, also when there was nothing to end.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/UnreserveResult"}
        "400": {$ref: "#/components/responses/Invalid"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /v1/reservations:
    get:
      operationId: listReservations
      tags: [reservations]
      x-role: read
      summary: List reservations by namespace, name, kind and UID
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Continue"
        - {name: namespace, in: query, description: Only in this namespace., schema: {$ref: "#/components/schemas/Name"}}
        - {name: kind, in: query, description: Only of this kind., schema: {$ref: "#/components/schemas/Name"}}
        - {name: state, in: query, description: Only in this state., schema: {$ref: "#/components/schemas/State"}}
        - {name: target, in: query, description: Only with an assignment here., schema: {$ref: "#/components/schemas/Name"}}
      responses:
        "200":
          description: A page of reservations.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ReservationList"}
        "400": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /v1/reservations/{namespace}/{name}:
    get:
      operationId: getReservation
      tags: [reservations]
      x-role: read
      summary: Get a workload's reservation
      parameters:
        - {name: namespace, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
        - $ref: "#/components/parameters/Name"
        - {name: kind, in: query, description: The default is Workload., schema: {$ref: "#/components/schemas/Name"}}
        - {name: uid, in: query, description: The default is the newest., schema: {$ref: "#/components/schemas/Name"}}
      responses:
        "200":
          description: The reservation.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Reservation"}
        "400": {$ref: "#/components/responses/Invalid"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /v1/victims:
    get:
      operationId: listVictims
      tags: [reservations]
      x-role: read
      summary: List the victims that have yet to leave, by namespace, name, kind, UID and target
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Continue"
        - {name: namespace, in: query, description: Only in this namespace., schema: {$ref: "#/components/schemas/Name"}}
        - {name: target, in: query, description: Only on this target., schema: {$ref: "#/components/schemas/Name"}}
      responses:
        "200":
          description: A page of victims.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/MarkList"}
        "400": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /v1/queue:
    get:
      operationId: listQueue
      tags: [queue]
      x-role: read
      summary: List the waiting workloads, highest priority first and then oldest
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Continue"
      responses:
        "200":
          description: A page of the queue.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/QueueEntryList"}
        "400": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /v1/queue/{namespace}/{name}:
    parameters:
      - {name: namespace, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
      - $ref: "#/components/parameters/Name"
      - {name: kind, in: query, description: The default is Workload., schema: {$ref: "#/components/schemas/Name"}}
      - {name: uid, in: query, description: The default is any., schema: {$ref: "#/components/schemas/Name"}}
    get:
      operationId: awaitTurn
      tags: [queue]
      x-role: read
      summary: Say where a workload stands, or wait until that changes
      parameters:
        - name: waitSeconds
          in: query
          description: The longest to wait. A server that is shutting down answers at once.
          schema: {type: integer, minimum: 0, maximum: 60, default: 0}
        - name: while
          in: query
          description: The outcome to wait out.
          schema: {type: string, enum: [Queued, Preempting], default: Queued}
      responses:
        "200":
          description: The decision, which is Queued, Preempting or Scheduled.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Decision"}
        "400": {$ref: "#/components/responses/Invalid"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
    delete:
      operationId: withdraw
      tags: [queue]
      x-role: schedule
      summary: Take a workload out of the queue, and end its nomination
      responses:
        "200":
          description: It waits no longer.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Empty"}
        "400": {$ref: "#/components/responses/Invalid"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /extender/filter:
    post:
      operationId: extenderFilter
      tags: [extender]
      x-role: schedule
      summary: Filter nodes for a pod
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ExtenderArgs"}
      responses:
        "200":
          description: The result, in the shape that was asked. Every failure is in Error.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ExtenderFilterResult"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /extender/prioritize:
    post:
      operationId: extenderPrioritize
      tags: [extender]
      x-role: schedule
      summary: Score nodes for a pod
      parameters:
        - name: devicesOnly
          in: query
          description: With true, a pod that asks for no device gets no scores.
          schema: {type: boolean}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ExtenderArgs"}
      responses:
        "200":
          description: The scores. A node that is not listed has 0.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/HostPriorityList"}
        "400": {$ref: "#/components/responses/Invalid"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /extender/preempt:
    post:
      operationId: extenderPreempt
      tags: [extender]
      x-role: schedule
      summary: Choose the node and the victims for a pod
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ExtenderPreemptionArgs"}
      responses:
        "200":
          description: The nodes that are left to choose from, with their victims.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ExtenderPreemptionResult"}
        "400": {$ref: "#/components/responses/Invalid"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /extender/bind:
    post:
      operationId: extenderBind
      tags: [extender]
      x-role: schedule
      summary: Reserve room for a pod, then bind it
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ExtenderBindingArgs"}
      responses:
        "200":
          description: The result. Every failure is in Error.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ExtenderBindingResult"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /admission/place:
    post:
      operationId: admissionPlace
      tags: [admission]
      x-role: schedule
      summary: Keep a binding's proposed clusters if they fit, else replace them, else deny
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/AdmissionReview"}
      responses:
        "200":
          description: The review. A denial for lack of room has code 403 and reason QuotaExceeded.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/AdmissionReview"}
        "400": {$ref: "#/components/responses/Invalid"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /admission/reserve:
    post:
      operationId: admissionReserve
      tags: [admission]
      x-role: schedule
      summary: Admit a binding's added replicas only with a reservation
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/AdmissionReview"}
      responses:
        "200":
          description: The review. A denial for lack of room has code 403 and reason QuotaExceeded.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/AdmissionReview"}
        "400": {$ref: "#/components/responses/Invalid"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/backup:
    get:
      operationId: backup
      tags: [service]
      x-role: admin
      summary: Download everything that is stored, as of one moment, for berth restore
      responses:
        "200":
          description: The backup.
          content:
            application/gzip:
              schema: {type: string, format: binary}
        "400": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /healthz:
    get:
      operationId: health
      tags: [service]
      security: []
      summary: Say that the process serves
      responses:
        "200":
          description: It does.
          content:
            text/plain:
              schema: {type: string}
        "500": {$ref: "#/components/responses/Fault"}
        "403": {$ref: "#/components/responses/Forbidden"}
  /readyz:
    get:
      operationId: ready
      tags: [service]
      security: []
      summary: Say whether berth can decide
      responses:
        "200":
          description: It can.
          content:
            text/plain:
              schema: {type: string}
        "503": {$ref: "#/components/responses/Unavailable"}
        "500": {$ref: "#/components/responses/Fault"}
        "403": {$ref: "#/components/responses/Forbidden"}
  /metrics:
    get:
      operationId: metrics
      tags: [service]
      x-role: read
      summary: Get the Prometheus metrics
      responses:
        "200":
          description: The metrics.
          content:
            text/plain:
              schema: {type: string}
        "500": {$ref: "#/components/responses/Fault"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
  /:
    get:
      operationId: page
      tags: [service]
      security: []
      summary: Get the read-only page
      responses:
        "200":
          description: The page. It holds no data, and calls this API.
          content:
            text/html: {}
        "500": {$ref: "#/components/responses/Fault"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}
  /openapi.yaml:
    get:
      operationId: spec
      tags: [service]
      security: []
      summary: Get this document
      responses:
        "200":
          description: The document.
          content:
            application/yaml:
              schema: {type: object}
        "500": {$ref: "#/components/responses/Fault"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Full"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  parameters:
    Name: {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
    Limit:
      name: limit
      in: query
      description: The most items to return. The default is all.
      schema: {type: integer, minimum: 1}
    Continue:
      name: continue
      in: query
      description: The token from the previous page. It does not expire. Each page shows the state when it is read.
      schema: {type: string}

  responses:
    Invalid:
      description: The request is malformed or invalid.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Unauthorized:
      description: The request has no valid credentials.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Forbidden:
      description: The caller lacks the role, or the request has a foreign Origin or Host.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    NotFound:
      description: It does not exist.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Conflict:
      description: The request is valid, but the present state refuses it.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    TooLarge:
      description: The body, or what it would store, is over a limit.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Full:
      description: The queue is at its limit.
      headers:
        Retry-After: {description: Seconds to wait., schema: {type: integer}}
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Fault:
      description: berth or one of its plugins failed. The log has the cause.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Unavailable:
      description: The store or the source is unavailable, or berth is too busy with other writes. The call is safe to repeat.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}

  schemas:
    Name:
      type: string
      description: At most 253 bytes, without "/" or control characters, and not "." or "..".
      minLength: 1
      maxLength: 253
      pattern: '^[^/\x00-\x1f\x7f]+$'
    Replicas: {type: integer, format: int32, minimum: 0, maximum: 1000000}
    TTLSeconds:
      {type: integer, format: int32, minimum: 1, maximum: 2592000, default: 300, description: How long the hold lasts.}
    State:
      type: string
      description: >-
        Held expires. Confirmed lasts until it is released. Nominated keeps room until victims have left, and expires.
        Booked becomes Held at its startTime. Gathering keeps room for a waiter as it comes free.
      enum: [Held, Confirmed, Nominated, Booked, Gathering]
    Preemptible: {type: boolean, default: true, description: False opts out of preemption.}
    MinRuntimeSeconds:
      type: integer
      format: int32
      minimum: 0
      description: How long it runs before it may be evicted. A running entry needs a startTime beside it.
    MinReplicas:
      description: Makes it elastic. The replicas above this many, on a target or in a gang, can be taken one by one.
      allOf: [{$ref: "#/components/schemas/Replicas"}]
    Gang:
      description: Workloads of a namespace with the same gang are evicted together or not at all.
      allOf: [{$ref: "#/components/schemas/Name"}]
    BudgetNames:
      type: array
      description: The disruption budgets of its namespace that cover it. Those of a running entry must be in its report.
      maxItems: 16
      uniqueItems: true
      items: {$ref: "#/components/schemas/Name"}
    Labels:
      type: object
      additionalProperties: {type: string}
    Resources:
      type: object
      description: Kubernetes quantities by resource name. Pods and extended resources are whole numbers.
      maxProperties: 256
      additionalProperties:
        oneOf:
          - {type: string, minLength: 1, maxLength: 64}
          - {type: number, minimum: 0}
      example: {cpu: 500m, memory: 4Gi, nvidia.com/gpu: 1}
    Empty: {type: object, additionalProperties: false}

    Workload:
      type: object
      description: Replicas of requests, or components in place of both. Its tolerations cover the taints of nodes and of targets.
      additionalProperties: false
      required: [name]
      properties:
        kind:
          description: The default is Workload.
          allOf: [{$ref: "#/components/schemas/Name"}]
        namespace:
          description: The default is "default". Cluster-scoped objects use "_".
          allOf: [{$ref: "#/components/schemas/Name"}]
        name: {$ref: "#/components/schemas/Name"}
        uid:
          description: Tells apart workloads that had the same name.
          allOf: [{$ref: "#/components/schemas/Name"}]
        priority: {type: integer, format: int32, default: 0}
        priorityClassName: {$ref: "#/components/schemas/Name"}
        preemptionPolicy: {type: string, enum: [Never, PreemptLowerPriority], default: Never}
        replicas:
          description: The default is 1.
          allOf: [{$ref: "#/components/schemas/Replicas"}]
        requests:
          description: What one replica takes.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        nodeSelector: {$ref: "#/components/schemas/Labels"}
        nodeAffinity: {$ref: "#/components/schemas/NodeAffinity"}
        tolerations: {type: array, items: {$ref: "#/components/schemas/Toleration"}}
        components:
          description: Parts that go to one target together. Their names differ.
          type: array
          maxItems: 64
          items: {$ref: "#/components/schemas/Component"}
        placement: {$ref: "#/components/schemas/Placement"}
        labels:
          description: Read only for the placement's workloadAffinity.
          allOf: [{$ref: "#/components/schemas/Labels"}]
        topology: {$ref: "#/components/schemas/Topology"}
        workloadAffinityGroups: {$ref: "#/components/schemas/Groups"}
        rescheduleTriggeredAt:
          description: When it is later than the last one, the workload is placed afresh.
          type: string
          format: date-time
        reservation:
          description: The advance reservation, in the same namespace, whose slots the workload uses.
          allOf: [{$ref: "#/components/schemas/Name"}]
        assigned:
          description: Where the workload is now, if the caller knows. Only growth beyond it needs room.
          type: array
          items: {$ref: "#/components/schemas/Assigned"}
        preemptible: {$ref: "#/components/schemas/Preemptible"}
        minRuntimeSeconds: {$ref: "#/components/schemas/MinRuntimeSeconds"}
        minReplicas: {$ref: "#/components/schemas/MinReplicas"}
        gang: {$ref: "#/components/schemas/Gang"}
        budgets: {$ref: "#/components/schemas/BudgetNames"}
        onPreemption:
          description: Whether berth queues a workload that it placed again, once it is a victim.
          type: string
          enum: [Requeue, Drop]
          default: Requeue
        maxRuntimeSeconds:
          description: How long it runs at most. It may then use room that is promised from a later time.
          type: integer
          format: int32
          minimum: 0
        terminationGracePeriodSeconds:
          description: How long it may take to stop, after its runtime or an eviction.
          type: integer
          format: int32
          minimum: 0

    Assigned:
      type: object
      description: What a workload has on a target now.
      additionalProperties: false
      required: [target]
      properties:
        target: {$ref: "#/components/schemas/Name"}
        replicas: {$ref: "#/components/schemas/Replicas"}
        requests:
          description: What each of those replicas takes. The default is the workload's. Not beside components.
          allOf: [{$ref: "#/components/schemas/Resources"}]

    Component:
      type: object
      description: A group of like pods. It takes each node rule that it lacks from its workload.
      additionalProperties: false
      required: [name]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        replicas:
          description: The default is 1.
          allOf: [{$ref: "#/components/schemas/Replicas"}]
        requests: {$ref: "#/components/schemas/Resources"}
        nodeSelector: {$ref: "#/components/schemas/Labels"}
        nodeAffinity: {$ref: "#/components/schemas/NodeAffinity"}
        tolerations: {type: array, items: {$ref: "#/components/schemas/Toleration"}}

    Placement:
      type: object
      description: Which targets a workload may use. It reads like Karmada's.
      additionalProperties: false
      properties:
        clusterAffinity: {$ref: "#/components/schemas/ClusterAffinity"}
        clusterAffinities:
          description: Tried in order, until one can take the workload. Not beside clusterAffinity.
          type: array
          items: {$ref: "#/components/schemas/AffinityTerm"}
        clusterTolerations: {type: array, items: {$ref: "#/components/schemas/Toleration"}}
        spreadConstraints: {type: array, items: {$ref: "#/components/schemas/SpreadConstraint"}}
        replicaScheduling: {$ref: "#/components/schemas/ReplicaScheduling"}
        workloadAffinity:
          type: object
          additionalProperties: false
          properties:
            affinity: {$ref: "#/components/schemas/GroupBy"}
            antiAffinity: {$ref: "#/components/schemas/GroupBy"}

    ClusterAffinity:
      type: object
      description: Selects the targets that meet all of its parts.
      additionalProperties: false
      properties:
        labelSelector: {$ref: "#/components/schemas/LabelSelector"}
        fieldSelector: {$ref: "#/components/schemas/FieldSelector"}
        clusterNames: {type: array, items: {type: string}}
        exclude: {type: array, items: {type: string}}

    AffinityTerm:
      type: object
      additionalProperties: false
      required: [affinityName]
      properties:
        affinityName: {type: string}
        labelSelector: {$ref: "#/components/schemas/LabelSelector"}
        fieldSelector: {$ref: "#/components/schemas/FieldSelector"}
        clusterNames: {type: array, items: {type: string}}
        exclude: {type: array, items: {type: string}}
        overflowAffinities:
          description: Take, in order, the replicas that the term has no room for.
          type: array
          items: {$ref: "#/components/schemas/OverflowAffinity"}

    OverflowAffinity:
      type: object
      additionalProperties: false
      properties:
        affinityName: {type: string}
        labelSelector: {$ref: "#/components/schemas/LabelSelector"}
        fieldSelector: {$ref: "#/components/schemas/FieldSelector"}
        clusterNames: {type: array, items: {type: string}}
        exclude: {type: array, items: {type: string}}

    LabelSelector:
      type: object
      additionalProperties: false
      properties:
        matchLabels: {$ref: "#/components/schemas/Labels"}
        matchExpressions: {type: array, items: {$ref: "#/components/schemas/NodeSelectorRequirement"}}

    FieldSelector:
      type: object
      description: The keys are provider, region and zone.
      additionalProperties: false
      properties:
        matchExpressions: {type: array, items: {$ref: "#/components/schemas/NodeSelectorRequirement"}}

    SpreadConstraint:
      type: object
      description: Bounds the number of groups that the selected targets fall into.
      additionalProperties: false
      properties:
        spreadByField: {type: string, enum: [cluster, region, zone, provider]}
        spreadByLabel: {type: string}
        minGroups: {type: integer, minimum: 0, default: 1}
        maxGroups: {type: integer, minimum: 0, description: 0 is no limit.}

    ReplicaScheduling:
      type: object
      description: Without it, a workload is Aggregated.
      additionalProperties: false
      properties:
        replicaSchedulingType: {type: string, enum: [Duplicated, Divided], default: Divided}
        replicaDivisionPreference: {type: string, enum: [Aggregated, Weighted], default: Weighted}
        weightPreference:
          type: object
          additionalProperties: false
          properties:
            dynamicWeight: {type: string, enum: [AvailableReplicas]}
            staticWeightList:
              type: array
              items:
                type: object
                additionalProperties: false
                properties:
                  targetCluster: {$ref: "#/components/schemas/ClusterAffinity"}
                  weight: {type: integer, format: int64, minimum: 0}

    GroupBy:
      type: object
      description: Workloads with the same value of this label form a group.
      additionalProperties: false
      properties:
        groupByLabelKey: {type: string}

    Topology:
      type: object
      description: Keeps the replicas close together, where berth chooses their targets. Each field is the key of a label of targets.
      additionalProperties: false
      properties:
        required: {type: string, description: All replicas stay within one value of this label.}
        preferred: {type: string, description: "The same if there is room, and otherwise on as few values as possible."}

    Groups:
      type: object
      description: Keep a workload with, or apart from, the others of its namespace and group.
      additionalProperties: false
      properties:
        affinityGroup: {type: string}
        antiAffinityGroup: {type: string}

    Binding:
      type: object
      description: A Karmada ResourceBinding or ClusterResourceBinding as it stands, in place of workload.

    BindingPreemptionPolicy:
      description: For a binding, which does not carry one. The default is Never.
      type: string
      enum: [Never, PreemptLowerPriority]

    Cluster:
      type: object
      description: A Karmada Cluster as it stands. The annotation berth.dev/headroom gives its headroom.
      anyOf: [{required: [kind]}, {required: [metadata]}]
      properties:
        kind: {type: string, enum: [Cluster]}
        metadata: {type: object}

    APIs:
      description: The kinds that are served, by API version. Absent means that it is not known.
      type: object
      additionalProperties: {type: array, items: {type: string}}

    Headroom:
      description: What an autoscaler can add. It is used after real room, and before preemption.
      allOf: [{$ref: "#/components/schemas/Resources"}]

    NodeAffinity:
      type: object
      description: A pod's node affinity, or just the terms of its required part. An empty object selects every node.
      additionalProperties: false
      properties:
        nodeSelectorTerms: {type: array, minItems: 1, items: {$ref: "#/components/schemas/NodeSelectorTerm"}}
        requiredDuringSchedulingIgnoredDuringExecution: {$ref: "#/components/schemas/NodeSelector"}
        preferredDuringSchedulingIgnoredDuringExecution:
          description: Accepted, and without effect.
          type: array
          items: {$ref: "#/components/schemas/PreferredTerm"}

    NodeSelector:
      type: object
      additionalProperties: false
      required: [nodeSelectorTerms]
      properties:
        nodeSelectorTerms: {type: array, minItems: 1, items: {$ref: "#/components/schemas/NodeSelectorTerm"}}

    PreferredTerm:
      type: object
      additionalProperties: false
      properties:
        weight: {type: integer, format: int32}
        preference: {$ref: "#/components/schemas/NodeSelectorTerm"}

    NodeSelectorTerm:
      type: object
      additionalProperties: false
      properties:
        matchExpressions: {type: array, items: {$ref: "#/components/schemas/NodeSelectorRequirement"}}
        matchFields: {type: array, items: {$ref: "#/components/schemas/NodeSelectorRequirement"}}

    NodeSelectorRequirement:
      type: object
      additionalProperties: false
      required: [key, operator]
      properties:
        key: {type: string}
        operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt]}
        values: {type: array, items: {type: string}}

    Toleration:
      type: object
      additionalProperties: false
      properties:
        key: {type: string}
        operator: {type: string, enum: ["", Equal, Exists, Lt, Gt]}
        value: {type: string}
        effect: {type: string, enum: ["", NoSchedule, PreferNoSchedule, NoExecute]}
        tolerationSeconds: {type: integer, format: int64}

    Taint:
      type: object
      additionalProperties: false
      required: [key, effect]
      properties:
        key: {type: string}
        value: {type: string}
        effect: {type: string, enum: [NoSchedule, PreferNoSchedule, NoExecute]}
        timeAdded: {type: string, format: date-time, nullable: true}

    Assignment:
      type: object
      additionalProperties: false
      required: [target]
      properties:
        target: {$ref: "#/components/schemas/Name"}
        replicas: {$ref: "#/components/schemas/Replicas"}
        onLoan:
          description: The workload borrows promised room there, and can be evicted when its owner needs it.
          type: boolean

    Report:
      type: object
      description: The state of a target, by totals or by nodes.
      additionalProperties: false
      properties:
        labels: {$ref: "#/components/schemas/Labels"}
        provider: {type: string}
        region: {type: string}
        zones: {type: array, items: {type: string}}
        taints: {type: array, items: {$ref: "#/components/schemas/Taint"}}
        apis: {$ref: "#/components/schemas/APIs"}
        deleting: {type: boolean}
        headroom: {$ref: "#/components/schemas/Headroom"}
        allocatable:
          description: The default is the sum over the nodes. A resource that is not listed has no room, pods aside.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        used:
          description: Includes what is running.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
        quotas: {type: array, items: {$ref: "#/components/schemas/Quota"}}
        running: {type: array, items: {$ref: "#/components/schemas/Running"}}
        budgets: {type: array, items: {$ref: "#/components/schemas/Budget"}}

    Node:
      type: object
      description: One machine. Its name is unique in the report.
      additionalProperties: false
      required: [name]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        labels: {$ref: "#/components/schemas/Labels"}
        taints: {type: array, items: {$ref: "#/components/schemas/Taint"}}
        allocatable: {$ref: "#/components/schemas/Resources"}
        used: {$ref: "#/components/schemas/Resources"}

    Quota:
      type: object
      description: >-
        What a namespace may request on a target. The names are those of a ResourceQuota. One such as limits.cpu
        binds too, since a pod's limit is at least its request.
      additionalProperties: false
      required: [namespace]
      properties:
        namespace: {$ref: "#/components/schemas/Name"}
        priorityClassNames:
          description: Narrows the quota to these classes.
          type: array
          items: {$ref: "#/components/schemas/Name"}
        hard: {$ref: "#/components/schemas/Resources"}
        used: {$ref: "#/components/schemas/Resources"}

    Running:
      type: object
      description: A group of like pods of one workload.
      additionalProperties: false
      required: [name]
      properties:
        kind:
          description: The default is Workload.
          allOf: [{$ref: "#/components/schemas/Name"}]
        namespace:
          description: The default is "default". Cluster-scoped objects use "_".
          allOf: [{$ref: "#/components/schemas/Name"}]
        name: {$ref: "#/components/schemas/Name"}
        uid:
          description: Tells apart workloads that had the same name.
          allOf: [{$ref: "#/components/schemas/Name"}]
        priority: {type: integer, format: int32, default: 0}
        priorityClassName: {$ref: "#/components/schemas/Name"}
        replicas:
          description: The default is 1.
          allOf: [{$ref: "#/components/schemas/Replicas"}]
        requests: {$ref: "#/components/schemas/Resources"}
        node:
          description: One of the report's nodes.
          allOf: [{$ref: "#/components/schemas/Name"}]
        startTime: {type: string, format: date-time}
        workloadAffinityGroups: {$ref: "#/components/schemas/Groups"}
        reservation:
          description: The advance reservation whose slots the pods use.
          allOf: [{$ref: "#/components/schemas/Name"}]
        terminating:
          description: The pods are on their way out. They are charged until they are gone.
          type: boolean
        preemptible: {$ref: "#/components/schemas/Preemptible"}
        minRuntimeSeconds: {$ref: "#/components/schemas/MinRuntimeSeconds"}
        minReplicas: {$ref: "#/components/schemas/MinReplicas"}
        gang: {$ref: "#/components/schemas/Gang"}
        budgets: {$ref: "#/components/schemas/BudgetNames"}
        maxRuntimeSeconds:
          description: How long it runs at most, counted from startTime.
          type: integer
          format: int32
          minimum: 0
        terminationGracePeriodSeconds:
          description: How long it may take to stop, after its runtime or an eviction.
          type: integer
          format: int32
          minimum: 0

    Budget:
      type: object
      description: Limits the evictions among the workloads that name it. Equal names are one budget across the fleet.
      additionalProperties: false
      required: [name]
      properties:
        namespace:
          description: The default is "default".
          allOf: [{$ref: "#/components/schemas/Name"}]
        name: {$ref: "#/components/schemas/Name"}
        disruptionsAllowed: {type: integer, format: int32, minimum: 0, default: 0}

    Target:
      type: object
      description: A report with the room that is left.
      additionalProperties: false
      required: [name, occupied, reserved, free]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        labels: {$ref: "#/components/schemas/Labels"}
        provider: {type: string}
        region: {type: string}
        zones: {type: array, items: {type: string}}
        taints: {type: array, items: {$ref: "#/components/schemas/Taint"}}
        apis: {$ref: "#/components/schemas/APIs"}
        deleting: {type: boolean}
        headroom: {$ref: "#/components/schemas/Headroom"}
        allocatable: {$ref: "#/components/schemas/Resources"}
        used: {$ref: "#/components/schemas/Resources"}
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
        quotas: {type: array, items: {$ref: "#/components/schemas/Quota"}}
        running: {type: array, items: {$ref: "#/components/schemas/Running"}}
        budgets: {type: array, items: {$ref: "#/components/schemas/Budget"}}
        notice:
          description: Why the report is less exact than it should be, such as a member cluster that cannot be reached.
          type: string
        occupied:
          description: The larger of used and the sum of running.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        reserved:
          description: What is promised and not yet in the report.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        nominated:
          description: The part of reserved that waits for victims to leave. Absent if there is none.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        free:
          description: Allocatable less occupied and reserved, never below 0.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        promised:
          description: The part of reserved that is lent, booked or gathered. Borrowers, or work that ends in time, may use it.
          allOf: [{$ref: "#/components/schemas/Resources"}]

    TargetList:
      type: object
      additionalProperties: false
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Target"}}
        continue:
          description: Asks for the next page. The last page has none.
          type: string

    Question:
      type: object
      additionalProperties: false
      properties:
        workload: {$ref: "#/components/schemas/Workload"}
        binding: {$ref: "#/components/schemas/Binding"}
        preemptionPolicy: {$ref: "#/components/schemas/BindingPreemptionPolicy"}
        profile:
          description: The policy profile. The default is "default", and "karmada" for a binding.
          allOf: [{$ref: "#/components/schemas/Name"}]
        targets:
          description: The candidates. Absent means all, and an empty list none.
          type: array
          uniqueItems: true
          items: {$ref: "#/components/schemas/Name"}

    FilterResult:
      type: object
      description: Both lists are sorted by target.
      additionalProperties: false
      required: [feasible, rejected]
      properties:
        feasible: {type: array, items: {$ref: "#/components/schemas/Feasible"}}
        rejected: {type: array, items: {$ref: "#/components/schemas/Rejection"}}

    Feasible:
      type: object
      additionalProperties: false
      required: [target, availableReplicas]
      properties:
        target: {$ref: "#/components/schemas/Name"}
        availableReplicas:
          description: How many replicas, or whole sets of components, fit in addition to what the workload has there.
          type: integer
          format: int32
          minimum: 0

    Rejection:
      type: object
      additionalProperties: false
      required: [target, plugin, reason, resolvable]
      properties:
        target:
          description: Empty where the objection is to the whole placement.
          type: string
        plugin: {type: string}
        reason: {type: string}
        resolvable:
          description: Evicting other workloads could cure it.
          type: boolean

    ScoreResult:
      type: object
      additionalProperties: false
      required: [scores]
      properties:
        scores:
          description: Best first, then by name.
          type: array
          items: {$ref: "#/components/schemas/Score"}

    Score:
      type: object
      additionalProperties: false
      required: [target, score, plugins]
      properties:
        target: {$ref: "#/components/schemas/Name"}
        score:
          description: The weighted mean of the plugins' scores.
          type: integer
          minimum: 0
          maximum: 100
        plugins: {type: object, additionalProperties: {type: integer, minimum: 0, maximum: 100}}

    ScheduleRequest:
      type: object
      additionalProperties: false
      properties:
        workload: {$ref: "#/components/schemas/Workload"}
        binding: {$ref: "#/components/schemas/Binding"}
        preemptionPolicy: {$ref: "#/components/schemas/BindingPreemptionPolicy"}
        profile:
          description: The policy profile. The default is "default", and "karmada" for a binding.
          allOf: [{$ref: "#/components/schemas/Name"}]
        targets:
          description: The candidates. Absent means all, and an empty list none.
          type: array
          uniqueItems: true
          items: {$ref: "#/components/schemas/Name"}
        ttlSeconds: {$ref: "#/components/schemas/TTLSeconds"}
        dryRun:
          description: Decide, and store nothing.
          type: boolean
        advance:
          description: Hold the replicas as slots for the workloads that name this one as their reservation.
          type: boolean
        wait:
          description: Queue the workload if it cannot be granted now. berth reserves it when its turn comes.
          type: boolean
        startTime:
          description: With advance, book the slots from this time, at most 365 days ahead. ttlSeconds then counts from it.
          type: string
          format: date-time
        lend:
          description: With advance, let others borrow the slots while they are idle.
          type: boolean
        gather:
          description: With wait, keep room for the workload as it comes free.
          type: boolean

    PostFilterRequest:
      type: object
      additionalProperties: false
      properties:
        workload: {$ref: "#/components/schemas/Workload"}
        binding: {$ref: "#/components/schemas/Binding"}
        preemptionPolicy: {$ref: "#/components/schemas/BindingPreemptionPolicy"}
        profile:
          description: The policy profile. The default is "default", and "karmada" for a binding.
          allOf: [{$ref: "#/components/schemas/Name"}]
        targets:
          description: The candidates. Absent means all, and an empty list none.
          type: array
          uniqueItems: true
          items: {$ref: "#/components/schemas/Name"}
        ttlSeconds: {$ref: "#/components/schemas/TTLSeconds"}
        dryRun:
          description: Decide, and store nothing.
          type: boolean

    Decision:
      type: object
      additionalProperties: false
      required: [outcome, assignments, victims, optimal, rejected]
      properties:
        outcome: {type: string, enum: [Scheduled, Unchanged, Preempting, Queued, Unschedulable, Fits]}
        assignments: {type: array, items: {$ref: "#/components/schemas/Assignment"}}
        victims: {type: array, items: {$ref: "#/components/schemas/Victim"}}
        optimal:
          description: It is proved that no better set of victims exists or, in a refusal, that no set is enough. True when none is needed.
          type: boolean
        rejected: {type: array, items: {$ref: "#/components/schemas/Rejection"}}
        reason:
          description: Why the workload is not scheduled.
          type: string
        expiresAt:
          description: When the hold or the nomination ends, if one was stored that can expire.
          type: string
          format: date-time
        estimatedStart:
          description: When a workload that gathers will start. Absent unless declared runtimes and expiries determine it.
          type: string
          format: date-time

    Victim:
      type: object
      description: A number of a workload's replicas that must leave a target.
      additionalProperties: false
      required: [kind, namespace, name, target, priority, replicas, remaining]
      properties:
        kind: {$ref: "#/components/schemas/Name"}
        namespace: {$ref: "#/components/schemas/Name"}
        name: {$ref: "#/components/schemas/Name"}
        uid: {$ref: "#/components/schemas/Name"}
        target: {$ref: "#/components/schemas/Name"}
        priority: {type: integer, format: int32}
        replicas:
          description: How many go.
          type: integer
          format: int32
        remaining:
          description: How many stay on the target. Unlike replicas, it is safe to act on twice.
          type: integer
          format: int32
        node:
          description: Where the replicas should be taken from, if only some go.
          allOf: [{$ref: "#/components/schemas/Name"}]
        overBudget:
          description: The eviction violates a disruption budget.
          type: boolean
        cancelled:
          description: >-
            It is a nomination or an advance reservation, whose room berth takes by itself. A nomination ends. An advance
            reservation loses only the room that is needed, keeps its expiry, and regains room by itself.
          type: boolean
        room:
          description: What an advance reservation loses on the target. Without it, the reservation loses all its slots.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        recalled:
          description: It is a borrower, and leaves because the owner of its room needs it.
          type: boolean

    Mark:
      type: object
      description: A victim that has yet to leave, with the workload that waits for its room.
      additionalProperties: false
      required: [kind, namespace, name, target, priority, replicas, remaining, preemptor]
      properties:
        kind: {$ref: "#/components/schemas/Name"}
        namespace: {$ref: "#/components/schemas/Name"}
        name: {$ref: "#/components/schemas/Name"}
        uid: {$ref: "#/components/schemas/Name"}
        target: {$ref: "#/components/schemas/Name"}
        priority: {type: integer, format: int32}
        replicas:
          description: How many go.
          type: integer
          format: int32
        remaining:
          description: How many stay on the target. Unlike replicas, it is safe to act on twice.
          type: integer
          format: int32
        node:
          description: Where the replicas should be taken from, if only some go.
          allOf: [{$ref: "#/components/schemas/Name"}]
        overBudget:
          description: The eviction violates a disruption budget.
          type: boolean
        preemptor: {$ref: "#/components/schemas/Preemptor"}
        recalled:
          description: It is a borrower, and leaves because the owner of its room needs it.
          type: boolean

    Preemptor:
      type: object
      additionalProperties: false
      required: [kind, namespace, name]
      properties:
        kind: {$ref: "#/components/schemas/Name"}
        namespace: {$ref: "#/components/schemas/Name"}
        name: {$ref: "#/components/schemas/Name"}
        uid: {$ref: "#/components/schemas/Name"}

    ExplainRequest:
      type: object
      description: Exactly one of workload, binding and pending is required.
      additionalProperties: false
      properties:
        workload: {$ref: "#/components/schemas/Workload"}
        binding: {$ref: "#/components/schemas/Binding"}
        pending: {$ref: "#/components/schemas/Pending"}
        limit:
          description: How many targets are listed per cause, and how many holders per target.
          type: integer
          format: int32
          minimum: 1
          default: 10
        preemptionPolicy: {$ref: "#/components/schemas/BindingPreemptionPolicy"}
        profile: {$ref: "#/components/schemas/Name"}
        targets:
          description: The candidates. Absent means all, and an empty list none.
          type: array
          items: {$ref: "#/components/schemas/Name"}

    Pending:
      type: object
      description: >-
        A workload that is queued, nominated or booked, or a watched pod, gang, binding or Reservation. Without a kind, any kind
        matches. The kind may be spelled as for kubectl, and the name may be KIND/NAME or NAMESPACE/NAME.
      additionalProperties: false
      required: [name]
      properties:
        kind: {$ref: "#/components/schemas/Name"}
        namespace: {$ref: "#/components/schemas/Name"}
        name: {type: string, minLength: 1, maxLength: 507}
        uid: {$ref: "#/components/schemas/Name"}

    Explanation:
      type: object
      additionalProperties: false
      required: [workload, decision, candidates, feasibleCount, feasible, refusals, preemption]
      properties:
        workload: {$ref: "#/components/schemas/Preemptor"}
        decision:
          description: >-
            What postfilter would answer, with rejected left empty, and a reason that leaves preemption out.
            For a workload that could be placed and waits for something else, the outcome is Queued.
          allOf: [{$ref: "#/components/schemas/Decision"}]
        waitsFor:
          description: What a pending workload waits for besides room, such as its preemptor or the rest of its gang.
          type: array
          items: {type: string}
        notes:
          description: A likely mistake in the request, such as a resource that no target has, and what is wrong with a reservation's slots.
          type: array
          items: {type: string}
        term:
          description: The one of the ordered affinities that was used. It counts before any score.
          type: string
        queuePosition:
          description: Absent unless the workload is queued.
          type: integer
        candidates: {type: integer}
        feasibleCount: {type: integer}
        feasible:
          description: The best of the targets that pass, up to the limit.
          type: array
          items: {$ref: "#/components/schemas/Prospect"}
        refusals:
          description: Ordered by count, the largest first.
          type: array
          items: {$ref: "#/components/schemas/Refusal"}
        preemption:
          description: What preemption would do, or why it would do nothing.
          type: string
        estimatedStart:
          description: When a workload that gathers will start. Absent unless declared runtimes and expiries determine it.
          type: string
          format: date-time

    Prospect:
      type: object
      additionalProperties: false
      required: [target, score, plugins, availableReplicas]
      properties:
        target: {$ref: "#/components/schemas/Name"}
        score: {type: integer}
        plugins: {type: object, additionalProperties: {type: integer}}
        availableReplicas: {type: integer, format: int32}
        missing:
          description: What must come free for the target to take every replica.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        quotaBound:
          description: A quota allows fewer replicas than there is room for.
          type: boolean
        holderCount:
          description: How many have some of what is missing, listed or not.
          type: integer
        unnamed:
          description: How much of the missing resources the report counts as used, without saying by whom.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        heldBy:
          description: The largest first. Like missing and quotaBound, given only if the workload does not fit as it is.
          type: array
          items: {$ref: "#/components/schemas/Holder"}

    Refusal:
      type: object
      additionalProperties: false
      required: [plugin, cause, resolvable, count, targets]
      properties:
        plugin: {type: string}
        cause:
          description: The reason, with N for the figures if they differ between targets.
          type: string
        resolvable: {type: boolean}
        count: {type: integer}
        targets:
          description: Those that come nearest to fitting, up to the limit.
          type: array
          items: {$ref: "#/components/schemas/Refused"}

    Refused:
      type: object
      additionalProperties: false
      required: [target, reason]
      properties:
        target: {type: string}
        reason: {type: string}
        missing:
          description: What must come free there, if room is the cause.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        holderCount:
          description: How many have some of what is missing, listed or not.
          type: integer
        unnamed:
          description: How much of the missing resources the report counts as used, without saying by whom.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        heldBy:
          description: Those that have some of what is missing, the largest first, up to the limit.
          type: array
          items: {$ref: "#/components/schemas/Holder"}

    Holder:
      type: object
      description: A running workload or a reservation that has some of what is missing on a target.
      additionalProperties: false
      required: [kind, namespace, name, state, replicas]
      properties:
        kind: {$ref: "#/components/schemas/Name"}
        namespace: {$ref: "#/components/schemas/Name"}
        name: {$ref: "#/components/schemas/Name"}
        uid: {$ref: "#/components/schemas/Name"}
        state: {type: string, enum: [Held, Confirmed, Nominated, Booked, Gathering, Running, Terminating]}
        replicas: {type: integer, format: int32}
        holds:
          description: How much it has there of the missing resources.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        lend:
          description: Its idle slots can be borrowed.
          type: boolean
        startTime:
          description: The start of a booking, or the estimated start of a gathering.
          type: string
          format: date-time

    Preemption:
      type: object
      additionalProperties: false
      required: [time, workload, priority, victims]
      properties:
        time: {type: string, format: date-time}
        workload: {$ref: "#/components/schemas/Preemptor"}
        priority: {type: integer, format: int32}
        victims: {type: array, items: {$ref: "#/components/schemas/Victim"}}

    PreemptionList:
      type: object
      additionalProperties: false
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Preemption"}}
        continue:
          description: Never set, since the list is short.
          type: string

    MarkList:
      type: object
      additionalProperties: false
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Mark"}}
        continue:
          description: Asks for the next page. The last page has none.
          type: string

    QueueEntry:
      type: object
      additionalProperties: false
      required: [kind, namespace, name, position, priority, enqueuedAt]
      properties:
        kind: {$ref: "#/components/schemas/Name"}
        namespace: {$ref: "#/components/schemas/Name"}
        name: {$ref: "#/components/schemas/Name"}
        uid: {$ref: "#/components/schemas/Name"}
        position: {type: integer, minimum: 1}
        priority: {type: integer, format: int32}
        enqueuedAt: {type: string, format: date-time}
        replicas: {type: integer, format: int32}
        requests:
          description: What one replica takes.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        ownedByObject:
          description: It is a Reservation object whose spec has not been granted. It cannot be polled or withdrawn.
          type: boolean
        notBefore:
          description: When a victim's backoff ends.
          type: string
          format: date-time
        preemptedBy:
          description: The preemptor that a victim waits behind.
          allOf: [{$ref: "#/components/schemas/Preemptor"}]
        gather:
          description: It has asked to keep room as it comes free.
          type: boolean
        estimatedStart:
          description: When a workload that gathers will start. Absent unless declared runtimes and expiries determine it.
          type: string
          format: date-time

    QueueEntryList:
      type: object
      additionalProperties: false
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/QueueEntry"}}
        continue:
          description: Asks for the next page. The last page has none.
          type: string

    ReserveRequest:
      type: object
      additionalProperties: false
      required: [assignments]
      properties:
        workload: {$ref: "#/components/schemas/Workload"}
        binding: {$ref: "#/components/schemas/Binding"}
        preemptionPolicy: {$ref: "#/components/schemas/BindingPreemptionPolicy"}
        profile:
          description: The policy profile. The default is "default", and "karmada" for a binding.
          allOf: [{$ref: "#/components/schemas/Name"}]
        assignments:
          description: Each target at most once.
          type: array
          minItems: 1
          items: {$ref: "#/components/schemas/Wanted"}
        ttlSeconds: {$ref: "#/components/schemas/TTLSeconds"}

    Wanted:
      type: object
      additionalProperties: false
      required: [target]
      properties:
        target: {$ref: "#/components/schemas/Name"}
        replicas:
          description: The default is the workload's.
          allOf: [{$ref: "#/components/schemas/Replicas"}]

    ConfirmRequest:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        kind:
          description: The default is Workload.
          allOf: [{$ref: "#/components/schemas/Name"}]
        namespace:
          description: The default is "default". Cluster-scoped objects use "_".
          allOf: [{$ref: "#/components/schemas/Name"}]
        name: {$ref: "#/components/schemas/Name"}
        uid:
          description: Tells apart workloads that had the same name.
          allOf: [{$ref: "#/components/schemas/Name"}]

    UnreserveRequest:
      type: object
      description: Without a uid it applies to every workload of the kind and name.
      additionalProperties: false
      required: [name]
      properties:
        kind:
          description: The default is Workload.
          allOf: [{$ref: "#/components/schemas/Name"}]
        namespace:
          description: The default is "default". Cluster-scoped objects use "_".
          allOf: [{$ref: "#/components/schemas/Name"}]
        name: {$ref: "#/components/schemas/Name"}
        uid:
          description: Tells apart workloads that had the same name.
          allOf: [{$ref: "#/components/schemas/Name"}]
        targets:
          description: Where the reservation ends. Absent means everywhere, and an empty list nowhere.
          type: array
          uniqueItems: true
          items: {$ref: "#/components/schemas/Name"}

    UnreserveResult:
      type: object
      additionalProperties: false
      properties:
        remaining: {$ref: "#/components/schemas/Reservation"}

    Reservation:
      type: object
      description: One workload's promised replicas per target.
      additionalProperties: false
      required: [kind, namespace, name, state, priority, assignments, createdAt, advance, landed]
      properties:
        kind: {$ref: "#/components/schemas/Name"}
        namespace: {$ref: "#/components/schemas/Name"}
        name: {$ref: "#/components/schemas/Name"}
        uid: {$ref: "#/components/schemas/Name"}
        state: {$ref: "#/components/schemas/State"}
        priority: {type: integer, format: int32}
        assignments:
          description: Empty for an advance reservation whose slots are all missing.
          type: array
          items: {$ref: "#/components/schemas/Holding"}
        createdAt: {type: string, format: date-time}
        expiresAt:
          description: Absent when there is nothing left to expire.
          type: string
          format: date-time
        advance:
          description: The replicas are slots for other workloads.
          type: boolean
        landed:
          description: All of it was seen running, so it is only a record and costs nothing.
          type: boolean
        victims:
          description: Those that a nomination or a booking still waits for.
          type: array
          items: {$ref: "#/components/schemas/Victim"}
        granted:
          description: What a nominee holds already. Its assignments are totals, and not in addition.
          type: array
          items: {$ref: "#/components/schemas/Holding"}
        slots: {$ref: "#/components/schemas/Slots"}
        ownedByObject:
          description: A Reservation object of this namespace and name has asked for it. Change it through that object.
          type: boolean
        requests:
          description: What one replica takes, or one slot of an advance reservation.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        startTime:
          description: The start that was booked. It stays once it has passed.
          type: string
          format: date-time
        lend:
          description: Others may borrow the idle slots.
          type: boolean
        booking: {$ref: "#/components/schemas/Booking"}
        for:
          description: The waiting workloads that a gathering keeps room for.
          type: array
          items: {$ref: "#/components/schemas/Preemptor"}
        estimatedStart:
          description: When a workload that gathers will start. Absent unless declared runtimes and expiries determine it.
          type: string
          format: date-time

    Slots:
      type: object
      description: >-
        How the slots of a granted advance reservation stand. Claimed, idle, stranded and missing add up to size.
        It is absent for a gang, and while a watched source is down.
      additionalProperties: false
      required: [size, claimed, idle, missing]
      properties:
        size:
          description: How many slots the reservation has when it is whole.
          type: integer
          format: int32
        claimed:
          description: Those of which claimants use any part.
          type: integer
          format: int32
        idle:
          description: Those that a claimant could use now.
          type: integer
          format: int32
        missing:
          description: Those that hold nothing, and wait for room.
          type: integer
          format: int32
        stranded: {type: array, items: {$ref: "#/components/schemas/StrandedSlots"}}
        lent:
          description: Those of the idle slots that borrowers use meanwhile. Absent if there are none.
          type: integer
          format: int32
        borrowers:
          description: The workloads in the lent slots.
          type: array
          items: {$ref: "#/components/schemas/Borrower"}

    Borrower:
      type: object
      description: A workload that uses idle slots on one target.
      additionalProperties: false
      required: [kind, namespace, name, target, room]
      properties:
        kind: {$ref: "#/components/schemas/Name"}
        namespace: {$ref: "#/components/schemas/Name"}
        name: {$ref: "#/components/schemas/Name"}
        uid: {$ref: "#/components/schemas/Name"}
        target: {$ref: "#/components/schemas/Name"}
        room:
          description: What it uses of them.
          allOf: [{$ref: "#/components/schemas/Resources"}]

    Booking:
      type: object
      description: What a booking can expect at its start. It is absent once that has come, and while a watched source is down.
      additionalProperties: false
      required: [size, clear, message]
      properties:
        size:
          description: How many slots it has when it is whole.
          type: integer
          format: int32
        clear:
          description: Those for which nothing is in the way.
          type: integer
          format: int32
        stranded:
          description: Slots whose targets can no longer take them.
          type: array
          items: {$ref: "#/components/schemas/StrandedSlots"}
        inTheWay:
          description: The first 100 of the workloads that have not said that they end in time, and cannot be recalled.
          type: array
          items: {$ref: "#/components/schemas/Obstacle"}
        message:
          description: All this for people to read. Its wording may change.
          type: string

    Obstacle:
      type: object
      description: A workload in the way of a booking.
      additionalProperties: false
      required: [kind, namespace, name, target]
      properties:
        kind: {$ref: "#/components/schemas/Name"}
        namespace: {$ref: "#/components/schemas/Name"}
        name: {$ref: "#/components/schemas/Name"}
        uid: {$ref: "#/components/schemas/Name"}
        target: {$ref: "#/components/schemas/Name"}

    StrandedSlots:
      type: object
      description: Slots on one target that no claimant could use. They move once there is room.
      additionalProperties: false
      required: [target, slots, cause]
      properties:
        target: {$ref: "#/components/schemas/Name"}
        slots: {type: integer, format: int32}
        cause:
          description: For people to read. Its wording may change.
          type: string

    Holding:
      type: object
      additionalProperties: false
      required: [target, replicas, landed]
      properties:
        target: {$ref: "#/components/schemas/Name"}
        replicas: {$ref: "#/components/schemas/Replicas"}
        landed:
          description: These replicas were seen running.
          type: boolean
        lost:
          description: The part of these slots that preemptors have taken. It is not held.
          allOf: [{$ref: "#/components/schemas/Resources"}]
        onLoan:
          description: The workload borrows promised room there, and can be evicted when its owner needs it.
          type: boolean

    ReservationList:
      type: object
      additionalProperties: false
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Reservation"}}
        continue:
          description: Asks for the next page. The last page has none.
          type: string

    Problem:
      type: object
      description: An error, as in RFC 9457.
      additionalProperties: false
      required: [title, status, detail]
      properties:
        title: {type: string}
        status: {type: integer}
        detail:
          description: The cause, after the field if there is one.
          type: string
        field:
          description: The part of the request at fault, such as assignments[1].target.
          type: string

    AdmissionReview:
      type: object
      description: Kubernetes' admission.k8s.io/v1 AdmissionReview.
      properties:
        request: {type: object}
        response:
          type: object
          required: [uid, allowed]
          properties:
            uid: {type: string}
            allowed: {type: boolean}

    ExtenderArgs:
      type: object
      description: A pod, and its candidates as names or as objects. Field names match in any case.
      properties:
        Pod:
          description: A v1 Pod.
          type: object
          nullable: true
        Nodes:
          description: A v1 NodeList.
          type: object
          nullable: true
        NodeNames: {type: array, nullable: true, items: {type: string}}

    ExtenderFilterResult:
      type: object
      additionalProperties: false
      required: [Nodes, NodeNames, FailedNodes, FailedAndUnresolvableNodes, Error]
      properties:
        Nodes:
          description: A v1 NodeList.
          type: object
          nullable: true
        NodeNames: {type: array, nullable: true, items: {type: string}}
        FailedNodes: {type: object, nullable: true, additionalProperties: {type: string}}
        FailedAndUnresolvableNodes: {type: object, nullable: true, additionalProperties: {type: string}}
        Error: {type: string}

    HostPriorityList: {type: array, items: {$ref: "#/components/schemas/HostPriority"}}

    HostPriority:
      type: object
      additionalProperties: false
      required: [Host, Score]
      properties:
        Host: {type: string}
        Score: {type: integer, minimum: 0, maximum: 10}

    ExtenderPreemptionArgs:
      type: object
      description: A pod, and the scheduler's victims by node, as pods or as UIDs. Field names match in any case.
      properties:
        Pod:
          description: A v1 Pod.
          type: object
          nullable: true
        NodeNameToVictims: {type: object, nullable: true, additionalProperties: {type: object}}
        NodeNameToMetaVictims: {type: object, nullable: true, additionalProperties: {$ref: "#/components/schemas/MetaVictims"}}

    ExtenderPreemptionResult:
      type: object
      additionalProperties: false
      required: [NodeNameToMetaVictims]
      properties:
        NodeNameToMetaVictims: {type: object, nullable: true, additionalProperties: {$ref: "#/components/schemas/MetaVictims"}}

    MetaVictims:
      type: object
      properties:
        Pods: {type: array, nullable: true, items: {type: object, properties: {UID: {type: string}}}}
        NumPDBViolations: {type: integer, format: int64}

    ExtenderBindingArgs:
      type: object
      description: Field names match in any case.
      properties:
        PodName: {type: string}
        PodNamespace: {type: string}
        PodUID: {type: string}
        Node: {type: string}

    ExtenderBindingResult:
      type: object
      additionalProperties: false
      required: [Error]
      properties:
        Error:
          description: Empty when the pod is bound.
          type: string
