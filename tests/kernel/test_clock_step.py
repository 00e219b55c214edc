"""The agent's wall clock steps. The host's is never touched."""

import contextlib
import itertools
import time

import pytest

from support.node import run_node
from support.otlp_peers import HttpReceiver
from support.otlp_samples import values
from support.paths import BUILD
from support.waiting import wait_for

pytestmark = [pytest.mark.host_only, pytest.mark.alone]
CPU_METRIC = "runprobe_cpu_time_seconds_total"


def sent_points(receiver):
    kinds = (getattr(metric, metric.WhichOneof("data")) for metric in receiver.metrics())
    return [point for kind in kinds for point in kind.data_points]


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_windows_keep_their_length_and_totals_add_up(tmp_path, step_s):
    env = {"LD_PRELOAD": BUILD / "obj/tests/kernel/stepped_clock.so"}
    env |= {"CLOCK_STEP_FILE": tmp_path / "step", "OTEL_METRIC_EXPORT_INTERVAL": 500}
    env["OTEL_BSP_SCHEDULE_DELAY"] = 50
    with contextlib.closing(HttpReceiver()) as receiver:
        env["OTEL_EXPORTER_OTLP_ENDPOINT"] = receiver.url
        with run_node(tmp_path, as_pod=False, env=env) as node:
            began, pod = time.monotonic(), node.pod()
            pod.main.set_cpu_quota(0.1)
            spinner = pod.main.spawn("dd", "if=/dev/zero", "of=/dev/null")
            before = len(wait_for(pod.spans, "a window"))
            (tmp_path / "next").write_text(str(step_s))
            (tmp_path / "next").rename(tmp_path / "step")
            wait_for(lambda: len(receiver.spans()) >= before + 3, "windows after the step")
            found = pod.finish()
            spinner.wait()
            lived_s = time.monotonic() - began
            assert pod.metric(CPU_METRIC) == pytest.approx(found["totals"]["cpu"]["time_s"])

    windows = (
        s for s in receiver.spans() if values(s.attributes)["runprobe.span.kind"] == "window"
    )
    times = [(span.start_time_unix_nano, span.end_time_unix_nano) for span in windows]
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(times))
    # Its one thread was always running or waiting.
    thread_s = found["totals"]["cpu"]["time_s"] + sum(found["totals"]["offcpu"].values())
    assert 0.9 * thread_s <= sum(end - start for start, end in times) / 1e9 <= lived_s
    assert found["findings"][0]["kind"] == "cpu_throttled"
    points = sent_points(receiver)
    assert all(point.start_time_unix_nano <= point.time_unix_nano for point in points)
    assert points[-1].time_unix_nano / 1e9 == pytest.approx(time.time() + step_s, abs=600)
