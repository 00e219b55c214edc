{{- if not .Values.priorityClass.existing -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "runprobe.clusterName" . }}
  labels:
    {{- include "runprobe.labels" (dict "root" .) | nindent 4 }}
description: runprobe's agents are evicted after workloads, and never preempt one.
value: {{ toJson .Values.priorityClass.value }}
preemptionPolicy: Never
{{- end }}
