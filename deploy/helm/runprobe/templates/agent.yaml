{{- $agent := dict "root" . "component" "agent" "account" "agent" "scraped" true -}}
{{- $_ := set $agent "config" .Values.config -}}
{{- $_ := set $agent "image" .Values.image -}}
{{- $_ := set $agent "resources" .Values.resources -}}
{{- $_ := set $agent "nodeSelector" .Values.nodeSelector -}}
{{- $_ := set $agent "notOn" .Values.canary.nodeSelector -}}
{{- $_ := set $agent "args" (list "agent" "--stay-up") -}}
{{- $_ := set $agent "capabilities" (list "BPF" "PERFMON" "NET_ADMIN") -}}
{{- /* /readyz stays 503 on a node that cannot be watched, which would hold up a rollout. */ -}}
{{- $_ := set $agent "readyPath" "/healthz" -}}
{{- if .Values.privileges.userStacks -}}
{{- $_ := set $agent "hostPID" true -}}
{{- $_ := set $agent "args" (append $agent.args "--user-stacks") -}}
{{- $_ := set $agent "capabilities" (append $agent.capabilities "SYS_PTRACE") -}}
{{- end -}}
{{- if .Values.canary.nodeSelector }}{{ $_ := set $agent "rivals" (list "agent" "canary") }}{{ end -}}
{{ include "runprobe.daemonSet" $agent }}

{{- with .Values.canary }}{{ if .nodeSelector }}
{{- $canary := omit $agent "notOn" }}
{{- $_ := set $canary "component" "canary" }}
{{- $_ := set $canary "config" (mergeOverwrite (deepCopy $agent.config) .config) }}
{{- $_ := set $canary "nodeSelector" (merge dict .nodeSelector $agent.nodeSelector) }}
{{- if or .image.tag .image.digest }}{{ $_ := set $canary "image" .image }}{{ end }}
{{- /* A canary is there to fail if its probes do not attach. */}}
{{- $_ := set $canary "readyPath" "/readyz" }}
---
{{ include "runprobe.daemonSet" $canary }}
{{- else if or .image.tag .image.digest .config }}
{{- fail "canary.image and canary.config need a canary.nodeSelector" }}
{{- end }}{{ end }}
