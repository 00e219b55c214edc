"""What every real backend needs: its program, loopback ports, a log and a certain end."""

import contextlib
import gzip
import json
import os
import socket
import ssl
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

from support.paths import BUILD
from support.waiting import wait_for

BACKENDS = Path(os.environ.get("RUNPROBE_BACKENDS") or BUILD / "backends").absolute()
DEADLINE_S = 120
LOG_LINES_SHOWN = 40


class HttpError(Exception):
    def __init__(self, status: int, message: str):
        super().__init__(message)
        self.status = status


def program(name: str, folder: str = "bin") -> Path:
    path = BACKENDS / folder / name
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: run tests/e2e/fetch-backends.sh {BACKENDS}")
    return path


def free_addresses(count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for held in sockets:
            held.bind(("127.0.0.1", 0))
        return [f"127.0.0.1:{held.getsockname()[1]}" for held in sockets]


def accepts(address: str) -> bool:
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def fetch(
    request: str | urllib.request.Request, query=None, tls: ssl.SSLContext | None = None
) -> bytes:
    """The reply's body, never through a proxy. An error status raises HttpError."""
    if isinstance(request, str):
        request = urllib.request.Request(request)
    if query:
        request.full_url += "?" + urllib.parse.urlencode(query)
    handlers = [urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)]
    try:
        with urllib.request.build_opener(*handlers).open(request, timeout=DEADLINE_S) as reply:
            body = reply.read()
            return gzip.decompress(body) if reply.headers["Content-Encoding"] == "gzip" else body
    except urllib.error.HTTPError as error:
        body = error.read().decode(errors="replace")
        raise HttpError(error.code, f"{request.full_url}: {error.code} {body}") from None


def write_config(path: Path, config: dict) -> Path:
    """JSON is YAML too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(config, indent=2))
    return path


def _is_ready(process: subprocess.Popen, ready: Callable) -> bool:
    if process.poll() is not None:
        raise RuntimeError(f"the server exited with status {process.returncode}")
    try:
        return bool(ready())
    except (OSError, HttpError):
        return False


def _stop(process: subprocess.Popen, grace_s: float) -> None:
    try:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(grace_s)
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def serving(
    name: str, arguments: list[str], folder: Path, ready: Callable, grace_s: float = 0
) -> Iterator[None]:
    """Run a backend, logging to folder/NAME.log. It gets `grace_s` to flush before it is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / f"{name}.log"
    # The signal ends the server even if the tests are killed outright.
    command = ["setpriv", "--pdeathsig", "KILL", program(name), *arguments]
    # No OTEL_* or proxy variable may point a backend at another host.
    environment = {"PATH": os.defpath, "HOME": str(folder), "OTEL_TRACES_SAMPLER": "always_off"}
    with log.open("ab") as output:
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        wait_for(lambda: _is_ready(process, ready), f"{name} to be ready", DEADLINE_S)
        yield
    except Exception as error:
        tail = log.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
        if process.poll() is not None or not _is_ready(process, ready):
            error.add_note("\n".join([f"The end of {log}:", *tail]))
        raise
    finally:
        _stop(process, grace_s)
