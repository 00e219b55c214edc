"""A storm makes the node sample less often, for as long as it lasts."""

import subprocess

import pytest

from support.node import run_node
from support.scenes import play, scene
from support.waiting import wait_for

pytestmark = [pytest.mark.alone, pytest.mark.host_only]


def test_a_storm_widens_a_neighbours_error_and_the_rate_recovers(tmp_path):
    with run_node(tmp_path, env={"RUNPROBE_LIMITS_SAMPLING_PERCENT": 1}) as node:

        def slowdown():
            return node.agent.metric("runprobe_agent_sampling_slowdown")

        _, calm = play(node, scene("own_time.sleeps", 60))
        assert slowdown() == 1
        calm_cost_s = node.agent.metric("runprobe_agent_sampling_time_seconds_total")
        assert 0 < calm_cost_s < calm["wall"]["observed_s"]

        noisy = node.pod()
        storm = scene("loads.waking_threads", 400, 120, 0.05)
        with noisy.main.spawn(*storm, stdout=subprocess.DEVNULL):
            try:
                wait_for(lambda: slowdown() >= 8, "sampling to slow down")
                truth, stormy = play(node, scene("own_time.sleeps", 60))
            finally:
                noisy.finish()

        assert stormy["wall"]["error_s"] > 2 * calm["wall"]["error_s"]
        assert stormy["totals"]["offcpu"]["sleep_s"] == pytest.approx(truth["lost"], rel=0.25)
        wait_for(lambda: slowdown() == 1, "the full rate to come back")
