"""Workloads that wait in a known way, and a slow file system to wait for."""

import contextlib
import json
import os
import subprocess

from support.paths import WORKLOADS
from support.waiting import wait_for


def start_waiter(cgroup, mode, argument=0, threads=1, seconds=2, cpu=None, name=None):
    """Without a cgroup it stays where the test is, outside the agent's root."""
    pinned = [] if cpu is None else ["taskset", "-c", cpu]
    procs = cgroup.procs_files if cgroup else []
    command = [*pinned, WORKLOADS / "waiter", mode, threads, seconds, argument, *procs]
    env = os.environ | ({"THREAD_NAME": name} if name else {})
    return subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, env=env)


def truth_of(waiter):
    """Seconds of wall, cpu, queued and blocked time, summed over its threads, from the kernel."""
    try:
        output, _ = waiter.communicate(timeout=120)
    finally:
        waiter.kill()
    assert waiter.returncode == 0
    return json.loads(output)


def run_waiter(*arguments, **options):
    return truth_of(start_waiter(*arguments, **options))


@contextlib.contextmanager
def slow_fs(directory, delay_us, cgroup=None):
    """See tests/workloads/slow_fs.c."""
    if not os.path.exists("/dev/fuse"):
        subprocess.run(["modprobe", "fuse"], check=True)
    mount = directory / "slow-fs"
    mount.mkdir()
    command = [*map(str, (WORKLOADS / "slow_fs", mount, delay_us))]
    with subprocess.Popen(cgroup.wrap(command) if cgroup else command) as server:
        try:
            wait_for(mount.is_mount, "the FUSE mount")
            yield mount
        finally:
            server.kill()
            subprocess.run(["umount", "--lazy", mount], check=False)
