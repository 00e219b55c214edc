{{- with .Values.scrape.from -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "runprobe.metadata" (dict "root" $ "component" "scrape") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "runprobe.labels" (dict "root" $) | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: NotIn, values: [serve]}
  policyTypes: [Ingress]
  # Kubernetes always lets a pod's own node in, and so the kubelet's probes.
  ingress:
    - ports: [{port: http}]
      from:
        {{- toYaml . | nindent 8 }}
{{- end }}
