"""Spans, as the official messages, and metric snapshots, as drive_export.c reads them."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

COUNTER, GAUGE, HISTOGRAM = range(3)
TRACE_ID = bytes(range(240, 256))
VALUE_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}


def attrs(**values):
    return [{"key": k, "value": {VALUE_FIELDS[type(v)]: v}} for k, v in values.items()]


def values(attributes):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in attributes}


def span(number=1, **fields):
    ids = {"trace_id": TRACE_ID, "span_id": number.to_bytes(8, "big")}
    return Span(**ids, name=f"span {number}", kind=Span.SPAN_KIND_INTERNAL, **fields)


def full_span():
    return span(
        start_time_unix_nano=1_800_000_000_123_456_789,
        end_time_unix_nano=2**64 - 1,
        attributes=attrs(
            text='"naïve" \\ 🚀', zero=0, least=-(2**63), no=False, third=1 / 3, nothing=0.0
        ),
        events=[
            {"name": "first", "time_unix_nano": 7, "attributes": attrs(a=1, b="two")},
            {"name": "second", "time_unix_nano": 8},
        ],
        dropped_events_count=3,
        links=[{"trace_id": bytes(range(16)), "span_id": b"12345678", "attributes": attrs(c=True)}],
        status={"code": 2, "message": "killed"},
    )


def request_of(*spans, **more):
    resource = {"attributes": attrs(pod="trainer-0", **more)}
    return ExportTraceServiceRequest(
        resource_spans=[{"resource": resource, "scope_spans": [{"spans": spans}]}]
    )


def point(value, start=1, **fields):
    return {"value": value, "start": start, **fields}


def metric(name, kind, *points, **fields):
    return {"name": name, "kind": kind, "points": points, **fields}


def snapshot(time, *metrics, resource=None):
    return {"time": time, "resource": resource or {"service.name": "runprobe"}, "metrics": metrics}
