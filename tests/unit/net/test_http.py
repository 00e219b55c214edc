"""The libcurl wrapper. The export layer's tests cover TLS, timeouts and proxies."""

import socket
import subprocess
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.paths import BUILD

DRIVER = BUILD / "san/tests/unit/net/drive_http"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.seen.append((self.client_address, self.command, self.headers["X-Key"], sent))
        status, body, headers = self.server.reply
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.reply = [], (200, b"", {})
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def drive(*arguments, **env):
    return subprocess.check_output([DRIVER, *arguments], env=env, text=True, timeout=60)


def test_requests_share_a_connection(server):
    assert drive("post", server.url, "X-Key: value") == "200 0 []\n" * 2
    first, second = server.seen
    assert first == second
    assert first[1:] == ("POST", "value", b"a\0b")


@pytest.mark.parametrize(
    "mode, reply, expected",
    [
        ("get", (200, b"x" * 16, {}), f"200 0 [{'x' * 16}]"),
        ("get", (200, b"x" * 17, {}), "EMSGSIZE the reply from 127.0.0.1 is over 16 bytes"),
        ("get", (302, b"", {"Location": "/elsewhere"}), "302 0 []"),
        ("get", (429, b"", {"Retry-After": 7}), "429 7 []"),
        ("get", (503, b"", {"Retry-After": formatdate(0, usegmt=True)}), "503 0 []"),
        ("stream", (200, b"x" * 40, {}), f"{'x' * 40}200 0 []"),
        ("stream", (410, b"gone", {}), "410 0 [gone]"),
        ("stream", (200, b"!", {}), "ESTALE "),
        ("get", (200, b"cut", {"Content-Length": 9, "Connection": "close"}), "ECONNREFUSED "),
    ],
)
def test_replies(server, mode, reply, expected):
    server.reply = reply
    assert [line[: len(expected)] for line in drive(mode, server.url).splitlines()] == [
        expected
    ] * 2


def test_retry_after_may_be_a_date(server):
    server.reply = (503, b"", {"Retry-After": formatdate(time.time() + 1000, usegmt=True)})
    assert 900 < int(drive("get", server.url).split()[1]) <= 1000


def test_bad_requests_fail_without_quoting_a_secret(server, tmp_path):
    for arguments in (
        [server.url, "X-Key: s3cret\r\nX-Other: 1"],
        ["http://user:s3cret@127.0.0.1:99999/"],
        [tmp_path.as_uri()],
        [server.url.replace("http://", "ftp://user:s3cret@")],
    ):
        output = drive("get", *arguments)
        assert output.startswith("EINVAL ") and "s3cret" not in output
    output = drive("get", "http://peer.invalid/", http_proxy="http://user:s3cret@127.0.0.1:99999")
    assert output.startswith("ECONNREFUSED ") and "s3cret" not in output
    assert server.seen == []


def test_cancel_wakes_a_blocked_request_and_fails_the_next():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        command = [DRIVER, "cancel", f"http://127.0.0.1:{silent.getsockname()[1]}/"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, **pipes, text=True) as client, silent.accept()[0] as peer:
            assert peer.recv(3) == b"GET"
            output = client.communicate(timeout=60)[0]
    assert [line.split()[0] for line in output.splitlines()] == ["ECANCELED"] * 2
