# Alerts on runprobe itself, for agents that export or are scraped at least every two minutes.
# A slow run is its owner's news. Only the last two, on GPUs, look at what is measured.
groups:
  - name: runprobe
    rules:
      - alert: RunprobeNoAgents
        expr: absent(runprobe_agent_signal_up)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No runprobe agent's metrics reach Prometheus.
          runbook: docs/runbooks.md#runprobenoagents

      # Left out: `runprobe exec`, which ends with its job; a node that kube-state-metrics, if it is
      # there, saw leave the cluster; and everything while RunprobeNoAgents speaks for all.
      - alert: RunprobeAgentAbsent
        expr: |
          label_replace(
            group by (job, instance) (
              last_over_time(runprobe_agent_signal_up{instance!~".*/exec-[0-9]+"}[6h])
            )
            unless on (job, instance) runprobe_agent_signal_up,
            "node", "$1", "instance", "(?:.*/)?(.*)"
          )
          unless on (node) (last_over_time(kube_node_info[7h]) unless on (node) kube_node_info)
          and on () count(runprobe_agent_signal_up)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The agent on {{ $labels.instance }} has stopped reporting."
          runbook: docs/runbooks.md#runprobeagentabsent

      - alert: RunprobeSignalOff
        expr: runprobe_agent_signal_up{runprobe_reason!="switched off in the settings"} == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.runprobe_signal }} is not measured on {{ $labels.instance }}:
            {{ $labels.runprobe_reason }}
          runbook: docs/runbooks.md#runprobesignaloff

      # A quiet signal is still read. The time is compared with itself, so a node's clock may be off.
      - alert: RunprobeSignalNotRead
        expr: |
          changes(runprobe_agent_signal_last_read_seconds[5m]) == 0
          and on (job, instance, runprobe_signal) runprobe_agent_signal_up == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.runprobe_signal }} is no longer read on {{ $labels.instance }}."
          runbook: docs/runbooks.md#runprobesignalnotread

      - alert: RunprobePodWatchDown
        expr: runprobe_agent_kubernetes_up == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The agent on {{ $labels.instance }} cannot watch pods, so it misses new runs."
          runbook: docs/runbooks.md#runprobepodwatchdown

      # Only the causes that leave totals short. A lost event or name does not.
      - alert: RunprobeTableFull
        expr: increase(runprobe_agent_lost_total{runprobe_cause=~"totals_full|tracking_full"}[15m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.runprobe_source }} loses measurements on {{ $labels.instance }}:
            {{ $labels.runprobe_cause }}
          runbook: docs/runbooks.md#runprobetablefull

      # A healthy node misses a few, and more with busier disks: this takes over one a second, and for
      # block I/O also over 1% of requests.
      - alert: RunprobeProbeMisses
        expr: |
          rate(runprobe_agent_lost_total{runprobe_cause=~"missed_runs|unmatched"}[5m]) > 1
          unless
          rate(runprobe_agent_lost_total{runprobe_source="block"}[5m])
            < on (job, instance) group_left ()
            0.01 * sum by (job, instance) (rate(runprobe_block_duration_seconds_count[5m]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.runprobe_source }} keeps missing occurrences on {{ $labels.instance }}:
            {{ $labels.runprobe_cause }}
          runbook: docs/runbooks.md#runprobeprobemisses

      - alert: RunprobeStoreFailing
        expr: increase(runprobe_agent_store_failed_writes_total[15m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The agent on {{ $labels.instance }} cannot write to its store."
          runbook: docs/runbooks.md#runprobestorefailing

      - alert: RunprobeExportFailing
        expr: |
          increase(runprobe_agent_export_retries_total[10m]) > 0
          unless increase(runprobe_agent_export_exported_total[10m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot deliver {{ $labels.runprobe_export_signal }}."
          runbook: docs/runbooks.md#runprobeexportfailing

      - alert: RunprobeExportBacklog
        expr: |
          runprobe_agent_export_backlog_bytes
            > on (job, instance) group_left () 0.5 * runprobe_agent_store_limit_bytes
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Unsent spans fill over half the store on {{ $labels.instance }}."
          runbook: docs/runbooks.md#runprobeexportbacklog

      # Spans that wait in the store are not counted as dropped.
      - alert: RunprobeExportLoss
        expr: |
          sum by (job, instance, runprobe_export_signal) (
            increase(runprobe_agent_export_dropped_total[15m]) > 0
            or increase(runprobe_agent_export_rejected_total[15m]) > 0
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Some {{ $labels.runprobe_export_signal }} from {{ $labels.instance }} will never reach
            the backend.
          runbook: docs/runbooks.md#runprobeexportloss

      - alert: RunprobeGpusIdle
        expr: |
          sum by (k8s_namespace_name) (rate(runprobe_gpu_time_seconds_total{runprobe_gpu_state="idle",runprobe_workload_class=~"training|tuning"}[15m]))
          > sum by (k8s_namespace_name) (rate(runprobe_gpu_time_seconds_total{runprobe_gpu_state="busy",runprobe_workload_class=~"training|tuning"}[15m]))
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "The GPUs that train in {{ $labels.k8s_namespace_name }} are idle over half of the time."
          runbook: docs/runbooks.md#runprobegpusidle

      # A counter appears with its first error, and goes 15 minutes after its last.
      - alert: RunprobeGpuFaulty
        expr: |
          group by (job, instance) (
            runprobe_gpu_errors_total{error_type="ecc"} > 0
            or rate(runprobe_gpu_throttled_time_seconds_total[10m]) > 0.1
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A GPU on {{ $labels.instance }} has memory errors, or is throttled by heat or hardware."
          runbook: docs/runbooks.md#runprobegpufaulty

      # The node's own daemons mount, and load BPF programs, all day.
      - alert: RunprobeNotableAct
        expr: |
          group by (k8s_namespace_name, runprobe_activity_kind) (
            runprobe_activity_notable_total{runprobe_workload_class!~"system|unknown|other|"} > 0
          )
        labels:
          severity: info
        annotations:
          summary: "A run in {{ $labels.k8s_namespace_name }} did something notable: {{ $labels.runprobe_activity_kind }}."
          runbook: docs/runbooks.md#runprobenotableact
