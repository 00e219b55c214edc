"""A run whose pods and windows are made up one by one, for tests of the rules."""

import json
import uuid

from support.agent import runprobe
from support.made_runs import SECOND, WINDOW, Window, otlp_attributes, write_store

START = 1_900_000_020 * SECOND


class Run:
    def __init__(self, store):
        self.id, self.store = uuid.uuid4().hex, store

    def pod(
        self,
        index,
        windows,
        *,
        start=0,
        clock_ahead=0,
        ended=True,
        facts=None,
        events=(),
        resource=None,
    ):
        """`windows` has each minute's {cause: seconds}, or None for a span that is missing."""
        resource = {"host.name": f"node-{index}", "k8s.pod.uid": uuid.uuid4().hex} | (
            resource or {}
        )
        for minute, costs in enumerate(windows):
            if costs is None:
                continue
            begin = START + (start + minute) * WINDOW + clock_ahead * SECOND
            values = {
                "ml.run.id": self.id,
                "ml.replica.role": "worker",
                "ml.replica.index": index,
                "runprobe.schema": 1,
                "runprobe.span.kind": "window",
                "runprobe.span.sequence": minute,
                "runprobe.span.last": ended and minute == len(windows) - 1,
                "runprobe.pod.created_unix_nano": START + start * WINDOW - 20 * SECOND,
                "runprobe.cpu.time_s": 30.0,
                "runprobe.dns.queries": 0,
                **(facts or {}),
            }
            for cause, seconds in costs.items():
                for suffix, scale in (("", 1), ("_min", 0.5), ("_max", 1)):
                    values[f"runprobe.cost.{cause}{suffix}_s"] = float(seconds * scale)
            span = {
                "traceId": self.id,
                "spanId": uuid.uuid4().hex[:16],
                "name": "window",
                "startTimeUnixNano": str(begin),
                "endTimeUnixNano": str(begin + WINDOW),
                "attributes": otlp_attributes(values),
                "events": [
                    {
                        "name": name,
                        "timeUnixNano": str(begin + WINDOW),
                        "attributes": otlp_attributes(fields),
                    }
                    for name, fields in (events if minute == 0 else ())
                ],
            }
            group = {
                "resource": {"attributes": otlp_attributes(resource)},
                "scopeSpans": [{"spans": [span]}],
            }
            write_store(self.store, [Window(f"run-{self.id}.jsonl", self.id, group)])

    def text(self, *flags):
        done = runprobe("report", self.id, "--store", self.store, *flags, env={"LANG": "C.UTF-8"})
        assert done.returncode == 0, done.stderr
        return done.stdout

    def report(self, *flags):
        return json.loads(self.text("--format", "json", *flags))


def kinds(report):
    return [(finding["kind"], round(finding["seconds"])) for finding in report["findings"]]
