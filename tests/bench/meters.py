"""What a process and its BPF objects use, as the kernel accounts for it."""

import contextlib
import ctypes
import json
import os
import subprocess
import time
from pathlib import Path

MB = 1e6
LIBBPF = ctypes.CDLL("libbpf.so.1")
STATS_RUN_TIME = 0


@contextlib.contextmanager
def bpf_statistics():
    """The kernel times every BPF program while this descriptor is open."""
    descriptor = LIBBPF.bpf_enable_stats(STATS_RUN_TIME)
    if descriptor < 0:
        raise OSError(-descriptor, "cannot switch on BPF statistics")
    try:
        yield
    finally:
        os.close(descriptor)


def _fields(file):
    pairs = (line.partition(":") for line in file.read_text().splitlines())
    return {key: value.strip() for key, _, value in pairs}


class Meter:
    def __init__(self, pid):
        self._proc, self._names = Path(f"/proc/{pid}"), {}

    def _descriptors(self, having):
        found = []
        for file in (self._proc / "fdinfo").iterdir():
            with contextlib.suppress(FileNotFoundError):
                found.append(_fields(file))
        return [fields for fields in found if having in fields]

    def _name(self, program):
        if program not in self._names:
            shown = subprocess.check_output(
                ["/usr/sbin/bpftool", "-j", "prog", "show", "id", program]
            )
            self._names[program] = json.loads(shown)["name"]
        return self._names[program]

    def programs(self):
        """By name: `run_time_ns`, `run_cnt` and `verified_insns`, as text."""
        return {self._name(each["prog_id"]): each for each in self._descriptors("prog_type")}

    def bpf_total(self, field, prefixes=""):
        programs = self.programs().items()
        return sum(int(each[field]) for name, each in programs if name.startswith(prefixes))

    def map_bytes(self):
        maps = {each["map_id"]: int(each["memlock"]) for each in self._descriptors("map_type")}
        return sum(maps.values())

    def cpu_s(self):
        """Of all its threads, those that have ended too."""
        process_clock = (~int(self._proc.name) << 3) | 2
        return time.clock_gettime(process_clock)

    def resident_bytes(self, field="VmRSS"):
        return int(_fields(self._proc / "status")[field].split()[0]) * 1024

    def descriptor_count(self):
        return len(os.listdir(self._proc / "fd"))
