"""`runprobe serve`, as a user with no privilege, on a store of made-up spans."""

import base64
import contextlib
import select
import socket
import subprocess
import threading
import uuid
from urllib.parse import quote, urljoin

import pytest

from support.agent import runprobe
from support.fake_tempo import FakeTempo
from support.html_reports import HOSTILE, parse
from support.made_runs import MadeRun
from support.served_runs import NOBODY, public_folder, serving, store_run
from support.waiting import wait_for

RESNET, BERT, ODD, UNKNOWN = (digit * 32 for digit in "abcd")
TOKEN = "made-up:token"
READS = 4


@pytest.fixture(scope="module")
def folder():
    with public_folder() as folder:
        store_run(folder / "store", RESNET, "ResNet-50", "vision")
        store_run(folder / "store", BERT, "bert", "speech")
        store_run(folder / "store", ODD, HOSTILE, "vision")
        (folder / "token").write_text(f"{TOKEN}\n")
        (folder / "token").chmod(0o644)
        yield folder


@pytest.fixture(scope="module")
def server(folder):
    with serving(folder, "--store", folder / "store") as server:
        yield server


def listed(server, search=""):
    return {link.text for link in parse(server.get(f"/?q={quote(search)}").text).all("a")}


def basic(login):
    return {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}


def connect(stack, server, request=b""):
    client = stack.enter_context(socket.create_connection((server.host, server.port), 60))
    client.sendall(request)
    return client


def is_closed(client):
    with contextlib.suppress(ConnectionError):
        return bool(select.select([client], [], [], 0)[0]) and not client.recv(4096)
    return True


def test_runs_are_listed_and_searched(server):
    assert listed(server) == {"ResNet-50", "bert", HOSTILE}
    assert listed(server, "resnet") == listed(server, "aaaa") == {"ResNet-50"}
    assert listed(server, "of-speech") == {"bert"}
    assert listed(server, "nothing") == set()
    assert [run["id"] for run in server.json("/api/runs?q=bert")["runs"]] == [BERT]
    assert parse(server.get(f"/?q={quote(HOSTILE)}").text).all("input")[0].attrs["value"] == HOSTILE


@pytest.mark.parametrize(
    "pasted",
    [BERT, f" {uuid.UUID(BERT)} ".upper(), f"https://plx.example/ui/acme/nlp/runs/{BERT}/logs"],
)
def test_a_pasted_id_or_url_leads_to_its_report(server, pasted):
    reply = server.get(f"/?q={quote(pasted)}")
    assert (reply.status, reply.headers["Location"]) == (303, f"runs/{BERT}")


def test_an_id_that_is_no_uuid_survives_in_a_link():
    run_id = "team/job 7?#%41é"
    with public_folder() as folder, serving(folder, "--store", folder / "store") as server:
        store_run(folder / "store", run_id, "odd")
        link = parse(server.get("/").text).one("a").attrs["href"]
        assert server.json(f"/api/{link}")["run"]["id"] == run_id
        assert server.get(f"/?q={quote(run_id)}").headers["Location"] == link


def test_links_stay_under_an_ingress_path(server):
    base = "https://ml.example/runprobe/"
    for path in ("", f"runs/{BERT}", f"runs/{UNKNOWN}", f"runs/{BERT}/profile.pb.gz", "other"):
        links = [a.attrs["href"] for a in parse(server.get(f"/{path}").text).all("a")]
        assert links
        for link in links:
            assert urljoin(base + path, link).startswith(base)
            assert server.get(urljoin(f"/{path}", link)).status == 200


def test_the_json_is_that_of_the_report_command(server, folder):
    printed = runprobe("report", BERT, "--store", folder / "store", "--format", "json")
    assert server.get(f"/api/runs/{BERT}").text == printed.stdout
    assert parse(server.get(f"/runs/{BERT}").text).one("h1").text == "bert"


@pytest.mark.parametrize(
    ("query", "cpu_s"),
    [("from=&to=", 90), ("from=1m", 60), ("from=2031-05-04T10:16:00Z&to=2m", 30)],
)
def test_from_and_to_zoom_in(server, query, cpu_s):
    assert server.json(f"/api/runs/{BERT}?{query}")["totals"]["cpu"]["time_s"] == cpu_s


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        (f"/runs/{BERT}?from=%3Cb%3E%FF", 400, "must be a time"),
        (f"/api/runs/{BERT}?from=%FF", 400, "must be a time"),
        (f"/api/runs/{BERT}?from=2m&to=1m", 400, "must be later"),
        ("/runs/" + "x" * 3000, 400, "at most"),
        ("/runs/%20", 400, "empty"),
        (f"/runs/{BERT}?from=5m", 404, "Nothing of this run"),
        (f"/runs/{BERT}/profile.pb.gz", 404, "no wall account"),
        (f"/api/runs/{UNKNOWN}", 404, "No such run"),
        ("/runs/..%2Ftoken", 404, "No such run"),
        ("/token", 404, "no such page"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_request_is_explained(server, folder, path, status, words):
    reply = server.get(path)
    assert reply.status == status
    assert words in reply.text
    assert "<b>" not in reply.text
    assert str(folder) not in reply.text


def test_methods_sizes_and_headers(server):
    assert server.get("/", method="POST").status == 405
    assert server.get("/", {"Cookie": "x" * 20_000}).status == 431
    headers = server.get("/", method="HEAD").headers
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert (headers["X-Content-Type-Options"], headers["Cache-Control"]) == ("nosniff", "no-store")


def test_on_loopback_only_loopback_names_are_answered(server):
    for host in ("localhost", "localhost:8080", "127.0.0.1:1", "[::1]:8080"):
        assert server.get("/", {"Host": host}).status == 200
    for host in ("site.example", "localhost.site.example", "127.0.0.1.site.example:80", "[", ""):
        assert server.get(f"/api/runs/{BERT}", {"Host": host}).status == 403
    assert server.get("/healthz", {"Host": "site.example"}).text == "ok\n"


def status_for(user, url):
    get = ["curl", "--noproxy", "*", "-gso", "/dev/null", "-w", "%{http_code}", url]
    get += ["-H", "Host: localhost"]
    return int(subprocess.run(get, user=user, capture_output=True, check=False).stdout)


@pytest.mark.parametrize(
    ("listen", "host"),
    [("127.0.0.1:0", "127.0.0.1"), ("127.0.0.1:0", "[::ffff:127.0.0.1]"), ("[::1]:0", "[::1]")],
)
def test_with_no_token_only_its_own_user_and_root_are_answered(folder, listen, host):
    with serving(folder, "--store", folder / "store", listen=listen) as server:
        url = f"http://{host}:{server.port}"
        assert [status_for(user, f"{url}/api/runs") for user in (0, NOBODY, 1)] == [200, 200, 403]
        assert status_for(1, f"{url}/healthz") == 200


def test_anything_wider_must_be_asked_for(folder):
    for listen in ("0.0.0.0:0", ":0"):
        done = runprobe("serve", "--listen", listen, prefix=("unshare", "--net"))
        assert (done.returncode, "--allow-anonymous" in done.stderr) == (1, True)
    with serving(folder, "--store", folder / "store", "--allow-anonymous") as server:
        assert status_for(1, f"http://127.0.0.1:{server.port}/api/runs") == 200
        assert server.get("/", {"Host": "site.example"}).status == 403


def test_a_token_that_rotates_is_read_again(folder):
    (file := folder / "rotating").write_text("first")
    file.chmod(0o644)
    with serving(folder, "--store", folder / "store", "--token-file", file) as server:
        for content, expected in (("second", [401, 200, 401]), ("", [401, 401, 401])):
            file.write_text(content)
            logins = (basic(f"me:{token}") for token in ("first", "second", ""))
            assert [server.get("/", login).status for login in logins] == expected


def test_another_namespace_looks_like_no_run(folder):
    with serving(folder, "--store", folder / "store", "--namespace", "speech") as server:
        assert listed(server) == {"bert"}
        assert server.get(f"/runs/{BERT}").status == 200
        for prefix in ("/runs/", "/api/runs/"):
            unknown = server.get(prefix + UNKNOWN)
            for run in (RESNET, "ResNet-50", f"{RESNET}?from=1m"):
                hidden = server.get(prefix + run)
                assert (hidden.status, hidden.text) == (404, unknown.text)


def test_a_token_guards_all_but_the_health_check(folder):
    flags = ("--store", folder / "store", "--token-file", folder / "token", "--verbose")
    wrong = [{"Authorization": f"Bearer {token}"} for token in ("", TOKEN[:-1], TOKEN + "x")]
    with serving(folder, *flags) as server:
        for path in ("/", "/api/runs", f"/runs/{BERT}", f"/api/runs/{BERT}"):
            for headers in ({}, *wrong, basic("me:"), basic(TOKEN), {"Authorization": "Basic !"}):
                reply = server.get(path, headers)
                assert reply.status == 401
                assert reply.headers["WWW-Authenticate"].startswith("Basic ")
            for headers in ({"Authorization": f"bearer {TOKEN}"}, basic(f"me:{TOKEN}")):
                assert server.get(path, headers | {"Host": "ml.example"}).status == 200
        assert server.get("/healthz").status == 200
        assert "made-up" not in server.log.read_text()


@pytest.mark.parametrize("content", [None, "\n", "made-up\nlines", "x" * 5000], ids=range(4))
def test_a_bad_token_file_stops_the_start(tmp_path, content):
    token = tmp_path / "token"
    if content:
        token.write_text(content)
    done = runprobe("serve", "--store", tmp_path, "--listen", "127.0.0.1:0", "--token-file", token)
    assert done.returncode == 1
    assert str(token) in done.stderr
    assert "made-up" not in done.stderr


def test_only_the_log_says_why_a_source_failed(folder):
    (closed := folder / "closed").mkdir(mode=0)
    with serving(folder, "--store", closed) as server:
        for path in ("/", f"/api/runs/{BERT}"):
            reply = server.get(path)
            assert reply.status == 502
            assert str(closed) not in reply.text
        assert str(closed) in server.log.read_text()
    closed.rmdir()


def test_visitors_wait_their_turn(folder):
    request = f"GET /runs/{BERT} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    released = threading.Event()
    with FakeTempo() as tempo, contextlib.ExitStack() as stack:
        tempo.add(MadeRun(id=BERT).windows())
        answer = tempo.answer
        tempo.answer = lambda asked: released.wait(60) and answer(asked)
        stack.callback(released.set)
        with serving(folder, "--tempo", tempo.url) as server:
            clients = [connect(stack, server, request) for _ in range(50)]
            wait_for(lambda: len(tempo.requests) >= READS, "the first reads")
            assert server.get("/healthz").status == 200
            assert len(tempo.requests) == READS
            released.set()
            assert [client.recv(12) for client in clients] == [b"HTTP/1.1 200"] * 50


def test_a_backend_that_hangs_holds_pages_only_for_a_while(folder):
    request = f"GET /runs/{BERT} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    with contextlib.ExitStack() as stack:
        backend = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        backend.settimeout(60)
        url = f"http://127.0.0.1:{backend.getsockname()[1]}"
        with serving(folder, "--jaeger", url) as server:
            held = []
            for _ in range(READS):
                assert server.get("/other").status == 404
                held.append(connect(stack, server, request))
                stack.enter_context(backend.accept()[0])
            assert server.get("/healthz").status == 200
            assert server.get(f"/runs/{BERT}").status == 503
            assert [client.recv(12) for client in held] == [b"HTTP/1.1 504"] * READS


def test_connections_are_capped_and_slow_ones_closed(folder):
    def answers():
        with contextlib.suppress(ConnectionError):
            return server.get("/healthz").status == 200
        return False

    def trickle():
        for client in clients:
            with contextlib.suppress(ConnectionError):
                client.send(b"x")
        return all(map(is_closed, clients))

    with serving(folder, "--store", folder / "store") as server, contextlib.ExitStack() as stack:
        clients = [connect(stack, server, b"GET /") for _ in range(112)]
        assert not answers()
        wait_for(trickle, "the server to close slow connections", timeout=40)
        wait_for(answers, "room for a connection")
