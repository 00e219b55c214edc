{{/* Short enough to take a suffix within 63 characters. */}}
{{- define "runprobe.name" -}}
{{- $name := contains "runprobe" .Release.Name | ternary .Release.Name (print .Release.Name "-runprobe") -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects outside namespaces, which two releases of one name must not share. */}}
{{- define "runprobe.clusterName" -}}
{{- $name := include "runprobe.name" . -}}
{{- eq $name .Release.Namespace | ternary $name (print $name "." .Release.Namespace) -}}
{{- end -}}

{{/* No version: a new chart alone must not restart a pod. Takes `root` and `component`. */}}
{{- define "runprobe.labels" -}}
app.kubernetes.io/name: runprobe
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .component }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{- define "runprobe.objectName" -}}
{{- include "runprobe.name" .root }}{{ if ne .component "agent" }}-{{ .component }}{{ end -}}
{{- end -}}

{{- define "runprobe.metadata" -}}
name: {{ include "runprobe.objectName" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "runprobe.labels" . | nindent 2 }}
{{- end -}}

{{/* Takes `root` and `image`, which has a tag and a digest. */}}
{{- define "runprobe.image" -}}
{{- $version := print ":" (.image.tag | default .root.Chart.AppVersion) -}}
{{- if .image.digest }}{{ $version = print "@" .image.digest }}{{ end -}}
image: {{ print .root.Values.image.repository $version | quote }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
{{- end -}}

{{- define "runprobe.configMap" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "runprobe.metadata" . | nindent 2 }}
data:
  runprobe.yaml: |
    {{- toYaml .config | nindent 4 }}
{{- end -}}

{{- define "runprobe.podMetadata" -}}
{{- $annotations := dict "checksum/config" (toYaml .config | sha256sum) -}}
{{- if and .scraped .root.Values.scrape.annotations -}}
{{- $_ := set $annotations "prometheus.io/scrape" "true" -}}
{{- $_ := set $annotations "prometheus.io/port" "9464" -}}
{{- end -}}
labels:
  {{- merge (include "runprobe.labels" . | fromYaml) .root.Values.podLabels | toYaml | nindent 2 }}
annotations:
  {{- merge $annotations .root.Values.podAnnotations | toYaml | nindent 2 }}
{{- end -}}

{{- define "runprobe.podBasics" -}}
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* Takes the path that says "ready". */}}
{{- define "runprobe.probes" -}}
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
  httpGet: {path: {{ . }}, port: http}
  periodSeconds: 10
  timeoutSeconds: 10
{{- end -}}

{{- define "runprobe.otelEnv" -}}
{{- $prefix := "OTEL_EXPORTER_OTLP_" -}}
{{- $plain := deepCopy .env -}}
{{- if .endpoint }}{{ $_ := set $plain (print $prefix "ENDPOINT") .endpoint }}{{ end -}}
{{- $_ := set $plain (print $prefix "PROTOCOL") .protocol -}}
{{- if .tlsSecret.name -}}
{{- $_ := set $plain (print $prefix "CERTIFICATE") "/etc/runprobe-tls/ca.crt" -}}
{{- if .tlsSecret.mutual -}}
{{- $_ := set $plain (print $prefix "CLIENT_CERTIFICATE") "/etc/runprobe-tls/tls.crt" -}}
{{- $_ := set $plain (print $prefix "CLIENT_KEY") "/etc/runprobe-tls/tls.key" -}}
{{- end -}}
{{- end -}}
{{- range $name, $value := $plain }}
- name: {{ $name }}
  {{- /* Helm would print a large number as 1e+06. */}}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
{{- end }}
{{- with .headersSecret }}{{ if .name }}
- name: {{ $prefix }}HEADERS
  valueFrom:
    secretKeyRef: {name: {{ quote .name }}, key: {{ quote .key }}}
{{- end }}{{ end }}
{{- end -}}
