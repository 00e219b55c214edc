"""Waits for peers outside the run, and what TCP did to them."""

import contextlib
import socket
import threading
import time

import pytest

from support import netns
from support.dns_server import DnsServer
from support.node import run_node
from support.scenes import assert_class, finding, kinds, play, scene

PORT = 9000


@pytest.fixture
def ends():
    with netns.pair() as both:
        yield both


@contextlib.contextmanager
def serving(namespace, reply, port=PORT):
    """`reply(connection)` answers each line."""

    def talk(connection):
        with connection, contextlib.suppress(OSError):
            while connection.recv(64):
                reply(connection)

    def accept_all():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=talk, args=(listener.accept()[0],), daemon=True).start()

    with namespace.entered():
        listener = socket.create_server(("", port))
    with listener:
        threading.Thread(target=accept_all, daemon=True).start()
        yield
        listener.shutdown(socket.SHUT_RDWR)


def slowly(connection):
    time.sleep(0.045)
    connection.sendall(b"ok")


def at_once(connection):
    connection.sendall(b"ok")


@pytest.mark.each_kernel
@pytest.mark.parametrize("how", ["new_connections", "polled_connections", "event_loop"])
def test_a_slow_peer_is_named_as_the_run_looked_it_up(pod_node, ends, how, tolerance):
    near, far = ends
    command = near.wrap(scene(f"network.{how}", "minio.data", PORT), f"nameserver {far.ipv4}")
    with DnsServer(far), serving(far, slowly):
        truth, report = play(pod_node, command)

    by = report["wall"]["by"]
    assert 30 * 0.045 * (1 - 2 * tolerance) <= by["network_s"] <= truth["lost"] * (1 + tolerance)
    remote = finding(report, "remote_wait")
    assert remote["chain_end"]["peer_name"] == f"minio.data:{PORT}"
    assert "on a new connection each time" in remote["summary"]
    assert remote["advice"].startswith("Reuse connections")
    assert report["totals"]["tcp"]["connections"] == 30


def test_a_peer_that_takes_as_long_as_a_delayed_ack_is_not_blamed_on_nagle(pod_node, ends):
    near, far = ends
    with serving(far, slowly):
        truth, report = play(pod_node, near.wrap(scene("network.one_connection", far.ipv4, PORT)))

    assert_class(report, "network", truth["lost"], 0.1)
    remote = finding(report, "remote_wait")
    assert remote["chain_end"]["peer"] == f"{far.ipv4}:{PORT}"
    assert "TCP_NODELAY" not in remote["advice"] and "new connection" not in remote["summary"]


def test_nagle_on_the_servers_side_is_recognised(pod_node, ends):
    def in_two_writes(connection):
        connection.sendall(b"o")
        connection.sendall(b"k")

    near, far = ends
    with serving(far, in_two_writes):
        _, report = play(pod_node, near.wrap(scene("network.one_connection", far.ipv4, PORT, 40)))

    assert "TCP_NODELAY on the server" in finding(report, "remote_wait")["advice"]


def test_syns_that_a_live_peer_drops_are_loss(pod_node, ends):
    near, far = ends
    far.set_rules("input", f"tcp dport {PORT} tcp flags == syn numgen inc mod 4 == 3 drop")
    with serving(far, at_once):
        _, report = play(pod_node, near.wrap(scene("network.new_connections", far.ipv4, PORT, 10)))

    resent = near.counters()["TcpExtTCPSynRetrans"]
    assert resent == 3
    assert kinds(report) == ["tcp_loss"]
    assert finding(report, "tcp_loss")["seconds"] == pytest.approx(resent, rel=0.1)
    assert "accept queue" in finding(report, "tcp_loss")["advice"]


@pytest.fixture
def unhurried_node(tmp_path):
    """No window closes on a wait before its retransmit has shown it to be loss."""
    with run_node(tmp_path, "--window", "60s") as node:
        node.root.set_cpu_weight(100)
        yield node


def test_one_retransmit_does_not_make_loss_of_a_wait_for_a_peer_not_yet_up(unhurried_node, ends):
    near, far = ends
    first_request = f"tcp dport {PORT} tcp flags & psh == psh numgen inc mod 1000 == 0 drop"
    far.set_rules("input", first_request, f"tcp dport {PORT + 1} drop")
    threading.Timer(2.8, far.set_rules, ("input",)).start()
    with serving(far, at_once), serving(far, at_once, PORT + 1):
        truth, report = play(
            unhurried_node, near.wrap(scene("network.two_peers", far.ipv4, PORT, PORT + 1))
        )

    assert report["replicas"][0]["costs"]["tcp_loss"] == pytest.approx(truth["lost"], abs=0.06)
    assert kinds(report) == ["remote_wait"]
    assert finding(report, "remote_wait")["seconds"] == pytest.approx(truth["late"], rel=0.1)
    assert "to connect to" in finding(report, "remote_wait")["summary"]


def test_loss_on_a_download_is_seen_though_the_far_end_retransmits(pod_node, ends):
    near, far = ends
    size = 1 << 17
    far.ip("link set veth0 gso_max_segs 1")
    near.set_rules("input", "meta length > 1000 numgen inc mod 5 == 4 drop")
    with serving(far, lambda connection: connection.sendall(bytes(size))):
        command = scene("network.downloads", far.ipv4, PORT, size)
        truth, report = play(pod_node, near.wrap(command))

    assert far.counters()["TcpRetransSegs"] > 100 * near.counters()["TcpRetransSegs"]
    # Over a veth, the reader's own system calls carry the packets of both ends.
    assert set(kinds(report)) - {"kernel_cpu"} == {"tcp_loss"}
    assert finding(report, "tcp_loss")["seconds"] == pytest.approx(truth["lost"], rel=0.25)
    assert f"packets from {far.ipv4}" in finding(report, "tcp_loss")["summary"]


@pytest.mark.parametrize("early", [0, 1])
def test_a_late_batch_waits_for_a_reply_that_takes_several_windows(pod_node, ends, early):
    near, far = ends
    command = near.wrap(scene("network.late_batch", far.ipv4, PORT, early))
    with serving(far, lambda connection: (time.sleep(4), at_once(connection))):
        truth, report = play(pod_node, command)

    assert kinds(report) == ["remote_wait"]
    assert finding(report, "remote_wait")["seconds"] == pytest.approx(truth["lost"], rel=0.1)


def test_a_late_batch_waits_for_a_lookup_that_times_out(pod_node, ends):
    near, far = ends
    resolver = f"nameserver {far.ipv4}\noptions timeout:4 attempts:1"
    far.set_rules("input", "udp dport 53 drop")
    truth, report = play(pod_node, near.wrap(scene("network.late_batch", "a.b.", PORT), resolver))

    assert kinds(report) == ["dns_timeouts"]
    assert finding(report, "dns_timeouts")["seconds"] == pytest.approx(truth["lost"], rel=0.1)
