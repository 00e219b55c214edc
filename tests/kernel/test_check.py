"""`runprobe check`, and the agent's own life: signals that are off, health, and stopping."""

import json
import os
import signal
import urllib.error

import pytest

from bench.meters import Meter
from support.agent import Agent, report, runprobe
from support.block_io import disk_io, row_of
from support.cgroups import HYBRID, subtree
from support.commands import SIGNALS, attached_programs, still_loaded, with_capabilities
from support.disks import loop_disk
from support.node import run_node
from support.waiting import wait_for

host_only = pytest.mark.host_only
TOTALS = {"offcpu": ("cpu", "offcpu", "runqueue")}


@pytest.fixture
def root():
    with subtree() as made:
        yield made.path


def check(root, *flags, prefix=()):
    """Returns the status, the JSON, and why each signal that is off is."""
    done = runprobe("check", "--cgroup-root", root, "--format", "json", *flags, prefix=prefix)
    assert done.stderr == ""
    found = json.loads(done.stdout)
    assert tuple(found["signals"]) == SIGNALS
    assert found["ok"] == (done.returncode == 0)
    off = {name: state["why"] for name, state in found["signals"].items() if not state["ok"]}
    return done.returncode, found, off


def check_text(root, *flags, prefix=()):
    done = runprobe("check", "--cgroup-root", root, *flags, prefix=prefix)
    lines = dict(line.split(None, 1) for line in done.stdout.splitlines() if line)
    return done, {name: lines[name] for name in SIGNALS}


@pytest.mark.each_kernel
def test_a_healthy_host(root, tmp_path):
    status, found, off = check(root, "--store", tmp_path)

    assert (status, off, found["store"]["ok"]) == (0, {}, True)
    assert (found["kernel"], found["cgroups"]) == (os.uname().release, "hybrid" if HYBRID else "v2")


@host_only  # before Linux 6.4 the kernel's own figure is a rough one
def test_the_kernel_memory_is_what_the_kernel_accounts_for(root, tmp_path):
    made_in_advance = ("--disable", "dns")
    memory = check(root, *made_in_advance)[1]["kernel_memory"]
    with Agent(tmp_path, root, *made_in_advance, as_pod=False) as agent:
        accounted = Meter(agent.process.pid).map_bytes()
    # The estimate takes the larger hash elements of Linux 6.
    assert 0.99 * accounted < memory["bytes"] < 1.1 * accounted
    assert memory["bytes_with_256_cpus"] > memory["bytes"]


@host_only
def test_a_signal_that_was_switched_off_is_no_failure(root):
    status, _, off = check(root, "--disable", "tcp")
    done, states = check_text(root, "--disable", "tcp")

    assert (status, done.returncode, list(off)) == (0, 0, ["tcp"])
    assert states == dict.fromkeys(SIGNALS, "ok") | {"tcp": f"off: {off['tcp']}"}


@host_only
def test_without_net_admin_only_dns_is_off(root):
    status, _, off = check(root, prefix=with_capabilities("bpf", "perfmon"))

    assert (status, list(off)) == (1, ["dns"])
    assert "CAP_NET_ADMIN" in off["dns"]


@host_only
def test_without_privilege_the_cause_is_said_once(root):
    status, _, off = check(root, prefix=with_capabilities())
    done, states = check_text(root, prefix=with_capabilities())

    assert (status, done.returncode, tuple(off)) == (1, 1, SIGNALS)
    assert all("CAP_BPF" in why and "sudo" in why for why in off.values())
    assert set(states.values()) == {"off"}
    assert done.stdout.count(off["dns"]) == 1


@host_only
@pytest.mark.parametrize("name", SIGNALS)
def test_a_signal_that_is_off_is_not_shown_as_zero(tmp_path, name):
    with run_node(tmp_path, "--disable", name) as node:
        pod = node.pod()
        pod.main.run("true")
        found = pod.finish()
        up = {s: node.agent.metric("runprobe_agent_signal_up", runprobe_signal=s) for s in SIGNALS}
        assert node.agent.get("/readyz")

    assert {signal for signal in up if not up[signal]} == {
        name,
        "wall" if name == "offcpu" else name,
    }
    for group, totals in found["totals"].items():
        is_off = group in TOTALS.get(name, (name,))
        assert {value is None for value in totals.values()} == {is_off}, group
    gaps = {gap["what"]: gap["why"] for gap in found["not_measured"] if gap["what"] in SIGNALS}
    assert "switched off" in gaps[name]


@host_only
def test_an_agent_that_measures_nothing_is_alive_but_not_ready(root, tmp_path):
    with Agent(tmp_path, root, "--disable", ",".join(SIGNALS)) as agent:
        assert agent.get("/healthz")
        with pytest.raises(urllib.error.HTTPError, match="503"):
            agent.get("/readyz")


@host_only
def test_sigterm_loses_nothing(tmp_path):
    with loop_disk() as disk, run_node(tmp_path, "--window", "1h") as node:
        pod = node.pod()
        pod.main.spawn("sleep", 300)
        wait_for(
            lambda: node.agent.metric("runprobe_agent_table_used", runprobe_table="pods"),
            "the pod to be known",
        )
        disk_io(pod.main, disk.path, "read", 123)
        assert node.agent.stop(signal.SIGTERM) == 0

    assert row_of(report(pod.run_id, node.agent.store), disk)["reads"] == 123


@host_only
def test_after_sigkill_nothing_stays_attached(root, tmp_path):
    with Agent(tmp_path, root, as_pod=False) as agent:
        programs = attached_programs(agent.process.pid)
        assert len(still_loaded(programs)) > len(SIGNALS)
        agent.stop(signal.SIGKILL)
        wait_for(lambda: not still_loaded(programs), "the probes to be unloaded")
