"""What train.py reads from: a disk, and DNS and HTTP servers in another network namespace."""

import contextlib
import functools
import random
import socket
import tempfile
import threading
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support import disks, netns
from support.dns_server import DnsServer

TRAIN = Path(__file__).with_name("train.py")
SERVER_NAME = "shards.example.test"
SHARD_COUNT, SHARD_SIZE = 64, 64 * 1024


class _Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()


class _Server(ThreadingHTTPServer):
    address_family = socket.AF_INET6  # with IPv4 too

    def server_bind(self):
        """HTTPServer's own looks up the address's name."""
        self.socket.bind(self.server_address)


@contextlib.contextmanager
def _serving(namespace, folder):
    with namespace.entered():
        server = _Server(("::", 80), functools.partial(_Handler, directory=folder))
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _write_shards(folder):
    generator = random.Random(0)
    for number in range(SHARD_COUNT):
        (folder / f"{number:03}.shard").write_bytes(generator.randbytes(SHARD_SIZE))
    return folder


@dataclass(frozen=True)
class Testbed:
    """The job runs in `near`, and the servers in `far`."""

    disk: disks.Disk
    shards: Path
    near: netns.Namespace
    far: netns.Namespace
    dns: DnsServer

    def train(self, cgroup, steps, *flags):
        """Runs the job in `cgroup`, and returns its output."""
        command = [TRAIN, "--shards", self.shards, "--url", f"http://{SERVER_NAME}"]
        command += ["--steps", steps, *flags]
        # An inherited proxy or thread count would change what the job does.
        environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "OPENBLAS_NUM_THREADS": "1"}
        # A killed job leaves its sockets in TMPDIR, and a socket's path must be short.
        environment["TMPDIR"] = "/proc/self/cwd"
        options = {"env": environment, "cwd": self.shards.parent, "start_new_session": True}
        inside = self.near.wrap(command, f"nameserver {self.far.ipv4}")
        return cgroup.run(*inside, **options).strip()

    def drop_first_dns_query(self):
        self.dns.rename = lambda name: f"dropfirst.{name}"


@contextlib.contextmanager
def run_testbed():
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        scratch = Path(enter(tempfile.TemporaryDirectory(prefix="runprobe-job-")))
        disk = enter(disks.loop_disk(scratch))
        shards = _write_shards(enter(disks.mounted(disk, scratch / "disk")))
        near, far = enter(netns.pair())
        enter(_serving(far, _write_shards(scratch)))
        yield Testbed(disk, shards, near, far, enter(DnsServer(far)))
