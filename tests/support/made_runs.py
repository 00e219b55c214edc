"""Spans of made-up runs, as OTLP/JSON, for tests that read runs."""

import hashlib
import json
import time
import uuid
from dataclasses import dataclass, field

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


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


@dataclass(frozen=True)
class Window:
    file_name: str
    trace_id: str
    resource_spans: dict


@dataclass
class MadeRun:
    """Throttled pods. Windows past the head are in slices that no digest covers."""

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

    def __post_init__(self):
        self.start_ns = time.time_ns() // SLICE * SLICE - self.hours_ago * 3600 * SECOND
        is_uuid = len(self.id) == 32
        self.trace_id = self.id if is_uuid else _digest(self.id)[:32]

    def _facts(self, pod, minute):
        run = {"id": self.id, "platform": "polyaxon", "name": self.name}
        run |= {"owner": self.owner, "project": self.project}
        return {f"ml.run.{key}": value for key, value in run.items()} | {
            "ml.replica.role": "worker",
            "ml.replica.index": pod,
            "ml.replica.count": self.pods,
            "runprobe.schema": 1,
            "runprobe.span.kind": "window",
            "runprobe.span.recording": _digest(f"{self.id}{self.namespace}{pod}")[:16],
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

    def _window(self, pod, minute):
        start_ns = self.start_ns + minute * WINDOW
        trace_id, file_name = self.trace_id, f"run-{self.trace_id}.jsonl"
        if minute >= HEAD_WINDOWS:
            trace_id = _digest(f"runprobe/{self.trace_id}/{start_ns // SLICE}")[:32]
            file_name = f"slice-{self.trace_id}-{start_ns // SLICE}.jsonl"
        event = {"ml.run.id": self.id, "runprobe.duration_s": 0.05, "thread.name": "wörker <1>"}
        span = {
            "traceId": trace_id,
            "spanId": _digest(f"{self.id}{self.namespace}{pod}/{minute}")[:16],
            "name": "window",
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
        resource = {"service.name": "runprobe", "host.name": f"node-{pod}"}
        resource |= {"k8s.namespace.name": self.namespace, "k8s.cluster.name": self.cluster}
        resource |= {
            "k8s.pod.name": f"worker-{pod}",
            "k8s.pod.uid": f"{self.namespace}-{self.id}-{pod}",
        }
        group = {
            "resource": {"attributes": otlp_attributes(resource)},
            "scopeSpans": [{"spans": [span]}],
        }
        return Window(file_name, trace_id, group)

    def windows(self):
        return [self._window(pod, at) for at in range(self.minutes) for pod in range(self.pods)]


def write_store(store, windows):
    store.mkdir(exist_ok=True)
    for window in windows:
        with (store / window.file_name).open("a") as file:
            file.write(json.dumps({"resourceSpans": [window.resource_spans]}) + "\n")
    return store
