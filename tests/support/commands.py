"""Runs runprobe's commands in the conditions that users meet."""

import contextlib
import re
import subprocess
import uuid
from pathlib import Path

from support.agent import clean_environment, report
from support.paths import RUNPROBE

KERNEL_BTF = Path("/sys/kernel/btf/vmlinux")
SIGNALS = ("dns", "tcp", "offcpu", "block", "process", "wall", "activity")


def with_mounts(script):
    """A prefix that runs `script`, and then the command, in a private mount namespace."""
    unshare = ["unshare", "--mount", "--propagation", "private"]
    return [*unshare, "sh", "-ec", f'{script}\nexec "$@"', "sh"]


def with_capabilities(*names):
    kept = "".join(f",+{name}" for name in names)
    return ["setpriv", "--inh-caps=-all", f"--bounding-set=-all,+dac_override{kept}"]


def attached_programs(pid):
    """The ids of the BPF programs that a process has links to."""
    ids = set()
    for file in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            ids.update(re.findall(r"^link_id:.*?^prog_id:\s*(\d+)", file.read_text(), re.M | re.S))
    return ids


def program_names(pid):
    listing = subprocess.run(["bpftool", "prog"], capture_output=True, text=True, check=True)
    names = dict(re.findall(r"^(\d+): \w+ +name (\w+)", listing.stdout, re.M))
    return {names[number] for number in attached_programs(pid)}


def still_loaded(program_ids):
    listing = subprocess.run(["bpftool", "prog"], capture_output=True, text=True, check=True)
    return program_ids & set(re.findall(r"^(\d+):", listing.stdout, re.M))


class Exec:
    """`runprobe exec`, called from inside the cgroup `caller`. Its process is runprobe itself."""

    def __init__(self, caller, store, prefix=(), env=None, program=RUNPROBE):
        self.caller, self.store, self.prefix, self.env = caller, store, prefix, env
        self.program, self.run_id = program, uuid.uuid4().hex

    def start(self, *command, flags=(), **options):
        named = [*(["--run-id", self.run_id] if self.run_id else []), *flags]
        named += ["--store", self.store] if self.store else []
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = pipes | {"text": True, "env": clean_environment(self.env)} | options
        return self.caller.spawn(
            *self.prefix, self.program, "exec", *named, "--", *command, **options
        )

    def run(self, *command, given=None, **options):
        process = self.start(*command, **options)
        out, err = process.communicate(given, timeout=120)
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def without_runprobe(self, *command, **options):
        env = clean_environment(self.env)
        return self.caller.run(*self.prefix, *command, env=env, input="", **options)

    def recorders(self):
        pids = self.caller.pids()
        return [p for p in pids if Path(f"/proc/{p}/comm").read_text() == "runprobe-record\n"]

    def report(self):
        return report(self.run_id, self.store)

    def cgroups_left(self):
        return [path.name for path in self.caller.path.iterdir() if path.is_dir()]
