"""An agent whose monotonic clock is not the kernel's."""

import time

import pytest

from support.node import run_node

pytestmark = pytest.mark.host_only


@pytest.mark.parametrize("shift", [1000, -0.5], ids=["ahead", "behind"])
def test_events_and_a_pods_life_keep_their_wall_time(tmp_path, shift):
    """The shift is a multiple of the uptime, as a clock cannot be set before 0."""
    prefix = ["unshare", f"--monotonic={round(shift * time.monotonic())}", "--time"]
    with run_node(tmp_path, as_pod=False, prefix=prefix) as node:
        made_ns, pod = time.time_ns(), node.pod()
        began_ns = time.time_ns()
        assert pod.main.spawn("sh", "-c", "sleep 0.3; exit 1").wait(60) == 1
        ended_ns = time.time_ns()
        pod.finish()
        spans = pod.spans()

    slack_ns = 50e6
    events = [event for span in spans for event in span.get("events", ())]
    (exited,) = (int(e["timeUnixNano"]) for e in events if e["name"] == "runprobe.process.exit")
    assert began_ns + 0.3e9 - slack_ns <= exited <= ended_ns + slack_ns
    first_ns = min(int(span["startTimeUnixNano"]) for span in spans)
    last_ns = max(int(span["endTimeUnixNano"]) for span in spans)
    assert made_ns - slack_ns <= first_ns <= exited - 0.3e9 + slack_ns
    assert exited - slack_ns <= last_ns <= ended_ns + slack_ns
