"""What a run did, by a real agent with a pod's privileges. The truth is what each program does."""

import json
import lzma
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import netns
from support.agent import runprobe
from support.dns_client import dns_network
from support.node import MANY_PODS, run_node
from support.paths import WORKLOADS

ACT = WORKLOADS / "act"
LISTEN_AND_CONNECT = """
import socket, sys
socket.create_server(("", 8123))
for _ in range(3):
    socket.create_connection((sys.argv[1], 9000)).close()
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with run_node(tmp_path_factory.mktemp("node"), env=MANY_PODS) as node:
        yield node


def notable(report):
    return {(act["kind"], act["program"]): act["count"] for act in report["activity"]["notable"]}


def counts(items):
    return {item["name"]: item["count"] for item in items}


@pytest.mark.each_kernel
@pytest.mark.parametrize(
    ("name", "kind", "program"),
    [
        ("root", "root", "act"),
        ("ptrace", "ptrace", "act"),
        ("bpf", "bpf", "act"),
        ("unshare", "namespace", "act"),
        ("setns", "namespace", "act"),
        ("clone", "namespace", "act"),
        ("memory_exec", "memory_exec", "memfd:payload"),
        ("deleted_exec", "deleted_exec", "dropped"),
    ],
)
def test_an_act_is_counted_and_is_an_event(node, tmp_path, name, kind, program):
    pod, bystander = node.pod(), node.pod()
    bystander.main.run(ACT, "harmless")
    pod.main.run(ACT, name, tmp_path / "dropped")
    report = pod.finish()
    assert notable(report) == {(kind, program): 1}
    (event,) = pod.events("runprobe.activity.")
    assert (event["name"], event["ml.run.id"]) == (f"runprobe.activity.{kind}", pod.run_id)
    assert event["process.executable.name"] == program
    assert pod.metric("runprobe_activity_notable_total", runprobe_activity_kind=kind) == 1
    assert report["findings"] == []
    assert notable(bystander.finish()) == {}


def mount_in(pod, folder):
    """The namespace is made outside the pod, so that the mount is its only act."""
    subprocess.run(["unshare", "--mount", *pod.main.wrap([ACT, "mount", folder])], check=True)


@pytest.mark.each_kernel
def test_a_mount_has_its_path(node, tmp_path):
    pod = node.pod()
    mount_in(pod, tmp_path)
    assert notable(pod.finish()) == {("mount", "act"): 1}
    assert [event["file.path"] for event in pod.events("runprobe.activity.")] == [str(tmp_path)]


@pytest.mark.guest_only
def test_a_module_is_seen(node, tmp_path):
    (packed,) = Path("/lib/modules", platform.release()).rglob("dummy.ko*")
    unpack = lzma.decompress if packed.suffix == ".xz" else bytes
    (tmp_path / "dummy.ko").write_bytes(unpack(packed.read_bytes()))
    pod = node.pod()
    pod.main.run(ACT, "module", tmp_path / "dummy.ko")
    assert notable(pod.finish()) == {("module", "act"): 1}


@pytest.mark.host_only
def test_a_setuid_program_is_a_change_to_root(node):
    pod = node.pod()
    pod.main.run(
        "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "mount", "--version"
    )
    assert list(notable(pod.finish()).items()) == [(("root", "mount"), 1)]


@pytest.mark.host_only
def test_programs_peers_and_ports_are_listed(node):
    with netns.pair() as (near, far), far.socket() as server:
        server.bind(("", 9000))
        server.listen()
        pod, bystander = node.pod(), node.pod()
        bystander.main.run("true")
        with near.entered():
            pod.main.run(sys.executable, "-c", LISTEN_AND_CONNECT, far.ipv4)
        pod.main.run("sh", "-c", "/bin/true; /bin/true")
    activity, other = pod.finish()["activity"], bystander.finish()["activity"]
    assert (
        counts(activity["programs"]).items()
        >= {"true": 2, Path(sys.executable).resolve().name: 1}.items()
    )
    assert counts(activity["peers"]) == {f"{far.ipv4}:9000": 3}
    assert activity["listening"] == [{"port": 8123, "count": 1}]
    assert (other["peers"], other["listening"], counts(other["programs"])) == ([], [], {"true": 1})


@pytest.mark.host_only
def test_a_peer_has_the_name_that_was_looked_up(node):
    with dns_network(node) as network, network.far.socket() as server:
        server.bind(("", 9000))
        server.listen()
        pod, job = node.pod(), (sys.executable, "-c", LISTEN_AND_CONNECT, "data.example.test")
        pod.main.run(*network.near.wrap(job, f"nameserver {network.far.ipv4}"))
        assert counts(pod.finish()["activity"]["peers"]) == {"data.example.test:9000": 3}


@pytest.mark.host_only
def test_a_flood_hides_nothing_of_another_pod(node, tmp_path):
    noisy, quiet = node.pod(), node.pod()
    for number in range(1500):
        (tmp_path / f"p{number}").hardlink_to(tmp_path / "p0") if number else shutil.copy(
            ACT, tmp_path / "p0"
        )
    flood = noisy.main.spawn("sh", "-c", 'for p in "$0"/p*; do "$p" unshare; done', tmp_path)
    for _ in range(3):
        quiet.main.run(ACT, "ptrace")
    assert flood.wait() == 0
    assert notable(quiet.finish()) == {("ptrace", "act"): 3}
    assert len(quiet.events("runprobe.activity.")) == 3
    report = noisy.finish()
    assert sum(notable(report).values()) == 1500
    assert report["activity"]["dropped"] > 0


@pytest.mark.host_only
def test_paths_and_peers_can_be_withheld(tmp_path):
    env = {"RUNPROBE_COLLECT_PATHS": "false", "RUNPROBE_COLLECT_ADDRESSES": "false"}
    (tmp_path / "secret-folder").mkdir()
    with run_node(tmp_path, env=env) as node, netns.pair() as (near, far), far.socket() as server:
        server.bind(("", 9000))
        server.listen()
        pod = node.pod()
        mount_in(pod, tmp_path / "secret-folder")
        with near.entered():
            pod.main.run(sys.executable, "-c", LISTEN_AND_CONNECT, far.ipv4)
        assert notable(pod.finish()) == {("mount", "act"): 1}
        stored = json.dumps(pod.spans())
    assert "secret-folder" not in stored
    assert far.ipv4 not in stored


@pytest.mark.host_only
def test_compare_shows_what_is_new(node):
    good, other = node.pod(), node.pod()
    good.main.run("sh", "-c", "/bin/true; sleep 0.1")
    other.main.run("sh", "-c", '/bin/true; "$0" ptrace', ACT)
    good.finish()
    other.finish()
    compare = ("report", other.run_id, "--compare", good.run_id, "--store", node.agent.store)
    new = json.loads(runprobe(*compare, "--format", "json").stdout)["comparison"]["new_activity"]
    assert counts(new["programs"]) == {"act": 1}
    for form in ("text", "html"):
        assert "ptrace by act" in runprobe(*compare, "--format", form).stdout
