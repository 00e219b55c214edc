import contextlib
import http.client
import select
import socket
import subprocess
import time
from pathlib import Path

import pytest

from support.paths import BUILD

DRIVER = BUILD / "san/tests/unit/agent/drive_status_server"


@contextlib.contextmanager
def serving(listen, prefix=()):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*prefix, DRIVER, listen], **pipes, text=True) as process:
        process.address = process.stdout.readline().strip()
        yield process
    assert process.returncode == 0


@pytest.fixture
def server():
    with serving("127.0.0.1:0") as process:
        process.port = int(process.address.split(":")[1])
        yield process


def set_mode(server, mode):
    print(mode, end="", file=server.stdin, flush=True)
    assert server.stdout.readline() == "set\n"


def fetch(server, path, method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection(server.address, timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def connect(server, source):
    return socket.create_connection(("127.0.0.1", server.port), 60, (source, 0))


def test_routes(server):
    assert fetch(server, "/healthz") == (200, "ok\n")
    assert fetch(server, "/healthz", "HEAD") == (200, "")
    assert fetch(server, "/readyz")[0] == 503
    set_mode(server, "r")
    assert fetch(server, "/readyz?verbose")[0] == 200
    assert fetch(server, "/")[0] == 404
    assert fetch(server, "/healthz", "POST", **{"Content-Length": str(2**40)})[0] == 405


def test_metrics_come_whole_or_not_at_all(server):
    status, text = fetch(server, "/metrics")
    assert (status, text.count("\n")) == (200, 300000)
    set_mode(server, "f")
    assert fetch(server, "/metrics") == (500, "cannot collect metrics\n")


def test_a_large_request_is_refused(server):
    with contextlib.suppress(ConnectionError):  # a reset can overtake the answer
        assert fetch(server, "/healthz", padding="x" * 20000)[0] == 431
    assert fetch(server, "/healthz")[0] == 200


def test_ipv6():
    with serving("[::1]:0") as server:
        assert server.address.startswith("[::1]:")
        assert fetch(server, "/healthz")[0] == 200


def test_no_host_means_every_address():
    with serving(":9464", prefix=["unshare", "--net"]) as server:
        assert server.address == "[::]:9464"


@pytest.mark.parametrize("listen", ["", "9464", "::1:80", "[::1]", "[]:80", "a:b", ":65536", ":-1"])
def test_a_malformed_address_is_explained(listen):
    done = subprocess.run([DRIVER, listen], input="", capture_output=True, text=True)
    assert (done.returncode, "HOST:PORT" in done.stdout) == (1, True)


def test_a_taken_port_is_explained(server):
    done = subprocess.run([DRIVER, server.address], input="", capture_output=True, text=True)
    assert "Address already in use; give --listen another" in done.stdout


def test_one_peer_cannot_take_every_connection(server):
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(connect(server, "127.0.0.2")) for _ in range(70)]
        assert crowd[-1].recv(1) == b""
        assert fetch(server, "/healthz")[0] == 200
        assert not select.select(crowd[:16], [], [], 0)[0]


def test_serving_resumes_after_the_connection_limit(server):
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(connect(server, f"127.0.1.{n}")) for n in range(1, 66)]
        crowd[-1].sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert not select.select([crowd[-1]], [], [], 0.2)[0]
        for connection in crowd[:-1]:
            connection.close()
        assert b" 200 " in crowd[-1].recv(100)


def test_a_client_that_trickles_is_cut_off(server):
    with connect(server, "127.0.0.1") as slow, pytest.raises(ConnectionError):
        slow.sendall(b"GET /healthz HTTP/1.1\r\nPadding: ")
        for _ in range(300):
            slow.sendall(b"x")
            time.sleep(0.2)


def test_an_idle_server_never_wakes(server):
    def switches():
        time.sleep(0.5)
        lines = Path(f"/proc/{server.pid}/status").read_text().splitlines()
        return [line for line in lines if "ctxt_switches" in line or line.startswith("Threads")]

    fetch(server, "/healthz")
    assert "Threads:\t1" in switches()
    assert any(switches() == switches() for _ in range(20))
