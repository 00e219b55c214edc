"""Steps, against the times that each loop noted itself."""

from datetime import datetime

import pytest

from support.node import run_node
from support.scenes import assert_steps, play, scene

pytestmark = pytest.mark.alone
SHAPES = [
    pytest.param("one_call", marks=pytest.mark.each_kernel),
    "in_the_module",
    "sleeps",
    "spins_in_place",
    "from_a_generator",
    "from_a_worker",
    "epochs",
    "trains_then_validates",
    "in_a_thread",
    "uneven",
]


@pytest.mark.parametrize("shape", SHAPES)
def test_steps_are_counted_and_timed(pod_node, shape):
    began, report = play(pod_node, scene(f"steps.{shape}"))

    assert_steps(report, began)
    assert "steps.py" in report["steps"]["method"]
    assert report["steps"]["first_at_s"] >= 0.45


def test_one_long_computation_has_no_steps(pod_node):
    _, report = play(pod_node, scene("steps.no_period"))

    assert report["wall"]["by"]["compute_s"] > 1
    assert report["steps"] is None


def test_a_finding_says_its_part_of_each_step(pod_node):
    _, report = play(pod_node, scene("own_time.loader", 0.07))

    (found,) = (each for each in report["findings"] if each["kind"] == "input_bound")
    part_ms, step_ms = (float(word) for word in found["summary"].split()[-7:-2:4])
    assert found["summary"].endswith("ms step.")
    assert (part_ms, step_ms) == pytest.approx((40, 70), rel=0.25)


def test_a_slowdown_is_dated_from_a_digest(tmp_path):
    env = {"RUNPROBE_TRACES_HEAD": "0s"}
    with run_node(tmp_path, env=env) as node:
        node.root.set_cpu_weight(100)
        began, report = play(node, scene("steps.slows_down"))

    assert_steps(report, began)
    slowdown = report["steps"]["slowdown"]
    after = datetime.fromisoformat(slowdown["at"]) - datetime.fromisoformat(report["run"]["start"])
    expected_s = report["steps"]["first_at_s"] + began[45] - began[0]
    assert after.total_seconds() == pytest.approx(expected_s, abs=1.1)  # a window
    assert (slowdown["before_s"], slowdown["after_s"]) == pytest.approx((0.06, 0.12), rel=0.2)
    assert slowdown["class"] == "timer"
