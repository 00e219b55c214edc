{{- if .Values.createNamespace -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels:
    # No lower level admits a hostPath or the capability BPF.
    pod-security.kubernetes.io/enforce: privileged
{{- end }}
