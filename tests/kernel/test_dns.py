"""The DNS probe against a server's own log. The server's pod is each test's bystander."""

import contextlib
import os
import socket
import subprocess
import threading
import time
import uuid
from collections import Counter

import pytest

from support.agent import clean_environment, report
from support.dns_client import ask, dns_network, logged_outcomes
from support.dns_server import AAAA, TXT, A, DnsServer, framed, query, read_framed
from support.paths import RUNPROBE, WORKLOADS
from support.waiting import wait_for

BOTH_FAMILIES = pytest.mark.parametrize("family", ["ipv4", "ipv6"])
LONGEST_NAME = ".".join(["a" * 63] * 3 + ["b" * 56, "test"])
SERVICE = {"ipv4": "10.53.96.10", "ipv6": "fd53:96::10"}


@pytest.fixture(scope="module")
def shared_network(shared_node):
    with dns_network(shared_node) as network:
        yield network


@pytest.fixture
def network(shared_network):
    yield shared_network
    shared_network.end_test()


@pytest.fixture
def client(network):
    return network.client()


@pytest.fixture
def log(network):
    return network.server.log


def described(event):
    keys = ("name", "dns.question.name", "runprobe.dns.type", "runprobe.dns.outcome")
    return tuple(event[key] for key in keys)


@BOTH_FAMILIES
@pytest.mark.each_kernel
def test_counts_equal_the_log_with_the_c_library(network, client, log, family):
    names = [f"shard{i}.test" for i in range(20)]
    failing = ["nxdomain.test.", "servfail.test.", "refused.test."]
    found = client.resolve(*names, *failing, server=getattr(network.far, family))
    assert found == [2] * 20 + [0] * 3
    assert client.outcomes() == logged_outcomes(log)
    totals, logged = client.totals(), logged_outcomes(log)
    assert totals["queries"] == len(log) >= 46
    assert totals["nxdomain"] == logged["nxdomain"]
    assert totals["failures"] == logged["servfail"] + logged["refused"]


@BOTH_FAMILIES
def test_events_have_the_name_type_server_and_outcome(network, client, log, family):
    server, udp = getattr(network.far, family), client.udp(getattr(network.far, family))
    ask(udp, "Delay-50.TeSt", kind=AAAA)
    ask(udp, "NXdomain.test", kind=33)
    ask(udp, "servfail.test", kind=TXT)
    ask(udp, "refused.test", kind=999)
    ask(udp, "notimp.test")
    assert client.outcomes() == logged_outcomes(log)
    client.pod.finish()
    events = client.pod.events("runprobe.dns.")
    assert sorted(map(described, events)) == [
        ("runprobe.dns.failed", "notimp.test", "A", "other"),
        ("runprobe.dns.failed", "refused.test", "TYPE999", "refused"),
        ("runprobe.dns.failed", "servfail.test", "TXT", "servfail"),
        ("runprobe.dns.nxdomain", "nxdomain.test", "SRV", "nxdomain"),
        ("runprobe.dns.slow", "delay-50.test", "AAAA", "ok"),
    ]
    assert {
        (e["network.peer.address"], e["network.transport"], e["ml.run.id"]) for e in events
    } == {(server, "udp", client.pod.run_id)}


def test_latency_lies_between_the_servers_delay_and_the_clients_wait(client, log):
    udp, waits = client.udp(), []
    for delay_ms in (40, 160, 320):
        began = time.monotonic()
        ask(udp, f"delay-{delay_ms}.test")
        waits.append(time.monotonic() - began)
    held = [entry.held_s for entry in log]
    for bound in (0.03125, 0.125, 0.25, 0.5):
        below = client.pod.metric("runprobe_dns_duration_seconds_bucket", le=str(bound))
        assert sum(s <= bound for s in waits) <= below <= sum(s <= bound for s in held)
    totals = client.totals()
    print(f"held {sum(held):.4f}, measured {totals['time_s']:.4f}, waited {sum(waits):.4f}")
    assert sum(held) <= totals["time_s"] == pytest.approx(totals["wait_s"])
    assert totals["time_s"] <= sum(waits)
    for event, least, most in zip(client.pod.events("runprobe.dns."), held, waits, strict=True):
        assert least <= event["runprobe.duration_s"] <= most


def test_no_answer_in_five_seconds_is_a_timeout(network, client):
    impatient = network.client()
    with impatient.udp() as udp:
        began = time.monotonic()
        udp.send(query("drop.test"))
        time.sleep(0.2)
    patience_s = time.monotonic() - began

    client.udp().send(query("drop.test"))
    early = client.outcomes()
    assert not early or time.monotonic() - began >= 5
    assert ask(client.udp(), "delay-5200.test")
    assert client.outcomes() == {"timeout": 2}
    totals = client.totals()
    assert (totals["queries"], totals["timeouts"]) == (2, 2)
    assert totals["time_s"] == totals["timeout_wait_s"] == pytest.approx(10)
    assert {described(event) for event in client.pod.events("runprobe.dns.")} == {
        ("runprobe.dns.timeout", name, "A", "timeout") for name in ("drop.test", "delay-5200.test")
    }
    totals = impatient.totals()
    assert totals["timeouts"] == 1
    assert 0.2 <= totals["time_s"] <= patience_s


def test_a_query_cut_short_by_its_pods_end_is_no_timeout_and_no_failure(client):
    client.udp().send(query("drop.test"))
    totals = client.totals()
    assert (totals["queries"], totals["timeouts"], totals["failures"]) == (1, 0, 0)
    assert client.pod.events("runprobe.dns.") == []


def test_the_wait_for_a_query_that_was_cut_short_is_not_put_down_to_a_slow_server(client):
    client.udp().send(query("drop.test"))
    time.sleep(0.5)
    totals = client.totals()
    assert totals["timeout_wait_s"] == totals["wait_s"] >= 0.5


def test_a_query_cut_short_by_the_end_of_exec_is_no_timeout(network, log, tmp_path):
    run, conf = uuid.uuid4().hex, f"nameserver {network.far.ipv4}"
    command = [RUNPROBE, "exec", "--run-id", run, "--store", tmp_path, "--"]
    command += [WORKLOADS / "resolve", "answered.test", "drop.test"]
    with subprocess.Popen(network.near.wrap(command, conf), env=clean_environment()) as process:
        try:
            wait_for(lambda: len(log) >= 4, "the unanswered queries", timeout=120)
        finally:
            process.terminate()
    totals = report(run, tmp_path)["totals"]["dns"]
    assert (totals["queries"], totals["timeouts"]) == (len(log), 0) == (4, 0)


def test_lookups_that_share_an_id_stay_apart(client, log):
    first, second = client.udp(), client.udp()
    began = time.monotonic()
    first.send(query("delay-300.test", A, ident=0))
    first.send(query("delay-300.test", AAAA, ident=0))
    first.send(query("delay-300.nxdomain.test", A, ident=0))
    second.send(query("delay-300.test", A, ident=0))
    for udp in (first, first, first, second):
        udp.recv(512)
    waited_s = time.monotonic() - began
    assert client.outcomes() == logged_outcomes(log) == {"ok": 3, "nxdomain": 1}
    totals = client.totals()
    assert totals["time_s"] >= 1.2
    assert 0.6 <= totals["wait_s"] <= 2 * waited_s


def test_a_retry_is_a_query_of_its_own(client, log):
    assert client.resolve("dropfirst.test", settings="options timeout:1 attempts:5") == [2]
    assert client.outcomes() == logged_outcomes(log) == {"timeout": 2, "ok": 2}
    assert 0.9 <= client.totals()["timeout_wait_s"] < 5


def test_an_answered_retry_does_not_hide_the_wait_for_its_unanswered_twin(client, log):
    """As glibc does when only the AAAA query is lost: both are sent again, A first."""
    udp = client.udp()
    for attempt in range(2):
        udp.send(query("host.test", ident=1))
        if attempt:
            udp.recv(512)
        udp.send(query("dropfirst.test", ident=2))
        udp.recv(512)
        time.sleep(0 if attempt else 0.5)
    assert client.outcomes() == logged_outcomes(log) == {"timeout": 1, "ok": 3}
    assert client.totals()["timeout_wait_s"] >= 0.5


def test_a_reply_matches_in_another_case_or_with_no_question(network, client):
    with network.near.socket(kind=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 53))
        udp = client.udp("127.0.0.1")
        udp.send(query("MiXeD.tEsT", ident=7))
        server.sendto(query("mIxEd.TeSt", ident=7, flags=0x8003), server.recvfrom(512)[1])
        udp.recv(512)
    assert len(ask(client.udp(), "bare.refused.test")) == 12
    assert client.outcomes() == {"nxdomain": 1, "refused": 1}


def test_every_mix_of_flags(client, log):
    udp = client.udp()
    for mix in range(128):  # AA, TC, RD, RA, Z, AD and CD
        ask(udp, f"flags-{0x8000 | mix << 4}.test", flags=mix << 4)
    assert client.outcomes() == {"ok": len(log)} == {"ok": 128}


@BOTH_FAMILIES
def test_edns_and_fragmented_replies(network, client, family):
    udp = client.udp(getattr(network.far, family))
    for size in (512, 1232, 4096):
        assert len(ask(udp, f"size-{size}.test", edns=True)) == size
    ask(udp, LONGEST_NAME, edns=True)
    assert client.outcomes() == {"ok": 4}


def test_headers_with_options(network, client):
    ipv4, ipv6 = client.udp(), client.unconnected(socket.AF_INET6)
    ipv4.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, b"\1\1\1\1")
    ipv6.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_DSTOPTS, b"\0\0\1\4\0\0\0\0")
    ask(ipv4, "options.test")
    ipv6.sendto(query("options.test"), (network.far.ipv6, 53))
    ipv6.recv(512)
    assert client.outcomes() == {"ok": 2}


def test_questions_outside_the_linear_part_of_a_packet(network, client):
    """sendfile leaves a query in the file's pages, and a tiny MTU spreads a reply's question."""
    name, udp = "nxdomain." + LONGEST_NAME[9:], client.udp()
    network.far.ip(f"route add {network.near.ipv4} dev veth0 mtu lock 68")
    with open(os.memfd_create("query"), "wb", buffering=0) as file:
        os.sendfile(udp.fileno(), file.fileno(), 0, file.write(query(name)))
    udp.recv(512)
    network.far.ip(f"route del {network.near.ipv4}", "route flush cache")
    assert client.totals()["nxdomain"] == 1
    assert [event["dns.question.name"] for event in client.pod.events("runprobe.dns.")] == [name]


@BOTH_FAMILIES
def test_tcp_after_truncation(network, client, log, family):
    assert client.resolve("truncate.delay-50.test", server=getattr(network.far, family)) == [2]
    assert [entry.transport for entry in log] == ["udp", "udp", "tcp", "tcp"]
    # The library closes its UDP socket at the first truncated reply, often before the second.
    assert client.outcomes() in ({"ok": 4}, {"ok": 3, "other": 1})
    client.pod.finish()
    assert {event["name"] for event in client.pod.events("runprobe.dns.")} == {"runprobe.dns.slow"}


def test_tcp_queries_cut_anywhere(client, log):
    tcp, message = client.tcp(), framed(query("nxdomain.test", edns=True))
    with tcp.makefile("rb") as replies:
        for cut in range(1, len(message)):
            tcp.sendall(message[:cut])
            tcp.sendall(message[cut:])
            assert read_framed(replies)
    assert client.totals()["nxdomain"] == len(log) == len(message) - 1
    assert {event["network.transport"] for event in client.pod.events("runprobe.dns.")} == {"tcp"}


@pytest.fixture
def one_cpu():
    """veth reorders packets that are sent from several CPUs."""
    allowed = os.sched_getaffinity(0)

    def confine(cpus):
        for thread in threading.enumerate():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread.native_id, cpus)

    confine({min(allowed)})
    yield
    confine(allowed)


@pytest.mark.usefixtures("one_cpu")
@pytest.mark.parametrize("segment_size", [100, 1400])
def test_tcp_pipelining_with_replies_over_many_segments(network, client, log, segment_size):
    names = ["size-4096.test", "nxdomain.test", LONGEST_NAME, "size-9000.test"] * 10
    network.far.ip("link set veth0 gso_max_segs 1")
    tcp = client.sockets.socket()
    tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, segment_size)
    tcp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    tcp.connect((network.far.ipv4, 53))
    tcp.sendall(b"".join(framed(query(name, ident=i)) for i, name in enumerate(names)))
    with tcp.makefile("rb") as replies:
        assert all(read_framed(replies) for _ in names)
    assert logged_outcomes(log) == {"ok": 30, "nxdomain": 10}
    assert client.outcomes() == logged_outcomes(log)


@pytest.mark.usefixtures("one_cpu")
def test_tcp_replies_after_a_lost_segment(network, client, log):
    """The first reply is dropped once, so the others arrive before it."""
    tcp, reordered = client.tcp(), network.near.counters()["TcpExtTCPOFOQueue"]
    network.near.set_rules("input", "tcp sport 53 meta length > 1000 quota until 1500 bytes drop")
    names = ["size-1200.test", "nxdomain.test", "refused.test", "last.test"]
    with tcp.makefile("rb") as replies:
        tcp.sendall(b"".join(framed(query(name, ident=i)) for i, name in enumerate(names)))
        assert all(read_framed(replies) for _ in names)
    network.near.set_rules("input")
    assert network.near.counters()["TcpExtTCPOFOQueue"] > reordered
    assert client.outcomes() == logged_outcomes(log)


@pytest.mark.parametrize("where", ["near", "far"])
def test_one_sample_behind_dnat(shared_node, where):
    with dns_network(shared_node) as network, DnsServer(network.far, port=5353) as backend:
        near, far, client = network.near, network.far, network.client()
        near.ip(*(f"route add {SERVICE[f]} via {getattr(far, f)}" for f in SERVICE))
        getattr(network, where).set_rules(
            "output" if where == "near" else "prerouting",
            f"ip daddr {SERVICE['ipv4']} meta l4proto {{tcp, udp}} dnat ip to {far.ipv4}:5353",
            f"ip6 daddr {SERVICE['ipv6']} meta l4proto {{tcp, udp}} dnat ip6 to [{far.ipv6}]:5353",
            kind="nat",
        )
        for address, outcome in zip(SERVICE.values(), ("nxdomain", "refused"), strict=True):
            ask(client.udp(address), f"{outcome}.test")
            tcp = client.tcp(address)
            tcp.sendall(framed(query(f"{outcome}.test")))
            tcp.recv(512)
        assert client.outcomes() == logged_outcomes(backend.log) == {"nxdomain": 2, "refused": 2}
        client.pod.finish()
        servers = [event["network.peer.address"] for event in client.pod.events("runprobe.dns.")]
        assert Counter(servers) == dict.fromkeys(SERVICE.values(), 2)
        network.end_test()


def test_one_sample_behind_a_cache_in_another_pod(network, client, log):
    cache, answer = network.client(), None
    listener, upstream, udp = cache.unconnected(), cache.udp(), client.udp("127.0.0.1")
    listener.bind(("127.0.0.1", 53))
    for _ in range(3):
        udp.send(query("cached.test"))
        _, asker = listener.recvfrom(512)
        answer = answer or ask(upstream, "cached.test")
        listener.sendto(answer, asker)
        udp.recv(512)
    assert client.outcomes() == {"ok": 3}
    assert cache.outcomes() == {"ok": len(log)} == {"ok": 1}


def test_search_path_misses_for_each_answer(client, log):
    settings = "search team.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5"
    names = ["data.delay-20.test", "logs.test", "logs.test", "direct.test.", "typo.nxdomain.test"]
    assert client.resolve(*names, settings=settings) == [2, 2, 2, 2, 0]
    wasted = [e for e in log if e.outcome == "nxdomain" and not e.name.startswith("typo")]
    totals = client.totals()
    assert totals["queries"] == len(log)
    assert (totals["searches"], totals["search_misses"]) == (6, len(wasted)) == (6, 18)
    assert 3 * 0.02 <= totals["search_wait_s"] < totals["wait_s"]


def test_a_storm_keeps_totals_exact_and_crowds_out_no_one(network, client, log):
    quiet, agent, udp = network.client(), network.node.agent, client.udp()
    losses = agent.losses()
    for burst in range(60):
        for ident in range(50):
            udp.send(query(f"n{burst}.nxdomain.test", ident=ident))
        if burst == 30:
            ask(quiet.udp(), "quiet.nxdomain.test")
        assert all(udp.recv(512) for _ in range(50))
    assert client.totals()["nxdomain"] == len(log) - 1 == 3000
    assert 0 < len(client.pod.events("runprobe.dns.")) <= 4 * len(client.pod.spans())
    assert agent.metric("runprobe_agent_events_limited_total", runprobe_signal="dns") > 2000
    assert {key: n for key, n in agent.losses().items() - losses.items() if "dns" in key} == {}
    (event,) = wait_for(lambda: quiet.pod.events("runprobe.dns."), "the quiet pod's event")
    assert event["dns.question.name"] == "quiet.nxdomain.test"
