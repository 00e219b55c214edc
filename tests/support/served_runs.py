"""A store of made-up spans, and `runprobe serve` on it as a user with no privilege."""

import contextlib
import hashlib
import http.client
import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.agent import clean_environment
from support.paths import RUNPROBE
from support.waiting import wait_for

START_NS = 1_935_656_100 * 10**9  # 2031-05-04T10:15:00Z
WINDOW_NS = 60 * 10**9
NOBODY = 65534


def attributes(values):
    kinds = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}
    return [{"key": key, "value": {kinds[type(value)]: value}} for key, value in values.items()]


def trace_id(run_id):
    is_uuid = re.fullmatch("[0-9a-f]{32}", run_id)
    return run_id if is_uuid else hashlib.sha256(run_id.encode()).hexdigest()[:32]


def window(run_id, name, namespace, sequence, thread, host):
    """A minute, of which a CPU quota took half."""
    start = START_NS + sequence * WINDOW_NS
    lookup = {"ml.run.id": run_id, "dns.question.name": host, "runprobe.duration_s": 5.0}
    event = {"name": "runprobe.dns.timeout", "timeUnixNano": str(start + 1)}
    values = {
        "ml.run.id": run_id,
        "ml.run.name": name,
        "ml.run.project": f"project-of-{namespace}",
        "runprobe.schema": 1,
        "runprobe.span.kind": "window",
        "runprobe.span.recording": "0" * 15 + "1",
        "runprobe.span.sequence": sequence,
        "runprobe.span.last": sequence == 2,
        "runprobe.cpu.time_s": 30.0,
        "runprobe.offcpu.throttled_s": 30.0,
        **{f"runprobe.cost.cpu_throttled{bound}_s": 30.0 for bound in ("", "_min", "_max")},
        "runprobe.threads": json.dumps([{"name": thread, "cpu_s": 30, "throttled_s": 30}]),
    }
    span = {
        "traceId": trace_id(run_id),
        "spanId": f"{sequence + 1:016x}",
        "name": "window",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + WINDOW_NS),
        "attributes": attributes(values),
        "events": [event | {"attributes": attributes(lookup)}],
    }
    pod = {"k8s.namespace.name": namespace, "k8s.pod.name": "trainer", "k8s.pod.uid": run_id}
    resource = {"attributes": attributes(pod | {"service.name": "runprobe"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]}


def store_run(store, run_id, name, namespace="ml", thread="python", host="s3.example.com"):
    """Three minutes."""
    lines = (json.dumps(window(run_id, name, namespace, i, thread, host)) for i in range(3))
    path = store / f"run-{trace_id(run_id)}.jsonl"
    path.write_text("".join(f"{line}\n" for line in lines))
    path.chmod(0o644)


@contextlib.contextmanager
def public_folder():
    """With a copy of the program and an empty store, which any user can reach."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "store").mkdir()
        shutil.copy(RUNPROBE, folder)
        for path in (folder, *folder.iterdir()):
            path.chmod(0o755)
        yield folder


@dataclass
class Server:
    process: subprocess.Popen
    log: Path
    host: str
    port: int

    def get(self, path, headers=None, method="GET"):
        with contextlib.closing(http.client.HTTPConnection(self.host, self.port, 120)) as client:
            client.request(method, path, headers=headers or {})
            reply = client.getresponse()
            reply.text = reply.read().decode()
            return reply

    def json(self, path):
        reply = self.get(path)
        assert (reply.status, reply.headers["Content-Type"]) == (200, "application/json"), (
            reply.text
        )
        return json.loads(reply.text)


@contextlib.contextmanager
def serving(folder, *flags, listen="127.0.0.1:0"):
    """On leaving, checks that SIGTERM ends it cleanly."""
    nobody = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    command = [folder / "runprobe", "serve", "--listen", listen, *flags]
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name)
        process = subprocess.Popen(command, stderr=file, env=clean_environment(), **nobody)
        try:
            wait_for(lambda: "serving" in log.read_text() or process.poll(), "the server to start")
            address = re.search(r"serving reports at http://\[?(\S+?)]?:(\d+)/", log.read_text())
            assert address, log.read_text()
            yield Server(process, log, address[1], int(address[2]))
            process.terminate()
            assert process.wait(20) == 0, log.read_text()
        finally:
            process.kill()
            process.wait()
