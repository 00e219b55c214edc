"""From what real probes read, through the ledger, spans and rules, to a report. No root."""

import pytest

from support.agent import stored_spans
from support.recordings import load, replay

FAULTS = {
    "cpu_throttled": "Raise the CPU limit to 1 core.",
    "cpu_neighbor": "Set the CPU request to 1,",
    "remote_fs_slow": "Copy the data to a local disk",
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_finding_has_the_seconds_that_the_kernel_counted(tmp_path, kind):
    recording = load(kind)
    (finding,) = replay(recording, tmp_path)["findings"]
    assert finding["kind"] == kind
    assert finding["seconds"] == pytest.approx(recording["truth"]["lost"], rel=0.05)
    assert finding["advice"].startswith(FAULTS[kind])
    assert stored_spans(tmp_path)[1]["name"] == f"run: {kind}"


def test_the_healthy_twin_is_quiet(tmp_path):
    recording = load("healthy")
    report = replay(recording, tmp_path)
    assert report["findings"] == []
    assert report["totals"]["cpu"]["time_s"] == pytest.approx(recording["truth"]["cpu"], rel=0.02)


def test_digests_lead_to_the_same_conclusion_as_windows(tmp_path):
    recording, times = load("cpu_throttled"), 120
    once, long = replay(recording, tmp_path / "once"), replay(recording, tmp_path / "long", times)
    assert stored_spans(tmp_path / "long")[-1]["attributes"]["runprobe.span.kind"] == "digest"
    assert long["findings"][0]["advice"] == once["findings"][0]["advice"]
    assert long["verdict"]["lost_s"] == pytest.approx(times * once["verdict"]["lost_s"], rel=0.02)
    for group, totals in once["totals"].items():
        assert long["totals"][group] == pytest.approx(
            {k: v and times * v for k, v in totals.items()}
        )
