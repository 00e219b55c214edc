"""What the probes and the agent cost beside the loads that hurt, and beside a tenth of each."""

import subprocess
import sys
import time

from bench.figures import Figure
from bench.meters import bpf_statistics
from bench.overhead_rig import exporting_node
from support.paths import CHECKOUT

SCENES = (sys.executable, "-BS", CHECKOUT / "tests/scenes/loads.py")
SETTLING_S, MEASURED_S = 4, 8
LOADS = (
    ("waking_threads", 2000, "threads waking 10 times a second"),
    ("deep_stack", 200, "Python frames"),
    ("new_processes", 500, "new processes a second"),
    ("one_woken_by_all", 10_000, "wake-ups a second of one thread, from every CPU"),
)


def _spent_s(node):
    sampling = node.agent.metric("runprobe_agent_sampling_time_seconds_total")
    return node.meter.bpf_total("run_time_ns") / 1e9 + node.meter.cpu_s(), sampling, time.time()


def _beside(load, size):
    """All of the cost and sampling's, in percent of a core; the slowdown; and resident bytes."""
    with exporting_node() as node, bpf_statistics():
        command = (*SCENES, load, size, SETTLING_S + MEASURED_S + 1)
        with node.pod().main.spawn(*command, stdout=subprocess.DEVNULL) as process:
            time.sleep(SETTLING_S)
            before = _spent_s(node)
            time.sleep(MEASURED_S)
            whole, sampling, seconds = (b - a for a, b in zip(before, _spent_s(node), strict=True))
            slowdown = node.agent.metric("runprobe_agent_sampling_slowdown")
        if process.returncode:
            raise RuntimeError(f"{load} failed")
        return (
            100 * whole / seconds,
            100 * sampling / seconds,
            slowdown,
            node.meter.resident_bytes(),
        )


def loads(_):
    for load, size, unit in LOADS:
        tenth, _, _, tenths_memory = _beside(load, size // 10)
        whole, sampling, slowdown, memory = _beside(load, size)
        what = f"{size:,} {unit}"
        yield Figure(f"{what}: probes and agent", [whole], "% of a core")
        yield Figure(f"{what}: of that, sampling", [sampling], "% of a core")
        yield Figure(f"{what}: sampled less often by", [slowdown], "times")
        yield Figure(f"{what}: CPU over a tenth's", [whole / tenth], "times", at_most=10)
        yield Figure(f"{what}: memory over a tenth's", [memory / tenths_memory], "times", 10)
