"""`balance --resource` on a real disk, real memory and a real link."""

import re
import signal
import time

import pytest

from support import cgroups
from support.agent import report, runprobe
from support.commands import program_names
from support.contenders import MIB, contenders
from support.paths import RUNPROBE
from support.waiting import wait_for

pytestmark = pytest.mark.alone


def limits(balance):
    return [float(number) * MIB for number in re.findall(r" to ([\d.]+) MiB", balance.log)]


def rate_of_batch(rig, seconds=3):
    start, before = time.monotonic(), rig.batch_bytes()
    time.sleep(seconds)
    return (rig.batch_bytes() - before) / (time.monotonic() - start)


def contend(rig, **options):
    go, _ = rig.start_service()
    rig.start_batch(**options)
    go()


def restrained(balance):
    wait_for(lambda: balance.actions("restrain"), "a restraint", timeout=120)


@pytest.mark.guest_only
def test_a_disk_is_limited_lent_and_restored_after_a_crash(tmp_path):
    with contenders("io", tmp_path) as rig:
        file = rig.job.path / "io.max"
        file.write_text(f"{rig.disk.number} wbps={MIB // 2} wiops=77")
        original = file.read_text()
        contend(rig)
        with rig.balance() as dry_run:
            restrained(dry_run)
            assert file.read_text() == original
        with rig.balance("--apply") as balance:
            restrained(balance)
            limited = rf"{rig.disk.number} rbps=(\d+) wbps={MIB // 2} riops=max wiops=77\n"
            assert (
                int(wait_for(lambda: re.fullmatch(limited, file.read_text()), "a limit")[1]) >= MIB
            )
            rig.service.path.joinpath("cgroup.freeze").write_text("1")
            wait_for(lambda: file.read_text() == original, "a loan to the job")
            rig.service.path.joinpath("cgroup.freeze").write_text("0")
            wait_for(lambda: file.read_text() != original, "the loan to end")
            balance.kill_with_guard()
        assert runprobe("balance", "--restore", *balance.place).returncode == 0
        assert file.read_text() == original
        assert not balance.journal.exists()


@pytest.mark.guest_only
def test_a_job_on_another_disk_is_left_alone(tmp_path):
    with contenders("io", tmp_path) as rig:
        rig.places = rig.disk.path, rig.another_disk().path
        contend(rig)
        with rig.balance("--apply", "--target", "1ms") as balance:
            assert rate_of_batch(rig) > MIB
            assert balance.actions() == 0


@pytest.mark.guest_only
def test_memory_takes_only_cache_and_kills_nothing(tmp_path):
    with contenders("memory", tmp_path) as rig:
        file = rig.job.path / "memory.high"
        contend(rig)
        with rig.balance("--apply") as balance:
            restrained(balance)
            # Far more than the limit, and none of it cache.
            rig.job.run("python3", "-c", "import time; kept = b'x' * (64 << 20); time.sleep(1)")
            wait_for(lambda: int(file.read_text()) < 96 * MIB, "the limit to follow it down")
            assert "oom_kill 0" in (rig.root.path / "memory.events").read_text()
            balance.stop(signal.SIGKILL)
            wait_for(lambda: file.read_text() == "max\n", "the guard to restore")


@pytest.mark.each_kernel
@pytest.mark.parametrize("is_older", [False, True], ids=["new connections", "older ones"])
def test_egress_is_paced_with_no_packet_lost(tmp_path, is_older):
    with contenders("network", tmp_path) as rig:
        rig.use_congestion_control("cubic")
        if is_older:
            contend(rig)
            wait_for(lambda: rig.queued_bytes() > MIB // 4, "a queue")
        with rig.balance("--apply") as balance:
            if not is_older:
                contend(rig)
            restrained(balance)
            wait_for(lambda: rig.queued_bytes() < MIB // 16, "the queue to go")
            assert min(limits(balance)) >= MIB
            balance.kill_with_guard()
        wait_for(
            lambda: rig.queued_bytes() > MIB // 4, "the job to fill the link again", timeout=120
        )
        assert rig.near.counters()["IpOutDiscards"] == 0
        assert rig.queue()["drops"] == 0


@pytest.mark.host_only
def test_a_paced_job_sends_at_its_limit(tmp_path):
    """The truth is what the router passed on."""
    with (
        contenders("network", tmp_path) as rig,
        rig.balance("--apply", "--network-floor", "4MiB") as balance,
    ):
        rig.use_congestion_control("cubic")
        contend(rig)
        restrained(balance)
        time.sleep(1)
        start, before = time.monotonic(), rig.queue()["bytes"]
        time.sleep(4)
        rate = (rig.queue()["bytes"] - before) / (time.monotonic() - start)
        assert rate == pytest.approx(4 * MIB, rel=0.3)


@pytest.mark.host_only
def test_a_dry_run_loads_only_the_observer(tmp_path):
    with contenders("network", tmp_path) as rig, rig.balance() as balance:
        rig.use_congestion_control("cubic")
        contend(rig)
        restrained(balance)
        assert re.search(
            "would restrain .*/job to .* MiB/s of egress: .*/service waited", balance.log
        )
        assert program_names(balance.process.pid) == {"rp_sent"}


@pytest.mark.host_only
def test_a_job_that_fills_no_queue_is_left_alone(tmp_path):
    with (
        contenders("network", tmp_path) as rig,
        rig.balance("--apply", "--target", "50ms") as balance,
    ):
        contend(rig, bytes_per_s=4 * MIB)
        wait_for(lambda: rig.batch_bytes() > 16 * MIB, "the job to send")
        assert balance.actions() == 0


@pytest.mark.host_only
def test_the_paced_run_says_that_it_yielded(tmp_path):
    run_id, store = "ab" * 16, tmp_path / "store"
    with contenders("network", tmp_path) as rig:
        rig.use_congestion_control("cubic")
        policy = f"""
        balance:
          resources: [network]
          protect: [{{name: api, cgroup: {rig.service.path}, target: 2ms}}]
          yield: [{{name: batch, cgroup: {rig.job.path}, run_id: {run_id}, network_floor: 2MiB}}]
        """
        with rig.balance_by(policy, "--apply", "--window", "1s") as balance:
            contend(rig, prefix=(RUNPROBE, "exec", "--run-id", run_id, "--store", store, "--"))
            restrained(balance)
            time.sleep(8)
            rig.batch.terminate()
            rig.batch.wait()
        assert min(limits(balance)) >= 2 * MIB
    finding = report(run_id, store)["findings"][0]
    assert finding["kind"] == "yielded"
    assert "would not wait for the network" in finding["summary"]


@pytest.mark.host_only
@pytest.mark.parametrize("resource", ["io", "memory", "disk"])
def test_what_cannot_be_balanced_is_refused_with_the_cause(tmp_path, resource):
    with cgroups.subtree() as root:
        pair = ("--protect", root.child("a").path, "--yield", root.child("b").path)
        done = runprobe("balance", "--cgroup-root", root.path, *pair, "--resource", resource)
    assert done.returncode != 0
    cause = "hybrid" if cgroups.HYBRID else f"write +{resource} to its parent"
    assert ("must be cpu, io, memory or network" if resource == "disk" else cause) in done.stderr
