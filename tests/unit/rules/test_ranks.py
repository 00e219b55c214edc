"""Late ranks, standstills and GPUs, from made-up spans whose every second is known."""

import json

import pytest

from support.made_pods import START, Run, kinds
from support.made_runs import WINDOW
from support.walled_runs import COMPUTING, FETCHING, account

REDUCING = {
    "class": "replica",
    "stack": "~all_reduce@torch/c10d.py:9;~wrapper@log.py:2;train@train.py:120",
}
SAVING = {
    "class": "remote_fs",
    "cause": "remote_fs_slow",
    "stack": "~save@torch/s.py:4;train@train.py:131",
}
TOKENIZING = {"class": "compute", "stack": "tokenize@data.py:7;train@train.py:80"}


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def test_a_pods_late_rank_is_blamed_for_what_it_alone_does(run):
    rows = [
        (COMPUTING | {"peers_s": 39, "rank": 5}, 40),
        (TOKENIZING | {"peers_s": 2, "rank": 5}, 20),
    ]
    run.pod(0, [{}] * 2, facts=account(rows) | {"runprobe.wall.lead_s": 19.0})
    report = run.report()

    assert kinds(report) == [("straggler", 38)]
    (late,) = report["findings"]
    assert (late["rank"], late["cause"], late["stack"][0]["function"]) == (5, "compute", "tokenize")
    assert "It spent 36.0 s more than they did in tokenize (data.py:7)." in late["summary"]


def test_what_all_of_a_pods_ranks_lose_is_not_the_late_ones(run):
    rows = [
        (COMPUTING | {"peers_s": 20, "rank": 1}, 20),
        (FETCHING | {"peers_s": 10, "rank": 1}, 40),
    ]
    run.pod(0, [{"remote_wait": 40}], facts=account(rows) | {"runprobe.wall.lead_s": 30.0})
    report = run.report()

    assert kinds(report) == [("straggler", 30), ("remote_wait", 10)]
    assert report["findings"][0]["cause"] == "remote_wait"
    assert "10.0.0.7:9000" in report["findings"][0]["summary"]


def test_a_late_pod_costs_what_the_others_waited_and_no_more(run):
    for index in range(2):
        run.pod(index, [{}], facts=account([(COMPUTING, 40), (REDUCING, 20)]))
    run.pod(2, [{"remote_wait": 30}], facts=account([(COMPUTING, 30), (FETCHING, 30)]))

    assert kinds(run.report()) == [("straggler", 20)]


def test_pods_that_wait_for_the_last_to_start_blame_nobody(run):
    starting = {"runprobe.phase.import_s": 40.0}
    run.pod(0, [{}], facts=account([(COMPUTING, 20), (REDUCING, 40)]))
    run.pod(1, [{}], facts=account([(COMPUTING, 60)]) | starting)

    assert kinds(run.report()) == []


def standing(*rows, seconds=50, until=1):
    stands = [{"seconds": seconds, "ranks": 1} | row for row in rows]
    return {
        "runprobe.wall.stands": json.dumps(stands),
        "runprobe.wall.stands_unix_nano": START + round(until * WINDOW),
    }


def test_a_hang_gathers_the_stands_of_every_pod_and_counts_once(run):
    waiting = account([(COMPUTING, 10), (REDUCING, 50)])
    saving = account([(COMPUTING, 10), (SAVING, 50)])
    run.pod(0, [{}], ended=False, facts=waiting | standing(REDUCING | {"rank": 0, "ranks": 4}))
    stands = standing(REDUCING | {"rank": 4, "ranks": 3}, SAVING | {"rank": 7})
    run.pod(1, [{"remote_fs_slow": 50}], ended=False, facts=saving | stands)
    report = run.report()

    assert kinds(report) == [("deadlock", 50)]
    assert report["findings"][0]["summary"] == (
        "No rank has moved for 50.0 s: 7 in all_reduce at train.py:120; "
        "rank 7 of worker-1 in save at train.py:131, waiting for a network or FUSE mount."
    )


@pytest.mark.parametrize(
    "stands",
    [
        standing(REDUCING | {"ranks": 8}, seconds=35, until=0.7),
        standing(REDUCING | {"ranks": 8, "detail": "joining"}),
        standing(REDUCING | {"ranks": 8, "class": "gpu"}),
    ],
    ids=["they_went_on", "others_are_yet_to_start", "one_long_kernel"],
)
def test_not_every_standstill_is_a_hang(run, stands):
    run.pod(0, [{}], ended=False, facts=account([(COMPUTING, 10), (REDUCING, 50)]) | stands)

    assert kinds(run.report()) == []


def test_ranks_that_wait_for_a_pod_that_still_works_do_not_hang(run):
    waiting = account([(COMPUTING, 10), (REDUCING, 50)]) | standing(REDUCING | {"ranks": 4})
    run.pod(0, [{}], ended=False, facts=waiting)
    run.pod(1, [{}], ended=False, facts=account([(COMPUTING, 10), (TOKENIZING, 50)]))

    assert kinds(run.report()) == [("straggler", 50)]


def gpus(busy, count=8):
    row = {"model": "H100", "time_s": 60, "busy_s": busy, "idle_s": 60 - busy}
    return {
        "runprobe.gpu.busy_s": float(count * busy),
        "runprobe.gpu.idle_s": float(count * (60 - busy)),
        "runprobe.gpu.fed_s": float(busy),
        "runprobe.gpus": json.dumps([row | {"name": f"GPU-{n}"} for n in range(count)]),
    }


def test_the_verdict_leads_with_the_gpu_hours(run):
    facts = account([(FETCHING, 24)], gpu=36) | gpus(30) | {"runprobe.phase.data_s": 24.0}
    run.pod(0, [{"remote_wait": 24}] * 300, facts=facts)
    report = run.report()

    assert report["verdict"]["summary"].startswith(
        "GPUs idle 50% of the run: 20 GPU-hours, of which 16 waiting for data. About"
    )
    assert set(report["replicas"][0]["timeline"]["gpu"]) == {0.5}
    assert "GPU-7 H100: busy 50%" in run.text()


def test_busy_gpus_do_not_clear_a_late_rank(run):
    rows = [(FETCHING | {"peers_s": 0, "rank": 3}, 24)]
    facts = account(rows, gpu=36) | gpus(60) | {"runprobe.wall.lead_s": 24.0}
    run.pod(0, [{"remote_wait": 24}], facts=facts)
    report = run.report()

    assert kinds(report) == [("straggler", 24)] and report["findings"][0]["cause"] == "remote_wait"
