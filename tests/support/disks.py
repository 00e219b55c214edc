"""Block devices of a test's own. null_blk and device mapper exist only in the guests."""

import contextlib
import os
import secrets
import subprocess
import tempfile
from pathlib import Path

from support.cgroups import HYBRID, MOUNTS

MIB = 1 << 20
SECTOR = 512
NULL_DISKS = Path("/sys/kernel/config/nullb")
STAT_FIELDS = (
    *("reads", "read_merges", "read_sectors", "read_ms"),
    *("writes", "write_merges", "write_sectors", "write_ms"),
    *("in_flight", "busy_ms", "weighted_ms"),
    *("discards", "discard_merges", "discard_sectors", "discard_ms", "flushes", "flush_ms"),
)


def _run(*command):
    done = subprocess.run([*map(str, command)], stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.strip()


class Disk:
    """`path` is its node, `name` the kernel's name for it, and `number` "major:minor"."""

    def __init__(self, path):
        self.path = Path(path)
        device = self.path.stat().st_rdev
        self.number = f"{os.major(device)}:{os.minor(device)}"
        self.sysfs = Path("/sys/dev/block", self.number).resolve()
        self.name = self.sysfs.name
        self._original_settings = {}

    def stat(self):
        """The kernel's own counters, by the names in STAT_FIELDS."""
        values = map(int, (self.sysfs / "stat").read_text().split())
        return dict(zip(STAT_FIELDS, values, strict=False))

    def set_queue(self, **settings):
        for name, value in settings.items():
            file = self.sysfs / "queue" / name
            chosen = file.read_text().split("[")[-1].split("]")[0]
            self._original_settings.setdefault(file, chosen)
            file.write_text(str(value))

    def restore_queue(self):
        for file, value in reversed(self._original_settings.items()):
            with contextlib.suppress(OSError):
                file.write_text(value)

    def limit_reads(self, cgroup, per_second):
        """Throttles a cgroup's reads of this disk, with v1's blkio or v2's io.max."""
        if HYBRID:
            file = MOUNTS / "blkio" / cgroup.relative / "blkio.throttle.read_iops_device"
            file.write_text(f"{self.number} {per_second}")
        else:
            cgroup.enable("io")
            (cgroup.path / "io.max").write_text(f"{self.number} riops={per_second}")


@contextlib.contextmanager
def loop_disk(directory=None, size=64 * MIB, direct=False):
    """Backed by a sparse file, its `backing`, in `directory` or else in memory."""
    if not Path("/dev/loop-control").exists():
        _run("modprobe", "loop")
    with contextlib.ExitStack() as cleanup:
        backing = cleanup.enter_context(tempfile.NamedTemporaryFile(dir=directory or "/dev/shm"))
        backing.truncate(size)
        flags = ["--direct-io=on"] if direct else []
        path = _run("losetup", "--find", "--show", *flags, backing.name)
        cleanup.callback(_run, "losetup", "--detach", path)
        disk = Disk(path)
        disk.backing = Path(backing.name)
        cleanup.callback(disk.restore_queue)  # a loop device outlives its file
        yield disk


@contextlib.contextmanager
def null_disk(delay_s=0, size=256 * MIB, **settings):
    """Each request takes `delay_s`. `settings` are null_blk's: hw_queue_depth, memory_backed..."""
    if not NULL_DISKS.exists():
        _run("modprobe", "null_blk", "nr_devices=0")
    if not NULL_DISKS.exists():
        _run("mount", "-t", "configfs", "configfs", NULL_DISKS.parent)
    if delay_s:
        settings = {"irqmode": 2, "completion_nsec": round(delay_s * 1e9)} | settings
    config = NULL_DISKS / f"null{secrets.token_hex(3)}"
    config.mkdir()
    try:
        for name, value in ({"size": size // MIB} | settings | {"power": 1}).items():
            (config / name).write_text(str(value))
        named = Path("/dev", config.name)
        index = (config / "index").read_text().strip()
        yield Disk(named if named.exists() else f"/dev/nullb{index}")
    finally:
        config.rmdir()


@contextlib.contextmanager
def mapped_disk(lower, delay_s=0):
    """All of `lower` through dm-linear, or through dm-delay if there is a delay."""
    _run("modprobe", "dm-delay")
    name = f"runprobe-test-{secrets.token_hex(4)}"
    sectors = (lower.sysfs / "size").read_text().strip()
    target = f"linear {lower.number} 0"
    if delay_s:
        target = f"delay {lower.number} 0 {round(delay_s * 1000)}"
    _run("dmsetup", "create", "--noudevsync", name, "--table", f"0 {sectors} {target}")
    try:
        _run("dmsetup", "mknodes", name)
        yield Disk(f"/dev/mapper/{name}")
    finally:
        _run("dmsetup", "remove", "--noudevsync", "--retry", name)


@contextlib.contextmanager
def mounted(disk, directory, *mkfs_flags):
    """A new ext4 on `disk`, with nothing left to initialise in the background."""
    eager = "lazy_itable_init=0,lazy_journal_init=0,nodiscard"
    _run("mkfs.ext4", "-q", "-F", "-b", 4096, "-N", 256, "-E", eager, *mkfs_flags, disk.path)
    Path(directory).mkdir(exist_ok=True)
    _run("mount", "-t", "ext4", disk.path, directory)
    try:
        yield Path(directory)
    finally:
        _run("umount", "--lazy", directory)
