{{- $name := include "runprobe.clusterName" . -}}
{{- $accounts := .Values.balance.enabled | ternary (list "agent" "balance") (list "agent") -}}
{{- range $accounts -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "runprobe.metadata" (dict "root" $ "component" .) | nindent 2 }}
---
{{ end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "runprobe.labels" (dict "root" .) | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "runprobe.labels" (dict "root" .) | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  {{- range $accounts }}
  - kind: ServiceAccount
    name: {{ include "runprobe.objectName" (dict "root" $ "component" .) }}
    namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
