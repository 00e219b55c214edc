"""Platforms other than Polyaxon, from the real agent to `runprobe report`.

The cgroups are real and named as Slurm and a kubelet name them; neither is running. The truth is
the number of programs that a test starts.
"""

import shutil
import uuid
from subprocess import PIPE

import pytest

from support import cgroups
from support.agent import Agent, report, stored_spans
from support.fake_apiserver import FakeApiServer
from support.node import NODE_NAME, Node, Pod
from support.platform_pods import CASES, pod_of
from support.waiting import wait_for

pytestmark = pytest.mark.host_only
SCOPE = "system.slice/slurmstepd.scope"
CPU_METRIC = "runprobe_cpu_time_seconds_total"


def run_step(job, step, programs):
    task = job.child(f"step_{step}/user/task_0")
    for _ in range(programs):
        task.run("true")


def end_job(agent, job, starts):
    """Removes the job's cgroup, and waits until the store has its end and all that it started."""

    def ended():
        spans = [span["attributes"] for span in stored_spans(agent.store)]
        counted = sum(span["runprobe.process.starts"] for span in spans)
        return counted >= starts and spans[-1].get("runprobe.pod.end_reason") == "Ended"

    job.remove()
    wait_for(ended, "the job's last window")


def test_a_slurm_job_on_two_nodes_is_one_run(tmp_path):
    both = tmp_path / "both"
    both.mkdir()
    for number, host in enumerate(("n1", "n2"), 1):
        (tmp_path / host).mkdir()
        flags = ("--node-name", host, "--cluster-name", "hpc")
        with cgroups.subtree() as root, Agent(tmp_path / host, root.path, *flags) as agent:
            root.child(f"{SCOPE}/system").run("true")
            job = root.child(f"{SCOPE}/job_4242")
            run_step(job, "batch", 1)
            run_step(job, 0, number)
            end_job(agent, job, 1 + number)
            assert agent.metric(CPU_METRIC, runprobe_workload_class="training") > 0
        for file in agent.store.glob("*.jsonl"):
            with file.open() as part, (both / file.name).open("a") as whole:
                shutil.copyfileobj(part, whole)

    found = report("4242", both)
    assert (found["run"]["id"], found["run"]["platform"]) == ("slurm-hpc-4242", "slurm")
    replicas = {
        r["name"]: (r["totals"]["process"]["starts"], r["ended"]) for r in found["replicas"]
    }
    assert replicas == {"n1": (2, True), "n2": (3, True)}
    assert {row["name"] for row in found["containers"]} == {"step_batch", "step_0"}


def test_a_slurm_job_outlives_an_agent_and_its_own_cgroup(tmp_path):
    with cgroups.subtree() as root:
        job = root.child(f"{SCOPE}/sEKNKTV3WPV500")
        with Agent(tmp_path, root.path):
            run_step(job, 0, 1)
        with Agent(tmp_path, root.path) as agent:
            run_step(job, 0, 2)
            assert agent.metric(CPU_METRIC, runprobe_workload_class="training") > 0
            end_job(agent, job, 3)
            run_step(job, 1, 4)
            end_job(agent, job, 7)
    (replica,) = report("sEKNKTV3WPV500", agent.store)["replicas"]
    assert (replica["totals"]["process"]["starts"], replica["ended"]) == (7, True)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    directory = tmp_path_factory.mktemp("platforms")
    config = directory / "config.yaml"
    config.write_text("namespaces: [ml]\nlabels: {node_pool: rack}\nplatforms: {slurm: false}\n")
    with cgroups.subtree() as root, FakeApiServer() as api:
        api.node_labels = {"rack": "r7", "nvidia.com/gpu.product": "NVIDIA-H100"}
        flags = ("--kubeconfig", api.kubeconfig, "--node-name", NODE_NAME, "--config", config)
        with Agent(directory, root.path, *flags) as agent:
            api.wait_for("watch")
            yield Node(root, api, agent)


def pytorch_master(node, namespace):
    manifest, uid = pod_of(CASES["kubeflow"][0], NODE_NAME, namespace), uuid.uuid4()
    manifest["metadata"]["ownerReferences"][0]["uid"] = str(uid)
    node.api.put(manifest)
    return Pod(node, manifest, uid.hex)


def test_two_pytorch_jobs_of_one_name_are_two_runs(node):
    for programs in (1, 2):
        pod = pytorch_master(node, "ml")
        for _ in range(programs):
            pod.main.run("true")
        found = pod.finish()
        assert found["totals"]["process"]["starts"] == programs
        assert [(r["role"], r["index"]) for r in found["replicas"]] == [("master", 0)]
        assert report("bert", node.agent.store)["run"]["id"] == pod.run_id
    assert (found["run"]["platform"], found["run"]["name"]) == ("kubeflow", "bert")


def test_spans_and_metrics_name_the_pool_and_the_accelerator(node):
    pod = node.pod(namespace="ml")
    pod.main.run("true")
    pod.finish()
    facts = {"runprobe.node.pool": "r7", "runprobe.node.accelerator": "NVIDIA-H100"}
    assert facts.items() <= pod.spans()[-1]["resource"].items()
    (info,) = [labels for name, labels, _ in node.agent.samples() if name == "target_info"]
    assert {key.replace(".", "_"): value for key, value in facts.items()}.items() <= info.items()


def test_what_is_left_out_counts_in_metrics_and_gets_no_spans(node):
    before = {span["traceId"] for span in stored_spans(node.agent.store)}
    outside, inside = pytorch_master(node, "web"), node.pod(namespace="ml")
    outside.main.run("true")
    run_step(node.root.child(f"{SCOPE}/job_1"), 0, 1)
    with inside.main.spawn("cat", stdin=PIPE):
        wait_for(lambda: len(inside.spans()) >= 5, "their last windows to be due")
    inside.finish()
    assert outside.metric(CPU_METRIC, runprobe_workload_class="training") > 0
    assert node.agent.metric(CPU_METRIC, runprobe_workload_class="system") > 0
    assert {span["traceId"] for span in stored_spans(node.agent.store)} == before | {inside.run_id}
