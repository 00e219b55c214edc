"""The report's page in Chromium."""

import pytest

from support.agent import runprobe
from support.browser import browser
from support.html_reports import HOSTILE, parse
from support.made_pods import Run
from support.served_runs import public_folder, serving, store_run
from support.walled_runs import FETCHING, fetching_run

RUN = "ab" * 16
THREAD, HOST = "</td><img src=x>", "</code><script>document.title='ran'</script>.example"
PHONE, PAPER = 360, 718  # A4, inside its margins


@pytest.fixture(scope="module")
def folder():
    with public_folder() as folder:
        store_run(folder / "store", RUN, HOSTILE, thread=THREAD, host=HOST)
        yield folder


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture(scope="module")
def server(folder):
    with serving(folder, "--store", folder / "store") as server:
        yield f"http://127.0.0.1:{server.port}"


@pytest.fixture
def saved(tmp_path):
    def save(html):
        (file := tmp_path / "report.html").write_text(html)
        return file.as_uri()

    return save


def check_report(tab):
    page = parse(tab.value("document.documentElement.outerHTML"))
    assert tab.complaints() == []
    assert not page.all("script") + page.all("img") + page.all("link")
    assert page.one("head").one("title").text == f"{HOSTILE} · runprobe"
    assert page.one("h1").text == HOSTILE
    assert page.one("#threads").all("td")[0].text == THREAD
    assert page.one("#events").all("code")[0].text == HOST
    assert "cpu_throttled" in page.one(".finding").attrs["class"]
    assert "CPU limit" in page.one(".legend").text
    assert page.one(".strip").all(".cpu_throttled")


@pytest.fixture(scope="module")
def html(folder):
    done = runprobe("report", RUN, "--store", folder / "store", "--format", "html")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_file_has_findings_and_timelines_and_names_stay_text(tab, html, saved):
    tab.open(saved(html))
    check_report(tab)


def test_the_served_page_is_the_same(tab, server):
    tab.open(f"{server}/runs/{RUN}")
    check_report(tab)


def test_the_policy_would_stop_a_script(tab, html, saved):
    tab.open(saved(html.replace("<main>", f"<main>{HOSTILE}")))
    assert tab.value("document.title") != "ran"
    assert any("Content Security Policy" in line for line in tab.complaints())


@pytest.fixture(scope="module")
def walled(folder):
    run = fetching_run(folder / "store", FETCHING | {"thread": THREAD, "peer_name": HOST})
    (folder / f"store/run-{run.id}.jsonl").chmod(0o644)
    return run


def widths(tab):
    """Each visible box's name, and its part of the graph in percent."""
    whole = "e.parentNode.getBoundingClientRect().width"
    width = f"Math.round(100 * e.querySelector('rect').getBoundingClientRect().width / {whole})"
    boxes = tab.each(".frame", f"[e.querySelector('text').textContent, {width}]")
    return {name: percent for name, percent in boxes if percent}


@pytest.mark.parametrize("is_served", [False, True])
def test_the_flame_graph_zooms_and_searches(tab, walled, server, saved, is_served):
    tab.open(f"{server}/runs/{walled.id}" if is_served else saved(walled.text("--format", "html")))
    whole = widths(tab)
    assert (whole["fetch (data.py:41)"], whole["forward (model.py:12)"]) == (50, 33)

    tab.point_at(".frame", "[network")
    assert tab.each(".pointed", "e.textContent") == [
        f"[network {HOST}] · 60.0 s, 50.0%: network only"
    ]
    tab.point_at(".frame", "<module>", click=True)
    assert widths(tab)["fetch (data.py:41)"] == 60 and "[no stack]" not in widths(tab)

    tab.point_at("#flame input", "", click=True)
    tab.call("Input.insertText", text="TRAIN.py")
    assert tab.each("output", "e.textContent") == ["100 s, 83.3%"]
    assert len(tab.each(".match", "0")) == 3

    tab.point_at("#flame button", "Reset", click=True)
    assert widths(tab) == whole and not tab.each(".match", "0")
    assert tab.complaints() == [] and not tab.each("img", "0")


def test_the_flame_graph_is_whole_without_scripts(tab, walled, saved):
    tab.open(saved(walled.text("--format", "html")), scripts=False)

    assert widths(tab)[f"[thread {THREAD}]"] == 50
    assert tab.each("#flame form", "e.checkVisibility()") == [False]


def test_a_served_stretch_leads_back_to_the_whole_run(tab, server):
    tab.open(f"{server}/runs/{RUN}?from=1m&to=2m")
    assert "10:16:00 to 10:17:00 UTC" in tab.each("#stretch", "e.textContent")[0]

    with tab.loading():
        tab.point_at("#stretch a", "whole run", click=True)
    assert not tab.each("#stretch", "0") and "3 min 00 s" in tab.each(".facts", "e.textContent")[0]


def wide_run(store, replicas):
    """Long names, and something in every column."""
    waits = ("runqueue", "throttled", "disk", "remote_fs", "memory", "blocked")
    facts = {f"runprobe.offcpu.{reason}_s": 1234.5 for reason in waits}
    facts |= {"ml.replica.role": "vision-transformer-large-pretraining-second-attempt-worker"}
    facts |= {"runprobe.limit.cpu_cores": 8.0, "runprobe.pod.end_reason": "DeadlineExceeded"}
    node = {"host.name": "ip-10-120-33-107.eu-central-1.compute.internal"}
    events = [("runprobe.offcpu.disk", {"runprobe.stack.kernel": "io_schedule < vfs_read"})]
    run = Run(store)
    for index in range(replicas):
        costs = {"disk_slow": 5 if index else 40}
        run.pod(index, [costs] * 2, facts=facts, events=events, resource=node)
    return run.text("--format", "html")


def test_paper_has_every_row_column_and_detail(tab, saved, tmp_path):
    tab.open(saved(wide_run(tmp_path, 20)), width=PAPER, media="print", scripts=False)

    assert set(tab.each("td, .stack li", "e.checkVisibility()")) == {True}
    assert tab.each(".stack li", "e.textContent") == ["io_schedule", "vfs_read"]
    assert max(tab.each("td", "e.getBoundingClientRect().right")) <= PAPER


@pytest.mark.parametrize("replicas", [3, 20])
def test_a_phone_shows_the_ends_of_replica_names(tab, saved, tmp_path, replicas):
    tab.open(saved(wide_run(tmp_path, replicas)), width=PHONE)
    end_shows = """{
        const [text, end, box] = [e.firstChild, new Range(), e.parentNode.getBoundingClientRect()];
        end.setStart(text, text.length - 3), end.setEnd(text, text.length);
        const {left, right} = end.getBoundingClientRect();
        return left >= box.left && right <= box.right + 1;
    }"""

    assert tab.each(".who b", end_shows) == [True] * replicas
    assert tab.value("document.documentElement.scrollWidth") <= PHONE
