"""A model server and a training job on one CPU; the client and `balance` have another."""

import argparse
import contextlib
import multiprocessing
import os
import signal
import socket
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from bench.balance_work import Client, arrivals, serve, start, train
from support import cgroups
from support.balance import Balance, cpu_child, cpu_file, cpu_seconds, cpu_value
from support.waiting import wait_for

STATIC_QUOTA, FLOOR = 0.2, 0.1
LEAD_IN_S = 1.5  # of sustained load: the floor is an average, which a burst may dip into
WAYS = {
    "siblings": ("alone", "shared", "static idle", "balance"),
    "branches": ("shared", "static idle", "static quota", "balance"),
    "sustained": ("static idle", "balance"),
}


@dataclass
class Result:
    latencies: list = field(default_factory=list)
    seconds: float = 0
    steps: int = 0
    server_cpu_s: float = 0
    job_cpu_s: float = 0
    balance_cpu_s: float = 0

    def percentile_ms(self, percent):
        return 1000 * statistics.quantiles(self.latencies, n=100)[percent - 1]

    @property
    def steps_per_second(self):
        return self.steps / self.seconds

    @property
    def utilisation(self):
        return (self.server_cpu_s + self.job_cpu_s) / self.seconds


def join(process, cgroup):
    for file in cgroup.procs_files:
        file.write_text(str(process.pid))


def process_cpu_s(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


class Rig:
    def __init__(self, root, directory):
        own_cpu, shared_cpu = sorted(os.sched_getaffinity(0))[:2]
        self.root, self.directory, self.cases = root, directory, 0
        self.steps = multiprocessing.RawValue("q")
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.server = start(serve, listener, shared_cpu)
            self.job = start(train, self.steps, shared_cpu)
            self.client = Client(listener.getsockname())
        os.sched_setaffinity(0, [own_cpu])
        self.arrange("siblings")
        wait_for(lambda: self.steps.value > 20, "the job to warm up")
        with self.without_job():
            self.client.latencies([0] * 50)
            before_s = cpu_seconds(self.server_cgroup)
            self.client.latencies([0] * 200)
            self.service_s = (cpu_seconds(self.server_cgroup) - before_s) / 200

    def arrange(self, layout):
        """New cgroups of equal weight. Across branches, the job is in a slice beside the server."""
        self.cases += 1
        job = "burstable/job" if layout == "branches" else "job"
        self.server_cgroup = cpu_child(self.root, f"{self.cases}/server")
        self.job_cgroup = cpu_child(self.root, f"{self.cases}/{job}")
        join(self.server, self.server_cgroup)
        join(self.job, self.job_cgroup)

    @contextlib.contextmanager
    def without_job(self):
        os.kill(self.job.pid, signal.SIGSTOP)
        yield
        os.kill(self.job.pid, signal.SIGCONT)

    @contextlib.contextmanager
    def balance(self):
        pair = ("--protect", self.server_cgroup.path, "--yield", self.job_cgroup.path)
        balance = Balance(self.directory, self.root, *pair, "--apply", "--floor", FLOOR)
        with contextlib.redirect_stdout(None), balance:
            yield balance

    def set_up(self, way):
        if way == "static idle":
            cpu_file(self.job_cgroup, "cpu.idle").write_text("1")
        elif way == "static quota":
            self.job_cgroup.set_cpu_quota(STATIC_QUOTA, period_us=10_000)
        return {"alone": self.without_job, "balance": self.balance}.get(
            way, contextlib.nullcontext
        )()

    def readings(self, balance):
        return {
            "seconds": time.monotonic(),
            "steps": self.steps.value,
            "server_cpu_s": cpu_seconds(self.server_cgroup),
            "job_cpu_s": cpu_seconds(self.job_cgroup),
            "balance_cpu_s": process_cpu_s(balance.process.pid) if balance else 0,
        }

    def measure(self, layout, way, times, result):
        self.arrange(layout)
        with self.set_up(way) as balance:
            if layout == "sustained":
                self.client.latencies([due for due in times if due < LEAD_IN_S])
            before = self.readings(balance)
            result.latencies += self.client.latencies(times)
            for name, value in self.readings(balance).items():
                setattr(result, name, getattr(result, name) + value - before[name])

    def job_alone_utilisation(self):
        before = self.readings(None)
        time.sleep(2)
        after = self.readings(None)
        return (after["job_cpu_s"] - before["job_cpu_s"]) / (after["seconds"] - before["seconds"])

    def reaction_ms(self):
        """From the start of a burst, so the wait that is reacted to is included."""
        requests = 100
        self.arrange("siblings")
        with self.balance():
            began = time.monotonic()
            for number in range(requests):
                self.client.send(number)
            while cpu_value(self.job_cgroup, "cpu.idle") != "1" and time.monotonic() < began + 5:
                time.sleep(0.0005)
            taken_s = time.monotonic() - began
            for _ in range(requests):
                self.client.receive()
        return 1000 * taken_s


def print_table(results):
    print("| Layout | Way | Requests | p50 ms | p99 ms | Steps/s | Job's cores | Busy | balance |")
    print("|---|---|---|---|---|---|---|---|---|")
    for (layout, way), result in results.items():
        own = f"{result.balance_cpu_s / result.seconds:.2%}" if way == "balance" else ""
        print(
            f"| {layout} | {way} | {len(result.latencies)} | {result.percentile_ms(50):.1f} "
            f"| {result.percentile_ms(99):.1f} | {result.steps_per_second:.1f} "
            f"| {result.job_cpu_s / result.seconds:.3f} | {result.utilisation:.0%} | {own} |"
        )


def targets(results, job_alone, reactions):
    """(what, figure, least, most)"""
    dedicated = (results["siblings", "alone"].utilisation + job_alone) / 2
    for layout in "siblings", "branches":
        ours, shared = results[layout, "balance"], results[layout, "shared"]
        yield (
            f"{layout}: p99 over shared",
            ours.percentile_ms(99) / shared.percentile_ms(99),
            0,
            1 / 3,
        )
        yield (
            f"{layout}: steps over shared",
            ours.steps_per_second / shared.steps_per_second,
            0.75,
            None,
        )
        yield f"{layout}: utilisation over a CPU each", ours.utilisation / dedicated, 1.25, None
    ours, static = results["siblings", "balance"], results["siblings", "static idle"]
    yield (
        "siblings: p99 over static idle",
        ours.percentile_ms(99) / static.percentile_ms(99),
        0,
        1.2,
    )
    yield (
        "siblings: steps over static idle",
        ours.steps_per_second / static.steps_per_second,
        0.8,
        None,
    )
    sustained = results["sustained", "balance"]
    yield (
        "sustained: cores over the floor",
        sustained.job_cpu_s / sustained.seconds / FLOOR,
        1,
        None,
    )
    yield f"slowest of {len(reactions)} reactions, ms", max(reactions), 0, 100


def run(rig, rounds, seconds):
    """The ways take turns, so that drift in the machine's speed falls on all of them."""
    results = defaultdict(Result)
    for seed in range(rounds):
        for layout, ways in WAYS.items():
            sustained = layout == "sustained"
            times = arrivals(seed, seconds / (2 if sustained else 1), rig.service_s, sustained)
            for way in ways:
                rig.measure(layout, way, times, results[layout, way])
    reactions = [rig.reaction_ms() for _ in range(3 * rounds)]
    print(f"A request takes {1000 * rig.service_s:.1f} ms. Linux {os.uname().release}.\n")
    print_table(results)
    print()
    for what, figure, least, most in targets(results, rig.job_alone_utilisation(), reactions):
        met = figure >= least and (most is None or figure <= most)
        goal = f"at most {most:.3g}" if most else f"at least {least:.3g}"
        print(f"{'met   ' if met else 'MISSED'} {what}: {figure:.2f} ({goal})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="a trial of about a minute")
    rounds, seconds = (1, 6) if parser.parse_args().short else (3, 12)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with cgroups.subtree() as root, tempfile.TemporaryDirectory() as directory:
        run(Rig(root, directory), rounds, seconds)


if __name__ == "__main__":
    main()
