"""Which thread is the loop, and the shapes of job that must give no finding."""

import json
import os

import pytest

from support import netns
from support.scenes import LIBCUDA, assert_class, finding, functions, kinds, play, scene
from support.waits import run_waiter, start_waiter

pytestmark = pytest.mark.alone
LOADERS = ["loader", "loader_in_a_thread", "polled_loader", "spun_loader", "loader_of_a_gpu"]
WITH_CUDA = os.environ | {"STAND_IN_CUDA": str(LIBCUDA)}


def test_a_launcher_that_is_a_little_busy_is_not_the_loop(pod_node):
    _, report = play(pod_node, scene("own_time.launcher", "work"))

    assert kinds(report) == []
    assert report["wall"]["by"]["compute_s"] >= 0.8 * 2


def test_the_loop_under_a_launcher_keeps_its_own_workers(pod_node, tolerance):
    truth, report = play(pod_node, scene("own_time.launcher", "loader", 0.06))

    assert kinds(report) == ["input_bound"]
    # The launcher also waits for a worker, its child, until that has shown itself to be the loop.
    for row in report["wall"]["rows"]:
        if row["class"] == "worker" and "launcher" in functions(row["stack"]):
            report["wall"]["by"]["worker_s"] -= row["seconds"]
            report["wall"]["observed_s"] -= row["seconds"]
    assert_class(report, "worker", truth["lost"], 1.5 * tolerance)
    name = report["replicas"][0]["main_thread"]
    assert {name, f"{name} (worker)", f"{name} (launcher)"} <= {
        t["name"] for t in report["threads"]
    }


@pytest.mark.parametrize("how", ["blocks", "polls", "streams", "threads"])
def test_a_parent_whose_pool_does_the_work_loses_nothing(pod_node, how):
    _, report = play(pod_node, scene("own_time.pool", how))

    assert kinds(report) == []
    assert report["wall"]["by"]["worker_s"] >= 0.5 * 2


@pytest.mark.parametrize("name", LOADERS)
def test_a_slow_loader_is_found_however_the_loop_waits(pod_node, name):
    truth, report = play(pod_node, scene(f"own_time.{name}", 0.07), env=WITH_CUDA)

    assert kinds(report) == ["input_bound"]
    found = finding(report, "input_bound")
    assert found["seconds"] == pytest.approx(truth["lost"], rel=0.25)
    assert "produce" in functions(found["chain_end"]["stack"])


@pytest.mark.parametrize("name", LOADERS)
def test_a_loader_that_stays_ahead_costs_nothing(pod_node, name):
    _, report = play(pod_node, scene(f"own_time.{name}", 0.015), env=WITH_CUDA)

    assert kinds(report) == []


def test_a_program_that_each_step_runs_is_not_taken_for_a_worker_starting(pod_node):
    truth, report = play(pod_node, scene("own_time.tools"))

    assert finding(report, "input_bound")["seconds"] == pytest.approx(truth["lost"], rel=0.25)


def test_an_idle_server_is_idle(pod_node):
    with netns.Namespace() as namespace:
        _, report = play(pod_node, namespace.wrap(scene("own_time.server")))

    assert kinds(report) == []
    assert report["wall"]["by"]["idle_s"] >= 1.8


def test_of_several_ranks_the_late_one_is_the_straggler(pod_node):
    _, report = play(pod_node, scene("own_time.ranks"))

    late = finding(report, "straggler")
    assert late["seconds"] == pytest.approx(90 * 0.04, rel=0.2)
    assert [rank["rank"] for rank in report["replicas"][0]["wall"]["ranks"]] == [0, 1]
    assert (late["rank"], late["cause"]) == (1, "sleeping")


@pytest.mark.each_kernel
def test_ranks_have_their_launchers_numbers_and_no_other_variable_is_kept(pod_node):
    """The first variable is as long as the pieces that are read, and its rest looks like a rank."""
    before = ["PAD=" + "x" * 251 + "RANK=5", "TOKEN=s3cr3t", *(f"V{n}=RANK=1" for n in range(500))]
    rank = " ".join(scene("own_time.work"))
    launch = f'for n in 17 9; do env -i "$@" MY_RANK=3 PMI_RANK=$n {rank} & done; wait'
    pod = pod_node.pod()
    pod.main.run("sh", "-c", launch, "sh", *before)
    report = pod.finish()

    assert {9, 17} <= {rank["rank"] for rank in report["replicas"][0]["wall"]["ranks"]}
    assert "s3cr3t" not in json.dumps(pod.spans()) + pod_node.agent.log


def test_threads_that_fit_their_cpus_are_not_too_many_beside_neighbours(pod_node):
    job, other = pod_node.pod(), pod_node.pod()
    other.cgroup.set_cpu_weight(20)
    with start_waiter(other.main, "spin", seconds=4, cpu=0):
        run_waiter(job.main, "spin", threads=2, seconds=3, cpu="0,1")
    other.finish()

    assert [each["kind"] for each in job.finish()["findings"]] == ["cpu_neighbor"]


def test_too_many_threads_are_judged_by_the_cpus_that_they_may_use(pod_node):
    job = pod_node.pod()
    run_waiter(job.main, "spin", threads=3, seconds=2, cpu=0)

    evidence = finding(job.finish(), "cpu_oversubscribed")["evidence"]
    assert "with 1 CPU to use" in evidence[0]
