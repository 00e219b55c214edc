{{- with .Values.balance }}{{ if .enabled }}
{{- if not .policy }}{{ fail "balance.enabled needs a balance.policy" }}{{ end }}
{{- $balance := dict "root" $ "component" "balance" "account" "balance" "scraped" true }}
{{- $_ := set $balance "config" (set (deepCopy $.Values.config) "balance" .policy) }}
{{- $_ := set $balance "image" $.Values.image }}
{{- $_ := set $balance "resources" .resources }}
{{- $_ := set $balance "nodeSelector" $.Values.nodeSelector }}
{{- $_ := set $balance "args" (list "balance" "--state-dir=/run/runprobe") }}
{{- if .apply }}{{ $_ := set $balance "args" (append $balance.args "--apply") }}{{ end }}
{{- $_ := set $balance "keepsState" true }}
{{- $_ := set $balance "capabilities" (list "BPF" "PERFMON") }}
{{- if has "network" (.policy.resources | default list) }}
{{- $_ := set $balance "capabilities" (append $balance.capabilities "NET_ADMIN") }}
{{- end }}
{{- $_ := set $balance "writesCgroups" .apply }}
{{- $_ := set $balance "readyPath" "/healthz" }}
{{- include "runprobe.daemonSet" $balance }}
{{- end }}{{ end }}
