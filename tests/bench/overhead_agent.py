"""What the agent costs: beside a training job, on a full node, and as a node grows."""

import concurrent.futures
import contextlib
import json
import random
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from bench.cases_rig import JobServer
from bench.figures import Figure, ratios
from bench.job_spec import SHARD_COUNT, SHARD_SIZE, STEP_S, Job
from bench.meters import MB, bpf_statistics
from bench.overhead_probes import bpf_ns, ping_pong
from bench.overhead_rig import CPUS, bare_agent, exporting_node, workshop
from support import cgroups, disks, netns
from support.agent import runprobe

REPEATS = 3
JOB_STEPS = round(20 / STEP_S)
GROWN_S, WINDOW_S = 140, 60  # ticks are at their slowest from that age
SCALE_INTERVAL_S = 10


@dataclass(frozen=True)
class Population:
    pods: int = 250
    threads: int = 8  # in a pod
    wake_gap_s: float = 0.25
    work_gap_s: float = 1  # between a pod's disk reads, and its failed lookups


def _cpu_s(cgroup):
    return int((cgroup.path / "cpu.stat").read_text().split()[1]) / 1e6


@contextlib.contextmanager
def training_job():
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        mount = Path(enter(tempfile.TemporaryDirectory()), "disk")
        data = enter(disks.mounted(enter(disks.loop_disk()), mount)) / "shards"
        data.write_bytes(random.Random(0).randbytes(SHARD_COUNT * SHARD_SIZE))
        server, network = enter(JobServer(data)), enter(netns.Namespace())
        yield lambda cgroup, steps, **more: server.run(
            [Job(steps, data, CPUS, cgroup.procs_files, network.path, **more)]
        )


def _spent_s(meter, pod):
    return meter.bpf_total("run_time_ns") / 1e9, meter.cpu_s(), _cpu_s(pod.cgroup)


def _percents_since(before, meter, pod, then=lambda: None):
    """Those of the probes and of the agent, in the job's CPU time."""
    job_s = _cpu_s(pod.cgroup) - before[2]
    then()
    after = _spent_s(meter, pod)
    return [100 * (after[part] - before[part]) / job_s for part in (0, 1)]


def job(options):
    """A run's first seconds, in which it is sampled most often, and one of its later minutes."""
    short, unit, target = [], "% of its CPU time", 0.3 if options.wall else 0.2
    agent = exporting_node(WINDOW_S, with_wall=options.wall)
    with training_job() as train, agent as node, bpf_statistics():
        for _ in range(REPEATS):
            before = _spent_s(node.meter, pod := node.pod())
            wall_s, _ = train(pod.main, JOB_STEPS)
            short.append(_percents_since(before, node.meter, pod, pod.finish))
        with concurrent.futures.ThreadPoolExecutor() as background:
            steps = round(1.25 * JOB_STEPS * (GROWN_S + WINDOW_S) / wall_s)
            pod = node.pod()
            training = background.submit(train, pod.main, steps)
            time.sleep(GROWN_S)
            before = _spent_s(node.meter, pod)
            time.sleep(WINDOW_S)
            later = _percents_since(before, node.meter, pod)
            training.result()
    yield Figure("Beside a short PyTorch job: probes", [probes for probes, _ in short], unit)
    yield Figure("Beside a short PyTorch job: agent", [agent for _, agent in short], unit)
    yield Figure("Beside a short PyTorch job: together", [*map(sum, short)], unit, at_most=target)
    yield Figure("In its third minute: together", [sum(later)], unit, at_most=target)


@contextlib.contextmanager
def _populated(shop, population, interval_s, with_wall=True):
    with exporting_node(interval_s, with_wall=with_wall) as node:
        pace = (population.threads, population.wake_gap_s, population.work_gap_s)
        namespaces = (f"team-{i % 10}" for i in range(population.pods))
        processes = [shop.start_busy(node.pod(namespace=name), *pace) for name in namespaces]
        yield node
        if losses := {key: n for key, n in node.agent.losses().items() if key[1] != "missed_runs"}:
            raise RuntimeError(f"the agent lost {losses}")
    for process in processes:
        process.wait()


def _percent_of_a_core(meter, seconds):
    before = meter.cpu_s()
    time.sleep(seconds)
    return 100 * (meter.cpu_s() - before) / seconds


def full_node(options):
    with workshop() as shop, _populated(shop, Population(), options.interval, options.wall) as node:
        time.sleep(5)
        cpu = [_percent_of_a_core(node.meter, options.interval) for _ in range(REPEATS)]
        peak, maps = node.meter.resident_bytes("VmHWM"), node.meter.map_bytes()
        if not node.collector.accepted:
            raise RuntimeError("nothing reached the collector")
    yield Figure("250 busy pods: agent's CPU", cpu, "% of a core", 1 if options.wall else 0.3)
    yield Figure("250 busy pods: peak resident", [peak / MB], "MB", at_most=30)
    yield Figure("250 busy pods: BPF maps", [maps / MB], "MB", 24 if options.wall else 16)


def kernel_memory(_):
    with cgroups.subtree() as watched:
        checked = runprobe("check", "--cgroup-root", watched.path, "--format", "json")
        with bare_agent(watched) as meter:
            yield Figure("Maps here, at the start, by the kernel", [meter.map_bytes() / MB], "MB")
    memory = json.loads(checked.stdout)["kernel_memory"]
    yield Figure("Maps here, when full, by `check`", [memory["bytes"] / MB], "MB")
    large = memory["bytes_with_256_cpus"]
    yield Figure("Maps for 256 CPUs, when full", [large / MB], "MB", at_most=64)


def scale(options):
    base = Population(pods=25, threads=40, wake_gap_s=2, work_gap_s=5)
    larger = {
        "pods": replace(base, pods=250),
        "threads": replace(base, threads=400),
        "events": replace(base, work_gap_s=0.5),
    }
    cpu, switch = defaultdict(list), defaultdict(list)
    with workshop() as shop:
        for name, population in ({"base": base} | larger).items():
            with _populated(shop, population, SCALE_INTERVAL_S) as node:
                pod = node.pod()
                for _ in range(options.rounds):
                    cost = bpf_ns(node.meter, "rp_switch", lambda pod=pod: ping_pong(pod.main))
                    switch[name].append(cost)
                cpu[name] = [_percent_of_a_core(node.meter, SCALE_INTERVAL_S) for _ in range(2)]
    for name in larger:
        what = f"Ten times the {name}"
        yield Figure(f"{what}: agent's CPU", ratios(cpu[name], cpu["base"]), "times", at_most=10)
        yield Figure(f"{what}: a switch", ratios(switch[name], switch["base"]), "times", 1.2)


def start(options):
    ready, exec_true = [], []
    with cgroups.subtree() as watched, tempfile.TemporaryDirectory() as store:
        for _ in range(options.rounds):
            began = time.monotonic()
            with bare_agent(watched):
                ready.append(time.monotonic() - began)
            began = time.monotonic()
            runprobe("exec", "--store", store, "--", "true").check_returncode()
            exec_true.append(time.monotonic() - began)
    yield Figure("Start to ready", ready, "s", at_most=1)
    yield Figure("`exec -- true`", exec_true, "s", at_most=0.3)
