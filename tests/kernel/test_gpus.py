"""GPUs are mapped to runs through real processes. NVML is a stand-in, and its file the truth."""

import contextlib
import json
import os
import subprocess
import time

import pytest

from support import cgroups
from support.agent import runprobe
from support.gpus import GIB, LOST, POWER_CAP, TOO_HOT, Gpu, Gpus
from support.node import MANY_PODS, run_node
from support.scenes import LIBCUDA, finding, kinds, scene
from support.waiting import wait_for

pytestmark = pytest.mark.host_only
WITH_CUDA = os.environ | {"STAND_IN_CUDA": str(LIBCUDA)}


@pytest.fixture
def gpus(tmp_path):
    sliced = (Gpu("GPU-c"), Gpu("MIG-c1", parent=2), Gpu("MIG-c2", parent=2))
    return Gpus(tmp_path, Gpu("GPU-a", ecc_errors=3), Gpu("GPU-b"), *sliced)


@pytest.fixture
def node(tmp_path, gpus):
    """The stand-in looks for processes in the host's /proc, as the driver does."""
    with run_node(tmp_path, "--window", "4s", as_pod=False, env=MANY_PODS | gpus.env) as node:
        node.root.set_cpu_weight(100)
        yield node


@contextlib.contextmanager
def job_on(node, gpus, index, *command, asks_for=0, **values):
    """A pod whose process is on that GPU, and has been seen there."""
    pod = node.pod(announce=False)
    pod.manifest["spec"]["containers"][0]["resources"] = {
        "limits": {"nvidia.com/gpu": f"{asks_for}"}
    }
    node.api.put(pod.manifest)
    command = command or scene("own_time.waits_for_a_gpu")
    with pod.main.spawn(*command, env=WITH_CUDA, stdout=subprocess.DEVNULL) as process:
        try:
            gpus.set(
                index, **{"other_pid" if values.pop("shares", 0) else "pid": process.pid}, **values
            )
            wait_for(lambda: pod.metric("runprobe_gpu_time_seconds_total"), "the GPU to be seen")
            pod.process = process
            yield pod
        finally:
            pod.cgroup.kill_all()


def test_each_run_has_its_own_gpu_and_a_bystander_none(node, gpus):
    bystander = node.pod()
    with (
        bystander.main.spawn("sleep", "60"),
        job_on(node, gpus, 0, busy=95, memory=5 * GIB, reasons=POWER_CAP, clock=1400) as busy,
        job_on(node, gpus, 1, busy=40) as starved,
    ):
        gpus.set(0, memory=2 * GIB)
        time.sleep(6)
        busy_s, idle_s = (
            starved.metric("runprobe_gpu_time_seconds_total", runprobe_gpu_state=state)
            for state in ("busy", "idle")
        )
        reports = [pod.finish() for pod in (busy, starved, bystander)]

    ours, theirs = (report["gpus"] for report in reports[:2])
    assert [(gpu["uuid"], gpu["busy"], gpu["memory_peak_bytes"]) for gpu in ours + theirs] == [
        ("GPU-a", 0.95, 5 * GIB),
        ("GPU-b", 0.4, GIB),
    ]
    assert ours[0]["model"] == "NVIDIA H100 80GB HBM3"
    assert ours[0]["power_capped_s"] == ours[0]["time_s"] >= 5 and ours[0]["throttled_s"] == 0
    assert ours[0]["time_s"] == pytest.approx(reports[0]["run"]["duration_s"], abs=3)
    assert kinds(reports[0]) == [] and reports[0]["verdict"]["summary"].startswith("GPUs busy 95%")
    assert reports[1]["verdict"]["summary"].startswith("GPUs idle 60% of the run")
    assert not reports[1]["verdict"]["healthy"]
    assert busy_s / (busy_s + idle_s) == pytest.approx(0.4, abs=0.08)
    assert reports[2]["gpus"] is reports[2]["gpu_time"] is None
    assert "gpu" not in reports[2]["totals"]
    assert bystander.metric("runprobe_gpu_time_seconds_total") == 0
    wait_for(lambda: node.agent.get("/metrics") and not gpus.is_open, "NVML to be let go")


@pytest.mark.parametrize("busy", [99, 40])
def test_a_wait_for_data_costs_only_while_the_gpu_is_idle(node, gpus, busy):
    """The job is at work before its GPU is first read, and nothing excuses those waits."""
    with job_on(node, gpus, 0, *scene("own_time.loader_of_a_gpu", 0.07, 220), busy=busy) as pod:
        pod.process.wait()
        report = pod.finish()

    observed_s, waited_s = report["wall"]["observed_s"], report["wall"]["by"]["worker_s"]
    assert waited_s > 0.4 * observed_s
    if busy == 40:
        assert kinds(report) == ["input_bound"]
    else:
        unexcused_s = observed_s - report["totals"]["gpu"]["busy_s"]
        assert report["verdict"]["lost_s"] <= max(unexcused_s, 0) + 0.3 < waited_s


def test_gpus_that_were_asked_for_and_never_used_are_idle(node, gpus):
    with job_on(node, gpus, 0, asks_for=4, busy=100) as pod:
        time.sleep(10)
        report = pod.finish()

    assert 0.6 < report["gpu_time"]["idle_share"] < 0.85
    assert "with no process on them" in report["verdict"]["summary"]


def test_the_use_of_a_slice_or_a_shared_gpu_is_not_made_up(node, gpus):
    with (
        job_on(node, gpus, 3, memory=3 * GIB) as sliced,
        job_on(node, gpus, 4) as beside,
        job_on(node, gpus, 0, busy=50, other_pid=os.getpid()) as sharing,
    ):
        gpus.set(3, xid=31)
        time.sleep(3)
        reports = [pod.finish() for pod in (sliced, beside, sharing)]

    assert [[(gpu["uuid"], gpu["busy"]) for gpu in report["gpus"]] for report in reports] == [
        [("MIG-c1", None)],
        [("MIG-c2", None)],
        [("GPU-a", None)],
    ]
    assert reports[0]["gpus"][0]["memory_peak_bytes"] == 3 * GIB
    assert [kinds(report) for report in reports] == [["gpu_error"], [], []]
    assert "program's fault" in reports[0]["findings"][0]["advice"]
    for report in reports:
        assert report["gpu_time"] is None and "gpu" in [g["what"] for g in report["not_measured"]]


def test_a_hot_gpu_costs_what_its_clock_lost(node, gpus):
    with job_on(node, gpus, 0, busy=100, reasons=TOO_HOT, clock=1200) as pod:
        time.sleep(5)
        throttled_s = pod.metric("runprobe_gpu_throttled_time_seconds_total")
        report = pod.finish()

    (gpu,) = report["gpus"]
    assert gpu["throttled_s"] == gpu["time_s"] >= throttled_s - 1e-6 > 3
    hot = finding(report, "gpu_throttled")
    assert (
        hot["seconds"] == pytest.approx(0.4 * gpu["time_s"], rel=0.01)
        and "too hot" in hot["summary"]
    )


@pytest.mark.parametrize(
    ("fault", "words", "counts"),
    [({"ecc_errors": 5}, "memory error", [0, 2]), ({"busy": LOST}, "fell off the bus", [1, 0])],
)
def test_a_gpus_error_is_its_runs_first_finding(node, gpus, fault, words, counts):
    with job_on(node, gpus, 0, busy=90) as pod:
        gpus.set(0, **fault)
        wait_for(lambda: pod.metric("runprobe_gpu_errors_total") == sum(counts), "the errors")
        report = pod.finish()

    assert kinds(report)[0] == "gpu_error" and words in report["findings"][0]["summary"]
    assert [report["totals"]["gpu"][f"{kind}_errors"] for kind in ("xid", "ecc")] == counts
    assert {event["ml.run.id"] for event in pod.events("runprobe.gpu.")} == {pod.run_id}


def test_an_nvml_that_hangs_stops_nothing_else_and_makes_no_gpu_idle(node, gpus):
    def is_up():
        return node.agent.metric("runprobe_agent_signal_up", runprobe_signal="gpu")

    with job_on(node, gpus, 0, asks_for=1, busy=100) as pod:
        assert is_up()
        gpus.show([])
        wait_for(lambda: not is_up(), "the hang to be noticed")
        time.sleep(8)
        report = pod.finish()

    assert report["wall"]["by"]["gpu_s"] > 12
    assert any("does not answer" in gap["why"] for gap in report["not_measured"])
    assert report["totals"]["gpu"]["idle_s"] == 0
    assert report["totals"]["gpu"]["unused_s"] < 8  # the 5 s before it is noticed, and the start
    assert node.agent.stop() == 0


def test_without_nvml_a_run_that_has_gpus_says_so(pod_node):
    pod = pod_node.pod()
    pod.main.run(*scene("own_time.loader_of_a_gpu", 0.01), env=WITH_CUDA)
    report = pod.finish()

    assert report["gpus"] is None
    assert [gap["what"] for gap in report["not_measured"] if "libnvidia-ml" in gap["why"]] == [
        "gpu"
    ]
    assert 'runprobe_signal="gpu"' not in pod_node.agent.get("/metrics")


def test_check_says_whether_gpus_are_measured_and_passes_either_way(gpus):
    with cgroups.subtree() as root:
        answers = [
            json.loads(
                runprobe("check", "--cgroup-root", root.path, "--format=json", env=env).stdout
            )
            for env in (gpus.env, {})
        ]

    assert [(answer["ok"], answer["gpu"]["ok"]) for answer in answers] == [
        (True, True),
        (True, False),
    ]
