# Rendered from deploy/helm/runprobe by `make manifests`. For Kubernetes 1.31 and later.
---
# Source: runprobe/templates/priorityclass.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: runprobe
  labels:
    app.kubernetes.io/name: runprobe
    app.kubernetes.io/instance: "runprobe"
description: runprobe's agents are evicted after workloads, and never preempt one.
value: 1000000
preemptionPolicy: Never
---
# Source: runprobe/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "runprobe"
  labels:
    # No lower level admits a hostPath or the capability BPF.
    pod-security.kubernetes.io/enforce: privileged
---
# Source: runprobe/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: runprobe
  namespace: "runprobe"
  labels:
    app.kubernetes.io/name: runprobe
    app.kubernetes.io/instance: "runprobe"
    app.kubernetes.io/component: agent
---
# Source: runprobe/templates/agent.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: runprobe
  namespace: "runprobe"
  labels:
    app.kubernetes.io/name: runprobe
    app.kubernetes.io/instance: "runprobe"
    app.kubernetes.io/component: agent
data:
  runprobe.yaml: |
    {}
---
# Source: runprobe/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: runprobe
  labels:
    app.kubernetes.io/name: runprobe
    app.kubernetes.io/instance: "runprobe"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
# Source: runprobe/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: runprobe
  labels:
    app.kubernetes.io/name: runprobe
    app.kubernetes.io/instance: "runprobe"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: runprobe
subjects:
  - kind: ServiceAccount
    name: runprobe
    namespace: "runprobe"
---
# Source: runprobe/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: runprobe
  namespace: "runprobe"
  labels:
    app.kubernetes.io/name: runprobe
    app.kubernetes.io/instance: "runprobe"
    app.kubernetes.io/component: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: runprobe
      app.kubernetes.io/instance: "runprobe"
      app.kubernetes.io/component: agent
  minReadySeconds: 10
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # Two on one node would count everything twice.
      maxSurge: 0
      maxUnavailable: "10%"
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: runprobe
        app.kubernetes.io/name: runprobe
      annotations:
        checksum/config: 44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a
    spec:
      enableServiceLinks: false
      serviceAccountName: runprobe
      priorityClassName: "runprobe"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
        - key: amd.com/gpu
          operator: Exists
        - key: google.com/tpu
          operator: Exists
        - key: aws.amazon.com/neuron
          operator: Exists
        - key: sku
          operator: Equal
          value: gpu
      containers:
        - name: agent
          image: "registry.example.com/runprobe:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --stay-up
            - --config=/etc/runprobe/runprobe.yaml
            - --cgroup-root=/host/sys/fs/cgroup
            - --store=/var/lib/runprobe
            - --listen=:9464
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: NODE_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
            # The kubelet needs the port, but metrics name every namespace on the node.
            - {name: RUNPROBE_PRIVATE_METRICS, value: "true"}
            - name: OTEL_EXPORTER_OTLP_PROTOCOL
              value: "http/protobuf"
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              cpu: "1"
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            # Kubernetes gives added capabilities to no other user.
            runAsUser: 0
            runAsGroup: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, NET_ADMIN]
            seccompProfile: {"type":"RuntimeDefault"}
          volumeMounts:
            - {name: config, mountPath: /etc/runprobe, readOnly: true}
            - {name: store, mountPath: /var/lib/runprobe}
            - name: cgroups
              mountPath: /host/sys/fs/cgroup
              readOnly: true
              # On a hybrid host each hierarchy is a mount of its own.
              recursiveReadOnly: IfPossible
      volumes:
        - name: config
          configMap: {name: runprobe}
        - name: store
          hostPath: {path: "/var/lib/runprobe", type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
