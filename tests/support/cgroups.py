"""Cgroups of a test's own, on a pure v2 host or a hybrid one."""

import contextlib
import os
import secrets
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.waiting import wait_for

MOUNTS = Path("/sys/fs/cgroup")
HYBRID = (MOUNTS / "unified/cgroup.procs").exists()
V2 = MOUNTS / "unified" if HYBRID else MOUNTS
# Never memory: a process stays in the memory cgroup that it started in.
V1 = (MOUNTS / "cpu", MOUNTS / "blkio") if HYBRID else ()
JOIN_AND_EXEC = 'while [ "$1" != -- ]; do echo $$ >"$1" || exit 125; shift; done; shift; exec "$@"'


@dataclass(frozen=True)
class Cgroup:
    """On a hybrid host, it is also at the same relative path in v1's cpu and blkio."""

    relative: Path

    @property
    def path(self):
        return V2 / self.relative

    @property
    def directories(self):
        return [mount / self.relative for mount in (V2, *V1)]

    @property
    def procs_files(self):
        return [directory / "cgroup.procs" for directory in self.directories]

    def child(self, name):
        """Makes a descendant; `name` may have several levels."""
        child = Cgroup(self.relative / name)
        for directory in child.directories:
            directory.mkdir(parents=True, exist_ok=True)
        return child

    def enable(self, controller):
        """Gives this cgroup a v2 controller, through each of its ancestors."""
        for ancestor in reversed(self.relative.parents):
            control = V2 / ancestor / "cgroup.subtree_control"
            if controller not in control.read_text().split():
                control.write_text(f"+{controller}")

    def set_cpu_quota(self, cores, period_us=100_000):
        quota_us = round(cores * period_us)
        if HYBRID:
            (V1[0] / self.relative / "cpu.cfs_period_us").write_text(str(period_us))
            (V1[0] / self.relative / "cpu.cfs_quota_us").write_text(str(quota_us))
        else:
            self.enable("cpu")
            (self.path / "cpu.max").write_text(f"{quota_us} {period_us}")

    def set_cpu_weight(self, times_the_default):
        if HYBRID:
            (V1[0] / self.relative / "cpu.shares").write_text(str(round(1024 * times_the_default)))
        else:
            self.enable("cpu")
            (self.path / "cpu.weight").write_text(str(round(100 * times_the_default)))

    def wrap(self, command):
        """`command`, to be run inside this cgroup."""
        return ["sh", "-c", JOIN_AND_EXEC, "sh", *map(str, (*self.procs_files, "--", *command))]

    def run(self, *command, timeout=300, **options):
        """Runs a command inside, which must succeed, and returns its output."""
        options = {"stdout": subprocess.PIPE, "text": True, "check": True} | options
        return subprocess.run(self.wrap(command), timeout=timeout, **options).stdout

    def spawn(self, *command, **options):
        """Starts a command inside. It is killed, at the latest, when the cgroup is removed."""
        return subprocess.Popen(self.wrap(command), **options)

    def pids(self):
        """A threaded cgroup lists none: its processes are those of the domain above it."""
        files = self.path.rglob("cgroup.procs")
        files = [f for f in files if f.with_name("cgroup.type").read_text() != "threaded\n"]
        return [int(pid) for file in files for pid in file.read_text().split()]

    def kill_all(self):
        def emptied():
            for pid in self.pids():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return "populated 0" in (self.path / "cgroup.events").read_text()

        wait_for(emptied, f"{self.path} to empty")

    def remove(self):
        if self.path.exists():
            self.kill_all()
        for top in self.directories:
            for directory, _, _ in os.walk(top, topdown=False):
                wait_for(lambda path=directory: _removed(path), f"{directory} to be removed")


def _removed(directory):
    with contextlib.suppress(OSError):
        os.rmdir(directory)
    return not os.path.exists(directory)


@contextlib.contextmanager
def subtree():
    """A new cgroup under the top of the tree. Probes are scoped to it."""
    root = Cgroup(Path()).child(f"runprobe-test-{secrets.token_hex(4)}")
    try:
        yield root
    finally:
        root.remove()
