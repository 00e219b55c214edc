"""What a sender hears through deploy/collector's files, with the real Collector and Jaeger."""

import contextlib
import threading
import urllib.request

import pytest

from e2e.backends import NO_OWN_METRICS, run_shipped_collector
from e2e.server import HttpError, accepts, fetch, free_addresses, serving, write_config
from support.otlp_peers import GrpcReceiver, Reply
from support.otlp_samples import request_of, span
from support.paths import CHECKOUT

COLLECTORS_DEFAULT_TIMEOUT_S = 5
INVALID_ARGUMENT, RESOURCE_EXHAUSTED, UNAVAILABLE, UNAUTHENTICATED = 3, 8, 14, 16


def status_of_export(collector):
    body, headers = (
        request_of(span()).SerializeToString(),
        {"Content-Type": "application/x-protobuf"},
    )
    try:
        fetch(urllib.request.Request(f"{collector.http_endpoint}/v1/traces", body, headers))
    except HttpError as error:
        return error.status
    return 200


@pytest.fixture
def backend():
    with contextlib.closing(GrpcReceiver()) as receiver:
        yield receiver


@pytest.fixture
def collector(backend, tmp_path):
    with run_shipped_collector(tmp_path, f"127.0.0.1:{backend.port}") as running:
        yield running


def test_each_refusal_reaches_the_sender_as_what_it_is(backend, collector):
    heard_as = {UNAVAILABLE: 503, RESOURCE_EXHAUSTED: 429, UNAUTHENTICATED: 401}
    heard_as |= {INVALID_ARGUMENT: 400, 0: 200}
    backend.script = [Reply(code) for code in heard_as]
    assert [status_of_export(collector) for _ in heard_as] == list(heard_as.values())


def test_a_backend_that_an_agent_would_wait_for_is_not_cut_off(backend, collector):
    stored = threading.Event()
    backend.default = Reply(gate=stored)
    threading.Timer(COLLECTORS_DEFAULT_TIMEOUT_S + 2, stored.set).start()
    assert (status_of_export(collector), stored.is_set()) == (200, True)


@pytest.mark.parametrize(("overlays", "status"), [([], 200), (["jaeger.yaml"], 503)])
def test_only_with_its_overlay_does_jaeger_admit_that_its_storage_is_down(
    tmp_path, overlays, status
):
    otlp, nothing = free_addresses(2)
    storage = {"grpc": {"endpoint": nothing, "tls": {"insecure": True}}}
    # The pipeline of Jaeger's own sample files.
    traces = {"receivers": ["otlp"], "processors": ["batch"]}
    config = {
        "extensions": {"jaeger_storage": {"backends": {"down": storage}}},
        "receivers": {"otlp": {"protocols": {"grpc": {"endpoint": otlp}}}},
        "processors": {"batch": {}},
        "exporters": {"jaeger_storage_exporter": {"trace_storage": "down"}},
        "service": {
            "extensions": ["jaeger_storage"],
            "pipelines": {"traces": traces | {"exporters": ["jaeger_storage_exporter"]}},
            "telemetry": NO_OWN_METRICS,
        },
    }
    files = [write_config(tmp_path / "jaeger.yaml", config)]
    files += [CHECKOUT / "deploy/collector" / name for name in overlays]
    with (
        serving("jaeger", [f"--config={file}" for file in files], tmp_path, lambda: accepts(otlp)),
        run_shipped_collector(tmp_path, otlp) as collector,
    ):
        assert status_of_export(collector) == status
        assert accepts(otlp)
