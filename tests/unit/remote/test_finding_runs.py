"""Listing runs and finding them by name, in stand-ins for Tempo and Jaeger."""

import re

import pytest

from support.fake_jaeger import FakeJaeger
from support.fake_tempo import FakeTempo
from support.made_runs import MadeRun, application_spans
from support.remote_runs import SECRET, ask, failure, listed, parsed
from support.scripted_server import Reply

BACKENDS = {"tempo": FakeTempo, "jaeger": FakeJaeger, "jaeger 2.18": lambda: FakeJaeger(False)}


@pytest.fixture(params=BACKENDS)
def backend(request):
    with BACKENDS[request.param]() as server:
        yield server


@pytest.fixture
def tempo():
    with FakeTempo() as server:
        yield server


def add(server, *runs):
    for run in runs:
        server.add(run.windows())
    return [run.id for run in runs]


def named(server, name, *flags):
    return parsed(ask(server, "report", name, *flags))["run"]["id"]


def test_runs_are_listed_newest_first(backend):
    assert listed(backend) == []
    run, older = MadeRun(), MadeRun(id="job-7", hours_ago=30, namespace="other", cluster="edge")
    oldest = MadeRun(id="0" * 8 + "a" * 24, hours_ago=240)
    add(backend, oldest, run, older)
    assert listed(backend) == [run.id, older.id, oldest.id]
    assert listed(backend, "--limit=1") == [run.id]
    assert listed(backend, "--namespace=other,third") == [older.id]
    assert listed(backend, "--cluster-name=edge") == [older.id]


def test_a_run_under_an_applications_service_name_is_found(backend):
    run = MadeRun(service="my trainer&co", name="bert", hours_ago=2)
    ids = add(backend, MadeRun(), run)
    backend.add([*application_spans(run.service, 300), *application_spans("shop", 3)])
    backend.max_reply_traces = 100
    assert listed(backend) == ids
    assert named(backend, "bert") == run.id
    assert not any(r.query.get("query.service_name") == "shop" for r in backend.requests)


@pytest.mark.parametrize("digests", [(), (20,)], ids=["ended", "live"])
def test_a_run_is_found_when_its_first_spans_have_expired(backend, digests):
    run = MadeRun(minutes=22 if digests else 3, ended=not digests, digests=digests)
    backend.add(run.windows()[run.pods :])
    assert listed(backend) == [run.id]
    assert named(backend, run.name) == run.id


@pytest.mark.parametrize("name", ['a" || true || "\\', "c++ (v2)", "übung.1"])
def test_a_name_stays_text(backend, name):
    _, run = add(backend, MadeRun(name="other"), MadeRun(name=name, hours_ago=2))
    assert named(backend, name) == run
    assert "no run" in failure(ask(backend, "report", name[:-1]))


def test_a_name_gives_the_run_that_started_last_in_the_namespace(backend):
    still_running = MadeRun(hours_ago=3, minutes=170, pods=1, ended=False)
    theirs = MadeRun(namespace="other", cluster="edge")
    _, last, _, _ = add(backend, still_running, MadeRun(hours_ago=2), MadeRun(hours_ago=5), theirs)
    assert named(backend, "train") == theirs.id
    assert named(backend, "train", "--namespace=third,polyaxon") == last
    assert named(backend, "train", "--cluster-name=research") == last


def test_the_chosen_run_and_its_age_are_told_since_search_lags(tempo):
    previous, latest = MadeRun(hours_ago=5), MadeRun()
    add(tempo, previous, latest)
    tempo.unsearchable = {latest.trace_id}
    done = ask(tempo, "report", "train", "--from=1m")
    assert parsed(done)["run"]["id"] == previous.id
    assert re.fullmatch(f".*{previous.id}, which started 5 h \\d+ min ago.*lag.*\n", done.stderr)
    assert ask(tempo, "report", latest.id).stderr == ""


def test_a_tenants_limits_on_a_search_are_kept_to(tempo):
    tempo.max_search_hours, tempo.max_result_limit = 24, 3
    ids = add(tempo, *(MadeRun(name=f"at-{h}", hours_ago=h) for h in (*range(1, 9), 24, 48, 330)))
    assert listed(tempo) == ids
    assert sum(request.path == "/api/search" for request in tempo.requests) < 24
    assert named(tempo, "at-330") == ids[-1]


def test_runs_are_found_behind_thousands_of_slices(tempo):
    long = MadeRun(pods=1, minutes=20_000, hours_ago=334, ended=False)
    short = MadeRun(hours_ago=300)
    tempo.add([*short.windows(), *(long.window(0, at) for at in range(0, long.minutes, 10))])
    assert listed(tempo) == [short.id, long.id]
    assert sum(request.path == "/api/search" for request in tempo.requests) <= 3


def test_runs_are_found_behind_a_wide_run(backend):
    wide = MadeRun(name="wide", pods=600, minutes=1, own_traces=True)
    ids = add(backend, wide, MadeRun(hours_ago=2))
    backend.max_reply_traces = 50
    assert listed(backend) == ids
    assert named(backend, "train") == ids[1]


def test_a_jaeger_search_that_is_too_large_lists_what_fits():
    with FakeJaeger(filters=False) as jaeger:
        ids = add(jaeger, *(MadeRun(pods=1, minutes=1, hours_ago=hours) for hours in range(1, 40)))
        jaeger.max_reply_traces = 30
        done = ask(jaeger, "runs")
        jaeger.max_reply_traces = 0
        assert "over 33554432 bytes" in failure(ask(jaeger, "runs"))
    found = [run["id"] for run in parsed(done)["runs"]]
    assert len(found) >= 30 // 4
    assert found == ids[: len(found)]
    assert "may lack older runs" in done.stderr


@pytest.mark.parametrize(
    "reply",
    [Reply(400, b"search is off"), Reply(404, b"search is off"), Reply(body={"error": "is off"})],
    ids=["400", "404", "200"],
)
def test_a_failed_search_is_not_taken_for_no_run(backend, reply):
    answer = backend.answer
    backend.answer = lambda request: answer(request) if "/traces/" in request.path else reply
    for command in (["runs"], ["report", "train"]):
        message = failure(ask(backend, *command, "--header", "X-Scope-OrgID: ml"))
        assert "is off" in message
        assert "no run" not in message


def test_a_refusal_is_quoted_with_its_secrets_masked(tempo):
    words = f'{{\n "html": "tenant ml, key {SECRET[:9]}..., Bearer abcdef\\/ghijkl, pin=77" }}\n'
    tempo.script = [Reply(400, words.encode())]
    headers = ["X-Scope-OrgID: ml", f"X-Key: {SECRET}", "Cookie: pin=77; other=2"]
    flags = [f"--header={header}" for header in headers]
    message = failure(ask(tempo, "runs", *flags, env={"RUNPROBE_SOURCE_TOKEN": "abcdef/ghijkl"}))
    assert message.endswith('400: { "html": "tenant ***, key ***..., ***\\***, ***" }\n')
