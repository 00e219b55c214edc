"""The wall account follows a loop's waits through its workers. The truth is the job's stopwatch."""

import fcntl
import subprocess
import threading
import time

import pytest

from support import netns
from support.node import run_node
from support.scenes import assert_class, finding, functions, kinds, play, scene

CHANNELS = ["pipe", "unix_socket", "futex", "retried_futex", "waitpid", "file_lock"]
ON_EACH_KERNEL = [
    pytest.param(name, marks=pytest.mark.each_kernel) for name in ("loopback", "epoll", "feeder")
]


@pytest.mark.parametrize("channel", CHANNELS + ON_EACH_KERNEL)
def test_a_chain_ends_in_the_worker_that_slept_and_not_in_a_decoy(pod_node, channel, tolerance):
    bystander = pod_node.pod()
    with netns.Namespace() as namespace:
        truth, report = play(pod_node, namespace.wrap(scene(f"chains.{channel}")))

    assert_class(report, "timer", truth["lost"], 1.5 * tolerance)
    sleeping = finding(report, "sleeping")
    assert "take_turns" in functions(sleeping["stack"]) or channel.endswith(("futex", "feeder"))
    assert functions(sleeping["chain_end"]["stack"])[0] == "nap"
    assert bystander.metric("runprobe_wall_time_seconds_total") == 0


def test_a_slow_reader_outside_the_run_is_named_as_such(pod_node, tolerance):
    slow_reader = "while head -c 65536 | grep -qa ''; do sleep 0.06; done"
    with subprocess.Popen(["sh", "-c", slow_reader], stdin=subprocess.PIPE) as reader:
        truth, report = play(pod_node, scene("own_time.prints"), stderr=reader.stdin)

    assert_class(report, "outside", truth["lost"], tolerance)
    assert "slow to take its output" in finding(report, "outside_wait")["summary"]


def test_a_lock_held_outside_the_run_counts_while_the_wait_is_still_open(pod_node, tmp_path):
    with open(tmp_path / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        threading.Timer(4, fcntl.flock, (lock, fcntl.LOCK_UN)).start()
        truth, report = play(pod_node, scene("own_time.locks", lock.name))

    assert_class(report, "outside", truth["lost"], 0.05)
    assert "lslocks" in finding(report, "outside_wait")["advice"]


@pytest.mark.parametrize("name", ["hangs", "hangs_on_each_other"])
@pytest.mark.parametrize("seconds", [2, 5], ids=["until_it_is_killed", "past_the_threshold"])
def test_a_wait_that_nothing_works_on_is_a_deadlock(pod_node, name, seconds):
    pod = pod_node.pod()
    with pod.main.spawn(*scene(f"own_time.{name}"), stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        began = time.monotonic()
        time.sleep(seconds)
        waited = time.monotonic() - began
        report = pod.finish()

    assert kinds(report) == ["deadlock"]
    assert finding(report, "deadlock")["seconds"] == pytest.approx(waited, rel=0.1)
    assert name in functions(finding(report, "deadlock")["stack"])


def test_a_long_join_of_the_only_other_thread_leads_to_its_sleep(pod_node):
    pod = pod_node.pod()
    with pod.main.spawn(*scene("own_time.joins_a_sleeper"), stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        time.sleep(5)
        report = pod.finish()

    assert kinds(report) == ["sleeping"]
    assert finding(report, "sleeping")["seconds"] == pytest.approx(5, rel=0.1)
    assert functions(finding(report, "sleeping")["chain_end"]["stack"])[0] == "pause"


@pytest.mark.each_kernel
def test_a_wait_that_began_before_the_agent_counts(tmp_path):
    def start_job(node):
        node.job = node.pod()
        process = node.job.main.spawn(*scene("own_time.hangs"), stdout=subprocess.PIPE)
        process.stdout.readline()
        time.sleep(0.5)
        node.process = process

    with run_node(tmp_path, before_agent=start_job) as node, node.process:
        time.sleep(3)
        report = node.job.finish()

    assert report["wall"]["by"]["timer_s"] >= 0.9 * report["wall"]["observed_s"] >= 2.7
    assert report["totals"]["offcpu"]["sleep_s"] >= 3
    assert kinds(report) == ["deadlock"]


def test_a_pod_that_the_api_names_late_is_credited_with_all_of_its_time(pod_node, tolerance):
    pod = pod_node.pod(announce=False)
    pod.main.run(*scene("own_time.sleeps", 75))
    pod_node.api.put(pod.manifest)

    assert finding(pod.finish(), "sleeping")["seconds"] == pytest.approx(3, rel=tolerance)
