"""A stand-in for Tempo, with the behaviour that its API has from 2.8 to 3.0."""

import base64
import json
import operator
import re

from support.made_runs import span_of, values_of
from support.scripted_server import Reply, ScriptedServer

TRACEQL = re.compile(r'\{ (.+) \} \| select\(span\."([\w.]+)"\)( with \(most_recent=true\))?')
CONDITION = r'(resource|span)\.(?:"([\w.]+)"|([\w.]+)) (=~|=|!=|>) (\d+|"(?:[^"\\]|\\["\\])*")'
CLAUSE = re.compile(rf"(?:{CONDITION}|\({CONDITION}(?: \|\| {CONDITION})*\))(?: && (?=.)|$)")
OPERATORS = {"=": operator.eq, "!=": operator.ne, ">": operator.gt}
OPERATORS["=~"] = lambda value, pattern: re.fullmatch(pattern, value)


def _as_tempo_writes(group):
    """Plain protobuf JSON: ids in base64, and enums by name."""

    def convert(fields):
        for key in {"traceId", "spanId"} & fields.keys():
            fields[key] = base64.b64encode(bytes.fromhex(fields[key])).decode()
        return fields | ({"kind": "SPAN_KIND_INTERNAL", "status": {}} if "kind" in fields else {})

    return json.loads(json.dumps(group), object_hook=convert)


def _clauses(text):
    """Lists of conditions, of each of which one must hold. None for what is not such TraceQL."""
    clauses = []
    while text and (clause := CLAUSE.match(text)):
        clauses.append(re.findall(CONDITION, clause[0]))
        text = text[clause.end() :]
    return None if text else clauses


def _meets(group, scope, quoted_key, key, sign, literal):
    holder = group["resource"] if scope == "resource" else span_of(group)
    value, wanted = values_of(holder).get(quoted_key or key), json.loads(literal)
    return type(value) is type(wanted) and OPERATORS[sign](value, wanted)


def _times(groups, key):
    return [int(span_of(group)[key]) for group in groups]


class FakeTempo(ScriptedServer):
    flag = "--tempo"

    def __init__(self, tls=None):
        super().__init__(tls)
        self.traces = {}
        self.unsearchable = set()  # traces that can be read by id, and that no search finds yet
        self.tenant = self.token = self.max_spans = None
        self.max_search_hours, self.max_result_limit = 168, 256 * 1024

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

    def _refusal(self, start, end, limit):
        received = f"received start={start} end={end}"
        if end <= start:
            return f"http parameter start must be before end. {received}"
        if limit > self.max_result_limit:
            return f"limit {limit} exceeds max limit {self.max_result_limit}"
        if end - start > self.max_search_hours * 3600:
            longest = f"{self.max_search_hours}h0m0s"
            return f"range specified by start and end exceeds {longest}. {received}"
        return None

    def _search(self, traces, query):
        start, end, limit = int(query["start"]), int(query["end"]), int(query.get("limit", 20))
        parsed = TRACEQL.fullmatch(query["q"])
        clauses = parsed and _clauses(parsed[1])
        if refusal := self._refusal(start, end, limit) if clauses else "invalid TraceQL query":
            return Reply(400, refusal.encode())
        found = []
        for trace_id, groups in traces.items():
            first = min(_times(groups, "startTimeUnixNano"))
            if first > end * 10**9 or max(_times(groups, "endTimeUnixNano")) < start * 10**9:
                continue
            matches = (g for g in groups if all(any(_meets(g, *c) for c in cs) for cs in clauses))
            span = next(map(span_of, matches), None)
            if span and trace_id not in self.unsearchable:
                selected = [pair for pair in span["attributes"] if pair["key"] == parsed[2]]
                sets = [{"spans": [{"spanID": span["spanId"], "attributes": selected}]}]
                hit = {"traceID": trace_id.lstrip("0"), "startTimeUnixNano": str(first)}
                found.append(hit | {"spanSets": sets})
        if parsed[3]:
            found.sort(key=lambda trace: trace["startTimeUnixNano"], reverse=True)
        return Reply(body={"traces": found[:limit], "metrics": {}})
