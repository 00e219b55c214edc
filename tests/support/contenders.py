"""A service and a batch job that share a disk, memory or a link. Only the link is for the host."""

import contextlib
import json
import re
import subprocess
import sys
import threading
from pathlib import Path

from support import cgroups, disks, netns
from support.balance import Balance
from support.paths import CHECKOUT

MIB = 1 << 20
CONTENDER = (sys.executable, "-B", CHECKOUT / "tests/jobs/contender.py")
FLAGS = {
    "io": ("--target", "10ms"),
    "memory": ("--memory-floor", "16MiB"),
    "network": ("--target", "2ms"),
}
RATES = {"io": 50, "memory": 50, "network": 200}


def _answer(listener, echoes):
    def talk(connection):
        with connection, contextlib.suppress(OSError):
            while data := connection.recv(MIB):
                if echoes:
                    connection.sendall(data)

    with contextlib.suppress(OSError):
        while True:
            threading.Thread(target=talk, args=(listener.accept()[0],), daemon=True).start()


class Contenders:
    def __init__(self, resource, root, directory, stack):
        self.resource, self.root, self.directory, self.stack = resource, root, directory, stack
        self.service, self.job = root.child("service"), root.child("job")
        self.wrap = list
        getattr(self, f"_share_{resource}")()

    def _share_io(self):
        """One request at a time, of 5 ms."""
        self.job.enable("io")
        self.disk = self.stack.enter_context(disks.null_disk(0.005, hw_queue_depth=1))
        self.disk.set_queue(scheduler="mq-deadline", nr_requests=64)
        self.places = self.disk.path, self.disk.path

    def _share_memory(self):
        """The service's disk is slow, and the job's is not."""
        self.job.enable("memory")
        (self.root.path / "memory.max").write_text(str(192 * MIB))
        slow = self.stack.enter_context(disks.null_disk(0.02))
        self.places = slow.path, self.stack.enter_context(disks.null_disk(size=256 * MIB)).path

    def _share_network(self):
        """100 Mbit/s, behind a router whose queue is too deep to overflow."""
        self.near, self.router, far = (
            self.stack.enter_context(netns.Namespace()) for _ in range(3)
        )
        netns.join(self.near, self.router, 0)
        netns.join(far, self.router, 1)
        self.near.ip("route add default via 10.53.0.2")
        far.ip("route add default via 10.53.1.2")
        self.router.sysctl("ipv4/ip_forward", 1)
        shape = ("tbf", "rate", "100mbit", "burst", "128k", "limit", "32m")
        self.router.run("tc", "qdisc", "add", "dev", "veth1", "root", *shape)
        far.sysctl("ipv4/tcp_rmem", "4096 131072 262144")
        for port in (9000, 9001):
            listener = self.stack.enter_context(far.socket())
            listener.bind(("", port))
            listener.listen()
            self.stack.callback(listener.shutdown, 2)
            threading.Thread(target=_answer, args=(listener, port == 9000), daemon=True).start()
        self.wrap, self.places = self.near.wrap, (far.ipv4, far.ipv4)

    def another_disk(self):
        return self.stack.enter_context(disks.null_disk(0.005))

    def queue(self):
        return json.loads(self.router.run("tc", "-s", "-j", "qdisc", "show", "dev", "veth1"))[0]

    def queued_bytes(self):
        return self.queue()["backlog"]

    def use_congestion_control(self, name):
        self.near.ip(f"route change default via 10.53.0.2 congctl {name}")

    def _start(self, cgroup, *words, prefix=(), **options):
        command = self.wrap([*map(str, (*prefix, *CONTENDER, *words))])
        process = self.stack.enter_context(cgroup.spawn(*command, **options))
        self.stack.callback(cgroup.kill_all)
        return process

    def start_batch(self, bytes_per_s=0, prefix=()):
        self.batch = self._start(
            self.job, "batch", self.resource, self.places[1], bytes_per_s, prefix=prefix
        )

    def batch_bytes(self):
        counters = Path(f"/proc/{self.batch.pid}/io").read_text()
        return sum(map(int, re.findall(r"^[rw]char: (\d+)", counters, re.M)))

    def start_service(self, busy_s=300, quiet_s=0, bursts=1):
        """Returns a function that sets it off, and one that gives its bursts and durations."""
        words = (
            "serve",
            self.resource,
            self.places[0],
            RATES[self.resource],
            busy_s,
            quiet_s,
            bursts,
        )
        process = self._start(
            self.service, *words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        assert process.stdout.readline() == b"ready\n"
        return lambda: process.stdin.write(b"\n"), lambda: json.loads(process.stdout.read())

    def balance(self, *flags, **options):
        pair = ("--protect", self.service.path, "--yield", self.job.path)
        flags = (*pair, "--resource", self.resource, *FLAGS[self.resource], *flags)
        paces = self.resource == "network"
        return Balance(self.directory, self.root, *flags, net_admin=paces, **options)

    def balance_by(self, policy, *flags):
        config = self.directory / "config.yaml"
        config.write_text(policy)
        return Balance(self.directory, self.root, "--config", config, *flags, net_admin=True)


@contextlib.contextmanager
def contenders(resource, directory):
    with cgroups.subtree() as root, contextlib.ExitStack() as stack:
        yield Contenders(resource, root, directory, stack)
