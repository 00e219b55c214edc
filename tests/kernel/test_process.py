"""Programs that start and end on a run's timeline."""

import shutil
import signal
import subprocess

import pytest

from support.guest import GUEST
from support.node import run_node
from support.paths import WORKLOADS

LIFECYCLE = WORKLOADS / "lifecycle"
LONGEST_NAME = "preprocess-shards-".ljust(255, "x")


def counts(starts, forks=0, failures=0, oom_kills=0):
    return {"starts": starts, "forks": forks, "failures": failures, "oom_kills": oom_kills}


@pytest.fixture
def pod(node):
    """Beside it, a pod whose one program has started and goes on."""
    bystander = node.pod()
    reader = bystander.main.spawn("cat", stdin=subprocess.PIPE)
    yield node.pod()
    reader.stdin.close()
    assert reader.wait(60) == 0
    assert bystander.finish()["totals"]["process"] == counts(starts=1)


def run(pod, *arguments):
    process = pod.main.spawn(LIFECYCLE, *arguments)
    return process.pid, process.wait(120)


def test_a_start_has_the_name_and_never_the_arguments(pod):
    pid, _ = run(pod, "exit", 0, "--token=hunter2")
    report = pod.finish()

    assert report["totals"]["process"] == counts(starts=1)
    assert pod.events("runprobe.process.") == [
        {
            "name": "runprobe.process.start",
            "ml.run.id": pod.run_id,
            "k8s.container.name": "polyaxon-main",
            "process.executable.name": "lifecycle",
            "process.pid": pid,
        }
    ]
    assert "hunter2" not in str(pod.spans())


@pytest.mark.each_kernel
def test_a_process_of_many_threads_ends_once_with_its_code_or_signal(pod):
    failed, _ = run(pod, "threads", 3)
    killed, _ = run(pod, "signal", signal.SIGKILL.value)
    run(pod, "threads", 0)
    report = pod.finish()

    assert report["totals"]["process"] == counts(starts=3, failures=2)
    same = {"name": "runprobe.process.exit", "ml.run.id": pod.run_id}
    same |= {"process.executable.name": "lifecycle", "k8s.container.name": "polyaxon-main"}
    assert pod.events("runprobe.process.exit") == [
        same | {"process.pid": failed, "process.exit.code": 3},
        same | {"process.pid": killed, "runprobe.process.signal": signal.SIGKILL},
    ]


def names_of(pod, prefix):
    return [(e.get("process.executable.name"), e.get("thread.name")) for e in pod.events(prefix)]


@pytest.mark.each_kernel
def test_the_executables_name_is_whole_and_outlasts_a_fork_and_a_renaming(pod, tmp_path):
    program = shutil.copy(shutil.which("sh"), tmp_path / LONGEST_NAME)
    script = "(printf worker >/proc/self/comm; exit 3); exit 4"
    assert pod.main.spawn(program, "-c", script).wait(120) == 4
    pod.finish()

    assert names_of(pod, "runprobe.process.start") == [(LONGEST_NAME, None)]
    assert names_of(pod, "runprobe.process.exit") == [
        (LONGEST_NAME, "worker"),
        (LONGEST_NAME, None),
    ]


@pytest.mark.host_only
def test_a_cut_name_is_not_given_for_a_process_older_than_the_agent(tmp_path):
    started = []

    def start(node):
        for name in ("short", LONGEST_NAME):
            pod, program = node.pod(), shutil.copy(shutil.which("sh"), tmp_path / name)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = pod.main.spawn(program, "-c", "echo; read _", **pipes)
            process.stdout.readline()
            started.append((pod, process))

    with run_node(tmp_path, before_agent=start):
        for pod, process in started:
            process.communicate(timeout=60)
            pod.finish()
        names = [names_of(pod, "runprobe.process.exit") for pod, _ in started]
    assert names == [[("short", None)], [(None, LONGEST_NAME[:15])]]


def test_a_storm_has_exact_totals_and_cannot_hide_a_crash(node, pod):
    count = 40 if GUEST else 1000

    def left_out():
        return node.agent.metric("runprobe_agent_events_limited_total", runprobe_signal="process")

    before = left_out()
    pid, status = run(pod, "storm", count)
    report = pod.finish()

    assert status == -signal.SIGSEGV
    totals = counts(starts=count + 1, forks=count, failures=count + 1)
    assert report["totals"]["process"] == totals
    events = pod.events("runprobe.process.")
    assert len(events) <= 10 * (report["run"]["duration_s"] + 1)
    assert 0 < left_out() - before <= 2 * (count + 1) - len(events)
    assert [e["process.pid"] for e in events if "runprobe.process.signal" in e] == [pid]
    assert not [source for source, _ in node.agent.losses() if source == "process"]


@pytest.mark.guest_only
def test_an_oom_kill_is_not_an_ordinary_failure(pod):
    pod.main.enable("memory")
    (pod.main.path / "memory.max").write_text("32M")
    pid, status = run(pod, "hog")

    assert status == -signal.SIGKILL
    assert "oom_kill 0" not in (pod.main.path / "memory.events").read_text().splitlines()
    assert pod.finish()["totals"]["process"] == counts(starts=1, failures=0, oom_kills=1)
    (event,) = pod.events("runprobe.process.oom_kill")
    assert (event["process.executable.name"], event["process.pid"]) == ("lifecycle", pid)
