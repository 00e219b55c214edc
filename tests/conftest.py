"""Ends every run with `N passed, N failed`, and makes a skip a failure in CI."""

import os
import signal
from pathlib import Path

import pytest

# A shell starts background jobs with these ignored, and the tests' children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    outcome = yield
    if outcome.skipped and os.environ.get("CI"):
        outcome.outcome, outcome.longrepr = "failed", f"skipped in CI: {outcome.longrepr}"
    return outcome


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter or config.option.collectonly or hasattr(config, "workerinput"):
        return
    passed, failed, errors = (len(reporter.stats.get(k, ())) for k in ("passed", "failed", "error"))
    line = f"{passed} passed, {failed + errors} failed"
    print(line)
    if counts := os.environ.get("RUNPROBE_TEST_COUNTS"):
        with Path(counts).open("a") as file:
            print(line, file=file)
