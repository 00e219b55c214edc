"""A real Jaeger, OpenTelemetry Collector and Prometheus, on loopback.

Each context manager keeps its configuration, data and log in the folder that it is given.
"""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from e2e.server import HttpError, accepts, fetch, free_addresses, serving, write_config
from support.certs import Certs
from support.paths import CHECKOUT

NO_OWN_METRICS = {"metrics": {"level": "none"}}


@dataclass(frozen=True)
class Jaeger:
    url: str
    otlp_grpc_address: str

    def trace(self, trace_id: str) -> list[dict]:
        """The trace's OTLP/JSON resourceSpans, from the v3 API; empty if Jaeger has none."""
        try:
            reply = fetch(f"{self.url}/api/v3/traces/{trace_id}")
        except HttpError as error:
            if error.status == 404:
                return []
            raise
        return json.loads(reply)["result"]["resourceSpans"]

    def spans(self, trace_id: str) -> list[dict]:
        scopes = (scope for resource in self.trace(trace_id) for scope in resource["scopeSpans"])
        return [span for scope in scopes for span in scope["spans"]]


def _jaeger_config(http: str, grpc: str, otlp: str) -> dict:
    query = {
        "storage": {"traces": "memory"},
        "http": {"endpoint": http},
        "grpc": {"endpoint": grpc},
    }
    return {
        "extensions": {
            "jaeger_storage": {"backends": {"memory": {"memory": {"max_traces": 100_000}}}},
            "jaeger_query": query,
        },
        "receivers": {"otlp": {"protocols": {"grpc": {"endpoint": otlp}}}},
        "exporters": {"jaeger_storage_exporter": {"trace_storage": "memory"}},
        "service": {
            "extensions": ["jaeger_storage", "jaeger_query"],
            "pipelines": {
                "traces": {"receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"]}
            },
            "telemetry": NO_OWN_METRICS,
        },
    }


@contextlib.contextmanager
def run_jaeger(folder: Path, otlp_address: str | None = None) -> Iterator[Jaeger]:
    http, grpc, spare = free_addresses(3)
    otlp = otlp_address or spare
    config = write_config(folder / "jaeger.yaml", _jaeger_config(http, grpc, otlp))

    def ready() -> bool:
        return accepts(otlp) and bool(fetch(f"http://{http}/api/v3/services"))

    with serving("jaeger", [f"--config={config}"], folder, ready):
        yield Jaeger(f"http://{http}", otlp)


@dataclass(frozen=True)
class Collector:
    grpc_endpoint: str
    http_endpoint: str
    metrics_address: str
    traces_file: Path

    def traces(self) -> list[dict]:
        """The OTLP/JSON resourceSpans received so far."""
        text = self.traces_file.read_text() if self.traces_file.exists() else ""
        whole_lines = text.split("\n")[:-1]
        return [resource for line in whole_lines for resource in json.loads(line)["resourceSpans"]]

    def metrics_text(self) -> str:
        return fetch(f"http://{self.metrics_address}/metrics").decode()


def _receiver(address: str, tls: Certs | None, require_client: bool) -> dict:
    if not tls:
        return {"endpoint": address}
    files = {"cert_file": str(tls.server_cert), "key_file": str(tls.server_key)}
    if require_client:
        files["client_ca_file"] = str(tls.ca)
    return {"endpoint": address, "tls": files}


def _collector_config(collector: Collector, protocols: dict, jaeger: Jaeger | None) -> dict:
    traces = {"file": {"path": str(collector.traces_file), "flush_interval": "100ms"}}
    if jaeger:
        traces["otlp_grpc"] = {"endpoint": jaeger.otlp_grpc_address, "tls": {"insecure": True}}
    # Only the OpenMetrics format carries exemplars.
    metrics = {"prometheus": {"endpoint": collector.metrics_address, "enable_open_metrics": True}}
    pipelines = {
        signal: {"receivers": ["otlp"], "processors": ["batch"], "exporters": list(exporters)}
        for signal, exporters in (("traces", traces), ("metrics", metrics))
    }
    return {
        "receivers": {"otlp": {"protocols": protocols}},
        "processors": {"batch": {"timeout": "100ms"}},
        "exporters": traces | metrics,
        "service": {"pipelines": pipelines, "telemetry": NO_OWN_METRICS},
    }


@contextlib.contextmanager
def run_collector(
    folder: Path,
    jaeger: Jaeger | None = None,
    tls: Certs | None = None,
    require_client: bool = False,
) -> Iterator[Collector]:
    """With `tls` both receivers speak TLS, and with `require_client` too, mutual TLS."""
    if require_client and not tls:
        raise ValueError("require_client needs tls")
    grpc, http, metrics = addresses = free_addresses(3)
    scheme = "https" if tls else "http"
    collector = Collector(
        f"{scheme}://{grpc}", f"{scheme}://{http}", metrics, folder / "traces.jsonl"
    )
    protocols = {
        "grpc": _receiver(grpc, tls, require_client),
        "http": _receiver(http, tls, require_client),
    }
    config = write_config(folder / "otelcol.yaml", _collector_config(collector, protocols, jaeger))
    arguments = [f"--config={config}"]
    with serving("otelcol", arguments, folder, lambda: all(map(accepts, addresses)), grace_s=10):
        yield collector


@contextlib.contextmanager
def run_shipped_collector(folder: Path, traces_address: str) -> Iterator[Collector]:
    """deploy/collector/collector.yaml, with only its addresses changed. It writes no file."""
    grpc, http, metrics = addresses = free_addresses(3)
    changes = {
        "receivers::otlp::protocols::grpc::endpoint": grpc,
        "receivers::otlp::protocols::http::endpoint": http,
        "exporters::otlp_grpc/traces::endpoint": traces_address,
        "exporters::prometheus::endpoint": metrics,
        "service::telemetry::metrics::level": "none",
    }
    overlay = write_config(folder / "addresses.yaml", changes)
    arguments = [f"--config={CHECKOUT}/deploy/collector/collector.yaml", f"--config={overlay}"]
    with serving("otelcol", arguments, folder, lambda: all(map(accepts, addresses))):
        yield Collector(f"http://{grpc}", f"http://{http}", metrics, folder / "traces.jsonl")


@dataclass(frozen=True)
class Prometheus:
    url: str

    def _api(self, path: str, query: dict):
        return json.loads(fetch(f"{self.url}/api/v1/{path}", query))["data"]

    def query(self, expression: str) -> list[tuple[dict, float]]:
        """The labels and value of each sample of an instant vector."""
        samples = self._api("query", {"query": expression})["result"]
        return [(sample["metric"], float(sample["value"][1])) for sample in samples]

    def series(self, selector: str = '{__name__=~".+"}') -> list[dict]:
        """The labels of every series that matched at any time."""
        return self._api("series", {"match[]": selector})

    def exemplars(self, selector: str) -> list[dict]:
        return self._api("query_exemplars", {"query": selector})


@contextlib.contextmanager
def run_prometheus(folder: Path, *targets: str) -> Iterator[Prometheus]:
    """Scrape each HOST:PORT every second, such as a Collector's `metrics_address`."""
    (address,) = free_addresses(1)
    job = {"job_name": "test", "honor_labels": True, "static_configs": [{"targets": targets}]}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    arguments = [
        f"--config.file={write_config(folder / 'prometheus.yaml', config)}",
        f"--storage.tsdb.path={folder / 'prometheus-data'}",
        f"--web.listen-address={address}",
        "--enable-feature=exemplar-storage",
    ]
    with serving("prometheus", arguments, folder, lambda: fetch(f"http://{address}/-/ready")):
        yield Prometheus(f"http://{address}")


def attributes(holder: dict) -> dict:
    """The attributes of an OTLP/JSON resource, span, event or link, as Python values."""
    return {pair["key"]: _plain(pair["value"]) for pair in holder.get("attributes", [])}


def _plain(value: dict):
    kind, content = next(iter(value.items()), (None, None))
    if kind == "arrayValue":
        return [_plain(item) for item in content.get("values", [])]
    if kind == "kvlistValue":
        return attributes({"attributes": content.get("values", [])})
    return {"intValue": int, "doubleValue": float}.get(kind, lambda same: same)(content)
