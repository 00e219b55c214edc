"""Each shipped alert rule, firing and quiet, in promtool. A sample is a minute."""

import re
import subprocess
from dataclasses import dataclass, field

import pytest
import yaml

from e2e.server import program, write_config
from support.paths import CHECKOUT

ALERTS = CHECKOUT / "deploy/prometheus/alerts.yaml"
(GROUP,) = yaml.safe_load(ALERTS.read_text())["groups"]
RULES = {rule["alert"]: rule for rule in GROUP["rules"]}
MINUTES = 60
ONE, ZERO, GONE_AT_10 = f"1x{MINUTES}", f"0x{MINUTES}", "1x9 stale"
ONCE_AT_25 = "0x24 3x35"


def series(name, instance="lab/node-1", **labels):
    pairs = {"job": "runprobe", "instance": instance} | labels
    name = name if name.startswith("runprobe_") else f"runprobe_agent_{name}"
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in pairs.items()) + "}"


def rising(a_minute):
    return f"0+{a_minute}x{MINUTES}"


def up(signal="dns", **labels):
    return series("signal_up", runprobe_signal=signal, **labels)


def lost(source, cause):
    return series("lost_total", runprobe_source=source, runprobe_cause=cause)


def export(name, **labels):
    return series(f"export_{name}_total", runprobe_export_signal="traces", **labels)


def act(workload_class):
    labels = {"k8s_namespace_name": "vision", "runprobe_workload_class": workload_class}
    return series("runprobe_activity_notable_total", runprobe_activity_kind="ptrace", **labels)


def gpu_time(state, workload_class="training"):
    labels = {"k8s_namespace_name": "vision", "runprobe_workload_class": workload_class}
    return series("runprobe_gpu_time_seconds_total", runprobe_gpu_state=state, **labels)


FAULTY = "A GPU on lab/node-1 has memory errors, or is throttled by heat or hardware."
LAST_READ = series("signal_last_read_seconds", runprobe_signal="dns")
REQUESTS = series("runprobe_block_duration_seconds_count")
BACKLOG, WATCH = series("export_backlog_bytes"), series("kubernetes_up")
NODE_INFO = 'kube_node_info{job="kube-state-metrics",node="node-1"}'
OTHER_AGENT = up(instance="lab/node-2")
THE_AGENT = {up(): ONE, LAST_READ: rising(60), WATCH: ONE}
STOPPED = dict.fromkeys(THE_AGENT, GONE_AT_10) | {LAST_READ: "0+60x9 stale"}
HEALTHY = THE_AGENT | {
    OTHER_AGENT: ONE,
    export("exported"): rising(5),
    export("retries"): ZERO,
    BACKLOG: ZERO,
    series("store_limit_bytes"): f"1000x{MINUTES}",
}


@dataclass
class Case:
    """`changes` to a healthy cluster. No alert but `alert` may fire, at any minute."""

    changes: dict
    alert: str | None = None
    summary: str = ""
    labels: dict = field(default_factory=dict)


def firing(alert, changes, summary, **labels):
    node = {} if alert == "NoAgents" else {"job": "runprobe", "instance": "lab/node-1"}
    return Case(changes, f"Runprobe{alert}", summary, node | labels)


def loss(alert, source, cause, values, words, others=None):
    changes = {lost(source, cause): values} | (others or {})
    summary = f"{source} {words} on lab/node-1: {cause}"
    return firing(alert, changes, summary, runprobe_source=source, runprobe_cause=cause)


def absent(changes):
    summary = "The agent on lab/node-1 has stopped reporting."
    return firing("AgentAbsent", STOPPED | changes, summary, node="node-1")


def export_loss(name):
    summary = "Some traces from lab/node-1 will never reach the backend."
    return firing("ExportLoss", {name: ONCE_AT_25}, summary, runprobe_export_signal="traces")


FULL, MISSING = "loses measurements", "keeps missing occurrences"
FIRING = {
    "no agents": firing(
        "NoAgents",
        STOPPED | {OTHER_AGENT: GONE_AT_10},
        "No runprobe agent's metrics reach Prometheus.",
    ),
    "an agent stops": absent({}),
    "an agent stops on a node that stays": absent({NODE_INFO: ONE}),
    "a signal cannot load": firing(
        "SignalOff",
        {up("tcp", runprobe_reason="no BTF"): ZERO},
        "tcp is not measured on lab/node-1: no BTF",
        runprobe_signal="tcp",
        runprobe_reason="no BTF",
    ),
    "a signal is not read": firing(
        "SignalNotRead",
        {LAST_READ: "0+60x9 540x50"},
        "dns is no longer read on lab/node-1.",
        runprobe_signal="dns",
    ),
    "GPUs are idle": Case(
        {gpu_time("idle"): rising(300), gpu_time("busy"): rising(180)},
        "RunprobeGpusIdle",
        "The GPUs that train in vision are idle over half of the time.",
        {"k8s_namespace_name": "vision"},
    ),
    "a GPU's memory fails": firing(
        "GpuFaulty", {series("runprobe_gpu_errors_total", error_type="ecc"): "_x24 1x35"}, FAULTY
    ),
    "a run traces a process": Case(
        {act("training"): "_x24 1x35"},
        "RunprobeNotableAct",
        "A run in vision did something notable: ptrace.",
        {"k8s_namespace_name": "vision", "runprobe_activity_kind": "ptrace"},
    ),
    "a GPU is too hot": firing(
        "GpuFaulty", {series("runprobe_gpu_throttled_time_seconds_total"): rising(30)}, FAULTY
    ),
    "the watch is down": firing(
        "PodWatchDown",
        {WATCH: "1x9 0x50"},
        "The agent on lab/node-1 cannot watch pods, so it misses new runs.",
    ),
    "no room for totals": loss("TableFull", "tcp", "totals_full", ONCE_AT_25, FULL),
    "no room for threads": loss("TableFull", "offcpu", "tracking_full", ONCE_AT_25, FULL),
    "unmatched ends": loss("ProbeMisses", "dns", "unmatched", rising(90), MISSING),
    "a tenth of requests missed": loss(
        "ProbeMisses", "block", "missed_runs", rising(600), MISSING, {REQUESTS: rising(6000)}
    ),
    "the store fails": firing(
        "StoreFailing",
        {series("store_failed_writes_total"): ONCE_AT_25},
        "The agent on lab/node-1 cannot write to its store.",
    ),
    "nothing is accepted": firing(
        "ExportFailing",
        {export("exported"): "0+5x9 45x50", export("retries"): "0x9 2+2x50"},
        "lab/node-1 cannot deliver traces.",
        runprobe_export_signal="traces",
    ),
    "the backlog nears the cap": firing(
        "ExportBacklog",
        {BACKLOG: rising(20)},
        "Unsent spans fill over half the store on lab/node-1.",
    ),
    "spans are refused": export_loss(export("dropped", error_type="refused")),
    "unsent spans are evicted": export_loss(export("dropped", error_type="evicted")),
    "spans are rejected": export_loss(export("rejected")),
}
QUIET = {
    "healthy, and every signal quiet": {REQUESTS: ZERO, export("exported"): ZERO},
    "a signal is switched off": {
        up("tcp", runprobe_reason="switched off in the settings"): ZERO,
        series("signal_last_read_seconds", runprobe_signal="tcp"): ZERO,
    },
    "GPUs are mostly busy": {gpu_time("idle"): rising(180), gpu_time("busy"): rising(300)},
    "a service's GPUs are idle": {
        gpu_time("idle", "service"): rising(400),
        gpu_time("busy", "service"): rising(80),
    },
    "a daemon of the node does notable things": {act("system"): rising(5)},
    "a program's own Xid": {series("runprobe_gpu_errors_total", error_type="xid"): ONE},
    "events are sampled": {series("events_limited_total", runprobe_signal="dns"): rising(9000)},
    "only events and names are lost": {
        lost("dns", cause): rising(9000) for cause in ("ring_full", "names_full", "malformed")
    },
    "a few missed runs": {lost("block", "missed_runs"): rising(5)},
    "missed runs on a very busy disk": {
        lost("block", "missed_runs"): rising(600),
        REQUESTS: rising(6_000_000),
    },
    "a burst of missed runs": {lost("block", "missed_runs"): "0x9 5000x50"},
    "a loss of long ago, then a restart": {lost("tcp", "totals_full"): "7x19 0x40"},
    "an agent restarts": {up(): "1x9 stale _x4 1x45", LAST_READ: "0+60x9 stale _x4 900+60x45"},
    "the Collector serves a removed node for five more minutes": STOPPED
    | {LAST_READ: "0+60x4 240x4 stale", NODE_INFO: "1x5 stale"},
    "exec ends": {up(instance="lab/node-1/exec-4242"): GONE_AT_10},
    "the API server restarts": {WATCH: "1x9 0x5 1x45"},
    "retries that succeed": {export("retries"): rising(1)},
    "a short outage, and its replay": {
        export("exported"): "0+5x9 45x11 150+5x38",
        export("retries"): "0x9 2+2x11 24x38",
        export("dropped", error_type="queue_full"): ZERO,
        BACKLOG: "0x9 10+10x11 0x38",
    },
    "the store evicts old slices": {
        series("store_evicted_bytes_total", runprobe_trace_kind="slice"): rising(100)
    },
}


def run_promtool(folder, case):
    others = f'ALERTS{{alertstate="firing",alertname!="{case.alert}"}}'
    inputs = [{"series": name, "values": v} for name, v in (HEALTHY | case.changes).items()]
    never = {"expr": f"count_over_time({others}[2h])", "eval_time": f"{MINUTES - 2}m"}
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [never]}
    if case.alert:
        rule = RULES[case.alert]
        alert = {
            "exp_labels": case.labels | rule["labels"],
            "exp_annotations": rule["annotations"] | {"summary": case.summary},
        }
        test["alert_rule_test"] = [
            {"alertname": case.alert, "eval_time": "4m", "exp_alerts": []},
            {"alertname": case.alert, "eval_time": "35m", "exp_alerts": [alert]},
        ]
    file = write_config(folder / "test.yaml", {"rule_files": [str(ALERTS)], "tests": [test]})
    done = subprocess.run(
        [program("promtool"), "test", "rules", file], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", FIRING)
def test_only_its_own_alert_fires(tmp_path, name):
    run_promtool(tmp_path, FIRING[name])


@pytest.mark.parametrize("name", QUIET)
def test_nobody_is_paged(tmp_path, name):
    run_promtool(tmp_path, Case(QUIET[name]))


def test_every_rule_has_a_firing_case_and_a_runbook():
    assert {case.alert for case in FIRING.values()} == set(RULES)
    headings = re.findall(r"^## (\w+)$", (CHECKOUT / "docs/runbooks.md").read_text(), re.M)
    assert headings == list(RULES)
    for name, rule in RULES.items():
        assert rule["annotations"]["runbook"] == f"docs/runbooks.md#{name.lower()}"
