"""Reading runs over HTTP, against a stand-in for Tempo."""

import contextlib
import os
import pty
import subprocess
import time

import pytest

from support.agent import report, runprobe
from support.certs import make_certs
from support.fake_tempo import FakeTempo
from support.made_runs import THROTTLED_S, MadeRun, write_store
from support.remote_runs import SECRET, failure, parsed
from support.scripted_server import Reply


@pytest.fixture
def run():
    return MadeRun()


@pytest.fixture
def tempo(run):
    with FakeTempo() as server:
        server.add(run.windows())
        yield server


def read(tempo, run, *flags, **options):
    return runprobe("report", run.id, "--tempo", tempo.url, "--format=json", *flags, **options)


def test_tempo_gives_the_stores_report(tempo, tmp_path):
    run = MadeRun(minutes=22, ended=False)
    tempo.add(run.windows()[::-1] * 2)
    remote = parsed(read(tempo, run))
    assert remote == report(run.id, write_store(tmp_path, run.windows()))
    assert remote["totals"]["offcpu"]["throttled_s"] == 2 * 22 * THROTTLED_S


def test_a_partial_trace_is_reported_as_such(tempo, run):
    whole = parsed(read(tempo, run))
    tempo.max_spans = 4
    done = read(tempo, run)
    assert "only part of trace" in done.stderr
    assert parsed(done)["totals"]["offcpu"]["throttled_s"] == 4 * THROTTLED_S
    assert len(parsed(done)["not_measured"]) > len(whole["not_measured"])


def test_a_missing_run_is_told_from_a_wrong_url(tempo, run):
    missing = failure(read(tempo, MadeRun()))
    assert tempo.url in missing
    assert "check the URL" not in missing
    assert "check the URL" in failure(runprobe("report", run.id, "--tempo", f"{tempo.url}/ui"))
    tempo.script = [Reply(200, b"<html>Sign in</html>")]
    assert "not JSON" in failure(read(tempo, run))


def test_a_range_is_a_time_or_a_duration_into_the_run(tempo, run):
    minute_one = time.strftime("%FT%TZ", time.gmtime(run.start_ns // 10**9 + 60))
    zoomed = parsed(read(tempo, run, "--from=1m", "--to=2m"))
    assert zoomed["totals"]["offcpu"]["throttled_s"] == 2 * THROTTLED_S
    assert parsed(read(tempo, run, "--from", minute_one, "--to=2m")) == zoomed
    assert "later than" in failure(read(tempo, run, "--from=2m", "--to", minute_one), 2)


def test_another_run_can_be_compared(tempo, run):
    other = MadeRun(pods=1)
    assert "--compare: " in failure(read(tempo, run, "--compare", other.id))
    tempo.add(other.windows())
    assert parsed(read(tempo, run, "--compare", other.id))["comparison"]["run"]["id"] == other.id


def test_a_tenant_header_from_a_flag_replaces_the_environments(tempo, run):
    tempo.tenant = "ml"
    assert "(HTTP 401): no org id" in failure(read(tempo, run))
    other = {"RUNPROBE_HEADERS": "x-scope-orgid: other\nX-Team: vision"}
    failure(read(tempo, run, env=other))
    parsed(read(tempo, run, "--header", "X-Scope-OrgID: ml", env=other))
    assert tempo.requests[-1].headers["X-Team"] == "vision"


def test_a_token_comes_from_a_file_or_the_environment(tempo, run, tmp_path):
    tempo.token = SECRET
    (tmp_path / "token").write_text(f"{SECRET}\n")
    done = read(tempo, run, "--verbose", env={"RUNPROBE_SOURCE_TOKEN": SECRET})
    assert parsed(done) and SECRET not in done.stdout + done.stderr
    stale = {"RUNPROBE_SOURCE_TOKEN": f"{SECRET}-old"}
    parsed(read(tempo, run, "--source-token-file", tmp_path / "token", env=stale))
    assert "refused access (HTTP 401)" in failure(read(tempo, run, env=stale))
    tempo.script = [Reply(400, f"bad request: Bearer {SECRET}-old".encode())]
    assert "HTTP 400" in failure(read(tempo, run, env=stale))


def test_a_bad_token_is_never_sent(tempo, run, tmp_path):
    (tmp_path / "token").write_text(f"{SECRET}\nX-Other: 1\n")
    assert "one word" in failure(read(tempo, run, "--source-token-file", tmp_path / "token"))
    assert "cannot read" in failure(read(tempo, run, "--source-token-file", tmp_path / "none"))
    assert not tempo.requests


def test_tls_with_a_private_ca_and_a_client_certificate(run, tmp_path):
    certs = make_certs(tmp_path)
    client = ["--cert-file", certs.client_cert, "--key-file", certs.client_key]
    with FakeTempo(certs.server_context(require_client=True)) as tempo:
        tempo.add(run.windows())
        assert "certificate" in failure(read(tempo, run, *client))
        failure(read(tempo, run, "--ca-file", certs.ca))
        assert not tempo.requests
        assert parsed(read(tempo, run, "--ca-file", certs.ca, *client))["run"]["id"] == run.id


def test_a_busy_server_is_retried_no_sooner_than_it_asks(tempo, run):
    tempo.script = [Reply(502), Reply(503, headers={"Retry-After": 1})]
    start = time.monotonic()
    parsed(read(tempo, run))
    assert time.monotonic() - start >= 1


@pytest.mark.parametrize(
    ("reply", "attempts", "message"),
    [
        (Reply(500, b"out of \x1b[31mblocks\nmore"), 5, "HTTP 500: out of ?[31mblocks"),
        (Reply(429, headers={"Retry-After": 600}), 1, "try again in 600 s"),
        (Reply(302, headers={"Location": "/login"}), 1, "redirect"),
        (Reply(200, b" " * (32 * 2**20 + 1)), 1, "over 33554432 bytes"),
    ],
    ids=["500", "429", "302", "too large"],
)
def test_failures_are_bounded(tempo, run, reply, attempts, message):
    tempo.script = [reply] * 10
    assert message in failure(read(tempo, run))
    assert len(tempo.requests) == attempts


def test_a_slice_that_cannot_be_fetched_fails_the_report(tempo):
    run = MadeRun(minutes=22, ended=False)
    tempo.add(run.windows())
    tempo.script = [None, Reply(403)]
    assert "HTTP 403" in failure(read(tempo, run))


def test_progress_shows_only_on_a_terminal(tempo):
    run = MadeRun(minutes=65, pods=1, ended=False, hours_ago=2)
    tempo.add(run.windows())
    assert read(tempo, run).stderr == ""
    screen, terminal = pty.openpty()
    parsed(read(tempo, run, capture_output=False, stdout=subprocess.PIPE, stderr=terminal))
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", 0) as output:
        while piece := output.read(4096):
            shown += piece
    assert b"\rRead " in shown
    assert shown.endswith(b"\r\x1b[K")
