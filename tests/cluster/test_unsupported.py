"""Nodes where no probe attaches. Here that is because a policy has taken the capabilities away.

That leaves the release with no working agent, so this file sorts last.
"""

import json

import pytest

from cluster.cluster import NODES
from cluster.release import is_ready, url_of
from e2e.helm import RELEASE
from e2e.server import HttpError, fetch
from support.agent import LABEL, SAMPLE

AGENT_NODE, CANARY_NODE = NODES
CAPABILITIES = "/spec/template/spec/containers/0/securityContext/capabilities/add"


@pytest.fixture(scope="module", autouse=True)
def without_capabilities(cluster, release):
    release.upgrade(scrape={"enabled": True})
    patch = json.dumps([{"op": "remove", "path": CAPABILITIES}])
    for name in (RELEASE, f"{RELEASE}-canary"):
        cluster.admin.kubectl("patch", "daemonset", name, "--type=json", "--patch", patch)
    release.hand_over([AGENT_NODE], to="agent")
    release.hand_over([CANARY_NODE], to="canary")


def is_patched(pod):
    return "add" not in pod["spec"]["containers"][0]["securityContext"]["capabilities"]


def test_the_rollout_ends_and_the_agent_says_why(cluster, release):
    release.wait_for_rollout()
    (agent,) = release.wait_for_pods("agent", 1)
    assert is_patched(agent)
    with pytest.raises(HttpError, match="503"):
        fetch(url_of(agent, "/readyz"))
    samples = SAMPLE.findall(fetch(url_of(agent, "/metrics")).decode())
    signals = [s for s in samples if s[0] == "runprobe_agent_signal_up"]
    assert signals
    for _, labels, value in signals:
        assert float(value) == 0
        assert "BPF" in dict(LABEL.findall(labels))["runprobe_reason"]
    assert agent["status"]["containerStatuses"][0]["restartCount"] == 0


def test_a_canary_there_is_not_ready(cluster, release):
    def refused():
        path = f"/api/v1/nodes/{CANARY_NODE}/proxy/metrics/probes"
        samples = SAMPLE.findall(cluster.admin.kubectl("get", "--raw", path).stdout)
        probes = (dict(LABEL.findall(labels)) for _, labels, _ in samples)
        failed = {
            probe["pod_uid"]
            for probe in probes
            if (probe.get("probe_type"), probe.get("result")) == ("Readiness", "failed")
        }
        canaries = filter(is_patched, release.pods("canary"))
        return [pod for pod in canaries if pod["metadata"]["uid"] in failed]

    (canary,) = cluster.wait(refused, "the kubelet to find the canary not ready")
    assert not is_ready(canary)
