"""What the agent says of itself, also on a host that it cannot watch."""

import contextlib
import platform
import subprocess
import time

import pytest

from support.agent import Agent, runprobe
from support.cgroups import subtree
from support.commands import KERNEL_BTF, SIGNALS, with_capabilities, with_mounts
from support.node import run_node
from support.otlp_peers import HttpReceiver
from support.otlp_samples import values
from support.waiting import wait_for

pytestmark = pytest.mark.host_only
NO_CGROUP_V2 = with_mounts("umount --all --lazy --types cgroup2")


def labelled(agent, metric):
    return [(labels, value) for name, labels, value in agent.samples() if name == metric]


def test_versions_readings_and_tables(tmp_path):
    env = {"RUNPROBE_LIMITS_THREADS": 100, "RUNPROBE_LIMITS_SERIES": 500}
    with run_node(tmp_path, "--disable", "block", env=env) as node:
        ((build, one),) = labelled(node.agent, "runprobe_agent_build_info")
        before = time.time()
        reads = labelled(node.agent, "runprobe_agent_signal_last_read_seconds")
        after = time.time()
        for pod in (node.pod() for _ in range(3)):
            pod.main.spawn("sleep", 600)
        wait_for(lambda: node.agent.tables()["threads"] == (3, 100), "three threads")
        wait_for(lambda: node.agent.tables()["series"][0] >= 3, "each pod's series")
        wait_for(lambda: node.agent.tables()["process"][0] == 3, "each pod's totals")
        tables = node.agent.tables()

    libbpf = subprocess.check_output(["pkg-config", "--modversion", "libbpf"], text=True)
    assert libbpf.startswith(build.pop("runprobe_libbpf_version") + ".")
    assert (one, build) == (
        1,
        {
            "runprobe_version": runprobe("--version").stdout.split()[1],
            "runprobe_kernel_version": platform.release(),
        },
    )
    assert {labels["runprobe_signal"] for labels, _ in reads} == set(SIGNALS) - {"block"}
    assert all(before <= moment <= after for _, moment in reads)
    assert tables.keys() >= {"dns", "dns.queries", "tcp.names", "cgroups", "windows", "pods"}
    assert all(used <= limit for used, limit in tables.values())
    assert tables["series"][1] == 500


@pytest.mark.parametrize(
    ("prefix", "reason"),
    [
        (with_mounts(f"mount -t tmpfs none {KERNEL_BTF.parent}"), "no BTF"),
        (NO_CGROUP_V2, "--cgroup-root"),
        (with_capabilities("bpf"), "CAP_PERFMON"),
        (with_mounts(f"mount --bind /dev/null {KERNEL_BTF}"), "cannot follow cgroups"),
    ],
    ids=["no BTF", "no cgroup v2", "no capability", "no probe loads"],
)
def test_with_stay_up_it_says_why_it_cannot_watch(tmp_path, prefix, reason):
    with subtree() as root, contextlib.closing(HttpReceiver()) as receiver:
        flags = ["--cgroup-root", root.path, "--store", tmp_path, "--listen", "127.0.0.1:0"]
        refused = runprobe("agent", *flags, prefix=prefix)
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_METRIC_EXPORT_INTERVAL": 100}
        with Agent(tmp_path, root.path, "--stay-up", as_pod=False, env=env, prefix=prefix) as agent:
            sent = wait_for(receiver.metrics, "metrics over OTLP")
            assert (agent.status("/healthz"), agent.status("/readyz")) == (200, 503)
            scraped = labelled(agent, "runprobe_agent_signal_up")

    (line,) = refused.stderr.splitlines()
    assert (refused.returncode, reason in line, agent.log.count(reason)) == (1, True, 1)
    states = [(has["runprobe_signal"], up, reason in has["runprobe_reason"]) for has, up in scraped]
    assert states == [(name, 0, True) for name in SIGNALS]
    points = next(m for m in sent if m.name == "runprobe.agent.signal.up").gauge.data_points
    states = [(p.as_int, reason in values(p.attributes)["runprobe.reason"]) for p in points]
    assert states == [(0, True)] * len(SIGNALS)


def test_stay_up_does_not_hide_a_mistake_in_the_settings(tmp_path):
    with subtree() as root:
        flags = ["--cgroup-root", root.path, "--store", tmp_path, "--kubeconfig", tmp_path / "typo"]
        done = runprobe("agent", "--stay-up", *flags, prefix=with_capabilities())
    assert (done.returncode, "typo" in done.stderr) == (1, True)


def test_private_metrics_are_for_loopback_alone(tmp_path):
    script = 'ip link set lo up && ip address add 192.0.2.1/32 dev lo && exec "$@"'
    isolated = ["unshare", "--net", "sh", "-c", script, "sh"]
    flags = ("--listen", ":9464", "--private-metrics")
    with (
        subtree() as root,
        Agent(tmp_path, root.path, *flags, as_pod=False, prefix=isolated) as agent,
    ):

        def status(url):
            get = ["curl", "--noproxy", "*", "-gso", "/dev/null", "-w", "%{http_code}", url]
            return int(
                subprocess.check_output(["nsenter", "-n", "-t", str(agent.process.pid), *get])
            )

        assert status("http://192.0.2.1:9464/metrics") == 403
        assert status("http://192.0.2.1:9464/healthz") == 200
        assert status("http://127.0.0.1:9464/metrics") == status("http://[::1]:9464/metrics") == 200
