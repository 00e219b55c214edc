"""What the block tests share: the workload, a bystander, and a disk's row in a report."""

import contextlib
import json

from support.disks import SECTOR
from support.guest import GUEST
from support.paths import WORKLOADS

DISK_IO = WORKLOADS / "disk_io"
COUNTS = ("reads", "writes", "read_bytes", "write_bytes")


def disk_io(cgroup, path, *arguments):
    """Runs tests/workloads/disk_io.c, and returns its `latency_s` and `failures`."""
    return json.loads(cgroup.run(DISK_IO, path, *arguments))


def row_of(report, disk):
    """Totals would also hold what it took to load the workload from the checkout's disk."""
    row = next((row for row in report["disks"] if row["name"] == disk.name), None)
    print(disk.name, row)
    return row and dict.fromkeys((*COUNTS, "flushes", "queue_s"), 0) | row


def counts_of(row):
    return {name: row[name] for name in COUNTS}


@contextlib.contextmanager
def growth_of(disk):
    """Yields a dictionary that ends up as the growth of the disk's own counters."""
    growth, before = {}, disk.stat()
    yield growth
    growth |= {name: value - before[name] for name, value in disk.stat().items()}
    growth["read_bytes"] = growth["read_sectors"] * SECTOR
    growth["write_bytes"] = growth["write_sectors"] * SECTOR
    print(disk.name, "by its stat file", {name: value for name, value in growth.items() if value})


@contextlib.contextmanager
def bystander(node, *disks):
    """A pod that spins while requests complete. None may be charged to it, or be lost."""
    pod, lost_before = node.pod(), _block_losses(node)
    pod.main.set_cpu_quota(0.2, period_us=10_000)
    spinner = pod.main.spawn("sh", "-c", "while :; do :; done")
    try:
        yield
    finally:
        spinner.kill()
        spinner.wait()
    report = pod.finish()
    assert not {row["name"] for row in report["disks"]} & {disk.name for disk in disks}
    assert _block_losses(node) == lost_before


def _block_losses(node):
    """Less those that may be of any disk; the counts show whether they were of ours."""
    # In a guest nothing else does I/O.
    anyones = {"missed_runs"} if GUEST else {"missed_runs", "unmatched"}
    losses = node.agent.losses().items()
    return {cause: n for (source, cause), n in losses if source == "block" and cause not in anyones}
