"""The same spans give the same report from a real Jaeger as from the store."""

import base64
import json

import grpc
import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from e2e.backends import run_jaeger
from support.agent import runprobe
from support.made_runs import THROTTLED_S, MadeRun, application_spans, write_store


@pytest.fixture(scope="module")
def jaeger(tmp_path_factory):
    with run_jaeger(tmp_path_factory.mktemp("jaeger")) as started:
        yield started


def send(jaeger, windows):
    """Jaeger has stored the spans by the time it answers."""

    def ids_to_base64(fields):
        for key in {"traceId", "spanId"} & fields.keys():
            fields[key] = base64.b64encode(bytes.fromhex(fields[key])).decode()
        return fields

    text = json.dumps({"resourceSpans": [window.resource_spans for window in windows]})
    request = trace_service_pb2.ExportTraceServiceRequest()
    json_format.ParseDict(json.loads(text, object_hook=ids_to_base64), request)
    with grpc.insecure_channel(
        jaeger.otlp_grpc_address, [("grpc.enable_http_proxy", 0)]
    ) as channel:
        trace_service_pb2_grpc.TraceServiceStub(channel).Export(request, timeout=120)


def output(*arguments):
    done = runprobe(*arguments, "--format=json")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("options", "flags", "minutes"),
    [
        ({}, [], 3),
        ({"id": "nightly-job"}, [], 3),
        ({"minutes": 22, "ended": False}, [], 22),
        ({"minutes": 22, "ended": False}, ["--from=11m", "--to=14m"], 3),
    ],
    ids=["short", "hashed id", "slices", "within a slice"],
)
def test_jaeger_gives_the_stores_report(jaeger, tmp_path, options, flags, minutes):
    run = MadeRun(**options)
    store = write_store(tmp_path, run.windows())
    stored = output("report", run.id, *flags, "--store", store, "--jaeger-ui", jaeger.url)
    assert stored["totals"]["offcpu"]["throttled_s"] == 2 * minutes * THROTTLED_S
    assert stored["links"] == {"jaeger": f"{jaeger.url}/trace/{run.trace_id}"}
    for windows in (run.windows()[::-1], run.windows()):
        send(jaeger, windows)
        assert output("report", run.id, *flags, "--jaeger", f"{jaeger.url}/") == stored


def test_runs_are_found_behind_another_runs_slices(tmp_path):
    short = [MadeRun(hours_ago=hours) for hours in (40, 30)]
    long = MadeRun(minutes=120, pods=1, hours_ago=3)
    with run_jaeger(tmp_path) as jaeger:
        assert output("runs", "--jaeger", jaeger.url)["runs"] == []
        for run in (*short, long):
            send(jaeger, run.windows())
            write_store(tmp_path / "store", run.windows())
        runs = output("runs", "--jaeger", jaeger.url)
        two = output("runs", "--jaeger", jaeger.url, "--limit=2")
    assert runs == output("runs", "--store", tmp_path / "store")
    assert [run["id"] for run in runs["runs"]] == [long.id, short[1].id, short[0].id]
    assert two["runs"] == runs["runs"][:2]


def test_a_run_under_an_applications_service_name_is_found(tmp_path):
    own, shared = (MadeRun(service=name, name=name, hours_ago=len(name)) for name in ("a", "a b&c"))
    with run_jaeger(tmp_path) as jaeger:
        send(jaeger, [*own.windows(), *shared.windows()[2:]])
        send(jaeger, [*application_spans(shared.service, 50), *application_spans("shop", 1)])
        runs = output("runs", "--jaeger", jaeger.url)["runs"]
        by_name = runprobe("report", shared.name, "--jaeger", jaeger.url, "--format=json")
    assert [run["id"] for run in runs] == [own.id, shared.id]
    assert json.loads(by_name.stdout)["run"]["id"] == shared.id


def test_storage_that_gives_old_spans_by_id_is_not_searched_for_them(jaeger):
    run = MadeRun(minutes=22, ended=False, hours_ago=200)
    send(jaeger, run.windows())
    done = runprobe("report", run.id, "--jaeger", jaeger.url, "--format=json", "--verbose")
    assert json.loads(done.stdout)["totals"]["offcpu"]["throttled_s"] == 44 * THROTTLED_S
    assert done.stderr.count("/api/v3/traces?") == 1


def test_a_run_that_jaeger_lacks(jaeger):
    done = runprobe("report", MadeRun().id, "--jaeger", jaeger.url)
    assert (done.returncode, done.stdout) == (1, "")
    assert jaeger.url in done.stderr
    assert "HTTP" not in done.stderr


def test_jaeger_is_not_taken_for_tempo(jaeger):
    done = runprobe("report", MadeRun().id, "--tempo", jaeger.url)
    assert done.returncode == 1
    assert "Tempo's API" in done.stderr
