"""A stand-in for a node: real cgroups named as a kubelet names them, and the real agent."""

import contextlib
import secrets
import uuid

from support import cgroups
from support.agent import Agent, events_of, report, stored_spans
from support.fake_apiserver import FakeApiServer, finished, polyaxon_pod
from support.waiting import wait_for

NODE_NAME = "node-1"
# For an agent that tests share: each pod has a namespace, whose series must stay apart.
MANY_PODS = {"RUNPROBE_LIMITS_SERIES": 1_000_000}


def pod_cgroup(root, manifest):
    """Makes the pod's cgroup, as the systemd driver does."""
    uid = manifest["metadata"]["uid"].replace("-", "_")
    return root.child(f"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid}.slice")


def container_cgroup(pod, container_id):
    return pod.child(f"cri-containerd-{container_id.removeprefix('containerd://')}.scope")


class Pod:
    """`main` is its first container's cgroup, and `cgroup` the pod's own."""

    def __init__(self, node, manifest, run_id):
        self.node, self.manifest, self.run_id = node, manifest, run_id
        self.namespace = manifest["metadata"]["namespace"]
        self.cgroup = pod_cgroup(node.root, manifest)
        self.containers = {
            status["name"]: container_cgroup(self.cgroup, status["containerID"])
            for status in manifest["status"]["containerStatuses"]
        }
        self.main = next(iter(self.containers.values()))

    def spans(self):
        spans = stored_spans(self.node.agent.store, self.run_id)
        return [
            s for s in spans if s["resource"]["k8s.pod.uid"] == self.manifest["metadata"]["uid"]
        ]

    def events(self, prefix=""):
        return events_of(self.spans(), prefix)

    def metric(self, name, **labels):
        return self.node.agent.metric(name, k8s_namespace_name=self.namespace, **labels)

    def finish(self, exit_code=0):
        """Ends the pod, waits for its last window, and returns its run's JSON report."""
        self.cgroup.kill_all()
        self.node.api.put(finished(self.manifest, exit_code))

        def last_window_is_stored():
            return any(
                "runprobe.pod.end_reason" in s["attributes"]
                and s["attributes"]["runprobe.span.last"]
                for s in self.spans()
            )

        wait_for(last_window_is_stored, "the pod's last window")
        return report(self.run_id, self.node.agent.store)


class Node:
    def __init__(self, root, api, agent):
        self.root, self.api, self.agent = root, api, agent

    def pod(self, run_id=None, namespace=None, announce=True, **options):
        """A pod of a new run, in a namespace of its own so that its metrics stand apart."""
        run_id = run_id or uuid.uuid4().hex
        namespace = namespace or f"team-{secrets.token_hex(4)}"
        pod = Pod(self, polyaxon_pod(run_id, NODE_NAME, namespace, **options), run_id)
        if announce:
            self.api.put(pod.manifest)
        return pod

    def clear(self):
        """Kills what a test left running."""
        self.root.kill_all()


@contextlib.contextmanager
def run_node(directory, *flags, before_agent=lambda node: None, **options):
    with cgroups.subtree() as root, FakeApiServer() as api:
        flags = ("--kubeconfig", api.kubeconfig, "--node-name", NODE_NAME, *flags)
        node = Node(root, api, Agent(directory, root.path, *flags, **options))
        before_agent(node)
        with node.agent:
            yield node
