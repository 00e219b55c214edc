"""What arrives of a span, over each protocol and in the store."""

import json
import math
import random
import struct

import pytest

from support.otlp_peers import parse_otlp_json
from support.otlp_samples import TRACE_ID, attrs, full_span, span, values
from support.waiting import wait_for


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json", "grpc"])
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_span_arrives_whole(receiver, exporter, protocol, compression):
    peer = receiver(protocol)
    headers = "Authorization=Bearer%20a%2Cb, x-team = ml"
    sender = exporter(peer, EXPORTER_OTLP_COMPRESSION=compression, EXPORTER_OTLP_HEADERS=headers)
    sender.add_spans(full_span())
    assert sender.flush() == ""
    (call,) = peer.calls
    assert peer.spans() == [full_span()]
    assert values(call.request.resource_spans[0].resource.attributes) == {"pod": "trainer-0"}
    assert call.request.resource_spans[0].scope_spans[0].scope.name == "runprobe"
    assert (call.headers["authorization"], call.headers["x-team"]) == ("Bearer a,b", "ml")
    assert call.headers["user-agent"].startswith("runprobe-OTLP-Exporter-C/")
    if protocol != "grpc":
        assert call.path == "/v1/traces"
        assert call.headers.get("content-encoding", "none") == compression
    assert sender.health("exported_total") == 1
    assert sender.log() == ""


def test_limits_drop_from_the_end_and_count(receiver, exporter):
    peer = receiver()
    sender = exporter(
        peer,
        ATTRIBUTE_COUNT_LIMIT=1,
        SPAN_ATTRIBUTE_COUNT_LIMIT=2,
        SPAN_EVENT_COUNT_LIMIT=1,
        SPAN_LINK_COUNT_LIMIT=0,
        ATTRIBUTE_VALUE_LENGTH_LIMIT=4,
    )
    sender.add_spans(full_span())
    assert sender.flush() == ""
    (got,) = peer.spans()
    (event,) = got.events
    assert (values(got.attributes), got.dropped_attributes_count) == (
        {"text": '"naï', "zero": 0},
        4,
    )
    assert (values(event.attributes), event.dropped_attributes_count) == ({"a": 1}, 1)
    assert (got.dropped_events_count, len(got.links), got.dropped_links_count) == (4, 0, 1)
    assert values(peer.calls[0].request.resource_spans[0].resource.attributes)["pod"] == "trainer-0"


def test_requests_are_split_at_a_mebibyte(receiver, exporter):
    peer = receiver()
    sender = exporter(peer)
    spans = [span(n, attributes=attrs(padding="x" * 300_000)) for n in range(1, 9)]
    sender.add_spans(*spans[:4], span(99, attributes=attrs(padding="x" * 2**20)), *spans[4:])
    assert sender.flush().startswith("1 of 9 spans did not reach")
    assert peer.spans() == spans
    assert max(call.request.ByteSize() for call in peer.calls) <= 2**20
    assert sender.health("dropped_total", error_type="too_large") == 1


def test_a_batch_leaves_when_full_and_otherwise_waits(receiver, exporter):
    peer = receiver()
    sender = exporter(peer, BSP_SCHEDULE_DELAY=3_600_000, BSP_MAX_EXPORT_BATCH_SIZE=3)
    sender.add_spans(*map(span, range(1, 8)))
    wait_for(lambda: sender.health("exported_total") == 6, "every span's export")
    assert [len(call.request.resource_spans) for call in peer.calls] == [3, 3]
    assert sender.health("queue_depth") == 1


def test_a_lone_span_leaves_after_the_delay(receiver, exporter):
    peer = receiver()
    exporter(peer, BSP_SCHEDULE_DELAY=50).add_spans(span())
    wait_for(lambda: peer.spans() == [span()], "the span")


def test_the_console_exporter_writes_json_to_standard_error(exporter):
    sender = exporter(TRACES_EXPORTER="console")
    sender.add_spans(full_span())
    (group,) = parse_otlp_json(sender.log(), "traces").resource_spans
    assert list(group.scope_spans[0].spans) == [full_span()]


def stored_line(exporter, directory, stored):
    sender = exporter(SPAN_ATTRIBUTE_COUNT_LIMIT=1)
    assert sender.run("store", directory) == (0, "")
    sender.add_spans(stored)
    (line,) = (directory / f"run-{TRACE_ID.hex()}.jsonl").read_text().splitlines()
    return line


def test_the_store_holds_the_whole_span_as_otlp_json(exporter, tmp_path):
    line = stored_line(exporter, tmp_path, full_span())
    assert parse_otlp_json(line, "traces").resource_spans[0].scope_spans[0].spans[0] == full_span()
    raw = json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
    assert (raw["traceId"], raw["kind"]) == (TRACE_ID.hex(), 1)
    assert raw["endTimeUnixNano"] == str(2**64 - 1)
    assert raw["attributes"][1] == {"key": "zero", "value": {"intValue": "0"}}


def test_stored_doubles_keep_every_bit(exporter, tmp_path):
    noise = struct.unpack("900d", random.Random(1).randbytes(7200))
    edges = [0.1, -0.0, 5e-324, 1.7976931348623157e308, 1e17, 2.0**63, math.inf, -math.inf]
    doubles = [value for value in noise if not math.isnan(value)] + edges + [math.nan]
    stored = span(attributes=attrs(**{f"d{i}": value for i, value in enumerate(doubles)}))
    request = parse_otlp_json(stored_line(exporter, tmp_path, stored), "traces")
    got = values(request.resource_spans[0].scope_spans[0].spans[0].attributes)
    assert [value.hex() for value in got.values()] == [value.hex() for value in doubles]
