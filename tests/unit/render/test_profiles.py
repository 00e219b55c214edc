"""`--format folded`, and what it shares with pprof. tests/e2e/test_pprof.py runs the real tool."""

import os
import pty
import subprocess

import pytest

from support.agent import clean_environment, runprobe
from support.made_pods import Run
from support.paths import RUNPROBE
from support.walled_runs import COMPUTING, FETCHING, account, fetching_run


def folded(run):
    lines = (line.rpartition(" ") for line in run.text("--format", "folded").splitlines())
    return [(stack.split(";"), int(microseconds) / 1e6) for stack, _, microseconds in lines]


def test_a_stack_goes_on_into_the_worker_and_the_stacks_add_up(tmp_path):
    loop = ["<module> (train.py:120)", "train (train.py:88)"]
    loader = ["__next__ (torch/utils/data/dataloader.py:701)", "[thread pt_data_worker]"]
    worker = ["fetch (data.py:41)", "readinto (socket.py:7)", "[network 10.0.0.7:9000]"]

    assert folded(fetching_run(tmp_path)) == [
        (loop + loader + worker, 60),
        (["<module> (train.py:120)", "train (train.py:90)", "forward (model.py:12)"], 40),
        (["[no stack]", "[compute]"], 8),
        (["[no stack]", "[gpu]"], 10),
        (["[no stack]", "[unexplained]"], 2),
    ]


def test_rows_with_the_same_frames_are_one_line(tmp_path):
    run = Run(tmp_path)
    run.pod(0, [{}], facts=account([(COMPUTING, 20), (COMPUTING | {"phase": "eval"}, 40)]))

    assert [seconds for _, seconds in folded(run)] == [60]


def test_a_name_cannot_add_a_frame_or_a_line(tmp_path):
    stacks = folded(fetching_run(tmp_path, FETCHING | {"thread": "a;b 1\nc"}))

    assert len(stacks) == 5 and stacks[0][0][3] == "[thread a?b 1?c]"


@pytest.mark.parametrize("form", ["folded", "pprof"])
def test_a_run_with_no_wall_account_has_no_profile(tmp_path, form):
    run = Run(tmp_path)
    run.pod(0, [{"disk_slow": 30}])
    done = runprobe("report", run.id, "--store", tmp_path, "--format", form)

    assert (done.returncode, done.stdout) == (1, "")
    assert "no wall account" in done.stderr


def test_pprof_is_not_written_to_a_terminal(tmp_path):
    command = [RUNPROBE, "report", fetching_run(tmp_path).id, "--store", tmp_path, "--format=pprof"]
    ours, theirs = pty.openpty()
    done = subprocess.run(command, stdout=theirs, stderr=subprocess.PIPE, env=clean_environment())
    os.close(ours)
    os.close(theirs)

    assert done.returncode == 2 and b"> profile.pb.gz" in done.stderr


def test_the_terminal_has_the_users_top_lines_whatever_they_called(tmp_path):
    run, inside = Run(tmp_path), COMPUTING | {"stack": "~relu@torch/nn.py:5;" + COMPUTING["stack"]}
    run.pod(0, [{}], facts=account([(FETCHING, 24), (COMPUTING, 15), (inside, 15)], gpu=6))
    lines = run.text().partition("Top lines\n")[2].partition("\n\n")[0].splitlines()

    assert [" ".join(line.split()) for line in lines] == [
        "50% 30.0 s forward (model.py:12), computing",
        "40% 24.0 s fetch (data.py:41), waiting for 10.0.0.7:9000 (data)",
    ]
