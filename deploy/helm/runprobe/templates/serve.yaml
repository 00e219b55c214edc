{{- with .Values.serve }}{{ if .enabled }}
{{- if not (or .config.jaeger_url .config.tempo_url) }}
{{- fail "serve.enabled needs serve.config.jaeger_url or serve.config.tempo_url" }}
{{- end }}
{{- if not (or .tokenSecret.name .allowAnonymous) }}
{{- fail "serve.enabled needs serve.tokenSecret.name, or serve.allowAnonymous=true" }}
{{- end }}
{{- $serve := dict "root" $ "component" "serve" "config" .config "image" $.Values.image }}
{{- include "runprobe.configMap" $serve }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "runprobe.metadata" $serve | nindent 2 }}
spec:
  replicas: {{ toJson .replicas }}
  selector:
    matchLabels:
      {{- include "runprobe.labels" $serve | nindent 6 }}
  template:
    metadata:
      {{- include "runprobe.podMetadata" $serve | nindent 6 }}
    spec:
      {{- include "runprobe.podBasics" $ | nindent 6 }}
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: serve
          {{- include "runprobe.image" $serve | nindent 10 }}
          args:
            - serve
            - --config=/etc/runprobe/runprobe.yaml
            - --listen=:9465
            {{- if .tokenSecret.name }}
            - --token-file=/etc/runprobe-token/{{ .tokenSecret.key }}
            {{- else }}
            - --allow-anonymous
            {{- end }}
          {{- with .extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 9465}
          {{- include "runprobe.probes" "/healthz" | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .resources | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/runprobe, readOnly: true}
            {{- if .tokenSecret.name }}
            - {name: token, mountPath: /etc/runprobe-token, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "runprobe.objectName" $serve }}}
        {{- with .tokenSecret.name }}
        - name: token
          secret: {secretName: {{ quote . }}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "runprobe.metadata" $serve | nindent 2 }}
spec:
  selector:
    {{- include "runprobe.labels" $serve | nindent 4 }}
  ports:
    - {name: http, port: 9465, targetPort: http}
{{- end }}{{ end }}
