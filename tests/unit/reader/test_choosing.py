"""Which run, and which of its time, `report` shows."""

import json
import time

import pytest

from support.agent import report, runprobe
from support.made_runs import SECOND, MadeRun, write_store


def store_of(folder, *runs):
    return write_store(folder, [window for run in runs for window in run.windows()])


def test_with_no_run_it_is_the_newest(tmp_path):
    done = runprobe("report", "--store", tmp_path)
    assert (done.returncode, "no runs in" in done.stderr) == (1, True)
    newest = MadeRun(hours_ago=2)
    store_of(tmp_path, newest, MadeRun(hours_ago=3, minutes=170, ended=False))
    done = runprobe("report", "--store", tmp_path, "--format=json")
    assert json.loads(done.stdout)["run"]["id"] == newest.id
    assert f"the newest run is {newest.id}" in done.stderr


def test_the_start_of_an_id_will_do_if_it_is_unique(tmp_path):
    one, two = (MadeRun(id=f"abcdef01{digit * 24}", name=f"run{digit}") for digit in "12")
    named, job, longer = MadeRun(name="abcd"), MadeRun(id="job-1"), MadeRun(id="job-12-a")
    store_of(tmp_path, one, two, named, job, longer)
    typed = {"abcdef011": one, "ABCDEF01-22": two, "abcd": named, "job-1": job, "job-12": longer}
    for text, run in typed.items():
        assert report(text, tmp_path)["run"]["id"] == run.id
    done = runprobe("report", "abcdef0", "--store", tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{one.id} (run1), {two.id} (run2)" in done.stderr


def test_a_store_that_is_not_there_is_no_empty_one(tmp_path):
    for command in (["runs"], ["report", "x"], ["serve", "--listen=127.0.0.1:0"]):
        done = runprobe(*command, "--store", tmp_path / "stroe")
        assert (done.returncode, f"no store {tmp_path}/stroe" in done.stderr) == (1, True)


@pytest.fixture(scope="module")
def over_new_year(tmp_path_factory):
    run = MadeRun(pods=1, minutes=40)
    run.start_ns = 1_609_458_600 * SECOND  # 2020-12-31 23:50:00
    return run.id, store_of(tmp_path_factory.mktemp("store"), run)


@pytest.mark.parametrize(
    ("since", "until", "minutes"),
    [
        ("0", "10 min", (0, 10)),
        ("3 min 00 s", " 0 h 20 min ", (3, 20)),
        ("23:55:00", "00:05:00.0", (5, 15)),
        ("23:00", "00:01", (0, 11)),
        ("00:20", "03:00", (30, 40)),
        ("12-31 23:58", "01-01 00:02", (8, 12)),
        ("2020-12-31 23:51:00 UTC", "2021-01-01T01:00:00+01:00", (1, 10)),
    ],
)
def test_zoom_takes_the_times_that_reports_print(over_new_year, since, until, minutes):
    run, store = over_new_year
    done = runprobe(
        "report",
        run,
        "--store",
        store,
        "--from",
        since,
        "--to",
        until,
        "--format=json",
        env={"TZ": "EST5"},
    )
    times = [time.gmtime(1_609_458_600 + 60 * minute) for minute in minutes]
    assert [*json.loads(done.stdout)["zoom"].values()] == [
        time.strftime("%Y-%m-%dT%H:%M:%S.000Z", each) for each in times
    ]


def test_from_the_start_is_the_whole_run(over_new_year):
    run, store = over_new_year
    for since in ("0", "23:50:00"):
        done = runprobe("report", run, "--store", store, "--from", since, "--format=json")
        assert json.loads(done.stdout) == report(run, store)
