"""Each reason, from a workload built to wait for it, against the kernel's own counters."""

import contextlib
import os
import re
import select
import stat
import subprocess
import time
from pathlib import Path

import pytest

from support import disks
from support.waiting import wait_for
from support.waits import run_waiter, slow_fs, start_waiter
from vm.nfs import nfs_mount

pytestmark = pytest.mark.alone
STALLS = ("runqueue", "throttled", "disk", "remote_fs", "memory", "blocked")
DELAY_US = 20_000


def stalls_of(pod):
    samples = pod.node.agent.samples()
    return {
        labels["runprobe_offcpu_reason"]: value
        for name, labels, value in samples
        if name == "runprobe_offcpu_time_seconds_total"
        and labels.get("k8s_namespace_name") == pod.namespace
    }


@pytest.fixture(autouse=True)
def idle_bystander(node):
    pod = node.pod()
    waiter = start_waiter(pod.main, "nap", 900_000_000, seconds=0)
    wait_for(lambda: stalls_of(pod).get("sleep", 0) > 0.3, "the bystander to fall asleep")
    before = stalls_of(pod)
    yield
    after = stalls_of(pod)
    waiter.kill()
    waiter.communicate()
    assert after.pop("sleep") > before.pop("sleep")
    assert after == before


@pytest.fixture
def check(tolerance):
    def check(pod, reason, true_seconds, others=STALLS[2:]):
        """The wait is under `reason`, and not under the others that could be taken for it."""
        report = pod.finish()
        waits = report["totals"]["offcpu"]
        print(f"{reason}: measured {waits[f'{reason}_s']:.3f} s, true {true_seconds:.3f} s")
        assert true_seconds > 0.3
        assert waits[f"{reason}_s"] == pytest.approx(true_seconds, rel=tolerance)
        assert waits[f"{reason}_s"] >= 0.9 * true_seconds
        assert sum(waits[f"{other}_s"] for other in others if other != reason) < 0.1 * true_seconds
        return report

    return check


def workers_of(report, mode):
    """Without the main thread, which the workload's own counters leave out."""
    return {"runqueue_s": 0} | next(row for row in report["threads"] if row["name"] == mode)


def kernel_stacks(pod, reason):
    return " ".join(e["runprobe.stack.kernel"] for e in pod.events(f"runprobe.offcpu.{reason}"))


@pytest.mark.parametrize(("mode", "argument"), [("spin", 0), ("burst", 500)])
@pytest.mark.each_kernel
def test_queue_wait_and_cpu_time_equal_schedstat_with_tasks_free_to_migrate(
    node, check, tolerance, mode, argument
):
    pod = node.pod()
    truth = run_waiter(pod.main, mode, argument, threads=5 * len(os.sched_getaffinity(0)) // 2)
    totals = check(pod, "runqueue", truth["queued"], others=STALLS)["totals"]
    assert totals["cpu"]["time_s"] == pytest.approx(truth["cpu"], rel=tolerance)
    assert totals["offcpu"]["throttled_s"] == 0
    assert sum(totals["runqueue"].values()) == pytest.approx(
        totals["offcpu"]["runqueue_s"], rel=0.02
    )
    waits = pod.metric("runprobe_offcpu_duration_seconds_count", runprobe_offcpu_reason="runqueue")
    assert waits == pytest.approx(truth["switches"], rel=0.02, abs=30)


def test_sleep_is_no_symptom(node, check):
    pod = node.pod()
    truth = run_waiter(pod.main, "nap", 5000, seconds=1)
    # The main thread sleeps as long, waiting for the other.
    check(pod, "sleep", truth["blocked"] + truth["wall"])
    assert pod.events("runprobe.offcpu.sleep") == []


def throttled_seconds(cgroup):
    """The time that the cgroup's queues were throttled, by its cpu controller."""
    for directory in cgroup.directories:
        with contextlib.suppress(FileNotFoundError):
            stat = dict(line.split() for line in (directory / "cpu.stat").read_text().splitlines())
            if (
                seconds := int(stat.get("throttled_usec", 0)) / 1e6
                + int(stat.get("throttled_time", 0)) / 1e9
            ):
                return seconds
    return 0


@pytest.mark.parametrize("level", ["container", "pod"])
@pytest.mark.each_kernel
def test_a_quota_on_the_cgroup_or_an_ancestor_is_throttled(node, check, tolerance, level):
    pod = node.pod()
    limited = pod.main if level == "container" else pod.cgroup
    limited.set_cpu_quota(0.1)
    # Long, as the truth leaves out the threads' start and end, which the quota stretches tenfold.
    truth = run_waiter(pod.main, "spin", cpu=0, seconds=4)
    throttled = throttled_seconds(limited)
    report = check(pod, "throttled", throttled)
    waits = workers_of(report, "spin")
    assert waits["throttled_s"] + waits["runqueue_s"] == pytest.approx(
        truth["queued"], rel=tolerance
    )
    assert report["replicas"][0]["limits"]["cpu_cores"] == pytest.approx(0.1)
    assert pod.events("runprobe.offcpu.throttled")


@pytest.mark.parametrize(("mode", "argument"), [("spin", 0), ("burst", 30_000)])
def test_a_quota_also_holds_threads_that_were_queued_or_asleep_when_it_ran_out(
    node, tolerance, mode, argument
):
    pod = node.pod()
    pod.main.set_cpu_quota(0.1)
    truth = run_waiter(pod.main, mode, argument, threads=6, seconds=3)
    waits = workers_of(pod.finish(), mode)
    print(f"throttled: measured {waits['throttled_s']:.3f} s of {truth['queued']:.3f} s queued")
    assert waits["throttled_s"] + waits["runqueue_s"] == pytest.approx(
        truth["queued"], rel=tolerance
    )
    assert waits["throttled_s"] > 0.85 * (waits["throttled_s"] + waits["runqueue_s"])


def test_a_quota_that_is_never_reached_throttles_nothing(node):
    pod = node.pod()
    pod.main.set_cpu_quota(8)
    run_waiter(pod.main, "spin", threads=3, seconds=1, cpu=0)
    waits = pod.finish()["totals"]["offcpu"]
    assert waits["throttled_s"] == 0 and waits["runqueue_s"] > 1


def test_a_kernel_wait_with_no_disk_is_blocked(node, check):
    pod = node.pod()
    truth = run_waiter(pod.main, "vfork", DELAY_US)
    check(pod, "blocked", truth["blocked"])
    assert "kernel_clone" in kernel_stacks(pod, "blocked")


@contextlib.contextmanager
def slow_disk(directory):
    """A real block device whose backing file is slow."""
    if not os.path.exists("/dev/loop-control"):
        subprocess.run(["modprobe", "loop"], check=True)
    with slow_fs(directory, DELAY_US) as mount:
        command = ["losetup", "--find", "--show", "--read-only", mount / "direct"]
        path = subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
        try:
            yield path
        finally:
            subprocess.run(["losetup", "--detach", path], check=True)


@pytest.mark.parametrize("mode", ["read-direct", "read", "fault"])
def test_a_slow_disk_is_disk(node, check, tmp_path, mode):
    pod = node.pod()
    with slow_disk(tmp_path) as device:
        truth = run_waiter(pod.main, mode, device, seconds=1)
    report = check(pod, "disk", truth["blocked"])
    assert "fuse" not in [row["name"] for row in report["filesystems"]]
    assert kernel_stacks(pod, "disk")


@pytest.mark.parametrize(
    ("mode", "name"), [("read", "direct"), ("read", "cached"), ("fault", "cached")]
)
def test_a_slow_fuse_mount_is_remote_fs_and_no_disk(node, check, tmp_path, mode, name):
    pod, server = node.pod(), node.pod()
    with slow_fs(tmp_path, DELAY_US, server.main) as mount:
        truth = run_waiter(pod.main, mode, mount / name, seconds=1)
    report = check(pod, "remote_fs", truth["blocked"])
    assert report["filesystems"][0]["name"] == "fuse"
    assert "fuse" in {e["system.filesystem.type"] for e in pod.events("runprobe.offcpu.remote_fs")}
    assert "fuse" not in [row["name"] for row in server.finish()["filesystems"]]


def test_brief_page_waits_on_fuse_are_not_blamed_on_a_disk(node, tmp_path):
    pod = node.pod()
    with slow_fs(tmp_path, 0) as mount:
        truth = run_waiter(pod.main, "read", mount / "cached", seconds=0.5)
    waits = pod.finish()["totals"]["offcpu"]
    assert waits["remote_fs_s"] > 0.5 * truth["blocked"]
    assert waits["disk_s"] < 0.02 * waits["remote_fs_s"]


@pytest.mark.guest_only
def test_an_io_limit_is_disk(node, check):
    pod = node.pod()
    with disks.null_disk() as disk:
        disk.limit_reads(pod.main, 20)
        truth = run_waiter(pod.main, "read-direct", disk.path)
    check(pod, "disk", truth["blocked"])


@pytest.mark.guest_only
def test_fsync_through_a_journal_is_disk(node, check, tmp_path):
    pod = node.pod()
    with (
        disks.null_disk(0.01, 64 * disks.MIB, memory_backed=1) as disk,
        disks.mounted(disk, tmp_path / "fs") as mount,
    ):
        truth = run_waiter(pod.main, "fsync", mount / "checkpoint")
    check(pod, "disk", truth["blocked"])


@pytest.mark.guest_only
def test_memory_high_is_memory(node, check):
    pod = node.pod()
    pod.main.enable("memory")
    (pod.main.path / "memory.high").write_text("8M")
    truth = run_waiter(pod.main, "allocate", seconds=3)
    report = check(pod, "memory", truth["blocked"])
    assert report["replicas"][0]["limits"]["memory_high_bytes"] == 8 << 20


@pytest.fixture(scope="module")
def slow_nfs(tmp_path_factory):
    """In a guest, loopback carries only this mount and the tests' own requests."""
    export = tmp_path_factory.mktemp("export")
    with (export / "shard").open("wb") as shard:
        shard.truncate(1 << 28)
    with nfs_mount(export) as mount:
        subprocess.run(["modprobe", "sch_netem"], check=True)
        subprocess.run(
            ["tc", "qdisc", "add", "dev", "lo", "root", "netem", "delay", "10ms"], check=True
        )
        try:
            yield mount
        finally:
            subprocess.run(["tc", "qdisc", "del", "dev", "lo", "root"], check=True)


@pytest.mark.guest_only
@pytest.mark.parametrize(
    ("mode", "name"), [("read-direct", "shard"), ("fault", "shard"), ("fsync", "out")]
)
def test_a_slow_nfs_mount_is_remote_fs_and_no_disk(node, check, slow_nfs, mode, name):
    pod = node.pod()
    truth = run_waiter(pod.main, mode, slow_nfs / name)
    report = check(pod, "remote_fs", truth["blocked"])
    assert report["filesystems"][0]["name"] == "nfs"


@pytest.mark.guest_only
def test_a_file_system_is_known_by_its_module(node, tmp_path, tolerance):
    """A mount waits for OrangeFS's daemon, which has opened its device and never answers."""
    subprocess.run(["modprobe", "orangefs"], check=True)
    major = re.search(r"(\d+) pvfs2-req", Path("/proc/devices").read_text())[1]
    os.mknod(device := tmp_path / "device", stat.S_IFCHR | 0o600, os.makedev(int(major), 0))
    pod, mount = node.pod(), ["mount", "-i", "-t", "pvfs2", "tcp://localhost/data", tmp_path]
    with open(os.open(device, os.O_RDWR | os.O_NONBLOCK), "rb") as requests:
        process = pod.main.spawn(*mount)
        assert select.select([requests], [], [], 120)[0]
        began = time.monotonic()
        time.sleep(2)
        process.kill()
        waited_s = time.monotonic() - began
        process.wait(120)
    waits = {row["name"]: row["wait_s"] for row in pod.finish()["filesystems"]}
    assert waits["orangefs"] == pytest.approx(waited_s, rel=tolerance)
