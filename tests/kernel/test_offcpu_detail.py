"""Who held the CPU, which threads waited, waits still going on, stacks, and limits."""

import json
import os

import pytest

from support.agent import events_of, runprobe, stored_spans
from support.guest import GUEST
from support.node import run_node
from support.paths import WORKLOADS
from support.waiting import wait_for
from support.waits import run_waiter, slow_fs, start_waiter, truth_of

pytestmark = pytest.mark.alone


def compete(victim, rival_cgroup):
    """Both spin on one CPU. Returns the victim's report."""
    rival = start_waiter(rival_cgroup, "spin", seconds=60, cpu=0, name="rival")
    try:
        wait_for(lambda: len(os.listdir(f"/proc/{rival.pid}/task")) > 1, "the rival to spin")
        run_waiter(victim.main, "spin", seconds=1.5, cpu=0)
    finally:
        rival.kill()
        rival.communicate()
    return victim.finish()


def wait_behind(report, name):
    return sum(row["wait_s"] for row in report["neighbors"] if row["name"] == name)


def test_a_neighbour_in_the_same_namespace_is_named(node):
    victim = node.pod()
    rival = node.pod(namespace=victim.namespace, name="rival-pod")
    report = compete(victim, rival.main)
    behind = wait_behind(report, f"{victim.namespace}/rival-pod")
    assert behind > 0.2 * report["totals"]["offcpu"]["runqueue_s"] > 0.1
    assert (
        report["totals"]["runqueue"]["workloads_s"]
        >= behind
        > 5 * report["totals"]["runqueue"]["own_s"]
    )


def test_a_neighbour_in_another_namespace_is_not_named(node):
    victim, rival = node.pod(), node.pod(name="rival-pod")
    report = compete(victim, rival.main)
    assert wait_behind(report, "(a pod in another namespace)") > 0.1
    assert "rival" not in json.dumps(victim.spans()) and rival.namespace not in json.dumps(
        victim.spans()
    )


def test_another_pod_of_the_run_is_its_own(node):
    victim = node.pod()
    sibling = node.pod(victim.run_id, victim.namespace, name="sibling")
    report = compete(victim, sibling.main)
    assert sum(s["attributes"]["runprobe.runqueue.own_s"] for s in victim.spans()) > 0.1
    assert "sibling" not in json.dumps(report["neighbors"])


def test_a_service_outside_pods_is_the_system(node):
    report = compete(node.pod(), node.root.child("system.slice/backup.service"))
    assert {"name": "waiter", "kind": "system"}.items() <= next(
        r for r in report["neighbors"] if r["name"] == "waiter"
    ).items()
    assert report["totals"]["runqueue"]["system_s"] > 0.1


@pytest.mark.host_only
def test_foreign_neighbours_are_named_on_request_and_events_name_the_holder(tmp_path):
    env = {"RUNPROBE_EVENTS_SLOW_OFFCPU": "1ms"}
    with run_node(tmp_path, "--name-foreign-neighbors", env=env) as node:
        victim, rival = node.pod(), node.pod(name="rival-pod")
        assert wait_behind(compete(victim, rival.main), f"{rival.namespace}/rival-pod") > 0.1
        events = victim.events("runprobe.offcpu.runqueue")
        assert any(event.get("runprobe.holder.kind") == "workload" for event in events)


def test_threads_stand_apart_by_name_and_stalls_are_bounded_in_wall_time(node, tmp_path, tolerance):
    pod = node.pod()
    with slow_fs(tmp_path, 20_000) as mount:
        loaders = start_waiter(pod.main, "read", mount / "direct", threads=4, name="loader\x1b[31m")
        loop = run_waiter(pod.main, "burst", 10_000, name="training")
        loaders = truth_of(loaders)
    report = pod.finish()
    rows = {row["name"]: row for row in report["threads"]}
    assert rows["loader?[31m"]["remote_fs_s"] == pytest.approx(loaders["blocked"], rel=tolerance)
    assert rows["training"]["cpu_s"] == pytest.approx(loop["cpu"], rel=tolerance)
    assert rows["training"].get("remote_fs_s", 0) < 0.1

    stall = report["replicas"][0]["stalls"]["remote_fs"]
    assert (1 - tolerance) * loaders["blocked"] / 4 <= stall["min_s"] <= stall["max_s"]
    assert stall["max_s"] <= report["run"]["duration_s"] < loaders["blocked"]


@pytest.mark.parametrize("name", ["stuck-direct", "stuck-cached"])
@pytest.mark.each_kernel
def test_a_stuck_thread_counts_in_each_window_and_gives_an_event_meanwhile(
    node, tmp_path, tolerance, name
):
    pod, idle = node.pod(), node.pod()
    sleeper = idle.main.spawn("cat", stdin=-1)  # a read, like the stuck one, but by choice
    with slow_fs(tmp_path, 1000) as mount:
        waiter = start_waiter(pod.main, "read", mount / name, seconds=0, name="loader")
        stuck = wait_for(lambda: pod.events("runprobe.offcpu.stuck"), "the stuck event")[0]
        windows = pod.spans()[1:]
        (mount / "release").stat()
        truth = truth_of(waiter)

    assert stuck["runprobe.duration_s"] >= 3 and stuck["runprobe.offcpu.still_waiting"]
    assert (stuck["runprobe.offcpu.reason"], stuck["system.filesystem.type"]) == (
        "remote_fs",
        "fuse",
    )
    assert stuck["thread.name"] == "loader" and "vfs_read" in stuck["runprobe.stack.kernel"]
    for window in windows[-2:]:
        length = (int(window["endTimeUnixNano"]) - int(window["startTimeUnixNano"])) / 1e9
        assert window["attributes"]["runprobe.offcpu.remote_fs_s"] == pytest.approx(
            length, rel=tolerance, abs=0.15
        )
    waits = pod.finish()["totals"]["offcpu"]
    assert waits["remote_fs_s"] == pytest.approx(truth["blocked"], rel=0.05)
    assert waits["disk_s"] < 0.05

    sleeper.communicate()
    assert idle.finish()["totals"]["offcpu"]["sleep_s"] > 3
    assert idle.events("runprobe.offcpu.stuck") == []


def test_a_five_second_wait_is_in_its_bucket_and_nothing_is_in_the_top_one(node):
    pod = node.pod()
    run_waiter(pod.main, "vfork", 5_000_000, seconds=0)

    def up_to(bound, **labels):
        return pod.metric("runprobe_offcpu_duration_seconds_bucket", le=bound, **labels)

    assert (
        up_to("8", runprobe_offcpu_reason="blocked") - up_to("4", runprobe_offcpu_reason="blocked")
        == 1
    )
    assert up_to("+Inf") == up_to("8")


def test_no_switch_is_lost_between_readings(node):
    pod = node.pod()
    waiter = start_waiter(pod.main, "ping-pong", threads=2, cpu=0)
    while waiter.poll() is None:
        node.agent.get("/metrics")
    truth = truth_of(waiter)
    waits = pod.metric("runprobe_offcpu_duration_seconds_count", runprobe_offcpu_reason="runqueue")
    assert truth["switches"] > 1000
    # A 7.3 host runs no program at all, not even an empty one, at a few switches a second.
    unseen = 0 if GUEST else truth["switches"] // 2000
    assert -unseen <= waits - truth["switches"] <= 40  # the main thread's, and the exits


def test_a_thread_that_moves_is_charged_to_each_cgroup_in_turn(node):
    first, second = node.pod(), node.pod()
    waiter = start_waiter(first.main, "spin", seconds=60)
    wait_for(lambda: first.metric("runprobe_cpu_time_seconds_total") > 0.3, "CPU time")
    for file in second.main.procs_files:
        file.write_text(str(waiter.pid))
    wait_for(lambda: second.metric("runprobe_cpu_time_seconds_total") > 0.3, "CPU time")
    settled = first.metric("runprobe_cpu_time_seconds_total")
    wait_for(lambda: second.metric("runprobe_cpu_time_seconds_total") > 0.6, "CPU time")
    assert first.metric("runprobe_cpu_time_seconds_total") == settled
    waiter.kill()
    waiter.communicate()


@pytest.mark.host_only
def test_a_full_thread_table_is_counted_and_recovers(tmp_path, tolerance):
    with run_node(tmp_path, env={"RUNPROBE_LIMITS_THREADS": 16}) as node:
        crowd, later = node.pod(), node.pod()
        truth = run_waiter(crowd.main, "churn", 1000, threads=32, seconds=1)
        report = crowd.finish()
        assert node.agent.losses()["offcpu", "tracking_full"] > 0
        assert any(gap["what"] == "offcpu" for gap in report["not_measured"])
        assert sum(report["totals"]["offcpu"].values()) < 1.5 * truth["wall"]

        lost = node.agent.losses()["offcpu", "tracking_full"]
        truth = run_waiter(later.main, "spin", threads=4, seconds=1, cpu=0)
        assert later.finish()["totals"]["offcpu"]["runqueue_s"] == pytest.approx(
            truth["queued"], rel=tolerance
        )
        assert node.agent.losses()["offcpu", "tracking_full"] == lost


@pytest.mark.parametrize("flags", [[], ["--user-stacks"]])
def test_user_stacks_are_opt_in_and_named_from_the_programs_own_file(tmp_path, flags):
    with slow_fs(tmp_path, 50_000) as mount:
        waiter = [WORKLOADS / "waiter", "fault", 1, 2, mount / "cached"]
        done = runprobe("exec", "--store", tmp_path, "--window", "500ms", *flags, "--", *waiter)
    assert done.returncode == 0, done.stderr
    events = [
        e for e in events_of(stored_spans(tmp_path)) if e.get("system.filesystem.type") == "fuse"
    ]
    stacks = {event.get("runprobe.stack.user", "").split(" < ")[0] for event in events}
    assert "fault_one_page" in stacks if flags else stacks == {""}
