"""Work is charged to the right pod and run, once, whatever the order in which things happen.

The truths are the number of programs that a test starts, and the CPU time that wait4 reports.
"""

import contextlib
import itertools
import os
import platform
import secrets
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

import pytest

from support import cgroups
from support.agent import Agent, runprobe, stored_spans
from support.fake_apiserver import FakeApiServer, finished, plain_pod
from support.node import NODE_NAME, Node, Pod, container_cgroup, run_node
from support.otlp_peers import HttpReceiver
from support.waiting import wait_for

CPU_METRIC = "runprobe_cpu_time_seconds_total"
CPU, STARTS = "runprobe.cpu.time_s", "runprobe.process.starts"
SPIN = ("sh", "-c", 'i=0; while [ "$i" -lt 200000 ]; do i=$((i + 1)); done')
MANY = 300
host_only = pytest.mark.host_only


def spin(cgroup):
    """Returns the CPU time that it took."""
    process = cgroup.spawn(*SPIN)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return usage.ru_utime + usage.ru_stime


def about(seconds):
    return pytest.approx(seconds, rel=0.1, abs=0.02)


def total(spans, key):
    return sum(span["attributes"][key] for span in spans)


def spans_to_the_end(pod):
    def ended():
        spans = pod.spans()
        return spans and spans[-1]["attributes"]["runprobe.span.last"] and spans

    return wait_for(ended, "the pod's last window")


def let_windows_pass(node, count=2):
    clock = node.pod()
    sleeper = clock.main.spawn("sleep", "600")
    wait_for(lambda: len(clock.spans()) >= count, f"{count} windows")
    clock.finish()
    sleeper.wait()


def live_briefly(container):
    container.run("sleep", "0.05")
    container.remove()


@pytest.fixture(scope="module")
def hourly_node(tmp_path_factory):
    with run_node(tmp_path_factory.mktemp("hourly"), "--window", "1h") as node:
        yield node


@pytest.mark.each_kernel
def test_a_container_that_lives_50_ms(node):
    pod, bystander = node.pod(), node.pod()
    live_briefly(pod.main)
    pod.cgroup.remove()
    node.api.put(finished(pod.manifest))
    spans = spans_to_the_end(pod)
    assert total(spans, STARTS) == 1
    assert total(spans, "runprobe.offcpu.sleep_s") >= 0.04
    assert bystander.spans() == []


@host_only
def test_hundreds_of_brief_pods_each_keep_their_own_work(node):
    def live(_):
        pod = node.pod(namespace="brief")
        live_briefly(pod.main)
        pod.cgroup.remove()
        node.api.put(finished(pod.manifest))
        return pod

    losses = node.agent.losses()
    with ThreadPoolExecutor(8) as pool:
        pods = list(pool.map(live, range(MANY)))
    recorded = [spans_to_the_end(pod) for pod in pods]
    assert [total(spans, STARTS) for spans in recorded] == [1] * MANY
    assert min(total(spans, CPU) for spans in recorded) > 0
    added = dict(node.agent.losses().items() - losses.items())
    assert {source for source, _ in added}.isdisjoint({"cgroups", "windows", "pods", "process"})


@host_only
def test_hundreds_of_brief_containers_in_one_pod(node):
    pod = node.pod()
    with ThreadPoolExecutor(8) as pool:
        containers = (container_cgroup(pod.cgroup, secrets.token_hex(32)) for _ in range(MANY))
        list(pool.map(live_briefly, containers))
    assert pod.finish()["totals"]["process"]["starts"] == MANY


@host_only
@pytest.mark.parametrize("cgroup_is_gone", [False, True])
def test_a_pod_that_the_api_names_late_loses_nothing(node, cgroup_is_gone):
    pod = node.pod(announce=False)
    cpu = spin(pod.main)
    if cgroup_is_gone:
        pod.cgroup.remove()
    let_windows_pass(node)
    assert pod.spans() == []
    node.api.put(finished(pod.manifest) if cgroup_is_gone else pod.manifest)
    spans = spans_to_the_end(pod)
    assert total(spans, STARTS) == 1
    assert total(spans, CPU) == about(cpu)
    assert pod.metric(CPU_METRIC) == about(cpu)


@host_only
def test_child_cgroups_roll_up_to_their_container(node):
    pod = node.pod()
    cpu = spin(pod.main.child("one")) + spin(pod.main.child("a/b/c"))
    found = pod.finish()
    assert found["totals"]["process"]["starts"] == 2
    assert {row["name"]: row["cpu_s"] for row in found["containers"]} == {
        "polyaxon-main": about(cpu)
    }


@host_only
def test_the_cgroupfs_layout(node):
    container_id = secrets.token_hex(32)
    pod = node.pod(containers={"polyaxon-main": container_id})
    pod.cgroup.remove()
    pod.cgroup = node.root.child(f"kubepods/burstable/pod{pod.manifest['metadata']['uid']}")
    cpu = spin(pod.cgroup.child(container_id))
    found = pod.finish()
    assert {row["name"]: row["cpu_s"] for row in found["containers"]} == {
        "polyaxon-main": about(cpu)
    }


def test_a_pod_that_is_older_than_the_agent(tmp_path):
    with cgroups.subtree() as root, FakeApiServer() as api:
        node = Node(root, api, agent=None)
        pod = node.pod()
        child = pod.main.child("child")
        child.run("true")
        script = "echo ready; read -r _; /bin/true; /bin/true; exit"
        with child.spawn("sh", "-c", script, stdin=PIPE, stdout=PIPE, text=True) as old:
            old.stdout.readline()
            flags = ("--kubeconfig", api.kubeconfig, "--node-name", NODE_NAME)
            with Agent(tmp_path, root.path, *flags) as node.agent:
                old.communicate("\n")
                assert pod.finish()["totals"]["process"]["starts"] == 2
                containers = {e["k8s.container.name"] for e in pod.events("runprobe.process.")}
                assert containers == {"polyaxon-main"}


@host_only
def test_other_work_counts_in_metrics_and_gets_no_spans(tmp_path):
    with run_node(tmp_path) as node:
        web = Pod(node, plain_pod(NODE_NAME, "web"), run_id=None)
        node.api.put(web.manifest)
        cpu = {"other": spin(web.main), "system": spin(node.root.child("system.slice/a.service"))}
        node.api.put(finished(web.manifest))
        wait_for(lambda: web.metric(CPU_METRIC), "the pod's metrics")
        for kind, seconds in cpu.items():
            assert node.agent.metric(CPU_METRIC, runprobe_workload_class=kind) == about(seconds)
    assert stored_spans(node.agent.store) == []


@host_only
def test_work_outside_the_root_counts_nowhere(tmp_path):
    with run_node(tmp_path) as node, cgroups.subtree() as elsewhere:
        outside, inside = Node(elsewhere, node.api, node.agent).pod(), node.pod()
        spin(outside.main)
        node.api.put(finished(outside.manifest))
        cpu = spin(inside.main)
        inside.finish()
        samples = node.agent.samples()
    namespaces = {labels.get("k8s_namespace_name") for _, labels, _ in samples}
    assert namespaces == {inside.namespace, None}
    assert sum(value for name, _, value in samples if name == CPU_METRIC) == about(cpu)
    assert {span["traceId"] for span in stored_spans(node.agent.store)} == {inside.run_id}


@host_only
def test_a_run_that_no_probe_saw_still_has_a_report(tmp_path):
    with run_node(tmp_path, "--disable", "offcpu,block,process") as node:
        pod = node.pod()
        pod.main.run("true")
        totals = pod.finish()["totals"]
    assert (totals["dns"]["queries"], totals["cpu"]["time_s"]) == (0, None)


@host_only
def test_the_last_window_is_sent_when_the_cgroup_empties(hourly_node):
    pod = hourly_node.pod()
    pod.main.run("true")
    assert total(spans_to_the_end(pod), STARTS) == 1


@host_only
def test_the_last_window_is_sent_when_the_api_reports_the_end(hourly_node):
    pod = hourly_node.pod()
    with pod.main.spawn("cat", stdin=PIPE, stdout=PIPE, bufsize=0) as leftover:
        leftover.stdin.write(b"\n")
        leftover.stdout.readline()
        hourly_node.api.put(finished(pod.manifest, exit_code=3))
        spans = spans_to_the_end(pod)
    assert total(spans, STARTS) == 1
    assert spans[-1]["attributes"]["runprobe.pod.exit_code"] == 3


@host_only
def test_windows_join_and_add_up_to_the_metrics(node):
    pod, cpu = node.pod(), []
    with pod.main.spawn("cat", stdin=PIPE):
        wait_for(lambda: cpu.append(spin(pod.main)) or len(pod.spans()) >= 3, "three windows")
    pod.finish()
    spans = pod.spans()
    for earlier, later in itertools.pairwise(spans):
        assert earlier["endTimeUnixNano"] == later["startTimeUnixNano"]
    assert [s["attributes"]["runprobe.span.sequence"] for s in spans] == list(range(len(spans)))
    assert len({span["attributes"]["runprobe.span.recording"] for span in spans}) == 1
    assert total(spans, STARTS) == len(cpu) + 1
    assert total(spans, CPU) == about(sum(cpu))
    assert total(spans, CPU) == pytest.approx(pod.metric(CPU_METRIC))
    for reason in ("runqueue", "sleep"):
        metric = pod.metric("runprobe_offcpu_time_seconds_total", runprobe_offcpu_reason=reason)
        assert total(spans, f"runprobe.offcpu.{reason}_s") == pytest.approx(metric)


def replica_labels(role, index):
    return {
        "training.kubeflow.org/replica-type": role,
        "training.kubeflow.org/replica-index": str(index),
    }


@host_only
def test_two_pods_of_a_run_are_two_replicas_in_one_trace(node):
    run_id, starts = uuid.uuid4().hex, {"master": 1, "worker": 2}
    for role, count in starts.items():
        pod = node.pod(run_id, "team", labels=replica_labels(role, 0))
        for _ in range(count):
            pod.main.run("true")
        found = pod.finish()
    assert {r["role"]: r["totals"]["process"]["starts"] for r in found["replicas"]} == starts
    assert found["totals"]["process"]["starts"] == 3
    spans = stored_spans(node.agent.store, run_id)
    assert {span["traceId"] for span in spans} == {run_id}
    assert len({span["resource"]["k8s.pod.uid"] for span in spans}) == 2


@host_only
def test_the_sidecar_stands_apart(node):
    names = ("polyaxon-main", "polyaxon-sidecar")
    pod = node.pod(containers={name: secrets.token_hex(32) for name in names})
    main, sidecar = spin(pod.main) + spin(pod.main), spin(pod.containers["polyaxon-sidecar"])
    rows = {row["name"]: (row["role"], row["cpu_s"]) for row in pod.finish()["containers"]}
    assert rows == {
        "polyaxon-main": ("main", about(main)),
        "polyaxon-sidecar": ("sidecar", about(sidecar)),
    }


@host_only
def test_past_the_series_cap_totals_still_add_up(tmp_path):
    with contextlib.closing(HttpReceiver()) as receiver:
        env = {"RUNPROBE_LIMITS_SERIES": 365, "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}
        with run_node(tmp_path, env=env) as node:
            pods = [node.pod() for _ in range(8)]
            cpu = sum(spin(pod.main) for pod in pods)
            in_spans = sum(pod.finish()["totals"]["cpu"]["time_s"] for pod in pods)
            samples, (measured, _) = node.agent.samples(), node.agent.tables()["series"]
    series = [(has, value) for name, has, value in samples if name == CPU_METRIC]
    own = [name for name, _, _ in samples if name.startswith(("runprobe_agent_", "target_info"))]
    assert len(samples) <= 365 and len(own) <= 210 and measured == len(samples) - len(own)
    assert len(series) > 1
    assert [has for has, _ in series if "k8s_namespace_name" not in has] == [
        {"otel_metric_overflow": "true"}
    ]
    assert sum(value for _, value in series) == pytest.approx(in_spans)
    assert in_spans == about(cpu)


@host_only
def test_spans_say_whose_they_are(node):
    pod = node.pod(announce=False, kind="pytorchjob", labels=replica_labels("worker", 1))
    pod.manifest["spec"]["containers"][0]["env"] = [{"name": "WORLD_SIZE", "value": "4"}]
    node.api.put(pod.manifest)
    pod.main.run("true")
    totals = pod.finish()["totals"]
    span, metadata = pod.spans()[-1], pod.manifest["metadata"]
    resource = {
        "service.name": "runprobe",
        "service.version": runprobe("--version").stdout.split()[1],
        "os.version": platform.release(),
        "host.name": NODE_NAME,
        "k8s.node.name": NODE_NAME,
        "k8s.namespace.name": pod.namespace,
        "k8s.pod.name": metadata["name"],
        "k8s.pod.uid": metadata["uid"],
    }
    run = {"id": pod.run_id, "platform": "polyaxon", "name": "resnet", "project": "vision"}
    run |= {"owner": "acme", "kind": "pytorchjob"}
    attributes = {f"ml.run.{key}": value for key, value in run.items()} | {
        "ml.replica.role": "worker",
        "ml.replica.index": 1,
        "ml.replica.count": 4,
        "runprobe.schema": 1,
        "runprobe.span.kind": "window",
        "runprobe.span.last": True,
        "runprobe.pod.end_reason": "Completed",
    }
    assert {key: span["resource"].get(key) for key in resource} == resource
    assert {key: span["attributes"].get(key) for key in attributes} == attributes
    for moment in ("created", "started", "finished"):
        seconds = span["attributes"][f"runprobe.pod.{moment}_unix_nano"] / 1e9
        assert seconds == pytest.approx(time.time(), abs=600)
    named = {f"runprobe.{group}.{key}" for group, keys in totals.items() for key in keys}
    assert named <= span["attributes"].keys()
    assert {event["ml.run.id"] for event in pod.events()} == {pod.run_id}
