"""An agent as users run it, with a collector, and the pods that keep it busy."""

import contextlib
import io
import os
import subprocess
import tempfile
from pathlib import Path

from bench.meters import Meter
from support import disks, netns
from support.agent import Agent
from support.node import run_node
from support.paths import WORKLOADS
from support.scripted_server import Reply, ScriptedServer

PROGRAMS = WORKLOADS.parent / "bench"
ALL_CPUS = sorted(os.sched_getaffinity(0))
CPUS = ALL_CPUS[:2]


class Collector(ScriptedServer):
    status, accepted = 200, 0

    def answer(self, _):
        self.requests.clear()
        self.accepted += self.status == 200
        return Reply(self.status)


@contextlib.contextmanager
def _quietly(make):
    """`make` gets a scratch directory. The agent's log is shown only after a failure."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context(make(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        with contextlib.redirect_stdout(io.StringIO()):
            stack.close()


def _meter_of(agent):
    if " is off" in agent.log:
        raise RuntimeError(f"the agent lacks a signal:\n{agent.log}")
    return Meter(agent.process.pid)


@contextlib.contextmanager
def bare_agent(cgroup, *flags):
    flags = ("--window", "60s", *flags)
    with _quietly(lambda at: Agent(at, cgroup.path, *flags, as_pod=False)) as agent:
        yield _meter_of(agent)


@contextlib.contextmanager
def exporting_node(interval_s=60, env=None, with_wall=True):
    """A node with a `meter` and a `collector`. Windows and metrics both have that interval."""
    with Collector() as collector:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, **(env or {})}
        env["OTEL_METRIC_EXPORT_INTERVAL"] = interval_s * 1000
        flags = ("--window", f"{interval_s}s", *(() if with_wall else ("--disable", "wall")))
        with _quietly(lambda at: run_node(at, *flags, as_pod=False, env=env)) as node:
            node.meter, node.collector = _meter_of(node.agent), collector
            yield node


@contextlib.contextmanager
def started(command, **options):
    """A process that has printed its first line."""
    command = [*map(str, command)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            if not process.stdout.readline():
                raise RuntimeError(f"{command} did not start")
            yield process
        finally:
            process.kill()


class Workshop:
    """A disk, and a network namespace whose DNS server knows no name."""

    def __init__(self, stack):
        self.disk = stack.enter_context(disks.loop_disk())
        self.network = stack.enter_context(netns.Namespace())
        stack.enter_context(started(self.network.wrap([PROGRAMS / "dns_load"])))

    def start_busy(self, pod, threads, wake_gap_s, work_gap_s):
        gaps = (round(1e6 * seconds) for seconds in (wake_gap_s, work_gap_s))
        command = pod.main.wrap([PROGRAMS / "busy_pod", threads, *gaps, self.disk.path])
        with self.network.entered():
            process = subprocess.Popen(command, stdout=subprocess.PIPE)
        with process.stdout:
            if not process.stdout.read():
                raise RuntimeError("a busy pod did not start")
        return process


@contextlib.contextmanager
def workshop():
    with contextlib.ExitStack() as stack:
        yield Workshop(stack)
