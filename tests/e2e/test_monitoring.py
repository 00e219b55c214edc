"""The shipped Collector configuration, dashboard and alert queries, fed by real agents.

One Prometheus scrapes the Collector, and another scrapes the same agents directly.
"""

import contextlib
import json
import math
import re
import signal
import subprocess
from dataclasses import dataclass
from unittest import mock

import pytest
import yaml

from e2e.backends import Prometheus, run_jaeger, run_prometheus, run_shipped_collector
from e2e.server import free_addresses, program
from support.block_io import disk_io
from support.disks import loop_disk
from support.dns_client import dns_network
from support.gpus import TOO_HOT, Gpu, Gpus
from support.node import NODE_NAME, Node, run_node
from support.paths import CHECKOUT
from support.scripted_server import Reply, ScriptedServer
from support.waiting import wait_for

DEPLOY = CHECKOUT / "deploy"
PATIENCE_S = 180
QUICKLY = {"OTEL_METRIC_EXPORT_INTERVAL": 500, "OTEL_BSP_SCHEDULE_DELAY": 100}
DASHBOARD = json.loads((DEPLOY / "grafana/runprobe.json").read_text())
SELECTOR = re.compile(r"\brunprobe_(?:activity_notable|agent|block|gpu)_\w+(?:\{[^}]*\})?")


def shipped(path):
    return yaml.safe_load((DEPLOY / path).read_text())


ALERTS = {r["alert"]: r["expr"] for r in shipped("prometheus/alerts.yaml")["groups"][0]["rules"]}


class Backend(ScriptedServer):
    status = 400

    def answer(self, request):
        return Reply(self.status)


@dataclass(frozen=True)
class Route:
    """A Prometheus, and the `instance` that each agent has in it."""

    prometheus: Prometheus
    healthy: str
    faulty: str

    def instances(self, query):
        return {labels.get("instance") for labels, _ in self.prometheus.query(query)}

    def wait_for_faulty(self, query):
        wait_for(lambda: self.faulty in self.instances(query), query, PATIENCE_S)


@dataclass(frozen=True)
class Fleet:
    healthy: Node
    faulty: Node
    faulty_backend: Backend
    collected: Route
    scraped: Route
    gpus: Gpus  # the healthy node's

    @property
    def routes(self):
        return self.collected, self.scraped

    def expect(self, query):
        for route in self.routes:
            route.wait_for_faulty(query)


def start_node(stack, folder, name, *flags, env):
    (folder / name).mkdir()
    node = run_node(folder / name, "--cluster-name", name, *flags, env=QUICKLY | env)
    return stack.enter_context(node)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """The faulty agent lacks NET_ADMIN, has little room, and sends spans to a failing backend."""
    folder = tmp_path_factory.mktemp("fleet")
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        collector = enter(
            run_shipped_collector(folder, enter(run_jaeger(folder)).otlp_grpc_address)
        )
        backend = enter(Backend())
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.http_endpoint}
        slow = {"RUNPROBE_EVENTS_SLOW_BLOCK": "1us"}
        gpus = Gpus(folder, Gpu("GPU-a", busy=70, reasons=TOO_HOT))
        own = slow | gpus.env
        healthy = start_node(stack, folder, "healthy", "--disable", "process", env=env | own)
        env |= {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": backend.url, "RUNPROBE_LIMITS_CGROUPS": 64}
        with mock.patch("support.agent.POD_CAPABILITIES", "-all,+bpf,+perfmon"):
            flags = ("--store-max-size", "1MiB", "--window", "100ms")
            faulty = start_node(stack, folder, "faulty", *flags, env=env)
        addresses = [node.agent.url.removeprefix("http://") for node in (healthy, faulty)]
        collected = enter(run_prometheus(folder / "collected", collector.metrics_address))
        scraped = enter(run_prometheus(folder / "scraped", *addresses))
        made = Fleet(
            healthy,
            faulty,
            backend,
            Route(collected, f"healthy/{NODE_NAME}", f"faulty/{NODE_NAME}"),
            Route(scraped, *addresses),
            gpus,
        )
        # An increase shows only against a sample from before the fault.
        made.expect("runprobe_agent_lost_total")
        yield made


@pytest.fixture(scope="module")
def work(fleet):
    """A function that makes a pod on the healthy node do a little of all that is measured."""
    with dns_network(fleet.healthy) as network, loop_disk() as disk:
        client = network.client()
        client.pod.main.set_cpu_quota(0.1, period_us=10_000)
        network.far.set_rules("input", "tcp flags syn numgen inc mod 2 == 0 drop")

        gpu_job = fleet.healthy.pod().main.spawn("sleep", "600")
        fleet.gpus.set(0, pid=gpu_job.pid)

        def once():
            fleet.gpus.set(0, ecc_errors=fleet.gpus.all[0].ecc_errors + 1)
            client.resolve("data.example.test")
            client.tcp().close()
            client.pod.main.run("unshare", "--uts", "true")
            disk_io(client.pod.main, disk.path, "read", 20)

        once()
        yield once
        gpu_job.kill()
        gpu_job.wait()
        network.end_test()


def dashboard_queries(**variables):
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            yield re.sub(r"\$(\w+)", lambda name: variables[name[1]], target["expr"])


def wait_for_data(route, queries, work):
    waiting = set(queries)

    def has_data(query):
        return any(math.isfinite(value) for _, value in route.prometheus.query(query))

    def all_have_data():
        waiting.difference_update([query for query in waiting if has_data(query)])
        return not waiting or work()

    with contextlib.suppress(TimeoutError):
        wait_for(all_have_data, "data", PATIENCE_S)
    assert not waiting


@pytest.fixture(params=["collected", "scraped"])
def route(request, fleet):
    return getattr(fleet, request.param)


def test_every_dashboard_query_returns_data(route, work):
    variables = [each for each in DASHBOARD["templating"]["list"] if each["type"] == "query"]
    everything = {each["name"]: each["allValue"] for each in variables}
    queries = list(dashboard_queries(**everything, __rate_interval="5m"))
    assert len(queries) > 20
    wait_for_data(route, queries, work)

    for variable in variables:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert any(label in labels for labels in route.prometheus.series(metric)), variable
    nowhere = everything | {"instance": "no-such-node"}
    for query in dashboard_queries(**nowhere, __rate_interval="5m"):
        assert not route.prometheus.query(query), query


def test_every_series_that_an_alert_reads_exists(route, work):
    selectors = {found for query in ALERTS.values() for found in SELECTOR.findall(query)}
    assert len(selectors) >= len(ALERTS)
    wait_for_data(route, selectors, work)


def test_a_healthy_agent_with_a_signal_switched_off_raises_nothing(route, work):
    def is_quiet():
        on_agents = [query for name, query in ALERTS.items() if not re.search("Gpu|Act", name)]
        raised = set().union(*map(route.instances, on_agents))
        return raised <= {route.faulty} and route.healthy in route.instances(switched_off)

    switched_off = 'runprobe_agent_signal_up{runprobe_signal="process"} == 0'
    wait_for(is_quiet, "no alert on the healthy agent", PATIENCE_S)


def test_both_routes_give_the_same_names_and_labels(fleet, work):
    def shapes(route):
        found = route.prometheus.series(f'{{__name__=~"runprobe_.+",instance="{route.healthy}"}}')
        return {(labels["__name__"], *sorted(labels)) for labels in found}

    with contextlib.suppress(TimeoutError):
        wait_for(lambda: shapes(fleet.collected) == shapes(fleet.scraped), "the same series")
    assert shapes(fleet.collected) == shapes(fleet.scraped) != set()


def test_exemplars_pass_the_collector(fleet, work):
    def exemplars():
        work()
        return fleet.collected.prometheus.exemplars("runprobe_block_duration_seconds_bucket")

    assert "trace_id" in wait_for(exemplars, "exemplars", PATIENCE_S)[0]["exemplars"][0]["labels"]


def test_a_missing_capability_raises_signal_off(fleet):
    fleet.expect(ALERTS["RunprobeSignalOff"])


@contextlib.contextmanager
def running_pods(node, count):
    pods = [node.pod() for _ in range(count)]
    sleepers = [pod.main.spawn("sh", "-c", "while sleep 0.05; do :; done") for pod in pods]
    try:
        yield pods
    finally:
        node.clear()
        for sleeper in sleepers:
            sleeper.wait()


def test_a_failing_backend_raises_the_export_alerts(fleet):
    with running_pods(fleet.faulty, 8):
        fleet.expect(ALERTS["RunprobeExportLoss"])
        fleet.faulty_backend.status = 503
        fleet.expect(ALERTS["RunprobeExportFailing"])
        fleet.expect(ALERTS["RunprobeExportBacklog"])


def test_an_unwritable_trace_raises_store_failing(fleet):
    pod = fleet.faulty.pod()
    (fleet.faulty.agent.store / f"run-{pod.run_id}.jsonl").mkdir()
    pod.main.run("true")
    fleet.expect(ALERTS["RunprobeStoreFailing"])


def test_too_many_cgroups_raise_table_full(fleet):
    for number in range(200):
        fleet.faulty.root.child(f"many/{number}").run("true")
    fleet.expect(ALERTS["RunprobeTableFull"])


def test_a_refusing_api_server_raises_pod_watch_down(fleet):
    fleet.faulty.api.fail("watch", 403, times=1000)
    fleet.faulty.api.end_watches()
    fleet.expect(ALERTS["RunprobePodWatchDown"])


def test_probe_misses_would_be_raised_at_a_threshold_of_zero(fleet):
    """The kernel cannot be made to skip a probe."""
    fleet.expect(ALERTS["RunprobeProbeMisses"].replace(") > 1\n", ") >= 0\n"))


def test_a_collector_that_hears_from_nobody_raises_no_agents(tmp_path):
    with (
        run_shipped_collector(tmp_path, *free_addresses(1)) as collector,
        run_prometheus(tmp_path, collector.metrics_address) as prometheus,
    ):
        assert prometheus.query(ALERTS["RunprobeNoAgents"])


def test_a_frozen_agent_is_absent_when_scraped_and_unread_in_the_collector(fleet):
    fleet.faulty.agent.send(signal.SIGSTOP)
    try:
        fleet.scraped.wait_for_faulty(ALERTS["RunprobeAgentAbsent"])
        fleet.collected.wait_for_faulty(ALERTS["RunprobeSignalNotRead"].replace("[5m]", "[3s]"))
    finally:
        fleet.faulty.agent.send(signal.SIGCONT)
    # Lets the agent empty its queue and stop at once.
    fleet.faulty_backend.status = 400


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_every_span_reaches_a_trace_backend_that_was_down(tmp_path, protocol):
    (address,) = free_addresses(1)
    with contextlib.ExitStack() as stack:
        collector = stack.enter_context(run_shipped_collector(tmp_path, address))
        endpoint = collector.grpc_endpoint if protocol == "grpc" else collector.http_endpoint
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
        env |= {"OTEL_BSP_MAX_QUEUE_SIZE": 4, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": 4}
        node = start_node(stack, tmp_path, "lab", env=env)
        with running_pods(node, 8) as pods:
            wait_for(lambda: all(pod.spans() for pod in pods), "spans")
        for pod in pods:
            pod.finish()

        def exports(result):
            name = f"runprobe_agent_export_{result}_total"
            return node.agent.metric(name, runprobe_export_signal="traces")

        def has_all(pod):
            arrived = {span["spanId"] for span in jaeger.spans(pod.run_id)}
            return arrived == {span["spanId"] for span in pod.spans()}

        wait_for(lambda: exports("retries"), "the outage to reach the agent")
        assert exports("exported") == 0
        with run_jaeger(tmp_path, address) as jaeger:
            wait_for(lambda: all(map(has_all, pods)), "every span", PATIENCE_S)
        # The queue was too short for them, and RunprobeExportLoss must not take that for a loss.
        assert exports("dropped") == 0


def test_the_compose_file_joins_the_shipped_files():
    services = shipped("compose/compose.yaml")["services"]
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        for volume in service.get("volumes", []):
            assert (DEPLOY / "compose" / volume.split(":")[0]).exists()
    exporters = shipped("collector/collector.yaml")["exporters"]
    assert exporters["otlp_grpc/traces"]["endpoint"].split(":")[0] in services
    (job,) = shipped("prometheus/prometheus.yaml")["scrape_configs"]
    port = exporters["prometheus"]["endpoint"].split(":")[1]
    assert (job["static_configs"], job["honor_labels"]) == (
        [{"targets": [f"collector:{port}"]}],
        True,
    )
    check = [program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yaml"]
    assert f"{len(ALERTS)} rules found" in subprocess.check_output(check, text=True)
