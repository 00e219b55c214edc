"""What a real agent stores and sends in a minute, for three kinds of pod, at its defaults.

Then what the shipped Collector needs to hold and serve such metrics from many nodes.
"""

import contextlib
import gzip
import json
import os
import re
import subprocess
import tempfile
import threading
import urllib.request
from collections import Counter
from pathlib import Path

from demo.testbed import run_testbed
from e2e.backends import run_shipped_collector
from e2e.server import fetch, free_addresses
from support.node import NODE_NAME, run_node
from support.scripted_server import Reply, ScriptedServer
from support.waiting import wait_for

WHOLE_WINDOWS = 2
COLLECTED_SERIES = 100_000
ENDLESS = 10**9


class Sink(ScriptedServer):
    def answer(self, request):
        return Reply()

    def bodies(self, signal):
        return [request.body for request in self.requests if request.path.endswith(signal)]


def keep_training(testbed, pod):
    def train():
        with contextlib.suppress(subprocess.CalledProcessError):
            testbed.train(pod.main, ENDLESS)

    threading.Thread(target=train, daemon=True).start()


def start_pods(stack, node):
    pods = {kind: node.pod() for kind in ("idle", "training", "troubled")}
    pods["idle"].main.spawn("sh", "-c", "while sleep 5; do :; done")
    healthy, faulty = (stack.enter_context(run_testbed()) for _ in range(2))
    stack.callback(node.clear)
    faulty.far.lose(3)
    faulty.dns.rename = lambda name: f"delay-30.{name}"
    pods["troubled"].main.set_cpu_quota(0.2)
    keep_training(healthy, pods["training"])
    keep_training(faulty, pods["troubled"])
    return pods


def span_sizes(pod, sink):
    """Means over whole windows: the first began before the pod did."""
    lines = (pod.node.agent.store / f"run-{pod.run_id}.jsonl").read_bytes().splitlines()
    spans = pod.spans()[1:][:WHOLE_WINDOWS]
    sent = [
        body
        for span in spans
        for body in sink.bodies("traces")
        if bytes.fromhex(span["spanId"]) in gzip.decompress(body)
    ]
    assert len(sent) == WHOLE_WINDOWS
    sizes = {
        "events": [len(span["events"]) for span in spans],
        "store_bytes": [len(line) + 1 for line in lines[1:][:WHOLE_WINDOWS]],
        "protobuf_bytes": [len(gzip.decompress(body)) for body in sent],
        "gzip_bytes": [len(body) for body in sent],
    }
    return {name: sum(values) // WHOLE_WINDOWS for name, values in sizes.items()}


def peak_memory_of_child(name):
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in children)
    (status,) = (text for text in statuses if text.startswith(f"Name:\t{name}\n"))
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


def collector_sizes(folder, export, copies):
    """Each copy has another node's name, of the same length so that the protobuf stays valid."""
    with run_shipped_collector(folder, *free_addresses(1)) as collector:
        url, headers = (
            f"{collector.http_endpoint}/v1/metrics",
            {"Content-Type": "application/x-protobuf"},
        )
        for _ in range(2):
            for number in range(copies):
                body = export.replace(NODE_NAME.encode(), b"%0*d" % (len(NODE_NAME), number))
                fetch(urllib.request.Request(url, body, headers))
            text = collector.metrics_text()
        return {
            "series": sum(not line.startswith("#") for line in text.splitlines()),
            "text_bytes": len(text),
            "peak_memory_bytes": peak_memory_of_child("otelcol"),
        }


def measure(folder):
    with contextlib.ExitStack() as stack:
        sink = stack.enter_context(Sink())
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": sink.url, "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
        # A request for each span, so that a request's size is a span's.
        env["OTEL_BSP_MAX_EXPORT_BATCH_SIZE"] = 1
        node = stack.enter_context(run_node(folder, "--window", "60s", env=env))
        pods = start_pods(stack, node)
        wanted = len(pods) * (1 + WHOLE_WINDOWS)
        wait_for(lambda: len(sink.bodies("traces")) >= wanted, "the windows", 300)

        samples = node.agent.samples()
        series = Counter(labels.get("k8s_namespace_name") for _, labels, _ in samples)
        export = sink.bodies("metrics")[-1]
        results = {
            kind: span_sizes(pod, sink) | {"series": series[pod.namespace]}
            for kind, pod in pods.items()
        }
        results["metrics"] = {
            "series": len(samples),
            "series_without_buckets": sum("le" not in labels for _, labels, _ in samples),
            "own_series": series[None],
            "protobuf_bytes": len(gzip.decompress(export)),
            "gzip_bytes": len(export),
            "text_bytes": len(node.agent.get("/metrics")),
        }
    copies = COLLECTED_SERIES // len(samples)
    return results | {"collector": collector_sizes(folder, gzip.decompress(export), copies)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for kind, sizes in measure(Path(scratch)).items():
            print(f"{kind:9}", json.dumps(sizes))
