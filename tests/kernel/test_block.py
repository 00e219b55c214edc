"""Block requests on loop devices, against fio's count and the device's own."""

import json
import os
import subprocess

import pytest

from support.block_io import DISK_IO, bystander, counts_of, disk_io, growth_of, row_of
from support.cgroups import HYBRID, Cgroup
from support.disks import MIB, loop_disk, mounted

PAGE = 4096


@pytest.fixture
def disk():
    with loop_disk() as made:
        yield made


@pytest.fixture
def pod(node, disk):
    with bystander(node, disk):
        yield node.pod()


def run_fio(cgroup, disk):
    command = ["fio", "--output-format=json", f"--filename={disk.path}", "--direct=1", "--thread"]
    command += ["--rw=randrw", "--bsrange=4k-32k", "--number_ios=500"]
    command += ["--name=sync", "--ioengine=psync", "--name=async", "--stonewall"]
    command += ["--ioengine=libaio", "--iodepth=16"]
    jobs = json.loads(cgroup.run(*command))["jobs"]
    assert all(job[way]["total_ios"] > 100 for job in jobs for way in ("read", "write"))
    truth = {}
    for way in ("read", "write"):
        truth[f"{way}s"] = sum(job[way]["total_ios"] for job in jobs)
        truth[f"{way}_bytes"] = sum(job[way]["io_bytes"] for job in jobs)
    print("fio", truth)
    return truth


@pytest.mark.host_only
def test_counts_and_bytes_are_fios(pod, disk):
    disk.set_queue(nomerges=2)
    truth = run_fio(pod.main, disk)
    report = pod.finish()

    row = row_of(report, disk)
    assert counts_of(row) == pytest.approx(truth, rel=0.02)
    assert row["type"] == "loop"
    for name in truth:
        assert report["totals"]["block"][name] == sum(d.get(name, 0) for d in report["disks"])
    for way in ("read", "write"):
        labels = {"disk_io_direction": way, "runprobe_device_type": "loop"}
        assert pod.metric("runprobe_block_duration_seconds_count", **labels) == row[f"{way}s"]
        assert pod.metric("runprobe_block_io_bytes_total", **labels) == row[f"{way}_bytes"]
    assert f'"{disk.name}"' not in pod.node.agent.get("/metrics")


@pytest.mark.parametrize(
    "scheduler", [pytest.param("none", marks=pytest.mark.host_only), "mq-deadline"]
)
@pytest.mark.each_kernel
def test_merged_and_split_requests_count_once(pod, disk, scheduler):
    disk.set_queue(scheduler=scheduler, max_sectors_kb=64)
    with growth_of(disk) as truth:
        disk_io(pod.main, disk.path, "read", 512, PAGE, 32, PAGE)
        disk_io(pod.main, disk.path, "read", 512, PAGE, 32, -PAGE)
        disk_io(pod.main, disk.path, "write", 8, MIB)

    assert truth["read_merges"] > 512
    assert truth["writes"] == 8 * 16
    assert counts_of(row_of(pod.finish(), disk)) == counts_of(truth)


def test_flushes_are_not_writes(pod, disk):
    with growth_of(disk) as truth:
        disk_io(pod.main, disk.path, "flush", 25)
        # A loop device has no FUA, so each of these is a write and then a flush.
        flags = ["count=10", "bs=4k", "oflag=direct,dsync", "status=none"]
        pod.main.run("dd", "if=/dev/zero", f"of={disk.path}", *flags)

    row = row_of(pod.finish(), disk)
    assert (row["writes"], row["write_bytes"]) == (10, 10 * PAGE)
    assert row["flushes"] == truth["flushes"] >= 35
    flushes = pod.metric("runprobe_block_flush_duration_seconds_count", runprobe_device_type="loop")
    assert flushes == row["flushes"]


@pytest.mark.each_kernel
def test_a_throttled_read_keeps_its_owner(node, pod, disk):
    """A kernel worker submits what the limit held back."""
    other = node.pod()
    disk.limit_reads(pod.main, 100)
    disk.limit_reads(other.main, 100)
    beside = other.main.spawn(DISK_IO, disk.path, "read", 40, PAGE, 20, stdout=subprocess.DEVNULL)
    took = disk_io(pod.main, disk.path, "read", 60, PAGE, 60)
    assert beside.wait(60) == 0

    assert took["latency_s"] > 60 * 0.1
    assert row_of(pod.finish(), disk)["reads"] == 60
    assert row_of(other.finish(), disk)["reads"] == 40


@pytest.mark.each_kernel
def test_the_owner_is_known_with_the_io_controller_off(node, pod, disk):
    """Both pods have the same io cgroup here: the top of v1's blkio, or their v2 parent."""
    other = node.pod()
    if not HYBRID:
        for parent in (pod.cgroup, other.cgroup, Cgroup(pod.cgroup.relative.parent)):
            for control in sorted(parent.path.rglob("cgroup.subtree_control"), reverse=True):
                control.write_text("-io")
        assert not (pod.cgroup.path / "io.stat").exists()
    for each, count in ((pod, 30), (other, 70)):
        join_v2_only = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', each.main.path / "cgroup.procs"]
        subprocess.run([*join_v2_only, DISK_IO, disk.path, "read", str(count)], check=True)

    assert row_of(pod.finish(), disk)["reads"] == 30
    assert row_of(other.finish(), disk)["reads"] == 70


def test_a_read_through_a_loop_device_counts_once(pod, disk, tmp_path):
    with mounted(disk, tmp_path / "fs") as fs, loop_disk(fs, 4 * MIB, direct=True) as upper:
        upper.backing.write_bytes(b"x" * 4 * MIB)
        subprocess.run(["sync", upper.backing], check=True)
        if not HYBRID:
            pod.main.enable("io")
        with growth_of(disk) as below:
            disk_io(pod.main, upper.path, "read", 100)
        report = pod.finish()

        assert below["reads"] >= 100
        assert row_of(report, upper)["reads"] == 100
        assert row_of(report, disk) is None


def test_a_request_that_completes_in_parts_and_fails_counts_once(pod, disk, tmp_path):
    """The file ends inside the request: the loop driver completes a part, requeues, and fails."""
    with mounted(disk, tmp_path / "fs") as fs, loop_disk(fs, 4 * MIB, direct=True) as short:
        os.truncate(short.backing, 5 * PAGE)
        with growth_of(short) as truth:
            assert disk_io(pod.main, short.path, "read", 16, PAGE, 16, PAGE)["failures"] == 11
        report = pod.finish()

    assert counts_of(row_of(report, short)) == counts_of(truth)
    assert report["totals"]["block"]["errors"] == truth["reads"] == 1
    (event,) = pod.events("runprobe.block.error")
    assert (event["system.device"], event["runprobe.device.type"]) == (short.name, "loop")
    assert (event["disk.io.direction"], event["runprobe.block.bytes"]) == ("read", 16 * PAGE)
    assert event["ml.run.id"] == pod.run_id


@pytest.mark.host_only
def test_nothing_is_lost_while_metrics_are_scraped(node, pod, disk):
    count, scrapes = 128_000, []
    disk.set_queue(nomerges=2)
    reader = pod.main.spawn(DISK_IO, disk.path, "read", count, PAGE, 64)
    while reader.poll() is None:
        scrapes.append(pod.metric("runprobe_block_io_bytes_total", runprobe_device_type="loop"))

    assert reader.returncode == 0
    assert scrapes == sorted(scrapes)
    assert any(0 < seen < count * PAGE for seen in scrapes)
    reads = row_of(pod.finish(), disk)["reads"]
    missed = node.agent.losses().get(("block", "missed_runs"), 0)
    print(len(scrapes), "scrapes;", missed, "missed runs")
    # The kernel can skip the hook for one batch of completions, and does not always count that.
    # A reading that was lost would cost far more.
    assert 0 <= count - reads <= count / 1000
