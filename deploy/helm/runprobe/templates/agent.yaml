{{- $agent := dict "root" . "component" "agent" "account" "agent" "scraped" true -}}
{{- $_ := set $agent "config" .Values.config -}}
{{- $_ := set $agent "image" .Values.image -}}
{{- $_ := set $agent "resources" .Values.resources -}}
{{- $_ := set $agent "nodeSelector" .Values.nodeSelector -}}
{{- $_ := set $agent "notOn" (list .Values.canary.nodeSelector .Values.gpu.nodeSelector) -}}
{{- $_ := set $agent "args" (list "agent" "--stay-up") -}}
{{- $_ := set $agent "capabilities" (list "BPF" "PERFMON" "NET_ADMIN") -}}
{{- /* /readyz stays 503 on a node that cannot be watched, which would hold up a rollout. */ -}}
{{- $_ := set $agent "readyPath" "/healthz" -}}
{{- if .Values.privileges.userStacks -}}
{{- $_ := set $agent "hostPID" true -}}
{{- $_ := set $agent "args" (append $agent.args "--user-stacks") -}}
{{- $_ := set $agent "capabilities" (append $agent.capabilities "SYS_PTRACE") -}}
{{- end -}}
{{- $others := compact (list (and .Values.canary.nodeSelector "canary") (and .Values.gpu.nodeSelector "gpu")) -}}
{{- if $others }}{{ $_ := set $agent "rivals" (prepend $others "agent") }}{{ end -}}
{{ include "runprobe.daemonSet" $agent }}

{{- with .Values.gpu }}{{ if .nodeSelector }}
{{- $gpu := omit $agent "notOn" }}
{{- $_ := set $gpu "component" "gpu" }}
{{- $_ := set $gpu "notOn" (list $.Values.canary.nodeSelector) }}
{{- $_ := set $gpu "nodeSelector" (merge dict .nodeSelector $agent.nodeSelector) }}
{{- $_ := set $gpu "runtimeClass" .runtimeClassName }}
{{- /* The driver lists only the processes that its caller can see. */}}
{{- $_ := set $gpu "hostPID" true }}
{{- /* NVIDIA's runtime then mounts NVML and the devices, and no GPU is claimed. */}}
{{- $_ := set $gpu "env" (dict "NVIDIA_VISIBLE_DEVICES" "all" "NVIDIA_DRIVER_CAPABILITIES" "utility") }}
{{- if .mig }}
{{- $_ := set $gpu.env "NVIDIA_MIG_MONITOR_DEVICES" "all" }}
{{- $_ := set $gpu "capabilities" (append $gpu.capabilities "SYS_ADMIN") }}
{{- end }}
---
{{ include "runprobe.daemonSet" $gpu }}
{{- else if .mig }}
{{- fail "gpu.mig needs a gpu.nodeSelector" }}
{{- end }}{{ end }}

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
