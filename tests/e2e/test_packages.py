"""runprobe as a user gets it: from the Debian package, and from a clone.

Each is installed in a mount namespace whose /etc, /usr and /var are overlays, and in which the
checkout is hidden. No systemd runs there: the test applies the unit's settings itself.
"""

import configparser
import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from e2e.artefacts import ELSEWHERE, make, make_here, with_build_paths
from e2e.backends import attributes, run_collector
from e2e.server import accepts, free_addresses
from support import cgroups
from support.agent import LOOPBACK
from support.commands import SIGNALS, with_mounts
from support.fake_apiserver import FakeApiServer, finished, polyaxon_pod
from support.node import NODE_NAME, Node, Pod
from support.paths import BUILD, CHECKOUT
from support.waiting import wait_for

ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}
UNIT = "/usr/lib/systemd/system/runprobe.service"
CONFIG, VARIABLES, STORE = (
    "/etc/runprobe/runprobe.yaml",
    "/etc/runprobe/environment",
    "/var/lib/runprobe",
)
SPIN = ["python3", "-c", "import time\nwhile time.process_time() < 0.3: pass"]
# A new /run also keeps the package's scripts from finding the host's systemd.
PRIVATE_SYSTEM = """
mount -t tmpfs -o mode=755 tmpfs /run
for top in etc usr var; do
    mkdir -p /run/layers/$top/upper /run/layers/$top/work
    mount -t overlay -o lowerdir=/$top,upperdir=/run/layers/$top/upper \\
        -o workdir=/run/layers/$top/work overlay /$top
done
"""


class System:
    def __init__(self, pid):
        self.pid = pid

    def path(self, name):
        return Path(f"/proc/{self.pid}/root{name}")

    def wrap(self, *command):
        return ["nsenter", f"--mount=/proc/{self.pid}/ns/mnt", *map(str, command)]

    def run(self, *command, cgroup=None):
        command = cgroup.wrap(self.wrap(*command)) if cgroup else self.wrap(*command)
        done = subprocess.run(
            command, env=ENVIRONMENT, capture_output=True, text=True, timeout=300, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr


@pytest.fixture
def system():
    hide = [f"mount -t tmpfs tmpfs {shlex.quote(str(path))}" for path in (BUILD, CHECKOUT)]
    command = [*with_mounts(PRIVATE_SYSTEM + "\n".join(hide)), "sh", "-c", "echo ready; exec cat"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/"
    ) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield System(holder.pid)


@pytest.fixture(scope="module")
def package():
    return Path(make_here("deb").splitlines()[-1])


@pytest.fixture
def installed(system, package):
    shutil.copy(package, system.path("/run/runprobe.deb"))
    system.run("dpkg", "--install", "/run/runprobe.deb")
    return system


def assert_it_records_a_job(system, program):
    run_id, store = uuid.uuid4().hex, ("--store", "/run/store")
    with cgroups.subtree() as caller:
        system.run(program, "exec", "--run-id", run_id, *store, "--", *SPIN, cgroup=caller)
    found = json.loads(system.run(program, "report", run_id, *store, "--format", "json"))
    assert found["totals"]["cpu"]["time_s"] > 0.25
    # Other work on the host can cause a note of missed occurrences.
    off = {gap["what"] for gap in found["not_measured"] if "on the node" not in gap["why"]}
    assert not off & set(SIGNALS)


def test_the_packages_command_records_a_job(installed):
    assert_it_records_a_job(installed, "runprobe")
    assert not list(installed.path("/etc/systemd/system").glob("*/runprobe.service"))


def test_a_clones_command_records_a_job(system, tmp_path):
    clone, prefix, git_config = tmp_path / "clone", tmp_path / "prefix", tmp_path / "gitconfig"
    # Under sudo, the checkout is another user's.
    git_config.write_text("[safe]\ndirectory = *\n")
    git = ["git", "clone", "--quiet", "--depth=1", CHECKOUT.as_uri(), clone]
    subprocess.run(git, env=ENVIRONMENT | {"GIT_CONFIG_GLOBAL": str(git_config)}, check=True)
    # The optimiser is most of a build's time, and the package's test covers its output.
    make(clone, f"-j{os.cpu_count()}", "install", f"PREFIX={prefix}", "CFLAGS=-O0")
    shutil.rmtree(clone)
    assert_it_records_a_job(system, prefix / "bin/runprobe")


def test_the_package_is_reproducible_and_names_no_folder_of_this_machine(package, tmp_path):
    first = package.read_bytes()
    make_here("deb", **ELSEWHERE)
    assert package.read_bytes() == first
    subprocess.run(["dpkg-deb", "--raw-extract", package, tmp_path / "files"], check=True)
    assert with_build_paths(*tmp_path.rglob("*")) == []


def test_depends_names_every_library_that_is_linked(installed):
    depends = installed.run("dpkg-query", "--show", "--showformat=${Depends}", "runprobe")
    names = {each.split()[0] for each in depends.split(",")}
    needed = re.findall(r"NEEDED +(\S+)", installed.run("objdump", "-p", "/usr/bin/runprobe"))
    assert "libbpf.so.1" in needed
    files = installed.run("dpkg", "--listfiles", *names).splitlines()
    assert set(needed) <= {Path(file).name for file in files}


def test_an_upgrade_keeps_settings_and_a_purge_removes_them(installed):
    store = installed.path(STORE)
    store.mkdir(exist_ok=True)
    for name in (".usage", f"run-{uuid.uuid4().hex}.jsonl", "notes.txt"):
        (store / name).touch()
    assert installed.path(VARIABLES).stat().st_mode & 0o777 == 0o600
    for name in (CONFIG, VARIABLES):
        installed.path(name).write_text("# edited\n")

    installed.run("dpkg", "--install", "/run/runprobe.deb")
    installed.run("dpkg", "--remove", "runprobe")
    assert {installed.path(name).read_text() for name in (CONFIG, VARIABLES)} == {"# edited\n"}
    assert len(list(store.iterdir())) == 3

    installed.run("dpkg", "--purge", "runprobe")
    assert not installed.path("/etc/runprobe").exists()
    assert [path.name for path in store.iterdir()] == ["notes.txt"]


def test_systemd_accepts_the_unit_and_finds_it_confined(installed):
    assert "runprobe" not in installed.run("systemd-analyze", "verify", UNIT)
    # An exposure of at most 2.0 out of 10.
    installed.run("systemd-analyze", "security", "--offline=true", "--threshold=20", UNIT)


def system_calls(system, names):
    for name in names:
        if name.startswith("@"):
            listing = system.run("systemd-analyze", "syscall-filter", name)
            yield from system_calls(system, re.findall(r"^ +([@\w-]+)$", listing, re.M))
        else:
            yield name


@contextlib.contextmanager
def running_as_the_unit(system):
    """Its command, variables, user, capabilities, system calls, and read-only file systems."""
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(system.path(UNIT))
    unit = parser["Service"]
    state = f"/var/lib/{unit['StateDirectory']}"
    owner = ("-o", unit["User"], "-g", unit["Group"])
    system.run("install", "-d", *owner, "-m", unit["StateDirectoryMode"], state)
    lines = system.path(unit["EnvironmentFile"].lstrip("-")).read_text().splitlines()
    variables = dict(line.split("=", 1) for line in lines if line and line[0] != "#")

    def capabilities(key):
        return "-all" + unit[key].lower().replace("cap_", ",+").replace(" ", "")

    command = with_mounts(
        "mount -o rbind,ro=recursive /sys /sys\n"
        f"mount --bind {state} {state}\n"
        "for top in / /etc /usr /var /run; do mount -o remount,bind,ro $top; done"
    )
    command += ["setpriv", f"--reuid={unit['User']}", f"--regid={unit['Group']}", "--init-groups"]
    command += ["--no-new-privs", f"--bounding-set={capabilities('CapabilityBoundingSet')}"]
    command += [f"--{s}-caps={capabilities('AmbientCapabilities')}" for s in ("inh", "ambient")]
    command += ["python3", "-c", Path(__file__).with_name("unit_sandbox.py").read_text()]
    command += [" ".join(system_calls(system, unit["SystemCallFilter"].split()))]
    command += [unit["RestrictAddressFamilies"], *shlex.split(unit["ExecStart"])]
    options = {"env": ENVIRONMENT | variables, "umask": int(unit["UMask"], 8)}
    with subprocess.Popen(system.wrap(*command), **options) as agent:
        try:
            yield agent
            agent.terminate()
            assert agent.wait(60) == 0
        finally:
            agent.kill()


def add_variables(system, **variables):
    with system.path(VARIABLES).open("a") as file:
        file.writelines(f"{name}={value}\n" for name, value in variables.items())


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_the_units_command_records_and_exports_a_run(installed, tmp_path, protocol):
    (listen,) = free_addresses(1)
    with cgroups.subtree() as root, FakeApiServer() as api, run_collector(tmp_path) as collector:
        shutil.copytree(Path(api.kubeconfig).parent, installed.path("/etc/runprobe/cluster"))
        installed.run("chown", "-R", "runprobe", "/etc/runprobe/cluster")
        endpoint = collector.grpc_endpoint if protocol == "grpc" else collector.http_endpoint
        add_variables(
            installed,
            RUNPROBE_CGROUP_ROOT=root.path,
            RUNPROBE_LISTEN=listen,
            RUNPROBE_KUBECONFIG=f"/etc/runprobe/cluster/{Path(api.kubeconfig).name}",
            RUNPROBE_NODE_NAME=NODE_NAME,
            OTEL_EXPORTER_OTLP_PROTOCOL=protocol,
            OTEL_EXPORTER_OTLP_ENDPOINT=endpoint.replace("127.0.0.1", "localhost"),
        )
        with running_as_the_unit(installed) as agent:
            wait_for(
                lambda: agent.poll() is not None or accepts(listen), "the agent to listen", 120
            )
            assert agent.poll() is None
            status = Path(f"/proc/{agent.pid}/status").read_text()
            run_id = uuid.uuid4().hex
            pod = Pod(Node(root, api, None), polyaxon_pod(run_id, NODE_NAME), run_id)
            api.put(pod.manifest)
            pod.main.run(*SPIN)
            api.put(finished(pod.manifest))
            wait_for(installed.path(f"{STORE}/run-{run_id}.jsonl").exists, "the run's first span")
            metrics = LOOPBACK.open(f"http://{listen}/metrics", timeout=60).read().decode()
        (resource, *_) = wait_for(collector.traces, "the Collector to have a span")

    held = {name: int(mask, 16) for name, mask in re.findall(r"^Cap(\w+):\t(\w+)", status, re.M)}
    net_admin, perfmon, bpf = 1 << 12, 1 << 38, 1 << 39
    assert not any(mask & ~(net_admin | perfmon | bpf) for mask in held.values())
    assert not re.search(r"^Uid:\t0\b", status, re.M)
    assert re.findall(r"^runprobe_agent_signal_up\S* (\d)$", metrics, re.M) == ["1"] * len(SIGNALS)
    assert attributes(resource["scopeSpans"][0]["spans"][0])["ml.run.id"] == run_id
    found = json.loads(installed.run("runprobe", "report", run_id, "--format", "json"))
    assert found["totals"]["cpu"]["time_s"] > 0.25
    nobody = ("setpriv", "--reuid=nobody", "--regid=nogroup")
    assert run_id in installed.run(*nobody, "--groups=runprobe", "runprobe", "runs")
    with pytest.raises(AssertionError, match="Permission denied"):
        installed.run(*nobody, "--clear-groups", "runprobe", "runs")
