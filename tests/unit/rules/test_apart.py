"""Pods of one run that do not move in step, and jobs that only share a number."""

import pytest

from support.agent import runprobe
from support.made_pods import Run, kinds
from support.made_runs import MadeRun, write_store
from support.walled_runs import COMPUTING, FETCHING, account

WORKING = account([(COMPUTING, 60)])


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def step(run, role, start, windows, reason="Completed", facts=WORKING, apart=True):
    own = {"ml.replica.role": role, "ml.replica.apart": apart, "runprobe.pod.end_reason": reason}
    run.pod(0, windows, start=start, facts=facts | own)


def test_a_pipelines_steps_are_in_sequence_and_none_is_a_straggler_or_a_retry(run):
    fetching = account([(COMPUTING, 30), (FETCHING, 30)])
    step(run, "prepare", 0, [{}])
    step(run, "train(0)", 2, [{}], "Error")
    step(run, "train(1)", 4, [{"remote_wait": 30}] * 2, facts=fetching)
    step(run, "index", 4, [{}] * 2)
    report = run.report()

    assert kinds(report) == [("remote_wait", 60)]
    assert len(report["attempts"]) == 1 and not report["verdict"]["failed"]
    assert [(stage["number"], stage["name"], stage["lost_s"]) for stage in report["stages"]] == [
        (1, "prepare", 0),
        (2, "train(0)", 0),
        (3, "index", 0),
        (3, "train(1)", 60),
    ]
    assert report["wall"]["observed_s"] == 240
    assert "train(1): ran 2 min 00 s, lost 60.0 s, Completed" in run.text()


def test_a_step_that_failed_for_good_fails_the_pipeline(run):
    step(run, "train", 0, [{}], "Error")
    step(run, "notify", 2, [{}])

    assert run.report()["verdict"]["failed"]


def test_an_initializer_belongs_to_the_attempt_that_follows_it(run):
    for start, reason in ((0, "Error"), (6, "Completed")):
        step(run, "dataset-initializer", start, [{}])
        for _ in range(2):
            step(run, "node", start + 2, [{}] * 2, reason, WORKING | {"ml.replica.count": 2}, False)
    report = run.report()

    assert [(each["replicas"], each["end_reason"]) for each in report["attempts"]] == [
        (3, "Error"),
        (3, "Completed"),
    ]
    assert report["coverage"]["replicas_observed"] == 2


@pytest.mark.parametrize(("minutes_later", "minutes"), [(60, 63), (24 * 60, 3)])
def test_a_slurm_number_that_comes_back_after_long_is_another_job(run, minutes_later, minutes):
    facts = WORKING | {"ml.run.platform": "slurm", "ml.run.id": "slurm-42"}
    node = {"k8s.pod.uid": "the-same-each-time"}
    run.pod(0, [{"cpu_throttled": 30}] * 2, facts=facts, resource=node)
    run.pod(0, [{}] * 3, start=minutes_later, facts=facts, resource=node)
    report = run.report()

    is_another = minutes == 3
    assert report["run"]["duration_s"] == 60 * minutes
    assert kinds(report) == ([] if is_another else [("cpu_throttled", 60)])
    assert any("An earlier job" in note for note in report["coverage"]["notes"]) == is_another
    assert kinds(run.report("--to", "2030-03-17T18:00:00Z")) == [("cpu_throttled", 60)]


@pytest.mark.parametrize(
    ("name", "is_found"),
    [("tune-x7k2p", True), ("tune-raycluster-x7k2p", True), ("tune-large", False)],
)
def test_a_ray_jobs_name_finds_its_cluster(tmp_path, name, is_found):
    run = MadeRun(name=name)
    done = runprobe("report", "tune", "--store", write_store(tmp_path, run.windows()))

    assert (run.id in done.stdout) == is_found
