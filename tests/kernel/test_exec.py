"""`runprobe exec` must be invisible to its command, and leave nothing but the record."""

import json
import os
import pty
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from support.agent import runprobe
from support.block_io import DISK_IO, row_of
from support.cgroups import HYBRID, V2, subtree
from support.commands import Exec, attached_programs, still_loaded, with_mounts
from support.disks import loop_disk
from support.paths import RUNPROBE
from support.waiting import wait_for

host_only = pytest.mark.host_only
OWN_CGROUP = f'own={V2}$(sed -n "s/^0:://p" /proc/self/cgroup)'
# Prints the name of each signal that it gets, and ends at SIGRTMIN.
ECHO_SIGNALS = """
import os, signal
wanted = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1,
          signal.SIGUSR2, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
signal.alarm(60)  # so that a lost signal cannot hang the test
print(os.getpid(), flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGRTMIN:
    print(number.name, flush=True)
"""
UID, GID, EXTRA_GID = 54321, 54322, 54323


@pytest.fixture
def runner(tmp_path):
    with subtree() as caller:
        yield Exec(caller, tmp_path / "store")


@host_only
def test_the_streams_are_the_commands_and_the_report_follows_on_stderr(runner):
    data = bytes(range(256)) * 1000
    done = runner.run("sh", "-c", "cat; echo own >&2", "hunter2", given=data, text=False)

    assert (done.returncode, done.stdout) == (0, data)
    assert done.stderr.startswith(b"own\n")
    assert runner.run_id.encode() in done.stderr
    report = runner.report()
    assert (report["run"]["name"], report["run"]["ended"]) == ("sh", True)
    assert report["totals"]["process"]["starts"] == 2
    assert not any(b"hunter2" in file.read_bytes() for file in runner.store.glob("*.jsonl"))


@host_only
def test_the_command_inherits_no_descriptor_or_signal_mask(runner):
    script = "ls /proc/self/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"
    assert runner.run("sh", "-c", script).stdout == runner.caller.run("sh", "-c", script, input="")


@host_only
def test_closed_streams_stay_closed_and_are_not_reused(runner):
    runner.prefix = ["sh", "-c", 'exec "$@" <&- 2>&-', "sh"]
    script = "[ ! -e /proc/$$/fd/0 ] && [ ! -e /proc/$$/fd/2 ] && readlink /proc/$PPID/fd/[02]"
    assert runner.run("sh", "-c", script).stdout.split() == ["/dev/null"] * 2


@host_only
@pytest.mark.parametrize(("script", "status"), [("exit 42", 42), ("kill -KILL $$", 128 + 9)])
def test_the_status_is_the_commands(runner, script, status):
    assert runner.run("sh", "-c", script).returncode == status
    assert runner.report()["replicas"][0]["exit_code"] == status


@host_only
@pytest.mark.parametrize(
    ("command", "status", "fix"),
    [("no-such-tool", 127, "PATH"), ("/no/such", 127, "path"), ("/etc/passwd", 126, "chmod")],
)
def test_a_command_that_cannot_start(runner, tmp_path, command, status, fix):
    """The caller cannot search one directory of PATH, which is no reason for 126."""
    tmp_path.chmod(0o700)
    runner.env = {"SUDO_UID": UID, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = runner.run(command)

    assert done.returncode == status
    (line,) = done.stderr.splitlines()
    assert command in line
    assert fix in line
    assert runner.cgroups_left() == []
    assert list(runner.store.glob("*.jsonl")) == []


def fence(process):
    """Signals are forwarded lowest first, so an echo of an earlier one would come before this."""
    process.send_signal(signal.SIGTERM)
    return process.stdout.readline().strip()


@host_only
def test_signals_are_forwarded_once(runner):
    process = runner.start(sys.executable, "-c", ECHO_SIGNALS)
    command = int(process.stdout.readline())
    for name in ("SIGHUP", "SIGINT", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGTERM"):
        process.send_signal(signal.Signals[name])
        assert process.stdout.readline().strip() == name
    os.kill(command, signal.SIGRTMIN)

    assert process.communicate(timeout=60)[0] == ""
    assert process.returncode == 0


@host_only
def test_ctrl_c_reaches_the_command_once(runner):
    keyboard, terminal = pty.openpty()
    runner.prefix = ["setsid", "--ctty"]
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
        process = runner.start(sys.executable, "-c", ECHO_SIGNALS, stdin=stdin)
        command = int(process.stdout.readline())
        # Held, so that a second SIGINT could not merge with the first.
        process.send_signal(signal.SIGSTOP)
        keys.write(b"\x03")
        assert process.stdout.readline().strip() == "SIGINT"
        process.send_signal(signal.SIGCONT)
        assert fence(process) == "SIGTERM"
        os.kill(command, signal.SIGRTMIN)
        assert runner.run_id in process.communicate(timeout=60)[1]


@host_only
def test_a_signal_from_the_command_is_not_sent_back(runner):
    script = "import os; os.kill(os.getppid(), 10)\n" + ECHO_SIGNALS
    held = "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, {10})\n"
    process = runner.start(sys.executable, "-c", held + script)
    command = int(process.stdout.readline())

    assert fence(process) == "SIGTERM"
    os.kill(command, signal.SIGRTMIN)
    process.communicate(timeout=60)


@host_only
def test_the_run_id_is_the_flag_else_polyaxons_else_new(runner):
    flagged, polyaxons = runner.run_id, uuid.uuid4().hex
    runner.env = {"POLYAXON_RUN_INSTANCE": f"acme.vision.runs.{polyaxons}"}
    printed = [runner.run("true").stderr]
    runner.run_id = None
    printed.append(runner.run("true").stderr)
    runner.env = None
    printed.append(runner.run("true").stderr)

    listed = runprobe("runs", "--store", runner.store, "--format", "json").stdout
    runs = json.loads(listed)["runs"][::-1]
    assert [run["id"] for run in runs[:2]] == [flagged, polyaxons]
    assert (runs[1]["owner"], runs[1]["project"]) == ("acme", "vision")
    for run, text in zip(runs, printed, strict=True):
        assert run["id"] in text
        dashed = str(uuid.UUID(run["id"])).upper()
        assert run["id"] in runprobe("report", dashed, "--store", runner.store).stdout


@pytest.fixture
def account():
    """Yields a prefix under which the user `ada` exists, and her home."""
    with tempfile.TemporaryDirectory() as name:
        top, home = Path(name), Path(name, "home")
        top.chmod(0o755)
        home.mkdir()
        os.chown(home, UID, GID)
        (top / "passwd").write_text(f"root:x:0:0::/root:\nada:x:{UID}:{GID}::{home}:/bin/sh\n")
        (top / "group").write_text(f"root:x:0:\nada:x:{GID}:\ngpu:x:{EXTRA_GID}:ada\n")
        binds = (f"mount --bind {top}/{file} /etc/{file}" for file in ("passwd", "group"))
        yield with_mounts("\n".join(binds)), home


@host_only
def test_under_sudo_the_command_and_the_store_are_the_callers(runner, account):
    runner.prefix, home = account
    runner.store, runner.env = None, {"SUDO_UID": UID, "SUDO_GID": GID, "HOME": "/root"}
    script = 'id -ru; id -u; id -G; echo "$HOME $USER"; grep CapPrm /proc/self/status'
    done = runner.run("sh", "-c", script, umask=0o077)

    expected = [UID, UID, GID, EXTRA_GID, home, "ada", "CapPrm:", "0" * 16]
    assert done.stdout.split() == [*map(str, expected)]
    assert list(home.glob(".local/state/runprobe/*.jsonl"))
    assert {(path.stat().st_uid, path.stat().st_gid) for path in home.rglob("*")} == {(UID, GID)}
    with RUNPROBE.open() as program:  # she may be unable to reach the checkout
        read = subprocess.run(
            ["/proc/self/fd/0", "report", runner.run_id, "--format", "json"],
            stdin=program,
            stdout=subprocess.PIPE,
            env={"HOME": str(home)},
            user=UID,
            check=True,
        )
    assert json.loads(read.stdout)["run"]["id"] == runner.run_id


@host_only
def test_a_caller_with_no_home_is_not_given_the_agents_store(runner, tmp_path):
    runner.prefix = with_mounts(f"mount --bind {tmp_path} /var/lib")
    runner.store, runner.env = None, {"SUDO_UID": UID}

    assert runner.run("id", "-u").stdout == f"{UID}\n"
    assert list(tmp_path.glob("runprobe/*.jsonl"))
    assert {path.stat().st_uid for path in tmp_path.rglob("*")} == {0}


def test_the_callers_limits_hold_and_are_reported(runner):
    runner.caller.set_cpu_quota(0.8)
    if not HYBRID:
        (runner.caller.path / "memory.max").write_text("1G")
    runner.prefix = ["prlimit", "--nofile=321:654", "--memlock=65536", "nice", "-n", 1]
    show = ["sh", "-c", "nice; cat /proc/self/limits /proc/self/cgroup"]
    *inside, cgroup = runner.run(*show).stdout.splitlines()
    *outside, callers_cgroup = runner.caller.run(*runner.prefix, *show).splitlines()

    assert inside == outside
    assert cgroup.startswith(f"{callers_cgroup}/")
    limits = runner.report()["replicas"][0]["limits"]
    assert limits["cpu_cores"] == 0.8
    assert HYBRID or limits["memory_bytes"] == 1 << 30


def test_block_io_is_measured_with_the_io_controller_off(runner):
    """The same cgroup's other processes, here a second reader, are not the command."""
    script = f'{OWN_CGROUP}; ! grep -w io "$own/cgroup.controllers" && echo && read _ && "$@"'
    with loop_disk() as disk:
        process = runner.start("sh", "-c", script, "sh", DISK_IO, disk.path, "read", 50)
        assert process.stdout.readline() == "\n"
        runner.caller.run(DISK_IO, disk.path, "read", 20)
        process.communicate("\n", timeout=60)

    assert row_of(runner.report(), disk)["reads"] == 50


@host_only
def test_nothing_is_left_but_a_daemon_which_lives_on(runner):
    script = f"""{OWN_CGROUP}; mkdir -p "$own/a/b" "$own/c"
        sleep 300 >/dev/null 2>&1 & echo $! >"$own/a/b/cgroup.procs"; echo $!; read _; true"""
    process = runner.start("sh", "-c", script)
    daemon = int(process.stdout.readline())
    programs = attached_programs(process.pid)
    assert still_loaded(programs) == programs != set()
    process.communicate(timeout=60)

    assert process.returncode == 0
    assert runner.cgroups_left() == []
    assert runner.caller.pids() == [daemon]
    wait_for(lambda: not still_loaded(programs), "the probes to be unloaded")


@host_only
def test_after_sigkill_the_command_goes_on_and_the_next_run_cleans_up(runner):
    script = f'{OWN_CGROUP}; mkdir -p "$own/a/b"; echo; read _; ls "$own/a" | grep -x b'
    process = runner.start("sh", "-c", script)
    process.stdout.readline()
    programs = attached_programs(process.pid)
    process.kill()
    process.wait()
    wait_for(lambda: not still_loaded(programs), "the probes to be unloaded")

    assert runner.run("true").returncode == 0
    assert runner.cgroups_left() == [f"runprobe-exec-{process.pid}"]
    assert process.communicate("\n", timeout=60)[0] == "b\n"
    wait_for(lambda: not runner.caller.pids(), "the command to end")
    assert runner.run("true").returncode == 0
    assert runner.cgroups_left() == []
