"""A report on a part of a run, and on a run that stopped being heard of."""

import json

import pytest

from support.agent import runprobe
from support.html_reports import parse
from support.made_pods import Run
from support.made_runs import MadeRun, write_store

ZOOM = ("--from", "1m", "--to", "3m")


@pytest.fixture
def run(tmp_path):
    run = Run(tmp_path)
    run.pod(0, [{}, {}, {}, {}, {"disk_slow": 50}])
    return run


def test_a_zoomed_report_says_which_stretch_it_shows(run):
    report, stretch = run.report(*ZOOM), "2030-03-17 17:48:00 to 17:50:00 UTC"
    text, page = run.text(*ZOOM), parse(run.text("--format", "html", *ZOOM))

    assert report["zoom"] == {
        "start": "2030-03-17T17:48:00.000Z",
        "end": "2030-03-17T17:50:00.000Z",
    }
    assert report["verdict"]["summary"].startswith("Nothing found in this stretch")
    assert f"Part of the run: {stretch}" in text and "not ended" not in text
    assert stretch in page.one("#stretch").text
    assert not page.all(".healthy") and "so far" not in page.one("main").text + text


def test_a_whole_report_does_not(run):
    assert run.report()["zoom"] is None
    assert not parse(run.text("--format", "html")).all("#stretch")


@pytest.mark.parametrize(("hours_ago", "silent"), [(7 * 24, True), (0, False)])
def test_a_run_with_no_end_is_live_only_while_it_is_heard_of(tmp_path, hours_ago, silent):
    run = MadeRun(ended=False, hours_ago=hours_ago)
    command = ["report", run.id, "--store", write_store(tmp_path, run.windows()), "--format"]
    report = json.loads(runprobe(*command, "json").stdout)
    page = parse(runprobe(*command, "html").stdout).one("main").text

    assert report["run"]["silent"] == silent
    assert ("went silent at" in report["verdict"]["summary"]) == silent
    assert ("so far" in page) != silent
