"""The verdict, and what only a whole run shows, from made-up wall accounts."""

import json

import pytest

from support.made_pods import Run, kinds


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def wall(rows=(), phases=None, **classes):
    """A minute's facts. `compute` takes what the other classes leave."""
    classes["compute"] = 60 - sum(classes.values())
    facts = {f"runprobe.wall.{name}_s": float(seconds) for name, seconds in classes.items()}
    facts |= {f"runprobe.phase.{name}_s": float(s) for name, s in (phases or {}).items()}
    return facts | {"runprobe.wall.ticks": 3600, "runprobe.wall.losses": json.dumps(rows)}


def test_a_range_is_narrow_and_the_classes_add_up(run):
    run.pod(0, [{"sleeping": 20}] * 4, facts=wall(timer=20))
    report = run.report()

    (finding,) = report["findings"]
    assert 76 < finding["seconds_min"] < 80 < finding["seconds_max"] < 84
    assert finding["summary"].startswith("33% of the run (80.0 s): the loop slept")
    assert sum(report["wall"]["by"].values()) == report["wall"]["observed_s"] == 240
    assert report["wall"]["phases"] is None
    assert run.text().index("Where the time went") < run.text().index("1. Slowed by")


@pytest.mark.parametrize(
    ("facts", "says"),
    [
        (
            {"runprobe.pod.end_reason": "Error", "runprobe.pod.exit_code": 1},
            "The run failed: Error",
        ),
        ({"ml.replica.count": 16}, "Only 1 of its 16 replicas was observed"),
        (wall(unexplained=12), "20% of its time is unexplained"),
    ],
)
def test_a_run_with_no_finding_is_not_always_healthy(run, facts, says):
    run.pod(0, [{}], facts=wall() | facts)
    verdict = run.report()["verdict"]

    assert not verdict["healthy"]
    assert says in verdict["summary"] and "Nothing found" not in verdict["summary"]


def test_nothing_found_never_stands_above_time_lost(tmp_path):
    small, ordinary = Run(tmp_path), Run(tmp_path)
    small.pod(0, [dict.fromkeys(("disk_slow", "dns_slow", "sleeping"), 2.5)], facts=wall())
    ordinary.pod(0, [{"kernel_cpu": 10, "slow_start": 20}], facts=wall(kernel=10))

    assert "small waits add up to 12%" in small.report()["verdict"]["summary"].replace("13%", "12%")
    assert (
        ordinary.report()["verdict"]["healthy"] and ordinary.report()["replicas"][0]["lost_s"] == 0
    )


@pytest.mark.parametrize(("backward_s", "expected"), [(5, [("eval_heavy", 52)]), (0, [])])
def test_evaluation_is_a_loss_only_beside_training(run, backward_s, expected):
    phases = {"eval": 52, "backward": backward_s, "other": 3}
    run.pod(0, [{"eval_heavy": 52}], facts=wall(phases=phases))

    assert kinds(run.report()) == expected


@pytest.mark.parametrize(
    ("minutes", "expected"), [([50, 50, 0, 0], []), ([25] * 4, ["recompiling"])]
)
def test_compiling_is_a_loss_only_if_it_goes_on(run, minutes, expected):
    run.pod(0, [{"recompiling": seconds} for seconds in minutes], facts=wall())

    assert [kind for kind, _ in kinds(run.report())] == expected


def test_a_wait_for_another_replica_makes_that_one_the_straggler(run):
    row = {"class": "network", "cause": "remote_wait", "seconds": 30, "peer": "10.1.0.7:29500"}
    for index in range(2):
        run.pod(index, [{"remote_wait": 30}] * 2, facts=wall([row], network=30))
    run.pod(2, [{}] * 2, facts=wall() | {"runprobe.pod.addresses": "10.1.0.7"})
    report = run.report()

    assert kinds(report) == [("straggler", 60)]
    assert report["findings"][0]["replica"] == "worker-2"
    assert report["replicas"][0]["wall"]["by"]["replica_s"] == 60
    assert report["wall"]["by"]["compute_s"] == 120


@pytest.mark.parametrize(("holder_start", "waiter_start"), [(0, 5), (5, 0)])
def test_a_stranger_with_a_replicas_address_at_another_time_is_remote(
    run, holder_start, waiter_start
):
    row = {"class": "network", "cause": "remote_wait", "seconds": 30, "peer": "10.1.0.7:9000"}
    run.pod(0, [{"remote_wait": 30}] * 8, start=waiter_start, facts=wall([row], network=30))
    run.pod(1, [{}] * 2, start=holder_start, facts=wall() | {"runprobe.pod.addresses": "10.1.0.7"})
    report = run.report()

    assert report["findings"][0]["kind"] == "remote_wait"
    assert report["replicas"][0]["wall"]["by"]["network_s"] == 240


@pytest.mark.parametrize(
    ("minutes", "says"),
    [
        ([None, {}, {}], "Its start is missing"),
        ([{}, None, None, {}], "50% of its time has no record"),
    ],
)
def test_a_part_of_a_run_is_not_called_healthy(run, minutes, says):
    run.pod(0, minutes, facts=wall())
    verdict = run.report()["verdict"]

    assert not verdict["healthy"]
    assert says in verdict["summary"] and "Nothing found" not in verdict["summary"]


def test_a_launchers_pod_waits_by_design(run):
    run.pod(0, [{"sleeping": 60}], facts=wall(timer=60) | {"ml.replica.role": "launcher"})
    run.pod(1, [{}], facts=wall())

    assert kinds(run.report()) == []


@pytest.mark.parametrize(("waits", "kind"), [(1, "disk_slow"), (40, "memory_pressure")])
def test_one_slow_page_is_no_reason_for_more_memory(run, waits, kind):
    histogram = json.dumps({"memory": [17, waits]})
    run.pod(
        0, [{"memory_pressure": 4}], facts=wall(memory=4) | {"runprobe.histogram.offcpu": histogram}
    )

    assert kinds(run.report()) == [(kind, 4)]


@pytest.mark.parametrize(
    ("reads", "waited", "is_told"), [(100, 0.01, False), (10**6, 5, False), (100, 5, True)]
)
def test_what_the_node_missed_is_told_only_where_it_could_matter(run, reads, waited, is_told):
    counts = {"runprobe.lost.block": 30, "runprobe.block.reads": reads}
    run.pod(0, [{}], facts=wall() | counts | {"runprobe.offcpu.disk_s": waited})
    notes = run.report()["coverage"]["notes"]

    assert any("missed 30" in note and "runprobe.agent.lost" in note for note in notes) == is_told


def test_names_in_a_chain_stay_text(run):
    hostile = "<script>\x1b]0;x\x07" + "\u00e9" * 300
    row = dict.fromkeys(("thread", "peer", "peer_name", "call", "library"), hostile)
    row |= dict.fromkeys(("stack", "end_stack"), f"{hostile[:20]}@{hostile[:20]}:1;;@@::~")
    row |= {"class": "network", "cause": "remote_wait", "seconds": 30}
    run.pod(0, [{"remote_wait": 30}], facts=wall([row], network=30))

    assert "\x1b" not in run.text() and max(map(len, run.text().splitlines())) <= 80
    page = run.text("--format", "html")
    assert page.count("<script") == 1 and "&#60;script" in page
