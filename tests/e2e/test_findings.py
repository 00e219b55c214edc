"""One run of each kind of finding, with the benchmark's PyTorch job and faults."""

import json
import os

import pytest

from bench.cases import CASES
from bench.cases_rig import Scale, run_rig

pytestmark = pytest.mark.alone
# What each case's advice must name.
FIXES = {
    "cpu-quota": "CPU limit",
    "neighbor": "CPU request",
    "too-many-threads": "OMP_NUM_THREADS",
    "slow-disk": "io.max",
    "slow-mount": "local disk",
    "dns-timeouts": "single-request-reopen",
    "search-path": "ndots",
    "slow-dns": "DNS cache",
    "packet-loss": "checked for drops",
    "stalled-mount": "fuse mount",
    "slow-replica": "CPU limit",
}


@pytest.fixture(scope="module")
def high_priority():
    """For the servers that the job calls. Starved, they would be a true finding."""
    before = os.getpriority(os.PRIO_PROCESS, 0)
    os.setpriority(os.PRIO_PROCESS, 0, -20)
    yield
    os.setpriority(os.PRIO_PROCESS, 0, before)


@pytest.fixture(scope="module")
def rig(tmp_path_factory, high_priority):
    with run_rig(tmp_path_factory.mktemp("findings"), Scale(steps=50, slowdown=3)) as rig:
        # Other work on the machine would otherwise be a true finding.
        for node in rig.nodes.values():
            node.root.set_cpu_weight(100)
        yield rig


def findings_of(rig, case):
    _, report = rig.run(case.set_up, case.fault)
    print(json.dumps({key: report[key] for key in ("findings", "totals")}, indent=1))
    assert report["totals"]["cpu"]["time_s"] > 0
    return report["findings"]


@pytest.mark.parametrize("name", FIXES)
def test_the_first_finding_names_the_fault_and_its_fix(rig, name):
    case = CASES[name]
    findings = findings_of(rig, case)

    assert [finding["kind"] for finding in findings[:1]] == [case.finding]
    assert case.replica in (None, findings[0]["replica"])
    assert FIXES[name] in findings[0]["advice"]


def test_a_healthy_run_has_no_finding(rig):
    assert findings_of(rig, CASES["healthy"]) == []
