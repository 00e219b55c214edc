"""Each mistake gets one line with its cause and its fix, and the right status."""

import re
import socket

import pytest

from support.agent import runprobe
from support.cgroups import subtree
from support.commands import KERNEL_BTF, with_capabilities, with_mounts

pytestmark = pytest.mark.host_only
FAILED, USAGE = 1, 2
RUN = "0123456789abcdef0123456789abcdef"


def assert_refusal(done, status, *words):
    print(done.stderr, end="")
    assert (done.returncode, done.stdout) == (status, "")
    (line,) = done.stderr.splitlines()
    assert line.startswith("runprobe: ")
    assert [word for word in words if str(word) not in line] == []


@pytest.fixture
def root():
    with subtree() as made:
        yield made


@pytest.fixture
def record(root, tmp_path):
    def run(prefix=(), store=tmp_path / "store"):
        flags = ["--store", store, "--cgroup-root", root.path, "--listen", "127.0.0.1:0"]
        return runprobe("agent", *flags, prefix=root.wrap(prefix))

    return run


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["frobnicate"], ["frobnicate", "--help"]),
        (["runs", "--stroe", "x"], ["--stroe", "--store"]),
        (["runs", "--store"], ["--store", "DIR"]),
        (["runs", "--format", "xml"], ["xml", "json"]),
        (["runs", "extra"], ["extra", "--help"]),
        (["send"], ["runprobe runs"]),
        (["exec"], ["runprobe exec --"]),
        (["exec", "--window", "soon", "--", "true"], ["--window", "soon", "10s"]),
        (["exec", "--run-id", "a\tb", "--", "true"], ["--run-id"]),
        (["exec", "--disable", "sound", "--", "true"], ["sound", "offcpu"]),
    ],
)
def test_wrong_usage(arguments, words):
    assert_refusal(runprobe(*arguments), USAGE, *words)


def test_an_unknown_run(tmp_path):
    done = runprobe("report", RUN, "--store", tmp_path)
    assert_refusal(done, FAILED, RUN, tmp_path, "runprobe runs")


@pytest.mark.parametrize(("held", "missing"), [((), "CAP_BPF"), (("bpf",), "CAP_PERFMON")])
def test_a_missing_privilege(record, held, missing):
    assert_refusal(record(with_capabilities(*held)), FAILED, missing, "sudo")


def test_no_btf(record):
    done = record(with_mounts(f"mount -t tmpfs none {KERNEL_BTF.parent}"))
    assert_refusal(done, FAILED, "no BTF", "CONFIG_DEBUG_INFO_BTF")


def test_no_cgroup_v2_tree(tmp_path):
    hidden = with_mounts("umount --all --lazy --types cgroup2")
    done = runprobe("agent", "--store", tmp_path, prefix=hidden)
    assert_refusal(done, FAILED, "cgroup v2", "unified_cgroup_hierarchy")


@pytest.mark.parametrize("name", ["", "missing"])
def test_a_cgroup_root_that_is_no_cgroup(tmp_path, name):
    done = runprobe("agent", "--cgroup-root", tmp_path / name, "--store", tmp_path)
    assert_refusal(done, FAILED, "--cgroup-root", tmp_path / name, "findmnt")


def test_an_unwritable_store(record, tmp_path):
    done = record(with_mounts(f"mount -t tmpfs -o ro none {tmp_path}"), store=tmp_path)
    assert_refusal(done, FAILED, tmp_path, "Read-only", "--store")


def test_a_port_in_use(root, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        flags = ["--cgroup-root", root.path, "--store", tmp_path, "--listen", address]
        assert_refusal(runprobe("agent", *flags), FAILED, address, "in use", "--listen")


def test_the_verifiers_log_comes_only_with_verbose(root, tmp_path):
    """With a field hidden from it, the process probe fails to load, and the others go on."""
    btf = tmp_path / "vmlinux"
    btf.write_bytes(KERNEL_BTF.read_bytes().replace(b"\0oom_mm\0", b"\0oom_xx\0"))
    hidden = with_mounts(f"mount --bind {btf} {KERNEL_BTF}")
    quiet = runprobe("check", "--cgroup-root", root.path, prefix=hidden)
    verbose = runprobe("check", "--cgroup-root", root.path, "--verbose", prefix=hidden)

    assert (quiet.returncode, quiet.stderr) == (FAILED, "")
    assert re.findall(r"^(\w+) +off: .*--verbose", quiet.stdout, re.M) == ["process"]
    assert "PROG LOAD LOG" in verbose.stderr


def test_help_and_version():
    assert re.fullmatch(r"runprobe \d+\.\d+\.\d+\n", runprobe("--version").stdout)
    overview, bare = runprobe("--help"), runprobe()
    assert (overview.returncode, bare.returncode, bare.stderr) == (0, USAGE, overview.stdout)
    for command in ("agent", "exec", "check", "runs", "report"):
        assert re.search(rf"^  {command} ", overview.stdout, re.M)
        done = runprobe(command, "--help")
        assert (done.returncode, done.stderr) == (0, "")
        assert f"runprobe {command}" in done.stdout
        assert "--store" in done.stdout
