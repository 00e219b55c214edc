#!/usr/bin/python3
"""Runs a PyTorch job with known faults under the real agent, and scores the reports' findings.

A run's slowdown is its loop's own count of its time off the CPU, or its wall time if it spins, less
the median of the healthy runs of the same set-up, of which each round has one. It fails only if it
could not measure. Use a quiet machine.
"""

import argparse
import dataclasses
import json
import os
import shutil
import signal
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.cases import CASES
from bench.cases_rig import CPUS, NODE_NAMES, Scale, run_rig
from bench.diagnosis_table import Result, run_line, table, targets
from support.guest import GUEST

GUEST_STEPS, GUEST_ROWS = 5, 8  # emulated arithmetic is slow


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--runs", type=int, default=5, help="of each case; default: %(default)s")
    add("--case", action="append", choices=CASES, metavar="NAME", help=", ".join(CASES))
    add("--keep", type=Path, metavar="DIR", help="save the store, the reports and the results")
    add("--guest", action="store_true", help="run the cases that need tests/vm/run.py")
    add("--steps", type=int, help=f"default: {Scale.steps}, or {GUEST_STEPS} in a guest")
    add("--slowdown", type=float, default=Scale.slowdown, help="the factor that faults aim at")
    add("--stuck", type=float, default=Scale.stuck_s, metavar="SECONDS", help="30 as deployed")
    add("--score", type=Path, nargs="+", metavar="DIR", help="run nothing; score what --keep saved")
    options = parser.parse_args()
    if options.steps is None:
        options.steps = GUEST_STEPS if options.guest else Scale.steps
    if options.runs < 1 or options.steps < 3 or options.slowdown <= 1 or options.stuck < 0.1:
        parser.error("--runs must be at least 1, --steps 3, --stuck 0.1, and --slowdown above 1")
    if not options.score:
        choose_cases(parser, options)
    return options


def choose_cases(parser, options):
    if os.geteuid() != 0 or len(CPUS) < 2:
        parser.error("this needs root and two CPUs")
    if options.guest and not GUEST:
        parser.error("--guest sets memory limits: run it under tests/vm/run.py")
    here = [name for name, case in CASES.items() if case.guest == options.guest]
    if elsewhere := [name for name in options.case or () if name not in here]:
        parser.error(f"{elsewhere[0]} runs only {'without' if options.guest else 'with'} --guest")
    options.case = [name for name in here if name in (options.case or here)]


class Benchmark:
    def __init__(self, rig, keep):
        self._rig, self._keep = rig, keep
        self._healthy, self._runs = defaultdict(list), []

    def run_round(self, number, names):
        for set_up in dict.fromkeys(CASES[name].set_up for name in names):
            times, findings = self._run(f"baseline-{set_up.__name__}-{number}", set_up)
            self._healthy[set_up].append(times)
            print(run_line(f"baseline: {set_up.__name__}", times[0], findings), flush=True)
            for name in (name for name in names if CASES[name].set_up is set_up):
                self._run_case(number, name)

    def results(self):
        return [self._result(*run) for run in self._runs]

    def _result(self, name, times, findings):
        clock = 0 if CASES[name].by_wall else 1
        healthy_s = median(healthy[clock] for healthy in self._healthy[CASES[name].set_up])
        return Result(name, times[0], times[clock] - healthy_s, findings)

    def _run_case(self, number, name):
        case = CASES[name]
        self._runs.append((name, *self._run(f"{name}-{number}", case.set_up, case.fault)))
        result = self._result(*self._runs[-1])
        note = f"{result.slowdown_s:+6.2f} s {'right' if result.is_right else 'WRONG'}"
        print(run_line(name, result.wall_s, result.findings, note), flush=True)

    def _run(self, label, *preparations):
        times, report = self._rig.run(*preparations)
        if self._keep:
            (self._keep / f"{label}.json").write_text(json.dumps(report, indent=1))
        return times, report["findings"]


def measure(options):
    scale = Scale(options.steps, options.slowdown, options.stuck)
    if options.guest:
        scale = dataclasses.replace(scale, rows=GUEST_ROWS)
    several = any(CASES[name].replica for name in options.case)
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="runprobe-bench-") as directory:
        with run_rig(Path(directory), scale, NODE_NAMES if several else NODE_NAMES[:1]) as rig:
            benchmark = Benchmark(rig, options.keep)
            for number in range(1, options.runs + 1):
                print(f"Round {number} of {options.runs}", flush=True)
                benchmark.run_round(number, options.case)
        if options.keep:
            shutil.copytree(Path(directory, "store"), options.keep / "store", dirs_exist_ok=True)
            results = [dataclasses.asdict(result) for result in benchmark.results()]
            (options.keep / "results.json").write_text(json.dumps(results, indent=1))
    return benchmark.results()


def load(directories):
    files = [directory / "results.json" for directory in directories]
    if missing := [file for file in files if not file.is_file()]:
        sys.exit(f"{missing[0]} is missing: the benchmark did not get to its end")
    return [Result(**result) for file in files for result in json.loads(file.read_text())]


def main():
    options = parse_arguments()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    results = load(options.score) if options.score else measure(options)
    print(f"\n{table(results)}\n")
    verdicts = targets(results)
    for met, text in verdicts:
        print(f"- {'pass' if met else 'MISS'}: {text}")


if __name__ == "__main__":
    main()
