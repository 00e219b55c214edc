"""Once attached, the agent holds only the capabilities that it still needs, in every thread."""

import contextlib
import os
import re
from pathlib import Path

import pytest

from support.agent import Agent, stored_spans
from support.cgroups import subtree
from support.fake_apiserver import FakeApiServer
from support.node import NODE_NAME, run_node
from support.otlp_peers import GrpcReceiver
from support.paths import WORKLOADS
from support.waiting import wait_for
from support.waits import slow_fs

host_only = pytest.mark.host_only
DAC_OVERRIDE, DAC_READ_SEARCH, SYS_PTRACE, NOBODY = 1, 2, 19, 65534


def threads_of(agent):
    """{thread id: the fields of its status}, of the agent itself and not of `unshare`."""
    pid = agent.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    found = {}
    for task in Path(f"/proc/{children[0] if children else pid}/task").iterdir():
        with contextlib.suppress(OSError):  # gRPC's threads come and go
            found[task.name] = dict(re.findall(r"(\w+):\t(.*)", (task / "status").read_text()))
    return found


def assert_holds(agent, *capabilities):
    held, none = f"{sum(1 << number for number in capabilities):016x}", f"{0:016x}"
    fields = ("CapEff", "CapPrm", "CapInh", "CapAmb", "NoNewPrivs")
    states = {tuple(status[field] for field in fields) for status in threads_of(agent).values()}
    assert states == {(held, held, none, none, "1")}


@pytest.mark.each_kernel
def test_it_keeps_none_and_still_measures(node):
    assert_holds(node.agent)
    pod = node.pod()
    pod.main.run("true")
    assert pod.finish()["totals"]["process"]["starts"] == 1


@host_only
def test_the_threads_of_libraries_have_none_either(tmp_path):
    with contextlib.closing(GrpcReceiver()) as receiver:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
        env["OTEL_METRIC_EXPORT_INTERVAL"] = 100
        with run_node(tmp_path, as_pod=False, env=env) as node:
            wait_for(receiver.metrics, "an export")
            names = {status["Name"] for status in threads_of(node.agent).values()}
            assert names > {"runprobe", "pod-watch", "otlp-spans", "otlp-metrics"}
            assert_holds(node.agent)


@host_only
@pytest.mark.parametrize("foreign", ["store", "store/.usage"])
def test_root_still_writes_a_store_that_is_another_users(tmp_path, foreign):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/.usage").touch(0o600)
    os.chown(tmp_path / foreign, NOBODY, NOBODY)
    with run_node(tmp_path, as_pod=False) as node:
        assert_holds(node.agent, DAC_OVERRIDE)
        pod = node.pod()
        pod.main.run("true")
        pod.finish()
    assert stored_spans(node.agent.store)
    assert "keeping CAP_DAC_OVERRIDE" in node.agent.log


@host_only
def test_root_still_reads_a_token_that_is_another_users(tmp_path):
    with subtree() as root, FakeApiServer() as api:
        token = tmp_path / "token"
        token.touch(0o600)
        token.write_text(api.token)
        os.chown(token, NOBODY, NOBODY)
        api.write_kubeconfig({"tokenFile": str(token)})
        flags = ("--kubeconfig", api.kubeconfig, "--node-name", NODE_NAME)
        with Agent(tmp_path, root.path, *flags, as_pod=False) as agent:
            assert_holds(agent, DAC_READ_SEARCH)
            wait_for(lambda: agent.metric("runprobe_agent_kubernetes_up"), "the pod watch")


@host_only
def test_user_stacks_are_still_named(tmp_path):
    """The workload has capabilities that the agent lacks, so reading its maps takes SYS_PTRACE."""
    with (
        slow_fs(tmp_path, 50_000) as mount,
        run_node(tmp_path, "--user-stacks", as_pod=False) as node,
    ):
        assert_holds(node.agent, DAC_READ_SEARCH, SYS_PTRACE)
        pod = node.pod()
        waiter = pod.main.spawn(WORKLOADS / "waiter", "fault", 1, 600, mount / "cached")
        wait_for(
            lambda: any("fault_one_page" in e.get("runprobe.stack.user", "") for e in pod.events()),
            "a named frame",
        )
        waiter.kill()
        waiter.wait()
