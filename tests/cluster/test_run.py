"""A faulty job on each node outlives a rolling restart, and a handover to the canary."""

import base64
import itertools
import json
import urllib.request

import pytest

from cluster.cluster import JAEGER, NODES
from cluster.faulty_run import CPU_LIMIT, FaultyRun
from cluster.release import url_of
from e2e.helm import NAMESPACE, RELEASE
from e2e.server import HttpError, fetch

CAP_NET_ADMIN, CAP_PERFMON, CAP_BPF = 12, 38, 39
SECCOMP_FILTER = "2"
AGENTS_IN_TURN = 3
# A slow agent can read its probes this much later than its clock.
STEPS_PER_SECOND = 5


@pytest.fixture(scope="module")
def runs(cluster, release):
    runs = {node: FaultyRun(cluster, node) for node in NODES}

    def wait_for_agent(number):
        for run in runs.values():
            run.wait_to_be_recorded(number)

    wait_for_agent(1)
    cluster.admin.kubectl("rollout", "restart", f"daemonset/{RELEASE}")
    release.wait_for_rollout()
    wait_for_agent(2)
    release.hand_over(NODES, to="canary")
    wait_for_agent(AGENTS_IN_TURN)
    for run in runs.values():
        run.stop()
    for run in runs.values():
        run.delete()
    return runs


@pytest.fixture(params=NODES)
def node(request, cluster):
    return cluster.nodes[request.param]


@pytest.fixture
def run(runs, node):
    return runs[node.name]


def test_the_agent_is_confined(release, node):
    agent = release.agent(node.name)
    assert agent["spec"]["containers"][0]["image"].endswith(f"@{release.digest}")
    assert fetch(url_of(agent, "/readyz")) == b"ok\n"
    with pytest.raises(HttpError, match="403"):
        fetch(url_of(agent, "/metrics"))
    assert node.shell("busybox stat -c %a /var/lib/runprobe").strip() == "700"

    process = f"/proc/{int(node.shell('busybox pidof runprobe'))}"
    status = dict(line.split(":\t", 1) for line in node.shell(f"cat {process}/status").splitlines())
    granted = 1 << CAP_NET_ADMIN | 1 << CAP_PERFMON | 1 << CAP_BPF
    assert int(status["CapBnd"], 16) & ~granted == 0
    assert int(status["CapPrm"], 16) == 0, "it keeps none once it is attached"
    assert (status["Seccomp"], status["NoNewPrivs"]) == (SECCOMP_FILTER, "1")
    for kind in ("pid", "net", "ipc", "mnt"):
        ours, hosts = node.shell(f"readlink {process}/ns/{kind} /proc/1/ns/{kind}").split()
        assert ours != hosts
    mounts = [line.split() for line in node.shell(f"cat {process}/mounts").splitlines()]
    access = {mount[1]: mount[3][:2] for mount in mounts}
    assert (access["/"], access["/host/sys/fs/cgroup"]) == ("ro", "ro")
    driver_is_systemd = ".slice/" in node.shell(f"cat {process}/cgroup")
    assert driver_is_systemd == (node.name == "systemd")


def test_the_trace_is_in_jaeger_under_the_runs_id(run, node):
    for window in run.windows():
        assert window.attributes["ml.run.id"] == run.id
        assert window.attributes["ml.run.platform"] == "polyaxon"
        assert window.resource["k8s.pod.uid"] == run.pod["metadata"]["uid"]
        assert window.resource["k8s.node.name"] == node.name
    assert len(run.recordings()) == AGENTS_IN_TURN


def test_the_report_names_the_fault_of_a_deleted_pod(run):
    report = run.report()
    assert report["findings"][0]["kind"] == "cpu_throttled", report["findings"]
    (replica,) = report["replicas"]
    assert replica["limits"]["cpu_cores"] == pytest.approx(CPU_LIMIT)
    assert report["run"]["ended"]
    assert report["activity"]["programs"]
    assert report["activity"]["notable"] == [], "what runc does is not the run's"


def test_no_moment_is_in_two_spans(run):
    for earlier, later in itertools.pairwise(run.windows()):
        assert earlier.end <= later.start


def total(windows, key):
    return sum(window.attributes[f"runprobe.{key}"] for window in windows)


def handovers(run):
    """When an agent's last span ended, and the next agent's windows.

    An agent's first window also holds what its first probes saw while the others were loading.
    """
    return [(old[-1].end, new) for old, new in itertools.pairwise(run.recordings())]


def test_no_query_counts_twice(cluster, run):
    def asked(start, end):
        return sum(start <= step.answered < end for step in run.steps)

    assert len(run.steps) == sum(query.name == run.dns_name for query in cluster.dns.log)
    for since, windows in [(0, run.recordings()[0]), *handovers(run)]:
        counted, end = total(windows, "dns.queries"), windows[-1].end
        least, most = asked(windows[0].start, end), asked(since, end)
        print(f"{counted} queries counted, of {least} to {most}")
        assert least - STEPS_PER_SECOND <= counted <= most + STEPS_PER_SECOND
        exact = pytest.approx(asked(windows[1].start, end), abs=STEPS_PER_SECOND)
        assert total(windows[1:], "dns.queries") == exact
    reported = run.report()["totals"]["dns"]["queries"]
    assert reported == total(run.windows(), "dns.queries") < len(run.steps)


def test_no_cpu_time_counts_twice(run):
    def used(start, end):
        steps = itertools.pairwise(run.steps)
        return sum(b.cpu - a.cpu for a, b in steps if start <= b.answered < end) / 1e9

    for since, windows in handovers(run):
        counted, end = total(windows, "cpu.time_s"), windows[-1].end
        least, most = used(windows[0].start, end), used(since, end)
        print(f"{counted:.2f} s of CPU counted, of {least:.2f} to {most:.2f}")
        assert 0.8 * least - CPU_LIMIT <= counted <= 1.2 * most + CPU_LIMIT


def test_serve_shows_the_run_to_those_with_the_token(cluster, release, runs):
    secret = {
        "metadata": {"name": "serve"},
        "data": {"token": base64.b64encode(b"sesame").decode()},
    }
    cluster.api.request("POST", f"/api/v1/namespaces/{NAMESPACE}/secrets", secret)
    config = {"jaeger_url": f"http://{JAEGER}"}
    release.upgrade(serve={"enabled": True, "config": config, "tokenSecret": {"name": "serve"}})
    (pod,) = release.wait_for_pods("serve", 1)
    run = runs[NODES[0]]
    url = url_of(pod, f"/api/runs/{run.id}", port=9465)
    with pytest.raises(HttpError, match=": 401 "):
        fetch(url)
    served = fetch(urllib.request.Request(url, headers={"Authorization": "Bearer sesame"}))
    assert json.loads(served)["findings"] == run.report()["findings"]
