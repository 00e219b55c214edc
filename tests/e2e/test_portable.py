"""The tarball of `make portable`, in a root that has glibc 2.34 and no other library."""

import contextlib
import json
import os
import shutil
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from e2e.artefacts import ELSEWHERE, checked_by, make_here, versions_in, with_build_paths
from support import accounts, cgroups
from support.agent import report, stored_spans
from support.certs import make_certs
from support.commands import SIGNALS, Exec, with_mounts
from support.otlp_peers import GrpcReceiver, HttpReceiver
from support.paths import BUILD, CHECKOUT

AUTHORITIES = {
    "ubuntu": "etc/ssl/certs/ca-certificates.crt",
    "rhel": "etc/pki/tls/certs/ca-bundle.crt",
}
RECEIVERS = {"http/protobuf": HttpReceiver, "grpc": GrpcReceiver}
HOME = "/usr/local/lib/runprobe"
MARK = "runprobe-needs-its-lib-folder.so"
GLIBC_VERSION = ("/usr/bin/getconf", "GNU_LIBC_VERSION")


def run(*command, **options):
    options = {"capture_output": True, "text": True, "timeout": 120} | options
    return subprocess.run([*map(str, command)], check=False, **options)


@pytest.fixture(scope="module")
def tarball():
    return CHECKOUT / make_here("portable").splitlines()[-1]


@pytest.fixture(scope="module")
def folder(tarball, tmp_path_factory):
    top = tmp_path_factory.mktemp("unpacked")
    subprocess.run(["tar", "-xf", tarball, "-C", top], check=True)
    return top / "runprobe"


@pytest.fixture(scope="module")
def certs(tmp_path_factory):
    return make_certs(tmp_path_factory.mktemp("certs"))


@dataclass(frozen=True)
class OldHost:
    root: Path
    caller: cgroups.Cgroup

    def add(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def runprobe(self, *arguments, **variables):
        tops = ("dev", "proc", "sys")
        mounts = with_mounts("\n".join(f"mount --rbind /{top} {self.root}/{top}" for top in tops))
        command = [*mounts, "chroot", self.root, "/usr/bin/runprobe", *arguments]
        env = {"PATH": os.environ["PATH"], "LD_BIND_NOW": "1"} | variables
        return run(*self.caller.wrap([*map(str, command)]), env=env)

    def record(self, **variables):
        """A job's run id, and what `exec` printed."""
        run_id = uuid.uuid4().hex
        flags = ("--run-id", run_id, "--store", "/store")
        done = self.runprobe("exec", *flags, "--", *GLIBC_VERSION, **variables)
        assert (done.returncode, done.stdout) == (0, "glibc 2.34\n"), done.stderr
        return run_id, done.stderr


@pytest.fixture
def host(folder, tmp_path):
    (sysroot,) = BUILD.glob("portable-conda/*/sysroot")
    root = tmp_path / "root"
    shutil.copytree(sysroot / "lib64", root / "lib64")
    for name in ("dev", "proc", "sys", "usr/bin"):
        (root / name).mkdir(parents=True)
    shutil.copy(sysroot / "usr/bin/getconf", root / "usr/bin")
    shutil.copytree(folder, root / "some where", copy_function=os.link)
    (root / "usr/bin/runprobe").symlink_to("/some where/runprobe")
    with cgroups.subtree() as caller:
        made = OldHost(root, caller)
        made.add("etc/hosts", "127.0.0.1 localhost\n")
        yield made


@contextlib.contextmanager
def receiving(protocol, certs, **options):
    """A receiver with TLS, and the variables that send spans to it."""
    with contextlib.closing(RECEIVERS[protocol](certs, **options)) as receiver:
        settings = {"PROTOCOL": protocol, "ENDPOINT": f"https://localhost:{receiver.port}"}
        yield receiver, {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in settings.items()}


def assert_all_arrived(host, receiver, run_id):
    stored = {span["spanId"] for span in stored_spans(host.root / "store", run_id)}
    assert stored and {span.span_id.hex() for span in receiver.spans()} == stored


def test_every_probe_attaches(host):
    done = host.runprobe("check", "--format=json", "--cgroup-root", host.caller.path)
    signals = json.loads(done.stdout)["signals"]
    assert {name for name, signal in signals.items() if signal["ok"]} == set(SIGNALS)


@pytest.mark.parametrize("system", AUTHORITIES)
@pytest.mark.parametrize("protocol", RECEIVERS)
def test_it_exports_to_a_server_that_the_host_trusts(host, certs, protocol, system):
    host.add(AUTHORITIES[system], certs.ca.read_text())
    with receiving(protocol, certs) as (receiver, variables):
        run_id, printed = host.record(**variables)
    assert_all_arrived(host, receiver, run_id)
    assert "absl" not in printed and "warning" not in printed
    shown = host.runprobe("report", run_id, "--store", "/store", "--format=json")
    assert json.loads(shown.stdout) == report(run_id, host.root / "store")


@pytest.mark.parametrize("protocol", RECEIVERS)
def test_it_exports_with_its_own_authority_and_a_client_certificate(host, certs, protocol):
    files = {"CERTIFICATE": certs.ca, "CLIENT_CERTIFICATE": certs.client_cert}
    with receiving(protocol, certs, require_client=True) as (receiver, variables):
        for name, path in (files | {"CLIENT_KEY": certs.client_key}).items():
            host.add(path.name, path.read_text())
            variables[f"OTEL_EXPORTER_OTLP_{name}"] = f"/{path.name}"
        run_id, _ = host.record(**variables)
    assert_all_arrived(host, receiver, run_id)


@pytest.mark.parametrize("protocol", RECEIVERS)
def test_another_server_is_refused_and_only_runprobe_says_so(host, certs, protocol, tmp_path):
    host.add(AUTHORITIES["rhel"], make_certs(tmp_path / "other").ca.read_text())
    run_id, _ = host.record()
    with receiving(protocol, certs) as (receiver, variables):
        variables |= {"GRPC_VERBOSITY": "DEBUG", "OTEL_EXPORTER_OTLP_TIMEOUT": "2000"}
        done = host.runprobe("send", run_id, "--store", "/store", **variables)
    assert (done.returncode, receiver.calls) == (1, [])
    assert "certificate" in done.stderr.lower()
    assert all(line.startswith("runprobe: ") for line in done.stderr.splitlines())


def test_through_sudo_a_job_keeps_its_environment_and_libraries(folder):
    with accounts.account() as ada, cgroups.subtree() as caller:
        shutil.copytree(folder, ada.top / "unpacked")
        ada.program.unlink()
        ada.program.symlink_to("unpacked/runprobe")
        (ada.home / "libcurl.so.4").write_text("the job's own, which runprobe must not load")
        env = {"HOME": ada.home, "LD_LIBRARY_PATH": ada.home, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
        runner = Exec(caller, None, ada.logged_in, env, ada.program)
        with contextlib.closing(GrpcReceiver()) as receiver:
            env["OTEL_EXPORTER_OTLP_ENDPOINT"] = receiver.url
            assert runner.run("env").stdout == runner.without_runprobe("env")
    assert {span.trace_id.hex() for span in receiver.spans()} == {runner.run_id}


def test_with_file_capabilities_it_runs_from_its_home_and_elsewhere_names_what_it_lacks(folder):
    # A mount of its own, since /tmp may be nosuid.
    install = f"""mount -t tmpfs -o mode=755 tmpfs /usr/local/lib
        cp -r {folder} $to
        setcap cap_bpf,cap_perfmon,cap_net_admin=ep $to/runprobe"""

    def check(where):
        as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        with cgroups.subtree() as root:
            command = [f"{where}/runprobe", "check", "--cgroup-root", root.path]
            return run(*with_mounts(f"to={where}\n{install}"), *as_nobody, *command)

    at_home, elsewhere = check(HOME), check(f"{HOME}-elsewhere")
    assert at_home.returncode == 0, at_home.stdout + at_home.stderr
    assert elsewhere.returncode == 127 and MARK in elsewhere.stderr


def test_it_has_checksums_an_sbom_and_each_packages_licence(tarball, folder):
    stem = tarball.name.removesuffix(".tar.gz")
    sbom = tarball.with_name(f"{stem}.cdx.json")
    assert checked_by(tarball.with_name(f"{stem}.sha256")) == {tarball.name, sbom.name}
    files = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert checked_by(folder / "SHA256SUMS") == files - {"SHA256SUMS"}

    lines = (CHECKOUT / f"deploy/portable/conda-{os.uname().machine}.txt").read_text().splitlines()
    pins = {line.split("=")[0]: line.split("=")[2] for line in lines if line[0] != "#"}
    shipped = {name: pins[name] for name in pins if not name.startswith(("sysroot", "zlib"))}
    listed = versions_in(sbom)
    assert shipped.items() < listed.items() and "libbpf-dev" in listed
    assert {name.split("/")[1] for name in files if name.startswith("licenses/")} == listed.keys()


def test_it_is_reproducible_and_names_no_folder_of_this_machine(tarball, folder, tmp_path):
    again = tmp_path / tarball.name
    make_here(again, f"PORTABLE_TARBALL={again}", f"PORTABLE={tmp_path}/folder", **ELSEWHERE)
    assert again.read_bytes() == tarball.read_bytes()
    assert with_build_paths(*folder.rglob("*")) == []
