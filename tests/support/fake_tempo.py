"""A stand-in for Tempo, made from the documentation of its HTTP API."""

import base64
import json
import re

from support.scripted_server import Reply, ScriptedServer

MAX_SEARCH_S = 168 * 3600
TRACEQL = re.compile(r'\{ (.+) \} \| select\(span\."(.+)"\)(?: with \(most_recent=true\))?')
CONDITION = re.compile(r'(resource|span)\."?([\w.]+)"? = (\S+)')


def _as_tempo_writes(group):
    """Plain protobuf JSON: ids in base64, and enums by name."""

    def convert(fields):
        for key in {"traceId", "spanId"} & fields.keys():
            fields[key] = base64.b64encode(bytes.fromhex(fields[key])).decode()
        return fields | ({"kind": "SPAN_KIND_INTERNAL", "status": {}} if "kind" in fields else {})

    return json.loads(json.dumps(group), object_hook=convert)


def _span(group):
    return group["scopeSpans"][0]["spans"][0]


def _meets(group, condition):
    scope, key, literal = CONDITION.fullmatch(condition).groups()
    value = json.loads(literal)
    wrapped = {"stringValue": value} if isinstance(value, str) else {"intValue": literal}
    holder = group["resource"] if scope == "resource" else _span(group)
    return {"key": key, "value": wrapped} in holder["attributes"]


class FakeTempo(ScriptedServer):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.traces = {}
        self.tenant = self.token = self.max_spans = None

    def add(self, windows):
        for window in windows:
            self.traces.setdefault(window.trace_id, []).append(window.resource_spans)

    def answer(self, request):
        if self.token and request.headers.get_all("Authorization") != [f"Bearer {self.token}"]:
            return Reply(401, f"bad credentials: {request.headers['Authorization']}".encode())
        tenants = request.headers.get_all("X-Scope-OrgID")
        if self.tenant and not tenants:
            return Reply(401, b"no org id\n")
        traces = self.traces if not self.tenant or tenants == [self.tenant] else {}
        if found := re.fullmatch(r"/api/v2/traces/([0-9a-f]{1,32})", request.path):
            return self._trace(traces.get(found[1], []))
        if request.path == "/api/search":
            return self._search(traces, request.query)
        return super().answer(request)

    def _trace(self, groups):
        kept = [_as_tempo_writes(group) for group in groups[: self.max_spans]]
        reply = {"trace": {"resourceSpans": kept} if kept else {}, "metrics": {}}
        if len(kept) < len(groups):
            reply |= {"status": "PARTIAL", "message": "the trace exceeds the maximum size"}
        return Reply(body=reply)

    def _search(self, traces, query):
        start, end, parsed = int(query["start"]), int(query["end"]), TRACEQL.fullmatch(query["q"])
        if not parsed or not 0 < end - start <= MAX_SEARCH_S:
            return Reply(400, b"invalid query or range")
        found = []
        for trace_id, groups in traces.items():
            matches = (g for g in groups if all(_meets(g, c) for c in parsed[1].split(" && ")))
            span = next(map(_span, matches), None)
            if span and start <= int(span["startTimeUnixNano"]) / 1e9 <= end:
                selected = [pair for pair in span["attributes"] if pair["key"] == parsed[2]]
                sets = [{"spans": [{"spanID": span["spanId"], "attributes": selected}]}]
                times = {"startTimeUnixNano": span["startTimeUnixNano"]}
                found.append({"traceID": trace_id.lstrip("0"), "spanSets": sets, **times})
        if "most_recent" in query["q"]:
            found.sort(key=lambda trace: trace["startTimeUnixNano"], reverse=True)
        return Reply(body={"traces": found[: int(query.get("limit", 20))], "metrics": {}})
