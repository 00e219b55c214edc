"""A whole cluster in a network namespace: a control plane and backends here, and nodes in QEMU.

There is no kube-proxy. The namespace itself leads each Service address to its loopback port.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cluster import node_disk
from cluster.node import Node, run_node
from cluster.node_disk import Image, NodePlan
from e2e.apiserver import SERVICE_ADDRESS, ApiServer, run_apiserver
from e2e.backends import Jaeger, run_collector, run_jaeger
from e2e.helm import NAMESPACE, Admin
from e2e.server import serving
from support.dns_server import DnsServer
from support.netns import Namespace
from support.paths import BUILD
from support.waiting import wait_for
from vm import images

PLANS = (NodePlan("cgroupfs", "6.1", 0), NodePlan("systemd", "6.12", 1))
NODES = [plan.name for plan in PLANS]
JOB_IMAGE = Image("registry.example.com/job", "test", BUILD / "cluster/job-image.tar")
AGENT_IMAGE = Image("registry.example.com/runprobe", "0.1.0", BUILD / "runprobe-image.tar")
COLLECTOR, JAEGER = "10.96.0.2:4318", "10.96.0.3:16686"
CONTROLLERS = (
    *("daemonset", "deployment", "replicaset", "garbagecollector", "nodelifecycle"),
    *("serviceaccount", "root-ca-cert-publisher"),
)
DEADLINE_S = 600


@dataclass(frozen=True)
class Cluster:
    api: ApiServer
    admin: Admin
    jaeger: Jaeger
    dns: DnsServer
    nodes: dict[str, Node]

    def wait(self, condition: Callable, what: str):
        """Asks seldom, to leave the CPUs to the nodes. A crash ends the wait."""

        def paced():
            self._assert_no_crash()
            return condition() or time.sleep(0.5)

        started = time.monotonic()
        try:
            value = wait_for(paced, what, DEADLINE_S)
        except TimeoutError as error:
            error.add_note(self.state())
            raise
        print(f"waited {time.monotonic() - started:.0f} s for {what}")
        return value

    def _assert_no_crash(self) -> None:
        for node in self.nodes.values():
            node.assert_alive()
        for pod in self.api.request("GET", "/api/v1/pods")["items"]:
            for status in pod["status"].get("containerStatuses", []):
                assert not status["restartCount"], self.logs(pod, "--previous")

    def takes_pods(self) -> bool:
        nodes = self.api.request("GET", "/api/v1/nodes")["items"]
        return sum(not node["spec"].get("taints") for node in nodes) == len(self.nodes)

    def state(self) -> str:
        listing = self.admin.kubectl("get", "nodes,pods,events", "--all-namespaces", "-o", "wide")
        return "\n".join([listing.stdout, *(node.logs() for node in self.nodes.values())])

    def pods(self, selector: str, namespace: str = NAMESPACE) -> list[dict]:
        path = f"/api/v1/namespaces/{namespace}/pods?labelSelector={selector}"
        return self.api.request("GET", path)["items"]

    def logs(self, pod: dict, *flags: str) -> str:
        about = pod["metadata"]
        command = ("logs", about["name"], *flags)
        return self.admin.kubectl(*command, namespace=about["namespace"]).stdout


def _route_services(network: Namespace, targets: dict[str, str]) -> None:
    rules = []
    for service, url in targets.items():
        address, port = service.split(":")
        rules.append(f"ip daddr {address} tcp dport {port} dnat ip to {url.split('//')[1]}")
    network.sysctl("ipv4/conf/all/route_localnet", 1)
    network.set_rules("prerouting", *rules, kind="nat")


@contextlib.contextmanager
def _run_controllers(admin: Admin, api: ApiServer, folder: Path) -> Iterator[None]:
    common = [f"--kubeconfig={admin.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
    # etcd 3.4 cannot serve streaming lists.
    common.append("--feature-gates=WatchListClient=false")
    manager = [f"--controllers={','.join(CONTROLLERS)}", f"--root-ca-file={api.ca}"]
    # An emulated node on a busy host can be silent for long.
    manager += ["--node-monitor-grace-period=1h", "--node-startup-grace-period=1h"]
    with (
        serving("kube-controller-manager", [*common, *manager], folder, lambda: True),
        serving("kube-scheduler", common, folder, lambda: True),
    ):
        yield


@contextlib.contextmanager
def run_cluster(folder: Path) -> Iterator[Cluster]:
    """Meanwhile this thread is inside the cluster's network."""
    node_disk.debian_root()
    for plan in PLANS:
        images.kernel_tree(plan.kernel)
    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        network = start(Namespace())
        start(network.entered())
        api = start(run_apiserver(folder, admit_agent=False))
        credentials = {
            "kubeconfig": api.write_admin_kubeconfig(
                folder / "node.kubeconfig", f"https://{SERVICE_ADDRESS}"
            ),
            "kubelet.crt": api.certs.server_cert,
            "kubelet.key": api.certs.server_key,
        }
        jaeger = start(run_jaeger(folder))
        collector = start(run_collector(folder, jaeger))
        services = {COLLECTOR: collector.http_endpoint, JAEGER: jaeger.url}
        _route_services(network, services | {f"{SERVICE_ADDRESS}:443": api.url})
        loaded = [JOB_IMAGE, AGENT_IMAGE]
        nodes = {
            plan.name: start(run_node(plan, network, loaded, credentials, folder / plan.name))
            for plan in PLANS
        }
        network.ipv4 = PLANS[0].gateway
        admin = Admin(api, folder)
        start(_run_controllers(admin, api, folder))
        cluster = Cluster(api, admin, jaeger, start(DnsServer(network)), nodes)
        for node in nodes.values():
            cluster.wait(node.has_its_images, f"the node {node.name} to import its images")
        cluster.wait(cluster.takes_pods, "every node to take pods")
        yield cluster
