import json
import subprocess
from pathlib import Path
from signal import SIGKILL

import pytest
from google.protobuf import json_format

from support.certs import make_certs
from support.otlp_peers import PATIENCE_S, GrpcReceiver, HttpReceiver
from support.otlp_samples import request_of
from support.paths import BUILD

DRIVER = BUILD / "san/tests/unit/export/drive_export"


class Exporter:
    """A running drive_export. Lower-case names are set as given, and others after OTEL_."""

    def __init__(self, log_path, variables):
        self.log_path, self.status = log_path, 0
        env = {k if k.islower() else f"OTEL_{k}": str(v) for k, v in variables.items()}
        with log_path.open("w") as log:
            self.process = subprocess.Popen(
                [DRIVER],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=env,
                encoding="utf-8",
            )

    def run(self, command, argument=""):
        """The command's result, and its error or else its output."""
        print(command, argument, file=self.process.stdin, flush=True)
        output = ""
        while not (line := self.process.stdout.readline()).startswith("= "):
            assert line, self.log()
            output += line
        _, result, error = line.rstrip("\n").split(" ", 2)
        return int(result), error or output

    def add_spans(self, *spans, **resource):
        text = json_format.MessageToJson(request_of(*spans, **resource), indent=None)
        assert self.run("spans", text) == (0, "")

    def add_metrics(self, snapshot):
        assert self.run("metrics", json.dumps(snapshot)) == (0, "")

    def flush(self, timeout_s=PATIENCE_S):
        """What was not delivered, or an empty string."""
        return self.run("flush", timeout_s)[1]

    def health(self, name, signal="traces", error_type=None):
        labels = f'runprobe_export_signal="{signal}"'
        labels += f',error_type="{error_type}"' if error_type else ""
        samples = dict(line.rsplit(" ", 1) for line in self.run("health")[1].splitlines())
        return int(samples[f"runprobe_agent_export_{name}{{{labels}}}"])

    def threads(self):
        return list(Path(f"/proc/{self.process.pid}/task").iterdir())

    def log(self):
        return self.log_path.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.status = -SIGKILL

    def close(self):
        try:
            self.process.stdin.close()
            assert self.process.wait(PATIENCE_S) == self.status, self.log()
        finally:
            self.process.kill()
            self.process.stdout.close()


@pytest.fixture
def exporter(tmp_path, request):
    started = []

    def start(receiver=None, **variables):
        if receiver:
            variables.setdefault("EXPORTER_OTLP_ENDPOINT", receiver.url)
            variables.setdefault("EXPORTER_OTLP_PROTOCOL", receiver.protocol)
        variables.setdefault("EXPORTER_OTLP_TIMEOUT", 1000 * PATIENCE_S)
        started.append(Exporter(tmp_path / f"exporter-{len(started)}.log", variables))
        request.addfinalizer(started[-1].close)
        return started[-1]

    return start


@pytest.fixture
def failing_exporter():
    def error_of(**env):
        done = subprocess.run([DRIVER], env=env, input="", capture_output=True, text=True)
        assert done.returncode == 1
        return done.stderr

    return error_of


@pytest.fixture
def receiver(request):
    def start(protocol="http/protobuf", **options):
        peer = (GrpcReceiver if protocol == "grpc" else HttpReceiver)(**options)
        peer.protocol = protocol
        request.addfinalizer(peer.close)
        return peer

    return start


@pytest.fixture(scope="session")
def certs(tmp_path_factory):
    return make_certs(tmp_path_factory.mktemp("certs"))
