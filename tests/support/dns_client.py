"""A pod that asks DNS questions, and the network around it."""

import contextlib
import json
import socket
import subprocess
from collections import Counter

from support import netns
from support.dns_server import DnsServer, query
from support.paths import WORKLOADS
from support.pod_sockets import PodSockets


def outcomes_of(pod):
    """The histogram's count for each outcome."""
    counts = Counter()
    for name, labels, value in pod.node.agent.samples():
        ours = labels.get("k8s_namespace_name") == pod.namespace
        if ours and value and name == "runprobe_dns_duration_seconds_count":
            counts[labels["runprobe_dns_outcome"]] += int(value)
    return counts


def logged_outcomes(log):
    names = {"drop": "timeout", "notimp": "other"}
    return Counter(names.get(entry.outcome, entry.outcome) for entry in log)


def ask(connected, name, **options):
    connected.send(query(name, **options))
    return connected.recv(65535)


def bpftool(*arguments):
    output = subprocess.check_output(["bpftool", "--json", *map(str, arguments)])
    return json.loads(output.strip() or "[]")


def pending_maps(root):
    """The ids of the maps of queries and of sockets, of the agent that watches `root`."""
    (program,) = (p for p in bpftool("cgroup", "show", root.path) if p["name"] == "rp_dns_egress")
    used = bpftool("prog", "show", "id", program["id"])["map_ids"]
    maps = [m for m in bpftool("map", "show") if m["id"] in used]
    queries, resolvers = (m["id"] for m in maps if m.get("name") in ("queries", "resolvers"))
    return queries, resolvers


class Client:
    def __init__(self, pod, sockets, near, far):
        self.pod, self.sockets, self._near, self._far = pod, sockets, near, far

    def udp(self, address=None):
        return self.sockets.connect(address or self._far.ipv4, 53, socket.SOCK_DGRAM)

    def tcp(self, address=None):
        connected = self.sockets.connect(address or self._far.ipv4, 53)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connected

    def unconnected(self, family=socket.AF_INET):
        made = self.sockets.socket(family, socket.SOCK_DGRAM)
        made.settimeout(60)
        return made

    def resolve(self, *names, server=None, settings="", program=WORKLOADS / "resolve"):
        """How many addresses the C library finds for each name."""
        conf = f"nameserver {server or self._far.ipv4}\n{settings}"
        command = self._near.wrap([program, *names], conf)
        return [*map(int, self.pod.main.run(*command).split())]

    def outcomes(self):
        return outcomes_of(self.pod)

    def totals(self):
        """Ends the pod."""
        return self.pod.finish()["totals"]["dns"]


class Network:
    """Clients live in `near`. The server lives in `far`, in a pod that must count nothing."""

    def __init__(self, node, stack):
        self.node, self._clients = node, contextlib.ExitStack()
        self.near, self.far = stack.enter_context(netns.pair())
        self.bystander = node.pod()
        sockets = stack.enter_context(PodSockets(self.bystander.main, self.far))
        self.server = stack.enter_context(DnsServer(self.far, sockets=sockets))

    def client(self):
        pod = self.node.pod()
        sockets = self._clients.enter_context(PodSockets(pod.main, self.near))
        return Client(pod, sockets, self.near, self.far)

    def end_test(self):
        self._clients.close()
        self.server.log.clear()
        assert not outcomes_of(self.bystander)


@contextlib.contextmanager
def dns_network(node):
    with contextlib.ExitStack() as stack:
        yield Network(node, stack)
