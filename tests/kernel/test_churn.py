"""Very many containers, runs and names, and maps that are full: all is bounded, and adds up."""

import json
import re
import secrets
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from support.agent import stored_spans
from support.dns_client import dns_network
from support.dns_server import query
from support.fake_apiserver import finished, polyaxon_pod
from support.node import NODE_NAME, run_node
from support.paths import WORKLOADS
from support.waiting import wait_for

pytestmark = [pytest.mark.host_only, pytest.mark.alone]
STARTS, CPU = "runprobe.process.starts", "runprobe.cpu.time_s"
CPU_METRIC = "runprobe_cpu_time_seconds_total"
NXDOMAIN = b"\x81\x83"
# Small enough for the first half of a test to fill the tables.
SMALL = {"RUNPROBE_LIMITS_CGROUPS": 512, "RUNPROBE_LIMITS_SERIES": 1000}


def live_briefly(paths):
    listing = "".join(f"{path}\n" for path in paths)
    subprocess.run([WORKLOADS / "brief_containers"], input=listing, text=True, check=True)


def footprint(agent):
    """The agent's series, and its own memory in MiB."""
    series = len(agent.samples())
    status = Path(f"/proc/{agent.process.pid}/status").read_text()
    return series, int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024


def assert_bounded(agent, half_way):
    """Histograms have some 30 series, and one can appear late. Keeping 1 KiB an item would show."""
    series, memory = footprint(agent)
    assert series <= half_way[0] + 200
    assert memory <= half_way[1] + 4
    assert all(used <= limit for used, limit in agent.tables().values())


def lost_by(agent, *sources):
    return {key: count for key, count in agent.losses().items() if key[0] in sources}


def test_ten_thousand_brief_containers(tmp_path):
    with run_node(tmp_path, as_pod=False, env=SMALL) as node:
        pod = node.pod()
        keeper = pod.main.spawn("sleep", 600)
        for batch in range(50):
            names = (f"cri-containerd-{secrets.token_hex(32)}.scope" for _ in range(200))
            live_briefly(pod.cgroup.path / name for name in names)
            node.agent.samples()  # the agent keeps up, however loaded the machine is
            if batch == 24:
                half_way = footprint(node.agent)
        assert_bounded(node.agent, half_way)
        totals = pod.finish()["totals"]
        keeper.wait()
        assert totals["process"]["starts"] == 10_001
        assert totals["cpu"]["time_s"] == pytest.approx(pod.metric(CPU_METRIC))
        assert lost_by(node.agent, "process", "cgroups", "windows") == {}
        pod.cgroup.remove()
        wait_for(lambda: node.agent.tables()["process"][0] == 0, "the totals' slots to be freed")


def test_ten_thousand_runs(tmp_path):
    def has_ended(run_id):
        file = node.agent.store / f"run-{run_id}.jsonl"
        return file.exists() and "runprobe.pod.end_reason" in file.read_text()

    flags = ("--window", "1h", "--disable", "dns,tcp,block")
    # More pods than can end in one second, which is as finely as the API tells their order.
    env = SMALL | {"RUNPROBE_LIMITS_CGROUPS": 1024}
    with run_node(tmp_path, *flags, as_pod=False, env=env) as node:
        pods_cgroup = node.root.child("kubepods")
        for batch in range(50):
            runs = [uuid.uuid4().hex for _ in range(200)]
            pods = [finished(polyaxon_pod(run, NODE_NAME, f"team-{run}")) for run in runs]
            live_briefly(pods_cgroup.path / f"pod{pod['metadata']['uid']}" for pod in pods)
            for pod in pods:
                node.api.put(pod)
            wait_for(lambda runs=runs: all(map(has_ended, reversed(runs))), "each run's last span")
            if batch == 24:
                half_way = footprint(node.agent)
        assert_bounded(node.agent, half_way)
        assert lost_by(node.agent, "process", "cgroups", "windows", "pods") == {}
        in_metrics = node.agent.metric(CPU_METRIC)

    spans = stored_spans(node.agent.store)
    assert len({span["traceId"] for span in spans if span["attributes"][STARTS] == 1}) == 10_000
    assert sum(span["attributes"][STARTS] for span in spans) == 10_000
    assert sum(span["attributes"][CPU] for span in spans) == pytest.approx(in_metrics, rel=0.01)


def test_a_hundred_thousand_dns_names(tmp_path):
    flags = ("--disable", "tcp,offcpu,block,process")
    with run_node(tmp_path, *flags, as_pod=False) as node, dns_network(node) as network:
        client = network.client()
        with network.near.socket(kind=socket.SOCK_DGRAM) as server:
            server.bind(("127.0.0.1", 53))
            udp = client.udp("127.0.0.1")
            for number in range(100_000):
                udp.send(query(f"host-{number}.test", ident=number % 65536))
                asked, asker = server.recvfrom(512)
                server.sendto(asked[:2] + NXDOMAIN + asked[4:], asker)
                udp.recv(512)
                if number == 10_000:
                    early = footprint(node.agent)
        assert_bounded(node.agent, early)
        assert client.outcomes() == {"nxdomain": 100_000}
        assert client.totals()["nxdomain"] == 100_000
        assert "host-" not in node.agent.get("/metrics")
        assert lost_by(node.agent, "dns") == {}
        spans = client.pod.spans()
    assert max(len(json.dumps(span)) for span in spans) < 20_000
    assert sum(len(s["events"]) + s.get("droppedEventsCount", 0) for s in spans) == 100_000


def test_a_full_map_of_totals_counts_what_it_misses_and_recovers(tmp_path):
    flags = ("--disable", "dns,tcp,offcpu,block")
    with run_node(tmp_path, *flags, env={"RUNPROBE_LIMITS_CGROUPS": 8}) as node:
        pod, limit = node.pod(), int(node.agent.tables()["process"][1])
        children = [pod.main.child(f"child-{number}") for number in range(limit + 5)]
        for child in children:
            child.run("true")
        assert node.agent.tables()["process"] == (limit, limit)
        missed = node.agent.losses()["process", "totals_full"]
        for child in children:
            child.remove()
        wait_for(lambda: node.agent.tables()["process"][0] == 0, "the slots to be freed")
        pod.main.run("true")
        found = pod.finish()
        assert node.agent.losses()["process", "totals_full"] == missed >= 5
    assert found["totals"]["process"]["starts"] == limit + 1
    assert "process" in [gap["what"] for gap in found["not_measured"]]
