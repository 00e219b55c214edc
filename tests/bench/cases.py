"""The faults and controls. A set-up makes a healthy run, and a fault then changes it."""

import itertools
import subprocess
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from bench.cases_rig import CPUS, NODE_NAMES, TRACKER_PORT, tracker
from bench.job_spec import CHECKPOINT_SIZE, CHECKPOINTS, LOADERS, REQUESTS_PER_BATCH, STEP_S
from demo.testbed import SERVER_NAME
from support import cgroups
from support.disks import MIB
from support.waits import slow_fs, start_waiter

DNS_DISTANCE_MS, DNS_TIMEOUT_S, TCP_TIMEOUT_S = 6, 1, 0.2
MASTER_PORT = 23456
REPLICAS = (("master", 0), ("worker", 0))
SLOW_REPLICA = "worker-0"


def local(run):
    run.add_replica()


def mounted(run):
    run.add_replica()
    run.job.data = _slow_file(run, 0)


def remote(run):
    """The loaders fetch from a server by name."""
    run.add_replica()
    run.job.data = f"http://{SERVER_NAME}"
    run.set_resolver(f"options timeout:{DNS_TIMEOUT_S}")


def distant_dns(run):
    remote(run)
    run.dns.rename = lambda name: f"delay-{DNS_DISTANCE_MS}.{name}"


def writing(run):
    """The loop sends its loss to a tracker, and saves checkpoints."""
    run.add_replica()
    run.job.tracker = (run.far.ipv4, TRACKER_PORT)
    run.job.checkpoint = run.rig.data.with_name("checkpoint")


def gloo(run):
    """Each replica has a node and a CPU to itself."""
    for rank, (role, index) in enumerate(REPLICAS):
        run.add_replica(
            node_name=NODE_NAMES[rank],
            labels=_replica_labels(role, index),
            env={"WORLD_SIZE": len(REPLICAS), "RANK": rank},
        )
        run.job.rank, run.job.world_size = rank, len(REPLICAS)
        run.job.master, run.job.cpus = ("127.0.0.1", MASTER_PORT), [CPUS[rank]]
        run.job.steps = run.scale.steps * 4 // 5


def spinning_gloo(run):
    gloo(run)
    for job in run.jobs:
        job.spin = True


def _replica_labels(role, index):
    prefix = "training.kubeflow.org/replica"
    return {f"{prefix}-type": role, f"{prefix}-index": str(index)}


def _slow_file(run, delay_s):
    folder = run.scratch / uuid.uuid4().hex
    folder.mkdir()
    return run.enter(slow_fs(folder, round(delay_s * 1e6))) / "shards"


def _batch_delay_s(run):
    """How long a loader must take over a batch to slow the loop by the factor wanted."""
    return LOADERS * STEP_S * run.scale.slowdown


def _in_background(run, work):
    """`work(ended)` runs until it returns, and must return once the event is set."""
    ended = threading.Event()
    thread = threading.Thread(target=work, args=(ended,))
    thread.start()
    run.at_end(thread.join)
    run.at_end(ended.set)


def cpu_quota(run):
    run.pod.main.set_cpu_quota(1.1 / run.scale.slowdown)  # the loaders use the extra tenth


def neighbor(run):
    other = run.add_pod(uuid.uuid4().hex)
    # A cgroup's weight is spread over the CPUs that it uses.
    other.cgroup.set_cpu_weight(len(CPUS) * (run.scale.slowdown - 1))
    for cpu in CPUS:
        run.at_end(run.enter(start_waiter(other.main, "spin", seconds=600, cpu=cpu)).kill)


def too_many_threads(run):
    run.job.threads = round(12 * run.scale.slowdown)


def slow_disk(run):
    run.rig.disk.limit_reads(run.pod.main, round(LOADERS / _batch_delay_s(run)))


def slow_mount(run):
    run.job.data = _slow_file(run, _batch_delay_s(run))


def memory_pressure(run):
    """memory.high follows just under the job's use. With no swap, a fixed one would stop it."""
    run.pod.main.enable("memory")
    current, high = (run.pod.main.path / f"memory.{name}" for name in ("current", "high"))

    def squeeze(ended):
        while not ended.wait(0.25):
            high.write_text(str(max(round(int(current.read_text()) * 0.98), 16 * MIB)))

    _in_background(run, squeeze)


def dns_timeouts(run):
    queries = run.job.steps * REQUESTS_PER_BATCH * 2  # A and AAAA
    period = queries // max(round(run.scale.extra_s / DNS_TIMEOUT_S), 1)
    answer, numbers = run.dns.rename, itertools.count(period // 2)
    run.dns.rename = lambda name: answer(name) if next(numbers) % period else "drop"


def search_path(run):
    misses = round(_batch_delay_s(run) / REQUESTS_PER_BATCH / (DNS_DISTANCE_MS / 1000)) - 1
    domains = ["team.svc.cluster.local", "svc.cluster.local", "cluster.local"]
    domains += [f"zone-{number}.local" for number in range(misses - len(domains))]
    run.set_resolver(f"search {' '.join(domains)}", "options ndots:5")


def slow_dns(run):
    delay_ms = round(1000 * _batch_delay_s(run) / REQUESTS_PER_BATCH)
    run.dns.rename = lambda name: f"delay-{delay_ms}.{name}"


def packet_loss(run):
    """Every nth segment of data, so that all runs lose as many."""
    period = round(run.job.steps / (run.scale.extra_s / TCP_TIMEOUT_S)) + 1
    data = f"tcp dport {TRACKER_PORT} tcp flags & psh == psh"
    run.far.set_rules("input", f"{data} numgen inc mod {period} == {period // 2} drop")
    run.at_end(run.far.set_rules, "input")


def checkpoint_stall(run):
    rate = round(CHECKPOINTS * CHECKPOINT_SIZE / run.scale.extra_s)
    cgroup, device = run.pod.main, run.rig.disk.number
    if cgroups.HYBRID:
        file = cgroups.MOUNTS / "blkio" / cgroup.relative / "blkio.throttle.write_bps_device"
        file.write_text(f"{device} {rate}")
    else:
        cgroup.enable("io")
        (cgroup.path / "io.max").write_text(f"{device} wbps={rate}")


def stalled_mount(run):
    run.job.read_midway = _slow_file(run, run.scale.stuck_s + 1)


def slow_replica(run):
    run.pod.main.set_cpu_quota(1 / run.scale.slowdown)


def nothing(run):
    pass


def idle_threads(run):
    run.job.idle_threads = 200


def hidden_slow_disk(run):
    """A read takes most of a step, so the loaders wait much and still stay ahead."""
    attach = ["losetup", "--find", "--show", "--read-only", "--direct-io=on"]
    device = subprocess.check_output([*attach, _slow_file(run, 0.75 * STEP_S)], text=True).strip()
    run.at_end(subprocess.run, ["losetup", "--detach", device], check=True)
    run.job.data = device


def late_master(run):
    """In turn, the master has no name, refuses connections, and drops SYNs."""
    run.job.master = ("master-0", MASTER_PORT)
    run.set_resolver("search team.svc.cluster.test svc.cluster.test", "options ndots:5")
    answer, run.dns.rename = run.dns.rename, lambda name: "nxdomain"

    def start_master(ended):
        ended.wait(1)
        run.dns.rename = answer
        ended.wait(1)
        run.far.set_rules("input", f"tcp dport {MASTER_PORT} drop")
        with tracker(run.far, MASTER_PORT):
            ended.wait(1.5)
            run.far.set_rules("input")
            ended.wait()

    _in_background(run, start_master)


@dataclass(frozen=True)
class Case:
    set_up: Callable
    fault: Callable
    finding: str | None  # the first; None for a control, which must have none
    replica: str | None = None  # the one to blame, where there are several
    guest: bool = False
    findings: int = 1  # that the fault gives, and whose seconds are added
    by_wall: bool = False  # the loop loses time on the CPU too, as it spins

    def is_right(self, findings):
        if not (self.finding and findings):
            return not (self.finding or findings)
        return any(
            finding["kind"] == self.finding and self.replica in (None, finding["replica"])
            for finding in findings[: self.findings]
        )


CASES = {
    "cpu-quota": Case(local, cpu_quota, "cpu_throttled"),
    "neighbor": Case(local, neighbor, "cpu_neighbor"),
    "too-many-threads": Case(local, too_many_threads, "cpu_oversubscribed", by_wall=True),
    "slow-disk": Case(local, slow_disk, "disk_slow"),
    "slow-mount": Case(mounted, slow_mount, "remote_fs_slow"),
    "memory-pressure": Case(local, memory_pressure, "memory_pressure", guest=True),
    "dns-timeouts": Case(remote, dns_timeouts, "dns_timeouts"),
    "search-path": Case(distant_dns, search_path, "dns_search_path"),
    "slow-dns": Case(remote, slow_dns, "dns_slow"),
    "packet-loss": Case(writing, packet_loss, "tcp_loss"),
    "checkpoint-stall": Case(writing, checkpoint_stall, "disk_slow"),
    "stalled-mount": Case(local, stalled_mount, "hung"),
    "slow-replica": Case(gloo, slow_replica, "straggler", SLOW_REPLICA),
    "spinning-peers": Case(spinning_gloo, slow_replica, "straggler", SLOW_REPLICA, by_wall=True),
    "healthy": Case(local, nothing, None),
    "idle-threads": Case(local, idle_threads, None),
    "hidden-slow-disk": Case(local, hidden_slow_disk, None),
    "late-master": Case(local, late_master, "sleeping", findings=2),
}
