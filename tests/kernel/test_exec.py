"""`runprobe exec` must be invisible to its command, and leave nothing but the record."""

import json
import os
import signal
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from support.agent import runprobe, stored_spans
from support.block_io import DISK_IO, row_of
from support.cgroups import HYBRID, V2, subtree
from support.commands import Exec, attached_programs, still_loaded
from support.disks import loop_disk
from support.waiting import wait_for

host_only = pytest.mark.host_only
OWN_CGROUP = f'own={V2}$(sed -n "s/^0:://p" /proc/self/cgroup)'
UID = 54321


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
@pytest.mark.parametrize(
    ("script", "wait_status", "status", "shown"),
    [
        ("exit 42", 42, 42, "Error (status 42)"),
        ("kill -KILL $$", -9, 137, "Error (status 137, SIGKILL)"),
        ("ulimit -c 0; kill -SEGV $$", -11, 139, "Error (status 139, SIGSEGV)"),
    ],
)
def test_it_ends_as_the_command_did(runner, tmp_path, script, wait_status, status, shown):
    runner.prefix = ["prlimit", "--core=unlimited"]
    done = runner.run("sh", "-c", script, cwd=tmp_path)
    assert (done.returncode, os.listdir(tmp_path)) == (wait_status, ["store"])
    assert runner.report()["replicas"][0]["exit_code"] == status
    page = runprobe("report", runner.run_id, "--store", runner.store, "--format", "html").stdout
    assert shown in done.stderr and shown in page


@host_only
def test_a_stream_that_the_command_closes_is_closed(runner):
    reader, writer = os.pipe()
    script = f"import os; os.close(1); os.close({writer}); input()"
    process = runner.start(sys.executable, "-c", script, pass_fds=[writer])
    os.close(writer)
    with open(reader) as extra:
        assert (process.stdout.read(), extra.read(), process.poll()) == ("", "", None)
    process.communicate("\n", timeout=60)


@host_only
@pytest.mark.parametrize(
    ("command", "status", "fix"),
    [("no-such-tool", 127, "PATH"), ("/no/such", 127, "path"), ("/etc/passwd", 126, "chmod")],
)
def test_a_command_that_cannot_start(runner, tmp_path, command, status, fix):
    """The caller cannot search one directory of PATH, which is no reason for 126."""
    tmp_path.chmod(0o700)
    runner.env = {"SUDO_UID": UID, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as own:
        os.chown(own, UID, UID)
        runner.store = own
        done = runner.run(command)
        assert list(Path(own).glob("*.jsonl")) == []

    assert done.returncode == status
    (line,) = done.stderr.splitlines()
    assert command in line
    assert fix in line
    assert runner.cgroups_left() == []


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


@host_only
@pytest.mark.parametrize("parent", ["00f067aa0ba902b7", "0" * 16, "short"])
def test_spans_link_to_a_valid_traceparent(runner, parent):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    runner.env = {"TRACEPARENT": f"00-{trace}-{parent}-01"}
    done, valid = runner.run("printenv", "TRACEPARENT"), parent == "00f067aa0ba902b7"

    assert done.stdout == runner.env["TRACEPARENT"] + "\n"
    assert ("TRACEPARENT is ignored" not in done.stderr) == valid
    links = {
        tuple((link["traceId"], link["spanId"]) for link in span.get("links", ()))
        for span in stored_spans(runner.store)
    }
    assert links == {((trace, parent),) if valid else ()}


@host_only
def test_a_launchers_tasks_are_one_run_and_its_later_ones_have_their_own_traces(runner):
    for rank in (3, 200):
        runner.env = {"SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": 256}
        runner.run("true")

    spans = stored_spans(runner.store)
    shares = {s["attributes"]["ml.replica.index"]: s["traceId"] == runner.run_id for s in spans}
    assert shares == {3: True, 200: False}
    assert runner.report()["run"]["replicas"] == 2


@host_only
@pytest.mark.parametrize("place", [".", "threads"], ids=["above", "in"])
def test_from_a_threaded_cgroup(runner, place):
    """The command leaves an idle helper, which must be moved out again."""
    (runner.caller.child("threads").path / "cgroup.type").write_text("threaded")
    inner = Exec(runner.caller.child(place), runner.store)
    script = "sleep 300 >/dev/null 2>&1 & echo $!; /bin/false; true"
    helper = int(inner.run("sh", "-c", script).stdout)
    os.kill(*runner.recorders(), signal.SIGTERM)
    wait_for(lambda: runner.caller.pids() == [helper], "the recorder to end")

    assert list(runner.caller.path.rglob("runprobe-exec-*")) == []
    process = inner.report()["totals"]["process"]
    assert (process["starts"], process["failures"]) == (3, 1)


@pytest.mark.each_kernel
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


def programs_of(runner, process):
    programs = set().union(*map(attached_programs, (process.pid, *runner.recorders())))
    assert still_loaded(programs) == programs != set()
    return programs


def wait_until_nothing_is_left(runner, programs):
    wait_for(lambda: not runner.cgroups_left() and not runner.recorders(), "the recorder to end")
    wait_for(lambda: not still_loaded(programs), "the probes to be unloaded")


@host_only
def test_a_command_that_daemonises_is_recorded_to_its_end(runner, tmp_path):
    runner.caller.set_cpu_quota(0.2)
    os.mkfifo(go := tmp_path / "go")
    spin = f"open('{go}').read(); import time\nwhile time.process_time() < 0.5: pass"
    script = 'setsid "$@" </dev/null >/dev/null 2>&1 & echo; read _'
    process = runner.start("sh", "-c", script, "sh", sys.executable, "-c", spin)
    process.stdout.readline()
    programs = programs_of(runner, process)
    said = process.communicate("\n", timeout=60)[1]

    assert (process.returncode, "Completed" in said) == (0, False)
    assert "still being recorded" in said
    assert not runner.report()["run"]["ended"]
    go.write_text("")
    wait_until_nothing_is_left(runner, programs)
    found = runner.report()
    assert (found["run"]["ended"], found["findings"][0]["kind"]) == (True, "cpu_throttled")
    assert found["totals"]["cpu"]["time_s"] > 0.5


@host_only
@pytest.mark.parametrize("told", [True, False], ids=["by SIGTERM", "by itself"])
def test_an_idle_helper_is_let_go_and_lives_on(runner, told):
    script = f"""{OWN_CGROUP}; mkdir -p "$own/a/b" "$own/c"
        sleep 300 >/dev/null 2>&1 & echo $! >"$own/a/b/cgroup.procs"; echo $!; read _; true"""
    process = runner.start("sh", "-c", script)
    daemon = int(process.stdout.readline())
    programs = programs_of(runner, process)
    process.communicate(timeout=60)
    if told:
        os.kill(*runner.recorders(), signal.SIGTERM)

    wait_until_nothing_is_left(runner, programs)
    assert (process.returncode, runner.caller.pids()) == (0, [daemon])
    assert runner.report()["run"]["ended"]


@host_only
def test_after_sigkill_the_command_goes_on_and_is_still_recorded(runner):
    process = runner.start("sh", "-c", "echo; read _; /bin/echo done")
    process.stdout.readline()
    programs = programs_of(runner, process)
    process.kill()
    process.wait()

    assert process.communicate("\n", timeout=60)[0] == "done\n"
    wait_until_nothing_is_left(runner, programs)
    found = runner.report()
    assert (found["run"]["ended"], found["totals"]["process"]["starts"]) == (True, 2)


@host_only
def test_after_sigkill_of_the_recorder_too_the_run_is_there_and_the_next_cleans_up(runner):
    script = f'{OWN_CGROUP}; mkdir -p "$own/a/b"; echo; read _; ls "$own/a" | grep -x b'
    process = runner.start("sh", "-c", script, flags=["--window", "1h"])
    process.stdout.readline()
    programs, (recorder,) = programs_of(runner, process), runner.recorders()
    wait_for(lambda: len(stored_spans(runner.store)) >= 3, "the early windows", timeout=20)
    os.kill(recorder, signal.SIGKILL)
    process.kill()
    process.wait()
    wait_for(lambda: not still_loaded(programs), "the probes to be unloaded")

    assert not runner.report()["run"]["ended"]
    assert runner.run("true").returncode == 0
    assert runner.cgroups_left() == [f"runprobe-exec-{recorder}"]
    assert process.communicate("\n", timeout=60)[0] == "b\n"
    wait_for(lambda: not runner.caller.pids(), "the command to end")
    wait_for(lambda: runner.run("true") and not runner.cgroups_left(), "the cgroup to be removed")


@host_only
def test_as_a_containers_first_process(runner):
    runner.prefix = ["unshare", "--pid", "--fork", "--mount-proc"]
    done = runner.run("sh", "-c", "kill -TERM $$")
    assert (done.returncode, runner.report()["run"]["ended"]) == (143, True)


def test_a_run_is_named_for_its_script_unless_it_is_given_a_name(runner, tmp_path):
    (script := tmp_path / "-train.py").write_text("")
    command = ("timeout", "60", sys.executable, "-X", "dev", script, "--key=made-up")
    names = []
    for flags in ([], ["--name", "lr sweep/3"]):
        runner.run_id = uuid.uuid4().hex
        assert runner.run(*command, flags=flags).returncode == 0
        names.append(runner.report()["run"]["name"])
    assert names == ["-train.py", "lr sweep/3"]
    assert "made-up" not in json.dumps(stored_spans(runner.store))
