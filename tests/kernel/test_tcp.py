"""The TCP probe against the kernel's own counters, in a namespace that only the pod uses."""

import contextlib
import os
import socket
import struct
import threading
import time
from collections import namedtuple

import pytest

from support import netns
from support.pod_sockets import PodSockets
from support.waiting import wait_for

PORT, MEGABYTE = 7000, bytes(1 << 20)
FAMILIES = pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_INET6], ids=["v4", "v6"])
Info = namedtuple("Info", "rto_us retransmitted sent")


def info(connection):
    raw = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 140)
    return Info(*struct.unpack("8xI88xI32xI", raw))


def abort(connection):
    """Closes it so that it sends no more, and returns its last TCP_INFO."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with connection:
        return info(connection)


def reset_by_peer(ours, theirs):
    """Ends a connection with no last segments that could be lost, and returns its TCP_INFO."""
    abort(theirs)
    with pytest.raises(ConnectionResetError):
        ours.recv(1)
    with ours:
        return info(ours)


def transfer(sender, receiver, megabytes):
    def send():
        for _ in range(megabytes):
            sender.sendall(MEGABYTE)

    thread = threading.Thread(target=send, daemon=True)
    thread.start()
    for _ in range(megabytes):
        assert len(receiver.recv(len(MEGABYTE), socket.MSG_WAITALL)) == len(MEGABYTE)
    thread.join()


class Link:
    """The pod is in `near`. Its peers are in `far`, in the bystander's pod."""

    def __init__(self, node, stack):
        self.near, self.far = stack.enter_context(netns.pair())
        self.pod, self.bystander, self._stack = node.pod(), node.pod(), stack
        self.ours = stack.enter_context(PodSockets(self.pod.main, self.near))
        self.theirs = stack.enter_context(PodSockets(self.bystander.main, self.far))

    def connection(self, family=socket.AF_INET, accepted=False, address=None):
        """(The pod's end, the far end)."""
        server, client = (self.ours, self.theirs) if accepted else (self.theirs, self.ours)
        address = address or (self.near if accepted else self.far).address(family)
        with server.socket(family) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((address, PORT))
            listener.listen()
            outgoing = client.connect(address, PORT)
            outgoing.settimeout(None)
            incoming = self._stack.enter_context(listener.accept()[0])
        return (incoming, outgoing) if accepted else (outgoing, incoming)

    def shorten_timeouts(self):
        networks = ("10.53.0.0/25", "fd53:1::/80")
        self.near.ip(*(f"route add {each} dev veth0 rto_min 20ms" for each in networks))

    def wait_for_counter(self, name, least):
        wait_for(lambda: self.near.counters()[name] >= least, f"{name} to reach {least}")

    def finish(self):
        """(The pod's report, its TCP totals, the kernel's counters)."""
        counters, report = self.near.counters(), self.pod.finish()
        theirs = self.bystander.metric("runprobe_tcp_retransmits_total")
        assert theirs == self.far.counters()["TcpRetransSegs"]
        names = ("TcpRetransSegs", "TcpOutSegs", "TcpExtTCPTimeouts", "TcpExtTCPRetransFail")
        print(report["totals"]["tcp"], {name: counters[name] for name in names})
        return report, report["totals"]["tcp"], counters

    def retransmits(self, phase):
        return self.pod.metric("runprobe_tcp_retransmits_total", runprobe_tcp_phase=phase)


@pytest.fixture
def link(node):
    with contextlib.ExitStack() as stack:
        yield Link(node, stack)


@pytest.fixture
def spinner(link):
    """The bystander spins on the test's only CPU, so timers and ACKs interrupt it."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    process = link.bystander.main.spawn("sh", "-c", "while :; do :; done")
    yield
    os.sched_setaffinity(0, allowed)
    process.kill()
    process.wait()


@FAMILIES
@pytest.mark.parametrize("accepted", [False, True], ids=["outgoing", "accepted"])
def test_segments_equal_the_kernels_count(link, spinner, family, accepted):
    link.shorten_timeouts()
    ours, theirs = link.connection(family, accepted)
    peer = theirs.getsockname()[:2]
    link.far.set_rules("input", "meta l4proto tcp numgen inc mod 30 == 29 drop")
    transfer(ours, theirs, megabytes=6)
    link.far.lose(0)
    last = reset_by_peer(ours, theirs)
    report, totals, counters = link.finish()

    assert counters["TcpRetransSegs"] > 20
    assert totals["retransmitted_segments"] == pytest.approx(counters["TcpRetransSegs"], rel=0.01)
    assert link.retransmits("established") == totals["retransmitted_segments"]
    assert link.bystander.metric("runprobe_tcp_retransmits_total") == 0
    assert totals["timeouts"] == pytest.approx(counters["TcpExtTCPTimeouts"], rel=0.01)
    fast = totals["retransmitted_segments"] - totals["timeout_segments"]
    probes = counters["TcpExtTCPLossProbes"]
    assert 0 < 0.99 * counters["TcpExtTCPFastRetrans"] <= fast
    assert fast <= counters["TcpExtTCPFastRetrans"] + probes
    assert totals["affected_segments"] == pytest.approx(last.sent, rel=0.01)

    events = link.pod.events("runprobe.tcp.")
    assert {(e["network.peer.address"], e["network.peer.port"]) for e in events} == {peer}
    assert "tcp.download_loss" in [gap["what"] for gap in report["not_measured"]]


@FAMILIES
def test_syns_are_retransmits_of_the_connect_phase(link, family):
    link.far.lose(100)
    attempts = [link.ours.socket(family) for _ in range(3)]
    for attempt in attempts:
        attempt.setblocking(False)
        attempt.connect_ex((link.far.address(family), PORT))
    link.wait_for_counter("TcpRetransSegs", 3)
    for attempt in attempts:
        attempt.close()
    _, totals, counters = link.finish()
    assert totals["connect_segments"] == link.retransmits("connect") == counters["TcpRetransSegs"]
    assert totals["retransmitted_segments"] == totals["connect_segments"]
    assert totals["timeout_s"] >= totals["timeouts"] == counters["TcpExtTCPTimeouts"]
    event = link.pod.events("runprobe.tcp.timeout")[0]
    assert event["runprobe.tcp.phase"] == "connect"
    assert event["runprobe.duration_s"] == pytest.approx(1, rel=0.01)
    assert event["network.peer.address"] == link.far.address(family)


@FAMILIES
def test_syn_acks_are_charged_to_the_listener(link, family):
    link.far.lose(100)
    with link.ours.socket(family) as listener, link.theirs.socket(family) as caller:
        listener.bind((link.near.address(family), PORT))
        listener.listen()
        caller.setblocking(False)
        caller.connect_ex(listener.getsockname())
        link.wait_for_counter("TcpRetransSegs", 1)
    _, totals, counters = link.finish()
    assert totals["connect_segments"] == link.retransmits("connect") == counters["TcpRetransSegs"]
    assert totals["timeouts"] == 0  # it is the caller that waits
    peers = {event["network.peer.address"] for event in link.pod.events("runprobe.tcp.")}
    assert peers == {link.far.address(family)}


def test_timeouts_and_their_length(link):
    link.near.sysctl("ipv4/tcp_early_retrans", 0)  # no tail loss probe comes first
    ours, theirs = link.connection()
    link.far.lose(100)
    first_s = info(ours).rto_us / 1e6
    ours.sendall(bytes(8000))
    link.wait_for_counter("TcpExtTCPTimeouts", 2)
    link.far.lose(0)
    theirs.recv(8000, socket.MSG_WAITALL)
    last = abort(ours)  # which zeroes the socket's counters
    _, totals, counters = link.finish()
    assert totals["timeouts"] == counters["TcpExtTCPTimeouts"] < totals["timeout_segments"]
    assert totals["timeout_segments"] == counters["TcpRetransSegs"]
    assert totals["timeout_segments"] < totals["affected_segments"] <= last.sent
    assert totals["timeout_s"] == pytest.approx(first_s * (2 ** totals["timeouts"] - 1), rel=0.01)
    assert {event["runprobe.tcp.cause"] for event in link.pod.events("runprobe.tcp.")} == {
        "timeout"
    }


def test_failed_attempts_are_left_out(link):
    ours, _ = link.connection()
    link.far.lose(100)
    link.near.set_rules("output", "meta l4proto tcp numgen inc mod 1000000 > 1 drop")
    ours.sendall(b"lost on the way, resent once, and then refused by the sender's own firewall")
    link.wait_for_counter("TcpExtTCPRetransFail", 2)
    abort(ours)
    _, totals, counters = link.finish()
    sent = counters["TcpRetransSegs"] - counters["TcpExtTCPRetransFail"]
    assert totals["retransmitted_segments"] == sent == 1


@pytest.mark.each_kernel
def test_the_worst_peers_and_only_their_segments(link):
    link.shorten_timeouts()
    losses = {"10.53.0.11": 50, "10.53.0.12": 12, "10.53.0.13": 1_000_000}
    link.far.ip(*(f"address add {address}/24 dev veth0" for address in losses))
    rule = "ip daddr {} numgen inc mod {} == {} drop"
    link.far.set_rules("input", *(rule.format(a, n, n - 1) for a, n in losses.items()))
    truth = {}
    for address in losses:
        ours, theirs = link.connection(address=address)
        transfer(ours, theirs, megabytes=4)
        if (last := reset_by_peer(ours, theirs)).retransmitted:
            truth[address] = last
    report, totals, _ = link.finish()
    peers = {row["name"]: row["retransmitted_segments"] for row in report["peers"]}
    assert len(peers) >= 2
    assert peers == pytest.approx({a: last.retransmitted for a, last in truth.items()}, rel=0.01)
    assert list(peers.values()) == sorted(peers.values(), reverse=True)
    assert totals["affected_segments"] == pytest.approx(sum(x.sent for x in truth.values()), abs=9)


@pytest.mark.guest_only
def test_netem_loss_and_delay(link):
    # A socket learns this as it connects. Of a few large packets, none may be lost.
    link.near.ip("link set veth0 gso_max_segs 4")
    ours, theirs = link.connection()
    link.near.run("tc", "-batch", "-", input="qdisc add dev veth0 root netem delay 5ms loss 5%\n")
    transfer(ours, theirs, megabytes=2)
    abort(ours)
    _, totals, counters = link.finish()
    assert counters["TcpRetransSegs"] > 10
    assert totals["retransmitted_segments"] == pytest.approx(counters["TcpRetransSegs"], rel=0.01)


def test_the_wait_before_a_tail_loss_probe_is_counted(link):
    ours, theirs = link.connection()
    link.far.set_rules(
        "input", f"tcp dport {PORT} tcp flags & psh == psh numgen inc mod 2 == 0 drop"
    )
    began = time.monotonic()
    for _ in range(5):
        ours.sendall(b"?")
        theirs.sendall(theirs.recv(1))
        ours.recv(1)
    waited_s = time.monotonic() - began
    reset_by_peer(ours, theirs)
    _, totals, counters = link.finish()
    assert counters["TcpExtTCPLossProbes"] >= 3 and totals["probe_s"] > totals["timeout_s"]
    assert 0.5 * waited_s < totals["probe_s"] + totals["timeout_s"] <= waited_s
    assert totals["probe_s"] >= 0.2 * counters["TcpExtTCPLossProbes"]
