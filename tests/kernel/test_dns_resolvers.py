"""Lookups that are not one datagram to port 53: fan-out, load balancers and TCP Fast Open."""

import contextlib
import os
import socket
import subprocess
import time

import pytest

from support.dns_client import ask, dns_network, logged_outcomes
from support.dns_server import DnsServer, framed, query, read_framed
from support.paths import CHECKOUT, WORKLOADS
from support.scenes import kinds
from support.waiting import wait_for

SERVERS = ("127.0.0.2", "127.0.0.3", "127.0.0.4")
BACKEND_PORT = 8053
NAMES = [f"shard{i}.test." for i in range(10)]


@pytest.fixture(scope="module")
def musl(tmp_path_factory):
    program = tmp_path_factory.mktemp("musl") / "resolve"
    source = CHECKOUT / "tests/workloads/resolve.c"
    subprocess.run(["musl-gcc", "-static", "-o", program, source], check=True)
    return program


@pytest.fixture
def network(pod_node):
    with dns_network(pod_node) as network:
        yield network
        network.end_test()


@pytest.fixture
def client(network):
    return network.client()


@pytest.fixture
def serve(network):
    """Starts one of SERVERS for each name, which answers every query as if it had that name."""
    with contextlib.ExitStack() as stack:

        def start(name, address):
            server = DnsServer(network.near, rename=lambda _: name, address=f"::ffff:{address}")
            return stack.enter_context(server)

        yield lambda *names: [*map(start, names, SERVERS)]


def dns_losses(network):
    return {key: count for key, count in network.node.agent.losses().items() if "dns" in key}


def resolve_at(client, servers, *names, options="", **more):
    others = "".join(f"nameserver {address}\n" for address in SERVERS[1 : len(servers)])
    return client.resolve(*names, server=SERVERS[0], settings=others + options, **more)


@pytest.mark.parametrize(
    "behaviours",
    ["ok ok ok", "ok drop", "drop ok", "servfail delay-20", "refused servfail delay-20"],
)
def test_musl_asks_all_its_servers_and_that_is_one_lookup(client, serve, musl, behaviours):
    servers = serve(*behaviours.split())
    assert resolve_at(client, servers, *NAMES, program=musl) == [2] * len(NAMES)
    totals = client.totals()
    assert (totals["queries"], totals["timeouts"], totals["failures"]) == (2 * len(NAMES), 0, 0)
    assert totals["wait_s"] >= 0.02 * len(NAMES) * ("delay" in behaviours)
    wait_for(lambda: all(len(each.log) >= 2 * len(NAMES) for each in servers), "every copy")


@pytest.mark.parametrize(
    ("behaviours", "outcome"), [("servfail servfail", "servfail"), ("servfail drop", "timeout")]
)
def test_musl_without_an_answer(client, serve, musl, behaviours, outcome):
    servers, options = serve(*behaviours.split()), "options timeout:1 attempts:1"
    assert resolve_at(client, servers, "a.test.", options=options, program=musl) == [0]
    wait_for(lambda: client.outcomes().total() >= 2, "the lookups to be settled")
    assert client.outcomes() == {outcome: 2}
    assert client.totals()["timeout_wait_s"] >= 0.5 * (outcome == "timeout")


@pytest.mark.each_kernel
@pytest.mark.parametrize("first", ["ok", "servfail"])
def test_the_first_server_replies_before_the_second_is_asked(client, serve, first):
    serve(first, "ok")
    late = 0
    for ident in range(5):
        with client.unconnected() as udp:
            began = time.monotonic()
            for address in SERVERS[:2]:
                udp.sendto(query("a.test", ident=ident), (address, 53))
                udp.recv(512)
            late += time.monotonic() - began >= 0.25
    assert 5 <= client.outcomes()["ok"] <= client.outcomes().total() <= 5 + late


def test_a_failure_is_final_if_no_other_server_is_asked_or_waited_for(client, serve):
    serve("servfail", "drop")
    left_open = client.unconnected()
    for _ in range(3):
        left_open.sendto(query("a.test"), (SERVERS[0], 53))
        left_open.recv(512)
    wait_for(lambda: client.outcomes() == {"servfail": 3}, "each retry's failure")
    with client.unconnected() as udp:
        for address in reversed(SERVERS[:2]):
            udp.sendto(query("a.test"), (address, 53))
        udp.recv(512)
    wait_for(lambda: client.outcomes().total() == 4, "the lookup to be settled")
    assert client.outcomes() == {"servfail": 4}


@pytest.mark.parametrize("first", ["servfail", "drop"])
def test_glibc_asks_one_server_after_the_other_and_each_counts(client, serve, first):
    servers = serve(first, "ok")
    assert resolve_at(client, servers, "a.test.", options="options timeout:1") == [2]
    logged = logged_outcomes(servers[0].log + servers[1].log)
    wait_for(lambda: client.outcomes().total() >= logged.total(), "the queries to be settled")
    assert client.outcomes() == logged
    assert logged.total() == 4


@pytest.fixture
def backend(network, client):
    """A server on another port, to which a load balancer sends what the client sends to 53."""
    command = [WORKLOADS / "socket_balancer", client.pod.cgroup.path, str(BACKEND_PORT)]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as balancer,
        DnsServer(network.far, port=BACKEND_PORT) as server,
    ):
        assert balancer.stdout.readline() == b"attached\n"
        yield server
    assert not network.server.log


@pytest.mark.each_kernel
@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_behind_a_socket_load_balancer(network, client, backend, musl, family):
    names, server = ["a.test.", "nxdomain.test."], getattr(network.far, family)
    for settings in ("", "options edns0 trust-ad", "options use-vc"):
        assert client.resolve(*names, server=server, settings=settings) == [2, 0]
    assert client.resolve(*names, server=server, program=musl) == [2, 0]
    assert len(ask(client.udp(server), "bare.refused.test")) == 12
    assert {entry.transport for entry in backend.log} == {"udp", "tcp"}
    assert (
        client.outcomes() == logged_outcomes(backend.log) == {"ok": 8, "nxdomain": 8, "refused": 1}
    )


@pytest.mark.parametrize("settings", ["", "options use-vc"], ids=["udp", "tcp"])
def test_a_wait_behind_a_load_balancer_is_put_down_to_dns(client, backend, settings):
    assert client.resolve(*["delay-400.test."] * 5, settings=settings) == [2] * 5
    report = client.pod.finish()
    assert report["wall"]["by"]["dns_s"] >= 0.8 * 5 * 0.4
    assert report["wall"]["by"]["network_s"] == 0
    assert "dns_slow" in kinds(report)


def test_an_unconnected_socket_behind_dnat_in_its_own_namespace(network, client, musl):
    """As Docker's resolver is reached."""
    rule = f"ip daddr 127.0.0.11 udp dport 53 dnat ip to 127.0.0.11:{BACKEND_PORT}"
    network.near.set_rules("output", rule, kind="nat")
    with DnsServer(network.near, BACKEND_PORT, address="::ffff:127.0.0.11") as server:
        assert client.resolve("a.test.", server="127.0.0.11", program=musl) == [2]
    assert client.outcomes() == logged_outcomes(server.log) == {"ok": 2}


def test_what_only_resembles_a_query_on_another_port_is_not_counted(network, client):
    whole, losses = query("a.test"), dns_losses(network)
    multicast, netbios = query("a.local", flags=0), query("a", kind=32)
    others = [multicast, netbios, whole + b"more", whole[:-1], whole[:-1] + b"\3", bytes(64)]
    with network.near.socket(kind=socket.SOCK_DGRAM) as echo, network.near.socket() as listener:
        for each in (echo, listener):
            each.bind(("127.0.0.1", BACKEND_PORT))
        listener.listen()
        udp = client.sockets.connect("127.0.0.1", BACKEND_PORT, socket.SOCK_DGRAM)
        for message in (*others, os.urandom(1200)):
            udp.send(message)
            echo.sendto(*echo.recvfrom(2048))
            assert udp.recv(2048) == message
            client.sockets.connect("127.0.0.1", BACKEND_PORT).sendall(framed(message))
        assert client.totals()["queries"] == 0
    assert dns_losses(network) == losses


@pytest.mark.each_kernel
@pytest.mark.parametrize("port", [53, BACKEND_PORT])
@pytest.mark.parametrize("mode", [0x207, 0x5], ids=["taken", "sent again"])
def test_a_query_in_a_syn(network, client, mode, port):
    """The modes need no cookie. In the second, the server has Fast Open off."""
    network.near.sysctl("ipv4/tcp_fastopen", mode)
    losses = dns_losses(network)
    with DnsServer(network.near, port) as server:
        for _ in range(5):
            tcp = client.sockets.socket()
            tcp.sendto(framed(query("first.test")), socket.MSG_FASTOPEN, ("127.0.0.1", port))
            with tcp.makefile("rb") as replies:
                assert read_framed(replies)
                tcp.sendall(framed(query("nxdomain.test", ident=2)))
                assert read_framed(replies)
        assert client.outcomes() == logged_outcomes(server.log) == {"ok": 5, "nxdomain": 5}
        # It would count as lost if its stream had seemed to have a gap.
        tcp.sendall(framed(query("drop.test", ident=3)))
        assert client.totals()["queries"] == 11
    assert dns_losses(network) == losses
    counters = network.near.counters()
    assert counters["TcpExtTCPFastOpenActive" + ("" if mode == 0x207 else "Fail")] == 5
