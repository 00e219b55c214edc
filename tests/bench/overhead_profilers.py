"""How much a PyTorch job slows under runprobe, and under the profilers that it could replace."""

import concurrent.futures
import math
import re
import resource
import subprocess
from collections import defaultdict

from bench.figures import Figure
from bench.meters import bpf_statistics
from bench.overhead_agent import training_job
from bench.overhead_probes import interleaved, slowdowns
from bench.overhead_rig import exporting_node
from support import cgroups
from support.paths import BUILD
from support.waiting import wait_for

STEPS, TICKS_PER_SECOND = 250, 60  # the job ends before runprobe's rate first falls


def _unwatched(train, **job):
    with cgroups.subtree() as cgroup:
        return train(cgroup, STEPS, **job)[0], {}


def _runprobe(train):
    with exporting_node() as node, bpf_statistics():
        before_s, pod = node.meter.cpu_s(), node.pod()
        wall_s, _ = train(pod.main, STEPS)
        wall = pod.finish()["wall"]
        own_s = node.meter.cpu_s() - before_s + node.meter.bpf_total("run_time_ns") / 1e9
    return wall_s, {"own CPU": own_s / wall_s, "error": wall["error_s"] / wall["observed_s"]}


def _childrens_cpu_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _py_spy(train):
    """It follows the loop's process alone, idle time included."""
    command = [BUILD / "venv/bin/py-spy", "record", "--idle", "--format=raw", "--output=/dev/null"]
    with cgroups.subtree() as cgroup, concurrent.futures.ThreadPoolExecutor() as background:
        before_s, training = _childrens_cpu_s(), background.submit(train, cgroup, STEPS)
        command += [f"--rate={TICKS_PER_SECOND}", f"--pid={min(wait_for(cgroup.pids, 'the job'))}"]
        said = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        own_s, wall_s = _childrens_cpu_s() - before_s, training.result()[0]
    if not re.search(r"Samples: [1-9]", said.stdout):
        raise RuntimeError(f"py-spy took no samples: {said.stdout}{said.stderr}")
    error = 1 / math.sqrt(TICKS_PER_SECOND * wall_s)  # two standard errors of half the time
    return wall_s, {"own CPU": own_s / wall_s, "error": error}


def profilers(options):
    tools = {
        "no probe": _unwatched,
        "runprobe": _runprobe,
        "py-spy": _py_spy,
        "torch.profiler": lambda train: _unwatched(train, profiled=True),
    }
    rates, percents = defaultdict(list), defaultdict(list)
    with training_job() as train:
        for name, tool in interleaved(options.rounds, tools):
            wall_s, shares = tool(train)
            rates[name].append(1 / wall_s)
            for what, share in shares.items():
                percents[f"{name}: {what}"].append(100 * share)
    yield from slowdowns("A PyTorch job", rates)
    for what, each in percents.items():
        yield Figure(what, each, "% of the job's time")
