"""The report's page, from made-up JSON. tests/e2e/test_html.py opens it in a browser."""

import json
import random
import re
import subprocess

import pytest

from support.html_reports import HOSTILE, made_up_report, parse
from support.paths import BUILD


def render(report):
    drive = BUILD / "san/tests/unit/render/drive_html"
    done = subprocess.run([drive], input=json.dumps(report).encode(), capture_output=True)
    assert done.returncode == 0, done.stderr
    return parse(done.stdout.decode())


def changed(value, change):
    """A copy in which `change` has had each value, leaves first."""
    if isinstance(value, dict):
        return change({key: changed(item, change) for key, item in value.items()})
    return change([changed(item, change) for item in value] if isinstance(value, list) else value)


def cells(section):
    return [[cell.text for cell in row.children] for row in section.all("tr")]


@pytest.fixture(scope="module")
def page():
    return render(made_up_report())


def test_a_finding_says_what_when_where_its_cost_and_its_fix(page):
    finding = page.one(".finding")
    assert finding.one("h3").text == "1. One replica held up the others"
    assert finding.one(".note").text == "worker-3 on gpu-3 · 10:18:20 to 10:22:30 UTC"
    assert finding.one(".cost").text == "2 min 30 s lost (2 min 10 s to 2 min 50 s)"
    assert finding.one("li").text.startswith("pt_data_worker was throttled")
    assert finding.one(".fix").text == "Fix Raise its CPU limit from 2 to 8 cores."
    assert page.one("#verdict").one("li").text == "1 min was not observed"


def test_bars_stand_at_their_time_and_stack_by_cause(page):
    first, *_, last = page.all(".strip")
    throttled, disk = last.all(".cpu_throttled"), last.all(".disk_slow")
    assert len(throttled) == 25
    assert [throttled[0].attrs[key] for key in ("x", "y", "height")] == ["33.33%", "40.0%", "60.0%"]
    assert [disk[0].attrs[key] for key in ("x", "y", "height")] == ["33.33%", "10.0%", "30.0%"]
    assert throttled[0].text == "10:18:20 · CPU limit: 60% lost"
    assert not first.all(".cpu_throttled")
    hatched = page.one(".unobserved")
    assert hatched in first.all("rect")
    assert (hatched.attrs["x"], hatched.attrs["width"]) == ("90.00%", "10.00%")
    ticks = {tick.text: tick.attrs["x"] for tick in page.one(".axis").all("text")}
    assert ticks["10:20:00"] == "50.00%"


def test_what_was_not_measured_is_never_zero(page):
    heading, first, *_ = cells(page.one("#replicas"))
    row = dict(zip(heading, first, strict=True))
    assert (row["Resent segments"], row["CPU limit"], row["Disk"]) == ("n/a", "0", "9.00 s")
    assert "Resent segmentsnot measured" in page.one("#totals").text
    assert "DNS queries1,234,567" in page.one("#totals").text


def test_histograms_stacks_and_the_comparison(page):
    assert "1,000 in all · half ≤ 244 us · 99% ≤ 488 us" in page.one("figcaption").text
    assert [frame.text for frame in page.one(".stack").all("li")] == ["io_schedule", "vfs_read"]
    assert cells(page.one("#changes"))[1][1::2] == ["40.0 ms", "5.00 ms"]
    assert cells(page.one("#differences"))[1] == ["CPU limit, in cores", "2", "8"]


def test_the_flame_graph_is_as_wide_as_the_run_and_goes_on_into_a_forked_worker(page):
    def box(frame):
        left, width = (float(frame.attrs[key].rstrip("%")) for key in ("x", "width"))
        row, colour = int(frame.attrs["y"]) // 20, frame.attrs["class"].split()[1]
        return frame.one("text").text, row, left, width, colour

    assert [box(frame) for frame in page.all(".frame")] == [
        ("all", 0, 0, 100, "w-compute"),
        ("train (train.py:88)", 1, 0, 75, "w-compute"),
        ("[thread pt_data_worker]", 2, 0, 25, "w-network"),
        ("fetch (train.py:88)", 3, 0, 25, "w-network"),
        ("[network s3.example.com]", 4, 0, 25, "w-network"),
        ("[no stack]", 1, 75, 25, "w-compute"),
        ("[compute]", 2, 75, 25, "w-compute"),
    ]
    title = page.all(".frame")[1].one("title").text
    assert title.endswith("7 min 30 s, 75.0%: compute 5 min 00 s, network 2 min 30 s")


def test_a_very_wide_run_keeps_its_straggler_and_says_what_it_left_out():
    timeline = render(made_up_report(replicas=300)).one("#timeline")
    assert len(timeline.all(".strip")) == 257
    assert timeline.one(".straggler").text.startswith("worker-299")
    assert "43 more replicas" in timeline.text


def test_a_straggler_that_moves_is_marked_in_each_place():
    report = made_up_report()
    report["replicas"][0]["straggler_s"], report["replicas"][1]["straggler_s"] = 1, 60
    marked = render(report).one("#timeline").all(".straggler")
    assert [strip.all("b")[0].text for strip in marked] == ["worker-1", "worker-3"]


def test_a_healthy_run_says_what_was_watched():
    healthy = {"verdict": {"healthy": True, "summary": "Nothing was found."}, "findings": []}
    assert "Watched: CPU queueing, DNS." in render(made_up_report() | healthy).one("#verdict").text


@pytest.mark.parametrize(
    "url", ["javascript:alert(1)", "data:text/html,x", "//a.example", " http:"]
)
def test_only_web_addresses_become_links(page, url):
    assert len(page.all("a")) == 2
    assert not render({"links": {"jaeger": url}, "run": {"url": url}}).all("a")


def test_no_string_adds_markup():
    def spoiled(suffix):
        def spoil(value):
            is_name = isinstance(value, str) and value not in ("compute", "network")
            return value + suffix if is_name else value

        return render(changed(made_up_report(), spoil))

    plain, hostile = spoiled("x"), spoiled(HOSTILE + "\u202e\x1b")
    assert [(e.tag, *e.attrs) for e in hostile.walk()] == [(e.tag, *e.attrs) for e in plain.walk()]
    assert hostile.one("h1").text == f"resnet-50{HOSTILE}??"


@pytest.mark.parametrize("seed", range(12))
def test_any_value_may_be_missing_or_wrong(seed):
    chance = random.Random(seed)
    wrong = [None, {}, [], "", "é" * 5000, -1, 0, 1e308, 1e-308, True]
    report = changed(
        made_up_report(), lambda v: v if chance.random() > 0.15 else chance.choice(wrong)
    )
    page = render(report)
    drawn = " ".join(str(value) for element in page.walk() for value in element.attrs.values())
    assert page.one("footer")
    assert not re.search(r"\b(nan|inf|null)\b", page.one("main").text + drawn)
