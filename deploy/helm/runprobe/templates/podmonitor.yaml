{{- with .Values.scrape.podMonitor }}{{ if .enabled -}}
{{- $labels := include "runprobe.labels" (dict "root" $) -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "runprobe.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (fromYaml $labels) .labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: NotIn, values: [serve]}
  podMetricsEndpoints:
    - port: http
      interval: {{ .interval }}
      relabelings:
        # A pod's address changes with each rollout, and the alerts would take it for a lost agent.
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          regex: balance
          targetLabel: job
          replacement: runprobe-balance
{{- end }}{{ end }}
