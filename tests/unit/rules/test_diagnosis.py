"""Findings, coverage and the text, from runs whose windows are made up."""

import json
import os
import pty
import random
import subprocess
from datetime import datetime

import pytest

from support.agent import clean_environment
from support.made_pods import START, Run, kinds
from support.made_runs import SECOND
from support.paths import RUNPROBE


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def minute_of(timestamp):
    return round((datetime.fromisoformat(timestamp).timestamp() - START / SECOND) / 60, 1)


def test_a_healthy_run_says_so_and_what_was_watched(run):
    run.pod(
        0, [{"disk_slow": 1}] * 5, facts={"runprobe.pod.gpus": 8, "runprobe.pod.rdma_devices": 1}
    )
    report = run.report()
    assert report["verdict"]["healthy"] and report["findings"] == []
    assert (
        "DNS" in report["coverage"]["watched"] and "block I/O" not in report["coverage"]["watched"]
    )
    assert {"gpu", "rdma", "block"} <= {gap["what"] for gap in report["not_measured"]}
    assert report["totals"]["block"]["reads"] is None
    assert "Nothing found" in run.text() and "DCGM" in run.text()


def test_every_finding_is_listed_and_counted_worst_first_with_when_and_a_range(run):
    busy = {"disk_slow": 10, "cpu_throttled": 20, "dns_slow": 9, "tcp_loss": 8}
    run.pod(0, [{}, busy, busy, {}], facts={"runprobe.limit.cpu_cores": 0.5})
    report = run.report()
    assert kinds(report) == [
        ("cpu_throttled", 40),
        ("disk_slow", 20),
        ("dns_slow", 18),
        ("tcp_loss", 16),
    ]
    assert report["verdict"]["lost_s"] == pytest.approx(94, abs=0.01)
    first = report["findings"][0]
    assert (minute_of(first["start"]), minute_of(first["end"])) == (1, 3)
    assert (round(first["seconds_min"]), round(first["seconds_max"])) == (20, 40)
    assert (first["replica"], first["node"]) == ("worker-0", "node-0")
    assert "Raise the CPU limit to 1 core" in first["advice"]


def test_replicas_with_one_fault_lose_it_once_and_none_straggles(run):
    for index in range(8):
        run.pod(index, [{"remote_fs_slow": 30 + index / 8}] * 4)
    assert kinds(run.report()) in ([("remote_fs_slow", 123)], [("remote_fs_slow", 124)])


def test_a_straggler_is_named_and_replicas_that_spin_for_it_are_not(run):
    spinning = {"runprobe.runqueue.own_s": 60.0}
    for index in range(3):
        costs = {"cpu_throttled": 25} if index == 1 else {"cpu_oversubscribed": 30}
        run.pod(index, [costs] * 4, facts={} if index == 1 else spinning)
    report = run.report()
    assert kinds(report) == [("straggler", 100)]
    assert [report["findings"][0][key] for key in ("replica", "node", "cause")] == [
        "worker-1",
        "node-1",
        "cpu_throttled",
    ]


def test_a_straggler_that_moves_costs_the_run_all_of_its_turns(run):
    run.pod(0, [{"disk_slow": 30}] * 3 + [{}] * 2)
    run.pod(1, [{}] * 3 + [{"cpu_neighbor": 30}] * 2)
    run.pod(2, [{}] * 5)
    report = run.report()
    first, second = report["findings"]
    assert kinds(report) == [("straggler", 90), ("straggler", 60)]
    assert (first["replica"], first["cause"]) == ("worker-0", "disk_slow")
    assert (second["replica"], second["cause"]) == ("worker-1", "cpu_neighbor")
    assert first["start"] < first["end"] <= second["start"] < second["end"]


def test_a_node_whose_clock_differs_makes_no_straggler_of_a_shared_fault(run):
    windows = [{}, {"dns_timeouts": 40}, {}, {}]
    for index, clock_ahead in enumerate([0, 0, 120]):
        run.pod(index, windows, clock_ahead=clock_ahead)
    report = run.report()
    assert kinds(report) == [("dns_timeouts", 40)]
    assert any("clocks" in note for note in report["coverage"]["notes"])


def test_a_straggler_is_named_on_a_node_whose_clock_is_an_hour_out(run):
    for index in range(3):
        run.pod(index, [{"disk_slow": 30 * (index == 2)}] * 3, clock_ahead=-3600 * (index == 2))
    report = run.report()
    assert kinds(report) == [("straggler", 90)] and len(report["attempts"]) == 1


def test_queueing_behind_its_own_threads_is_a_finding_only_when_sustained(tmp_path):
    for own_s, expected in ((10.0, []), (200.0, [("cpu_oversubscribed", 20)])):
        run = Run(tmp_path)
        run.pod(0, [{"cpu_oversubscribed": 10}] * 2, facts={"runprobe.runqueue.own_s": own_s})
        assert kinds(run.report()) == expected


def test_a_hang_is_not_counted_again_as_a_slow_mount(run):
    fields = {
        "runprobe.duration_s": 50.0,
        "runprobe.offcpu.reason": "remote_fs",
        "thread.name": "loader",
        "system.filesystem.type": "nfs",
    }
    run.pod(0, [{"remote_fs_slow": 51}, {}], events=[("runprobe.offcpu.stuck", fields)])
    report = run.report()
    assert kinds(report) == [("hung", 50)]
    assert "nfs" in report["findings"][0]["advice"]


def test_attempts_stand_apart_and_an_oom_kill_comes_first(run):
    times = {
        "runprobe.pod.scheduled_unix_nano": START - 15 * SECOND,
        "runprobe.pod.started_unix_nano": START,
    }
    run.pod(
        0,
        [{}] * 2,
        facts=times
        | {"runprobe.pod.end_reason": "OOMKilled", "runprobe.limit.memory_bytes": 2**30},
    )
    run.pod(0, [{"disk_slow": 30}] * 2, start=60, facts={"runprobe.pod.end_reason": "Completed"})
    report = run.report()
    first, second = report["attempts"]
    assert (first["scheduling_s"], first["startup_s"], first["end_reason"]) == (5, 15, "OOMKilled")
    assert (second["duration_s"], second["end_reason"]) == (120, "Completed")
    assert kinds(report) == [("oom_killed", 0), ("disk_slow", 60)]
    assert "1.50 GiB" in report["findings"][0]["advice"]
    assert [replica["attempt"] for replica in report["replicas"]] == [1, 2]


def test_coverage_qualifies_the_verdict(run):
    facts = {"ml.replica.count": 4, "runprobe.not_measured.tcp": "switched off"}
    run.pod(0, [{}, None, {}], facts=facts)
    run.pod(1, [None, {}, {}], facts=facts)
    run.pod(2, [{}, {}], ended=False, facts=facts)
    report = run.report()
    notes = " ".join(report["coverage"]["notes"])
    for expected in (
        "3 of 4 replicas observed",
        "60.000 s between spans",
        "first spans of 1 of 3",
        "1 of 3 pods have no last span",
        "switched off",
    ):
        assert expected in notes
    assert "so far" in report["verdict"]["summary"]


def test_a_peer_is_shown_as_its_replica(run):
    peers = json.dumps([{"name": "10.1.0.7", "retransmitted_segments": 9}])
    run.pod(0, [{"tcp_loss": 30}], facts={"runprobe.peers": peers})
    run.pod(1, [{"tcp_loss": 29}], facts={"runprobe.pod.addresses": "10.1.0.7 fd00::7"})
    run.pod(2, [{"tcp_loss": 29}], facts={"runprobe.pod.addresses": "10.1.0.70"})
    report = run.report()
    assert report["peers"][0]["replica"] == "worker-1"
    assert "Packets to worker-1" in report["findings"][0]["summary"]


def test_a_reused_address_names_the_replica_that_had_it_then(run):
    peers = {"runprobe.peers": json.dumps([{"name": "fd00::7", "retransmitted_segments": 9}])}
    held = {"runprobe.pod.addresses": "10.1.0.7 fd00::7"}
    run.pod(0, [{}], facts=held)
    run.pod(1, [{"tcp_loss": 30}], facts=peers)
    run.pod(2, [{}], start=5, facts=held)
    run.pod(3, [{"tcp_loss": 30}], start=5, facts=peers)
    run.pod(4, [{"tcp_loss": 30}], start=10, facts=peers)

    named = [[peer.get("replica") for peer in each["peers"]] for each in run.report()["replicas"]]
    assert named == [[], ["worker-0"], [], ["worker-2"], [None]]


def test_a_comparison_is_for_each_hour_of_running(run, tmp_path):
    good = Run(tmp_path)
    good.pod(0, [{}] * 2)
    run.pod(
        0,
        [{"disk_slow": 30}] * 5,
        facts={"runprobe.dns.queries": 10, "runprobe.block.read_bytes": 10**9},
    )
    rows = run.report("--compare", good.id)["comparison"]["rows"]
    assert [(row["what"], row["this"], row["other"]) for row in rows] == [
        ("time lost to disk_slow", 1800, 0),
        ("DNS queries", 600, 0),
    ]


def test_time_lost_never_exceeds_the_time_that_passed(tmp_path):
    generator = random.Random(4)
    causes = ["cpu_throttled", "cpu_neighbor", "disk_slow", "dns_timeouts", "tcp_loss"]
    for _ in range(25):
        run = Run(tmp_path)
        for index in range(generator.randint(1, 5)):
            windows = [
                {cause: generator.uniform(0, 30) for cause in generator.sample(causes, 2)}
                for _ in range(generator.randint(1, 5))
            ]
            run.pod(index, windows, start=generator.randint(0, 3))
        report = run.report()
        seconds = [finding["seconds"] for finding in report["findings"]]
        assert seconds and seconds == sorted(seconds, reverse=True)
        assert sum(seconds) <= report["run"]["duration_s"]
        assert all(f["seconds_min"] <= f["seconds"] <= f["seconds_max"] for f in report["findings"])


def test_text_fits_80_columns_keeps_names_as_text_and_has_colour_only_on_a_terminal(run):
    hostile = "\x1b]0;pwned\x07\u202e" + "é" * 200
    facts = {
        "ml.run.name": hostile,
        "runprobe.threads": json.dumps([{"name": hostile, "disk_s": 1e6}, {"name": "b"}]),
    }
    events = [("runprobe.dns.timeout", {"runprobe.duration_s": 5.0, "dns.question.name": hostile})]
    for index in range(20):
        run.pod(
            index,
            [{"disk_slow": 10, "dns_timeouts": 10, "cpu_oversubscribed": 2 * index}],
            facts=facts,
            events=events,
        )
    text = run.text()
    assert max(map(len, text.splitlines())) <= 80
    assert not set(text) & set("\x1b\x07\u202e")
    assert "worker-19" in text and "and 4 that lost less" in text

    reader, terminal = pty.openpty()
    command = [RUNPROBE, "report", run.id, "--store", run.store]
    with subprocess.Popen(
        command, stdout=terminal, env=clean_environment({"TERM": "xterm", "NO_COLOR": ""})
    ) as child:
        shown = os.read(reader, 200)
        child.kill()
    os.close(reader), os.close(terminal)
    assert b"\x1b[1m" in shown


def test_text_keeps_the_ends_of_long_replica_names(run):
    for index in (11, 12):
        run.pod(index, [{"disk_slow": 30}], facts={"ml.replica.role": "resnet-training-worker"})

    assert "resn~worker-11 |" in run.text() and "resn~worker-12 |" in run.text()
