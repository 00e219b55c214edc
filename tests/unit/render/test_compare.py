"""`--compare`, on reports of made-up runs."""

import json
import subprocess

import pytest

from support.html_reports import parse
from support.made_pods import Run
from support.paths import BUILD
from support.walled_runs import COMPUTING, FETCHING, account

IMPORTING = {"class": "compute", "phase": "import", "stack": "<module>@train.py:1"}
THROTTLED = COMPUTING | {"class": "throttled", "cause": "cpu_throttled"}


@pytest.fixture
def report(tmp_path):
    def make(rows, minutes=1, steps=None, facts=None, pods=1, ended=True):
        """`steps` is their count and their time."""
        run, costs = Run(tmp_path), {row["cause"]: s for row, s in rows if "cause" in row}
        for pod in range(pods):
            run.pod(pod, [costs] * minutes, facts=account(rows) | (facts or {}), ended=ended)
        times = steps and dict.fromkeys(("mean_s", "median_s", "p99_s"), steps[1])
        return run.report() | {"steps": steps and times | {"count": steps[0], "first_at_s": 1}}

    return make


def written(form, this, other):
    command = [BUILD / "san/tests/unit/render/drive_compare", form]
    return subprocess.check_output(command, input=json.dumps([this, other]), text=True)


def compare(this, other):
    return json.loads(written("json", this, other))


def differences(comparison):
    return {row["what"]: (row["this"], row["other"]) for row in comparison["differences"]}


@pytest.fixture
def pair(report):
    """Steps of 120 ms, of which 40 ms fetch; and yesterday's of 85 ms, of which 5 ms did."""
    moved = FETCHING | {"end_stack": "fetch@data.py:39", "peer": "10.0.0.9:9000"}
    slow = report([(FETCHING, 20), (COMPUTING, 40)], minutes=2, steps=(1000, 0.12))
    return slow, report([(moved, 3), (COMPUTING, 48), (IMPORTING, 9)], steps=(600, 0.085))


def test_slower_steps_are_explained_by_a_function_though_its_line_and_peer_changed(pair):
    comparison = compare(*pair)

    assert comparison["summary"] == (
        "Steps are 41% slower (120 ms against 85.0 ms); "
        "35.0 ms more in fetch (data.py:41), waiting for 10.0.0.7:9000."
    )
    (change,) = comparison["changes"]
    assert (comparison["per"], change["this_s"], change["other_s"]) == ("step", 0.04, 0.005)
    assert (change["function"], change["class"]) == ("fetch", "network")
    assert differences(comparison)["Steps"] == ("1000", "600")


def test_faster_steps_say_what_shrank(pair):
    assert compare(*reversed(pair))["summary"].startswith(
        "Steps take 29% less time (85.0 ms against 120 ms); 35.0 ms less in fetch (data.py:39)"
    )


def test_text_and_html_lead_with_the_answer(pair):
    text, page = written("text", *pair), parse(written("html", *pair))

    assert text.index("Steps are 41% slower") < text.index("was lost") < text.index("Where the")
    assert "40.0 ms     5.00 ms  in fetch (data.py:41), waiting for 10.0.0.7:9000" in text
    assert ["Duration", "2", "min", "00", "s", "60.0", "s"] in map(str.split, text.splitlines())
    assert "remote_wait" not in text[: text.index("was lost")] and "hour" not in text
    assert page.all(".lead")[0].text.startswith("Steps are 41% slower")
    assert [cell.text for cell in page.one("#changes").all("td")][1::2] == ["40.0 ms", "5.00 ms"]


def test_without_steps_a_limit_is_one_change_and_is_named(report):
    elsewhere = THROTTLED | {"stack": "loss@model.py:30"}
    rows = [(THROTTLED, 20), (elsewhere, 10), (COMPUTING, 30)]
    limited = report(rows, minutes=2, facts={"runprobe.limit.cpu_cores": 0.5})
    free = report([(COMPUTING, 60)], steps=(9, 1), facts={"runprobe.limit.cpu_cores": 0.0})
    comparison = compare(limited, free)

    assert comparison["summary"] == (
        "This run took 2.0 times as long (2 min 00 s against 60.0 s); "
        "60.0 s more stopped by the CPU limit (50% of its time against 0%)."
    )
    assert [change["class"] for change in comparison["changes"]] == ["throttled"]
    assert differences(comparison) == {
        "Duration": ("2 min 00 s", "60.0 s"),
        "CPU limit, in cores": ("0.5", "none"),
    }


def test_more_of_the_same_steps_is_no_slowdown(report):
    rows = [(FETCHING, 20), (COMPUTING, 40)]
    comparison = compare(report(rows, 3, (1800, 0.1)), report(rows, 1, (600, 0.101)))

    assert comparison["summary"].startswith("Steps take as long (100 ms against 101 ms). This run")
    assert comparison["changes"] == []
    assert set(differences(comparison)) == {"Duration", "Steps"}


def test_a_change_within_the_sampling_error_is_none(report):
    def changes(ticks):
        facts = {"runprobe.wall.ticks": ticks}
        runs = (report([(FETCHING, s), (COMPUTING, 60 - s)], facts=facts) for s in (33, 27))
        return compare(*runs)["changes"]

    assert changes(3600) and not changes(60)


def test_a_live_run_is_compared_by_its_shares(report):
    live = report([(FETCHING, 30), (COMPUTING, 30)], ended=False)

    assert compare(live, report([(COMPUTING, 60)], minutes=5))["summary"] == (
        "Only a part of this run is seen, so lengths are not compared; 50% of its time, "
        "against 0%, was spent in fetch (data.py:41), waiting for 10.0.0.7:9000."
    )


def test_a_run_without_frames_is_compared_by_class(report):
    bare = report([({"class": "compute"}, 60)])

    assert compare(report([(COMPUTING, 60)]), bare)["changes"] == []


def test_a_run_without_a_wall_account_is_compared_by_its_costs(tmp_path):
    slow, good = Run(tmp_path), Run(tmp_path)
    slow.pod(0, [{"disk_slow": 30}] * 2)
    good.pod(0, [{}])

    summary = slow.report("--compare", good.id)["comparison"]["summary"]
    assert "60.0 s more lost to a slow disk (50% of its time against 0%)" in summary


def test_machines_and_versions_differ_only_where_both_are_known(report):
    this, other = (report([(COMPUTING, 60)], pods=5) for _ in range(2))
    for replica in this["replicas"]:
        replica |= {"kernel": "6.1.0", "python": "3.12", "thread_count": 64}
    for replica in other["replicas"]:
        replica |= {"kernel": "6.12.0", "python": None, "thread_count": 9}
    this["replicas"][4]["node"] = "spare"

    assert differences(compare(this, other)) == {
        "Node": ("spare, node-0, node-1 and 2 more", "node-4, node-0, node-1 and 2 more"),
        "Kernel": ("6.1.0", "6.12.0"),
        "Threads": ("64", "9"),
    }


def test_a_replica_has_its_nodes_kernel(tmp_path):
    run = Run(tmp_path)
    run.pod(0, [{}], resource={"os.version": "6.1.0-28"})

    assert run.report()["replicas"][0]["kernel"] == "6.1.0-28"
