"""Chosen system calls, held against strace."""

import re
import subprocess

import pytest

from support.agent import runprobe
from support.commands import program_names
from support.node import run_node
from support.strace import CHOSEN, JOB, strace_counts


@pytest.mark.each_kernel
def test_counts_are_those_of_strace(tmp_path):
    subprocess.run(["strace", "-fc", "-o", tmp_path / "strace", "sh", "-c", JOB], check=True)
    truth = strace_counts((tmp_path / "strace").read_text())
    with run_node(tmp_path, "--syscalls", ",".join(CHOSEN)) as node:
        pod, bystander = node.pod(), node.pod()
        bystander.main.run("true")
        pod.main.run("sh", "-c", JOB)
        calls = {call["name"]: call for call in pod.finish()["syscalls"]}
        assert {name: (call["calls"], call["errors"]) for name, call in calls.items()} == truth
        assert calls["unlinkat"]["errors_by"] == {"ENOENT": truth["unlinkat"][1]}
        assert calls["clock_nanosleep"]["time_s"] >= 0.3
        for name, (count, errors) in truth.items():
            assert (
                pod.metric("runprobe_syscall_duration_seconds_count", runprobe_syscall_name=name)
                == count
            )
            assert pod.metric("runprobe_syscall_errors_total", runprobe_syscall_name=name) == errors
        assert [call["calls"] for call in bystander.finish()["syscalls"]] == [0] * len(CHOSEN)


@pytest.mark.host_only
def test_none_is_chosen_by_default(tmp_path):
    with run_node(tmp_path, as_pod=False) as node:
        names = program_names(node.agent.process.pid)
        assert "rp_ran" in names
        assert not names & {"rp_call_enter", "rp_call_exit"}
        pod = node.pod()
        pod.main.run("true")
        assert pod.finish()["syscalls"] is None


@pytest.mark.host_only
@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("read,opnat", "no system call 'opnat'.*did you mean openat"),
        ("exit_group", "never returns"),
        (
            "read,write,close,fstat,lseek,mmap,brk,ioctl,dup,kill,uname,fcntl,flock,fsync,chdir,sync,bind",
            "at most 16",
        ),
    ],
)
def test_a_wrong_list_is_refused(tmp_path, names, message):
    done = runprobe("exec", "--store", tmp_path, "--syscalls", names, "--", "echo", "ran")
    assert done.returncode != 0
    assert not done.stdout
    assert re.search(message, done.stderr)
