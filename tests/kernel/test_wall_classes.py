"""What a loop spends its own time on. The truth is the job's stopwatch."""

import json
import subprocess
import time

import pytest

from support import disks
from support.agent import runprobe
from support.node import run_node
from support.scenes import LIBCUDA, assert_class, finding, functions, kinds, play, scene
from support.waits import run_waiter, start_waiter

pytestmark = pytest.mark.alone


@pytest.mark.each_kernel
@pytest.mark.parametrize("how", ["spin_for", "sleep_for"])
def test_a_wait_inside_the_gpus_library_is_no_loss(pod_node, how, tolerance):
    truth, report = play(pod_node, scene("own_time.gpu", LIBCUDA, how))

    assert_class(report, "gpu", truth["lost"], 1.5 * tolerance)
    assert kinds(report) == []


def test_a_sleep_that_follows_a_call_to_that_library_is_still_a_sleep(pod_node, tolerance):
    truth, report = play(pod_node, scene("own_time.gpu_and_sleep", LIBCUDA))

    assert_class(report, "timer", truth["lost"], tolerance)


@pytest.mark.parametrize(
    ("name", "call"), [("page_faults", "page fault"), ("system_calls", "read")]
)
def test_time_in_the_kernel_is_named_by_its_call(pod_node, name, call):
    truth, report = play(pod_node, scene(f"own_time.{name}"))

    assert_class(report, "kernel", truth["lost"], 0.3)
    assert finding(report, "kernel_cpu")["chain_end"]["call"] == call


def test_garbage_collection_is_told_from_other_work(pod_node):
    truth, report = play(pod_node, scene("own_time.garbage"))

    assert_class(report, "gc", truth["lost"], 0.25)
    assert "gc.freeze" in finding(report, "python_gc")["advice"]


def test_a_wait_for_the_gil_names_the_thread_that_held_it(pod_node, tolerance):
    truth, report = play(pod_node, scene("own_time.gil"))

    assert_class(report, "gil", truth["lost"], tolerance)
    assert finding(report, "gil_contention")["chain_end"]["thread"].endswith("(hog)")


@pytest.mark.each_kernel
def test_a_deep_stack_keeps_both_ends(pod_node):
    _, report = play(pod_node, scene("own_time.deep"))

    stack = finding(report, "sleeping")["stack"]
    assert functions(stack)[:7] == [
        "<lambda>",
        "steps",
        "sleeps",
        "descend",
        "descend",
        "zig",
        "zag",
    ]
    assert functions(stack)[-1] == "<module>"
    assert {frame["file"] for frame in stack} == {"own_time.py"}


def test_a_long_sleep_does_not_get_the_line_of_the_short_ones_beside_it(pod_node):
    _, report = play(pod_node, scene("own_time.twin_sleeps"))

    rows = [row for row in report["wall"]["rows"] if "back_off" in functions(row["stack"])]
    assert sum(row["seconds"] for row in rows) == pytest.approx(40 * 0.05, rel=0.15)


def test_one_long_wait_after_thousands_has_its_own_line(pod_node):
    _, report = play(pod_node, scene("own_time.one_long_wait"))

    assert functions(report["findings"][0]["stack"])[:2] == ["<lambda>", "steps"]


def test_a_loop_stuck_in_the_kernel_is_a_finding(pod_node):
    pod = pod_node.pod()
    truth = run_waiter(pod.main, "vfork", 200_000, seconds=2)

    assert finding(pod.finish(), "kernel_wait")["seconds"] == pytest.approx(
        truth["blocked"], rel=0.1
    )


def test_faults_at_thousands_of_instructions_keep_their_line(pod_node):
    x86_return = b"\xc3"
    pod = pod_node.pod()
    with disks.loop_disk() as disk:
        with disk.backing.open("r+b") as file:
            file.write(x86_return * (16 << 20))
        disk.set_queue(read_ahead_kb=0)
        disk.limit_reads(pod.main, 2000)
        truth = json.loads(pod.main.run(*scene("own_time.cold_code", disk.path)))
    rows = [row for row in pod.finish()["wall"]["rows"] if row["class"] == "disk"]

    named = sum(row["seconds"] for row in rows if "cold_code" in functions(row["stack"]))
    assert named >= 0.9 * sum(row["seconds"] for row in rows) >= 0.5 * truth["lost"]


@pytest.mark.parametrize("engine", ["libaio", "io_uring"])
def test_asynchronous_reads_held_by_a_limit_are_disk_time(pod_node, engine):
    pod = pod_node.pod()
    with disks.loop_disk() as disk:
        disk.limit_reads(pod.main, 20)
        options = f"--ioengine={engine} --direct=1 --rw=randread --thread --name=read"
        fio = ["fio", *options.split(), f"--filename={disk.path}"]
        # Or the pod would also read fio's libraries, from a disk that has no limit.
        subprocess.run([*fio, "--number_ios=1"], check=True, stdout=subprocess.DEVNULL)
        pod.main.run(*fio, "--runtime=3", "--time_based")
    report = pod.finish()

    assert report["totals"]["offcpu"]["disk_s"] == pytest.approx(3, rel=0.15)
    slow = finding(report, "disk_slow")
    assert slow["seconds"] == pytest.approx(3, rel=0.15)
    assert "io.max" in slow["advice"], report["disks"]
    assert not any(word in slow["advice"] for word in ("checkpoint", "num_workers"))


def test_the_limit_named_is_the_one_that_throttled(pod_node):
    pod = pod_node.pod()
    pod.main.set_cpu_quota(0.25)
    with start_waiter(pod.main, "spin", seconds=5):
        time.sleep(3)
        pod.main.set_cpu_quota(2)

    assert "was then 0.25 cores" in finding(pod.finish(), "cpu_throttled")["evidence"][0]


def test_forks_are_counted_and_classes_reach_the_metric(pod_node):
    pod = pod_node.pod()
    pod.main.run(*scene("own_time.forks"))
    pod.main.run(*scene("own_time.sleeps"))
    report = pod.finish()

    assert report["totals"]["process"]["forks"] == 25
    counted = pod.metric("runprobe_wall_time_seconds_total", runprobe_wall_class="timer")
    assert counted == pytest.approx(report["wall"]["by"]["timer_s"], rel=0.05)
    assert all(len(span["attributes"]) <= 128 for span in pod.spans())


def test_without_stacks_classes_and_phases_stay(tmp_path):
    with run_node(tmp_path, env={"RUNPROBE_COLLECT_STACKS": "false"}) as node:
        truth, report = play(node, scene("own_time.gil"))

    assert_class(report, "gil", truth["lost"], 0.1)
    assert report["wall"]["phases"]["import_s"] >= 0
    stored = "".join(file.read_text() for file in node.agent.store.glob("*.jsonl"))
    assert not any(name in stored for name in ("own_time", "hog", "libpython"))


def test_a_users_own_function_can_begin_a_phase(tmp_path):
    (tmp_path / "config.yaml").write_text("phases:\n  eval: [own_*.py:sleeps]\n")
    with run_node(tmp_path, "--config", tmp_path / "config.yaml") as node:
        _, report = play(node, scene("own_time.sleeps"))

    assert report["wall"]["phases"]["eval_s"] == pytest.approx(30 * 0.06, rel=0.15)


def test_with_the_account_off_time_lost_is_not_measured(tmp_path):
    options = ("--store", tmp_path, "--run-id", "off", "--disable", "wall")
    text = runprobe("exec", *options, "--", *scene("own_time.sleeps")).stderr
    report = json.loads(runprobe("report", "off", "--store", tmp_path, "--format", "json").stdout)

    assert "Time lost was not measured" in text and "Share of time lost" not in text
    assert (report["wall"], report["findings"]) == (None, [])
    assert (report["verdict"]["healthy"], report["verdict"]["lost_s"]) == (False, None)
    assert report["totals"]["offcpu"]["sleep_s"] >= 1.2
