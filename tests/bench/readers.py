"""Memory and time of `report` and `serve` under load. Prints a Markdown table."""

import json
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from bench.figures import HEADER, Figure
from bench.meters import MB, Meter
from support.agent import runprobe
from support.fake_tempo import FakeTempo
from support.made_runs import MadeRun, otlp_attributes, span_of
from support.scripted_server import Reply
from support.served_runs import public_folder, serving

ROUNDS, MOST_MB, STORED_RUNS = 3, 256, 10_000
SPAN = json.dumps({"traceId": "a" * 32, "spanId": "b" * 16}).removesuffix("}")
# Where in a reply the empty objects stand.
PLACES = [
    ("", ""),
    ('{"resource":{"attributes":[', "]}}"),
    ('{"scopeSpans":[{"spans":[', "]}]}"),
    ('{"scopeSpans":[{"spans":[' + SPAN + ',"events":[', "]}]}]}"),
]


def full_windows(run):
    """With events up to about 16 kB of JSON a span."""
    windows = run.windows()
    for span in (span_of(window.resource_spans) for window in windows):
        more = otlp_attributes({f"runprobe.detail.{at}": at for at in range(6)})
        span["events"][0]["attributes"] += more
        span["events"] *= 20
    return windows


class SteadyTempo(FakeTempo):
    """It encodes a reply once, so that it is not what visitors wait for."""

    def __init__(self):
        super().__init__()
        self.replies = {}

    def answer(self, request):
        if request.path not in self.replies:
            self.replies[request.path] = json.dumps(super().answer(request).body).encode()
        return Reply(body=self.replies[request.path])


def measured(*arguments, status=0):
    """Seconds, CPU seconds and peak MB. A child of this process would inherit its peak."""
    done = runprobe(*arguments, prefix=("/usr/bin/time", "--format=%e %U %S %M"))
    assert done.returncode == status, done.stderr
    wall_s, user_s, system_s, peak_kib = map(float, done.stderr.splitlines()[-1].split())
    return wall_s, user_s + system_s, peak_kib * 1024 / MB


def visit(tempo, run, visitors):
    """The server's peak MB, and the visitors' statuses."""
    with public_folder() as folder, serving(folder, "--tempo", tempo.url) as server:
        with ThreadPoolExecutor(visitors) as pool:
            replies = list(pool.map(server.get, [f"/runs/{run.id}"] * visitors))
        peak = Meter(server.process.pid).resident_bytes("VmHWM")
    return peak / MB, [reply.status for reply in replies]


def wide_run_figures():
    run = MadeRun(pods=64, minutes=480, hours_ago=9, digests=(10, 15, 20, 60, 120, 480))
    with SteadyTempo() as tempo:
        tempo.add(full_windows(run))
        peaks = [measured("report", run.id, "--tempo", tempo.url)[2] for _ in range(ROUNDS)]
        what = f"64 replicas in a reply of {max(map(len, tempo.replies.values())) / MB:.0f} MB"
        yield Figure(f"`report`, {what}", peaks, "MB", MOST_MB)
        for visitors in (8, 50):
            peaks, statuses = zip(
                *(visit(tempo, run, visitors) for _ in range(ROUNDS)), strict=True
            )
            refused = [visitors - each.count(200) for each in statuses]
            yield Figure(f"`serve`, {visitors} visitors at once to that run", peaks, "MB", MOST_MB)
            yield Figure("Of those, the most that were refused", [max(refused)], at_most=0)


def empty_object_figures():
    run, reports, servers = MadeRun(), [], []
    with SteadyTempo() as tempo:
        for before, after in PLACES:
            objects = "{}," * (10 * 2**20) + "{}"
            text = f'{{"trace":{{"resourceSpans":[{before}{objects}{after}]}}}}'
            tempo.replies[f"/api/v2/traces/{run.id}"] = text.encode()
            reports.append(measured("report", run.id, "--tempo", tempo.url, status=1)[2])
            servers.append(visit(tempo, run, 8)[0])
    yield Figure("`report`, 30 MiB of `{}` at its worst place", [max(reports)], "MB", MOST_MB)
    yield Figure("`serve`, 8 visitors to that reply", [max(servers)], "MB", MOST_MB)


def fill_store(store):
    """The first run is `bert`, and every other is `python3`."""
    run = MadeRun(pods=1, name="python3", hours_ago=200)
    groups = (window.resource_spans for window in full_windows(run))
    text = "".join(json.dumps({"resourceSpans": [group]}) + "\n" for group in groups)
    times = [run.start_ns + minute * 60 * 10**9 for minute in range(run.minutes + 1)]
    for number in range(STORED_RUNS):
        new_id = uuid.uuid4().hex
        copy = text.replace(run.id, new_id).replace("python3", "python3" if number else "bert")
        for time_ns in reversed(times):
            copy = copy.replace(f'"{time_ns}"', f'"{time_ns + number * 10**9}"')
        (store / f"run-{new_id}.jsonl").write_text(copy)
        (store / f"run-{new_id}.jsonl").chmod(0o644)


def list_figures(folder):
    def page(server, path):
        meter = Meter(server.process.pid)
        before_s, cpu_before_s = time.monotonic(), meter.cpu_s()
        assert server.get(path).status == 200
        return 1000 * (time.monotonic() - before_s), 1000 * (meter.cpu_s() - cpu_before_s)

    with serving(folder, "--store", folder / "store") as server:
        deep = server.json("/api/runs?limit=1000")["next"]
    cases = {
        "the first page": ((), "/"),
        "the page after 1,000": ((), f"/?before={deep}"),
        "a search that all match": ((), "/?q=python+vision"),
        "a search for the oldest": ((), "/?q=bert"),
        "all in another namespace": (("--namespace=other",), "/"),
    }
    for what, (flags, path) in cases.items():
        first, again = [], []
        for _ in range(ROUNDS):
            with serving(folder, "--store", folder / "store", *flags) as server:
                start_s = Meter(server.process.pid).cpu_s()
                first.append(page(server, path))
                again.append(page(server, path))
        what = f"The list of {STORED_RUNS:,} stored runs, {what}"
        yield Figure(what, [each[0] for each in first], "ms", 200)
        yield Figure("The same, in CPU time", [each[1] for each in first], "ms")
        yield Figure("The same again, in CPU time", [each[1] for each in again], "ms")
    yield Figure("`serve`'s start on that store, in CPU time", [start_s], "s")


def store_figures():
    cases = {"bert": "the oldest run's", "python3": "that of all others", "typo": "no run's"}
    with public_folder() as folder:
        fill_store(store := folder / "store")
        yield from list_figures(folder)
        for name, whose in cases.items():
            command = ("report", name, "--store", store)
            rounds = [measured(*command, status=int(name == "typo")) for _ in range(ROUNDS)]
            what = f"`report NAME` among {STORED_RUNS:,} stored runs, {whose}"
            yield Figure(what, [each[0] for each in rounds], "s", 0.5)
            yield Figure("The same, in CPU time", [each[1] for each in rounds], "s")


def main():
    print(HEADER)
    missed = False
    for figures in (wide_run_figures, empty_object_figures, store_figures):
        for figure in figures():
            print(figure, flush=True)
            missed |= figure.is_missed
    return missed


if __name__ == "__main__":
    sys.exit(main())
