"""Runs in the 5.10 guest, where every signal is off and each output must say why."""

import json
import platform
import uuid

import pytest

from support import cgroups
from support.agent import report, runprobe
from support.node import run_node

SIGNALS = {"dns", "tcp", "offcpu", "block", "process", "wall", "activity"}


@pytest.fixture(scope="module")
def check():
    assert platform.release().startswith("5.10."), "run this with make test-vm-more"
    with cgroups.subtree() as root:
        return runprobe("check", "--format", "json", "--cgroup-root", root.path)


@pytest.fixture
def reasons(check):
    return {name: signal["why"] for name, signal in json.loads(check.stdout)["signals"].items()}


def assert_nothing_is_shown_as_zero(found, reasons):
    assert {gap["what"]: gap["why"] for gap in found["not_measured"]} == reasons
    assert {value for group in found["totals"].values() for value in group.values()} == {None}


def test_check_fails_and_names_the_fix(check, reasons):
    assert check.returncode == 1
    assert reasons.keys() == SIGNALS
    for why in reasons.values():
        assert "this kernel lacks" in why
        assert "5.15" in why


def test_the_agent_says_why_in_its_metrics(tmp_path, reasons):
    with run_node(tmp_path) as node:
        states = {
            labels["runprobe_signal"]: (value, labels["runprobe_reason"])
            for name, labels, value in node.agent.samples()
            if name == "runprobe_agent_signal_up"
        }
        assert states == {name: (0, why) for name, why in reasons.items()}


def test_a_pods_report_says_why(tmp_path, reasons):
    """As root: on this kernel, following cgroups takes more locked memory than a pod may have."""
    with run_node(tmp_path, as_pod=False) as node:
        pod = node.pod()
        pod.main.run("true")
        assert_nothing_is_shown_as_zero(pod.finish(), reasons)


def test_exec_still_runs_the_command(tmp_path, reasons):
    run_id = uuid.uuid4().hex
    command = ("sh", "-c", "echo ran; exit 7")
    done = runprobe("exec", "--run-id", run_id, "--store", tmp_path, "--", *command)
    assert (done.returncode, done.stdout) == (7, "ran\n"), done.stderr
    assert_nothing_is_shown_as_zero(report(run_id, tmp_path), reasons)
