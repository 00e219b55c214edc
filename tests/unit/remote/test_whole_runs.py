"""A backend's report is that of the whole run, or a failure."""

import pytest

from support.agent import report, runprobe
from support.fake_jaeger import FakeJaeger
from support.fake_tempo import FakeTempo
from support.made_runs import THROTTLED_S, MadeRun, write_store
from support.remote_runs import ask, failure, parsed
from support.scripted_server import Reply

DAY = 24 * 60
DIGESTS = (20, 120, 480, DAY, 2 * DAY, 4 * DAY, 7 * DAY)
NOT_THE_BACKENDS = {
    "empty 404": Reply(404),
    "text 404": Reply(404, b"default backend - 404"),
    "JSON 404": Reply(404, {"message": "no Route matched with those values"}),
    "error 404": Reply(404, {"error": {"code": 404, "message": "Not Found"}}),
    "error": Reply(body={"error": {"httpCode": 500, "message": "timeout"}}),
    "error and spans": Reply(body={"trace": {}, "result": {}, "errors": [{"msg": "timeout"}]}),
    "status": Reply(body={"status": "error", "message": "timeout"}),
    "empty object": Reply(body={}),
    "no content": Reply(204),
}


def week(**options):
    return MadeRun(**{"minutes": 7 * DAY, "hours_ago": 169, "digests": DIGESTS} | options)


@pytest.fixture(params=[True, False], ids=["2.19", "2.18"])
def jaeger(request):
    with FakeJaeger(filters=request.param) as server:
        yield server


@pytest.mark.parametrize("backend", [FakeTempo, FakeJaeger])
@pytest.mark.parametrize("reply", NOT_THE_BACKENDS)
def test_a_slice_is_absent_only_on_the_backends_own_word(backend, reply):
    run = MadeRun(minutes=50, ended=False)
    with backend() as server:
        server.add(run.windows())
        answer = server.answer
        server.answer = lambda request: (
            answer(request) if run.id in request.path else NOT_THE_BACKENDS[reply]
        )
        assert server.url in failure(ask(server, "report", run.id))


def test_a_partial_slice_with_no_span_is_not_an_absent_one():
    run = MadeRun(minutes=50, ended=False)
    with FakeTempo() as tempo:
        tempo.add(run.windows())
        tempo.script = [None, Reply(body={"trace": {}, "status": "PARTIAL"})]
        assert "gave none of it" in failure(ask(tempo, "report", run.id))


@pytest.mark.parametrize(
    "make",
    [
        week,
        lambda: week(id="nightly.7", service="trainer"),
        lambda: week(hours_ago=300),
        lambda: week(minutes=4 * DAY + 30, hours_ago=150, digests=DIGESTS[:-1], ended=False),
        lambda: week(pods=20, own_traces=True),
        lambda: MadeRun(minutes=30, hours_ago=120, ended=False, own_traces=True),
        lambda: MadeRun(id="job-7", hours_ago=120),
        lambda: MadeRun(minutes=30, hours_ago=120, ended=False),
    ],
    ids=[
        "a week",
        "another service",
        "all of it old",
        "lost nodes",
        "wide",
        "pods' slices",
        "short",
        "short slices",
    ],
)
def test_spans_past_max_span_age_are_reached(jaeger, tmp_path, make):
    run = make()
    jaeger.add([*run.windows(), *week(hours_ago=170).windows(), *MadeRun(hours_ago=110).windows()])
    jaeger.add(MadeRun(service=run.service).windows())
    remote = parsed(ask(jaeger, "report", run.id))
    assert remote["totals"]["offcpu"]["throttled_s"] == run.pods * run.minutes * THROTTLED_S
    assert remote | {"links": {}} == report(run.id, write_store(tmp_path, run.windows()))


def test_old_runs_are_listed_whole(jaeger, tmp_path):
    for run in (week(), MadeRun(hours_ago=120), MadeRun()):
        jaeger.add(run.windows())
        write_store(tmp_path, run.windows())
    stored = parsed(runprobe("runs", "--store", tmp_path, "--format=json"))
    assert parsed(ask(jaeger, "runs")) == stored


def test_an_earlier_attempt_is_reached_though_the_later_looks_whole():
    first, second = (MadeRun(id="a" * 32, hours_ago=hours, pods=1) for hours in (120, 1))
    second.attempt = 1
    with FakeJaeger() as jaeger:
        jaeger.add([*first.windows(), *second.windows()])
        totals = parsed(ask(jaeger, "report", first.id))["totals"]
    assert totals["offcpu"]["throttled_s"] == 6 * THROTTLED_S


def test_a_wide_run_is_not_taken_for_its_one_recent_pod(jaeger):
    run = week(own_traces=True, pods=3)
    replacement = MadeRun(id=run.id, own_traces=True, pods=3, attempt=1)
    jaeger.add([*run.windows(), *replacement.windows()[::3]])
    assert parsed(ask(jaeger, "report", run.id))["run"]["replicas"] == 4


def test_a_run_that_no_search_can_reach_is_a_failure():
    run, recent = week(), MadeRun()
    with FakeJaeger(filters=False) as jaeger:
        for each in (run, *(week(hours_ago=hours) for hours in range(100, 106))):
            jaeger.add(each.windows())
        jaeger.add(recent.windows()[3::2])
        jaeger.max_reply_traces = 2
        assert "raise its max_span_age" in failure(ask(jaeger, "report", run.id))
        assert parsed(ask(jaeger, "report", recent.id))["run"]["id"] == recent.id


def test_a_run_that_cannot_be_given_leaves_the_others_listed():
    runs = [MadeRun(), MadeRun(hours_ago=2)]
    with FakeTempo() as tempo:
        tempo.add([*runs[0].windows(), *runs[1].windows()])
        answer, empty = tempo.answer, Reply(body={"trace": {}, "status": "PARTIAL"})
        tempo.answer = lambda request: empty if runs[0].id in request.path else answer(request)
        done = ask(tempo, "runs")
        assert "gave none of it" in failure(ask(tempo, "report", "train"))
    assert [run["id"] for run in parsed(done)["runs"]] == [runs[1].id]
    assert runs[0].id in done.stderr


def test_without_search_only_a_run_that_has_its_start_is_read(jaeger):
    long, recent = week(), MadeRun()
    jaeger.add([*long.windows(), *recent.windows()])
    answer = jaeger.answer
    jaeger.answer = lambda request: answer(request) if "/traces/" in request.path else Reply(403)
    assert "HTTP 403" in failure(ask(jaeger, "report", long.id))
    assert parsed(ask(jaeger, "report", recent.id))["run"]["id"] == recent.id
