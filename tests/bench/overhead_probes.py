"""What a probe costs each time that it runs, beside its peer and an empty program."""

import contextlib
import json
import signal
import subprocess
import time
from collections import defaultdict
from pathlib import Path

from bench.figures import Figure, ratios
from bench.meters import Meter, bpf_statistics
from bench.overhead_rig import ALL_CPUS, CPUS, PROGRAMS, bare_agent, started
from support import cgroups, disks, netns
from support.commands import with_mounts

SECONDS = 1
SWITCH_PROGRAMS = ("rp_switch", "rp_wall_waking", "empty_switch", "sched_", "handle_sched_")


@contextlib.contextmanager
def no_probe(_):
    yield None


@contextlib.contextmanager
def empty(cgroup):
    with started([PROGRAMS / "empty_probe", cgroup.path]) as process:
        yield Meter(process.pid)


def peer(name):
    @contextlib.contextmanager
    def running(cgroup):
        with started(["stdbuf", "-oL", f"/usr/sbin/{name}", "-c", cgroup.path]) as process:
            meter = Meter(process.pid)
            yield meter
            process.send_signal(signal.SIGINT)
            rows = [line.split() for line in process.stdout if " -> " in line]
            meter.counted = sum(int(row[4]) for row in rows)

    return running


def _context_switches():
    return int(Path("/proc/stat").read_text().partition("\nctxt ")[2].split()[0])


def ping_pong(*pair_cgroups):
    """Round trips a second, and the switches that the kernel made. Each pair has its own CPU."""
    before = _context_switches()
    places = zip(pair_cgroups, ALL_CPUS, strict=False)
    command = PROGRAMS / "ping_pong"
    pairs = [cgroup.spawn(command, cpu, SECONDS, stdout=subprocess.PIPE) for cgroup, cpu in places]
    rate = sum(float(pair.communicate()[0]) for pair in pairs)
    return rate, _context_switches() - before


def bpf_ns(meter, programs, work):
    """BPF time for each occurrence that `work` counts, or else for each run of the programs."""
    with bpf_statistics():
        before = [meter.bpf_total(field, programs) for field in ("run_time_ns", "run_cnt")]
        _, occurrences = work()
        after = [meter.bpf_total(field, programs) for field in ("run_time_ns", "run_cnt")]
    return (after[0] - before[0]) / (occurrences or after[1] - before[1])


def interleaved(rounds, tools):
    """Each round starts at another tool, so that none always follows the same one."""
    order = list(tools.items())
    for first in range(rounds):
        yield from order[first % len(order) :] + order[: first % len(order)]


def slowdowns(what, rates):
    for name in (name for name in rates if name != "no probe"):
        slower = [100 * (ratio - 1) for ratio in ratios(rates["no probe"], rates[name])]
        yield Figure(f"{what}: slowdown with {name}", slower, "%")


def _beside(what, costs, other, at_most):
    yield Figure(f"{what}: runprobe", costs["runprobe"], "ns")
    yield Figure(f"{what}: {other}", costs[other], "ns")
    yield Figure(f"{what}: ratio", ratios(costs["runprobe"], costs[other]), at_most=at_most)


def _switch_ns(meter, *pair_cgroups):
    return bpf_ns(meter, SWITCH_PROGRAMS, lambda: ping_pong(*pair_cgroups))


def switch(options):
    tools = {"no probe": no_probe, "runprobe": bare_agent, "runqlat": peer("runqlat")}
    tools["runprobe without wall"] = lambda cgroup: bare_agent(cgroup, "--disable", "wall")
    rates, costs, unwatched = defaultdict(list), defaultdict(list), defaultdict(list)
    with cgroups.subtree() as top:
        watched, outside = top.child("watched"), top.child("outside")
        for name, tool in interleaved(options.rounds, tools | {"empty": empty}):
            with tool(watched) as meter:
                if name != "empty":
                    rates[name].append(ping_pong(watched)[0])
                if name not in ("no probe", "empty"):
                    costs[name].append(_switch_ns(meter, watched))
                if name in ("runprobe", "empty"):
                    unwatched[name].append(_switch_ns(meter, outside))
    yield from _beside("BPF time a switch", costs, "runqlat", 0.4)
    without_wall = ratios(costs["runprobe without wall"], costs["runqlat"])
    yield Figure("BPF time a switch, without wall: ratio", without_wall, at_most=0.22)
    yield from _beside("BPF time a switch, not watched", unwatched, "empty", 1.5)
    yield Figure("Pipe ping-pong: no probe", rates["no probe"], "round trips/s")
    yield from slowdowns("Pipe ping-pong", rates)


def sharing(options):
    """If a switch wrote to what a cgroup's threads share, one cgroup would cost more than many."""
    costs = defaultdict(list)
    with cgroups.subtree() as watched, bare_agent(watched) as meter:
        own = [watched.child(f"cpu{cpu}") for cpu in ALL_CPUS]
        layouts = {"alone": own[:1], "together": own[:1] * len(own), "apart": own}
        for name, layout in interleaved(options.rounds, layouts):
            costs[name].append(_switch_ns(meter, *layout))
    what = f"A switch, with {len(own)} CPUs switching in one cgroup"
    yield Figure(f"{what}: over one CPU", ratios(costs["together"], costs["alone"]))
    yield Figure(f"{what}: over a cgroup each", ratios(costs["together"], costs["apart"]))


def _fio(cgroup, disk):
    """It polls, so requests complete inside its cgroup, which a scoped biolatency needs."""
    job = f"--name=read --filename={disk.path} --rw=randread --bs=4k --direct=1 --ioengine=libaio"
    job += " --iodepth=1 --iodepth_batch_complete=0 --userspace_reap --time_based --thread"
    job += f" --runtime={SECONDS} --cpus_allowed={CPUS[0]} --output-format=json"
    reads = json.loads(cgroup.run("fio", *job.split()))["jobs"][0]["read"]
    disk.reads += reads["total_ios"]
    return reads["iops"], reads["total_ios"]


def block(options):
    tools = {"no probe": no_probe, "runprobe": bare_agent, "biolatency": peer("biolatency")}
    rates, costs, seen = defaultdict(list), defaultdict(list), []
    with cgroups.subtree() as watched, disks.loop_disk() as disk:
        disk.set_queue(rq_affinity=2)
        for name, tool in interleaved(options.rounds, tools):
            disk.reads = 0
            with tool(watched) as meter:
                rates[name].append(_fio(watched, disk)[0])
                if meter:
                    programs = ("rp_blk", "block_", "handle_")
                    costs[name].append(bpf_ns(meter, programs, lambda: _fio(watched, disk)))
            if name == "biolatency":
                seen.append(100 * meter.counted / disk.reads)
    yield from _beside("BPF time a block request", costs, "biolatency", 0.5)
    yield Figure("Requests that biolatency counted", seen, "%")
    yield Figure("fio: no probe", rates["no probe"], "reads/s")
    yield from slowdowns("fio", rates)


def _iperf(cgroup, near, far):
    """Writes of one segment each, so that there are many packets."""
    server = ["iperf3", "--server", "--one-off", "--forceflush", "--affinity", CPUS[-1]]
    client = ["iperf3", "--client", far.ipv4, "--time", SECONDS, "--affinity", CPUS[0], "--json"]
    with started(cgroup.wrap(far.wrap(server))):
        result = json.loads(cgroup.run(*near.wrap([*client, "--length", 1400, "--no-delay"])))
    return result["end"]["sum_received"]["bits_per_second"] / 1e6, None


def packet(options):
    tools = {"no probe": no_probe, "runprobe": bare_agent, "empty": empty}
    programs = ("rp_dns_ingress", "rp_dns_egress", "empty_ingress", "empty_egress")
    rates, costs = defaultdict(list), defaultdict(list)
    with cgroups.subtree() as watched, netns.pair() as ends:
        for name, tool in interleaved(options.rounds, tools):
            with tool(watched) as meter:
                rates[name].append(_iperf(watched, *ends)[0])
                if meter:
                    costs[name].append(bpf_ns(meter, programs, lambda: _iperf(watched, *ends)))
    yield from _beside("BPF time a packet that is not DNS", costs, "empty", 1.5)
    yield Figure("iperf3: no probe", rates["no probe"], "Mbit/s")
    yield from slowdowns("iperf3", rates)


def _call_ns(cgroup):
    """Of dd's reads and writes of one byte."""
    dd = ("dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=2000000", "status=none")
    start = time.monotonic()
    cgroup.run("taskset", "--cpu-list", CPUS[0], *dd)
    return (time.monotonic() - start) * 1e9 / 4e6


def call(options):
    def agent(*flags):
        return lambda cgroup: bare_agent(cgroup, *flags)

    syscount = with_mounts("mount -t tracefs tracefs /sys/kernel/tracing")
    syscount += ["stdbuf", "-oL", "/usr/sbin/syscount", "-L", "-c"]
    tools = {
        "no probe": no_probe,
        "the defaults": agent(),
        "another call chosen": agent("--disable", "activity", "--syscalls", "fsync"),
        "itself chosen": agent("--disable", "activity", "--syscalls", "read,write"),
        "syscount": lambda cgroup: started([*syscount, cgroup.path]),
    }
    costs = defaultdict(list)
    with cgroups.subtree() as watched:
        for name, tool in interleaved(options.rounds, tools):
            with tool(watched):
                costs[name].append(_call_ns(watched))
    for name, each in costs.items():
        yield Figure(f"A system call, with {name}", each, "ns")


def verifier(_):
    with cgroups.subtree() as watched, bare_agent(watched) as meter:
        for name, program in sorted(meter.programs().items()):
            yield Figure(f"Verified instructions: `{name}`", [int(program["verified_insns"])])
