"""The arm64 build, in the arm64 guest. `make test-vm-more` builds it."""

import json
import subprocess

import pytest

from support.agent import report, stored_spans
from support.paths import BUILD, CHECKOUT
from support.strace import CHOSEN, JOB, strace_counts

SLEEP_S = 5
TOLERANCE = 0.2


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    out, here = tmp_path_factory.mktemp("arm64"), CHECKOUT / "tests/vm"
    guest = [here / "run.py", "--kernel", "6.1-arm64", "--out", out]
    job = [here / "arm64-job.sh", BUILD / "arm64/runprobe", out, ",".join(CHOSEN), JOB]
    subprocess.run([*guest, "--", *job], check=True)
    return out


def test_every_probe_loads(out):
    check = json.loads((out / "check.json").read_text())
    assert check["arch"] == "aarch64"
    assert check["ok"], check["signals"]


def test_a_sleep_is_measured(out):
    totals = report("sleep", out / "store")["totals"]
    assert totals["offcpu"]["sleep_s"] == pytest.approx(SLEEP_S, rel=TOLERANCE)


def test_a_spin_is_measured(out):
    truth = int((out / "spin.ns").read_text()) / 1e9
    totals = report("spin", out / "store")["totals"]
    assert totals["cpu"]["time_s"] == pytest.approx(truth, rel=TOLERANCE)


def test_both_ends_of_a_chain_have_their_lines_of_python(out):
    chain = max(report("python", out / "store")["wall"]["rows"], key=lambda row: row["seconds"])

    def lines(stack):
        return [(frame["function"], frame["line"]) for frame in stack if frame["file"] == "job.py"]

    assert chain["class"] == "timer"
    assert lines(chain["stack"]) == [("train", 7), ("<module>", 8)]
    assert lines(chain["end"]["stack"]) == [("fetch", 3)]


def test_a_wait_counts_while_it_is_still_open(out):
    windows = [s for s in stored_spans(out / "store") if s["attributes"]["ml.run.id"] == "sleep"]
    asleep_throughout = [
        window
        for window in windows
        if window["attributes"]["runprobe.offcpu.sleep_s"] > 0
        and window["attributes"]["runprobe.cpu.time_s"] == 0
    ]
    assert len(asleep_throughout) >= 2
    for window in asleep_throughout:
        length_s = (int(window["endTimeUnixNano"]) - int(window["startTimeUnixNano"])) / 1e9
        measured_s = window["attributes"]["runprobe.offcpu.sleep_s"]
        assert measured_s == pytest.approx(length_s, rel=TOLERANCE)


def test_system_calls_are_counted_as_by_strace(out):
    calls = report("calls", out / "store")["syscalls"]
    counts = {call["name"]: (call["calls"], call["errors"]) for call in calls}
    assert counts == strace_counts((out / "strace.txt").read_text())


def test_an_act_is_seen_though_functions_cannot_be_hooked(out):
    notable = report("calls", out / "store")["activity"]["notable"]
    assert notable == [{"kind": "namespace", "program": "unshare", "count": 1}]
