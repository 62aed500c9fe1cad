# Generated from deploy/chart by `make manifests`, with --namespace berth-system --set source=kubernetes,certificates.mode=cert-manager,reservationKind=false
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: server
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: server
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8888
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: server
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: server
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: "4Gi"
---
# What `berth serve --source kubernetes` may do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  # To wake, nominate, fence and spare a pod. This cannot change its spec.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # For the sizes of gangs. Without these, only a gang whose pods state its size starts whole.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  # To count devices. Without this berth works, but cannot reserve them.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims]
    verbs: [list, watch]
  # For the Reservation kind. Without these berth works, but leaves such objects unanswered.
  - apiGroups: [berth.dev]
    resources: [reservations]
    verbs: [list, watch]
  - apiGroups: [berth.dev]
    resources: [reservations/status]
    verbs: [patch]
  # To end the reservations of a deleted namespace, to count slots against quotas, and to read a
  # Reservation's priority. Without these berth works, but does none of that.
  - apiGroups: [""]
    resources: [namespaces, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  # For a victim that the Eviction API would refuse although berth may take it: one under
  # several budgets that all allow it, or one beyond its budget with --violate-budgets.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
---
# Whoever has the role view, edit or admin in a namespace may read its Reservations.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-reservation-viewer
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [berth.dev]
    resources: [reservations, reservations/status, reservations/scale]
    verbs: [get, list, watch]
---
# Bind this to a team with a RoleBinding in its namespace. It is no part of edit or admin, since a
# Reservation keeps room from everyone else: an administrator decides who may make one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-reservation-editor
rules:
  - apiGroups: [berth.dev]
    resources: [reservations]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [berth.dev]
    resources: [reservations/scale]
    verbs: [get, update, patch]
  - apiGroups: [berth.dev]
    resources: [reservations/status]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth}
subjects:
  - {kind: ServiceAccount, namespace: "berth-system", name: berth}
---
apiVersion: v1
kind: Service
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: server
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: server
  ports:
    - {name: https, port: 8888, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: server
spec:
  replicas: 1
  strategy:
    # Not a StatefulSet: scaled by hand, that would put two stores behind one Service.
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/instance: "berth"
        app.kubernetes.io/component: server
        berth.dev/preemptible: "false"
      annotations:
        # Profiles are read only at start-up.
        checksum/profiles: "4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945"
    spec:
      serviceAccountName: berth
      automountServiceAccountToken: true
      # The drain delay, and 20 s for the requests under way.
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      schedulerName: default-scheduler
      containers:
        - name: berth
          image: "berth:local"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --listen=:8888
            - --source=kubernetes
            - --tls-cert-file=/etc/berth/tls/tls.crt
            - --tls-key-file=/etc/berth/tls/tls.key
            - --client-ca-file=/etc/berth/tls/ca.crt
            - --client-role=berth-admin=admin
            - --client-role=berth-reader=read
            - --client-role=berth-scheduler=schedule
            - --data-dir=/var/lib/berth/store
            - --store-quota-mib=1888
            - --preemption=true
            - --violate-budgets=false
          ports:
            - {name: https, containerPort: 8888}
          # berth answers nothing until its store is open.
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests:
              cpu: 500m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
            - {name: data, mountPath: /var/lib/berth}
      volumes:
        - name: tls
          secret: {secretName: "berth-tls"}
        - name: data
          persistentVolumeClaim: {claimName: "berth"}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: berth-ca
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: ca
spec:
  secretName: berth-ca
  commonName: berth-ca
  isCA: true
  duration: 87600h
  # A new key would void the copies of the authority that callers hold.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: berth-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: berth-tls
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: tls
spec:
  secretName: berth-tls
  commonName: berth-tls
  usages: [digital signature, server auth]
  dnsNames: ["berth.berth-system.svc"]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: berth-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: berth-admin
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: admin
spec:
  secretName: berth-admin
  commonName: berth-admin
  usages: [digital signature, client auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: berth-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: berth-reader
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: reader
spec:
  secretName: berth-reader
  commonName: berth-reader
  usages: [digital signature, client auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: berth-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: berth-scheduler
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: scheduler
spec:
  secretName: berth-scheduler
  commonName: berth-scheduler
  usages: [digital signature, client auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: berth-ca}
---
# berth binds pods for kube-scheduler, so its calls get the same API priority.
# Outside kube-system they would otherwise share workload-low with every other service account.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth.berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: server
spec:
  priorityLevelConfiguration: {name: workload-high}
  # These two are as in the built-in FlowSchema kube-scheduler.
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {namespace: "berth-system", name: berth}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {verbs: ["*"], nonResourceURLs: ["*"]}
---
# berth has an authority of its own, since whoever can use an issuer can take any role.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: berth-self-signed
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: self-signed
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: berth-ca
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: ca
spec:
  ca: {secretName: berth-ca}
