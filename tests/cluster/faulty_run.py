"""A Polyaxon job whose CPU limit is too low, and its own account of what it did."""

import json
import uuid
from dataclasses import dataclass

from cluster.cluster import Cluster
from cluster.release import job_container
from e2e.backends import attributes
from e2e.polyaxon_pods import polyaxon_pod
from support.agent import runprobe

NAMESPACE = "polyaxon"
CPU_LIMIT = 0.1


@dataclass(frozen=True)
class Step:
    """Nanoseconds: two times by the node's clock, and the job's CPU time so far."""

    asked: int
    answered: int
    cpu: int


@dataclass(frozen=True)
class Window:
    start: int
    end: int
    attributes: dict
    resource: dict


class FaultyRun:
    def __init__(self, cluster: Cluster, node: str):
        self._cluster, self._node = cluster, cluster.nodes[node]
        self.id, self.dns_name = uuid.uuid4().hex, f"{node}.example"
        self.steps: list[Step] = []
        container = job_container(
            "train", self._node.gateway, self.dns_name, limits={"cpu": str(CPU_LIMIT)}
        )
        # Polyaxon's own containers need an image that is not here.
        manifest = polyaxon_pod(self.id, namespace=NAMESPACE)
        manifest["metadata"]["namespace"] = NAMESPACE
        manifest["spec"] = {
            "restartPolicy": "Never",
            "containers": [container | {"name": manifest["spec"]["containers"][0]["name"]}],
        }
        self.pod = cluster.api.create_pod(manifest, node)

    def windows(self) -> list[Window]:
        """What Jaeger has, oldest first. A span that was sent twice is one."""
        found = {
            span["spanId"]: Window(
                int(span["startTimeUnixNano"]),
                int(span["endTimeUnixNano"]),
                attributes(span),
                attributes(batch["resource"]),
            )
            for batch in self._cluster.jaeger.trace(self.id)
            for scope in batch["scopeSpans"]
            for span in scope["spans"]
        }
        return sorted(found.values(), key=lambda window: window.start)

    def recordings(self) -> list[list[Window]]:
        """The windows of each agent that has watched the pod."""
        grouped = {}
        for window in self.windows():
            grouped.setdefault(window.attributes["runprobe.span.recording"], []).append(window)
        return list(grouped.values())

    def wait_to_be_recorded(self, agents: int) -> None:
        def latest_saw_work():
            return any(
                sum(bool(window.attributes["runprobe.dns.queries"]) for window in windows) >= 3
                for windows in self.recordings()[agents - 1 :]
            )

        self._cluster.wait(latest_saw_work, f"the spans of agent {agents} on {self._node.name}")

    def _pods(self) -> list[dict]:
        pods = self._cluster.pods("", NAMESPACE)
        return [pod for pod in pods if pod["metadata"]["uid"] == self.pod["metadata"]["uid"]]

    def stop(self) -> None:
        script = "for p in $(busybox pidof job); do busybox grep -q train /proc/$p/cmdline"
        assert not self._node.shell(f"{script} && kill $p; done")

    def delete(self) -> None:
        """Keeps the steps of a stopped job, and waits until only its trace is left."""
        wait = self._cluster.wait
        wait(lambda: self._pods()[0]["status"]["phase"] == "Succeeded", "the job to end")
        lines = self._cluster.logs(self.pod).splitlines()
        self.steps = [Step(*map(int, line.split())) for line in lines]
        self._cluster.admin.kubectl(
            "delete", "pod", self.pod["metadata"]["name"], namespace=NAMESPACE
        )
        assert not self._pods()
        wait(self._is_whole, "the run's last span")

    def _is_whole(self) -> bool:
        return any(window.attributes["runprobe.span.last"] for window in self.windows())

    def report(self) -> dict:
        done = runprobe("report", self.id, "--jaeger", self._cluster.jaeger.url, "--format", "json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
