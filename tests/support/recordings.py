"""Recordings of the probes' output, and the reports that follow from them.

As root, `PYTHONPATH=tests python3 -m support.recordings` records tests/data/recordings afresh.
"""

import contextlib
import json
import subprocess
import tempfile
from pathlib import Path

from support import cgroups
from support.agent import report
from support.paths import BUILD, CHECKOUT
from support.waits import run_waiter, slow_fs, start_waiter

RECORDINGS = CHECKOUT / "tests/data/recordings"
DRIVERS = BUILD / "san/tests/unit"
RUN_ID = "0123456789abcdef0123456789abcdef"
QUOTA = 0.25


def healthy(job, _):
    return run_waiter(job, "spin", seconds=3) | {"lost": 0}


def cpu_throttled(job, _):
    job.set_cpu_quota(QUOTA)
    truth = run_waiter(job, "spin", seconds=3)
    return truth | {"lost": truth["queued"], "cpu_cores": QUOTA}


def cpu_neighbor(job, _):
    with cgroups.subtree() as other, start_waiter(other, "spin", seconds=4, cpu=0):
        truth = run_waiter(job, "spin", seconds=3, cpu=0)
    return truth | {"lost": truth["queued"]}


def remote_fs_slow(job, directory):
    with slow_fs(directory, 20_000) as mount:
        truth = run_waiter(job, "read", mount / "direct", seconds=3)
    return truth | {"lost": truth["blocked"]}


def record(workload):
    """Its `truth` is from the kernel's own counters; `lost` is what the fault took."""
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(cgroups.subtree())
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [DRIVERS / "agent/drive_record", job.path]
        probes = stack.enter_context(subprocess.Popen(command, **pipes))
        assert probes.stdout.readline() == "ready\n"
        truth = workload(job, directory)
        lines = probes.communicate(timeout=60)[0].splitlines()
    return {"truth": truth, "readings": [json.loads(line) for line in lines]}


def load(name):
    truth, *readings = map(json.loads, (RECORDINGS / f"{name}.jsonl").read_text().splitlines())
    return {"truth": truth, "readings": readings}


def replay(recording, store, times=1):
    command = [DRIVERS / "record/drive_replay", store, str(recording["truth"].get("cpu_cores", 0))]
    subprocess.run(command, input=json.dumps(recording["readings"] * times), text=True, check=True)
    return report(RUN_ID, store)


if __name__ == "__main__":
    for workload in (healthy, cpu_throttled, cpu_neighbor, remote_fs_slow):
        made = record(workload)
        lines = [json.dumps(line, separators=",:") for line in (made["truth"], *made["readings"])]
        (RECORDINGS / f"{workload.__name__}.jsonl").write_text("\n".join([*lines, ""]))
