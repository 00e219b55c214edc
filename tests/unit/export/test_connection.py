"""TLS, proxies and threads."""

import contextlib
import re
import select
import signal
import socket
import socketserver
import threading
import time

import pytest

from support.certs import make_certs
from support.otlp_peers import Reply
from support.otlp_samples import attrs, span
from support.silent_h2 import SilentH2
from support.waiting import wait_for

BOTH = pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
# An IPv6 address that leads to loopback, and is not among those that are never proxied.
MAPPED_LOOPBACK = "::ffff:7f00:1"


@BOTH
@pytest.mark.parametrize("mutual", [False, True])
def test_tls(receiver, exporter, certs, protocol, mutual):
    peer = receiver(protocol, certs=certs, require_client=mutual)
    identity = {
        "EXPORTER_OTLP_CLIENT_CERTIFICATE": certs.client_cert,
        "EXPORTER_OTLP_CLIENT_KEY": certs.client_key,
    }
    sender = exporter(peer, EXPORTER_OTLP_CERTIFICATE=certs.ca, **(identity if mutual else {}))
    sender.add_spans(span())
    assert (sender.flush(), peer.spans()) == ("", [span()])


@BOTH
@pytest.mark.parametrize("fault", ["unknown authority", "wrong name", "no client certificate"])
def test_nothing_is_sent_over_a_bad_handshake(receiver, exporter, certs, tmp_path, protocol, fault):
    other = make_certs(tmp_path, server_names="DNS:other.invalid")
    served = other if fault == "wrong name" else certs
    peer = receiver(protocol, certs=served, require_client=fault == "no client certificate")
    trusted = other if fault == "unknown authority" else served
    sender = exporter(peer, EXPORTER_OTLP_CERTIFICATE=trusted.ca, BSP_SCHEDULE_DELAY=0)
    sender.add_spans(span())
    wait_for(lambda: sender.health("retries_total") > 0, "a retry")
    assert peer.calls == []
    (line,) = sender.log().splitlines()
    assert "will be retried" in line


@pytest.mark.parametrize(
    "files, message",
    [
        ({"CERTIFICATE": "client_key"}, "OTLP_CERTIFICATE names a file with no PEM certificate"),
        ({"CLIENT_KEY": "ca"}, "OTLP_CLIENT_KEY names a file with no unencrypted PEM key"),
        ({"CLIENT_KEY": "client_key"}, "a certificate and its own key"),
        ({"CLIENT_KEY": "ca_key", "CLIENT_CERTIFICATE": "client_cert"}, "and its own key"),
    ],
)
def test_wrong_files_are_found_at_the_start(failing_exporter, certs, files, message):
    paths = {f"OTEL_EXPORTER_OTLP_{name}": getattr(certs, file) for name, file in files.items()}
    assert message in failing_exporter(OTEL_EXPORTER_OTLP_ENDPOINT="https://127.0.0.1:1", **paths)


@BOTH
def test_certificates_that_rotate_are_read_again(receiver, exporter, tmp_path, protocol):
    """The receiver comes back on its port with another authority, for both sides."""
    old, new = (make_certs(tmp_path / name) for name in ("old", "new"))
    (now := tmp_path / "now").symlink_to("old")
    peer = receiver(protocol, certs=old, require_client=True)
    sender = exporter(
        peer,
        EXPORTER_OTLP_CERTIFICATE=now / old.ca.name,
        EXPORTER_OTLP_CLIENT_CERTIFICATE=now / old.client_cert.name,
        EXPORTER_OTLP_CLIENT_KEY=now / old.client_key.name,
    )
    sender.add_spans(span(1))
    assert sender.flush() == ""
    now.unlink()
    sender.add_spans(span(2))
    assert sender.flush() == ""
    peer.default = Reply(peer.UNAVAILABLE, hang_up=True)
    peer.close()
    now.symlink_to("new")
    peer = receiver(protocol, certs=new, require_client=True, port=peer.port)
    sender.add_spans(span(3))
    assert (sender.flush(20), peer.spans()) == ("", [span(3)])


def test_a_connection_that_falls_silent_is_left(exporter, certs):
    with contextlib.closing(SilentH2(certs)) as peer:
        sender = exporter(
            EXPORTER_OTLP_ENDPOINT=peer.url,
            EXPORTER_OTLP_CERTIFICATE=certs.ca,
            EXPORTER_OTLP_TIMEOUT=2000,
        )
        for number in (1, 2):
            sender.add_spans(span(number))
            assert sender.flush(20) == ""
    assert peer.requests == [0, 0, 1]


class Tunnel(socketserver.StreamRequestHandler):
    """A proxy that takes every CONNECT to one port of loopback."""

    def handle(self):
        self.server.targets.append(self.rfile.readline().split()[1].decode())
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", self.server.upstream_port)) as upstream:
            other = {self.connection: upstream, upstream: self.connection}
            while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                self.server.bytes_up += len(data) if source is self.connection else 0
                other[source].sendall(data)


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.targets, server.bytes_up = True, [], 0
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@BOTH
def test_a_proxy_carries_a_compressed_request(receiver, exporter, proxy, tmp_path, protocol):
    certs = make_certs(tmp_path, server_names="DNS:collector.invalid")
    peer = receiver(protocol, certs=certs)
    proxy.upstream_port = peer.port
    sender = exporter(
        peer,
        EXPORTER_OTLP_ENDPOINT="https://collector.invalid:4317",
        EXPORTER_OTLP_CERTIFICATE=certs.ca,
        EXPORTER_OTLP_COMPRESSION="gzip",
        https_proxy=proxy.url,
    )
    sender.add_spans(span(attributes=attrs(padding="x" * 500_000)))
    assert (sender.flush(), proxy.targets) == ("", ["collector.invalid:4317"])
    assert proxy.bytes_up < 50_000


@BOTH
def test_loopback_is_never_proxied(receiver, exporter, proxy, protocol):
    peer = receiver(protocol)
    proxy.upstream_port = peer.port
    sender = exporter(peer, http_proxy=proxy.url, https_proxy=proxy.url, grpc_proxy=proxy.url)
    sender.add_spans(span())
    assert (sender.flush(), proxy.targets) == ("", [])


@BOTH
def test_an_ipv6_address_before_a_port_needs_no_brackets(receiver, exporter, protocol):
    """As Kubernetes expands $(NODE_IP)."""
    peer = receiver(protocol)
    sender = exporter(peer, EXPORTER_OTLP_ENDPOINT=f"http://{MAPPED_LOOPBACK}:{peer.port}")
    sender.add_spans(span())
    assert (sender.flush(), peer.spans()) == ("", [span()])


@BOTH
@pytest.mark.parametrize(
    ("no_proxy", "direct"),
    [
        ("a.invalid, ::ffff:7f00:0/104", True),
        ("0:0::FFFF:127.0.0.1", True),
        (f"[{MAPPED_LOOPBACK}]", True),
        ("::ffff:7f00:2/127,f00:1,", False),
    ],
)
def test_no_proxy_means_the_same_to_both(receiver, exporter, proxy, protocol, no_proxy, direct):
    peer = receiver(protocol)
    proxy.upstream_port = peer.port
    endpoint = f"http://[{MAPPED_LOOPBACK}]:{peer.port}"
    sender = exporter(
        peer, EXPORTER_OTLP_ENDPOINT=endpoint, http_proxy=proxy.url, no_proxy=no_proxy
    )
    sender.add_spans(span())
    sender.flush(0)
    wait_for(lambda: proxy.targets or peer.calls, "a request")
    assert bool(proxy.targets) != direct


def test_without_an_endpoint_there_is_no_thread(exporter):
    sender = exporter(EXPORTER_OTLP_PROTOCOL="grpc")
    sender.add_spans(span())
    assert (sender.flush(), len(sender.threads())) == ("", 1)
    assert sender.run("wants_metrics")[0] == 0


def status_fields(sender, name):
    """By thread, leaving out the main one and any that ends meanwhile."""
    fields = {}
    for thread in sender.threads():
        try:
            status = (thread / "status").read_text()
        except OSError:
            continue
        if thread.name != str(sender.process.pid):
            fields[thread.name] = re.search(rf"^{name}:\s*(\w+)", status, re.M)[1]
    return fields


def falls_silent(sender):
    before = status_fields(sender, "voluntary_ctxt_switches")
    time.sleep(1.2)  # longer than gRPC's timers
    return status_fields(sender, "voluntary_ctxt_switches") == before


@BOTH
def test_threads_take_no_signal_and_sleep_when_idle(receiver, exporter, protocol):
    peer = receiver(protocol)
    sender = exporter(peer)
    sender.add_spans(span(1))
    assert sender.flush() == ""
    masks = status_fields(sender, "SigBlk").values()
    assert len(masks) > 2 if protocol == "grpc" else len(masks) == 2
    assert all(int(mask, 16) >> (signal.SIGTERM - 1) & 1 for mask in masks)
    wait_for(lambda: falls_silent(sender), "the sender to fall silent")
    sender.add_spans(span(2))
    assert (sender.flush(), peer.spans()) == ("", [span(1), span(2)])
