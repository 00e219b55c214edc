{{/*
A ConfigMap and a DaemonSet: the agent, its canary, its twin for GPU nodes, or balance. It takes
  root, component, config, image, resources, args, capabilities
  account       the component whose ServiceAccount it uses
  nodeSelector  the labels that a node must have
  notOn         sets of labels: a node that has all of one set is left out
  rivals        the components that must never share a node
  readyPath, hostPID, runtimeClass, env, writesCgroups, keepsState, scraped
*/}}
{{- define "runprobe.daemonSet" -}}
{{- $values := .root.Values -}}
{{ include "runprobe.configMap" . }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "runprobe.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "runprobe.labels" . | nindent 6 }}
  minReadySeconds: {{ toJson $values.rollout.minReadySeconds }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # Two on one node would count everything twice.
      maxSurge: 0
      maxUnavailable: {{ toJson $values.rollout.maxUnavailable }}
  template:
    metadata:
      {{- include "runprobe.podMetadata" . | nindent 6 }}
    spec:
      {{- include "runprobe.podBasics" .root | nindent 6 }}
      serviceAccountName: {{ include "runprobe.objectName" (dict "root" .root "component" .account) }}
      priorityClassName: {{ $values.priorityClass.existing | default (include "runprobe.clusterName" .root) | quote }}
      {{- with .runtimeClass }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- if .hostPID }}
      hostPID: true
      {{- end }}
      nodeSelector:
        {{- toYaml .nodeSelector | nindent 8 }}
      tolerations:
        {{- toYaml $values.tolerations | nindent 8 }}
      {{- with include "runprobe.affinity" . | trim }}
      affinity:
        {{- . | nindent 8 }}
      {{- end }}
      containers:
        - name: {{ first .args }}
          {{- include "runprobe.image" . | nindent 10 }}
          args:
            {{- toYaml .args | nindent 12 }}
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
            {{- with $values.scrape }}
            {{- if not (or .enabled .annotations .podMonitor.enabled .from) }}
            # The kubelet needs the port, but metrics name every namespace on the node.
            - {name: RUNPROBE_PRIVATE_METRICS, value: "true"}
            {{- end }}
            {{- end }}
            {{- include "runprobe.otelEnv" $values.otel | trim | nindent 12 }}
            {{- range $name, $value := .env }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
            {{- with $values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 9464}
          {{- include "runprobe.probes" .readyPath | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .resources | nindent 12 }}
          {{- include "runprobe.nodeSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/runprobe, readOnly: true}
            - {name: store, mountPath: /var/lib/runprobe}
            {{- if .keepsState }}
            - {name: state, mountPath: /run/runprobe}
            {{- end }}
            - name: cgroups
              mountPath: /host/sys/fs/cgroup
              {{- if not .writesCgroups }}
              readOnly: true
              {{- if semverCompare ">=1.31.0-0" .root.Capabilities.KubeVersion.Version }}
              # On a hybrid host each hierarchy is a mount of its own.
              recursiveReadOnly: IfPossible
              {{- end }}
              {{- end }}
            {{- if $values.otel.tlsSecret.name }}
            - {name: tls, mountPath: /etc/runprobe-tls, readOnly: true}
            {{- end }}
        {{- if .writesCgroups }}
        # Puts the values back while the other container is dead or stuck.
        - name: guard
          {{- include "runprobe.image" . | nindent 10 }}
          args: [balance, --guard, --state-dir=/run/runprobe, --cgroup-root=/host/sys/fs/cgroup]
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {memory: 128Mi}
          {{- include "runprobe.nodeSecurity" (dict "root" .root) | nindent 10 }}
          volumeMounts:
            - {name: state, mountPath: /run/runprobe}
            - {name: cgroups, mountPath: /host/sys/fs/cgroup}
        {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "runprobe.objectName" . }}}
        - name: store
          hostPath: {path: {{ quote $values.storePath }}, type: DirectoryOrCreate}
        {{- if .keepsState }}
        # The values to put back. Like the cgroups, they outlive the pod but not a reboot.
        - name: state
          hostPath: {path: /run/runprobe, type: DirectoryOrCreate}
        {{- end }}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- with $values.otel.tlsSecret.name }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
{{- end -}}

{{/* Takes `root` and `capabilities`. */}}
{{- define "runprobe.nodeSecurity" -}}
securityContext:
  # Kubernetes gives added capabilities to no other user.
  runAsUser: 0
  runAsGroup: 0
  privileged: false
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    {{- with .capabilities }}
    add: [{{ join ", " . }}]
    {{- end }}
  {{- /* The guard has no capability, and never calls bpf(). */}}
  {{- $seccomp := and .capabilities .root.Values.privileges.seccompProfile }}
  seccompProfile: {{ $seccomp | default (dict "type" "RuntimeDefault") | toJson }}
  {{- range $key := list "seLinuxOptions" "appArmorProfile" }}
  {{- with get $.root.Values.privileges $key }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
{{- end -}}

{{- define "runprobe.affinity" -}}
{{- $terms := list .root.Values.nodeExpressions -}}
{{- range $labels := compact (.notOn | default list) -}}
{{- $narrower := list -}}
{{- range $term := $terms }}{{ range $key, $value := $labels -}}
{{- $narrower = append $narrower (append $term (dict "key" $key "operator" "NotIn" "values" (list $value))) -}}
{{- end }}{{ end -}}
{{- $terms = $narrower -}}
{{- end -}}
{{- with compact $terms }}
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      {{- range . }}
      - matchExpressions: {{ toJson . }}
      {{- end }}
{{- end }}
{{- with .rivals }}
# When a node changes hands, the new pod waits until the old one is gone.
podAntiAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    - topologyKey: kubernetes.io/hostname
      labelSelector:
        matchLabels:
          {{- include "runprobe.labels" (dict "root" $.root) | nindent 10 }}
        matchExpressions:
          - {key: app.kubernetes.io/component, operator: In, values: {{ toJson . }}}
{{- end }}
{{- end -}}
