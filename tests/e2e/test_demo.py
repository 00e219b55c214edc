"""The demo, as `make demo` runs it."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from demo.run import STEPS
from support.paths import CHECKOUT
from support.waiting import wait_for

pytestmark = pytest.mark.alone


class Demo:
    def __init__(self, folder):
        self.out, self.scratch = folder / "out", folder / "scratch"
        self.scratch.mkdir()
        self.process = subprocess.Popen(
            [sys.executable, "-B", CHECKOUT / "tests/demo/run.py", "--out", self.out],
            env=os.environ | {"TMPDIR": str(self.scratch)},
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def cgroup(self):
        return Path(re.search(r"watching (\S+);", (self.out / "agent.log").read_text())[1])

    def has_data_workers(self):
        pids = "".join(file.read_text() for file in self.cgroup().rglob("cgroup.procs"))
        return len(pids.split()) >= 3

    def assert_nothing_is_left(self):
        assert not self.cgroup().exists()
        assert list(self.scratch.iterdir()) == []
        assert str(self.scratch) not in Path("/proc/mounts").read_text()
        wait_for(lambda: str(self.scratch) not in loop_devices(), "the loop device to go")


def loop_devices():
    return subprocess.check_output(["losetup", "--all"], text=True)


@pytest.fixture
def demo(tmp_path):
    demo = Demo(tmp_path)
    with demo.process:
        yield demo
        demo.process.terminate()


def test_the_demo_prints_two_reports_that_open_again(demo):
    output, _ = demo.process.communicate(timeout=900)
    assert demo.process.returncode == 0
    demo.assert_nothing_is_left()
    losses = re.findall(r"loss ([\d.]+) -> ([\d.]+)", output)
    assert [float(last) < float(first) / 2 for first, last in losses] == [True, True]

    commands = [shlex.split(line) for line in re.findall(r"^  sudo (.* report .*)", output, re.M)]
    for command in commands:
        assert subprocess.check_output(command, text=True) in output
    reports = [json.loads(subprocess.check_output([*c, "--format", "json"])) for c in commands]
    healthy, faulty = (report["totals"] for report in reports)
    assert healthy["offcpu"]["throttled_s"] == 0 < faulty["offcpu"]["throttled_s"]
    assert healthy["dns"]["timeouts"] == 0 < faulty["dns"]["timeouts"]
    assert faulty["tcp"]["retransmitted_segments"] > 0
    assert healthy["block"]["reads"] >= STEPS
    workers = [row for r in reports for row in r["threads"] if row["name"] == "pt_data_worker"]
    assert workers[1]["disk_s"] > workers[0].get("disk_s", 0)
    assert "dns_timeouts" in [finding["kind"] for finding in reports[1]["findings"]]
    ends = [finding["chain_end"] for finding in reports[1]["findings"]]
    assert any(end["thread"] == "pt_data_worker" and end["stack"] for end in ends)
    assert re.search(r"the loop waited in train \(train.py:\d+\)", " ".join(output.split()))


def test_ctrl_c_leaves_nothing_behind(demo):
    assert any("Injected" in line for line in demo.process.stdout)
    wait_for(demo.has_data_workers, "the job to start", timeout=300)
    os.killpg(demo.process.pid, signal.SIGINT)
    assert demo.process.wait(120) == 128 + signal.SIGINT
    demo.assert_nothing_is_left()
