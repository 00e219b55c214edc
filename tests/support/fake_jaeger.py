"""A stand-in for Jaeger's v3 API on Elasticsearch, with the defaults of its reader."""

import json
import re
import time
from datetime import datetime

from support.made_runs import span_of, values_of
from support.scripted_server import Reply, ScriptedServer

MAX_SPAN_AGE_S, MAX_TRACE_DURATION_S = 72 * 3600, 24 * 3600
NONE = Reply(404, {"error": {"httpCode": 404, "message": "No traces found"}})


def _start(group):
    return int(span_of(group)["startTimeUnixNano"]) / 1e9


def _service(group):
    return values_of(group["resource"])["service.name"]


class FakeJaeger(ScriptedServer):
    """`filters` is whether it heeds `query.attributes`, as it does from 2.19."""

    flag = "--jaeger"

    def __init__(self, filters=True):
        super().__init__()
        self.filters, self.groups, self.max_reply_traces = filters, [], None

    def add(self, windows):
        self.groups += [window.resource_spans for window in windows]

    def answer(self, request):
        now, query = time.time(), request.query
        recent = [group for group in self.groups if _start(group) > now - MAX_SPAN_AGE_S]
        if found := re.fullmatch(r"/api/v3/traces/([0-9a-f]{32})", request.path):
            return self._traces([found[1]], now - MAX_SPAN_AGE_S, now)
        if request.path == "/api/v3/traces":
            return self._search(query)
        if request.path == "/api/v3/services":
            return Reply(body={"services": sorted(set(map(_service, recent)))})
        if request.path == "/api/v3/operations":
            names = {span_of(g)["name"] for g in recent if _service(g) == query["service"]}
            return Reply(body={"operations": [{"name": name} for name in sorted(names)]})
        return super().answer(request)

    def _traces(self, ids, start, end):
        if self.max_reply_traces is not None and len(ids) > self.max_reply_traces:
            return Reply(body=b" " * (32 * 2**20 + 1))
        start, end = start - MAX_TRACE_DURATION_S, end + MAX_TRACE_DURATION_S
        reached = [group for group in self.groups if start <= _start(group) <= end]
        groups = [group for each in ids for group in reached if span_of(group)["traceId"] == each]
        return Reply(body={"result": {"resourceSpans": groups}}) if groups else NONE

    def _matches(self, group, query):
        span = span_of(group)
        values = values_of(group["resource"]) | values_of(span)
        texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in values.items()}
        patterns = json.loads(query.get("query.attributes", "{}")) if self.filters else {}
        duration_s = int(span["endTimeUnixNano"]) / 1e9 - _start(group)
        return (
            _service(group) == query["query.service_name"]
            and span["name"] == query.get("query.operation_name", span["name"])
            and duration_s >= int(query.get("query.duration_min", "0s")[:-1])
            and all(key in texts and re.fullmatch(p, texts[key]) for key, p in patterns.items())
        )

    def _search(self, query):
        start, end = (
            datetime.fromisoformat(query[f"query.start_time_{bound}"]).timestamp()
            for bound in ("min", "max")
        )
        found = [g for g in self.groups if start <= _start(g) <= end and self._matches(g, query)]
        found.sort(key=_start, reverse=True)
        ids = list(dict.fromkeys(span_of(group)["traceId"] for group in found))
        return self._traces(ids[: int(query["query.num_traces"])], start, end)
