"""DNS names, addresses and stacks can each be switched off. The raw store and log are searched."""

import socket

import pytest

from support.agent import runprobe
from support.dns_client import ask, dns_network
from support.node import run_node
from support.paths import WORKLOADS
from support.pod_sockets import PodSockets
from support.waiting import wait_for
from support.waits import slow_fs

pytestmark = pytest.mark.host_only
POD_ADDRESS = "10.53.7.7"
TELLTALES = {
    "DNS_NAMES": ["private-bucket"],
    "ADDRESSES": ["10.53.0.2", POD_ADDRESS],
    "STACKS": ["runprobe.stack.kernel", "fault_one_page"],
}


def show_everything(network, slow_mount):
    """A pod with an address, a failed lookup, a retransmit and a long wait."""
    pod = network.node.pod(announce=False)
    pod.manifest["status"] |= {"podIP": POD_ADDRESS, "podIPs": [{"ip": POD_ADDRESS}]}
    network.node.api.put(pod.manifest)
    network.far.lose(100)
    with PodSockets(pod.main, network.near) as sockets:
        ask(
            sockets.connect(network.far.ipv4, 53, socket.SOCK_DGRAM), "private-bucket.nxdomain.test"
        )
        unanswered = sockets.socket(socket.AF_INET, socket.SOCK_STREAM)
        unanswered.setblocking(False)
        unanswered.connect_ex((network.far.ipv4, 80))
        waiter = pod.main.spawn(WORKLOADS / "waiter", "fault", 1, 600, slow_mount / "cached")
        for name in ("dns.nxdomain", "tcp.", "offcpu.remote_fs"):
            wait_for(lambda name=name: pod.events(f"runprobe.{name}"), f"an event of {name}")
        waiter.kill()
        waiter.wait()
    return pod


@pytest.mark.parametrize("switch", TELLTALES)
def test_one_kind_is_left_out_and_the_others_stay(tmp_path, switch):
    env = {f"RUNPROBE_COLLECT_{switch}": "false"}
    env["OTEL_TRACES_EXPORTER"] = "console"  # so that the log has what would be sent
    flags = ("--verbose", "--user-stacks")
    with (
        slow_fs(tmp_path, 50_000) as mount,
        run_node(tmp_path, *flags, as_pod=False, env=env) as node,
        dns_network(node) as network,
    ):
        pod = show_everything(network, mount)
        totals = pod.finish()["totals"]

    stored = "".join(file.read_text() for file in node.agent.store.iterdir())
    for kind, telltales in TELLTALES.items():
        found = {telltale in text for telltale in telltales for text in (stored, node.agent.log)}
        assert found == {kind != switch}, kind
    assert (totals["dns"]["nxdomain"], totals["tcp"]["retransmitted_segments"] > 0) == (1, True)
    for form in ("text", "html"):
        done = runprobe("report", pod.run_id, "--store", node.agent.store, "--format", form)
        assert (done.returncode, pod.run_id in done.stdout) == (0, True), done.stderr
