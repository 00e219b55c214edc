"""The pod watch against a stand-in API server, over TLS."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.certs import make_certs
from support.fake_apiserver import FakeApiServer, finished, plain_pod, polyaxon_pod
from support.paths import BUILD, CHECKOUT
from support.waiting import wait_for

DRIVER = BUILD / "san/tests/unit/mapping/drive_pod_watch"
NODE, RUN = "gpu-1.example", "ab" * 16


class Watch:
    def __init__(self, process, log_path):
        self.process, self.log_path = process, log_path

    def ask(self, line=""):
        print(line, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def wait(self, pod=None, **expected):
        def expected_state():
            state = self.ask(pod["metadata"]["uid"] if pod else "")
            return expected.items() <= state.items() and state

        return wait_for(expected_state, f"the state {expected}")

    def log(self):
        return self.log_path.read_text().splitlines()

    def wait_for_log(self, text):
        wait_for(lambda: any(text in line for line in self.log()), f"{text!r} in {self.log_path}")


@pytest.fixture
def api():
    with FakeApiServer() as server:
        yield server


@pytest.fixture
def pod(api):
    pod = polyaxon_pod(RUN, NODE)
    api.put(pod)
    return pod


@pytest.fixture
def start(api, tmp_path):
    """Every watch must stop cleanly, in whatever state it is: its own timeouts are ten minutes."""

    @contextlib.contextmanager
    def running(server=api, mode=(), **variables):
        log_path = tmp_path / "log"
        with log_path.open("w") as log:
            process = subprocess.Popen(
                [DRIVER, server.kubeconfig, NODE, *mode],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | variables,
            )
        with process:
            try:
                yield Watch(process, log_path)
                process.stdin.close()
                assert process.wait(60) == 0, log_path.read_text()
            finally:
                process.kill()

    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(running(**options))


def test_one_list_then_one_watch_follows_a_pod_of_this_node(api, start):
    api.put(polyaxon_pod(RUN, "elsewhere"))
    watch = start()
    watch.wait(synced=1, connected=1, pods=0)
    pod = polyaxon_pod(RUN, NODE, containers={"polyaxon-main": None})
    api.put(pod)
    watch.wait(pod, run=RUN, containers=0)
    for count, container_id in enumerate(["1" * 64, "2" * 64], 1):
        pod["status"] = plain_pod(NODE, containers={"polyaxon-main": container_id})["status"]
        api.put(pod)
        watch.wait(pod, containers=count, end="")
    api.put(finished(pod, 137, "OOMKilled"))
    api.delete(pod)
    watch.wait(pod, end="OOMKilled", pods=1, errors=0)
    assert [request.verb for request in api.requests] == ["list", "watch"]
    assert watch.log() == []


def test_a_watch_resumes_from_its_bookmark(api, pod, start):
    watch = start()
    api.wait_for("watch")
    version = api.bookmark()
    api.send_raw(b"{}")
    watch.wait(skipped=1)
    api.end_watches()
    assert api.wait_for("watch", 2).query["resourceVersion"] == version
    watch.wait(lists=1, errors=0)


def test_a_list_starts_again_when_its_page_expires(api, start):
    api.page_size = 2
    for _ in range(5):
        api.put(plain_pod(NODE))
    api.fail("page", 410)
    start().wait(synced=1, pods=5, lists=1, errors=1)
    assert [request.verb for request in api.requests][:5] == ["list", "page"] * 2 + ["page"]


@pytest.mark.parametrize("fault", [None, 410, ("event", 504)])
def test_a_lost_version_relists_and_ends_the_pods_that_went(api, pod, start, fault):
    gone = plain_pod(NODE)
    api.put(gone)
    watch = start()
    api.wait_for("watch")
    if fault:
        api.fail("watch", fault)
    api.delete_unseen(gone)
    watch.wait(gone, end="Deleted", lists=2, errors=1)
    watch.wait(pod, run=RUN, end="")
    assert [request.query.get("resourceVersion") for request in api.seen("list")] == ["0", None]


REAL_ERROR = (CHECKOUT / "tests/data/kubernetes/watch-error.json").read_bytes()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (403, "verbs list and watch on pods"),
        (503, "answered 503: injected 503"),
        pytest.param(REAL_ERROR, "answered 500: a watch stream was requested", id="event"),
        ("hangup", "the request to 127.0.0.1 failed"),
        (b'{"type":"ADDED","obj', "cut short"),
    ],
)
def test_a_failing_watch_keeps_its_pods_logs_once_and_recovers(api, pod, start, fault, message):
    api.fail("watch", fault, times=1000)
    watch = start()
    api.wait_for("watch", 4)
    watch.wait(pod, run=RUN, end="", connected=0)
    api.heal()
    watch.wait(connected=1, lists=1)
    warning, recovery = watch.log()
    assert message in warning
    assert "watching pods again" in recovery


@pytest.mark.parametrize("body", [b"<html>", b"", b'{"kind":"Status"}', b'{"kind":"PodList","it'])
def test_a_reply_that_is_no_list_ends_no_pod(api, pod, start, body):
    api.fail("watch", 410)
    api.fail("list", None)
    api.fail("list", body, times=1000)
    watch = start()
    api.wait_for("list", 3)
    watch.wait(pod, run=RUN, end="", lists=1, connected=0)
    assert "not from a Kubernetes API server" in watch.log()[0]


@pytest.mark.parametrize(("verb", "fault"), [("list", 500), ("watch", b""), ("watch", 410)])
def test_retries_slow_down(api, start, verb, fault):
    api.fail(verb, fault, times=1000)
    start()
    assert api.wait_for(verb, 6).at - api.wait_for(verb, 5).at >= 0.16


def test_retries_and_renewals_are_jittered(api, start):
    """At the longest backoff a pause is 160 to 320 ms. Without jitter, all would be alike."""
    api.fail("watch", b"", times=1000)
    start()
    api.wait_for("watch", 15)
    watches = api.seen("watch")[4:15]
    assert len({request.query["timeoutSeconds"] for request in watches}) > 1
    pauses = [b.at - a.at for a, b in itertools.pairwise(watches)]
    assert min(pauses) >= 0.16
    assert max(pauses) - min(pauses) > 0.02


def test_a_restart_of_the_server_keeps_what_is_known_and_catches_up(api, pod, start):
    gone, new = plain_pod(NODE), plain_pod(NODE)
    api.put(gone)
    watch = start()
    api.wait_for("watch")
    with api.restarting():
        api.delete(gone)
        api.put(new)
        wait_for(lambda: watch.ask()["errors"] >= 3, "connections to be refused")
        watch.wait(gone, end="", connected=0)
    watch.wait(gone, end="Deleted", connected=1, lists=2, pods=3)
    watch.wait(pod, run=RUN, end="")


def test_a_list_that_is_forbidden_is_tried_until_it_is_allowed(api, pod, start):
    api.fail("list", 403, times=1000)
    watch = start()
    watch.wait_for_log("verbs list and watch on pods")
    api.heal()
    watch.wait(pod, run=RUN, synced=1)


def test_a_token_that_rotates_during_a_watch_costs_no_request(api, start, tmp_path):
    token_file = tmp_path / "token"
    token_file.write_text(api.token)
    api.write_kubeconfig({"tokenFile": str(token_file)})
    watch = start()
    api.wait_for("watch")
    api.token = "the-next-token"
    token_file.write_text(api.token)
    api.end_watches()
    assert api.wait_for("watch", 2).authorization == "Bearer the-next-token"
    watch.wait(lists=1, errors=0)


def test_a_label_that_the_node_gets_later_is_found(api, start):
    watch = start(READ_NODE="1")
    api.wait_for("watch")
    assert [request.verb for request in api.requests] == ["list", "node", "watch"]
    api.node_labels = {"agentpool": "gpu"}
    api.end_watches()
    watch.wait(pool="gpu", errors=0)


@pytest.mark.parametrize(
    ("fault", "message"),
    [(403, "the verb get on nodes"), ("hang", "timed out"), (b"{}", "not from a Kubernetes")],
)
def test_a_node_that_cannot_be_read_stops_nothing(api, pod, start, fault, message):
    api.fail("node", fault, times=2)
    api.node_labels = {"agentpool": "gpu"}
    watch = start(READ_NODE="1", **({"HANG_MS": "1000"} if fault == "hang" else {}))
    api.wait_for("watch")
    pod = polyaxon_pod(RUN, NODE)
    api.put(pod)
    watch.wait(pod, run=RUN, connected=1)
    if fault != "hang":  # there, watches are short
        api.end_watches()
        api.wait_for("watch", 2)
        api.end_watches()
    watch.wait(pool="gpu")
    (warning,) = [line for line in watch.log() if "pool and accelerator" in line]
    assert message in warning


@pytest.mark.parametrize(("fault", "message"), [(404, "has no node"), (403, "no pod is on")])
@pytest.mark.parametrize("proof", ["node", "pod"])
def test_a_name_is_doubted_until_its_node_or_a_pod_is_seen(api, start, fault, message, proof):
    api.fail("node", fault, times=100)
    watch = start(READ_NODE="1")
    api.wait_for("watch")
    assert watch.wait(synced=1, connected=1)["node_found"] == 0
    (warning,) = watch.log()
    assert message in warning and NODE in warning and "--node-name" in warning
    if proof == "pod":
        api.put(plain_pod(NODE))
    else:
        api.heal()
        api.end_watches()
    watch.wait(node_found=1)


def test_retry_after_is_obeyed(api, start):
    api.fail("list", 429, retry_after=1)
    start().wait(synced=1)
    assert api.wait_for("list", 2).at - api.wait_for("list", 1).at >= 1


@pytest.mark.parametrize("verb", ["list", "watch"])
def test_a_request_that_hangs_is_given_up(api, start, verb):
    api.fail(verb, "hang")
    watch = start(HANG_MS="1000")
    watch.wait_for_log("timed out")
    pod = polyaxon_pod(RUN, NODE)
    api.put(pod)
    watch.wait(pod, run=RUN)


def test_a_rotated_token_is_picked_up_and_never_logged(api, start, tmp_path):
    token_file = tmp_path / "token"
    token_file.write_text("stale-token\n")
    api.write_kubeconfig({"tokenFile": str(token_file)})
    watch = start()
    watch.wait_for_log("answered 401")
    token_file.write_text(api.token)
    watch.wait(synced=1)
    assert not any("stale-token" in line or api.token in line for line in watch.log())


def test_a_kubeconfig_that_is_written_anew_is_read_again(api, start):
    watch = start()
    wait_for(lambda: len(api.requests) == 2, "a watch")
    api.token = "rotated"
    api.write_kubeconfig({"token": api.token})
    api.end_watches()
    wait_for(lambda: len(api.requests) > 2, "another watch")
    api.put(pod := polyaxon_pod(RUN, NODE))
    watch.wait(pod, run=RUN, errors=0)


def test_a_client_certificate_logs_in(start):
    with FakeApiServer(require_client_certificate=True) as server:
        server.token = None
        server.write_kubeconfig({"client-certificate": "client.crt", "client-key": "client.key"})
        start(server=server).wait(synced=1, errors=0)
        assert server.requests[0].authorization is None


def test_a_server_of_another_authority_never_sees_the_token(api, start, tmp_path):
    api.write_kubeconfig({"token": api.token}, ca=make_certs(tmp_path).ca)
    watch = start()
    watch.wait_for_log("check the certificate authority")
    assert watch.ask()["synced"] == 0
    assert api.requests == []


def test_pods_past_the_limits_are_skipped_and_counted(api, pod, start):
    api.put(plain_pod(NODE, annotations={"big": "x" * (3 << 20)}))
    watch = start()
    watch.wait(pod, run=RUN, synced=1, skipped=1)
    api.put(plain_pod(NODE, labels={str(number): "" for number in range(40000)}))
    api.delete(pod)
    watch.wait(pod, end="Deleted", skipped=2, pods=1, errors=0)
    assert len(watch.log()) == 1


@pytest.mark.parametrize("resume", [True, False])
def test_a_slow_reader_holds_the_watch_back_and_loses_nothing(api, start, resume):
    for _ in range(300):
        api.put(plain_pod(NODE))
    watch = start(mode=["paused"])
    api.wait_for("list")
    time.sleep(0.3)
    assert (watch.ask()["lists"], len(api.requests)) == (0, 1)
    if resume:
        watch.ask("resume")
        watch.wait(synced=1, pods=300, errors=0)


def test_the_thread_takes_no_signals(start):
    watch = start()
    watch.wait(synced=1)
    statuses = [
        path.read_text() for path in Path(f"/proc/{watch.process.pid}/task").glob("*/status")
    ]
    (status,) = [text for text in statuses if "pod-watch" in text.splitlines()[0]]
    blocked = int(status.split("SigBlk:")[1].split()[0], 16)
    assert all(blocked >> (number - 1) & 1 for number in (signal.SIGTERM, signal.SIGCHLD))


@pytest.mark.parametrize(("node", "message"), [("", "--node-name"), ("a,b=c", "not a node's name")])
def test_a_bad_node_name_is_refused(api, node, message):
    result = subprocess.run(
        [DRIVER, api.kubeconfig, node], capture_output=True, text=True, input=""
    )
    assert result.returncode == 1
    assert message in result.stderr
    assert api.requests == []
