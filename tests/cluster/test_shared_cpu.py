"""The chart's `balance` restrains a batch pod for a server's sake, and puts its values back."""

from cluster.cluster import NODES
from cluster.release import is_ready, job_container

NAMESPACE = "serving"
POLICY = {
    "protected_namespaces": [NAMESPACE],
    "protect": [{"name": "inference", "labels": {"tier": "serving"}, "target": "1ms"}],
    "yield": [{"name": "batch", "labels": {"tier": "batch"}, "floor": "100m"}],
    # Nothing but the end of balance may let go.
    "hold": "1h",
}
CONTAINERS = {
    # A Guaranteed pod, so that it is in another branch of the tree than the others.
    "serving": job_container("serve", limits={"cpu": "400m", "memory": "32Mi"}),
    "batch": job_container("spin", "2", requests={"cpu": "200m"}),
    "bystander": job_container(requests={"cpu": "10m"}),
}


def start_pods(cluster, node):
    def start(tier, container):
        metadata = {"name": f"{tier}-{node}", "namespace": NAMESPACE, "labels": {"tier": tier}}
        manifest = {"metadata": metadata, "spec": {"containers": [container]}}
        return cluster.api.create_pod(manifest, node)

    return {tier: start(tier, container) for tier, container in CONTAINERS.items()}


def cpu_settings(node, pods):
    """{(tier, file): value} of the pods' cgroups and their containers', read by the node itself."""
    settings = {}
    for tier, pod in pods.items():
        pattern = f"*pod{pod['metadata']['uid'].replace('-', '?')}*"
        names = "-name cpu.max -o -name cpu.weight -o -name cpu.idle"
        found = f"busybox find /sys/fs/cgroup/kubepods* -path '{pattern}' '(' {names} ')'"
        for line in node.shell(f"busybox grep -H . $({found})").splitlines():
            file, value = line.rsplit(":", 1)
            settings[tier, file] = value
    assert {tier for tier, _ in settings} == pods.keys()
    return settings


def test_a_policy_is_applied_and_restored(cluster, release):
    pods = {node: start_pods(cluster, node) for node in NODES}
    cluster.wait(lambda: all(map(is_ready, cluster.pods("", NAMESPACE))), "the pods to run")
    original = {node: cpu_settings(cluster.nodes[node], pods[node]) for node in NODES}

    def changed_tiers(node):
        now = cpu_settings(cluster.nodes[node], pods[node])
        return {tier for (tier, _), _ in now.items() ^ original[node].items()}

    try:
        balance = {"enabled": True, "apply": True, "policy": POLICY}
        release.upgrade(balance=balance | {"resources": {"requests": {"cpu": "200m"}}})
        release.wait_for_pods("balance", len(NODES))
        for node in NODES:
            changed = cluster.wait(lambda node=node: changed_tiers(node), f"a restraint on {node}")
            assert changed == {"batch"}

        release.upgrade()
        cluster.wait(lambda: not release.pods("balance"), "balance to end")
        for node in NODES:
            assert not changed_tiers(node)
    finally:
        release.upgrade()
        cluster.api.request("DELETE", f"/api/v1/namespaces/{NAMESPACE}/pods")
