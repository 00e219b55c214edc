"""A real agent with a short head: slices, a digest rebuilt after a restart, links and exemplars."""

import hashlib
import signal
import sys

import pytest

from support.agent import report, stored_spans
from support.node import run_node
from support.otlp_peers import HttpReceiver
from support.waiting import wait_for

pytestmark = pytest.mark.host_only

APPLICATION = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7")
SPIN = (sys.executable, "-c", "while True: pass")


@pytest.fixture
def receiver():
    receiver = HttpReceiver()
    yield receiver
    receiver.close()


def attribute(span, key):
    (value,) = (a.value for a in span.attributes if a.key == key)
    return getattr(value, value.WhichOneof("value"))


def ids_of(holder):
    return holder.trace_id.hex(), holder.span_id.hex()


def slice_id(run_id, span):
    number = span.start_time_unix_nano // (600 * 10**9)
    return hashlib.sha256(f"runprobe/{run_id}/{number}".encode()).hexdigest()[:32]


def exemplars_of(receiver):
    points = (point for metric in receiver.metrics() for point in metric.histogram.data_points)
    return {ids_of(exemplar) for point in points for exemplar in point.exemplars}


def test_a_run_outlives_its_head_and_its_agent(tmp_path, receiver):
    env = {
        "RUNPROBE_TRACES_HEAD": "1s",
        "RUNPROBE_EVENTS_SLOW_OFFCPU": "10ms",
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
        "OTEL_BSP_SCHEDULE_DELAY": 100,
        "OTEL_METRIC_EXPORT_INTERVAL": 500,
    }
    with run_node(tmp_path, as_pod=False, env=env) as node:
        pod = node.pod(annotations={"traceparent": "00-{}-{}-01".format(*APPLICATION)})

        def sliced():
            return [span for span in receiver.spans() if span.trace_id.hex() != pod.run_id]

        pod.main.set_cpu_quota(0.1)
        spinner = pod.main.spawn(*SPIN)
        wait_for(lambda: exemplars_of(receiver) & set(map(ids_of, sliced())), "a slice's exemplar")
        assert node.agent.stop(signal.SIGTERM) == 0
        before = len(sliced())
        so_far = report(pod.run_id, node.agent.store)["totals"]["cpu"]["time_s"]
        sent = sum(attribute(span, "runprobe.cpu.time_s") for span in receiver.spans())
        assert so_far == pytest.approx(sent, abs=1e-9)

        with node.agent:
            wait_for(lambda: len(sliced()) >= before + 2, "windows from the second agent")
            pod.finish()
            spinner.wait()
        found = report(pod.run_id, node.agent.store)
        stored = stored_spans(node.agent.store, pod.run_id)

    spans = receiver.spans()
    digests = [span for span in spans if attribute(span, "runprobe.span.kind") == "digest"]
    windows = [span for span in spans if span not in digests]
    assert len(stored) == len(spans) - len(sliced())
    assert sum(attribute(span, "runprobe.span.windows") for span in digests) == len(sliced())
    assert attribute(digests[0], "runprobe.span.windows") >= before + 2
    cpu_s = sum(attribute(span, "runprobe.cpu.time_s") for span in windows)
    assert found["totals"]["cpu"]["time_s"] == pytest.approx(cpu_s, abs=1e-9)
    assert cpu_s > so_far > 0

    for span in sliced():
        assert span.trace_id.hex() == slice_id(pod.run_id, span)
        assert [ids_of(link) for link in span.links] == [APPLICATION, ids_of(spans[0])]
    application, *worst = map(ids_of, digests[0].links)
    assert application == APPLICATION
    assert worst
    assert set(worst) <= set(map(ids_of, sliced()))
    assert exemplars_of(receiver) <= set(map(ids_of, windows))
