"""Each signal reaches the job of `exec` once, and what becomes of the job shows in `exec`."""

import contextlib
import os
import signal
import sys
from pathlib import Path

import pytest

from support.cgroups import subtree
from support.commands import Exec
from support.paths import RUNPROBE
from support.terminal import shell
from support.waiting import wait_for

host_only = pytest.mark.host_only
QUEUED, FENCE, END = (signal.SIGRTMIN + n for n in (1, 2, 3))
# Prints the number of each signal that it gets. A queued one cannot merge with its repeat.
ECHO = f"""
import os, signal
wanted = signal.valid_signals() - {{signal.SIGALRM}}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
signal.alarm(120)  # so that a lost signal cannot hang the test
print(os.getpid(), flush=True)
while (number := signal.sigwait(wanted)) != {END}:
    print(int(number), flush=True)
"""
NAMED = [getattr(signal, f"SIG{name}") for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2")]


@pytest.fixture
def runner(tmp_path):
    with subtree() as caller:
        yield Exec(caller, tmp_path / "store")


class Echoing:
    def __init__(self, runner, script=ECHO):
        self.cgroup = runner.caller
        self.process = runner.start(sys.executable, "-c", script, start_new_session=True)
        self.job = int(self.process.stdout.readline())

    def heard(self):
        """Signals are passed on lowest first, so any repeat comes before the fence."""
        self.process.send_signal(FENCE)
        return list(iter(lambda: int(self.process.stdout.readline()), FENCE))

    def end(self):
        os.kill(self.job, END)
        assert (self.process.communicate(timeout=60)[0], self.process.returncode) == ("", 0)


def to_each(pids, number):
    for pid in pids:
        os.kill(pid, number)


WAYS = {
    "runprobe": lambda e, n: os.kill(e.process.pid, n),
    "group": lambda e, n: os.killpg(e.process.pid, n),
    "cgroup": lambda e, n: to_each(e.pids, n),
    "cgroup, job first": lambda e, n: to_each(e.pids[::-1], n),
    "only the caller's cgroup": lambda e, n: to_each(set(e.pids) - {e.job}, n),
    "as timeout(1)": lambda e, n: (os.kill(e.process.pid, n), os.killpg(e.process.pid, n)),
}


@pytest.mark.parametrize(
    "way", [w if w in ("runprobe", "group") else pytest.param(w, marks=host_only) for w in WAYS]
)
@pytest.mark.each_kernel
def test_each_signal_arrives_once(runner, way):
    echoing = Echoing(runner)
    echoing.pids = sorted(runner.caller.pids())
    for number in (*NAMED, signal.SIGWINCH, signal.SIGXCPU, QUEUED):
        WAYS[way](echoing, number)
        assert echoing.heard() == [number]
    echoing.end()
    assert runner.report()["run"]["ended"]


@host_only
def test_a_repeat_that_was_meant_arrives_too(runner):
    echoing = Echoing(runner)
    for way in ("group", "runprobe", "runprobe", "group", "group"):
        WAYS[way](echoing, signal.SIGTERM)
        assert echoing.heard() == [signal.SIGTERM]
    for _ in range(20):
        echoing.process.send_signal(QUEUED)
    assert echoing.heard() == [QUEUED] * 20
    echoing.end()


@host_only
def test_a_late_runprobe_still_knows_what_the_job_has_had(runner):
    echoing = Echoing(runner)
    echoing.process.send_signal(signal.SIGSTOP)
    os.killpg(echoing.process.pid, signal.SIGINT)
    assert int(echoing.process.stdout.readline()) == signal.SIGINT
    runner.run("true")  # much longer than two signals of one sender are apart
    echoing.process.send_signal(signal.SIGCONT)
    assert echoing.heard() == [signal.SIGCONT]
    echoing.end()


@host_only
def test_a_signal_from_the_job_is_not_sent_back(runner):
    echoing = Echoing(runner, ECHO.replace("print(os", "os.kill(os.getppid(), 10); print(os"))
    assert echoing.heard() == []
    echoing.end()


@host_only
def test_a_preempted_job_saves_its_checkpoint(runner):
    job = """
import time
try:
    print(flush=True)
    time.sleep(60)
except KeyboardInterrupt:
    time.sleep(0.2)
    print("saved")
"""
    # timeout(1) passes on a signal as it sends its own: to its child, and then to its group.
    runner.prefix = ["timeout", "-s", "INT", 60]
    for _ in range(4):
        process = runner.start(sys.executable, "-c", job)
        process.stdout.readline()
        process.send_signal(signal.SIGALRM)
        assert process.communicate(timeout=60)[0] == "saved\n"


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0]


@host_only
def test_a_stop_reaches_the_job_and_shows_in_runprobe(runner):
    process = runner.start("sh", "-c", "echo $$; read _", process_group=0)
    job = int(process.stdout.readline())
    for send in (os.kill, os.killpg):
        send(process.pid, signal.SIGTSTP)
        assert os.waitid(os.P_PID, process.pid, os.WSTOPPED).si_status == signal.SIGTSTP
        assert state_of(job) == "T"
        send(process.pid, signal.SIGCONT)
        wait_for(lambda: state_of(job) == state_of(process.pid) == "S", "both to go on")

    os.kill(job, signal.SIGSTOP)
    wait_for(lambda: state_of(job) == "T", "the job alone to stop")
    os.kill(job, signal.SIGCONT)
    process.communicate("\n", timeout=60)
    assert process.returncode == 0


@contextlib.contextmanager
def shell_with_exec(runner):
    with shell(runner.caller, env={"EXEC": f"{RUNPROBE} exec --store {runner.store} --"}) as made:
        yield made


@host_only
def test_ctrl_c_ends_a_shells_loop(runner):
    with shell_with_exec(runner) as terminal:
        loop = 'for i in 1 2 3; do $EXEC sh -c "echo job-$i; exec sleep 60"; done'
        terminal.type(f"bash -c '{loop}'\n")
        terminal.expect("job-1")
        terminal.type("\x03")
        shown = terminal.expect("ready> |job-2")
        assert "SIGINT" in shown and "job-2" not in shown
        terminal.type("echo status $?\n")
        terminal.expect("status 130")


@host_only
def test_the_terminals_keys_reach_the_job_once(runner, tmp_path):
    (script := tmp_path / "echo.py").write_text(ECHO.replace("SIGALRM}", "SIGALRM, 20}"))
    with shell_with_exec(runner) as terminal:
        terminal.type(f"$EXEC {sys.executable} {script}\n")
        job = int(terminal.expect(r"\n\d+\r").split()[-1])
        supervisor = os.getpgid(job)
        terminal.type("\x03")
        terminal.expect("C2\r")
        terminal.type("\x1a")
        assert terminal.expect("Stopped").count("2\r") == 0
        assert state_of(job) == state_of(supervisor) == "T"
        terminal.type("fg\n")
        terminal.expect("18\r")
        os.kill(supervisor, FENCE)
        assert terminal.expect(f"{FENCE}\r").split() == [str(FENCE)]
        os.kill(job, END)
        terminal.expect("Completed")
