"""A training job in a Polyaxon pod, through the agent and a Collector, to Jaeger and Prometheus.

Everything is the real program, except the kubelet: the test makes each pod's cgroups and status.
"""

import contextlib
import uuid
from dataclasses import dataclass

import pytest

from demo.testbed import SERVER_NAME, run_testbed
from e2e.apiserver import ApiServer, run_apiserver
from e2e.backends import Jaeger, Prometheus, attributes, run_collector, run_jaeger, run_prometheus
from e2e.polyaxon_pods import polyaxon_pod
from support import cgroups
from support.agent import Agent, report, stored_spans
from support.certs import make_certs
from support.node import NODE_NAME, Node, Pod
from support.waiting import wait_for

STEPS = 40
PATIENCE_S = 180
# A healthy disk, resolver and CPU are too quick for the default thresholds.
SETTINGS = {f"RUNPROBE_EVENTS_SLOW_{signal}": "1us" for signal in ("DNS", "BLOCK", "OFFCPU")}
SETTINGS["OTEL_METRIC_EXPORT_INTERVAL"] = 1000


@dataclass(frozen=True)
class Cluster:
    node: Node
    jaeger: Jaeger
    prometheus: Prometheus

    @contextlib.contextmanager
    def pod(self, run_id, kind="job", **options):
        """A running pod, which succeeds at the end of the block."""
        api: ApiServer = self.node.api
        manifest = api.start_pod(api.create_pod(polyaxon_pod(run_id, kind, **options), NODE_NAME))
        pod = Pod(self.node, manifest, run_id)
        yield pod
        pod.cgroup.kill_all()
        api.finish_pod(manifest)

    def whole_trace(self, *pods):
        """Jaeger's spans of these pods' run, once it has as many as the store."""

        def has_ended(pod):
            facts = (span["attributes"] for span in pod.spans())
            return any(f["runprobe.span.last"] and "runprobe.pod.end_reason" in f for f in facts)

        def all_spans():
            spans = self.jaeger.spans(pods[0].run_id)
            return len(spans) == sum(len(pod.spans()) for pod in pods) and spans

        wait_for(lambda: all(map(has_ended, pods)), "the last windows", PATIENCE_S)
        return wait_for(all_spans, "Jaeger to have every span", PATIENCE_S)

    def total(self, selector):
        return sum(value for _, value in self.prometheus.query(selector))


def export_settings(protocol, collector, certs):
    settings = {"PROTOCOL": protocol}
    settings["ENDPOINT"] = (
        collector.grpc_endpoint if protocol == "grpc" else collector.http_endpoint
    )
    if certs:
        settings |= {"CERTIFICATE": certs.ca, "COMPRESSION": "gzip"}
        settings |= {"CLIENT_CERTIFICATE": certs.client_cert, "CLIENT_KEY": certs.client_key}
    return {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in settings.items()}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with run_apiserver(tmp_path_factory.mktemp("apiserver")) as server:
        server.create_node(NODE_NAME)
        yield server


@pytest.fixture(
    scope="module",
    params=[("grpc", True), ("http/protobuf", False)],
    ids=["grpc-mutual-tls-gzip", "http"],
)
def cluster(request, api, tmp_path_factory):
    protocol, mutual_tls = request.param
    folder = tmp_path_factory.mktemp("cluster")
    certs = make_certs(folder / "certs") if mutual_tls else None
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        jaeger = enter(run_jaeger(folder))
        collector = enter(run_collector(folder, jaeger, certs, require_client=mutual_tls))
        prometheus = enter(run_prometheus(folder, collector.metrics_address))
        root = enter(cgroups.subtree())
        flags = ("--kubeconfig", api.kubeconfig, "--node-name", NODE_NAME)
        settings = SETTINGS | export_settings(protocol, collector, certs)
        agent = enter(Agent(folder, root.path, *flags, env=settings))
        yield Cluster(Node(root, api, agent), jaeger, prometheus)


@dataclass(frozen=True)
class Job:
    pod: Pod
    spans: list[dict]
    dns_queries: int


@pytest.fixture(scope="module")
def job(cluster):
    with run_testbed() as testbed, cluster.pod(uuid.uuid4().hex, namespace="training") as pod:
        testbed.far.set_rules("input", "tcp flags & syn == 0 numgen inc mod 13 == 0 drop")
        testbed.train(pod.containers["polyaxon-main"], STEPS)
    return Job(pod, cluster.whole_trace(pod), len(testbed.dns.log))


def test_jaeger_has_all_four_signals_under_the_run_id(job):
    events = [event for span in job.spans for event in span.get("events", [])]
    assert {event["name"].split(".")[1] for event in events} >= {"dns", "tcp", "offcpu", "block"}
    assert {attributes(each)["ml.run.id"] for each in job.spans + events} == {job.pod.run_id}
    assert any(SERVER_NAME in attributes(event).values() for event in events)
    run = {"platform": "polyaxon", "owner": "acme", "project": "vision", "name": "train"}
    assert {key: attributes(job.spans[0])[f"ml.run.{key}"] for key in run} == run


def content(span, attributes_of):
    """Jaeger does not keep the order of events."""
    events = [
        (event["timeUnixNano"], event["name"], sorted(attributes_of(event).items()))
        for event in span.get("events", [])
    ]
    times = span["startTimeUnixNano"], span["endTimeUnixNano"]
    return span["name"], times, attributes_of(span), sorted(events, key=repr)


def test_jaeger_has_the_same_spans_as_the_store(cluster, job):
    stored = job.pod.spans()
    assert {span["spanId"]: content(span, attributes) for span in job.spans} == {
        span["spanId"]: content(span, lambda holder: holder["attributes"]) for span in stored
    }
    for batch in cluster.jaeger.trace(job.pod.run_id):
        assert attributes(batch["resource"]) == stored[0]["resource"]


def test_prometheus_has_the_histograms(cluster, job):
    totals = report(job.pod.run_id, cluster.node.agent.store)["totals"]
    labels = 'k8s_namespace_name="training",runprobe_workload_class="training"'
    assert totals["dns"]["queries"] == job.dns_queries
    assert totals["block"]["reads"] >= STEPS
    expected = {
        f'runprobe_dns_duration_seconds_bucket{{le="+Inf",{labels}}}': job.dns_queries,
        f'runprobe_block_duration_seconds_bucket{{le="+Inf",disk_io_direction="read",{labels}}}': (
            totals["block"]["reads"]
        ),
        f"runprobe_tcp_retransmits_total{{{labels}}}": totals["tcp"]["retransmitted_segments"],
    }
    for selector, value in expected.items():
        wait_for(
            lambda selector=selector, value=value: cluster.total(selector) == value,
            f"{selector} to be {value}",
            PATIENCE_S,
        )
    assert cluster.total(f'runprobe_offcpu_duration_seconds_bucket{{le="+Inf",{labels}}}') > STEPS


def test_no_label_holds_a_run_id_a_pod_name_or_a_dns_name(cluster, job):
    wait_for(lambda: cluster.total("runprobe_dns_duration_seconds_count"), "metrics", PATIENCE_S)
    values = " ".join(
        {value for series in cluster.prometheus.series() for value in series.values()}
    )
    metadata, run_id = job.pod.manifest["metadata"], job.pod.run_id
    for unbounded in (run_id, str(uuid.UUID(run_id)), metadata["name"], metadata["uid"]):
        assert unbounded not in values
    assert SERVER_NAME not in values


@pytest.mark.parametrize("kind", ["notifier", "cleaner"])
def test_polyaxons_own_pods_count_in_metrics_and_get_no_spans(cluster, kind):
    run_id = uuid.UUID(int=1).hex
    with cluster.pod(run_id, kind, namespace=kind) as own:
        own.main.run("true")
    selector = f'runprobe_cpu_time_seconds_total{{k8s_namespace_name="{kind}"}}'
    samples = wait_for(lambda: cluster.prometheus.query(selector), selector, PATIENCE_S)
    assert [labels["runprobe_workload_class"] for labels, _ in samples] == ["other"]
    # A run that ends later has its spans, so any of this pod's would be there by now.
    with cluster.pod(uuid.UUID(int=2).hex) as later:
        later.main.run("true")
    wait_for(later.spans, "the later pod's spans", PATIENCE_S)
    pods = {span["resource"]["k8s.pod.uid"] for span in stored_spans(cluster.node.agent.store)}
    assert own.manifest["metadata"]["uid"] not in pods
    assert cluster.jaeger.spans(run_id) == []


def test_an_unnamed_pytorchjobs_replicas(cluster):
    run_id, replicas, pods = uuid.uuid4().hex, {("master", 0), ("worker", 1)}, []
    for role, index in replicas:
        with cluster.pod(run_id, "pytorchjob", name=None, role=role, index=index) as pod:
            pod.main.run("true")
        pods.append(pod)
    spans = [attributes(span) for span in cluster.whole_trace(*pods)]
    assert {(span["ml.replica.role"], span["ml.replica.index"]) for span in spans} == replicas
    assert {(span["ml.run.kind"], span.get("ml.run.name")) for span in spans} == {
        ("pytorchjob", None)
    }
