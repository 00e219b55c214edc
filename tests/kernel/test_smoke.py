"""What `make check` runs on this kernel: every probe loads, and a finding has the right seconds."""

import json

import pytest

from support import cgroups, recordings
from support.commands import Exec
from support.paths import WORKLOADS

pytestmark = [pytest.mark.host_only, pytest.mark.alone]


@pytest.mark.parametrize(("quota", "kinds"), [(0.25, ["cpu_throttled"]), (4, [])])
def test_exec_finds_the_seconds_that_the_kernel_counted(tmp_path, quota, kinds):
    with cgroups.subtree() as caller:
        caller.set_cpu_quota(quota)
        runner = Exec(caller, tmp_path)
        truth = json.loads(runner.run(WORKLOADS / "waiter", "spin", "1", "4", "0").stdout)
    report = runner.report()
    assert not [group for group, totals in report["totals"].items() if None in totals.values()]
    assert [finding["kind"] for finding in report["findings"][:1]] == kinds
    assert report["verdict"]["lost_s"] == pytest.approx(truth["queued"], abs=0.1 * truth["wall"])


def test_a_fresh_recording_replays_as_the_stored_one_does(tmp_path):
    fresh = recordings.record(recordings.cpu_throttled)
    finding = recordings.replay(fresh, tmp_path)["findings"][0]
    assert finding["kind"] == "cpu_throttled"
    assert finding["seconds"] == pytest.approx(fresh["truth"]["lost"], rel=0.1)
