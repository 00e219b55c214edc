"""The chart's release in the test's cluster, and pods for it to watch."""

from urllib.parse import quote

from cluster.cluster import AGENT_IMAGE, COLLECTOR, JOB_IMAGE, Cluster
from e2e.helm import NAMESPACE, RELEASE

CANARY_LABEL = "example.com/runprobe-canary"
AGENT_PORT = 9464


def is_ready(pod: dict) -> bool:
    conditions = pod["status"].get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def url_of(pod: dict, path: str, port: int = AGENT_PORT) -> str:
    return f"http://{pod['status']['podIP']}:{port}{path}"


def job_container(*arguments: str, **resources: dict) -> dict:
    command = ["/job", *arguments]
    return {"name": "job", "image": str(JOB_IMAGE), "command": command, "resources": resources}


class Release:
    def __init__(self, cluster: Cluster):
        self._cluster = cluster
        self.digest = AGENT_IMAGE.archive.with_suffix(".digest").read_text().strip()

    def upgrade(self, **more) -> None:
        values = {
            "image": {"digest": self.digest, "pullPolicy": "Never"},
            "otel": {"endpoint": f"http://{COLLECTOR}", "env": {"OTEL_BSP_SCHEDULE_DELAY": 500}},
            # However slow the host, the run trace then has every window.
            "config": {"window": "2s", "traces": {"head": "1h"}},
            # Emulation makes a sample cost many times what it does.
            "extraEnv": [{"name": "RUNPROBE_LIMITS_SAMPLING_PERCENT", "value": "100"}],
            "rollout": {"maxUnavailable": 2, "minReadySeconds": 0},
            "canary": {"nodeSelector": {CANARY_LABEL: "true"}},
        }
        self._cluster.admin.install(values | more)

    def pods(self, components: str) -> list[dict]:
        return self._cluster.pods(quote(f"app.kubernetes.io/component in ({components})"))

    def agent(self, node: str) -> dict:
        (pod,) = (pod for pod in self.pods("agent,canary") if pod["spec"].get("nodeName") == node)
        return pod

    def wait_for_pods(self, component: str, count: int) -> list[dict]:
        def ready_pods():
            pods = self.pods(component)
            return pods if len(pods) == count and all(map(is_ready, pods)) else None

        return self._cluster.wait(ready_pods, f"{count} ready {component} pods")

    def wait_for_rollout(self, name: str = RELEASE) -> None:
        def is_done():
            path = f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets/{name}"
            daemon_set = self._cluster.api.request("GET", path)
            status = daemon_set["status"]
            return status.get("observedGeneration") == daemon_set["metadata"]["generation"] and (
                status["desiredNumberScheduled"]
                == status.get("updatedNumberScheduled")
                == status.get("numberAvailable")
            )

        self._cluster.wait(is_done, f"the rollout of {name}")

    def hand_over(self, nodes: list[str], to: str) -> None:
        """Gives the nodes to the "canary" or the "agent", and does not wait."""
        change = {"metadata": {"labels": {CANARY_LABEL: "true" if to == "canary" else None}}}
        for node in nodes:
            self._cluster.api.request("PATCH", f"/api/v1/nodes/{node}", change)
