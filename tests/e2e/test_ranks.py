"""Real torch.distributed on gloo. `make bench-ranks` has Accelerate and Lightning too."""

import json
import time

import pytest

from support.agent import report as read_report
from support.node import run_node
from support.rank_jobs import RankJob
from support.scenes import functions
from support.waiting import wait_for

pytestmark = pytest.mark.alone
PYTHON = "/usr/bin/python3"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    directory, env = tmp_path_factory.mktemp("node"), {"RUNPROBE_EVENTS_STUCK": "3s"}
    with run_node(directory, "--window", "4s", env=env) as node:
        node.root.set_cpu_weight(100)
        yield node


def of_the_job(report):
    """Ranks that import PyTorch at once do queue, where they outnumber the CPUs."""
    print(json.dumps({key: report[key] for key in ("verdict", "wall", "findings")}, indent=1))
    queueing = ("cpu_neighbor", "cpu_oversubscribed")
    return [finding for finding in report["findings"] if finding["kind"] not in queueing]


@pytest.mark.parametrize(
    ("launcher", "fault", "late"),
    [
        ("torchrun", "augment", 1),
        ("spawn", "back_off", 2),
        ("mpirun", "decode", 1),
        ("srun", "augment", 0),
        ("pods", "augment", 2),
    ],
)
def test_the_late_rank_is_named_with_its_function(node, tmp_path, launcher, fault, late):
    job = RankJob(PYTHON, launcher, fault, tmp_path, ranks=3, late=late, steps=130)
    findings = of_the_job(job.run(node))

    assert job.is_right(findings)
    assert findings[0]["seconds"] == pytest.approx(job.lost_s(), rel=0.3)


@pytest.mark.parametrize(
    ("launcher", "fault"), [("torchrun", "none"), ("spawn", "late_start"), ("pods", "late_start")]
)
def test_balanced_ranks_give_no_finding(node, tmp_path, launcher, fault):
    assert of_the_job(RankJob(PYTHON, launcher, fault, tmp_path, ranks=2, late=1).run(node)) == []


def hang_of(node, pods, processes):
    """While the run is still alive."""

    def hangs():
        findings = read_report(pods[0].run_id, node.agent.store)["findings"]
        return [finding for finding in findings if finding["title"] == "The ranks hang"]

    assert b"fault" in processes[-1].stdout.readline()
    time.sleep(4)
    (hang,) = wait_for(hangs, "the hang to be reported")
    assert processes[0].poll() is None
    return hang


@pytest.mark.parametrize(("launcher", "who"), [("spawn", "rank 2"), ("pods", "rank 2 of worker-2")])
def test_a_hang_says_where_the_ranks_stand(node, tmp_path, launcher, who):
    job = RankJob(PYTHON, launcher, "wait_for_lock", tmp_path, ranks=3, late=2, steps=20)
    with job.started(node) as (pods, processes):
        hang = hang_of(node, pods, processes)

    assert (hang["kind"], hang["rank"]) == ("deadlock", 2)
    assert "2 in all_reduce at ranks.py:" in hang["summary"]
    assert f"; {who} in wait at ranks.py:" in hang["summary"]
    assert "wait_for_lock" in functions(hang["stack"])


def test_a_hang_names_the_rank_that_left(node, tmp_path):
    job = RankJob(PYTHON, "srun", "leave", tmp_path, ranks=3, late=1, steps=20)
    with job.started(node) as (pods, processes):
        hang = hang_of(node, pods, processes)

    assert "2 in all_reduce" in hang["summary"]
    assert hang["summary"].endswith("Rank 1 ended first, with status 0.")


def test_the_rank_that_died_first_is_named(node, tmp_path):
    job = RankJob(PYTHON, "torchrun", "crash", tmp_path, ranks=3, late=1, steps=40)
    with job.started(node) as ((pod,), (process,)):
        assert process.wait(120) == 1
        report = pod.finish(exit_code=1)

    assert (report["died_first"]["rank"], report["died_first"]["signal"]) == (1, 11)
    assert "Rank 1 died first, of SIGSEGV." in report["verdict"]["summary"]
