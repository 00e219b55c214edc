"""Runs the programs of tests/scenes in a pod."""

import itertools
import json
import statistics
import sys

import pytest

from support.guest import GUEST
from support.paths import BUILD, CHECKOUT

LIBCUDA = BUILD / "obj/tests/stand_ins/libcuda.so.1"


def scene(name, *arguments, python=sys.executable):
    """`name` is FILE.FUNCTION."""
    file, function = name.split(".")
    script = CHECKOUT / f"tests/scenes/{file}.py"
    return [*map(str, (python, "-BS", script, function, *arguments))]


def play(node, command, **options):
    """The scene's own stopwatches, and its run's report."""
    pod = node.pod()
    truth = json.loads(pod.main.run(*command, **options).splitlines()[-1])
    report = pod.finish()
    print(truth, json.dumps({key: report[key] for key in ("wall", "findings")}, indent=1))
    return truth, report


def kinds(report):
    """Without those that an emulated or a shared machine truly has."""
    noise = {"cpu_neighbor"} | ({"kernel_cpu", "remote_fs_slow", "disk_slow"} if GUEST else set())
    return [finding["kind"] for finding in report["findings"] if finding["kind"] not in noise]


def finding(report, kind):
    return next(each for each in report["findings"] if each["kind"] == kind)


def functions(stack):
    return [frame["function"] for frame in stack]


def assert_class(report, name, seconds, tolerance):
    """A stopwatch also counts the wait for a CPU that follows each wake-up."""
    by = report["wall"]["by"]
    assert sum(by.values()) == pytest.approx(report["wall"]["observed_s"])
    assert (1 - tolerance) * seconds - by["runqueue_s"] <= by[f"{name}_s"]
    assert by[f"{name}_s"] <= (1 + tolerance) * seconds
    assert by["unexplained_s"] < 0.05 * report["wall"]["observed_s"]


def assert_steps(report, began):
    """`began` is when each step did."""
    lengths = [b - a for a, b in itertools.pairwise(began)]
    print(report["steps"], len(began), statistics.median(lengths))
    assert report["steps"]["count"] == pytest.approx(len(began), rel=0.05)
    assert report["steps"]["median_s"] == pytest.approx(statistics.median(lengths), rel=0.1)
