"""RUN as a name."""

import json
import os

import pytest

from support.agent import report, runprobe
from support.made_runs import MadeRun, otlp_attributes, write_store
from support.releases import each_release


def test_the_newest_run_of_a_name_is_found_behind_thousands_of_cron_jobs(tmp_path):
    older, newer = (MadeRun(name="bert", hours_ago=hours) for hours in (9, 8))
    for run in (newer, older):
        write_store(tmp_path, run.windows())
    for file in tmp_path.iterdir():
        os.utime(file, (1, 1))
    for _ in range(5001):
        write_store(tmp_path, MadeRun(name="backup", pods=1, minutes=1).windows())
    done = runprobe("report", "bert", "--store", tmp_path, "--format=json")
    assert json.loads(done.stdout)["run"]["id"] == newer.id
    assert f"{newer.id}, which started 8 h" in done.stderr
    assert report(older.id, tmp_path)["run"]["id"] == older.id


@pytest.mark.parametrize("name", ['"a}}b\\', "übung 1"])
def test_a_name_is_matched_whole_and_as_text(tmp_path, name):
    run = MadeRun(name=name, hours_ago=2)
    write_store(tmp_path, [*run.windows(), *MadeRun(name=f"{name}2").windows()])
    assert report(name, tmp_path)["run"]["id"] == run.id


def test_a_run_has_the_name_of_its_latest_span(tmp_path):
    run = MadeRun(name="first", pods=1, minutes=5)
    write_store(tmp_path, run.windows()[:3])
    run.name = "second"
    write_store(tmp_path, run.windows()[3:])
    assert report("second", tmp_path)["run"]["id"] == run.id
    assert "no run first" in runprobe("report", "first", "--store", tmp_path).stderr


def test_a_damaged_line_or_a_long_resource_hides_no_run(tmp_path):
    torn, wordy = MadeRun(name="torn"), MadeRun(name="wordy")
    file = tmp_path / torn.windows()[0].file_name
    file.write_text('{"resourceSp\n')
    windows = wordy.windows()
    for window in windows:
        labels = {"ml.run.name": "other", **{f"label{i}": "x" * 200 for i in range(100)}}
        window.resource_spans["resource"]["attributes"] += otlp_attributes(labels)
    write_store(
        tmp_path, [*torn.windows(), *windows, *MadeRun(name="wordy", hours_ago=2).windows()]
    )
    with file.open("a") as out:
        out.write('{"resourceSp')
    for run in (torn, wordy):
        assert report(run.name, tmp_path)["run"]["id"] == run.id


@each_release
def test_a_released_store_is_searched(release, tmp_path):
    runs, store = release.read("runs.json")["runs"], release.copy_store(tmp_path)
    assert [report(run["name"], store)["run"]["id"] for run in runs] == [run["id"] for run in runs]
