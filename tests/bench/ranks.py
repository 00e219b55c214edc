#!/usr/bin/python3
"""One late rank among several on gloo, under each launcher. The truth is the ranks' stopwatches.

It fails only if it could not measure. Use a quiet machine.
"""

import argparse
import contextlib
import io
import itertools
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.diagnosis_table import MIN_RIGHT, run_line
from support.jobs import PYTHON
from support.node import run_node
from support.rank_jobs import CAUSES, RankJob

MAX_ERROR = 0.15
LAUNCHERS = ["torchrun", "accelerate", "lightning", "spawn", "mpirun", "srun", "pods"]
# Four ranks that import PyTorch at once do queue for two CPUs.
SHORT_OF_CPUS = ("cpu_neighbor", "cpu_oversubscribed")
FAULTS = [*CAUSES, "none", "late_start"]


def measure(node, directory, options):
    """For each run: whether it was right, and for a faulty one the error of its seconds."""
    cases = itertools.product(range(options.runs), options.launcher or LAUNCHERS)
    for number, launcher in cases:
        for turn, fault in enumerate(options.fault or FAULTS):
            folder = Path(tempfile.mkdtemp(dir=directory))
            late = (number + turn + 1) % options.ranks
            job = RankJob(options.python, launcher, fault, folder, options.ranks, late, 250)
            report = job.run(node)
            findings = [each for each in report["findings"] if each["kind"] not in SHORT_OF_CPUS]
            if fault in CAUSES:
                is_right = job.is_right(findings)
                yield is_right, abs(findings[0]["seconds"] / job.lost_s() - 1) if findings else 1
            else:
                is_right = not findings
                yield is_right, None
            note = f"{job.lost_s():6.2f} s {'right' if is_right else 'WRONG'}"
            print(run_line(f"{launcher} {fault}", report["run"]["duration_s"], findings, note))
            if options.keep:
                (options.keep / f"{launcher}-{fault}-{number}.json").write_text(json.dumps(report))


def targets(runs):
    errors = [error for _, error in runs if error is not None]
    right = sum(is_right for is_right, error in runs if error is not None)
    quiet = [is_right for is_right, error in runs if error is None]
    yield right >= MIN_RIGHT * len(errors), f"Right rank and function: {right} of {len(errors)}"
    yield all(quiet), f"Balanced runs that blame no rank: {sum(quiet)} of {len(quiet)}"
    if errors:
        text = (
            f"Error of the seconds: {median(errors):.0%} in the median, {max(errors):.0%} at most"
        )
        yield max(errors) <= MAX_ERROR, text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1, help="of each case; default: %(default)s")
    parser.add_argument("--ranks", type=int, default=4, help="default: %(default)s")
    parser.add_argument("--launcher", action="append", choices=LAUNCHERS)
    parser.add_argument("--fault", action="append", choices=FAULTS)
    parser.add_argument("--python", default=PYTHON)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the reports")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="runprobe-bench-")))
        node = stack.enter_context(run_node(directory, "--window", "60s"))
        runs = list(measure(node, directory, options))
        with contextlib.redirect_stdout(io.StringIO()):  # the log, which only a failure needs
            stack.close()
    for met, text in targets(runs):
        print(f"- {'pass' if met else 'MISS'}: {text}")


if __name__ == "__main__":
    main()
