"""`runprobe balance` beside the agent, on pods that a stand-in API server announces."""

import hashlib
import json
import os
import uuid

import pytest

from support.agent import events_of, stored_spans
from support.balance import Balance, cpu_child, cpu_values, quota_cores
from support.fake_apiserver import polyaxon_pod
from support.node import NODE_NAME, Pod, run_node
from support.scripted_server import Reply, ScriptedServer
from support.waiting import wait_for
from support.waits import start_waiter

pytestmark = [pytest.mark.host_only, pytest.mark.alone]

CPU = min(os.sched_getaffinity(0))
POLICY = {
    "protected_namespaces": ["serving"],
    "protect": [{"name": "inference", "run_kinds": ["service"], "min_priority": 1000}],
    "yield": [{"name": "batch", "labels": {"tier": "batch"}, "floor": "100m"}],
}


class Receiver(ScriptedServer):
    def answer(self, request):
        return Reply(200)

    def received(self, signal):
        return b"".join(r.body for r in self.requests if r.path == f"/v1/{signal}")


def guaranteed_server(node, namespace):
    """Its cgroup is beside the Burstable slice, not in it."""
    run_id = uuid.uuid4().hex
    manifest = polyaxon_pod(run_id, NODE_NAME, namespace, kind="service")
    manifest["spec"]["priority"] = 1000
    pod = Pod(node, manifest, run_id)
    pod.cgroup.remove()
    uid = manifest["metadata"]["uid"].replace("-", "_")
    pod.cgroup = pod.main = cpu_child(node.root, f"kubepods.slice/kubepods-pod{uid}.slice")
    node.api.put(manifest)
    return pod


def balance_spans(node, pod):
    """They are in slice 0, and the reader of the store looks for run traces."""
    links = node.agent.store.parent
    (links / f"run-{pod.run_id}.jsonl").symlink_to(node.agent.store / f"slice-{pod.run_id}-0.jsonl")
    return stored_spans(links, pod.run_id)


def test_a_batch_run_yields_to_a_service_and_its_report_says_so(tmp_path):
    config = tmp_path / "policy.yaml"
    config.write_text(json.dumps({"balance": POLICY}))
    with run_node(tmp_path) as node, Receiver() as receiver:
        server, impostor = (guaranteed_server(node, name) for name in ("serving", "elsewhere"))
        job, bystander = node.pod(labels={"tier": "batch"}), node.pod()
        replica = node.pod(labels={"tier": "batch", "training.kubeflow.org/replica-type": "worker"})
        cpu_child(job.cgroup, ".")
        before = cpu_values(node.root)
        flags = ("--config", config, "--kubeconfig", node.api.kubeconfig, "--node-name", NODE_NAME)
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        }
        with Balance(
            tmp_path, node.root, *flags, "--apply", store=node.agent.store, env=env
        ) as balance:
            wait_for(lambda: balance.metric("runprobe_balance_workloads") == 2, "the two pods")
            waiters = [start_waiter(p.main, "spin", seconds=300, cpu=CPU) for p in (job, server)]
            wait_for(lambda: quota_cores(job.cgroup) < 0.5, "a quota on the batch pod")
            wait_for(
                lambda: (
                    job.metric(
                        "runprobe_offcpu_time_seconds_total", runprobe_offcpu_reason="throttled"
                    )
                    > 2
                ),
                "the agent to see the throttling",
            )
            for untouched in server, impostor, bystander, replica:
                assert cpu_values(untouched.cgroup).items() <= before.items()
            assert balance.metric("runprobe_balance_workloads") == 2
            wait_for((node.agent.store / f"slice-{job.run_id}-0.jsonl").exists, "its first span")
            report = job.finish()
            wait_for(lambda: balance.actions("release"), "the ended pod to be released")
        for waiter in waiters:
            waiter.kill()
            waiter.communicate()
        assert cpu_values(node.root) == before

        kinds = [finding["kind"] for finding in report["findings"]]
        assert kinds[0] == "yielded" and "cpu_throttled" not in kinds, report["findings"]
        assert "the class inference" in " ".join(report["findings"][0]["evidence"])
        (only_replica,) = report["replicas"]
        assert only_replica["limits"]["cpu_cores"] == 0
        throttled_s = sum(s["attributes"]["runprobe.offcpu.throttled_s"] for s in job.spans())
        assert report["totals"]["offcpu"]["throttled_s"] == pytest.approx(throttled_s)
        for pod, other_class in (job, "inference"), (server, "batch"):
            events = events_of(balance_spans(node, pod))
            assert events[0]["name"] == "runprobe.balance.restrain"
            assert events[-1]["name"] == "runprobe.balance.release"
            assert events[0]["runprobe.balance.step"] == "quota"
            assert events[0]["runprobe.balance.other_class"] == other_class
            assert {event["ml.run.id"] for event in events} == {pod.run_id}
            trace_id = hashlib.sha256(f"runprobe/{pod.run_id}/0".encode()).digest()[:16]
            assert trace_id in receiver.received("traces")
        assert b"runprobe.balance.actions" in receiver.received("metrics")
