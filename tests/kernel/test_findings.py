"""The findings that need a memory limit. tests/e2e/test_findings.py has the others."""

import signal

import pytest

from support.waits import run_waiter, start_waiter

pytestmark = pytest.mark.guest_only


def limited_pod(node, file, size):
    pod = node.pod()
    pod.main.enable("memory")
    (pod.main.path / file).write_text(size)
    return pod


def assert_first_finding(pod, kind):
    findings = pod.finish()["findings"]
    assert [finding["kind"] for finding in findings[:1]] == [kind]
    assert "memory" in findings[0]["advice"]
    assert "limit" in findings[0]["advice"]


def test_a_run_held_by_memory_high_is_under_memory_pressure(node):
    pod = limited_pod(node, "memory.high", "8M")
    run_waiter(pod.main, "allocate", seconds=4)
    assert_first_finding(pod, "memory_pressure")


def test_a_run_past_memory_max_was_oom_killed(node):
    pod = limited_pod(node, "memory.max", "16M")
    with start_waiter(pod.main, "allocate", seconds=60) as waiter:
        assert waiter.wait() == -signal.SIGKILL
    assert_first_finding(pod, "oom_killed")
