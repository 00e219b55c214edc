"""What arrives of a snapshot, and its Prometheus text."""

import json
import random
import threading
from collections import Counter

import pytest
from opentelemetry.proto.metrics.v1 import metrics_pb2

from support.otlp_peers import Reply
from support.otlp_samples import COUNTER, GAUGE, HISTOGRAM, metric, point, snapshot, values
from support.waiting import wait_for

DELTA = {"EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": "Delta"}


def latency(value=4.5, buckets=(1, 2, 0, 3), **fields):
    sample = point(value, buckets=buckets, exemplar_at=5, **fields)
    return metric("dns.duration", HISTOGRAM, sample, unit="s", description="Lookups")


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json", "grpc"])
def test_each_kind_arrives(receiver, exporter, protocol):
    peer = receiver(protocol)
    sender = exporter(peer)
    overflow = {"otel.metric.overflow": True}
    counter = metric("segments", COUNTER, point(7, start=2, attrs=overflow), integral=True)
    unused = metric("unused", COUNTER)
    sender.add_metrics(snapshot(9, counter, unused, metric("load", GAUGE, point(0)), latency(0)))
    assert sender.flush() == ""
    segments, load, histogram = peer.metrics()
    (total,) = segments.sum.data_points
    assert (total.as_int, total.start_time_unix_nano, total.time_unix_nano) == (7, 2, 9)
    assert values(total.attributes) == overflow
    assert segments.sum.is_monotonic
    assert segments.sum.aggregation_temporality == metrics_pb2.AGGREGATION_TEMPORALITY_CUMULATIVE
    assert load.gauge.data_points[0].WhichOneof("value") == "as_double"
    (got,) = histogram.histogram.data_points
    assert (histogram.unit, histogram.description) == ("s", "Lookups")
    assert (got.count, got.bucket_counts, got.explicit_bounds) == (6, [1, 2, 0, 3], [0.25, 0.5, 1])
    assert got.HasField("sum")
    ids = {"trace_id": b"sixteen bytes id", "span_id": b"eight id"}
    assert got.exemplars == [metrics_pb2.Exemplar(**ids, time_unix_nano=5, as_double=0.375)]
    assert sender.health("exported_total", "metrics") == 3


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json"])
def test_exponential_buckets_cover_the_same_ranges(receiver, exporter, protocol):
    peer = receiver(protocol)
    sender = exporter(
        peer,
        EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION="base2_exponential_bucket_histogram",
        METRICS_EXEMPLAR_FILTER="always_off",
    )
    sender.add_metrics(snapshot(9, latency()))
    assert sender.flush() == ""
    (got,) = peer.metrics()[0].exponential_histogram.data_points
    ranges = {
        (2.0**index, 2.0 ** (index + 1)): count
        for index, count in enumerate(got.positive.bucket_counts, got.positive.offset)
    }
    assert ranges == {(0.25, 0.5): 2, (0.5, 1): 0, (1, 2): 3}
    assert (got.scale, got.zero_threshold, got.zero_count) == (0, 0.25, 1)
    assert (got.count, got.sum, len(got.exemplars)) == (6, 4.5, 0)


def test_an_empty_snapshot_is_not_sent(receiver, exporter):
    peer = receiver()
    sender = exporter(peer)
    sender.add_metrics(snapshot(9, metric("unused", COUNTER)))
    assert (sender.flush(), peer.calls) == ("", [])


def test_a_large_snapshot_is_split(receiver, exporter):
    peer = receiver()
    sender = exporter(peer)
    points = [point(n, attrs={"n": f"{n:05000}"}) for n in range(600)]
    halves = metric("a", GAUGE, *points[:333]), metric("b", GAUGE, *points[333:])
    sender.add_metrics(snapshot(9, *halves))
    assert sender.flush() == ""
    got = [(m.name, p.as_double) for m in peer.metrics() for p in m.gauge.data_points]
    assert got == [("a" if n < 333 else "b", n) for n in range(600)]
    assert max(call.request.ByteSize() for call in peer.calls) <= 2**20


def test_a_newer_snapshot_replaces_those_that_wait(receiver, exporter):
    peer, gate = receiver(), threading.Event()
    peer.script = [Reply(503, gate=gate)]
    sender = exporter(peer)
    for total in (1, 2, 3):
        sender.add_metrics(snapshot(10 * total, metric("total", COUNTER, point(total))))
        wait_for(lambda: peer.calls, "a request")
    gate.set()
    assert sender.flush() == ""
    assert [m.sum.data_points[0].as_double for m in peer.metrics()] == [3]


def test_deltas_follow_each_other_and_survive_a_restarted_series(receiver, exporter):
    peer = receiver()
    sender = exporter(peer, **DELTA)
    gauge = metric("load", GAUGE, point(5))
    sender.add_metrics(snapshot(10, gauge, latency(4, [1, 2, 0, 3])))
    sender.add_metrics(snapshot(20, gauge, latency(6, [1, 3, 1, 3])))
    sender.add_metrics(snapshot(30, gauge, latency(9, [2, 3, 1, 4], start=25)))
    assert sender.flush() == ""
    histograms = [m.histogram for m in peer.metrics() if m.name == "dns.duration"]
    assert histograms[0].aggregation_temporality == metrics_pb2.AGGREGATION_TEMPORALITY_DELTA
    assert [
        (p.start_time_unix_nano, p.time_unix_nano, p.sum, p.bucket_counts, len(p.exemplars))
        for p in (h.data_points[0] for h in histograms)
    ] == [(1, 10, 4, [1, 2, 0, 3], 1), (10, 20, 2, [0, 1, 1, 0], 0), (25, 30, 9, [2, 3, 1, 4], 0)]
    assert [m.gauge.data_points[0].as_double for m in peer.metrics() if m.name == "load"] == [5] * 3


def test_deltas_add_up_through_an_outage_larger_than_the_queue(receiver, exporter):
    peer, gate, rng = receiver(), threading.Event(), random.Random(2)
    peer.script = [Reply(503, gate=gate)]
    sender = exporter(peer, **DELTA)
    live, truth = {}, Counter()
    for now in range(10, 510, 10):
        live = {n: live.get(n) or point(0, now - 5) for n in rng.sample(range(12), 10)}
        for n, series in live.items():
            change = rng.randrange(100)
            series.update(value=series["value"] + change, attrs={"n": f"{n:040000}"})
            truth[n] += change
        sender.add_metrics(snapshot(now, metric("total", COUNTER, *live.values(), integral=True)))
    assert sender.health("queue_size_bytes", "metrics") < 2 * 2**20
    gate.set()
    assert sender.flush() == ""
    got, ends = Counter(), Counter()
    for sample in (p for m in peer.metrics() for p in m.sum.data_points):
        n = int(values(sample.attributes)["n"][-2:])
        assert ends[n] <= sample.start_time_unix_nano < sample.time_unix_nano
        got[n], ends[n] = got[n] + sample.as_int, sample.time_unix_nano
    assert got == truth


def test_prometheus_text(exporter):
    resource = {"service.name": "runprobe", "a.b": "1", "a/b": '"2\\', "3é": "x"}
    histogram = latency(attrs={"k8s.namespace.name": "ml"})
    counter = metric("n", COUNTER, point(2**53), description="two\nlines")
    text = json.dumps(snapshot(9, histogram, counter, metric("unused", GAUGE), resource=resource))
    assert exporter().run("prometheus", text)[1].splitlines() == [
        "# HELP target_info Target metadata",
        "# TYPE target_info gauge",
        r'target_info{service_name="runprobe",a_b="1;\"2\\",key_3_="x"} 1',
        "# HELP dns_duration_seconds Lookups",
        "# TYPE dns_duration_seconds histogram",
        'dns_duration_seconds_bucket{k8s_namespace_name="ml",le="0.25"} 1',
        'dns_duration_seconds_bucket{k8s_namespace_name="ml",le="0.5"} 3',
        'dns_duration_seconds_bucket{k8s_namespace_name="ml",le="1"} 3',
        'dns_duration_seconds_bucket{k8s_namespace_name="ml",le="+Inf"} 6',
        'dns_duration_seconds_sum{k8s_namespace_name="ml"} 4.5',
        'dns_duration_seconds_count{k8s_namespace_name="ml"} 6',
        r"# HELP n_total two\nlines",
        "# TYPE n_total counter",
        "n_total 9007199254740992",
    ]


NAMES = [
    ("runprobe.tcp.retransmits", COUNTER, "{segment}", "runprobe_tcp_retransmits_total"),
    ("runprobe.cpu.time", COUNTER, "s", "runprobe_cpu_time_seconds_total"),
    ("read.bytes.lost", COUNTER, "By", "read_bytes_lost_total"),
    ("total..totals__seen", COUNTER, "1", "totals_seen_total"),
    ("ratio.of.map", GAUGE, "1", "of_map_ratio"),
    ("speed", GAUGE, "By/s", "speed_bytes_per_second"),
    ("rate", GAUGE, "{event}/s", "rate_per_second"),
    ("9lives", GAUGE, "cats", "_9lives_cats"),
]


def test_prometheus_names_are_the_collectors(exporter):
    metrics = [metric(name, kind, point(1), unit=unit) for name, kind, unit, _ in NAMES]
    lines = exporter().run("prometheus", json.dumps(snapshot(9, *metrics)))[1].splitlines()
    assert lines[5::3] == [f"{translated} 1" for *_, translated in NAMES]
