"""The list of runs, from a store and from stand-ins for each backend."""

import contextlib
from urllib.parse import quote, urljoin

import pytest

from support.agent import report, runprobe
from support.fake_jaeger import FakeJaeger
from support.fake_tempo import FakeTempo
from support.html_reports import parse
from support.made_runs import MadeRun, write_store
from support.served_runs import public_folder, serving

BACKENDS = {"store": None, "tempo": FakeTempo, "jaeger": FakeJaeger}


@contextlib.contextmanager
def served(source, runs, *flags):
    """The server, which has the stand-in as its `backend`."""
    windows = [window for run in runs for window in run.windows()]
    with public_folder() as folder, contextlib.ExitStack() as stack:
        backend = BACKENDS[source] and stack.enter_context(BACKENDS[source]())
        if backend:
            backend.add(windows)
        else:
            for file in write_store(folder / "store", windows).iterdir():
                file.chmod(0o644)
        where = (backend.flag, backend.url) if backend else ("--store", folder / "store")
        with serving(folder, *where, *flags) as server:
            server.backend, server.store = backend, folder / "store"
            yield server


def small(**facts):
    return MadeRun(**{"pods": 1, "minutes": 1} | facts)


def ids(server, query=""):
    return [run["id"] for run in server.json(f"/api/runs?{query}")["runs"]]


def follow(server, path):
    reply = server.get(path)
    assert reply.status == 303, reply.text
    return urljoin(path, reply.headers["Location"])


each_source = pytest.mark.parametrize("source", BACKENDS)


@each_source
def test_pages_hold_every_run_once_and_in_order(source):
    sweep = [small(hours_ago=3) for _ in range(11)]
    live = [small(hours_ago=hours, minutes=60 * hours, ended=False) for hours in (4, 5, 6)]
    runs = [*sweep, *live, *(small(hours_ago=hours) for hours in (1, 2, 3, *range(7, 30)))]
    found, before = [], ""
    with served(source, runs) as server:
        while before is not None:
            page = server.json(f"/api/runs?limit=4&before={before}")
            assert len(page["runs"]) == 4
            found += [run["id"] for run in page["runs"]]
            before = page.get("next")
    assert found == [run.id for run in sorted(runs, key=lambda run: (-run.start_ns, run.id))]


@each_source
def test_an_old_run_is_found_behind_those_of_others(source):
    ours = small(name="BERT large (v2)", project="speech", namespace="ours", hours_ago=200)
    others = [small(hours_ago=1 + number % 100) for number in range(420)]
    with served(source, [ours, *others]) as server:
        for search in ("bert large", " large\tSPEECH ", "(v2)", ours.id[4:20]):
            assert ids(server, f"q={quote(search)}") == [ours.id]
        assert ids(server, "q=bert+small") == ids(server, "q=b.rt") == []
        assert server.json(f"/api/runs/{ours.id[:12]}")["run"]["id"] == ours.id
    with served(source, [ours, *others], "--namespace=ours") as server:
        assert ids(server) == [ours.id]


def test_a_pages_links_keep_its_search_and_limit():
    runs = [small(name=f"a&b {hours}", hours_ago=hours) for hours in (1, 2, 3)]
    with served("store", [*runs, small(hours_ago=4)]) as server:
        first = parse(server.get("/?q=a%26b&limit=2").text)
        second = parse(server.get(urljoin("/", first.one(".pages").one("a").attrs["href"])).text)
        for query in ("limit=0", "limit=1001", "limit=x", "before=3", "q=" + "a+" * 9):
            assert server.get(f"/api/runs?{query}").status == 400
    assert [a.text for a in first.one("#runs").all("a")] == ["a&b 1", "a&b 2"]
    assert [a.text for a in second.one("#runs").all("a")] == ["a&b 3"]
    assert second.one(".pages").one("a").attrs["href"] == "./?q=a%26b&limit=2"


def test_a_pages_own_url_finds_its_run():
    runs = [small(), small(id="team/job 7")]
    with served("store", runs) as server:
        for run in runs:
            path = f"/runs/{quote(run.id, safe='')}"
            for url in (f"http://localhost:9465{path}?from=1m", f"https://ml.example/rp{path}/"):
                assert follow(server, f"/?q={quote(url)}") == path
                assert ids(server, f"q={quote(url)}") == [run.id]


@each_source
@pytest.mark.parametrize("own_traces", [False, True], ids=["shared", "own"])
def test_a_run_that_has_not_ended_has_its_true_length(source, own_traces):
    def unended(hours_ago, minutes, **more):
        return MadeRun(hours_ago=hours_ago, minutes=minutes, ended=False, **more)

    live = unended(6, 360, digests=(20, 120), own_traces=own_traces)
    young, lost = unended(7, 17, own_traces=own_traces), unended(30, 443, own_traces=own_traces)
    with served(source, [live, young, lost]) as server:
        rows = server.json("/api/runs")["runs"]
        assert len(server.backend.requests if server.backend else ()) < 110
        whole = server.json(f"/api/runs/{young.id}")["verdict"]
        marks = [mark.text for mark in parse(server.get("/").text).all(".state")]
    assert [row["duration_s"] / 60 for row in rows] == [360, 17, 443]
    assert marks == ["running", "silent", "silent"]
    assert rows[1]["verdict"] == whole | {"kind": "cpu_throttled", "since": None}
    assert rows[0]["verdict"]["summary"].startswith("About 5 min 02 s of 10 min 00 s")
    assert rows[0]["verdict"]["since"] > rows[0]["start"]


def test_a_verdict_is_the_reports_and_is_left_out_for_a_part_of_a_wide_run():
    run, wide = MadeRun(minutes=120, digests=(20, 120)), small(pods=9, own_traces=True, hours_ago=2)
    with served("tempo", [run, wide]) as server:
        rows = server.json("/api/runs")["runs"]
        whole = server.json(f"/api/runs/{run.id}")["verdict"]
    assert [row["verdict"] for row in rows] == [
        whole | {"kind": "cpu_throttled", "since": None},
        None,
    ]


def test_the_terminals_list_marks_a_live_run(tmp_path):
    write_store(tmp_path, MadeRun(hours_ago=2, minutes=120, ended=False).windows())
    write_store(tmp_path, MadeRun(hours_ago=3).windows())
    _, live, ended = runprobe("runs", "--store", tmp_path).stdout.splitlines()
    assert "2 h 00 min running" in live
    assert live.endswith("50% lost: CPU limit (its last 10 min)")
    assert ended.endswith("3 min 00 s            train  50% lost: CPU limit")


def test_an_id_in_two_places_is_a_choice():
    ours = MadeRun(id="job@1", namespace="ours", cluster="me@lab:2")
    theirs = MadeRun(id=ours.id, namespace="theirs", minutes=2)
    with served("store", [ours, theirs]) as server:
        reply = server.get("/runs/job%401")
        links = [a.attrs["href"] for a in parse(reply.text).one("#runs").all("a")]
        paths = [urljoin("/api/runs/job", link) for link in links]
        assert reply.status == 409
        assert [server.json(path)["run"]["namespace"] for path in paths] == ["ours", "theirs"]
        assert server.json(paths[0] + "?from=1m")["run"]["duration_s"] == 120
        assert report("job@1@theirs", server.store)["run"]["duration_s"] == 120
        first = server.json("/api/runs?limit=1")
        assert server.json(f"/api/runs?before={first['next']}")["runs"][0]["namespace"] == "theirs"
    for flag in ("--namespace=ours", "--cluster-name=me@lab:2"):
        with served("store", [ours, theirs], flag) as server:
            assert [server.get(path).status for path in paths] == [200, 404]


def test_a_last_slash_leads_to_the_page():
    run, slashed = small(), small(id="dir/")
    with served("store", [run, slashed]) as server:
        for path in (f"/runs/{run.id}", f"/api/runs/{run.id}", "/api/runs"):
            assert follow(server, f"{path}/?from=0") == f"{path}?from=0"
        assert follow(server, "/runs") == follow(server, "/runs/") == "/"
        assert server.json("/api/runs/dir%2F")["run"]["id"] == "dir/"


def test_runs_are_compared():
    new, old = small(), small(hours_ago=25)
    with served("store", [new, old]) as server:
        path = follow(server, f"/?run={new.id}&run={old.id}")
        assert (
            path
            == f"/runs/{new.id}?compare={old.id}"
            == follow(server, f"/?run={new.id}&q={old.id}")
        )
        printed = runprobe(
            "report", new.id, "--compare", old.id, "--store", server.store, "--format=json"
        )
        assert server.get(f"/api{path}").text == printed.stdout
        assert old.id in parse(server.get(path).text).one("#comparison").text
        assert server.get("/?run=a&run=b&run=c").status == 400
        reply = server.get(f"/runs/{new.id}?compare=typo")
    assert (reply.status, "The run to compare with" in reply.text) == (404, True)


def test_what_the_server_remembers_follows_the_store():
    run, other = small(name="first"), small(hours_ago=2)
    with served("store", [run, other]) as server:

        def rows(query=""):
            return [(r["name"], r["replicas"]) for r in server.json(f"/api/runs?{query}")["runs"]]

        assert rows() == rows() == [("first", 1), ("train", 1)]
        assert rows("q=first") == [("first", 1)]
        write_store(server.store, small(id=run.id, name="second", attempt=1, minutes=2).windows())
        assert (rows("q=second"), rows("q=first")) == ([("second", 2)], [])
        (server.store / other.windows()[0].file_name).unlink()
        assert rows() == [("second", 2)]
