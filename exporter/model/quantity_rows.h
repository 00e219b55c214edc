/* The table of quantities: everything that a span or an event may carry has a row here. */
#pragma once

/* clang-format off */

/*
 * What the probes add up: TOTAL(id, signal, group, name, unit, label, metric). Its attribute is
 * runprobe.GROUP.NAME, and its place in a report totals.GROUP.NAME. With a label, `--compare` shows
 * it. With a metric, it is also a counter.
 */
#define TOTAL_ROWS(TOTAL) \
    TOTAL(CPU_TIME, OFFCPU, "cpu", "time_s", SECONDS, "CPU time", COUNTED(CPU, NULL)) \
    /* In the order of enum reason. */ \
    TOTAL(OFFCPU, OFFCPU, "offcpu", "runqueue_s", SECONDS, NULL, COUNTED(WAITS, "runqueue")) \
    TOTAL(THROTTLED, OFFCPU, "offcpu", "throttled_s", SECONDS, NULL, COUNTED(WAITS, "throttled")) \
    TOTAL(DISK, OFFCPU, "offcpu", "disk_s", SECONDS, NULL, COUNTED(WAITS, "disk")) \
    TOTAL(REMOTE_FS, OFFCPU, "offcpu", "remote_fs_s", SECONDS, NULL, COUNTED(WAITS, "remote_fs")) \
    TOTAL(MEMORY, OFFCPU, "offcpu", "memory_s", SECONDS, NULL, COUNTED(WAITS, "memory")) \
    TOTAL(BLOCKED, OFFCPU, "offcpu", "blocked_s", SECONDS, NULL, COUNTED(WAITS, "blocked")) \
    TOTAL(SLEEP, OFFCPU, "offcpu", "sleep_s", SECONDS, NULL, COUNTED(WAITS, "sleep")) \
    TOTAL(RUNQUEUE_OWN, OFFCPU, "runqueue", "own_s", SECONDS, NULL, ) \
    TOTAL(RUNQUEUE_WORKLOADS, OFFCPU, "runqueue", "workloads_s", SECONDS, NULL, ) \
    TOTAL(RUNQUEUE_SYSTEM, OFFCPU, "runqueue", "system_s", SECONDS, NULL, ) \
    TOTAL(RUNQUEUE_WAKEUP, OFFCPU, "runqueue", "wakeup_s", SECONDS, NULL, ) \
    TOTAL(DNS_QUERIES, DNS, "dns", "queries", COUNT, "DNS queries", ) \
    TOTAL(DNS_TIMEOUTS, DNS, "dns", "timeouts", COUNT, "DNS timeouts", ) \
    TOTAL(DNS_NXDOMAIN, DNS, "dns", "nxdomain", COUNT, NULL, ) \
    TOTAL(DNS_FAILURES, DNS, "dns", "failures", COUNT, NULL, ) \
    TOTAL(DNS_TIME, DNS, "dns", "time_s", SECONDS, NULL, ) \
    TOTAL(DNS_WAIT, DNS, "dns", "wait_s", SECONDS, NULL, ) \
    TOTAL(DNS_TIMEOUT_WAIT, DNS, "dns", "timeout_wait_s", SECONDS, NULL, ) \
    TOTAL(DNS_SEARCHES, DNS, "dns", "searches", COUNT, NULL, ) \
    TOTAL(DNS_SEARCH_MISSES, DNS, "dns", "search_misses", COUNT, NULL, ) \
    TOTAL(DNS_SEARCH_WAIT, DNS, "dns", "search_wait_s", SECONDS, NULL, ) \
    TOTAL(TCP_RETRANSMITTED, TCP, "tcp", "retransmitted_segments", COUNT, "retransmitted segments", ) \
    TOTAL(TCP_CONNECT, TCP, "tcp", "connect_segments", COUNT, NULL, COUNTED(RETRANSMITS, "connect")) \
    TOTAL(TCP_AFTER_TIMEOUT, TCP, "tcp", "timeout_segments", COUNT, NULL, ) \
    TOTAL(TCP_TIMEOUTS, TCP, "tcp", "timeouts", COUNT, NULL, ) \
    TOTAL(TCP_TIMEOUT_TIME, TCP, "tcp", "timeout_s", SECONDS, NULL, ) \
    TOTAL(TCP_PROBE_TIME, TCP, "tcp", "probe_s", SECONDS, NULL, ) \
    TOTAL(TCP_AFFECTED, TCP, "tcp", "affected_segments", COUNT, NULL, ) \
    TOTAL(TCP_CONNECTIONS, TCP, "tcp", "connections", COUNT, "connections opened", ) \
    TOTAL(TCP_REFUSED, TCP, "tcp", "refused", COUNT, NULL, ) \
    TOTAL(BLOCK_READS, BLOCK, "block", "reads", COUNT, NULL, ) \
    TOTAL(BLOCK_WRITES, BLOCK, "block", "writes", COUNT, NULL, ) \
    TOTAL(BLOCK_FLUSHES, BLOCK, "block", "flushes", COUNT, NULL, ) \
    TOTAL(BLOCK_READ_BYTES, BLOCK, "block", "read_bytes", BYTES, "read from disk", ) \
    TOTAL(BLOCK_WRITE_BYTES, BLOCK, "block", "write_bytes", BYTES, "written to disk", ) \
    TOTAL(BLOCK_TIME, BLOCK, "block", "time_s", SECONDS, "block I/O time", ) \
    TOTAL(BLOCK_QUEUE_TIME, BLOCK, "block", "queue_s", SECONDS, NULL, ) \
    TOTAL(BLOCK_DEVICE_TIME, BLOCK, "block", "device_s", SECONDS, NULL, ) \
    TOTAL(BLOCK_ERRORS, BLOCK, "block", "errors", COUNT, NULL, ) \
    TOTAL(PROCESS_STARTS, PROCESS, "process", "starts", COUNT, "programs started", ) \
    TOTAL(PROCESS_FORKS, PROCESS, "process", "forks", COUNT, "processes forked", ) \
    TOTAL(PROCESS_FAILURES, PROCESS, "process", "failures", COUNT, NULL, ) \
    TOTAL(PROCESS_OOM_KILLS, PROCESS, "process", "oom_kills", COUNT, NULL, ) \
    TOTAL(ACTIVITY_DROPPED, ACTIVITY, "activity", "dropped", COUNT, NULL, ) \
    /* Notable acts. A span leaves out their zeros, and an act's event is named as its attribute. */ \
    TOTAL(ACT_ROOT, ACTIVITY, "activity", "root", COUNT, NULL, COUNTED(ACTS, "root")) \
    TOTAL(ACT_PTRACE, ACTIVITY, "activity", "ptrace", COUNT, NULL, COUNTED(ACTS, "ptrace")) \
    TOTAL(ACT_MOUNT, ACTIVITY, "activity", "mount", COUNT, NULL, COUNTED(ACTS, "mount")) \
    TOTAL(ACT_MODULE, ACTIVITY, "activity", "module", COUNT, NULL, COUNTED(ACTS, "module")) \
    TOTAL(ACT_BPF, ACTIVITY, "activity", "bpf", COUNT, NULL, COUNTED(ACTS, "bpf")) \
    TOTAL(ACT_NAMESPACE, ACTIVITY, "activity", "namespace", COUNT, NULL, COUNTED(ACTS, "namespace")) \
    TOTAL(ACT_MEMORY_EXEC, ACTIVITY, "activity", "memory_exec", COUNT, NULL, COUNTED(ACTS, "memory_exec")) \
    TOTAL(ACT_DELETED_EXEC, ACTIVITY, "activity", "deleted_exec", COUNT, NULL, COUNTED(ACTS, "deleted_exec")) \
    /* Summed over GPUs. The first three are the time for which a process of the run was on one. */ \
    TOTAL(GPU_BUSY, GPU, "gpu", "busy_s", SECONDS, "GPU time, busy", COUNTED(GPU, "busy")) \
    TOTAL(GPU_IDLE, GPU, "gpu", "idle_s", SECONDS, "GPU time, idle", COUNTED(GPU, "idle")) \
    TOTAL(GPU_UNKNOWN, GPU, "gpu", "unknown_s", SECONDS, NULL, COUNTED(GPU, "unknown")) \
    TOTAL(GPU_UNUSED, GPU, "gpu", "unused_s", SECONDS, NULL, ) \
    TOTAL(GPU_FED, GPU, "gpu", "fed_s", SECONDS, NULL, ) \
    TOTAL(GPU_THROTTLED, GPU, "gpu", "throttled_s", SECONDS, NULL, COUNTED(GPU_THROTTLED, NULL)) \
    TOTAL(GPU_XIDS, GPU, "gpu", "xid_errors", COUNT, NULL, COUNTED(GPU_ERRORS, "xid")) \
    TOTAL(GPU_ECC_ERRORS, GPU, "gpu", "ecc_errors", COUNT, NULL, COUNTED(GPU_ERRORS, "ecc"))

/* What can take a run's time: CAUSE(id, name). */
#define CAUSE_ROWS(CAUSE) \
    CAUSE(THROTTLED, "cpu_throttled") CAUSE(NEIGHBOR, "cpu_neighbor") \
    CAUSE(OVERSUBSCRIBED, "cpu_oversubscribed") CAUSE(DISK, "disk_slow") \
    CAUSE(REMOTE_FS, "remote_fs_slow") CAUSE(MEMORY, "memory_pressure") CAUSE(BLOCKED, "blocked") \
    CAUSE(DNS_TIMEOUTS, "dns_timeouts") CAUSE(DNS_SLOW, "dns_slow") \
    CAUSE(DNS_SEARCH, "dns_search_path") CAUSE(TCP, "tcp_loss") CAUSE(YIELDED, "yielded") \
    CAUSE(INPUT, "input_bound") CAUSE(CHURN, "worker_churn") CAUSE(REMOTE, "remote_wait") \
    CAUSE(SLEEPING, "sleeping") CAUSE(OUTSIDE, "outside_wait") CAUSE(DEADLOCK, "deadlock") \
    CAUSE(KERNEL, "kernel_cpu") CAUSE(GIL, "gil_contention") CAUSE(GC, "python_gc") \
    CAUSE(START, "slow_start") CAUSE(RECOMPILING, "recompiling") CAUSE(EVAL, "eval_heavy") \
    CAUSE(CHECKPOINT, "checkpoint_heavy")

/* What an instant of a run's loop was spent on. Those from RUNQUEUE are in the order of enum reason. */
#define WALL_CLASS_ROWS(CLASS) \
    CLASS(COMPUTE, "compute") CLASS(GPU, "gpu") CLASS(SPIN, "spin") CLASS(KERNEL, "kernel") \
    CLASS(GC, "gc") CLASS(WORKER, "worker") CLASS(GIL, "gil") CLASS(REPLICA, "replica") \
    CLASS(NETWORK, "network") CLASS(DNS, "dns") CLASS(TIMER, "timer") CLASS(OUTSIDE, "outside") \
    CLASS(RUNQUEUE, "runqueue") CLASS(THROTTLED, "throttled") CLASS(DISK, "disk") \
    CLASS(REMOTE_FS, "remote_fs") CLASS(MEMORY, "memory") CLASS(BLOCKED, "blocked") \
    CLASS(IDLE, "idle") CLASS(UNEXPLAINED, "unexplained")

/* What it was for. */
#define PHASE_ROWS(PHASE) \
    PHASE(OTHER, "other") PHASE(IMPORT, "import") PHASE(DATA, "data") PHASE(COMPILE, "compile") \
    PHASE(FORWARD, "forward") PHASE(BACKWARD, "backward") PHASE(OPTIMIZER, "optimizer") \
    PHASE(EVAL, "eval") PHASE(CHECKPOINT, "checkpoint") PHASE(LOGGING, "logging")

/* The rest: ROW(key, merge, privacy). */
#define OTHER_ROWS(ROW) \
    ROW("ml.run.id", NAME, OPEN) ROW("ml.run.platform", NAME, OPEN) \
    ROW("ml.run.name", NAME, OPEN) ROW("ml.run.project", NAME, OPEN) \
    ROW("ml.run.owner", NAME, OPEN) ROW("ml.run.kind", NAME, OPEN) ROW("ml.run.url", NAME, OPEN) \
    ROW("ml.replica.role", NAME, OPEN) ROW("ml.replica.index", NAME, OPEN) \
    ROW("ml.replica.count", NAME, OPEN) ROW("ml.replica.apart", NAME, OPEN) \
    ROW("runprobe.schema", NAME, OPEN) ROW("runprobe.span.kind", NAME, OPEN) \
    ROW("runprobe.span.observed_s", NAME, OPEN) ROW("runprobe.span.windows", NAME, OPEN) \
    ROW("runprobe.span.recording", NAME, OPEN) ROW("runprobe.span.sequence", NAME, OPEN) \
    ROW("runprobe.span.last", NAME, OPEN) \
    \
    ROW("runprobe.wall.losses_2", WALL, OPEN) ROW("runprobe.wall.losses_3", WALL, OPEN) \
    ROW("runprobe.wall.rows_2", WALL, OPEN) ROW("runprobe.wall.rows_3", WALL, OPEN) \
    ROW("runprobe.loop.thread", LATEST, OPEN) ROW("runprobe.pod.addresses", LATEST, ADDRESSES) \
    ROW("runprobe.not_measured.frames", LATEST, OPEN) ROW("runprobe.more", MORE, OPEN) \
    ROW("runprobe.wall.losses", WALL, OPEN) ROW("runprobe.wall.rows", WALL, OPEN) \
    ROW("runprobe.wall.ranks", RANKS, OPEN) ROW("runprobe.python.loops", LOOPS, OPEN) \
    ROW("runprobe.python.version", LATEST, OPEN) ROW("runprobe.most_threads", LATEST, OPEN) \
    ROW("runprobe.course", NONE, OPEN) ROW("runprobe.syscalls.chosen", LATEST, OPEN) \
    ROW("runprobe.wall.stands", STANDS, OPEN) ROW("runprobe.wall.stands_unix_nano", LATEST, OPEN) \
    ROW("runprobe.first_end.rank", LATEST, OPEN) ROW("runprobe.first_end.unix_nano", LATEST, OPEN) \
    ROW("runprobe.first_end.exit_code", LATEST, OPEN) ROW("runprobe.first_end.signal", LATEST, OPEN) \
    ROW("runprobe.pod.created_unix_nano", LATEST, OPEN) \
    ROW("runprobe.pod.scheduled_unix_nano", LATEST, OPEN) \
    ROW("runprobe.pod.started_unix_nano", LATEST, OPEN) \
    ROW("runprobe.pod.finished_unix_nano", LATEST, OPEN) \
    ROW("runprobe.pod.restarts", LATEST, OPEN) ROW("runprobe.pod.gpus", LATEST, OPEN) \
    ROW("runprobe.pod.rdma_devices", LATEST, OPEN) ROW("runprobe.pod.end_reason", LATEST, OPEN) \
    ROW("runprobe.pod.exit_code", LATEST, OPEN) ROW("runprobe.limit.cpu_cores", LATEST, OPEN) \
    ROW("runprobe.limit.cpus", LATEST, OPEN) ROW("runprobe.limit.memory_bytes", LATEST, OPEN) \
    ROW("runprobe.limit.memory_high_bytes", LATEST, OPEN) \
    \
    ROW("runprobe.symptom", NONE, OPEN) ROW("runprobe.symptom.hung", NONE, OPEN) \
    ROW("runprobe.symptom.oom_killed", NONE, OPEN) ROW("runprobe.symptom.gpu_error", NONE, OPEN) \
    \
    /* Of events. */ \
    ROW("runprobe.duration_s", NONE, OPEN) ROW("k8s.container.name", NONE, OPEN) \
    ROW("thread.name", NONE, OPEN) ROW("thread.id", NONE, OPEN) ROW("process.pid", NONE, OPEN) \
    ROW("process.executable.name", NONE, OPEN) ROW("process.exit.code", NONE, OPEN) \
    ROW("runprobe.process.signal", NONE, OPEN) \
    ROW("runprobe.offcpu.reason", NONE, OPEN) ROW("runprobe.offcpu.still_waiting", NONE, OPEN) \
    ROW("runprobe.holder.kind", NONE, OPEN) ROW("runprobe.holder.name", NONE, OPEN) \
    ROW("system.filesystem.type", NONE, OPEN) \
    ROW("runprobe.stack.kernel", NONE, STACKS) ROW("runprobe.stack.user", NONE, STACKS) \
    ROW("dns.question.name", NONE, DNS_NAMES) ROW("runprobe.dns.type", NONE, OPEN) \
    ROW("runprobe.dns.outcome", NONE, OPEN) ROW("network.transport", NONE, OPEN) \
    ROW("network.peer.address", NONE, ADDRESSES) ROW("network.peer.port", NONE, OPEN) \
    ROW("runprobe.tcp.cause", NONE, OPEN) ROW("runprobe.tcp.phase", NONE, OPEN) \
    ROW("runprobe.tcp.segments", NONE, OPEN) \
    ROW("system.device", NONE, OPEN) ROW("runprobe.device.type", NONE, OPEN) \
    ROW("disk.io.direction", NONE, OPEN) ROW("runprobe.block.operation", NONE, OPEN) \
    ROW("runprobe.block.bytes", NONE, OPEN) \
    ROW("hw.id", NONE, OPEN) ROW("hw.model", NONE, OPEN) ROW("runprobe.gpu.xid", NONE, OPEN) \
    ROW("runprobe.gpu.errors", NONE, OPEN) ROW("file.path", NONE, PATHS) \
    \
    /* Of the spans of `balance`, and their events. */ \
    ROW("runprobe.balance.class", NONE, OPEN) ROW("runprobe.balance.other_class", NONE, OPEN) \
    ROW("runprobe.balance.restrained_s", NONE, OPEN) ROW("runprobe.balance.quota_s", NONE, OPEN) \
    ROW("runprobe.balance.ongoing", NONE, OPEN) ROW("runprobe.balance.next_span_s", NONE, OPEN) \
    ROW("runprobe.balance.floor_cores", NONE, OPEN) ROW("runprobe.balance.step", NONE, OPEN) \
    ROW("runprobe.balance.own_limit_cores", NONE, OPEN) ROW("runprobe.balance.io_s", NONE, OPEN) \
    ROW("runprobe.balance.memory_s", NONE, OPEN) ROW("runprobe.balance.network_s", NONE, OPEN) \
    ROW("runprobe.balance.ongoing_limits", NONE, OPEN) ROW("runprobe.balance.limit_bytes", NONE, OPEN) \
    ROW("runprobe.balance.quota_cores", NONE, OPEN) ROW("runprobe.balance.wait_s", NONE, OPEN)

/* clang-format on */
