"""Under a real seccomp filter that denies bpf(), as some container runtimes' default does."""

import errno
import json

import pytest

from support.agent import Agent, runprobe
from support.cgroups import subtree
from support.commands import SIGNALS

pytestmark = pytest.mark.host_only

FILTER = """
import os, sys, seccomp
call, code, *command = sys.argv[1:]
rules = seccomp.SyscallFilter(seccomp.ALLOW)
rules.add_rule(seccomp.ERRNO(int(code)), call)
rules.load()
os.execvp(command[0], command)
"""
CAUSE, FIX = "a seccomp filter denies bpf()", "privileges.seccompProfile"


def denying(call, code=errno.EPERM):
    return ["/usr/bin/python3", "-c", FILTER, call, code]


def why_off(prefix):
    with subtree() as root:
        done = runprobe("check", "--cgroup-root", root.path, "--format=json", prefix=prefix)
    assert done.returncode == 1
    return [signal["why"] for signal in json.loads(done.stdout)["signals"].values()]


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOSYS])
def test_check_names_the_filter_and_the_fix(code):
    reasons = why_off(denying("bpf", code))
    assert [CAUSE in why and FIX in why for why in reasons] == [True] * len(SIGNALS)


def test_a_filter_that_allows_the_call_is_not_blamed():
    reasons = why_off([*denying("reboot"), "unshare", "--user", "--map-root-user"])
    assert all("user namespace" in why and "seccomp" not in why for why in reasons)


def test_the_charts_agent_logs_it_and_exports_it(tmp_path):
    with subtree() as root, Agent(tmp_path, root.path, "--stay-up", prefix=denying("bpf")) as agent:
        metrics = agent.get("/metrics").splitlines()
    states = [line for line in metrics if line.startswith("runprobe_agent_signal_up")]
    assert [CAUSE in line and line.endswith(" 0") for line in states] == [True] * len(SIGNALS)
    assert CAUSE in agent.log and FIX in agent.log
