"""Spans of made-up runs, as OTLP/JSON, for tests that read runs."""

import hashlib
import json
import time
import uuid
from dataclasses import dataclass, field
from itertools import pairwise

SECOND = 10**9
WINDOW = 60 * SECOND
SLICE = 600 * SECOND
HEAD_WINDOWS = 5
THROTTLED_S = 30.25  # in each window


def otlp_attributes(values):
    def wrap(value):
        kinds = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}
        return {kinds[type(value)]: str(value) if type(value) is int else value}

    return [{"key": key, "value": wrap(value)} for key, value in values.items()]


def span_of(group):
    return group["scopeSpans"][0]["spans"][0]


def values_of(holder):
    """The attributes of a span or a resource."""
    pairs = ((pair["key"], *next(iter(pair["value"].items()))) for pair in holder["attributes"])
    return {key: int(value) if kind == "intValue" else value for key, kind, value in pairs}


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


@dataclass(frozen=True)
class Window:
    file_name: str
    trace_id: str
    resource_spans: dict


@dataclass
class MadeRun:
    """Throttled pods. Windows past the head and the digests are in slices."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    name: str = "train"
    owner: str = "acme"
    project: str = "vision"
    namespace: str = "polyaxon"
    cluster: str = "research"
    pods: int = 2
    minutes: int = 3
    ended: bool = True
    hours_ago: int = 1
    service: str = "runprobe"
    attempt: int = 0
    own_traces: bool = False  # as the pods of a wide run have
    digests: tuple = ()  # the minutes at which they end; their own slices have expired

    def __post_init__(self):
        self.start_ns = time.time_ns() // SLICE * SLICE - self.hours_ago * 3600 * SECOND
        is_uuid = len(self.id) == 32
        self.trace_id = self.id if is_uuid else _digest(self.id)[:32]

    def _pod_key(self, pod):
        return f"{self.id}{self.namespace}{pod + self.attempt * self.pods}"

    def _uid(self, pod):
        return f"{self.namespace}-{self.id}-{pod + self.attempt * self.pods}"

    def _home(self, pod):
        own = _digest(f"runprobe/{self.trace_id}/pod/{self._uid(pod)}")[:32]
        return own if self.own_traces else self.trace_id

    def _facts(self, pod, minute):
        run = {"id": self.id, "platform": "polyaxon", "name": self.name}
        run |= {"owner": self.owner, "project": self.project}
        return {f"ml.run.{key}": value for key, value in run.items()} | {
            "ml.replica.role": "worker",
            "ml.replica.index": pod,
            "ml.replica.count": self.pods,
            "runprobe.schema": 1,
            "runprobe.span.kind": "window",
            "runprobe.span.recording": _digest(self._pod_key(pod))[:16],
            "runprobe.span.sequence": minute,
            "runprobe.span.last": self.ended and minute == self.minutes - 1,
            "runprobe.cpu.time_s": 29.123456789,
            "runprobe.offcpu.throttled_s": THROTTLED_S,
            "runprobe.cost.cpu_throttled_s": THROTTLED_S,
            "runprobe.cost.cpu_throttled_min_s": THROTTLED_S,
            "runprobe.cost.cpu_throttled_max_s": THROTTLED_S,
            "runprobe.stall.throttled_min_s": THROTTLED_S,
            "runprobe.stall.throttled_max_s": THROTTLED_S,
            "runprobe.limit.cpu_cores": 0.5,
            "runprobe.dns.queries": 3,
            "runprobe.block.read_bytes": 2**53 + 1,
        }

    def window(self, pod, minute):
        start_ns = self.start_ns + minute * WINDOW
        trace_id, file_name = self._home(pod), f"run-{self.trace_id}.jsonl"
        if minute >= HEAD_WINDOWS:
            trace_id = _digest(f"runprobe/{trace_id}/{start_ns // SLICE}")[:32]
            file_name = f"slice-{self.trace_id}-{start_ns // SLICE}.jsonl"
        event = {"ml.run.id": self.id, "runprobe.duration_s": 0.05, "thread.name": "wörker <1>"}
        span = {
            "traceId": trace_id,
            "spanId": _digest(f"{self._pod_key(pod)}/{minute}")[:16],
            "name": f"worker-{pod}: cpu_throttled",
            "kind": 1,
            "startTimeUnixNano": str(start_ns),
            "endTimeUnixNano": str(start_ns + WINDOW),
            "attributes": otlp_attributes(self._facts(pod, minute)),
            "events": [
                {
                    "name": "runprobe.offcpu.throttled",
                    "timeUnixNano": str(start_ns + SECOND + pod),
                    "attributes": otlp_attributes(event),
                }
            ],
            "droppedEventsCount": 2,
        }
        resource = {"service.name": self.service, "host.name": f"node-{pod}"}
        resource |= {"k8s.namespace.name": self.namespace, "k8s.cluster.name": self.cluster}
        resource |= {
            "k8s.pod.name": f"worker-{pod}",
            "k8s.pod.uid": self._uid(pod),
        }
        group = {
            "resource": {"attributes": otlp_attributes(resource)},
            "scopeSpans": [{"spans": [span]}],
        }
        return Window(file_name, trace_id, group)

    def _digest_span(self, pod, start, end):
        group, count = self.window(pod, end - 1).resource_spans, end - start
        facts = {
            k: v * count if k.endswith("_s") else v for k, v in values_of(span_of(group)).items()
        }
        facts |= {"runprobe.span.kind": "digest", "runprobe.span.windows": count}
        span_of(group).update(
            traceId=self._home(pod),
            startTimeUnixNano=str(self.start_ns + start * WINDOW),
            attributes=otlp_attributes(facts),
        )
        return Window(f"run-{self.trace_id}.jsonl", self._home(pod), group)

    def _entry(self, pod):
        group = self.window(pod, 0).resource_spans
        span = span_of(group)
        facts = {key: value for key, value in values_of(span).items() if key.startswith("ml.")}
        facts |= {"runprobe.schema": 1, "runprobe.span.kind": "pod"}
        span.update(
            links=[{key: span[key] for key in ("traceId", "spanId")}],
            traceId=self.trace_id,
            spanId=span["spanId"][::-1],
            name="pod",
            endTimeUnixNano=str(self.start_ns + self.minutes * WINDOW),
            attributes=otlp_attributes(facts | {"runprobe.span.last": self.ended}),
            events=[],
        )
        return Window(f"run-{self.trace_id}.jsonl", self.trace_id, group)

    def windows(self):
        bounds, pods = (HEAD_WINDOWS, *self.digests), range(self.pods)
        minutes = (*range(min(HEAD_WINDOWS, self.minutes)), *range(bounds[-1], self.minutes))
        digests = [self._digest_span(pod, *ends) for ends in pairwise(bounds) for pod in pods]
        entries = [self._entry(pod) for pod in pods if self.own_traces]
        return [self.window(pod, at) for at in minutes for pod in pods] + digests + entries


def application_spans(service, count):
    """Recent traces that are not runprobe's."""
    windows = [MadeRun(service=service, hours_ago=0).window(0, 0) for _ in range(count)]
    for window in windows:
        span_of(window.resource_spans).update(name="GET /items", attributes=[], events=[])
    return windows


def write_store(store, windows):
    store.mkdir(exist_ok=True)
    for window in windows:
        with (store / window.file_name).open("a") as file:
            file.write(json.dumps({"resourceSpans": [window.resource_spans]}) + "\n")
    return store
