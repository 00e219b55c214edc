"""What the DNS probe skips, loses and holds. These count losses, so they have their own agents."""

import contextlib
import signal
import socket
import subprocess

import pytest

from support import cgroups, netns
from support.agent import Agent
from support.dns_client import ask, bpftool, dns_network, pending_maps
from support.dns_server import DnsServer, framed, query
from support.node import MANY_PODS, run_node
from support.paths import WORKLOADS
from support.pod_sockets import PodSockets
from support.waiting import wait_for

MAX_IN_FLIGHT = 8192
DNS_ONLY = ("--disable", "tcp,offcpu,block,process")
HEADER, TYPE_AND_CLASS = query("")[:12], b"\0\1\0\1"
MALFORMED = [
    *(HEADER[:size] for size in range(13)),
    query("cut.test")[:-1],
    HEADER + b"\xc0\x0c" + TYPE_AND_CLASS,
    HEADER + b"\1a\xc0\x0c" + TYPE_AND_CLASS,
    query("a" * 64 + ".test"),
    query(".".join(["a" * 63] * 3 + ["b" * 62])),
    query("a." * 200),
]


@pytest.fixture(scope="module")
def shared_network(tmp_path_factory):
    directory = tmp_path_factory.mktemp("node")
    with run_node(directory, *DNS_ONLY, env=MANY_PODS) as node, dns_network(node) as network:
        yield network


@pytest.fixture
def network(shared_network):
    yield shared_network
    shared_network.end_test()


@pytest.fixture
def silent_server(network):
    with network.near.socket(kind=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 53))
        yield server


def lost(network, cause):
    return network.node.agent.losses().get(("dns", cause), 0)


def wait_until_nothing_is_pending(network):
    for each in pending_maps(network.node.root):
        wait_for(lambda map_id=each: not bpftool("map", "dump", "id", map_id), "an empty map", 30)


def test_malformed_messages_are_counted_skipped_and_delivered(network, silent_server):
    client, before = network.client(), lost(network, "malformed")
    udp = client.udp("127.0.0.1")
    for message in MALFORMED:
        udp.send(message)
        received, asker = silent_server.recvfrom(512)
        reply = message[:2] + b"\x81" + message[3:] if len(message) > 2 else message
        silent_server.sendto(reply, asker)
        assert (received, udp.recv(512)) == (message, reply)
    ask(client.udp(), "whole.test")
    assert lost(network, "malformed") - before == 2 * len(MALFORMED)
    assert client.totals()["queries"] == 1


def test_a_malformed_message_does_not_derail_a_tcp_stream(network):
    client, before = network.client(), lost(network, "malformed")
    with network.near.socket() as listener:
        listener.bind(("127.0.0.1", 53))
        listener.listen()
        tcp = client.tcp("127.0.0.1")
        tcp.sendall(b"".join(map(framed, [*MALFORMED, query("whole.test")])))
        with listener.accept()[0] as served:
            served.sendall(framed(query("whole.test", flags=0x8000)))
            tcp.recv(512)
    assert lost(network, "malformed") - before == len(MALFORMED)
    assert client.outcomes() == {"ok": 1}


def test_a_reply_hidden_by_reordering_is_lost_and_no_timeout(network):
    """It starts in the middle of a segment that overtakes the one before."""
    client, before = network.client(), lost(network, "unmatched")
    names = ["first.test", "hidden.test"]
    replies = b"".join(framed(query(name, flags=0x8000).ljust(1000, b"\0")) for name in names)
    network.near.set_rules("input", "tcp sport 53 meta length 500-600 quota until 600 bytes drop")
    with network.near.socket() as listener:
        listener.bind(("127.0.0.2", 53))
        listener.listen()
        tcp = client.tcp("127.0.0.2")
        tcp.sendall(b"".join(framed(query(name)) for name in names))
        with listener.accept()[0] as served, tcp.makefile("rb") as stream:
            served.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            served.sendall(replies[:500])
            served.sendall(replies[500:])
            assert stream.read(len(replies)) == replies
    network.near.set_rules("input")
    wait_for(lambda: client.outcomes().total() == 2, "the hidden reply's query to be settled")
    assert client.outcomes() == {"ok": 1, "other": 1}
    assert lost(network, "unmatched") - before == 1


def test_nothing_is_pending_afterwards(network):
    client = network.client()
    client.resolve("plain.test", "truncate.test", "nxdomain.test")
    ask(client.udp(), "left-open.test")
    with client.udp() as udp:
        udp.send(query("drop.test"))
    with client.tcp() as tcp:
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        network.near.set_rules("output", "tcp dport 53 drop")
        tcp.sendall(framed(query("drop.sent-after-the-close.test")))
    network.near.set_rules("output")
    wait_for(lambda: client.outcomes()["timeout"] >= 2, "the unanswered queries to time out")
    assert client.outcomes()["timeout"] == 2
    assert client.outcomes().total() == len(network.server.log)
    wait_until_nothing_is_pending(network)


def test_queries_past_the_cap_are_counted_as_lost(network, silent_server):
    client, before = network.client(), lost(network, "tracking_full")
    udp, agent, tail = client.udp("127.0.0.1"), network.node.agent, query("flood.test")[2:]
    udp.settimeout(None)
    ask(client.udp(), "before.test")
    assert client.outcomes() == {"ok": 1}
    agent.send(signal.SIGSTOP)  # so that none times out meanwhile
    try:
        for ident in range(MAX_IN_FLIGHT + 500):
            udp.send(ident.to_bytes(2, "big") + tail)
    finally:
        agent.send(signal.SIGCONT)
    missed = lost(network, "tracking_full") - before
    report = client.pod.finish()
    assert missed >= 500
    kept = report["totals"]["dns"]["queries"] - 1
    assert kept == MAX_IN_FLIGHT + 500 - missed > MAX_IN_FLIGHT * 0.9
    assert "dns" in [gap["what"] for gap in report["not_measured"]]

    later = network.client()
    ask(later.udp(), "recovered.test")
    assert later.outcomes() == {"ok": 1}


@contextlib.contextmanager
def packet_counter(root):
    command = [WORKLOADS / "count_packets", root.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as counter:
        assert counter.stdout.readline() == b"attached\n"
        yield counter


def test_beside_other_programs_on_the_same_cgroup(tmp_path):
    with (
        cgroups.subtree() as root,
        netns.pair() as (near, far),
        DnsServer(far),
        packet_counter(root) as earlier,
        Agent(tmp_path, root.path, *DNS_ONLY) as agent,
        packet_counter(root) as later,
        PodSockets(root.child("client"), near) as sockets,
    ):
        udp = sockets.connect(far.ipv4, 53, socket.SOCK_DGRAM)
        for _ in range(10):
            ask(udp, "shared.test")
        assert agent.metric("runprobe_dns_duration_seconds_count") == 10
        agent.stop(signal.SIGKILL)
        wait_for(
            lambda: {p["name"] for p in bpftool("cgroup", "show", root.path)} == {"count_packets"},
            "only the other programs to remain",
        )
        ask(udp, "afterwards.test")
        assert [int(counter.communicate()[0]) for counter in (earlier, later)] == [22, 22]
