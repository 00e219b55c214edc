"""`runprobe balance` on real cgroups. The policy's own properties are in tests/unit/balance."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import cgroups
from support.agent import runprobe
from support.balance import (
    QUOTA,
    WEIGHT,
    Balance,
    cpu_child,
    cpu_file,
    cpu_seconds,
    cpu_value,
    cpu_values,
    quota_cores,
    stat_of,
)
from support.commands import Exec, with_mounts
from support.otlp_peers import HttpReceiver, Reply
from support.paths import RUNPROBE, WORKLOADS
from support.waiting import wait_for
from support.waits import start_waiter

pytestmark = pytest.mark.alone
CPU, OTHER_CPU = sorted(os.sched_getaffinity(0))[:2]
host_only = pytest.mark.host_only


class Rig:
    def __init__(self, root, directory, stack):
        self.root, self.directory, self.stack = root, directory, stack
        self.server = cpu_child(root, "server")

    def start(self, cgroup, mode="spin", argument=0, threads=1, cpu=CPU):
        process = start_waiter(cgroup, mode, argument, threads, seconds=300, cpu=cpu)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        wait_for(lambda: process.pid in cgroup.pids(), "the workload to join its cgroup")
        return process

    def serve(self):
        return self.start(self.server, "burst", 2000)

    def job(self, name="job", cpu=CPU):
        job = cpu_child(self.root, name)
        self.start(job, cpu=cpu)
        return job

    def balance(self, job, *flags):
        pair = ("--protect", self.server.path, "--yield", job.path)
        return Balance(self.directory, self.root, *pair, *flags)

    def with_policy(self, policy, env=None):
        config = self.directory / "config.yaml"
        config.write_text(json.dumps({"balance": policy}))
        return Balance(self.directory, self.root, "--config", config, "--apply", env=env)

    def let_serve(self, seconds):
        """Until the server has had that much more CPU time."""
        goal = cpu_seconds(self.server) + seconds
        wait_for(lambda: cpu_seconds(self.server) >= goal, "the server to work", timeout=120)


@pytest.fixture
def rig(tmp_path):
    with cgroups.subtree() as root, contextlib.ExitStack() as stack:
        yield Rig(root, tmp_path, stack)


def changed(before, after):
    return {os.path.dirname(file) for file in before if before[file] != after[file]}


def throttles(cgroup):
    return stat_of(cpu_file(cgroup, "cpu.stat"), "nr_throttled")


def wait_until_idle(job):
    wait_for(lambda: cpu_value(job, "cpu.idle") == "1", "the job to be made idle")


@pytest.mark.each_kernel
def test_a_sibling_is_made_idle_and_gets_its_own_weight_back(rig):
    job, _ = rig.job(), rig.job("bystander", OTHER_CPU)
    cpu_file(job, WEIGHT).write_text("300")
    before = cpu_values(rig.root)
    with rig.balance(job, "--apply", "--floor", "10m") as balance:
        rig.serve()
        wait_until_idle(job)
        assert changed(before, cpu_values(rig.root)) <= {str(job.relative)}
        kept = {v["file"]: v["original"] for v in json.loads(balance.journal.read_text())["values"]}
        assert kept.items() >= {WEIGHT: "300", "cpu.idle": "0"}.items()
        assert balance.actions("restrain") == 1
    assert "restrained /" in balance.log
    assert cpu_values(rig.root) == before
    assert not balance.journal.exists()


@pytest.mark.parametrize("pod_limit", [0.9, pytest.param(None, marks=host_only)])
@pytest.mark.each_kernel
def test_across_branches_a_quota_is_set_and_restored_after_sigkill(rig, pod_limit):
    job, container = cpu_child(rig.root, "burstable/job"), cpu_child(rig.root, "burstable/job/main")
    cpu_child(rig.root, "burstable/bystander")
    if pod_limit:
        job.set_cpu_quota(pod_limit)
    container.set_cpu_quota(0.8)
    before = cpu_values(rig.root)
    rig.start(container)
    rig.start(rig.server)
    with rig.balance(job, "--apply", "--floor", "0.2") as balance:
        wait_for(lambda: quota_cores(job) < 0.5, "a quota")
        earlier = throttles(job) + throttles(container)
        wait_for(lambda: throttles(job) + throttles(container) > earlier, "its effect")
        balance.kill_with_guard()
    assert quota_cores(job) >= 0.2
    assert quota_cores(job) <= (pod_limit or os.cpu_count()) and quota_cores(container) <= 0.8
    assert changed(before, cpu_values(rig.root)) <= {str(job.relative), str(container.relative)}
    assert cpu_value(job, "cpu.idle") == "0"

    done = runprobe("balance", "--restore", *balance.place)
    assert done.returncode == 0, done.stderr
    assert cpu_values(rig.root) == before
    assert not balance.journal.exists()


def restrained_job(rig):
    """And the values that it had. A `Balance` for it gives it a quota."""
    job = cpu_child(rig.root, "burstable/job")
    before = cpu_values(rig.root)
    rig.start(job)
    rig.start(rig.server)
    return job, before


@host_only
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGUSR1, signal.SIGSEGV])
def test_a_restraint_ends_when_balance_dies(rig, number):
    job, before = restrained_job(rig)
    with rig.balance(job, "--apply", "--hold", "1h") as balance:
        wait_for(lambda: quota_cores(job) < 0.5, "a quota")
        assert b"balance" not in Path(f"/proc/{balance.guard}/cmdline").read_bytes()
        assert balance.stop(number) == -number
    wait_for(lambda: not balance.journal.exists(), "the guard to restore")
    assert cpu_values(rig.root) == before


@host_only
def test_a_restraint_ends_while_balance_is_stopped(rig):
    job, before = restrained_job(rig)
    with rig.balance(job, "--apply", "--hold", "2s") as balance:
        wait_for(lambda: quota_cores(job) < 0.5, "a quota")
        rig.let_serve(2.5)
        assert "died or is stuck" not in balance.log
        balance.send(signal.SIGSTOP)
        wait_for(lambda: cpu_values(rig.root) == before, "the guard to restore")
        balance.send(signal.SIGCONT)
        wait_for(lambda: balance.actions("restrain") > 1, "a new restraint")
    assert cpu_values(rig.root) == before


@host_only
def test_a_guard_of_its_own_outlives_all_of_balance(rig):
    job, before = restrained_job(rig)
    with rig.balance(job, "--apply", "--hold", "1h") as balance:
        guard = subprocess.Popen([RUNPROBE, "balance", "--guard", *balance.place])
        rig.stack.callback(guard.kill)
        wait_for(lambda: quota_cores(job) < 0.5, "a quota")
        balance.kill_with_guard()
    wait_for(lambda: not balance.journal.exists(), "the guard to restore")
    assert cpu_values(rig.root) == before
    guard.terminate()
    assert guard.wait(60) == 0


@host_only
def test_its_spans_outlive_an_outage_and_a_restart(rig):
    job, _ = restrained_job(rig)
    policy = {
        "protect": [{"name": "server", "cgroup": str(rig.server.path)}],
        "yield": [{"name": "job", "cgroup": str(job.path), "run_id": "nightly"}],
    }
    with contextlib.closing(HttpReceiver()) as receiver:
        receiver.default = Reply(503)
        env = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": receiver.url, "OTEL_BSP_SCHEDULE_DELAY": 0}
        with rig.with_policy(policy, env) as balance:
            wait_for(lambda: receiver.calls, "an attempt")
            balance.stop(signal.SIGKILL)
        first = receiver.calls[0].request.resource_spans[0].scope_spans[0].spans[0]
        receiver.default = Reply()
        with balance:
            wait_for(lambda: first in receiver.spans(), "the first span")


def test_a_service_that_its_own_quota_throttles_makes_nobody_yield(rig):
    job = rig.job()
    rig.server.set_cpu_quota(0.05)
    rig.start(rig.server)
    wait_for(lambda: throttles(rig.server) >= 3, "the server to be throttled")
    with rig.balance(job, "--apply") as balance:
        goal = throttles(rig.server) + 15
        wait_for(lambda: throttles(rig.server) >= goal, "more throttling")
        assert balance.actions() == 0
        cpu_file(rig.server, QUOTA).write_text("-1" if cgroups.HYBRID else "max")
        wait_for(lambda: balance.actions("restrain"), "restraint, now that the quota is gone")


@host_only
def test_a_service_that_queues_behind_its_own_threads_makes_nobody_yield(rig):
    job = rig.job()
    cpu_file(job, WEIGHT).write_text(str(int(cpu_value(job, WEIGHT)) // 20))
    server = rig.start(rig.server, threads=32)
    wait_for(lambda: len(os.listdir(f"/proc/{server.pid}/task")) > 32, "the server's threads")
    with rig.balance(job, "--apply", "--target", "25ms") as balance:
        job_had = cpu_seconds(job)
        rig.let_serve(1.5)
        assert cpu_seconds(job) > job_had
        assert balance.actions() == 0


@host_only
def test_a_throttled_sidecar_does_not_cost_the_service_its_protection(rig):
    job, sidecar = rig.job(), cpu_child(rig.server, "sidecar")
    sidecar.set_cpu_quota(0.05)
    rig.start(sidecar)
    wait_for(lambda: throttles(sidecar) >= 3, "the sidecar to be throttled")
    with rig.balance(job, "--apply", "--floor", "10m"):
        rig.start(cpu_child(rig.server, "main"), "burst", 2000)
        wait_until_idle(job)


@host_only
def test_the_report_of_exec_has_the_finding_if_the_policy_names_its_run(rig):
    job = cpu_child(rig.root, "burstable/job")
    execution = Exec(job, rig.directory / "store")
    policy = {
        "protect": [{"name": "server", "cgroup": str(rig.server.path)}],
        "yield": [{"name": "job", "cgroup": str(job.path), "run_id": execution.run_id}],
    }
    with rig.with_policy(policy) as balance:
        spin = ("taskset", "-c", CPU, WORKLOADS / "waiter", "spin", 1, 300, 0)
        with execution.start("sh", "-c", 'echo; exec "$@"', "sh", *spin) as process:
            process.stdout.readline()  # or the loading of the probes is what gets restrained
            rig.start(rig.server)
            wait_for(lambda: balance.actions("restrain") and throttles(job), "throttling")
            rig.let_serve(2)
            process.terminate()
            process.communicate()
    kinds = [finding["kind"] for finding in execution.report()["findings"]]
    assert "yielded" in kinds and "cpu_throttled" not in kinds


@host_only
def test_only_the_workload_that_held_the_cpu_yields(rig):
    culprit, innocent = rig.job("culprit"), rig.job("innocent", OTHER_CPU)
    policy = {
        "protect": [{"name": "server", "cgroup": str(rig.server.path)}],
        "yield": [{"name": job.path.name, "cgroup": str(job.path)} for job in (innocent, culprit)],
    }
    before = cpu_values(innocent)
    with rig.with_policy(policy) as balance:
        rig.serve()
        wait_until_idle(culprit)
        rig.let_serve(0.3)
        assert cpu_values(innocent) == before
        for name, count in ("culprit", 1), ("innocent", 0):
            assert (
                balance.metric("runprobe_balance_restrained", runprobe_balance_class=name) == count
            )


@host_only
def test_without_apply_it_only_says_what_it_would_do(rig):
    job = rig.job()
    before = cpu_values(rig.root)
    with rig.balance(job) as balance:
        rig.serve()
        wait_for(lambda: f"would restrain /{job.relative} with cpu.idle" in balance.log, "a line")
        rig.let_serve(0.3)
        assert cpu_values(rig.root) == before
        assert (
            balance.metric("runprobe_balance_actions_total", runprobe_balance_mode="dry_run") == 1
        )
    assert not balance.journal.parent.exists()


@host_only
def test_it_lets_go_once_the_pressure_has_passed(rig):
    job = rig.job()
    before = cpu_values(rig.root)
    with rig.balance(job, "--apply", "--hold", "1s") as balance:
        server = rig.serve()
        wait_for(lambda: balance.actions("restrain"), "restraint")
        server.kill()
        server.wait()
        wait_for(lambda: balance.actions("release") == balance.actions("restrain"), "release")
        wait_for(lambda: cpu_values(rig.root) == before, "the original values")


@host_only
def test_under_sustained_load_the_job_keeps_its_floor(rig):
    job = rig.job()
    rig.start(rig.server)
    with rig.balance(job, "--apply", "--floor", "0.2") as balance:
        wait_for(lambda: balance.actions("ease") >= 2, "the restraint to be eased")
        job_had = cpu_seconds(job)
        rig.let_serve(1)
        # cpu.idle alone would leave it a three-hundredth of what the server has.
        assert cpu_seconds(job) - job_had > 0.1
        assert balance.metric("runprobe_balance_restrained") == 1


@host_only
@pytest.mark.parametrize("killed", [False, True], ids=["running", "killed"])
def test_a_value_that_somebody_else_set_meanwhile_is_theirs(rig, killed):
    job = cpu_child(rig.root, "burstable/job")
    job.set_cpu_quota(0.9)
    rig.start(job)
    rig.start(rig.server)
    with rig.balance(job, "--apply", "--floor", "0.3") as balance:
        wait_for(lambda: quota_cores(job) < 0.9, "a quota")
        # Stopped between two of its own changes, so that it cannot write over this one unseen.
        wait_for(lambda: stop_while_waiting(balance), "balance to be at rest")
        job.set_cpu_quota(0.77)
        if killed:
            balance.kill_with_guard()
            assert runprobe("balance", "--restore", *balance.place).returncode == 0
        else:
            balance.send(signal.SIGCONT)
            wait_for(lambda: "was set by somebody else" in balance.log, "the change to be seen")
            rig.let_serve(0.3)
    assert quota_cores(job) == 0.77
    assert not balance.journal.exists()


def stop_while_waiting(balance):
    """False, and running again, unless it was in its event loop's wait."""
    balance.send(signal.SIGSTOP)
    os.waitid(os.P_PID, balance.process.pid, os.WSTOPPED)
    with open(f"/proc/{balance.process.pid}/syscall") as file:
        number = file.read().split()[0]
    if number in ("232", "281", "441", "22"):  # the epoll waits of x86-64 and arm64
        return True
    balance.send(signal.SIGCONT)
    return False


@host_only
def test_the_next_start_restores_and_a_second_one_is_refused(rig):
    job = rig.job()
    cpu_file(job, WEIGHT).write_text("300")
    before = cpu_values(rig.root)
    with rig.balance(job, "--apply", "--floor", "10m") as balance:
        server = rig.serve()
        wait_until_idle(job)
        refused = runprobe("balance", "--restore", *balance.place)
        assert refused.returncode == 1 and "another `runprobe balance` is running" in refused.stderr
        balance.kill_with_guard()
    server.kill()
    server.wait()
    assert cpu_values(rig.root) != before
    with rig.balance(job, "--apply") as balance:
        assert cpu_values(rig.root) == before
        assert "values put back" in balance.log


@host_only
def test_a_cgroup_that_is_made_again_is_followed(rig):
    job = rig.job()
    with rig.balance(job, "--apply", "--floor", "10m") as balance:
        rig.serve()
        wait_until_idle(job)
        job.remove()
        wait_for(lambda: balance.actions("release"), "the removed cgroup to be forgotten")
        wait_until_idle(rig.job())
    assert cpu_value(job, "cpu.idle") == "0"


@host_only
def test_a_policy_that_does_not_fit_the_host_is_refused(rig):
    job = cpu_child(rig.root, "job")
    no_controller = job.path / "inner"
    no_controller.mkdir()
    read_only = with_mounts(f"mount -o bind,remount,ro {cpu_file(job, '').parents[1]}")
    before = cpu_values(rig.root)
    place = Balance(rig.directory, rig.root).place
    for yielding, message, prefix in (
        (rig.root.path / "absent", "No such file", ()),
        (rig.server.path, "overlap", ()),
        (rig.root.path, "overlap", ()),
        (rig.directory, "is not a cgroup under", ()),
        (no_controller, f"there is no {cpu_file(job, 'inner') / WEIGHT}", ()),
        (job.path, "mounted read-write", read_only),
    ):
        pair = ("--protect", rig.server.path, "--yield", yielding)
        done = runprobe("balance", "--apply", *pair, *place, prefix=prefix)
        assert (done.returncode, message in done.stderr) == (1, True), done.stderr
    assert cpu_values(rig.root) == before
