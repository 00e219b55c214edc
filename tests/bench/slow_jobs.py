#!/usr/bin/python3
"""Runs each of tests/jobs and its healthy twin under an agent with a pod's privileges.

The truth is each job's own stopwatch. It fails only if it could not measure. Use a quiet machine.
"""

import argparse
import contextlib
import io
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.diagnosis_table import MAX_ERROR, MAX_MEDIAN_ERROR, MIN_RIGHT, markdown, run_line
from support.jobs import JOBS, run_job
from support.node import run_node

MAX_PART_ERROR, MAX_UNEXPLAINED = 0.1, 0.05
HEADER = ("Case", "Finding", "Right", "Stopwatch", "Stated", "Error", "Worst class or phase")


@dataclass(frozen=True)
class Run:
    name: str
    truth: dict
    report: dict

    @property
    def is_right(self):
        return JOBS[self.name].is_right(self.report["findings"])

    @property
    def stated_s(self):
        return next((finding["seconds"] for finding in self.report["findings"]), 0)

    @property
    def error(self):
        return abs(self.stated_s / self.truth["lost"] - 1)

    @property
    def part_errors(self):
        wall = self.report["wall"]
        return {
            name: abs(wall[ours][f"{name}_s"] / seconds - 1)
            for theirs, ours in (("classes", "by"), ("phases", "phases"))
            for name, seconds in self.truth.get(theirs, {}).items()
        }

    @property
    def unexplained(self):
        return self.report["wall"]["by"]["unexplained_s"] / self.report["wall"]["observed_s"]


def measure(node, options):
    faulty, healthy = [], []
    for number in range(1, options.runs + 1):
        for name in options.case or JOBS:
            for mode, runs in [("good", healthy), ("bad", faulty)][: 1 + bool(JOBS[name].kind)]:
                run = Run(name, *run_job(node, name, mode))
                runs.append(run)
                is_right = run.is_right if mode == "bad" else not run.report["findings"]
                note = f"{run.truth['lost']:6.2f} s {'right' if is_right else 'WRONG'}"
                line = run_line(f"{name} {mode}", run.truth["wall"], run.report["findings"], note)
                print(line, flush=True)
                if options.keep:
                    kept = json.dumps(run.report | {"truth": run.truth}, indent=1)
                    (options.keep / f"{name}-{mode}-{number}.json").write_text(kept)
    return faulty, healthy


def worst_part(runs):
    errors = {part: median(r.part_errors[part] for r in runs) for part in runs[0].part_errors}
    return max(errors.items(), key=lambda item: item[1], default=("", 0))


def row(runs):
    part, error = worst_part(runs)
    return (
        runs[0].name,
        f"`{JOBS[runs[0].name].kind}`",
        f"{sum(run.is_right for run in runs)} of {len(runs)}",
        f"{median(run.truth['lost'] for run in runs):.2f} s",
        f"{median(run.stated_s for run in runs):.2f} s",
        f"{median(run.error for run in runs):.0%}",
        f"{part} {error:.0%}" if part else "-",
    )


def targets(cases, faulty, healthy):
    right, quiet = sum(r.is_right for r in faulty), sum(not r.report["findings"] for r in healthy)
    middle = median(run.error for run in faulty)
    worst = max(median(run.error for run in runs) for runs in cases)
    part = max(worst_part(runs)[1] for runs in cases)
    unexplained = max(run.unexplained for run in faulty + healthy)
    yield right >= MIN_RIGHT * len(faulty), f"Right kind and function: {right} of {len(faulty)}"
    yield quiet == len(healthy), f"Healthy runs with no finding: {quiet} of {len(healthy)}"
    yield middle <= MAX_MEDIAN_ERROR, f"Error of the seconds, in the median: {middle:.0%}"
    yield worst <= MAX_ERROR, f"Error of the seconds, in the worst case: {worst:.0%}"
    yield part <= MAX_PART_ERROR, f"Error of a class or a phase, in the worst case: {part:.0%}"
    yield unexplained < MAX_UNEXPLAINED, f"Unexplained, in the worst run: {unexplained:.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of each case; default: %(default)s")
    parser.add_argument("--case", action="append", choices=JOBS, metavar="NAME")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the reports")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="runprobe-bench-")))
        faulty, healthy = measure(
            stack.enter_context(run_node(directory, "--window", "60s")), options
        )
        with contextlib.redirect_stdout(io.StringIO()):  # the log, which only a failure needs
            stack.close()
    cases = [runs for name in JOBS if (runs := [run for run in faulty if run.name == name])]
    print(f"\n{markdown(HEADER, map(row, cases))}\n")
    for met, text in targets(cases, faulty, healthy) if faulty else ():
        print(f"- {'pass' if met else 'MISS'}: {text}")


if __name__ == "__main__":
    main()
