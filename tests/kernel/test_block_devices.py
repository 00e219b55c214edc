"""Slow disks, device mapper and cgroup v2's writeback."""

import subprocess

import pytest

from support.block_io import DISK_IO, bystander, counts_of, disk_io, growth_of, row_of
from support.cgroups import subtree
from support.commands import KERNEL_BTF, Exec, attached_programs, with_mounts
from support.disks import MIB, loop_disk, mapped_disk, mounted, null_disk
from support.waiting import wait_for

pytestmark = pytest.mark.guest_only
PAGE = 4096
DELAY_S = 0.03


def test_latency_is_the_injected_delay(node, tolerance):
    with null_disk(DELAY_S) as disk, bystander(node, disk), growth_of(disk) as truth:
        pod = node.pod()
        seen = disk_io(pod.main, disk.path, "read", 30)
    row = row_of(pod.finish(), disk)

    assert 30 * DELAY_S <= row["time_s"] <= seen["latency_s"]
    assert row["time_s"] == pytest.approx(truth["read_ms"] / 1000, rel=tolerance)
    assert row["queue_s"] < tolerance * row["time_s"]
    bucket = "runprobe_block_duration_seconds_bucket"
    assert pod.metric(bucket, le="0.015625") == 0
    assert pod.metric(bucket, le="+Inf") == 30
    events = pod.events("runprobe.block.slow")
    assert 0 < len(events) < 30
    for event in events:
        assert (event["system.device"], event["runprobe.device.type"]) == (disk.name, "other")
        assert event["runprobe.duration_s"] - event["runprobe.block.queue_s"] >= DELAY_S


def test_queue_time_is_apart_from_device_time(node, tolerance):
    """The disk takes one request at a time, so in a batch of 8 the average one waits for 3.5."""
    with null_disk(DELAY_S, hw_queue_depth=1) as disk, bystander(node, disk):
        disk.set_queue(scheduler="mq-deadline", nr_requests=64, iostats=0)
        pod = node.pod()
        seen = disk_io(pod.main, disk.path, "read", 32, PAGE, 8)
        block = pod.finish()["totals"]["block"]
    print(block, seen)

    assert block["time_s"] == pytest.approx(seen["latency_s"], rel=tolerance)
    assert block["queue_s"] + block["device_s"] == pytest.approx(block["time_s"])
    assert block["device_s"] >= 32 * DELAY_S
    assert block["queue_s"] == pytest.approx(3.5 * block["device_s"], rel=tolerance)


def test_a_queue_with_no_statistics_brings_in_the_issue_hook(tmp_path, tolerance):
    """Debian's queues always keep statistics, so their field is hidden from the probe instead."""
    btf = tmp_path / "vmlinux"
    btf.write_bytes(KERNEL_BTF.read_bytes().replace(b"io_start_time_ns\0", b"io_start_time_xx\0"))
    script = 'echo; read _; "$0" "$1" read 1 >/dev/null; read _; "$0" "$1" read 32 4096 8'
    with null_disk(DELAY_S, hw_queue_depth=1) as disk, subtree() as caller:
        disk.set_queue(scheduler="mq-deadline", nr_requests=64)
        runner = Exec(caller, tmp_path / "store", with_mounts(f"mount --bind {btf} {KERNEL_BTF}"))
        with runner.start("sh", "-c", script, DISK_IO, disk.path) as process:
            process.stdout.readline()
            (recorder,) = runner.recorders()
            attached = attached_programs(recorder)
            print(file=process.stdin, flush=True)
            wait_for(lambda: attached_programs(recorder) > attached, "the issue hook")
            process.communicate("\n", timeout=60)
    block = runner.report()["totals"]["block"]
    print(block)

    assert block["time_s"] - block["queue_s"] - block["device_s"] >= DELAY_S  # the first read
    assert block["device_s"] >= 32 * DELAY_S
    assert block["queue_s"] == pytest.approx(3.5 * block["device_s"], rel=tolerance)


def test_a_slow_flush_shows_as_flush_time(node):
    with null_disk(DELAY_S, memory_backed=1, cache_size=8) as disk, bystander(node, disk):
        pod = node.pod()
        seen = disk_io(pod.main, disk.path, "flush", 20)
        row = row_of(pod.finish(), disk)

    assert (row["flushes"], row["writes"]) == (20, 0)
    assert 20 * DELAY_S <= row["time_s"] <= seen["latency_s"]
    assert {e["runprobe.block.operation"] for e in pod.events("runprobe.block.")} == {"flush"}


def test_requeued_requests_count_once(node):
    """At its bandwidth limit, null_blk hands requests back."""
    with null_disk(mbps=2) as disk, bystander(node, disk), growth_of(disk) as truth:
        pod = node.pod()
        seen = disk_io(pod.main, disk.path, "read", 256, PAGE, 64)

    assert seen["latency_s"] > 256 * 0.02
    assert counts_of(row_of(pod.finish(), disk)) == counts_of(truth)


@pytest.mark.parametrize("delay_s", [0, 0.02], ids=["linear", "delay"])
def test_device_mapper_keeps_the_owner(node, delay_s):
    """dm-linear resubmits as the caller, and dm-delay from a kernel thread."""
    with null_disk() as disk, mapped_disk(disk, delay_s) as mapped, bystander(node, disk):
        pod = node.pod()
        pod.main.enable("io")
        with growth_of(disk) as truth:
            disk_io(pod.main, mapped.path, "read", 40, PAGE, 10)
            disk_io(pod.main, mapped.path, "write", 20, PAGE, 10)
        report = pod.finish()

    assert (truth["reads"], truth["writes"]) == (40, 20)
    assert counts_of(report["totals"]["block"]) == counts_of(truth)
    assert [row["name"] for row in report["disks"]] == [disk.name]


def written_by(cgroup, disk):
    lines = (cgroup.path / "io.stat").read_text().splitlines()
    (fields,) = (line.split()[1:] for line in lines if line.startswith(f"{disk.number} "))
    return int(dict(field.split("=") for field in fields)["wbytes"])


def test_writeback_is_charged_to_the_writer(node, tmp_path):
    with loop_disk() as disk, mounted(disk, tmp_path / "fs") as fs, bystander(node, disk):
        writers = {size: node.pod() for size in (4, 12)}
        for size, pod in writers.items():
            pod.main.enable("io")
            pod.main.enable("memory")
            disk_io(pod.main, fs / f"{size}.bin", "dirty", size, MIB)
        subprocess.run(["sync", "--file-system", fs], check=True)

        for size, pod in writers.items():
            truth = written_by(pod.main, disk)
            print("io.stat", truth)
            assert truth >= size * MIB
            assert row_of(pod.finish(), disk)["write_bytes"] == pytest.approx(truth, rel=0.02)
