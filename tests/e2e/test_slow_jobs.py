"""The slow jobs and their healthy twins, on real libraries. `make bench-diagnosis` has the rest."""

import json

import pytest

from support.jobs import JOBS, PYTHON, run_job
from support.node import run_node

pytestmark = pytest.mark.alone
# Debian's PyTorch is another release than the benchmark's, and far smaller.
PYTHON_OF = dict.fromkeys(("slow_store", "restarting_workers", "cpu_loaders"), "/usr/bin/python3")
PYTHON_OF |= {name: PYTHON for name, job in JOBS.items() if job.file == name}
STEPS = {"slow_store": 100, "cpu_loaders": 100}
QUIET_TWINS = ["full_pipe", "async_block", "joblib_pickle", "slow_store", "respawn"]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with run_node(tmp_path_factory.mktemp("node"), "--window", "2s") as node:
        node.root.set_cpu_weight(100)
        yield node


def run(node, name, mode):
    truth, report = run_job(node, name, mode, PYTHON_OF[name])
    print(truth, json.dumps({key: report[key] for key in ("wall", "findings")}, indent=1))
    return truth, report


@pytest.mark.parametrize("name", PYTHON_OF)
def test_the_first_finding_has_the_kind_the_function_and_the_seconds(node, name):
    truth, report = run(node, name, "bad")

    assert JOBS[name].is_right(report["findings"])
    assert report["findings"][0]["seconds"] == pytest.approx(truth["lost"], rel=0.25)
    if name in STEPS:
        assert report["steps"]["count"] == pytest.approx(STEPS[name], rel=0.05)


@pytest.mark.parametrize("name", QUIET_TWINS)
def test_the_healthy_twin_is_quiet(node, name):
    assert run(node, name, "good")[1]["findings"] == []
