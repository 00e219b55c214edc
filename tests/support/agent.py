"""The real agent as a child process, and what it wrote."""

import json
import os
import re
import shutil
import signal
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

from support.cgroups import MOUNTS
from support.paths import RUNPROBE
from support.waiting import wait_for

POD_CAPABILITIES = "-all,+bpf,+perfmon,+net_admin"
SAMPLE = re.compile(r"^(\w+)(?:\{(.*)\})? (\S+)$", re.M)
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def clean_environment(extra=None):
    """Without the settings of whoever runs the tests."""
    ours = ("OTEL_", "RUNPROBE_", "POLYAXON_", "KUBE", "SUDO_", "NODE_NAME", "TRACEPARENT")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    # Emulation and other tests make samples costly, and fewer would blur what a test measures.
    if "PYTEST_CURRENT_TEST" in os.environ:
        kept["RUNPROBE_LIMITS_SAMPLING_PERCENT"] = "100"
    return kept | {name: str(value) for name, value in (extra or {}).items()}


def runprobe(*arguments, env=None, prefix=(), **options):
    """Runs a command to its end, whatever its status."""
    options = {"capture_output": True, "text": True, "timeout": 120} | options
    command = [*map(str, (*prefix, RUNPROBE, *arguments))]
    return subprocess.run(command, env=clean_environment(env), check=False, **options)


def report(run, store):
    done = runprobe("report", run, "--store", store, "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _plain(attributes):
    def value(wrapped):
        ((kind, inner),) = wrapped.items()
        return int(inner) if kind == "intValue" else inner

    return {attribute["key"]: value(attribute["value"]) for attribute in attributes}


def stored_spans(store, trace_id="*"):
    """Windows and digests as written, with `attributes` and `resource` as plain dictionaries."""
    spans = []
    for file in Path(store).glob(f"run-{trace_id}.jsonl"):
        whole_lines = file.read_text().split("\n")[:-1]
        for batch in (b for line in whole_lines for b in json.loads(line)["resourceSpans"]):
            for span in (span for scope in batch["scopeSpans"] for span in scope["spans"]):
                span["resource"] = _plain(batch["resource"]["attributes"])
                for holder in (span, *span.setdefault("events", [])):
                    holder["attributes"] = _plain(holder.get("attributes", []))
                spans.append(span)
    return [span for span in spans if span["name"] != "pod"]


def events_of(spans, prefix=""):
    """Each event's attributes, with its `name`."""
    events = (event for span in spans for event in span["events"])
    return [e["attributes"] | {"name": e["name"]} for e in events if e["name"].startswith(prefix)]


def _as_a_pod(directory, root):
    """Own pid, cgroup and mount namespaces, a read-only cgroup tree and three capabilities."""
    mount = directory / "host-cgroup"
    mount.mkdir(exist_ok=True)
    # Without CAP_DAC_OVERRIDE, root may be unable to reach the checkout.
    program = shutil.copy(RUNPROBE, directory)
    script = 'mount -o rbind,ro=recursive /sys/fs/cgroup "$0" && exec "$@"'
    prefix = ["unshare", "--pid", "--cgroup", "--mount-proc", "--fork", "--kill-child"]
    prefix += ["sh", "-c", script, mount]
    prefix += ["setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set={POD_CAPABILITIES}"]
    return [*prefix, program], mount / root.relative_to(MOUNTS)


class Agent:
    """Use as a context manager. `root` is the test's own cgroup directory."""

    def __init__(self, directory, root, *flags, as_pod=True, env=None, prefix=()):
        self.store, self._log = Path(directory) / "store", Path(directory) / "agent.log"
        program, root = _as_a_pod(Path(directory), root) if as_pod else ([RUNPROBE], root)
        self._command = [*prefix, *program, "agent", "--cgroup-root", root, "--store", self.store]
        self._command += ["--listen", "127.0.0.1:0", "--window", "1s", *flags]
        self._env = clean_environment(env)

    def __enter__(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*map(str, self._command)], stderr=log, env=self._env, start_new_session=True
            )
        try:
            self.url = "http://" + wait_for(self._address, "the agent to listen", timeout=120)
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        return self

    def __exit__(self, kind, *_):
        was_running = self.process.poll() is None
        status = self.stop()
        print(self.log)
        assert kind or not was_running or status == 0

    def _address(self):
        assert self.process.poll() is None, self.log
        found = re.search(r"listening on (\S+)\n", self.log)
        return found and found[1]

    @property
    def log(self):
        return self._log.read_text()

    def send(self, number):
        os.killpg(self.process.pid, number)

    def stop(self, number=signal.SIGTERM):
        if self.process.poll() is None:
            self.send(number)
        try:
            return self.process.wait(60)
        except subprocess.TimeoutExpired:
            self.send(signal.SIGKILL)
            raise

    def get(self, path):
        with LOOPBACK.open(self.url + path, timeout=60) as reply:
            return reply.read().decode()

    def status(self, path):
        try:
            self.get(path)
        except urllib.error.HTTPError as refusal:
            return refusal.code
        return 200

    def samples(self):
        """(name, labels, value) of each Prometheus sample. A scrape reads the probes afresh."""
        found = SAMPLE.findall(self.get("/metrics"))
        return [(name, dict(LABEL.findall(labels)), float(value)) for name, labels, value in found]

    def metric(self, name, **labels):
        """The sum of the samples of `name` that have these labels."""
        samples = self.samples()
        return sum(
            value for n, has, value in samples if n == name and labels.items() <= has.items()
        )

    def tables(self):
        """{table: (used, limit)}"""
        found = {(name, has.get("runprobe_table")): value for name, has, value in self.samples()}
        return {
            table: (value, found["runprobe_agent_table_limit", table])
            for (name, table), value in found.items()
            if name == "runprobe_agent_table_used"
        }

    def losses(self):
        """{(source, cause): count} of all that is not zero."""
        return {
            (labels["runprobe_source"], labels["runprobe_cause"]): value
            for name, labels, value in self.samples()
            if name == "runprobe_agent_lost_total" and value
        }
