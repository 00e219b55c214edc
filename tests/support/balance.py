"""The real `runprobe balance` as a child process, and the cgroup values that it sets."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

from support.agent import Agent, clean_environment
from support.cgroups import HYBRID, V1, V2
from support.paths import RUNPROBE

CPU_TREE = V1[0] if HYBRID else V2
WEIGHT, QUOTA = ("cpu.shares", "cpu.cfs_quota_us") if HYBRID else ("cpu.weight", "cpu.max")
CPU_FILES = ("cpu.idle", WEIGHT, QUOTA, *(["cpu.cfs_period_us"] if HYBRID else []))


def cpu_child(parent, name):
    """A new cgroup that has the cpu controller."""
    child = parent.child(name)
    if not HYBRID:
        child.enable("cpu")
    return child


def cpu_file(cgroup, name):
    return CPU_TREE / cgroup.relative / name


def cpu_value(cgroup, name):
    return cpu_file(cgroup, name).read_text().strip()


def cpu_values(root):
    """Every value that restraint could change, at and under `root`."""
    files = (file for name in CPU_FILES for file in (CPU_TREE / root.relative).rglob(name))
    return {str(file.relative_to(CPU_TREE)): file.read_text().strip() for file in files}


def quota_cores(cgroup):
    """Infinite if there is none."""
    words = cpu_value(cgroup, QUOTA).split()
    quota, period = (words[0], cpu_value(cgroup, "cpu.cfs_period_us")) if HYBRID else words
    return float("inf") if quota in ("max", "-1") else int(quota) / int(period)


def stat_of(file, key):
    return int(dict(line.split() for line in file.read_text().splitlines())[key])


def cpu_seconds(cgroup):
    return stat_of(cgroup.path / "cpu.stat", "usage_usec") / 1e6


class Balance(Agent):
    """It has only the capabilities that it needs. Use as a context manager."""

    def __init__(self, directory, root, *flags, store=None, env=None, net_admin=False):
        directory = Path(directory)
        self.store, self._log = store or directory / "store", directory / "balance.log"
        self.journal = directory / "state/balance.json"
        self.place = ["--cgroup-root", root.path, "--state-dir", self.journal.parent]
        # Without CAP_DAC_OVERRIDE, root may be unable to reach the checkout.
        program = directory / "runprobe-balance"
        if not program.exists():
            shutil.copy(RUNPROBE, program)
        kept = "+bpf,+perfmon" + ",+net_admin" * net_admin
        self._command = ["setpriv", "--inh-caps=-all", f"--bounding-set=-all,{kept}", program]
        self._command += ["balance", *self.place, "--store", self.store]
        self._command += ["--listen", "127.0.0.1:0", *flags]
        self._env = clean_environment(env)

    @property
    def guard(self):
        return int(subprocess.check_output(["pgrep", "--parent", str(self.process.pid)]))

    def kill_with_guard(self):
        os.kill(self.guard, signal.SIGKILL)
        self.stop(signal.SIGKILL)

    def actions(self, action=None):
        labels = {"runprobe_balance_action": action} if action else {}
        return self.metric("runprobe_balance_actions_total", **labels)
