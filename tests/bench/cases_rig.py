"""Where the cases run: two nodes that share a store, a disk, servers, and the job's fork server."""

import contextlib
import dataclasses
import io
import json
import os
import random
import socketserver
import subprocess
import sysconfig
import tempfile
import threading
import uuid
from dataclasses import dataclass
from pathlib import Path

from bench.job_spec import ROWS, SHARD_COUNT, SHARD_SIZE, STEP_S, Job
from demo.testbed import Testbed, run_testbed
from support import disks
from support.fake_apiserver import polyaxon_pod
from support.node import Pod, run_node
from support.paths import CHECKOUT

CPUS = sorted(os.sched_getaffinity(0))[:2]
NODE_NAMES = ("node-1", "node-2")
TRACKER_PORT = 5000
# This build takes its thread count from torch.set_num_threads.
OPENBLAS = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "openblas-openmp")


@dataclass(frozen=True)
class Scale:
    steps: int = 125
    slowdown: float = 2  # the factor that each fault aims at
    stuck_s: float = 3  # the agent's threshold for a hung thread
    rows: int = ROWS  # in a batch

    @property
    def healthy_s(self):
        return self.steps * STEP_S

    @property
    def extra_s(self):
        return self.healthy_s * (self.slowdown - 1)


class JobServer:
    """Use as a context manager. See job_server.py."""

    def __init__(self, data):
        if not OPENBLAS.is_dir():
            raise FileNotFoundError(f"{OPENBLAS} is missing: install libopenblas0-openmp")
        env = {"PYTHONPATH": CHECKOUT / "tests", "LD_LIBRARY_PATH": OPENBLAS}
        env |= {"GLOO_SOCKET_IFNAME": "lo", "PYTHONWARNINGS": "ignore:This DataLoader will create"}
        command = ["/usr/bin/python3", "-B", "-m", "bench.job_server", data]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen(command, env=env, start_new_session=True, **pipes)

    def __enter__(self):
        self._answer()
        return self

    def __exit__(self, *_):
        with self._process:
            self._process.kill()

    def _answer(self):
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"the job's fork server ended with status {self._process.wait()}")
        return json.loads(line)

    def run(self, jobs):
        """The wall time of the last, and its loop's time off the CPU."""
        line = json.dumps([dataclasses.asdict(job) for job in jobs], default=str)
        print(line, file=self._process.stdin, flush=True)
        if [0, 0] in (times := self._answer()):
            raise RuntimeError(f"the job failed: its processes' times are {times}")
        return times[-1]


class _Tracker(socketserver.StreamRequestHandler):
    def handle(self):
        for _ in self.rfile:
            self.wfile.write(b"\n")


@contextlib.contextmanager
def tracker(namespace, port):
    """Acknowledges each line."""
    with namespace.entered():
        server = socketserver.ThreadingTCPServer(("", port), _Tracker, bind_and_activate=False)
    server.allow_reuse_address = server.daemon_threads = True
    with server:
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@dataclass(frozen=True)
class Rig:
    scale: Scale
    nodes: dict
    testbed: Testbed
    disk: disks.Disk
    data: Path  # on `disk`
    server: JobServer

    def run(self, *preparations):
        """One run, after each of `preparations(run)`: its times and its JSON report."""
        with contextlib.ExitStack() as cleanup:
            run = Run(self, cleanup)
            for prepare in preparations:
                prepare(run)
            times = self.server.run(run.jobs)
            for pod in run.pods[:-1]:
                pod.finish()
            return times, run.pods[-1].finish()


class Run:
    """A run being prepared. `job` and `pod` are those of its last replica."""

    def __init__(self, rig, cleanup):
        self.rig, self.scale, self.id = rig, rig.scale, uuid.uuid4().hex
        self.far, self.dns = rig.testbed.far, rig.testbed.dns
        self.enter, self.at_end = cleanup.enter_context, cleanup.callback
        self.scratch = Path(self.enter(tempfile.TemporaryDirectory(prefix="runprobe-run-")))
        self.jobs, self.pods = [], []
        self.at_end(setattr, self.dns, "rename", self.dns.rename)
        self.dns.log.clear()
        self.set_resolver()
        (self.scratch / "nsswitch.conf").write_text("hosts: files dns\n")

    def set_resolver(self, *lines):
        text = "\n".join([f"nameserver {self.far.ipv4}", *lines, ""])
        (self.scratch / "resolv.conf").write_text(text)

    def add_pod(self, run_id, node_name=NODE_NAMES[0], labels=None, env=None):
        node = self.rig.nodes[node_name]
        manifest = polyaxon_pod(run_id, node_name, labels=labels)
        variables = [{"name": name, "value": str(value)} for name, value in (env or {}).items()]
        manifest["spec"]["containers"][0]["env"] = variables
        pod = Pod(node, manifest, run_id)
        self.at_end(pod.cgroup.remove)
        node.api.put(manifest)
        return pod

    def add_replica(self, **pod_options):
        self.pod = self.add_pod(self.id, **pod_options)
        etc = {name: self.scratch / name for name in ("resolv.conf", "nsswitch.conf")}
        network, procs_files = self.rig.testbed.near.path, self.pod.main.procs_files
        self.job = Job(self.scale.steps, self.rig.data, CPUS, procs_files, network, etc)
        self.job.rows = self.scale.rows
        self.pods.append(self.pod)
        self.jobs.append(self.job)


@contextlib.contextmanager
def _node(directory, name, store, scale):
    (directory / name).mkdir()
    flags = ("--node-name", name, "--store", store, "--window", "60s")
    env = {"RUNPROBE_EVENTS_STUCK": f"{round(scale.stuck_s * 1000)}ms"}
    with contextlib.ExitStack() as stack:
        node = stack.enter_context(run_node(directory / name, *flags, env=env))
        node.agent.store = store
        if " is off" in node.agent.log:
            raise RuntimeError(f"the agent lacks a signal:\n{node.agent.log}")
        yield node
        with contextlib.redirect_stdout(io.StringIO()):  # the log, which only a failure needs
            stack.close()


@contextlib.contextmanager
def run_rig(directory, scale, node_names=NODE_NAMES):
    """The store is `directory`/store."""
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        disk = enter(disks.loop_disk())
        data = enter(disks.mounted(disk, directory / "disk")) / "shards"
        data.write_bytes(random.Random(0).randbytes(SHARD_COUNT * SHARD_SIZE))
        server = enter(JobServer(data))
        testbed = enter(run_testbed())
        enter(tracker(testbed.far, TRACKER_PORT))
        nodes = {n: enter(_node(directory, n, directory / "store", scale)) for n in node_names}
        yield Rig(scale, nodes, testbed, disk, data, server)
